"""``reduce``, ``accumulate`` and ``reduceat``."""

import contextlib
import functools
import math
from typing import Any

import numpy as np

from dualarray.api.arguments import as_axis
from dualarray.api.statistical import reduced_axes, reduction_result
from dualarray.array.assignment import lossy_cast
from dualarray.array.conversions import peek
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.foreign import copy_in, supported_dtype
from dualarray.array.operands import device_among, to_value
from dualarray.core.devices import Device
from dualarray.core.values import Value, constant
from dualarray.interop.numpy.ufuncs import folds
from dualarray.interop.numpy.ufuncs.folds import ASSOCIATIVE, EXTREMES, Operation
from dualarray.interop.numpy.ufuncs.outputs import store
from dualarray.ir.dtypes import BOOL, INT64, DType
from dualarray.ops import scans
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, broadcast_shapes
from dualarray.ops.indexed import gather, scatter_add
from dualarray.ops.joining import concatenate, stack
from dualarray.ops.linear import broadcast_to, full
from dualarray.ops.lines import sliced, without_first
from dualarray.ops.reductions import max_over, min_over, prod_over, sum_over
from dualarray.ops.shaping import move_axis, permute, reshape
from dualarray.pyinternals.library_names import NO_VALUE

_PRIMITIVES = {
    np.add: sum_over,
    np.multiply: prod_over,
    np.maximum: max_over,
    np.minimum: min_over,
    np.logical_or: max_over,
    np.logical_and: min_over,
}


def sample(x: Value | DualArray) -> np.ndarray[Any, Any]:
    """A tiny array that NumPy accepts or refuses as it would `x`, so that its checks serve as ours."""
    return np.ones([min(extent, 1) for extent in x.shape], x.dtype)


def where_mask(name: str, where: Any, device: Device | None) -> Value | None:
    if where is True:
        return None
    mask = to_value(name, where, device)
    if mask.dtype != BOOL and hasattr(where, "dtype"):
        raise TypeError(f"{name}: where must be boolean, received {mask.dtype}; compare it with zero")
    return astype(mask, BOOL)


def _operand(op: Operation, value: Value, dtype: Any, out: Any) -> Value:
    """`value` in the dtype that NumPy would fold it in."""
    if op.ufunc.signature or op.ufunc.nin != 2 or op.ufunc.nout != 1:
        op.ufunc.reduce(sample(value))  # raises
    target = out[0].dtype if out and dtype is None else None
    found = op.ufunc.resolve_dtypes(
        (target, value.dtype, None),
        signature=(None if dtype is None else np.dtype(dtype), None, None),
        casting="unsafe",
        reduction=True,
    )
    return lossy_cast(op.name, value, supported_dtype(op.name, found[0]))


def _delivered(op: Operation, result: DualArray, out: Any) -> Any:
    return store(op.name, result, out[0], casting="unsafe") if out else result


def _neutral(ufunc: np.ufunc, dtype: DType) -> Any:
    """A number that changes no result of an associative ufunc."""
    if ufunc not in EXTREMES:
        return np.array(ufunc.identity).astype(dtype).item()
    least = ufunc in (np.maximum, np.fmax)
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if least else np.iinfo(dtype).max
    if dtype.kind == "b":
        return not least
    bound = math.nan if ufunc in (np.fmax, np.fmin) else -math.inf if least else math.inf
    return complex(bound, bound) if dtype.kind == "c" else bound


def _as_rows(x: Value, axes: tuple[int, ...]) -> Value:
    """`axes` as one, in front."""
    moved = permute(x, [*axes, *(axis for axis in range(len(x.shape)) if axis not in axes)])
    return reshape(moved, (math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :]))


def reduce(
    op: Operation,
    x: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    name, device = op.name, device_among((x, where, initial, *(out or ())))
    value, mask = _operand(op, to_value(name, x, device), dtype, out), where_mask(name, where, device)
    checked: dict[str, Any] = {} if initial is NO_VALUE else {"initial": None if initial is None else 1}
    op.ufunc.reduce(sample(value), axis, value.dtype, where=True if mask is None else np.True_, **checked)
    axes = reduced_axes(name, value, axis) if value.shape else ()
    if mask is not None and broadcast_shapes(name, mask.shape, value.shape) != value.shape:
        raise ValueError(
            f"{name}: where has shape {mask.shape}, which does not fit the array's {value.shape}"
        )
    start = (
        None if initial is NO_VALUE or initial is None else to_value(name, initial, value.device, value.dtype)
    )
    if start is not None and start.shape:
        raise ValueError(f"{name}: initial must be one number, received shape {start.shape}")

    if op.ufunc in ASSOCIATIVE:
        neutral = constant(_neutral(op.ufunc, value.dtype), value.dtype, value.device)
        if initial is NO_VALUE and op.ufunc in (np.hypot, np.gcd):  # which drop the sign of a lone element
            start = neutral
        result = _in_any_order(op, value if mask is None else ew.where(mask, value, neutral), axes, neutral)
        result = result if start is None else op.step(start, result)
    else:
        chosen = mask and _as_rows(broadcast_to(mask, value.shape), axes)
        result = _in_order(op, _as_rows(value, axes), start, chosen)
    return _delivered(op, reduction_result(result, value, axes, keepdims), out)


def _in_any_order(op: Operation, x: Value, axes: tuple[int, ...], neutral: Value) -> Value:
    if not x.size:
        return broadcast_to(neutral, sum_over.infer((x,), axes)[0])
    if op.ufunc in _PRIMITIVES:
        return _PRIMITIVES[op.ufunc](x, axes)
    combine, (state,) = folds.folding(op, _as_rows(x, axes))
    return folds.total(combine, state)


def _in_order(op: Operation, rows: Value, start: Value | None, mask: Value | None) -> Value:
    if start is None:
        start, rows = folds.row(rows, 0), without_first(rows, 0)
    if op.ufunc is np.subtract:
        return ew.subtract(start, sum_over(rows if mask is None else ew.where(mask, rows, 0), (0,)))
    result = broadcast_to(start, rows.shape[1:])
    with contextlib.nullcontext() if mask is None else np.errstate(all="ignore"):
        for index in range(rows.shape[0]):
            stepped = op.step(result, folds.row(rows, index))
            result = stepped if mask is None else ew.where(folds.row(mask, index), stepped, result)
    return result


def _one_axis(op: Operation, x: Value, axis: Any) -> int:
    if axis is None or isinstance(axis, tuple):
        (axis,) = axis or (0,)
    return as_axis(op.name, axis, len(x.shape))


def accumulate(op: Operation, x: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    value = to_value(op.name, x, device_among((x, *(out or ()))))
    op.ufunc.accumulate(sample(value), axis, dtype)
    value, axis = _operand(op, value, dtype, out), _one_axis(op, value, axis)
    rows = move_axis(value, axis, 0)
    if op.ufunc in (np.add, np.multiply):
        result = (scans.cumulative_sum if op.ufunc is np.add else scans.cumulative_prod)(value, axis)
    else:
        result = move_axis(_prefixes(op, rows), 0, axis) if value.size else value
    return _delivered(op, wrap(result), out)


def _prefixes(op: Operation, rows: Value) -> Value:
    if op.ufunc is np.subtract:
        terms = [sliced(rows, 0, slice(1)), ew.negative(without_first(rows, 0))]
        return scans.cumulative_sum(concatenate(terms, 0), 0)
    if op.ufunc in ASSOCIATIVE:
        combine, (state,) = folds.folding(op, rows)
        return folds.running(combine, state)[0]
    results = [folds.row(rows, 0)]
    for index in range(1, rows.shape[0]):
        results.append(op.step(results[-1], folds.row(rows, index)))
    return stack(results)


def reduceat(op: Operation, x: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    value = _operand(op, to_value(op.name, x, device_among((x, indices, *(out or ())))), dtype, out)
    given = to_value(op.name, indices, value.device)
    starts = np.array(peek(given, op.name)) if hasattr(indices, "dtype") or given.size else np.zeros(0, int)
    op.ufunc.reduceat(sample(value), starts[:0] if starts.ndim else starts, axis, value.dtype)
    axis, starts = _one_axis(op, value, axis), starts.astype(INT64)
    rows, extent = move_axis(value, axis, 0), value.shape[axis]
    for start in starts[(starts < 0) | (starts >= extent)][:1]:
        raise IndexError(f"{op.name}: index {start} is out of bounds for axis {axis} with size {extent}")
    lengths = np.maximum(np.diff(starts, append=extent), 1)
    return _delivered(op, wrap(move_axis(_segments(op, rows, starts, lengths), 0, axis)), out)


def _segments(
    op: Operation, rows: Value, starts: np.ndarray[Any, Any], lengths: np.ndarray[Any, Any]
) -> Value:
    """The fold of each stretch of rows. The stretches may overlap."""
    here = functools.partial(copy_in, device=rows.device)
    if op.ufunc not in ASSOCIATIVE or not starts.size:
        result = gather(rows, [here(starts)])
        with np.errstate(all="ignore"):  # stretches that have ended are stepped too, and the result dropped
            for step in range(1, lengths.max(initial=0)):
                stepped = op.step(result, gather(rows, [here(starts + np.minimum(step, lengths - 1))]))
                result = ew.where(folds.per_row(here(step < lengths), rows), stepped, result)
        return result
    ends, labels = np.cumsum(lengths), np.repeat(np.arange(starts.size), lengths)
    members = gather(rows, [here(np.arange(labels.size) + (starts + lengths - ends)[labels])])
    if op.ufunc is np.add and rows.dtype != BOOL:
        return scatter_add(
            full(0, (starts.size, *rows.shape[1:]), rows.dtype, rows.device), members, [here(labels)]
        )
    combine, (state,) = folds.folding(op, members)
    return gather(folds.running_within(combine, state, here(labels))[0], [here(ends - 1)])
