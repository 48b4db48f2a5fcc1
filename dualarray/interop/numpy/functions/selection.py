"""Choosing elements by conditions and by indices."""

import math
from typing import Any

import numpy as np

from dualarray.api import creation, data_types, elementwise, indexing, manipulation, searching
from dualarray.api.arguments import as_shape
from dualarray.array.base import ARRAY
from dualarray.array.dualarray import DualArray, wrap_array
from dualarray.array.operands import promoted
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import (
    cast,
    flat,
    flat_unless,
    pick,
    positions,
    somewhere,
    with_rank,
)

implements("nonzero")(lambda a: searching.nonzero(a))


@implements("flatnonzero")
def _flatnonzero(a: DualArray) -> DualArray:
    return searching.nonzero(flat(a))[0]


@implements("argwhere")
def _argwhere(a: DualArray) -> DualArray:
    return manipulation.stack(searching.nonzero(with_rank(a, 1)), axis=1)[:, : a.ndim]


@implements("where")
def _where(condition: Any, /, *choices: Any) -> Any:
    if len(choices) not in (0, 2):
        raise ValueError(f"where: needs two choices after the condition, or none, received {len(choices)}")
    if not choices:
        return searching.nonzero(condition)
    chosen = searching.where(condition, *choices)
    return chosen if chosen.ndim else chosen._of(chosen._read(), ARRAY)  # NumPy's is never a scalar


@implements("select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> DualArray:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select: needs a choice for each condition, and at least one, received {len(condlist)} conditions "
            f"and {len(choicelist)} choices"
        )
    result, *choices = map(wrap_array, promoted("select", default, *choicelist))
    for number in reversed(range(len(choices))):
        condition = operand("select", condlist[number])
        if condition.dtype.kind != "b":
            raise TypeError(f"select: condition {number} must be of bools, received {condition.dtype}")
        result = searching.where(condition, choices[number], result)
    return creation.asarray(result)


@implements("clip", out=3)
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None, dtype: Any = None
) -> DualArray:
    """Unlike the standard's, NumPy's promotes."""
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    result = operand("clip", a)
    for side, bound, limit in (("min", low, elementwise.maximum), ("max", high, elementwise.minimum)):
        if type(bound) is int and result.dtype.kind in "iu":
            result = elementwise.clip(result, **{side: bound})  # which allows one beyond the dtype's range
        elif bound is not None:
            result = limit(result, bound)
    return cast(result.copy(), dtype)


def as_indices(name: str, indices: DualArray, length: int, mode: str) -> DualArray:
    """Integers, brought into range if `mode` says how."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{name}: mode must be 'raise', 'wrap' or 'clip', received {mode!r}")
    if indices.size and indices.dtype.kind not in "biu":
        raise TypeError(
            f"{name}: indices must be integers, received {indices.dtype}; convert them with astype"
        )
    indices = cast(indices, np.int64)
    if mode == "raise" or not length:
        return indices
    return indices % length if mode == "wrap" else elementwise.clip(indices, 0, length - 1)


@implements("take", out=3)
def _take(a: DualArray, indices: DualArray, axis: int | None = None, mode: str = "raise") -> DualArray:
    a, axis = flat_unless("take", a, axis)
    indices = as_indices("take", indices, a.shape[axis], mode)
    return indexing.take(a, indices, axis=axis) if mode == "raise" or not a.size else pick(a, indices, axis)


@implements("take_along_axis")
def _take_along_axis(arr: DualArray, indices: DualArray, axis: int | None = -1) -> DualArray:
    return indexing.take_along_axis(flat(arr) if axis is None else arr, indices, axis=axis or 0)


@implements("choose", out=2)
def _choose(a: DualArray, choices: Any, mode: str = "raise") -> DualArray:
    index = as_indices("choose", a, len(choices), mode)
    if mode == "raise" and somewhere("choose", (index < 0) | (index >= len(choices))):
        raise ValueError(
            f"choose: an index is not one of the {len(choices)} choices; pass mode='clip' or 'wrap'"
        )
    dtype = data_types.result_type(*(x if np.isscalar(x) else operand("choose", x) for x in choices))
    index, *options = manipulation.broadcast_arrays(
        index, *(creation.asarray(x, dtype=dtype) for x in choices)
    )
    places = index * index.size + manipulation.reshape(positions(index.size), index.shape)
    return pick(flat(manipulation.stack(options)), places)


@implements("compress", out=3)
def _compress(condition: DualArray, a: DualArray, axis: int | None = None) -> DualArray:
    if condition.ndim != 1:
        raise ValueError(
            f"compress: the condition must be a vector, received shape {condition.shape}; use extract"
        )
    return _take(a, _flatnonzero(condition), axis)


@implements("extract")
def _extract(condition: DualArray, arr: DualArray) -> DualArray:
    return _take(arr, _flatnonzero(condition))


@implements("unravel_index")
def unravel_index(indices: DualArray, shape: Any, order: str = "C") -> Any:
    shape = as_shape("unravel_index", shape)
    if order not in ("C", "F") or indices.dtype.kind not in "iu" or not shape:
        return NotImplemented
    if somewhere("unravel_index", (indices < 0) | (indices >= math.prod(shape))):
        raise ValueError(f"unravel_index: an index is out of bounds for shape {shape}")
    units = [math.prod(shape[axis + 1 :] if order == "C" else shape[:axis]) for axis in range(len(shape))]
    return tuple(cast(indices, np.int64) // unit % extent for unit, extent in zip(units, shape))
