"""Chooses the printer for each kind of launch."""

from collections.abc import Iterable

from dualarray.backends.cpu import launch, scalar_kernels, tiled_launches
from dualarray.backends.cpu.instructions import Code
from dualarray.backends.cpu.specialization import Variant, variant_of
from dualarray.ir.kernel import Launch
from dualarray.ir.tiled_launch import AnyLaunch


def code_of(each: AnyLaunch, scalarize: bool = False) -> Code:
    """The instructions of a launch, whose buffers are its results and then its operands."""
    if not isinstance(each, Launch):
        return tiled_launches.code_of(each)
    return (scalar_kernels if scalarize and scalar_kernels.is_scalarized(each) else launch).code_of(each)


def loop_nests(each: AnyLaunch, with_totals: bool = True) -> list[tuple[Launch, Variant]]:
    """The kernels of a launch, and how each is printed."""
    if isinstance(each, Launch):
        return [(each, variant_of(each))]
    return tiled_launches.loop_nests(each, with_totals)


def compile_for_replay(launches: Iterable[AnyLaunch]) -> None:
    """Compile the loop nests of a routine together, which is quicker than one by one."""
    distinct = {(x.kernel, x.extents) if isinstance(x, Launch) else id(x): x for x in launches}.values()
    looping = [x for x in distinct if not (isinstance(x, Launch) and scalar_kernels.is_scalarized(x))]
    launch.compile_ahead(pair for each in looping for pair in loop_nests(each))
