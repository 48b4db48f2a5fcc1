"""Functions that write into their first argument. If that is not one of our arrays, NumPy does the writing."""

from typing import Any

import numpy as np

from dualarray.api import creation, data_types, statistical
from dualarray.api.arguments import as_axis
from dualarray.api.searching import where as choose
from dualarray.array.dualarray import DualArray
from dualarray.core.values import primal_data
from dualarray.interop.numpy.functions.joining import resize
from dualarray.interop.numpy.functions.selection import as_indices, unravel_index
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import (
    as_mask,
    filled,
    flat,
    on_axis,
    pick,
    positions,
    require_cast,
    somewhere,
)


def _is_our_array(target: Any) -> bool:
    return isinstance(target, DualArray) and not target._kind


def _write_where(target: DualArray, mask: DualArray, values: Any) -> None:
    target[...] = choose(mask, filled(target.shape, values, target.dtype), target)


@implements("copyto")
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    if not _is_our_array(dst):
        return NotImplemented
    weak = type(src) in (int, float, complex)
    source = data_types.result_type(dst, src) if weak else operand("copyto", src).dtype
    require_cast("copyto", source, dst.dtype, casting)
    if where is True:
        dst[...] = src
    else:
        _write_where(dst, as_mask("copyto", where), src)
    return None


def _mask_for(name: str, target: DualArray, mask: Any) -> DualArray:
    mask = as_mask(name, mask)
    if mask.size != target.size:
        raise ValueError(
            f"{name}: a mask of shape {mask.shape} does not match an array of shape {target.shape}"
        )
    return mask.reshape(target.shape)


@implements("putmask")
def _putmask(a: Any, /, mask: Any, values: DualArray) -> Any:
    if not _is_our_array(a):
        return NotImplemented
    mask = _mask_for("putmask", a, mask)
    if values.size:
        _write_where(a, mask, values.reshape(()) if values.size == 1 else resize(values, a.shape))
    return None


@implements("place")
def _place(arr: Any, mask: Any, vals: DualArray) -> Any:
    if not _is_our_array(arr):
        return NotImplemented
    mask = _mask_for("place", arr, mask)
    if vals.size:
        turns = (statistical.cumulative_sum(flat(mask)) - 1) % vals.size
        _write_where(arr, mask, pick(flat(vals), turns.reshape(arr.shape)))
    elif somewhere("place", mask):
        raise ValueError("place: received no values for the places that the mask selects")
    return None


@implements("put")
def _put(a: Any, ind: DualArray, v: DualArray, mode: str = "raise") -> Any:
    if not _is_our_array(a):
        return NotImplemented
    indices, target = as_indices("put", flat(ind), a.size, mode), a if a.ndim else a[None]
    if not indices.size or not v.size:
        return None
    if somewhere("put", (indices < -a.size) | (indices >= a.size)):
        raise IndexError(f"put: an index is out of bounds for size {a.size}; pass mode='clip' or 'wrap'")
    target[unravel_index(indices % a.size, target.shape)] = resize(v, indices.shape)
    return None


@implements("put_along_axis")
def _put_along_axis(arr: Any, indices: DualArray, values: Any, axis: int | None) -> Any:
    if not _is_our_array(arr):
        return NotImplemented
    if indices.dtype.kind not in "iu":
        raise IndexError(f"put_along_axis: indices must be integers, received {indices.dtype}")
    if indices.ndim != (1 if axis is None else arr.ndim):
        raise ValueError(
            f"put_along_axis: shapes {arr.shape} and {indices.shape} must have equally many axes"
        )
    if axis is None:
        return _put(arr, indices, np.broadcast_to(operand("put_along_axis", values), indices.shape))  # type: ignore
    axis = as_axis("put_along_axis", axis, arr.ndim)
    key = [
        indices if own == axis else on_axis(positions(n), own, arr.ndim) for own, n in enumerate(arr.shape)
    ]
    arr[tuple(key)] = values
    return None


@implements("fill_diagonal")
def _fill_diagonal(a: Any, val: DualArray, wrap: bool = False) -> Any:
    if not _is_our_array(a):
        return NotImplemented
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal: needs a matrix, or axes of one length, received shape {a.shape}")
    if wrap and a.ndim == 2:
        key = unravel_index(creation.arange(0, a.size, a.shape[1] + 1), a.shape)
    elif a.ndim == 2 and val.size == 1 and primal_data(a._storage.value).expression is not None:
        # This fuses with whatever is yet to make the matrix.
        _write_where(a, positions(len(a))[:, None] == positions(a.shape[1]), val.reshape(()))
        return None
    else:
        key = (positions(min(a.shape)),) * a.ndim
    if val.size:
        a[key] = resize(val, key[0].shape)
    return None
