"""Piecewise polynomials, which every interpolant of one variable becomes."""

import math
from typing import Any

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.array.operands import device_among, to_value
from dualarray.core.errors import user_line
from dualarray.interop.marshalling import Holder
from dualarray.ir.dtypes import FLOAT64


def on_one_device(name: str, *operands: Any) -> list[Any]:
    """As DualArrays in double precision."""
    values = [to_value(name, x, device_among(operands)) for x in operands]
    return [wrap(x).astype(np.promote_types(x.dtype, FLOAT64), copy=False) for x in values]


def trailing(x: Any, count: int) -> Any:
    return x[(..., *[None] * count)] if count else x


def piece_of(breaks: Any, x: Any, side: Any = "right") -> Any:
    """The first and the last piece go on for ever."""
    return np.searchsorted(breaks[1:-1], x, side)


def placed(values: Any, rank: int, axis: int) -> Any:
    """The first `rank` axes, which are those of the points, moved to where the interpolated axis was."""
    return (
        np.moveaxis(values, tuple(range(rank)), tuple(range(axis, axis + rank))) if axis and rank else values
    )


class Pieces(Holder):
    """``coefficients[m, i]`` multiplies ``(x - breaks[i])`` to the power of the degree less ``m``."""

    def __init__(self, coefficients: Any, breaks: Any, axis: int = 0, extrapolate: Any = True) -> None:
        self._coefficients, self._breaks, self.axis, self.extrapolate = (
            coefficients,
            breaks,
            axis,
            extrapolate,
        )

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"an interpolant of DualArrays can be called, and has derivative, antiderivative and integrate, but "
            f"not {name}, at {user_line()}. Give the derivative of anything else with custom_vjp."
        )

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        c, breaks, x = on_one_device("interpolant", self.derivative(nu)._coefficients, self._breaks, x)
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            x = breaks[0] + (x - breaks[0]) % (breaks[-1] - breaks[0])
        piece = piece_of(breaks, x)
        offset, values = trailing(x - breaks[piece], c.ndim - 2), c[0][piece]
        for power in range(1, len(c)):
            values = values * offset + c[power][piece]
        if not extrapolate:
            values = np.where(trailing((x >= breaks[0]) & (x <= breaks[-1]), c.ndim - 2), values, np.nan)
        return placed(values, x.ndim, self.axis)

    def derivative(self, nu: int = 1) -> Any:
        if nu <= 0:
            return self.antiderivative(-nu)
        c = self._coefficients
        factors = np.array([math.perm(power, nu) for power in range(len(c) - 1, nu - 1, -1)], float)
        lowered = c[:-nu] * trailing(factors, c.ndim - 1) if nu < len(c) else np.zeros_like(c[:1])
        return type(self)(lowered, self._breaks, self.axis, self.extrapolate)

    def antiderivative(self, nu: int = 1) -> Any:
        if nu <= 0:
            return self.derivative(-nu) if nu else self
        c, breaks = self._coefficients, self._breaks
        powers = trailing(np.arange(len(c), 0, -1), c.ndim - 1)
        areas = (c / powers * trailing(breaks[1:] - breaks[:-1], c.ndim - 2) ** powers).sum(axis=0)
        starts = np.concatenate([np.zeros_like(areas[:1]), np.cumsum(areas[:-1], axis=0)])
        raised = np.concatenate([c / powers, starts[None]])
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        return type(self)(raised, breaks, self.axis, extrapolate).antiderivative(nu - 1)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        extrapolate, primitive = (
            self.extrapolate if extrapolate is None else extrapolate,
            self.antiderivative(),
        )
        if extrapolate != "periodic":
            return primitive(b, 0, extrapolate) - primitive(a, 0, extrapolate)
        start, stop = self._breaks[0], self._breaks[-1]
        turns = (b - start) // (stop - start) - (a - start) // (stop - start)
        return primitive(b, 0, extrapolate) - primitive(a, 0, extrapolate) + turns * primitive(stop)


class PowerPieces(Pieces):
    """In the place of a ``PPoly``, whose attributes mean the same."""

    c = property(lambda self: self._coefficients)
    x = property(lambda self: self._breaks)


def from_spline(spline: Any, knots: Any, degree: int, axis: int = 0, extrapolate: Any = True) -> Any:
    """The pieces from the derivatives at their left ends."""
    breaks = np.unique(knots)
    terms = [np.moveaxis(spline(breaks[:-1], k), axis, 0) / math.factorial(k) for k in range(degree, -1, -1)]
    return Pieces(np.stack(terms), breaks, axis, extrapolate)


def from_bspline(spline: Any) -> Any:
    knots = spline.t[spline.k : len(spline.t) - spline.k]
    return from_spline(spline, knots, spline.k, spline.axis, spline.extrapolate)
