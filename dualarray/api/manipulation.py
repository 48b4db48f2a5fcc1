"""Manipulation functions. Those that NumPy does with views give views here too."""

import math
from collections.abc import Sequence

import numpy as np

from dualarray.api.arguments import (
    ArrayLike,
    Axes,
    as_array,
    as_axes,
    as_axis,
    as_count,
    as_integers,
    as_shape,
)
from dualarray.array.conversions import peek
from dualarray.array.dualarray import DualArray, wrap, wrap_array
from dualarray.array.operands import device_among, promoted, to_value
from dualarray.array.rows import ends_in_rows
from dualarray.core import views
from dualarray.core.values import Value
from dualarray.ir.dtypes import INT64, Shape
from dualarray.ops import broadcast, indexed, joining, linear, lines, reductions, scans, shaping

__all__ = [
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "concat",
    "expand_dims",
    "flip",
    "moveaxis",
    "permute_dims",
    "repeat",
    "reshape",
    "roll",
    "squeeze",
    "stack",
    "tile",
    "unstack",
]


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    return broadcast.broadcast_shapes(
        "broadcast_shapes", *(as_shape("broadcast_shapes", shape) for shape in shapes)
    )


def broadcast_to(x: ArrayLike, /, shape: Shape) -> DualArray:
    """A view that repeats `x` to fill `shape`. It is read-only if it does repeat."""
    x, shape = as_array("broadcast_to", x), as_shape("broadcast_to", shape)
    if broadcast.broadcast_shapes("broadcast_to", x.shape, shape) != shape:
        raise ValueError(
            f"broadcast_to: shape {x.shape} does not fit into {shape}; broadcasting only adds elements"
        )
    return x._view(views.stretching(x.shape, shape))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[DualArray, ...]:
    """Views of the arrays with their common shape."""
    operands = [as_array("broadcast_arrays", x) for x in arrays]
    shape = broadcast.broadcast_shapes("broadcast_arrays", *(x.shape for x in operands))
    return tuple(broadcast_to(x, shape) for x in operands)


def reshape(x: ArrayLike, /, shape: Shape, *, copy: bool | None = None) -> DualArray:
    """The same elements in C order with another shape, in which one length may be -1."""
    x, wanted = as_array("reshape", x), as_integers("reshape", "shape", shape)
    shape, known = wanted, -math.prod(wanted)
    if wanted.count(-1) == 1 and known > 0:
        shape = tuple(x.size // known if extent == -1 else extent for extent in wanted)
    if math.prod(shape) != x.size or min(shape, default=0) < 0:
        raise ValueError(f"reshape: cannot put the {x.size} elements of shape {x.shape} into shape {wanted}")
    if x._kind and not shape:
        return wrap(x._read())
    chain = None if copy else x._whole().reshaped(shape)
    if chain is not None:
        return x._through(chain)
    if copy is False:
        raise ValueError(
            f"reshape: this view of shape {x.shape} cannot become {shape} without a copy; allow one"
        )
    return wrap_array(shaping.reshape(x._read(), shape))


def expand_dims(x: ArrayLike, /, axis: int | tuple[int, ...]) -> DualArray:
    """A view with new axes of length one at these positions of the result."""
    x = as_array("expand_dims", x)
    rank = x.ndim + len(as_integers("expand_dims", "axis", axis))
    new, extents = as_axes("expand_dims", axis, rank), iter(x.shape)
    return reshape(x, tuple(1 if place in new else next(extents) for place in range(rank)))


def squeeze(x: ArrayLike, /, axis: int | tuple[int, ...]) -> DualArray:
    """A view without these axes, which have length one."""
    x = as_array("squeeze", x)
    axes = as_axes("squeeze", axis, x.ndim)
    if any(x.shape[each] != 1 for each in axes):
        raise ValueError(
            f"squeeze: axis {axis} of shape {x.shape} does not have length one; index it instead"
        )
    return reshape(x, tuple(extent for place, extent in enumerate(x.shape) if place not in axes))


def permute_dims(x: ArrayLike, /, axes: tuple[int, ...]) -> DualArray:
    """A view with the axes in this order."""
    x = as_array("permute_dims", x)
    order = as_axes("permute_dims", axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"permute_dims: axes {axes} must name each axis of shape {x.shape} once")
    return x._view(views.permuting(x.shape, order))


def moveaxis(x: ArrayLike, source: int | tuple[int, ...], destination: int | tuple[int, ...], /) -> DualArray:
    """A view with some axes moved to new positions, and the others in their order."""
    x = as_array("moveaxis", x)
    sources, places = (as_axes("moveaxis", axes, x.ndim) for axes in (source, destination))
    if len(sources) != len(places):
        raise ValueError(f"moveaxis: source {source} and destination {destination} must be equally many")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources)):
        order.insert(place, axis)
    return permute_dims(x, tuple(order))


def flip(x: ArrayLike, /, *, axis: Axes = None) -> DualArray:
    """A view with these axes reversed, or all of them."""
    x = as_array("flip", x)
    axes = as_axes("flip", axis, x.ndim)
    return x[tuple(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim))]


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[DualArray, ...]:
    """The slices along an axis."""
    x = as_array("unstack", x)
    return tuple(moveaxis(x, as_axis("unstack", axis, x.ndim), 0))


def _pieces(name: str, arrays: Sequence[ArrayLike]) -> list[Value]:
    if not len(arrays):
        raise ValueError(f"{name}: needs at least one array, received none")
    return promoted(name, *arrays)


def concat(arrays: Sequence[ArrayLike], /, *, axis: int | None = 0) -> DualArray:
    """Join arrays along an existing axis, or with None, join them flattened."""
    pieces = _pieces("concat", arrays)
    if axis is None:
        pieces, axis = [lines.flattened(piece) for piece in pieces], 0
    axis = as_axis("concat", axis, len(pieces[0].shape))
    if len({(len(piece.shape), piece.shape[:axis], piece.shape[axis + 1 :]) for piece in pieces}) > 1:
        shapes = list(dict.fromkeys(piece.shape for piece in pieces))
        raise ValueError(f"concat: shapes must match except along axis {axis}, received {shapes}")
    return wrap(joining.concatenate(pieces, axis))


def stack(arrays: Sequence[ArrayLike], /, *, axis: int = 0) -> DualArray:
    """Join arrays of one shape along a new axis."""
    if ends_in_rows(arrays):
        return moveaxis(wrap(to_value("stack", arrays)), 0, axis)
    pieces = _pieces("stack", arrays)
    shapes = list(dict.fromkeys(piece.shape for piece in pieces))
    if len(shapes) > 1:
        raise ValueError(
            f"stack: the arrays must have one shape, received {shapes}; concat joins unequal ones"
        )
    return wrap(joining.stack(pieces, as_axis("stack", axis, len(shapes[0]) + 1)))


def roll(x: ArrayLike, /, shift: int | tuple[int, ...], *, axis: Axes = None) -> DualArray:
    """Shift elements along axes, or along the flattened array, with those that leave coming back in."""
    value, shifts = to_value("roll", x), as_integers("roll", "shift", shift)
    if axis is None:
        return wrap(shaping.reshape(joining.roll(lines.flattened(value), sum(shifts), 0), value.shape))
    axes = [as_axis("roll", each, len(value.shape)) for each in as_integers("roll", "axis", axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll: shift {shift} and axis {axis} must be equally many, or one of them single")
    for step in range(len(axes) if len(shifts) == 1 else len(shifts)):
        value = joining.roll(value, shifts[step % len(shifts)], axes[step % len(axes)])
    return wrap(value)


def tile(x: ArrayLike, repetitions: tuple[int, ...], /) -> DualArray:
    """Repeat the whole array so many times along each axis."""
    value, counts = to_value("tile", x), as_shape("tile", repetitions)
    rank = max(len(counts), len(value.shape))
    counts, extents = ((1,) * (rank - len(each)) + each for each in (counts, value.shape))
    value = shaping.reshape(value, extents)
    for axis in reversed(range(rank)):
        value = _copies(value, axis, counts[axis], axis)
    return wrap(value)


def _copies(value: Value, axis: int, count: int, place: int) -> Value:
    """`count` copies along a new axis at `place`, which is then merged with its neighbour `axis`."""
    if count == 1:
        return value
    shape = value.shape
    spread = linear.view(value, views.spreading((*shape[:place], count, *shape[place:]), (place,)))
    return shaping.reshape(spread, (*shape[:axis], count * shape[axis], *shape[axis + 1 :]))


def repeat(x: ArrayLike, repeats: int | ArrayLike, /, *, axis: int | None = None) -> DualArray:
    """Repeat each slice along an axis, or each element of the flattened array, so many times.

    With an array of counts the result's shape depends on its data, which on a GPU costs a synchronisation.
    """
    device = device_among((x, repeats))
    value = to_value("repeat", x, device)
    if axis is None:
        value, axis = lines.flattened(value), 0
    axis = as_axis("repeat", axis, len(value.shape))
    if isinstance(repeats, (int, np.integer)):
        return wrap(_copies(value, axis, as_count("repeat", "repeats", int(repeats)), axis + 1))
    counts = to_value("repeat", repeats, device)
    if counts.size and counts.dtype.kind not in "biu":
        raise TypeError(
            f"repeat: repeats must be integers, received {counts.dtype}; convert them with astype"
        )
    if counts.shape not in ((), (1,), (value.shape[axis],)):
        raise ValueError(
            f"repeat: axis {axis} of shape {value.shape} needs one count or {value.shape[axis]}, received "
            f"repeats of shape {counts.shape}"
        )
    if counts.size <= 1:
        count = int(peek(counts, "repeat").sum())
        return wrap(_copies(value, axis, as_count("repeat", "repeats", count), axis + 1))
    sources = _sources(broadcast.astype(counts, INT64))
    return wrap(shaping.move_axis(indexed.gather(shaping.move_axis(value, axis, 0), (sources,)), 0, axis))


def _sources(counts: Value) -> Value:
    """Each index, as often as its count says: the running sum of a mark at the end of every run."""
    ends = scans.cumulative_sum(counts, 0)
    as_count("repeat", "repeats", int(peek(reductions.min_over(counts, (0,)), "repeat")))
    total = peek(lines.sliced(ends, 0, slice(-1, None)), "repeat").item()
    board, marks = (
        linear.full(n, shape, INT64, counts.device) for n, shape in ((0, (total + 1,)), (1, ends.shape))
    )
    return scans.cumulative_sum(lines.without_last(indexed.scatter_add(board, marks, (ends,)), 0), 0)
