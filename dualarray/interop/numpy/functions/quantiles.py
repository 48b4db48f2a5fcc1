"""Medians and quantiles. Elements that tie for a place in the order share its derivative, as in `max`."""

import math
from typing import Any

import numpy as np

from dualarray.api import creation, elementwise, manipulation, sorting, statistical
from dualarray.api.arguments import as_axes
from dualarray.api.searching import where
from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray, wrap
from dualarray.core.values import has_derivative
from dualarray.interop.marshalling import constant_of
from dualarray.interop.numpy.functions.moments import aligned_weights
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import cast, flat, fresh, inexact, pick, pick_along, somewhere
from dualarray.ops.indexed import scatter_add
from dualarray.transforms.solver_support import locating_order

#: The plotting positions (alpha, beta) of Hyndman and Fan's continuous estimates.
_CONTINUOUS = {
    "linear": (1, 1),
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}

#: The place in the order of `n` elements of the quantile `q`. Between two whole places, it is interpolated.
_PLACES: dict[str, Any] = {
    "lower": lambda n, q: elementwise.floor((n - 1) * q),
    "higher": lambda n, q: elementwise.ceil((n - 1) * q),
    "nearest": lambda n, q: elementwise.round((n - 1) * q),
    "inverted_cdf": lambda n, q: elementwise.ceil(n * q - 1),
    "closest_observation": lambda n, q: elementwise.round(n * q) - 1,
    "midpoint": lambda n, q: (elementwise.floor((n - 1) * q) + elementwise.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (elementwise.ceil(n * q - 1) + elementwise.floor(n * q)) / 2,
}
_WHOLE = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")

#: Up to this many order statistics find their elements by comparison, which is quicker than an argsort.
_MAX_COMPARED = 8


def _variation(a: DualArray) -> DualArray:
    """Zeros that have the derivatives of `a`."""
    finite = where(elementwise.isfinite(a), a, 0)
    return finite - constant_of(finite)


class _Order:
    """The elements along some axes as sorted lines, which NaNs end. `count` is how many of each line count."""

    def __init__(self, name: str, a: DualArray, axis: Any) -> None:
        self._axes, self._shape = as_axes(name, axis, a.ndim), a.shape
        self.lines = self.arranged(a)
        self.skips_nans = name.startswith("nan") and a.dtype.kind in "fc"
        self._shares = a.dtype.kind == "f" and has_derivative(a._read()) and locating_order() < 2
        self._sorted = sorting.sort(constant_of(self.lines) if self._shares else self.lines, stable=False)
        self.count: Any = self.lines.shape[-1]
        if self.skips_nans:
            self.count = statistical.sum(self.lines == self.lines, axis=-1, keepdims=True)

    def arranged(self, x: DualArray) -> DualArray:
        count = len(self._axes)
        x = manipulation.moveaxis(
            manipulation.broadcast_to(x, self._shape), self._axes, tuple(range(-count, 0))
        )
        return manipulation.reshape(x, (*x.shape[: x.ndim - count], math.prod(x.shape[x.ndim - count :])))

    def at(self, places: Any) -> DualArray:
        """The order statistics at whole places, along the last axis. Those beyond an end are the end's."""
        if not self.lines.shape[-1]:
            return creation.full(
                self.lines.shape[:-1] + places.shape[-1:], np.nan, dtype=inexact(self.lines).dtype
            )
        index = elementwise.maximum(elementwise.minimum(cast(places, np.int64), self.count - 1), 0)
        values = pick_along(self._sorted, index)
        if self._shares and values.shape[-1] <= _MAX_COMPARED:
            ties = self.lines[..., None, :] == values[..., None]
            shares = statistical.sum(where(ties, _variation(self.lines)[..., None, :], 0), axis=-1)
            values = values + shares / cast(
                elementwise.maximum(statistical.sum(ties, axis=-1), 1), values.dtype
            )
        elif self._shares:
            values = values + pick_along(self._shares_of_runs(), index)
        if self.skips_nans or values.dtype.kind not in "fc":
            return values
        return where(self._sorted[..., -1:] != self._sorted[..., -1:], np.nan, values)

    def _shares_of_runs(self) -> DualArray:
        """For each place in the order, the mean variation of the elements that tie for it."""
        starts = creation.ones(self.lines.shape, dtype=bool)
        starts[..., 1:] = self._sorted[..., 1:] != self._sorted[..., :-1]
        runs = statistical.cumulative_sum(flat(starts)) - 1
        variation = flat(_variation(sorting.sort(self.lines)))
        totals, lengths = (
            pick(wrap(scatter_add(creation.zeros_like(x)._read(), x._read(), (runs._read(),))), runs)
            for x in (variation, creation.ones_like(variation))
        )
        return manipulation.reshape(totals / lengths, self.lines.shape)

    def finished(self, results: DualArray, leading: tuple[int, ...], keepdims: bool) -> DualArray:
        """The last axis becomes the `leading` ones."""
        rest = tuple(1 if axis in self._axes else n for axis, n in enumerate(self._shape))
        shape = leading + (rest if keepdims else results.shape[:-1])
        return fresh(manipulation.reshape(manipulation.moveaxis(results, -1, 0), shape))


def _median(name: str) -> None:
    @implements(name, out=2)
    def call(
        a: DualArray, axis: Any = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> DualArray:
        order = _Order(name, inexact(a), axis)
        odd = not order.skips_nans and order.count % 2
        middle = order.at((order.count - creation.arange(1 if odd else 2)) // 2)
        return order.finished(statistical.mean(middle, axis=-1, keepdims=True), (), keepdims)


def _weighted_places(name: str, order: _Order, weights: DualArray, q: DualArray) -> DualArray:
    """The first place where the running share of the weight is positive and has reached `q`."""
    weights = order.arranged(cast(constant_of(weights), np.float64))
    if order.skips_nans:
        weights = where(order.lines == order.lines, weights, 0)
    running = statistical.cumulative_sum(pick_along(weights, sorting.argsort(order.lines)), axis=-1)
    total = running[..., -1:]
    if somewhere(name, (weights < 0) | ~elementwise.isfinite(total) | ((total == 0) & (order.count > 0))):
        raise ValueError(f"{name}: the weights must be finite, not negative, and not all zero")
    shares = cast(running / where(total == 0, 1, total), q.dtype)[..., None, :]
    return statistical.sum((shares < q[:, None]) | (shares == 0), axis=-1)


def _interpolated(order: _Order, places: DualArray, dtype: Any) -> DualArray:
    below = elementwise.floor(places)
    low, high = (inexact(order.at(place)) for place in (below, below + 1))
    fraction, rise = cast(places - below, dtype), high - low
    # From the nearer end, so that the result is exact at both.
    return cast(where(fraction < 0.5, low + rise * fraction, high - rise * (1 - fraction)), dtype)


def _quantile(name: str, whole: int) -> None:
    @implements(name, out=3)
    def call(
        a: DualArray,
        q: Any,
        axis: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: DualArray | None = None,
        interpolation: str | None = None,
    ) -> DualArray:
        method, levels = interpolation or method, operand(name, q)
        if a.dtype.kind == "c":
            raise TypeError(f"{name}: not defined for {a.dtype}; pass .real or abs(x)")
        if method not in _PLACES and method not in _CONTINUOUS:
            raise ValueError(f"{name}: method must be one of {[*_CONTINUOUS, *_PLACES]}, received {method!r}")
        if weights is not None and method != "inverted_cdf":
            raise ValueError(f"{name}: weights need method='inverted_cdf', received {method!r}")
        if (
            not 0 <= q <= whole
            if type(q) in (int, float)
            else somewhere(name, ~((levels >= 0) & (levels <= whole)))
        ):
            raise ValueError(f"{name}: q must be in the range [0, {whole}], received {levels}")
        order, shares = _Order(name, a, axis), flat(levels) / whole
        n = order.count
        if weights is not None:
            results = order.at(_weighted_places(name, order, aligned_weights(name, a, weights, axis), shares))
        elif method in _WHOLE:
            results = order.at(_PLACES[method](n, shares))
        elif method == "linear" and whole == 1 and levels.dtype.kind in "biu":
            results = order.at((n - 1) * shares)
        else:
            weak = type(q) in (int, float) or getattr(q, "_kind", None) == WEAK
            dtype = inexact(a).dtype if weak else np.promote_types(a.dtype, shares.dtype)
            if method in _PLACES:
                places = _PLACES[method](n, shares)
            else:
                alpha, beta = _CONTINUOUS[method]
                places = (n + 1 - alpha - beta) * shares + (alpha - 1)
            results = _interpolated(order, places, dtype)
        return order.finished(results, levels.shape, keepdims)


for _prefix in ("", "nan"):
    _median(f"{_prefix}median")
    _quantile(f"{_prefix}quantile", 1)
    _quantile(f"{_prefix}percentile", 100)
