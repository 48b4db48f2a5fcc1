"""Sums, products and extremes, running or whole, with and without NaNs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import creation, elementwise, manipulation, searching, statistical, utility
from dualarray.api.searching import where as choose
from dualarray.array.dualarray import DualArray
from dualarray.interop.numpy.functions.signatures import implements
from dualarray.interop.numpy.functions.support import as_mask, flat_unless, fresh, somewhere

Reduce = Callable[..., DualArray]


def included(name: str, a: DualArray, where: Any) -> DualArray | None:
    """Which elements count, or None if all do. The functions that are called ``nan...`` leave out NaNs."""
    mask = None if where is True else manipulation.broadcast_to(as_mask(name, where), a.shape)
    if name.startswith("nan") and a.dtype.kind in "fc":
        return a == a if mask is None else mask & (a == a)
    return mask


def masked(a: DualArray, mask: DualArray | None, filler: Any) -> DualArray:
    """`a` with `filler` for the elements that do not count, and so without their derivatives."""
    return a if mask is None else choose(mask, a, filler)


def _axes(a: DualArray, axis: Any) -> Any:
    """NumPy lets a scalar be reduced as if it were a vector."""
    return None if not a.ndim and axis in (0, -1) else axis


def _total(name: str, reduce: Reduce, combine: Reduce, identity: bool) -> None:
    @implements(name, out=3)
    def call(
        a: DualArray,
        axis: Any = None,
        dtype: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> DualArray:
        a = masked(a, included(name, a, where), identity)
        result = reduce(a, axis=_axes(a, axis), dtype=dtype, keepdims=keepdims)
        return result if initial is None else combine(result, creation.asarray(initial, dtype=result.dtype))


def _extreme(name: str, reduce: Reduce, combine: Reduce, worst: float) -> None:
    @implements(name, out=2)
    def call(
        a: DualArray, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> DualArray:
        options, mask = {"axis": _axes(a, axis), "keepdims": keepdims}, included(name, a, where)
        if initial is not None:
            start = creation.asarray(initial, dtype=a.dtype)
            if not a.size:
                return fresh(creation.full_like(utility.any(a, **options), start, dtype=a.dtype))
            return combine(reduce(masked(a, mask, worst if a.dtype.kind == "f" else start), **options), start)
        if where is not True:
            raise ValueError(
                f"{name}: received where= without initial=, which is needed if it leaves nothing"
            )
        result = reduce(masked(a, mask, worst), **options)
        return result if mask is None else choose(utility.any(mask, **options), result, np.nan)


for _prefix in ("", "a", "nan"):
    _extreme(f"{_prefix}max", statistical.max, elementwise.maximum, -np.inf)
    _extreme(f"{_prefix}min", statistical.min, elementwise.minimum, np.inf)


@implements("ptp", out=2)
def _ptp(a: DualArray, axis: Any = None, keepdims: bool = False) -> DualArray:
    return statistical.max(a, axis=axis, keepdims=keepdims) - statistical.min(a, axis=axis, keepdims=keepdims)


def _place_of_extreme(name: str, find: Reduce, worst: float) -> None:
    @implements(name, out=2)
    def call(a: DualArray, axis: int | None = None, *, keepdims: bool = False) -> DualArray:
        axis, mask = _axes(a, axis), included(name, a, True)
        if mask is not None and a.size and somewhere(name, ~utility.any(mask, axis=axis)):
            raise ValueError(f"{name}: a slice of the array of shape {a.shape} holds only NaNs")
        return find(masked(a, mask, worst), axis=axis, keepdims=keepdims)


def _quantifier(name: str, reduce: Reduce, identity: bool) -> None:
    @implements(name, out=2)
    def call(a: DualArray, axis: Any = None, keepdims: bool = False, *, where: Any = True) -> DualArray:
        return reduce(masked(a, included(name, a, where), identity), axis=_axes(a, axis), keepdims=keepdims)


_quantifier("all", utility.all, True)
_quantifier("any", utility.any, False)


@implements("count_nonzero")
def _count_nonzero(a: DualArray, axis: Any = None, *, keepdims: bool = False) -> DualArray:
    return searching.count_nonzero(a, axis=_axes(a, axis), keepdims=keepdims)


def _running(name: str, scan: Reduce, identity: bool) -> None:
    @implements(name, out=3)
    def call(a: DualArray, axis: int | None = None, dtype: Any = None) -> DualArray:
        a, axis = flat_unless(name, a, axis)
        return scan(masked(a, included(name, a, True), identity), axis=axis, dtype=dtype)


for _prefix in ("", "nan"):
    _total(f"{_prefix}sum", statistical.sum, elementwise.add, False)
    _total(f"{_prefix}prod", statistical.prod, elementwise.multiply, True)
    _place_of_extreme(f"{_prefix}argmax", searching.argmax, -np.inf)
    _place_of_extreme(f"{_prefix}argmin", searching.argmin, np.inf)
    _running(f"{_prefix}cumsum", statistical.cumulative_sum, False)
    _running(f"{_prefix}cumprod", statistical.cumulative_prod, True)

implements("cumulative_sum")(statistical.cumulative_sum)
implements("cumulative_prod")(statistical.cumulative_prod)
