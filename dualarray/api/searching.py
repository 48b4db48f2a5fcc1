"""Searching functions."""

import math
from typing import Literal

from dualarray.api.arguments import ArrayLike, Axes, as_axis
from dualarray.api.indexing import take
from dualarray.api.statistical import reduced_axes, reduction_result
from dualarray.array import indexing
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import device_among, promoted, to_value
from dualarray.ir.dtypes import BOOL, INT64
from dualarray.ops import ordering
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.lines import flattened
from dualarray.ops.reductions import sum_over


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """`x1` where the condition holds, else `x2`. The other adds nothing to the derivative, even NaN."""
    device = device_among((condition, x1, x2))
    choices = promoted("where", x1, x2, device=device)
    return wrap(ew.where.bind((to_value("where", condition, device, BOOL), *choices)))


def nonzero(x: ArrayLike, /) -> tuple[DualArray, ...]:
    """The indices of the nonzero elements, an array for each axis."""
    value = to_value("nonzero", x)
    if not value.shape:
        raise ValueError("nonzero: an array of shape () has no indices; reshape it to (1,)")
    return tuple(map(wrap, indexing.nonzero("nonzero", value)))


def count_nonzero(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> DualArray:
    """How many elements are not zero."""
    value = to_value("count_nonzero", x, None, BOOL)
    axes = reduced_axes("count_nonzero", value, axis)
    return reduction_result(sum_over(astype(value, INT64), axes), value, axes, keepdims)


def _place_of_extreme(op: ordering.ArgExtreme, x: ArrayLike, axis: int | None, keepdims: bool) -> DualArray:
    value = to_value(op.name, x)  # not detached, so that a solver sees what the choice depends on
    if axis is None:
        lines, along, axes = flattened(value), 0, tuple(range(len(value.shape)))
    else:
        lines, along = value, as_axis(op.name, axis, len(value.shape))
        axes = (along,)
    if not lines.shape[along]:
        raise ValueError(f"{op.name}: an array of shape {value.shape} has no elements along axes {axes}")
    return reduction_result(op(lines, along), value, axes, keepdims)


def argmax(x: ArrayLike, /, *, axis: int | None = None, keepdims: bool = False) -> DualArray:
    """The index of the first greatest element, or of the first NaN; with no axis, in the flattened array."""
    return _place_of_extreme(ordering.argmax, x, axis, keepdims)


def argmin(x: ArrayLike, /, *, axis: int | None = None, keepdims: bool = False) -> DualArray:
    """The index of the first least element, or of the first NaN; with no axis, in the flattened array."""
    return _place_of_extreme(ordering.argmin, x, axis, keepdims)


def searchsorted(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> DualArray:
    """Where each of `x2` belongs in the sorted vector `x1`: before its equals, or with "right", after them.

    `sorter` gives the indices that sort `x1`, if it is not sorted.
    """
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', received {side!r}")
    device = device_among((x1, x2, sorter))
    try:
        table, queries = promoted("searchsorted", x1, x2, device=device)
    except OverflowError:  # an integer that the entries' dtype cannot hold is beyond all of them
        if type(x2) is not int:
            raise
        return searchsorted(x1, math.inf if x2 > 0 else -math.inf, side=side, sorter=sorter)
    if len(table.shape) != 1:
        raise ValueError(f"searchsorted: x1 must be a vector, received shape {table.shape}; search each row")
    if sorter is not None:
        order = wrap(to_value("searchsorted", sorter, device))
        if order.shape != table.shape or (order.size and order.dtype.kind not in "iu"):
            raise ValueError(
                f"searchsorted: sorter must be integers of shape {table.shape}, received {order.dtype} of "
                f"shape {order.shape}; pass argsort(x1)"
            )
        table = take(wrap(table), order)._read()
    return wrap(ordering.searchsorted(table, queries, side == "right"))
