"""Statistical functions."""

import math
from collections.abc import Callable

from dualarray.api.arguments import ArrayLike, Axes, DTypeLike, as_axes, as_axis, as_dtype
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import to_value
from dualarray.core.values import Value
from dualarray.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, UINT64, DType, real_dtype
from dualarray.ops import scans
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.joining import padded
from dualarray.ops.lines import flattened
from dualarray.ops.reductions import Reduction, max_over, min_over, prod_over, spread, sum_over
from dualarray.ops.shaping import reshape


def reduced_axes(name: str, value: Value, axis: Axes) -> tuple[int, ...]:
    rank = len(value.shape)
    return tuple(range(rank)) if axis is None else tuple(sorted(as_axes(name, axis, rank)))


def reduction_result(result: Value, source: Value, axes: tuple[int, ...], keepdims: bool) -> DualArray:
    if keepdims:
        result = reshape(result, tuple(1 if axis in axes else n for axis, n in enumerate(source.shape)))
    return wrap(result)


def accumulating(name: str, x: ArrayLike, dtype: DTypeLike) -> Value:
    """`x` in the dtype of its sum or product: narrow integers and bools widen to 64 bits."""
    value = to_value(name, x)
    if dtype is None and value.dtype.kind == "f":
        return value
    dtype = as_dtype(name, dtype)
    if dtype is None:
        dtype = {"b": INT64, "i": INT64, "u": UINT64}.get(value.dtype.kind, value.dtype)
    return astype(value, dtype)


def sum(x: ArrayLike, /, *, axis: Axes = None, dtype: DTypeLike = None, keepdims: bool = False) -> DualArray:
    """The sum. It is as accurate as pairwise summation, and the same with any number of threads."""
    value = accumulating("sum", x, dtype)
    axes = reduced_axes("sum", value, axis)
    return reduction_result(sum_over(value, axes), value, axes, keepdims)


def prod(x: ArrayLike, /, *, axis: Axes = None, dtype: DTypeLike = None, keepdims: bool = False) -> DualArray:
    """The product. Its derivatives are right where elements are zero."""
    value = accumulating("prod", x, dtype)
    axes = reduced_axes("prod", value, axis)
    return reduction_result(prod_over(value, axes), value, axes, keepdims)


def _running(
    scan: Callable[[Value, int], Value], x: ArrayLike, axis: int | None, dtype: DTypeLike, initial: int | None
) -> DualArray:
    name = scan.__name__
    value = accumulating(name, x, dtype)
    if axis is None and len(value.shape) > 1:
        raise ValueError(f"{name}: an array of shape {value.shape} needs an axis; give one, or flatten it")
    value = value if value.shape else flattened(value)
    axis = as_axis(name, 0 if axis is None else axis, len(value.shape))
    return wrap(scan(value, axis) if initial is None else padded(scan(value, axis), axis, 1, 0, initial))


def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> DualArray:
    """The running sums along an axis; with `include_initial`, after a first 0."""
    return _running(scans.cumulative_sum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> DualArray:
    """The running products; with `include_initial`, after a first 1. Derivatives are right at zeros."""
    return _running(scans.cumulative_prod, x, axis, dtype, 1 if include_initial else None)


def _extreme(op: Reduction, x: ArrayLike, axis: Axes, keepdims: bool) -> DualArray:
    value = to_value(op.name, x)
    axes = reduced_axes(op.name, value, axis)
    if not _count(value, axes):
        raise ValueError(f"{op.name}: an array of shape {value.shape} has no elements along axes {axes}")
    return reduction_result(op(value, axes), value, axes, keepdims)


def max(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> DualArray:
    """The greatest element, or NaN if there is one. Ties share the derivative equally."""
    return _extreme(max_over, x, axis, keepdims)


def min(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> DualArray:
    """The least element, or NaN if there is one. Ties share the derivative equally."""
    return _extreme(min_over, x, axis, keepdims)


def _count(value: Value, axes: tuple[int, ...]) -> int:
    return math.prod([value.shape[axis] for axis in axes])


def _averaging(name: str, x: ArrayLike) -> tuple[Value, DType]:
    """`x` in the dtype to average it in, and the dtype of the average."""
    value = to_value(name, x)
    dtype = value.dtype if value.dtype.kind in "fc" else FLOAT64
    return astype(value, FLOAT32 if dtype == FLOAT16 else dtype), dtype


def mean(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> DualArray:
    """The arithmetic mean."""
    value, dtype = _averaging("mean", x)
    axes = reduced_axes("mean", value, axis)
    average = ew.divide(sum_over(value, axes), _count(value, axes))
    return reduction_result(astype(average, dtype), value, axes, keepdims)


def _variance(name: str, x: ArrayLike, axis: Axes, correction: float, keepdims: bool) -> DualArray:
    value, dtype = _averaging(name, x)
    axes = reduced_axes(name, value, axis)
    count = _count(value, axes)
    deviation = ew.subtract(value, spread(ew.divide(sum_over(value, axes), count), value.shape, axes))
    if dtype.kind == "c":
        squares = astype(ew.multiply(deviation, ew.conjugate(deviation)), real_dtype(dtype))
    else:
        squares = ew.square(deviation)
    # With no degrees of freedom the standard asks for NaN, where NumPy may give infinity.
    variance = ew.divide(sum_over(squares, axes), count - correction if count > correction else math.nan)
    return reduction_result(astype(variance, real_dtype(dtype)), value, axes, keepdims)


def var(x: ArrayLike, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> DualArray:
    """The variance, with the divisor ``count - correction``."""
    return _variance("var", x, axis, correction, keepdims)


def std(x: ArrayLike, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> DualArray:
    """The standard deviation, with the divisor ``count - correction``."""
    return wrap(ew.sqrt(_variance("std", x, axis, correction, keepdims)._read()))
