"""Writes and adds at integer-array indices, with the same result on every run.

Atomic additions would round differently each time, flush subnormals, and leave out most dtypes. So the
indices are sorted, and each element of the target has one writer.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from dualarray.backends.cuda import task_kernels
from dualarray.backends.cuda.c_expressions import header, literal, monoid, monoid_name
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.launch import run_passes
from dualarray.backends.cuda.passes import Pass
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.backends.protocol import Buffer
from dualarray.ir.dtypes import BOOL, FLOAT16, FLOAT32, INT64, UINT8, DType, real_dtype, unsigned_dtype

_MIN_CHUNK = 256
#: How many frozen index arrays are remembered, and how many orders.
_REMEMBERED = 8


def program(key: tuple[DType, bool, int]) -> Program:
    """The kernel for a dtype, for adding or writing, and for a number of axes that are not indexed."""
    dtype, add, rank = key
    pointers, counts = (
        ("target", "values", "places", "order", "sums"),
        ("count", "columns", "chunk", "prepares"),
    )
    block, definitions = task_kernels.arguments("Scatter", pointers, counts, rank, ("column",))
    settings = (
        f"typedef {monoid_name('add', dtype)} Add;\ntypedef Add::T T;\n"
        f"constexpr bool ADDS = {literal(add, BOOL)};\n"
    )
    return Program("scatter", block, [monoid("add", dtype), settings, *definitions, header("scatter")])


def scatter_passes(
    target: Any, indices: Sequence[Any], add: bool, pointers: Sequence[tuple[int, int]]
) -> tuple[list[Pass], int]:
    """The passes of a scatter, and the bytes that they need for sums.

    `pointers` are to the target, the contiguous values, the two results of `sort_places`, and the sums.
    """
    part = real_dtype(target.dtype)
    axes = list(zip(target.shape, target.strides))[len(indices) :]
    axes = [axis for axis in (*axes, (target.dtype.itemsize // part.itemsize, part.itemsize)) if axis[0] != 1]
    extents, strides = [extent for extent, _ in axes], [stride for _, stride in axes]
    count, columns = math.prod(indices[0].shape), math.prod(extents)
    # A thread walks one chunk and then the sums of the others, which is shortest with the square root.
    chunk = max(_MIN_CHUNK, math.isqrt(count))
    sums = -(-count // chunk) * columns if add and count > chunk else 0
    counts = {"count": count, "columns": columns, "chunk": chunk}
    counts |= task_kernels.layout_of(extent=extents, column=strides)
    key, passes = (part if add else unsigned_dtype(part), add, len(axes)), []
    for tasks, prepares in ((sums, True), (count * columns, False)):
        passes += task_kernels.task_passes(program, key, tasks, pointers, counts | {"prepares": prepares})
    return passes, sums * part.itemsize


def sort_places(cupy: Any, indices: Sequence[Buffer], strides: Sequence[int]) -> tuple[Buffer, Buffer]:
    """The byte offset of each indexed place, and the order that sorts those offsets stably."""
    places = indices[0] * strides[0]
    for index, stride in zip(indices[1:], strides[1:]):
        places += index * stride
    places = places.ravel()
    return places, cupy.argsort(places, kind="stable") if places.size > 1 else cupy.zeros(1, INT64)


class _Sorted(NamedTuple):
    key: tuple[int, ...]
    indices: Sequence[Buffer]  #: held, so that their ids in the key stay theirs
    places: Buffer
    order: Buffer


class Scatterer:
    """Does `Backend.scatter`. Indices that were frozen lately are sorted only once."""

    def __init__(self, toolchain: Toolchain) -> None:
        self._toolchain, self._cupy = toolchain, toolchain.cupy
        self._frozen: deque[Buffer] = deque(maxlen=_REMEMBERED)
        self._recent: deque[_Sorted] = deque(maxlen=_REMEMBERED)

    def freeze(self, indices: Buffer) -> Buffer:
        """A copy of the indices. It is held here, so nothing overwrites it (Note [Overwriting])."""
        self._frozen.append(frozen := indices.copy())
        return frozen

    def _sorted(self, indices: Sequence[Buffer], strides: Sequence[int]) -> _Sorted:
        key = (self._cupy.cuda.get_current_stream().ptr, *map(id, indices), *strides[: len(indices)])
        found = next((each for each in self._recent.copy() if each.key == key), None)
        if found is None:
            found = _Sorted(key, indices, *sort_places(self._cupy, indices, strides))
            if set(map(id, indices)) <= set(map(id, self._frozen.copy())):
                self._recent.append(found)
        return found

    def __call__(self, target: Buffer, indices: tuple[Buffer, ...], values: Buffer, add: bool) -> None:
        """Write or add the values. All memory is allocated before the target is touched."""
        if not values.size:
            return
        if add and target.dtype == FLOAT16:  # kernels have no arithmetic on halves
            wider = target.astype(FLOAT32)
            self(wider, indices, values.astype(FLOAT32), add)
            target[...] = wider
            return
        _, _, places, order = self._sorted(indices, target.strides)
        passes, size = scatter_passes(target, indices, add, [(number, 0) for number in range(5)])
        values, sums = self._cupy.ascontiguousarray(values), self._cupy.empty(size, UINT8)
        run_passes(self._toolchain, passes, (target, values, places, order, sums))
