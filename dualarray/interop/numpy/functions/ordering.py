"""Sorting and searching."""

from typing import Any

import numpy as np

from dualarray.api import manipulation, searching, sorting
from dualarray.api.arguments import as_axis, as_integers
from dualarray.array.dualarray import DualArray
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import cast, flat, flat_unless, pick_along, somewhere


def _is_stable(name: str, kind: Any, order: Any, stable: bool | None) -> bool:
    if order is not None:
        raise ValueError(f"{name}: received order={order!r}, but the array has no fields")
    if kind is None:
        return bool(stable)
    if stable is not None or str(kind)[:1].lower() not in ("q", "h", "m", "s"):
        raise ValueError(
            f"{name}: needs a kind of 'quicksort', 'heapsort', 'mergesort' or 'stable', or else stable=; "
            f"received kind={kind!r} and stable={stable}"
        )
    return kind[0].lower() in "ms"


@implements("sort")
def _sort(
    a: DualArray,
    axis: int | None = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> DualArray:
    a, axis = (flat(a), 0) if axis is None else (a, axis)
    stable = _is_stable("sort", kind, order, stable)
    if descending:
        return np.take_along_axis(a, _argsort(a, axis, stable=stable, descending=True), axis)  # type: ignore
    return sorting.sort(a, axis=axis, stable=stable)


@implements("argsort")
def _argsort(
    a: DualArray,
    axis: int | None = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Any:
    if kind == "heapsort":  # its ties are its own
        return NotImplemented
    a, axis = flat_unless("argsort", a, axis)
    if descending:  # NaNs stay last
        a = -a if a.dtype.kind in "fc" else ~a
    return sorting.argsort(a, axis=axis, stable=_is_stable("argsort", kind, order, stable))


@implements("sort_complex")
def _sort_complex(a: DualArray) -> DualArray:
    single = a.dtype == np.complex64 or (a.dtype.kind in "iu" and a.itemsize <= 2)
    return cast(sorting.sort(a), np.complex64 if single else np.complex128)


def _partitioning(name: str, sort: Any) -> None:
    @implements(name)
    def call(
        a: DualArray, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None
    ) -> Any:
        """A sorted line is partitioned about every place."""
        a, axis = flat_unless(name, a, axis)
        if a.size and any(not -a.shape[axis] <= k < a.shape[axis] for k in as_integers(name, "kth", kth)):
            raise ValueError(f"{name}: kth={kth} is out of bounds for axis {axis} of shape {a.shape}")
        return sort(a, axis, order=order)


_partitioning("partition", _sort)
_partitioning("argpartition", _argsort)


@implements("lexsort")
def lexsort(keys: Any, axis: int = -1) -> DualArray:
    arrays = [operand("lexsort", key) for key in keys]
    shapes = {key.shape for key in arrays}
    if len(shapes) != 1:
        raise ValueError(f"lexsort: needs keys of one shape, received shapes {sorted(shapes)}")
    if not arrays[0].ndim:
        return operand("lexsort", 0)[()]
    axis = as_axis("lexsort", axis, arrays[0].ndim)
    first, *others = (manipulation.moveaxis(key, axis, -1) for key in arrays)
    order = sorting.argsort(first)
    for key in others:
        order = pick_along(order, sorting.argsort(pick_along(key, order)))
    return manipulation.moveaxis(order, -1, axis)


@implements("searchsorted")
def _searchsorted(a: DualArray, v: DualArray, side: Any = "left", sorter: Any = None) -> DualArray:
    """Unlike the standard's, NumPy's does not round a Python float to the array's precision."""
    return searching.searchsorted(a, v, side=side, sorter=sorter)


@implements("digitize")
def _digitize(x: DualArray, bins: DualArray, right: bool = False) -> DualArray:
    if x.dtype.kind == "c":
        raise TypeError(f"digitize: not defined for {x.dtype}; pass .real or abs(x)")
    if bins.ndim != 1:
        raise ValueError(f"digitize: the bins must be a vector, received shape {bins.shape}")
    falls = (bins[1:] < bins[:-1]).any()
    if somewhere("digitize", falls & (bins[1:] > bins[:-1]).any()):
        raise ValueError("digitize: the bins must be monotonically increasing or decreasing; sort them")
    places = _searchsorted(searching.where(falls, bins[::-1], bins), x, "left" if right else "right")
    return searching.where(falls, bins.size - places, places)
