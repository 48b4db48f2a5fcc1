"""Chooses, from the geometry of a launch, among the few ways to print its kernel."""

import math
from typing import NamedTuple

from dualarray.backends.cpu import llvm, pool
from dualarray.backends.cpu.vectors import LINE
from dualarray.ir import opcodes
from dualarray.ir.kernel import ANY, MAX_INTERLEAVED, UNIT, ZERO, Kernel, Launch, varying_axes

#: From here on, prefetching an input and bypassing the caches for the outputs each gain about a tenth.
_STREAMING_POINTS = 1 << 19
_UNCACHED_BYTES = 1 << 24
#: Rows that do not start on a cache line are streamed too, if the lines that they share are few.
_MIN_UNCACHED_ALIGNMENT, _MIN_UNALIGNED_ROW_BYTES = 16, 4096
#: A box of fewer points takes about a microsecond either way.
_MAX_SMALL_POINTS = 2048
#: The most registers that a row may take to be one vector, and the most work on them all, in additions.
_MAX_ROW_REGISTERS, _MAX_ROW_WORK = 8, 400
#: Bodies of this much work wait on their own results. Longer ones have other things to do, and would spill.
_LATENCY_BOUND = range(20, 80)
#: From this much work on, compiling a body is most of the wait for a first call.
_LONG_BODY = 150


class Variant(NamedTuple):
    """All that decides the machine code."""

    kernel: Kernel
    width: int
    #: The inputs that come from beyond the caches.
    prefetched: frozenset[int] = frozenset()
    #: The outputs that are written past the caches. Their vectors are aligned to `alignment` bytes.
    uncached: frozenset[int] = frozenset()
    #: The accesses, counted through the inputs and then the outputs, that take every other element.
    stride_two: frozenset[int] = frozenset()
    #: Groups of accesses, counted likewise, that together take every element, in this order.
    interleaved: tuple[tuple[int, ...], ...] = ()
    #: The length of a row, if it is one vector: then no loop runs over the lanes, and scratch memory becomes
    #: registers. The width is still a power of two, since LLVM takes other vectors apart between blocks.
    row_lanes: int = 0
    #: The box is too small to pay for compiling a fast body.
    small: bool = False
    #: How many registers a vector has, if that is only to hide latency.
    registers: int = 1
    #: (input, itemsize) for contiguous ones that the body does not load, and that are fetched for other kernels.
    fetched: tuple[tuple[int, int], ...] = ()
    alignment: int = LINE

    def slow_width(self, speculates: bool) -> int:
        """The width of the slow body. It is doubled where data can send whole items there, unless it is long."""
        doubled = speculates and sum(opcodes.cost(i.op) for i in self.kernel.body) < _LONG_BODY
        return self.width // self.registers * min(self.registers, 1 + doubled)


class TileContext(NamedTuple):
    """A phase's tiled axis, the number of tiles, and the buffers that a tile finds in cache."""

    axis: int = -1
    tiles: int = 1
    cached: frozenset[int] = frozenset()


_UNTILED = TileContext()


def variant_of(
    launch: Launch, context: TileContext = _UNTILED, small_below: int = _MAX_SMALL_POINTS
) -> Variant:
    kernel, lanes = launch.kernel, launch.extents[-1]
    small = math.prod(launch.extents) * context.tiles < small_below
    varying = varying_axes(kernel.body, kernel.inputs)
    along_lanes = [i for i, axes in zip(kernel.body, varying) if axes >> kernel.rank - 1]
    width = llvm.toolchain().vector_bytes // max([4, *(i.dtype.itemsize for i in along_lanes)])
    registers, work = -(-lanes // width), sum(opcodes.cost(i.op) for i in along_lanes)
    row_lanes = not small and registers <= _MAX_ROW_REGISTERS and registers * work <= _MAX_ROW_WORK
    row_lanes &= context.axis != kernel.rank - 1
    interleaved = _interleaved(launch)
    patterns = (*kernel.inputs, *(output.pattern for output in kernel.outputs))
    strided = sum(pattern[-1] == ANY for pattern in patterns) > sum(map(len, interleaved))
    interleave = 1
    if row_lanes:
        width = 1 << (lanes - 1).bit_length()
    elif registers >= 8 and not small and not strided:
        # Several registers to a value hide the latency of long chains of steps.
        totals = any(output.reduction and output.pattern[-1] == ZERO for output in kernel.outputs)
        interleave = 4 if registers >= (128 if totals else 64) and work in _LATENCY_BOUND else 2
        width *= interleave
    uncached = _uncached(launch, lanes if row_lanes else width, context)
    return Variant(
        kernel,
        width,
        _prefetched(launch, context),
        frozenset(uncached),
        _stride_two(launch),
        interleaved,
        lanes if row_lanes else 0,
        small,
        interleave,
        alignment=min(uncached.values(), default=LINE),
    )


def _prefetched(launch: Launch, context: TileContext) -> frozenset[int]:
    """One load of each large operand."""
    loads = {
        place.buffer: number
        for number, (place, pattern) in enumerate(zip(launch.loads, launch.kernel.inputs))
        if pattern[-1] == UNIT
        and place.buffer not in context.cached
        and math.prod(n for n, stride in zip(launch.extents, place.strides) if stride)
        * (context.tiles if place.strides[context.axis] else 1)
        >= _STREAMING_POINTS
    }
    return frozenset(loads.values())


def _uncached(launch: Launch, width: int, context: TileContext) -> dict[int, int]:
    """The outputs to write past the caches, each with the alignment of its vectors."""
    if sum(math.prod(shape) * dtype.itemsize for shape, dtype in launch.results) < _UNCACHED_BYTES:
        return {}
    found = {}
    for number, (output, place) in enumerate(zip(launch.kernel.outputs, launch.stores)):
        if output.reduction or place.buffer in context.cached or output.pattern[-1] != UNIT:
            continue
        step = place.strides[-1]
        tile = launch.extents[context.axis] * place.strides[context.axis] if context.tiles > 1 else 0
        alignment = math.gcd(place.offset, *place.strides[:-1], tile, width * step, LINE)
        is_large = math.prod(launch.results[place.buffer][0]) * step >= pool.MIN_POOLED_BYTES
        has_long_rows = launch.extents[-1] * step >= _MIN_UNALIGNED_ROW_BYTES
        if is_large and (alignment == LINE or (alignment >= _MIN_UNCACHED_ALIGNMENT and has_long_rows)):
            found[number] = alignment
    return found


def _itemsizes(kernel: Kernel, most_args: int) -> dict[int, int]:
    """The itemsize of each access, but for gathers and reductions, which may have other strides."""
    excluded = {i.attr for i in kernel.body if i.op == "load" and len(i.args) > most_args}
    sizes = {i.attr: i.dtype.itemsize for i in kernel.body if i.op == "load" and i.attr not in excluded}
    for number, output in enumerate(kernel.outputs, len(kernel.inputs)):
        if not output.reduction:
            sizes[number] = kernel.body[output.value].dtype.itemsize
    return sizes


def _stride_two(launch: Launch) -> frozenset[int]:
    places, sizes = launch.loads + launch.stores, _itemsizes(launch.kernel, 1)
    return frozenset(number for number, size in sizes.items() if places[number].strides[-1] == 2 * size)


def _interleaved(launch: Launch) -> tuple[tuple[int, ...], ...]:
    """The groups of interleaved accesses. Masked loads are left out, since each has its own ends."""
    places, sizes, loads = launch.loads + launch.stores, _itemsizes(launch.kernel, 0), len(launch.loads)
    free = {
        (n < loads, places[n]): n
        for n, size in sizes.items()
        if size < places[n].strides[-1] <= MAX_INTERLEAVED * size
    }
    groups = []
    for (is_load, place), number in sorted(free.items()):
        offsets = range(place.offset, place.offset + place.strides[-1], sizes[number])
        keys = [(is_load, place._replace(offset=offset)) for offset in offsets]
        if place.strides[-1] % sizes[number] == 0 and all(key in free for key in keys):
            groups.append(tuple(free.pop(key) for key in keys))
    return tuple(sorted(groups))
