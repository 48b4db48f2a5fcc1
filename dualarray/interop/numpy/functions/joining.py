"""Joining arrays, repeating them, and adding or removing slices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import creation, manipulation
from dualarray.api.arguments import as_axes, as_axis, as_shape
from dualarray.array.dualarray import DualArray, wrap_array
from dualarray.array.rows import ends_in_rows
from dualarray.core.values import has_derivative
from dualarray.interop.numpy.functions.shapes import with_depth
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import (
    along,
    cast,
    filled,
    flat,
    flat_unless,
    on_host,
    pick,
    positions,
    require_cast,
    with_rank,
)
from dualarray.pyinternals.call_sites import outside_caller

implements("roll")(lambda a, shift, axis=None: manipulation.roll(a, shift, axis=axis))
implements("tile")(lambda A, reps: manipulation.tile(A, reps))


def _parts(name: str, arrays: Any, dtype: Any = None, casting: Any = "same_kind") -> list[DualArray]:
    parts = [operand(name, x) for x in arrays]
    if parts and (dtype is not None or casting != "same_kind"):
        dtype = np.result_type(*(x.dtype for x in parts)) if dtype is None else dtype
        for part in parts:
            require_cast(name, part.dtype, dtype, casting)
    return [cast(part, dtype) for part in parts]


@implements("concatenate", out=2)
def _concatenate(
    arrays: Any, /, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> DualArray:
    return manipulation.concat(_parts("concatenate", arrays, dtype, casting), axis=axis)


@implements("stack", out=2)
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> DualArray:
    if ends_in_rows(arrays) and dtype is None:
        return manipulation.moveaxis(operand("stack", arrays), 0, axis)
    return manipulation.stack(_parts("stack", arrays, dtype, casting), axis=axis)


def _stacking(name: str, widen: Callable[[DualArray], DualArray], axis: int) -> None:
    @implements(name)
    def call(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> DualArray:
        if (
            ends_in_rows(tup)
            and dtype is None
            and np.ndim(tup[-1]) == 1
            and name in ("vstack", "column_stack")
        ):
            rows = operand(name, tup)
            return rows if name == "vstack" else rows.T
        parts = [widen(part) for part in _parts(name, tup, dtype, casting)]
        return manipulation.concat(parts, axis=min(axis, parts[0].ndim - 1) if parts else 0)


_stacking("vstack", lambda a: with_rank(a, 2), 0)
_stacking("hstack", lambda a: with_rank(a, 1), 1)
_stacking("dstack", with_depth, 2)
_stacking("column_stack", lambda a: a if a.ndim > 1 else flat(a)[:, None], 1)


def _depth_and_rank(blocks: Any) -> tuple[int, int]:
    """How deep the lists go, and the most axes of an array in them."""
    if isinstance(blocks, tuple):
        raise TypeError("block: received a tuple; only lists arrange blocks")
    if not isinstance(blocks, list):
        return 0, np.ndim(blocks)
    inner = [_depth_and_rank(item) for item in blocks]
    depths = {depth for depth, _ in inner}
    if len(depths) != 1:
        raise ValueError(
            f"block: the lists must be nested equally deep and not be empty, received depths {depths}"
        )
    return depths.pop() + 1, max(rank for _, rank in inner)


@implements("block")
def _block(arrays: Any) -> DualArray:
    depth, rank = _depth_and_rank(arrays)

    def joined(blocks: Any, axis: int) -> DualArray:
        if not axis:
            return with_rank(operand("block", blocks), max(depth, rank))
        return manipulation.concat([joined(item, axis + 1) for item in blocks], axis=axis)

    return wrap_array(joined(arrays, -depth)._read())


@implements("append")
def _append(arr: DualArray, values: DualArray, axis: int | None = None) -> DualArray:
    return manipulation.concat([arr, values], axis=axis)


def _slices(a: DualArray, order: Any, axis: int) -> DualArray:
    """The slices that a host array names. A few runs are joined, which spares a scatter on the way back."""
    breaks = np.flatnonzero(np.diff(order) != 1) + 1
    if len(breaks) > 2 or not len(order):
        return pick(a, order, axis)
    runs = [along(a, axis, int(run[0]), int(run[-1]) + 1) for run in np.split(order, breaks)]
    return manipulation.concat(runs, axis=axis)


@implements("delete")
def _delete(arr: DualArray, obj: Any, axis: int | None = None) -> DualArray:
    arr, axis = flat_unless("delete", arr, axis if axis is None else as_axis("delete", axis, arr.ndim))
    return _slices(arr, np.delete(np.arange(arr.shape[axis]), on_host("delete", obj)), axis)


@implements("insert")
def _insert(arr: DualArray, obj: Any, values: Any, axis: int | None = None) -> DualArray:
    arr, axis = flat_unless("insert", arr, axis if axis is None else as_axis("insert", axis, arr.ndim))
    length, obj = arr.shape[axis], on_host("insert", obj)
    count = len(np.insert(np.arange(length), obj, 0)) - length
    if count == 1:  # at one place, any number of slices may go in
        values = with_rank(operand("insert", values), arr.ndim)
        if not isinstance(obj, slice) and not np.ndim(obj):
            values = manipulation.moveaxis(values, 0, axis)
        count = values.shape[axis]
    new = filled((*arr.shape[:axis], count, *arr.shape[axis + 1 :]), values, arr.dtype)
    order = np.insert(np.arange(length), obj, np.arange(length, length + count))
    return _slices(manipulation.concat([arr, new], axis=axis), order, axis)


@implements("repeat")
def _repeat(a: DualArray, repeats: Any, axis: int | None = None) -> DualArray:
    a, axis = flat_unless("repeat", a, axis)
    return manipulation.repeat(a, repeats, axis=axis)


@implements("resize")
def resize(a: DualArray, new_shape: Any) -> DualArray:
    shape = as_shape("resize", new_shape)
    size = math.prod(shape)
    if not a.size:
        return creation.zeros(shape, dtype=a.dtype)
    cycled = flat(a)[:size].copy() if size <= a.size else pick(flat(a), positions(size) % a.size)
    return manipulation.reshape(cycled, shape)


def _is_for_poly1d() -> bool:
    """Whether NumPy's poly1d asks. It would lose the derivatives of leading coefficients that are zero."""
    frame = outside_caller()
    return frame is not None and frame.f_code is np.poly1d.__init__.__code__


@implements("trim_zeros")
def _trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    array = operand("trim_zeros", filt)
    if trim.lower() not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', received {trim!r}")
    if has_derivative(array._read()) and _is_for_poly1d():
        return filt
    key = [slice(None)] * array.ndim
    for each in as_axes("trim_zeros", axis, array.ndim):
        others = tuple(other for other in range(array.ndim) if other != each)
        kept = np.flatnonzero(on_host("trim_zeros", array.any(axis=others)))
        start, stop = (int(kept[0]), int(kept[-1]) + 1) if len(kept) else (array.shape[each], 0)
        key[each] = slice(start if "f" in trim.lower() else None, stop if "b" in trim.lower() else None)
    return filt[key[0]] if array.ndim == 1 else array[tuple(key)]
