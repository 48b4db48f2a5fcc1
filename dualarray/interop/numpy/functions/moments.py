"""Means, variances and covariances."""

import math
from typing import Any

import numpy as np

from dualarray.api import elementwise, manipulation, statistical
from dualarray.api.arguments import as_axes
from dualarray.array.dualarray import DualArray
from dualarray.interop.marshalling import constant_of
from dualarray.interop.numpy.functions.reductions import included, masked
from dualarray.interop.numpy.functions.signatures import implements
from dualarray.interop.numpy.functions.support import cast, inexact, somewhere, with_rank
from dualarray.ir.dtypes import real_dtype


def _working(a: DualArray, dtype: Any) -> tuple[DualArray, Any]:
    """`a` in the dtype to average it in, and the dtype of the average."""
    a = inexact(cast(a, dtype))
    return cast(a, np.promote_types(a.dtype, np.float32)), a.dtype if dtype is None else dtype


def _require_inexact(name: str, a: DualArray, dtype: Any) -> None:
    if (
        name.startswith("nan")
        and a.dtype.kind in "fc"
        and dtype is not None
        and np.dtype(dtype).kind not in "fc"
    ):
        raise TypeError(
            f"{name}: an array of {a.dtype} needs a dtype that can hold NaN, received {np.dtype(dtype)}"
        )


def _count(a: DualArray, mask: DualArray | None, axis: Any, keepdims: bool) -> Any:
    if mask is None:
        return math.prod(a.shape[each] for each in as_axes("mean", axis, a.ndim))
    return cast(statistical.sum(mask, axis=axis, keepdims=keepdims), real_dtype(a.dtype))


def _mean_of(a: DualArray, mask: DualArray | None, axis: Any, keepdims: bool) -> DualArray:
    total = statistical.sum(masked(a, mask, 0), axis=axis, keepdims=keepdims)
    return total / _count(a, mask, axis, keepdims)


def _mean(name: str) -> None:
    @implements(name, out=3)
    def call(
        a: DualArray, axis: Any = None, dtype: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> DualArray:
        _require_inexact(name, a, dtype)
        mask = included(name, a, where)
        if mask is None and dtype is None:
            return statistical.mean(a, axis=axis, keepdims=keepdims)
        a, dtype = _working(a, dtype)
        return cast(_mean_of(a, mask, axis, keepdims), dtype)


def _spread(name: str) -> None:
    @implements(name, out=3)
    def call(
        a: DualArray,
        axis: Any = None,
        dtype: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: DualArray | None = None,
        correction: Any = None,
    ) -> DualArray:
        if correction is not None and ddof:
            raise ValueError(f"{name}: received both ddof and correction, which mean the same; give one")
        _require_inexact(name, a, dtype)
        mask = included(name, a, where)
        a, dtype = _working(a, dtype)
        deviation = masked(a - (_mean_of(a, mask, axis, True) if mean is None else mean), mask, 0)
        squares = (
            (deviation * deviation.conj()).real if a.dtype.kind == "c" else elementwise.square(deviation)
        )
        freedom = _count(a, mask, axis, keepdims) - (ddof if correction is None else correction)
        lacking = np.nan if name.startswith("nan") and mask is not None else 0
        if isinstance(freedom, DualArray):
            freedom = masked(freedom, freedom > 0, lacking)
        else:
            freedom = float(max(freedom, lacking))
        variance = statistical.sum(squares, axis=axis, keepdims=keepdims) / freedom
        result = elementwise.sqrt(variance) if name.endswith("std") else variance
        return cast(result, real_dtype(np.dtype(dtype)))


for _prefix in ("", "nan"):
    _mean(f"{_prefix}mean")
    _spread(f"{_prefix}var")
    _spread(f"{_prefix}std")


def aligned_weights(name: str, a: DualArray, weights: DualArray, axis: Any) -> DualArray:
    """Weights of the shape of `a`, or of its axes `axis`, made to broadcast with it."""
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError(f"{name}: weights of shape {weights.shape} for an array of {a.shape} need an axis")
    axes = as_axes(name, axis, a.ndim)
    if weights.shape != tuple(a.shape[each] for each in axes):
        raise ValueError(
            f"{name}: weights of shape {weights.shape} do not match axis {axis} of shape {a.shape}"
        )
    return manipulation.moveaxis(with_rank(weights, a.ndim), tuple(range(-len(axes), 0)), axes)


@implements("average")
def _average(
    a: DualArray,
    axis: Any = None,
    weights: DualArray | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        average, total = statistical.mean(a, axis=axis, keepdims=keepdims), _count(a, None, axis, keepdims)
    else:
        weights = aligned_weights("average", a, weights, axis)
        weights = cast(weights, np.promote_types(inexact(a).dtype, weights.dtype))
        total = statistical.sum(weights, axis=axis, keepdims=keepdims)
        if somewhere("average", total == 0):
            raise ZeroDivisionError("average: the weights sum to zero, so they cannot be normalised")
        average = statistical.sum(a * weights, axis=axis, keepdims=keepdims) / total
    return (average, np.zeros_like(average) + total) if returned else average


def _observation_weights(what: str, weights: DualArray, count: int) -> DualArray:
    if weights.shape != (count,):
        raise RuntimeError(
            f"cov: {count} observations need {what} of shape ({count},), received {weights.shape}"
        )
    if somewhere("cov", weights < 0):
        raise ValueError(f"cov: {what} cannot be negative")
    if what == "fweights" and somewhere("cov", weights != elementwise.round(weights)):
        raise TypeError("cov: fweights must be whole numbers; aweights may be any")
    return cast(weights, np.float64)


@implements("cov")
def _cov(
    m: DualArray,
    y: DualArray | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: DualArray | None = None,
    aweights: DualArray | None = None,
    *,
    dtype: Any = None,
) -> DualArray:
    samples = [m] if y is None else [m, y]
    if any(x.ndim > 2 for x in samples):
        raise ValueError(f"cov: needs vectors or matrices, received shapes {[x.shape for x in samples]}")
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"cov: ddof must be an integer, received {ddof}")
    dtype = np.result_type(*(x.dtype for x in samples), np.float64) if dtype is None else dtype
    rows = [with_rank(x, 2) if rowvar or x.ndim < 2 or (x is not m and len(x) == 1) else x.T for x in samples]
    table = manipulation.concat([cast(x, dtype) for x in rows])
    count, ddof = table.shape[1], int(not bias) if ddof is None else int(ddof)
    frequency, reliability = (
        None if weights is None else _observation_weights(what, weights, count)
        for what, weights in (("fweights", fweights), ("aweights", aweights))
    )
    weights = (
        reliability if frequency is None else frequency if reliability is None else frequency * reliability
    )
    centred = table - cast(_average(table, 1, weights, keepdims=True), dtype)
    if weights is None:
        return (centred @ centred.T.conj() / max(count - ddof, 0)).squeeze()
    total = weights.sum()
    freedom = total - ddof * (1 if reliability is None else (weights * reliability).sum() / total)
    return (centred @ (centred * weights).T.conj() / elementwise.maximum(freedom, 0)).squeeze()


@implements("corrcoef")
def _corrcoef(
    x: DualArray,
    y: DualArray | None = None,
    rowvar: bool = True,
    bias: Any = None,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> DualArray:
    """`bias` and `ddof`, which older versions of NumPy take, cancel in the ratios."""
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviations = elementwise.sqrt(covariance.diagonal().real)
    ratios = covariance / deviations[:, None] / deviations
    # Rounding can take a ratio past 1. Mending that must leave its derivatives alone.
    real = constant_of(ratios.real)
    return ratios + (elementwise.clip(real, -1, 1) - real)
