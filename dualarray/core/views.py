"""Index maps: slicing, transposing and broadcasting, as one kind of object that composes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.backends.protocol import Buffer
from dualarray.ir.dtypes import Shape

#: In place of a result axis: the index along this source axis is constant.
FIXED = -1


class View(NamedTuple):
    """Element ``i`` of the result is the source's at ``start + step * i[axis]`` along each source axis.

    `axes` has one ``(start, step, axis)`` per source axis. No two name the same result axis, and a
    result axis that none names is a broadcast. Axes of length one are never named, so that equal maps
    are equal objects: `along` sees to that.
    """

    shape: Shape
    axes: tuple[tuple[int, int, int], ...]

    def then(self, outer: View) -> View:
        """The view that taking this one and then `outer` of the result amounts to."""
        axes = []
        for entry in self.axes:
            start, step, axis = entry
            if axis == FIXED:
                axes.append(entry)
            else:
                first, stride, target = outer.axes[axis]
                axes.append((start + step * first, step * stride, target))
        return View(outer.shape, tuple(axes))

    def batched(self, count: int) -> View:
        """The same view of each of `count` sources stacked along a new first axis."""
        shifted = ((start, step, axis if axis == FIXED else axis + 1) for start, step, axis in self.axes)
        return View((count, *self.shape), (along(0, count), *shifted))

    @functools.lru_cache(maxsize=1024)  # noqa: B019 (views are small values)
    def repeats(self) -> tuple[int, ...]:
        """The result axes that are broadcasts."""
        named = [axis for _, _, axis in self.axes]
        return tuple(axis for axis, extent in enumerate(self.shape) if extent != 1 and axis not in named)

    def covers(self, source: Shape) -> bool:
        """Whether every element of the source appears."""
        return all(
            extent == (1 if axis == FIXED else self.shape[axis])
            for extent, (_, _, axis) in zip(source, self.axes)
        )

    def keeps_order(self, source: Shape) -> bool:
        """Whether this only adds, drops or stretches axes of length one."""
        moving = [axis for _, _, axis in self.axes if axis != FIXED]
        return self.covers(source) and moving == sorted(moving) and all(step >= 0 for _, step, _ in self.axes)

    def strides(self, source_strides: Sequence[int]) -> tuple[int, list[int]]:
        """The offset and the strides of this view of a buffer."""
        offset, strides = 0, [0] * len(self.shape)
        for stride, (start, step, axis) in zip(source_strides, self.axes):
            offset += start * stride
            if axis != FIXED:
                strides[axis] = step * stride
        return offset, strides


def along(axis: int, extent: int, start: int = 0, step: int = 1) -> tuple[int, int, int]:
    """An entry of `View.axes`, for a result axis of length `extent`."""
    if extent > 1:
        return start, step, axis
    return (start, 0, FIXED) if extent else (0, 1, axis)


@functools.lru_cache(maxsize=1024)
def whole(shape: Shape) -> View:
    return View(shape, tuple(along(axis, extent) for axis, extent in enumerate(shape)))


@functools.lru_cache(maxsize=1024)
def stretching(source: Shape, shape: Shape) -> View:
    """NumPy's broadcast of `source` to `shape`."""
    return View(shape, tuple(along(axis, n) for axis, n in enumerate(source, len(shape) - len(source))))


@functools.lru_cache(maxsize=1024)
def spreading(shape: Shape, new_axes: tuple[int, ...]) -> View:
    """A broadcast to `shape` of a source that lacks `new_axes`."""
    return View(shape, tuple(along(axis, n) for axis, n in enumerate(shape) if axis not in new_axes))


@functools.lru_cache(maxsize=1024)
def permuting(source: Shape, order: tuple[int, ...]) -> View:
    shape = tuple(source[axis] for axis in order)
    return View(shape, tuple(along(order.index(axis), extent) for axis, extent in enumerate(source)))


@functools.lru_cache(maxsize=1024)
def slicing(source: Shape, axis: int, indices: range) -> View:
    """The given indices along one axis."""
    axes = whole(source).axes
    entry = along(axis, len(indices), indices.start, indices.step)
    return View((*source[:axis], len(indices), *source[axis + 1 :]), (*axes[:axis], entry, *axes[axis + 1 :]))


@functools.lru_cache(maxsize=1024)
def reshaping(source: Shape, shape: Shape) -> View | None:
    """The reshape as a view, if it only adds or drops axes of length one."""
    targets = [axis for axis, extent in enumerate(shape) if extent != 1]
    if [shape[axis] for axis in targets] != [extent for extent in source if extent != 1]:
        return None
    remaining = iter(targets)
    return View(shape, tuple((0, 0, FIXED) if extent == 1 else (0, 1, next(remaining)) for extent in source))


@functools.lru_cache(maxsize=2048)
def _recipe(view: View) -> tuple[Any, tuple[int, ...] | None, Any, bool]:
    """The view in NumPy's terms: an index, a transposition, new axes, and whether to broadcast."""
    key: list[Any] = []
    moving = []
    for start, step, axis in view.axes:
        if axis == FIXED:
            key.append(start)
        else:
            stop = start + step * view.shape[axis]
            key.append(slice(start, stop if stop >= 0 else None, step))
            moving.append(axis)
    order = tuple(sorted(range(len(moving)), key=moving.__getitem__))
    expansion = tuple(slice(None) if axis in moving else None for axis in range(len(view.shape)))
    return (
        (*key, ...),
        None if moving == sorted(moving) else order,
        expansion if len(moving) < len(view.shape) else None,
        bool(view.repeats()),
    )


def plain_index(view: View) -> Any:
    """The view as a NumPy index, or None if it also transposes or adds axes."""
    if not view.shape:  # there are too many of these to cache
        axes = view.axes
        return axes[0][0] if len(axes) == 1 else tuple([start for start, _, _ in axes])
    key, order, expansion, _ = _recipe(view)
    return None if order or expansion else key


def apply_view(library: Any, buffer: Buffer, view: View) -> Buffer:
    """The view of a buffer, sharing its memory."""
    key, order, expansion, repeats = _recipe(view)
    buffer = buffer[key]
    if order:
        buffer = buffer.transpose(order)
    if expansion:
        buffer = buffer[expansion]
    if not repeats:
        return buffer
    if library is np and buffer.flags.c_contiguous and math.prod(view.shape):
        # numpy.broadcast_to takes several microseconds, and every gradient of a sum comes here.
        strides = [stride if extent > 1 else 0 for stride, extent in zip(buffer.strides, buffer.shape)]
        return np.ndarray(view.shape, buffer.dtype, buffer, 0, strides)
    return library.broadcast_to(buffer, view.shape)
