"""Decides how a launch is spread over the GPU.

Note [Warps]. The unit of work is the warp, so a plain kernel needs no barrier and no shared memory. Its
32 threads form a rectangle, ``1 << shift`` across the lanes and the rest down the rows, and each thread
has `width` lanes. In one *step* the warp computes one *stretch* of lanes in one *layer* of rows. An *item*
is a point of the outer axes, a *band* (every `bands`-th layer) and a *strip* (every `strips`-th stretch).
Interleaved like that, the warps that run together touch neighbouring memory.

A reduction that spans several items leaves a partial result for each, and `totals` combines them. Items
depend on the launch alone, not on the device, so a sum repeats from run to run and from GPU to GPU.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dualarray.backends.cuda.totals import Partials
from dualarray.ir import opcodes
from dualarray.ir.dtypes import Shape
from dualarray.ir.kernel import ZERO, Kernel, Launch, Output, Placement, needed_by, varying_axes

WARP = 32
WARPS_PER_BLOCK = 4
#: The widest access that one instruction makes, in bytes.
VECTOR_BYTES = 16

_MAX_BLOCKS = 1 << 16
#: About twice the warps that the largest GPUs hold at once.
_ENOUGH_ITEMS = 1 << 14
#: A thread adds this many terms in sequence at most, which keeps sums as accurate as pairwise ones.
#: Columns get more, as on the CPU, because their partial results take memory.
_MAX_STEPS, _MAX_COLUMN_STEPS = 32, 128
#: Steps that pay for what is done once outside the inner loop.
_SHARING_STEPS = 8
#: A warp runs this many steps in less time than the launch of a second pass takes.
_STEPS_PER_LAUNCH = 16
#: Bounds on one thread's lanes: the registers that their operands take, and their work in additions.
_MAX_REGISTERS, _MAX_WORK, _MAX_UNPACKED_WORK = 184, 4000, 512
_SHUFFLE_COST = 16


class Variant(NamedTuple):
    """All that decides the source."""

    kernel: Kernel
    width: int
    packed_inputs: frozenset[int]  #: the loads that move a thread's lanes in one instruction
    packed_outputs: frozenset[int]
    ragged: bool  #: a thread may have some of its lanes, rather than all or none
    rows_inside: bool  #: the inner loop runs along the rows, not the lanes
    wide: bool = False  #: indices take 64 bits


class Partition(NamedTuple):
    """How a box is cut into items. See Note [Warps]."""

    shift: int
    layers: int
    stretches: int
    bands: int
    strips: int
    items: int


class Schedule(NamedTuple):
    """How a launch runs. An output that has `partials` is stored there, with the `strides` given here."""

    variant: Variant
    partition: Partition
    strides: list[tuple[int, ...]]
    partials: dict[int, Partials]

    @property
    def blocks(self) -> int:
        return min(_MAX_BLOCKS, -(-self.partition.items // WARPS_PER_BLOCK))


def is_column(output: Output) -> bool:
    """Whether it is a reduction with a total for each lane, over many rows."""
    return bool(output.reduction) and output.pattern[-2] == ZERO != output.pattern[-1]


def is_row(output: Output) -> bool:
    """Whether it is a reduction with a total for each row, over many lanes."""
    return bool(output.reduction) and output.pattern[-1] == ZERO != output.pattern[-2]


def schedules(launches: Sequence[Launch], enough_items: int | None = None) -> list[Schedule]:
    """The schedules of launches that differ only in their extents, with one variant and the same partials.

    The offsets of their placements must be as aligned as the addresses will be. `enough_items` keep all the
    warps busy, which by default are those of a whole GPU.
    """
    work = _work_by_axes(launches[0].kernel)
    variant = _variant(launches[0], work)
    variant = variant._replace(ragged=variant.ragged or any(x.extents[-1] % variant.width for x in launches))
    partitions = [_partition(launch, variant, work, enough_items or _ENOUGH_ITEMS) for launch in launches]

    def parts(launch: Launch, partition: Partition, output: Output) -> Shape:
        along_lanes = partition.stretches if variant.rows_inside and is_row(output) else partition.strips
        return (*launch.extents[:-2], partition.bands, along_lanes)

    split = {
        number: output
        for number, output in enumerate(variant.kernel.outputs)
        if any(parts(*each, output)[axis] > 1 for each in zip(launches, partitions) for axis in output.axes)
    }
    found, reach = [], 0
    for launch, partition in zip(launches, partitions):
        strides, partials = [place.strides for place in launch.stores], {}
        for number, output in split.items():
            partials[number], strides[number] = Partials.of(launch, number, parts(launch, partition, output))
        spans = [_reach(place, launch.extents) for place in (*launch.loads, *launch.stores)]
        # A counter passes its limit by up to one stride of its loop.
        spans += [2 * partition.items, 2 * max(launch.extents)]
        reach = max(reach, *spans, *(each.bytes for each in partials.values()))
        found.append((partition, strides, partials))
    return [Schedule(variant._replace(wide=reach >= 1 << 31), *each) for each in found]


def _reach(place: Placement, extents: Shape) -> int:
    return sum(abs(stride) * (extent - 1) for stride, extent in zip(place.strides, extents))


def _work_by_axes(kernel: Kernel) -> Counter[tuple[bool, bool]]:
    """The cost of the instructions, by whether they vary along the rows and along the lanes."""
    varying = varying_axes(kernel.body, kernel.inputs)
    work: Counter[tuple[bool, bool]] = Counter()
    for position in needed_by(kernel.body, [output.value for output in kernel.outputs]):
        axes = varying[position] >> kernel.rank - 2
        work[bool(axes & 1), bool(axes & 2)] += opcodes.cost(kernel.body[position].op)
    return work


def _variant(launch: Launch, work: Counter[tuple[bool, bool]]) -> Variant:
    kernel, lanes = launch.kernel, launch.extents[-1]
    loads = [i for i in kernel.body if i.op == "load" and (kernel.inputs[i.attr][-1] != ZERO or i.args[1:])]
    stores = {
        number: kernel.body[output.value].dtype.itemsize
        for number, output in enumerate(kernel.outputs)
        if output.pattern[-1] != ZERO
    }
    sizes = [*(load.dtype.itemsize for load in loads), *stores.values()]
    per_lane = work[False, True] + work[True, True]
    registers = sum(-(-size // 4) for size in sizes)

    width = VECTOR_BYTES // max(sizes, default=4)
    while width > 1 and (
        width * registers > _MAX_REGISTERS or width * per_lane > _MAX_WORK or 2 * width > lanes
    ):
        width //= 2

    def packs(place: Placement, size: int) -> bool:
        starts = (place.offset, *place.strides[:-1])
        return place.strides[-1] == size and not any(start % (size * width) for start in starts)

    inputs = frozenset(i.attr for i in loads if not i.args and packs(launch.loads[i.attr], i.dtype.itemsize))
    plain = [n for n in stores if not kernel.outputs[n].reduction]
    outputs = frozenset(n for n in plain if packs(launch.stores[n], stores[n]))
    # Adjacent lanes make the other accesses skip, which the cache absorbs for a few loads but not for stores.
    if width == 1 or len(outputs) < len(plain) or 2 * (len(inputs) + len(outputs)) < len(loads) + len(plain):
        inputs = outputs = frozenset()
        width = min(width, 4) if lanes >= WARP * width and width * per_lane <= _MAX_UNPACKED_WORK else 1
    ragged = lanes % width != 0 if inputs or outputs else True

    saved_by_lanes_inside = work[True, False] + _SHUFFLE_COST * sum(map(is_row, kernel.outputs))
    rows_inside = any(map(is_column, kernel.outputs)) or (
        launch.extents[-2] > 1 and width * work[False, True] > saved_by_lanes_inside
    )
    return Variant(kernel, width, inputs, outputs, ragged, rows_inside)


def _rectangle(rows: int, threads: int) -> int:
    """The widest shape of a warp that leaves few threads idle, where a row has work for `threads`."""

    def steps(shift: int) -> int:
        return -(-rows // (WARP >> shift)) * -(-threads >> shift)

    # Fewer than eight threads across would read parts of cache lines.
    shifts = range(min(3, (threads - 1).bit_length()), 6)
    fewest = min(map(steps, shifts))
    return max(shift for shift in shifts if 8 * steps(shift) <= 9 * fewest)


def _partition(launch: Launch, variant: Variant, work: Counter[tuple[bool, bool]], enough: int) -> Partition:
    outputs, (*outer, rows, lanes) = launch.kernel.outputs, launch.extents
    threads = -(-lanes // variant.width)
    shift = _rectangle(rows, threads)
    layers, stretches = -(-rows // (WARP >> shift)), -(-threads >> shift)
    inside, outside = (layers, stretches) if variant.rows_inside else (stretches, layers)
    total = math.prod(outer) * layers * stretches

    along_lanes = any(output.reduction and output.pattern[-1] == ZERO for output in outputs)
    most = _MAX_COLUMN_STEPS if any(map(is_column, outputs)) and not along_lanes else _MAX_STEPS
    steps = max(1, min(most, total // enough))
    reduces = any(output.reduction for output in outputs)
    if reduces and layers * stretches <= _STEPS_PER_LAUNCH:
        steps = max(steps, layers * stretches)
    elif any(map(is_column if variant.rows_inside else is_row, outputs)):
        whole = inside <= (most if total // inside >= enough // 8 else _STEPS_PER_LAUNCH)
        steps = max(steps, inside if whole else _SHARING_STEPS)
    elif reduces or work[not variant.rows_inside, variant.rows_inside]:
        # Fewer items than this would leave most of the GPU idle while the last of them run.
        steps = max(steps, min(_SHARING_STEPS, 2 * total // enough))

    inner_steps = min(inside, steps)
    inner_parts, outer_parts = -(-inside // inner_steps), -(-outside // (steps // inner_steps))
    bands, strips = (inner_parts, outer_parts) if variant.rows_inside else (outer_parts, inner_parts)
    return Partition(shift, layers, stretches, bands, strips, math.prod(outer) * bands * strips)
