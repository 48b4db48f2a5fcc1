"""What a launch becomes on a GPU: a kernel, and another to combine its partial results."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from dualarray.backends.cuda import kernel_printer, totals
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.schedule import WARP, WARPS_PER_BLOCK, schedules
from dualarray.backends.cuda.totals import Partials
from dualarray.ir.kernel import Launch, Placement

#: As numbers of buffers, after the results and the operands: the flag of a replay, and the scratch memory.
MISSED, SCRATCH = -2, -1


class Pass(NamedTuple):
    """One launch of the kernel ``printer(key)``."""

    printer: Callable[[Any], Program]
    key: Hashable
    grid: tuple[int, ...]
    threads: int
    pointers: Sequence[tuple[int, int]]  #: the buffer and the offset of each address among its arguments
    scalars: Sequence[int]  #: the numbers of the scalars that follow them
    geometry: Mapping[str, int]  #: its fixed arguments


class Passes(NamedTuple):
    passes: Sequence[Pass]
    scratch_bytes: int


def totals_pass(partials: Sequence[Partials], offsets: Sequence[int]) -> list[Pass]:
    """The pass, if any is needed, that combines the partial results at these offsets of the scratch memory."""
    if not partials:
        return []
    pointers = [
        pair for each, offset in zip(partials, offsets) for pair in ((SCRATCH, offset), each.place[:2])
    ]
    key, grid = totals.signature(partials), totals.grid(partials)
    return [Pass(totals.program, key, grid, totals.THREADS, pointers, (), totals.geometry(partials))]


def plain_passes(launch: Launch, misalignment: Mapping[int, int]) -> Passes:
    """The passes of a launch. `misalignment` has the low bits of the addresses that are not aligned."""

    def shifted(places: Sequence[Placement], first: int) -> tuple[Placement, ...]:
        return tuple(x._replace(offset=x.offset + misalignment.get(first + x.buffer, 0)) for x in places)

    count = len(launch.results)
    (plan,) = schedules(
        [launch._replace(loads=shifted(launch.loads, count), stores=shifted(launch.stores, 0))]
    )
    offsets, size = {}, 0
    for number, each in plan.partials.items():
        offsets[number], size = size, size + each.bytes
    pointers = [(MISSED, 0), *((count + place.buffer, place.offset) for place in launch.loads)]
    pointers += [(SCRATCH, offsets[n]) if n in offsets else x[:2] for n, x in enumerate(launch.stores)]
    geometry, threads = kernel_printer.geometry(launch, plan), WARP * WARPS_PER_BLOCK
    scalars = range(len(launch.kernel.scalars))
    first = Pass(kernel_printer.program, plan.variant, (plan.blocks,), threads, pointers, scalars, geometry)
    partials = [
        each._replace(place=each.place._replace(offset=launch.stores[n].offset))
        for n, each in plan.partials.items()
    ]
    return Passes([first, *totals_pass(partials, list(offsets.values()))], size)
