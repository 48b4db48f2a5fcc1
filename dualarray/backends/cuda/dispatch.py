"""Chooses the printer for each kind of launch."""

from collections.abc import Sequence

from dualarray.backends.cuda.passes import Passes, plain_passes
from dualarray.backends.cuda.tiled_launches import tiled_passes
from dualarray.ir.kernel import Launch
from dualarray.ir.tiled_launch import AnyLaunch


def passes_of(launch: AnyLaunch, misalignment: Sequence[int] = ()) -> Passes:
    """The passes of a launch. `misalignment` has the low bits of its results' and operands' addresses, if any."""
    bits = dict(enumerate(misalignment))
    return plain_passes(launch, bits) if isinstance(launch, Launch) else tiled_passes(launch, bits)
