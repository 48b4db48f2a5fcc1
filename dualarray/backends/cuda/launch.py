"""Loads the kernels of a launch, packs their arguments, and starts them."""

from collections.abc import Sequence
from typing import Any

from dualarray.backends.cuda.dispatch import passes_of
from dualarray.backends.cuda.passes import Pass, Passes
from dualarray.backends.cuda.schedule import VECTOR_BYTES
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.backends.protocol import Buffer
from dualarray.ir.dtypes import UINT8
from dualarray.ir.tiled_launch import AnyLaunch


class LoadedPasses:
    """The kernels for buffers of one alignment."""

    def __init__(self, toolchain: Toolchain, passes: Passes) -> None:
        self.scratch_bytes, self.count = passes.scratch_bytes, len(passes.passes)
        kernels = [toolchain.load(each.printer, each.key) for each in passes.passes]
        fixed = [kernel.arguments.fixed_values(each.geometry) for kernel, each in zip(kernels, passes.passes)]
        self._passes = list(zip(kernels, passes.passes, fixed))

    def start(self, addresses: Sequence[int], scalars: Sequence[Any]) -> None:
        """Launch the kernels, on the addresses of the results, the operands, the flag and the scratch memory."""
        for (function, arguments), each, fixed in self._passes:
            pointers = [addresses[buffer] + offset for buffer, offset in each.pointers]
            values = (*pointers, *[scalars[number] for number in each.scalars], *fixed)
            function(each.grid, (each.threads,), arguments.pack(*values))


def run_passes(toolchain: Toolchain, passes: Sequence[Pass], buffers: Sequence[Buffer]) -> None:
    """Launch passes that need neither scalars nor scratch memory, outside any replay."""
    LoadedPasses(toolchain, Passes(passes, 0)).start([*(buffer.data.ptr for buffer in buffers), 0, 0], ())


class PreparedLaunch:
    """A launch's kernels for each alignment of its buffers, whose addresses a plan does not know."""

    def __init__(self, toolchain: Toolchain, launch: AnyLaunch) -> None:
        self._toolchain, self._launch = toolchain, launch
        self._passes: dict[tuple[int, ...], LoadedPasses] = {}
        self.passes(())

    def passes(self, addresses: Sequence[int]) -> LoadedPasses:
        """The kernels for results and operands at these addresses."""
        misalignment = tuple([address % VECTOR_BYTES for address in addresses])
        if not any(misalignment):
            misalignment = ()
        if misalignment not in self._passes:
            self._passes[misalignment] = LoadedPasses(self._toolchain, passes_of(self._launch, misalignment))
        return self._passes[misalignment]

    def __call__(self, operands: Sequence[Buffer], scalars: Sequence[Any], threads: int) -> list[Buffer]:
        empty = self._toolchain.cupy.empty
        results = [empty(shape, dtype) for shape, dtype in self._launch.results]
        addresses = [buffer.data.ptr for buffer in (*results, *operands)]
        passes = self.passes(addresses)
        # The pool hands the scratch memory out again only to later work on this stream.
        scratch = empty((passes.scratch_bytes,), UINT8) if passes.scratch_bytes else None
        passes.start([*addresses, 0, 0 if scratch is None else scratch.data.ptr], scalars)
        return results
