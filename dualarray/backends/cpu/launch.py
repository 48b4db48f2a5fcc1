"""Cuts a launch into work items, fills in its frame, and combines the partial results of reductions."""

import functools
import math
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.backends.cache import KERNELS_IN_MEMORY
from dualarray.backends.cpu import frame, jit, pool, threads
from dualarray.backends.cpu.loops import LoopNest, Variant
from dualarray.backends.cpu.vectors import LINE
from dualarray.backends.protocol import Buffer
from dualarray.ir import opcodes
from dualarray.ir.dtypes import FLOAT64, DType, Shape, contiguous_strides
from dualarray.ir.kernel import UNIT, ZERO, Launch, Output, Placement, varying_axes

_ITEM_POINTS = 8192
#: Enough rows to pay for what is done once per item, and few enough to keep column sums accurate.
_FEWEST_ROWS, _MOST_ROWS = 32, 128
#: Work that pays for waking one more thread, in additions: some 50 microseconds.
_WORK_PER_THREAD = 1_500_000
#: Claims per thread: enough to even out late starts and uneven cores.
_CLAIMS = 16

#: From here on, prefetching the inputs and bypassing the caches for the outputs each gain about a tenth.
_STREAMING_POINTS = 1 << 19
_UNCACHED_BYTES = 1 << 24

_UFUNCS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def variant_of(launch: Launch) -> Variant:
    kernel = launch.kernel
    varying = varying_axes(kernel.body, kernel.inputs)
    widest = max([4, *(i.dtype.itemsize for i, axes in zip(kernel.body, varying) if axes)])
    width = jit.toolchain().vector_bytes // widest
    # Two registers per value hide the latency of long chains, unless the lanes are too few to fill them.
    if launch.extents[-1] >= 8 * width:
        width *= 2
    written = sum(math.prod(shape) * dtype.itemsize for shape, dtype in launch.results)
    uncached = frozenset(
        number
        for number, (output, place) in enumerate(zip(kernel.outputs, launch.stores))
        if written >= _UNCACHED_BYTES
        and not output.reduction
        and output.pattern[-1] == UNIT
        and math.prod(launch.results[place.buffer][0]) * place.strides[-1] >= pool.SMALLEST
        and math.gcd(place.offset, *place.strides[:-1], width * place.strides[-1]) % LINE == 0
    )
    return Variant(
        kernel, width, math.prod(launch.extents) >= _STREAMING_POINTS, uncached, _alternating(launch)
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


@functools.lru_cache(maxsize=KERNELS_IN_MEMORY)
def _compile(variant: Variant) -> tuple[Any, int, bool]:
    """The kernel's function, its longest tile, and whether it has work that a taller band would share."""
    nest = LoopNest(variant)
    return jit.toolchain().load(nest.source()), nest.tile, nest.shares_rows


class _Partials(NamedTuple):
    """A reduction that spans several items: each leaves a partial result in an array of `shape`."""

    word: int
    shape: Shape
    dtype: DType
    output: Output
    place: Placement

    def combine(self, partials: Buffer, results: Sequence[Buffer]) -> None:
        axes, (buffer, offset, strides) = self.output.axes, self.place
        wide = FLOAT64 if self.output.reduction == "add" and self.dtype.kind == "f" else self.dtype
        total = _UFUNCS[str(self.output.reduction)].reduce(partials, axes, wide, keepdims=True)
        np.ndarray(total.shape, self.dtype, results[buffer], offset, strides)[...] = total


class PreparedLaunch:
    def __init__(self, launch: Launch) -> None:
        kernel, extents = launch.kernel, launch.extents
        self._function, longest_tile, shares_rows = _compile(variant_of(launch))
        self._results = launch.results
        layout = frame.Frame(kernel)
        self._first_scalar = layout.scalars

        tile = min(longest_tile, extents[-1])
        band = min(extents[-2], _MOST_ROWS, max(_ITEM_POINTS // tile, _FEWEST_ROWS if shares_rows else 1))
        grid = (*extents[:-2], -(-extents[-2] // band), -(-extents[-1] // tile))
        self._items = math.prod(grid)
        per_point = sum(opcodes.cost(i.op) * i.dtype.itemsize for i in kernel.body) // 4
        per_point += 4 * (len(kernel.inputs) + len(kernel.outputs))
        self._useful_threads = max(1, min(self._items, math.prod(extents) * per_point // _WORK_PER_THREAD))

        words = self._template = array("q", bytes(8 * layout.size))
        words[frame.ITEMS] = self._items
        words[frame.BAND_ROWS], words[frame.BANDS] = band, grid[-2]
        words[frame.TILE_LANES], words[frame.TILES] = tile, grid[-1]
        self._fill(frame.EXTENTS, extents)
        self._fill(layout.parameters, launch.parameters)

        self._loads = [(word, place.buffer) for word, place in zip(layout.inputs, launch.loads)]
        for word, place in zip(layout.inputs, launch.loads):
            self._fill(word, (place.offset, *place.strides))

        self._stores: list[tuple[int, int]] = []
        self._partials: list[_Partials] = []
        for word, output, place in zip(layout.outputs, kernel.outputs, launch.stores):
            if any(grid[axis] > 1 for axis in output.axes):
                shape = tuple(
                    grid[axis] if axis in output.axes else 1 if stride == ZERO else extents[axis]
                    for axis, stride in enumerate(output.pattern)
                )
                dtype = kernel.body[output.value].dtype
                self._fill(word, (0, *contiguous_strides(shape, dtype.itemsize)))
                self._partials.append(_Partials(word, shape, dtype, output, place))
            else:
                self._fill(word, (place.offset, *place.strides))
                self._stores.append((word, place.buffer))

    def _fill(self, first: int, numbers: Sequence[int]) -> None:
        self._template[first : first + len(numbers)] = array("q", numbers)

    def __call__(self, operands: Sequence[Buffer], scalars: Sequence[Any], most_threads: int) -> list[Buffer]:
        words = self._template[:]
        results = [pool.empty(shape, dtype) for shape, dtype in self._results]
        partials = [pool.empty(each.shape, each.dtype) for each in self._partials]
        for buffers, accesses in ((operands, self._loads), (results, self._stores)):
            addresses = [buffer.ctypes.data for buffer in buffers]
            for word, number in accesses:
                words[word] += addresses[number]
        for each, buffer in zip(self._partials, partials):
            words[each.word] = buffer.ctypes.data
        if scalars:
            words[self._first_scalar :] = array("q", b"".join([s.tobytes().ljust(8, b"\0") for s in scalars]))
        count = min(most_threads, self._useful_threads)
        words[frame.GRAIN] = max(1, self._items // (count * _CLAIMS))
        threads.run(self._function, words, (operands, results, partials), count)
        for each, buffer in zip(self._partials, partials):
            each.combine(buffer, results)
        return results
