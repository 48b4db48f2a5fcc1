"""Chooses, from the geometry of a launch, among the few ways to print its kernel."""

import math
from typing import NamedTuple

from dualarray.backends.cpu import jit, pool
from dualarray.backends.cpu.vectors import LINE
from dualarray.ir import opcodes
from dualarray.ir.kernel import UNIT, Kernel, Launch, varying_axes

#: From here on, prefetching an input and bypassing the caches for the outputs each gain about a tenth.
_STREAMING_POINTS = 1 << 19
_UNCACHED_BYTES = 1 << 24
#: A box of fewer points takes about a microsecond either way.
_BRIEF_POINTS = 2048
#: The most registers that a row may take to be one vector, and the most work on them all, in additions.
_SINGLE_REGISTERS, _SINGLE_WORK = 8, 400
#: Bodies of this much work wait on their own results. Longer ones have other things to do, and would spill.
_LATENCY_BOUND = range(20, 80)


class Variant(NamedTuple):
    """All that decides the machine code."""

    kernel: Kernel
    width: int
    #: The inputs that come from beyond the caches.
    prefetched: frozenset[int] = frozenset()
    #: The outputs, all aligned to cache lines, that are written past the caches.
    uncached: frozenset[int] = frozenset()
    #: The accesses, counted through the inputs and then the outputs, that take every other element.
    alternating: frozenset[int] = frozenset()
    #: A row is exactly one vector, so there is no loop over the lanes and scratch memory becomes registers.
    single: bool = False
    #: The box is too small to pay for compiling a hasty body.
    brief: bool = False


class Traffic(NamedTuple):
    """For a link of a chain: its axis, how many slabs there are, and the buffers that a slab finds in cache."""

    axis: int = -1
    slabs: int = 1
    cached: frozenset[int] = frozenset()


def variant_of(launch: Launch, traffic: Traffic = Traffic()) -> Variant:  # noqa: B008 (it is immutable)
    kernel, lanes = launch.kernel, launch.extents[-1]
    brief = math.prod(launch.extents) * traffic.slabs < _BRIEF_POINTS
    varying = varying_axes(kernel.body, kernel.inputs)
    along_lanes = [i for i, axes in zip(kernel.body, varying) if axes >> kernel.rank - 1]
    width = jit.toolchain().vector_bytes // max([4, *(i.dtype.itemsize for i in along_lanes)])
    registers, work = -(-lanes // width), sum(opcodes.cost(i.op) for i in along_lanes)
    single = not brief and registers <= _SINGLE_REGISTERS and registers * work <= _SINGLE_WORK
    single &= traffic.axis != kernel.rank - 1
    if single:
        width = lanes
    elif registers >= 8 and not brief:  # several registers per value hide the latency of long chains
        width *= 4 if registers >= 64 and work in _LATENCY_BOUND else 2
    return Variant(
        kernel,
        width,
        _prefetched(launch, traffic),
        _uncached(launch, width, traffic),
        _alternating(launch),
        single,
        brief,
    )


def _prefetched(launch: Launch, traffic: Traffic) -> frozenset[int]:
    """One load of each large operand."""
    loads = {
        place.buffer: number
        for number, (place, pattern) in enumerate(zip(launch.loads, launch.kernel.inputs))
        if pattern[-1] == UNIT
        and place.buffer not in traffic.cached
        and math.prod(n for n, stride in zip(launch.extents, place.strides) if stride)
        * (traffic.slabs if place.strides[traffic.axis] else 1)
        >= _STREAMING_POINTS
    }
    return frozenset(loads.values())


def _uncached(launch: Launch, width: int, traffic: Traffic) -> frozenset[int]:
    written = sum(math.prod(shape) * dtype.itemsize for shape, dtype in launch.results)
    return frozenset(
        number
        for number, (output, place) in enumerate(zip(launch.kernel.outputs, launch.stores))
        if written >= _UNCACHED_BYTES
        and not output.reduction
        and place.buffer not in traffic.cached
        and output.pattern[-1] == UNIT
        and math.prod(launch.results[place.buffer][0]) * place.strides[-1] >= pool.SMALLEST
        and math.gcd(place.offset, *place.strides[:-1], width * place.strides[-1]) % LINE == 0
        and (traffic.slabs == 1 or launch.extents[traffic.axis] * place.strides[traffic.axis] % LINE == 0)
    )


def _alternating(launch: Launch) -> frozenset[int]:
    """A gather adds offsets of its own, and a reduction may go to partial results that have other strides."""
    kernel = launch.kernel
    gathered = {i.attr for i in kernel.body if i.op == "load" and len(i.args) > 1}
    sizes = {i.attr: i.dtype.itemsize for i in kernel.body if i.op == "load" and i.attr not in gathered}
    for number, output in enumerate(kernel.outputs, len(kernel.inputs)):
        if not output.reduction:
            sizes[number] = kernel.body[output.value].dtype.itemsize
    places = launch.loads + launch.stores
    return frozenset(number for number, size in sizes.items() if places[number].strides[-1] == 2 * size)
