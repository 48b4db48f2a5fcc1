"""Cubic pieces through samples. Each kind chooses the slopes at the samples, which then fix the pieces."""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from dualarray.array.dualarray import wrap
from dualarray.interop.marshalling import any_active, inexact, is_unbatched
from dualarray.interop.scipy import systems
from dualarray.interop.scipy.interpolate.pieces import (
    Pieces,
    PowerPieces,
    from_bspline,
    on_one_device,
    trailing,
)


def samples(name: str, x: Any, y: Any, axis: int, increasing: bool = True) -> tuple[Any, Any, int]:
    """With the interpolated axis first, and which that was."""
    x, y = on_one_device(name, x, y)
    if x.ndim != 1 or len(x) < 2 or not y.ndim or y.shape[axis] != len(x):
        raise ValueError(
            f"{name}: x must be a vector of two or more, as long as y is along axis {axis}; received shapes "
            f"{x.shape} and {y.shape}"
        )
    if increasing and is_unbatched(x) and not (x[1:] > x[:-1]).all():
        raise ValueError(f"{name}: x must be strictly increasing; sort the samples with argsort")
    return x, np.moveaxis(y, axis, 0), axis % y.ndim


def _chords(x: Any, y: Any) -> tuple[Any, Any]:
    """The widths of the pieces and their mean slopes."""
    h = trailing(x[1:] - x[:-1], y.ndim - 1)
    return h, (y[1:] - y[:-1]) / h


def linear(x: Any, y: Any) -> Any:
    return np.stack([_chords(x, y)[1], y[:-1]])


def hermite(x: Any, y: Any, slopes: Any) -> Any:
    h, chord = _chords(x, y)
    left, right = slopes[:-1] - chord, slopes[1:] - chord
    return np.stack([(left + right) / (h * h), -(2 * left + right) / h, slopes[:-1], y[:-1]])


def _end(condition: Any, h: Any, chord: Any, inward: int) -> tuple[Any, Any, Any]:
    """The equation at an end: the factors of its slope and of the next, and the right side.

    The widths and chords are counted from that end, and `inward` is the direction in which they go.
    """
    condition = (
        {"natural": (2, 0.0), "clamped": (1, 0.0)}.get(condition, condition)
        if type(condition) is str
        else condition
    )
    if type(condition) is str:
        if condition != "not-a-knot":
            raise ValueError(f"CubicSpline: {condition!r} is not a boundary condition for one end")
        if len(h) == 1:
            return 1.0, 0.0, chord[0]
        span = h[0] + h[1]
        return h[1], span, ((h[0] + 2 * span) * h[1] * chord[0] + h[0] * h[0] * chord[1]) / span
    order, value = condition
    if order not in (1, 2):
        raise ValueError(f"CubicSpline: the order of a derivative at an end must be 1 or 2, received {order}")
    value = inexact("CubicSpline", value, chord[0])[0] + np.zeros_like(chord[0])
    return (1.0, 0.0, value) if order == 1 else (2.0, 1.0, 3 * chord[0] - inward * value * h[0] / 2)


def _tridiagonal_solution(above: Any, diagonal: Any, below: Any, sides: Any) -> Any:
    bands = np.stack([np.concatenate([above[:1], above]), diagonal, np.concatenate([below, below[:1]])])
    bands, columns = inexact("CubicSpline", bands, sides.reshape(len(sides), -1))
    return wrap(systems.solve(systems.Banded(1, 1), bands._read(), columns._read())).reshape(sides.shape)


def _joined(*parts: Any) -> Any:
    return np.concatenate([np.ravel(part) for part in parts])


def smooth_slopes(x: Any, y: Any, conditions: Any) -> Any:
    """Those that make the second derivative continuous."""
    (wide, chord), h = _chords(x, y), x[1:] - x[:-1]
    start, stop = (conditions,) * 2 if type(conditions) is str else conditions
    if len(x) == 3 and type(start) is type(stop) is str and start == stop == "not-a-knot":  # one parabola
        first, last = (1.0, 1.0, 2 * chord[0]), (1.0, 1.0, 2 * chord[1])
    else:
        first, last = _end(start, h, chord, 1), _end(stop, h[::-1], chord[::-1], -1)
    sides = np.concatenate(
        [first[2][None], 3 * (wide[1:] * chord[:-1] + wide[:-1] * chord[1:]), last[2][None]]
    )
    diagonal = _joined(first[0], 2 * (h[:-1] + h[1:]), last[0])
    return _tridiagonal_solution(_joined(first[1], h[:-1]), diagonal, _joined(h[1:], last[1]), sides)


def _periodic_slopes(x: Any, y: Any) -> Any:
    (wide, chord), h, count = _chords(x, y), x[1:] - x[:-1], len(x) - 1
    if is_unbatched(y) and not (abs(y[0] - y[-1]) <= 1e-15 * (1 + abs(y[-1]))).all():
        raise ValueError("CubicSpline: the first and the last y of a periodic spline must be equal")
    before, identity = np.roll(h, 1), np.eye(count)
    matrix = (
        h[:, None] * np.roll(identity, -1, 1)
        + 2 * (h + before) * identity
        + before[:, None] * np.roll(identity, 1, 1)
    )
    sides = 3 * (wide * np.roll(chord, 1, 0) + np.roll(wide, 1, 0) * chord)
    slopes = np.linalg.solve(matrix, sides.reshape(count, -1)).reshape(sides.shape)
    return np.concatenate([slopes, slopes[:1]])


def _monotone_end(h: Any, chord: Any) -> Any:
    slope = ((2 * h[0] + h[1]) * chord[0] - h[0] * chord[1]) / (h[0] + h[1])
    overshoots = (np.sign(chord[0]) != np.sign(chord[1])) & (abs(slope) > 3 * abs(chord[0]))
    return np.where(np.sign(slope) != np.sign(chord[0]), 0, np.where(overshoots, 3 * chord[0], slope))[None]


def _monotone_slopes(x: Any, y: Any) -> Any:
    """A weighted harmonic mean of the chords on either side, or zero at an extreme."""
    h, chord = _chords(x, y)
    if len(x) == 2:
        return np.concatenate([chord, chord])
    left, right = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
    mean = (left + right) / (left / chord[:-1] + right / chord[1:])
    inner = np.where(np.sign(chord[:-1]) * np.sign(chord[1:]) > 0, mean, 0)
    return np.concatenate([_monotone_end(h, chord), inner, _monotone_end(h[::-1], chord[::-1])])


def cubic_spline(x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None) -> Any:
    x, y, axis = samples("CubicSpline", x, y, axis)
    is_periodic = type(bc_type) is str and bc_type == "periodic"
    slopes = _periodic_slopes(x, y) if is_periodic else smooth_slopes(x, y, bc_type)
    default = "periodic" if is_periodic else True
    return PowerPieces(hermite(x, y, slopes), x, axis, default if extrapolate is None else extrapolate)


def cubic_hermite_spline(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Any:
    slopes = samples("CubicHermiteSpline", x, dydx, axis, increasing=False)[1]
    x, y, axis = samples("CubicHermiteSpline", x, y, axis)
    return PowerPieces(hermite(x, y, slopes), x, axis, extrapolate is None or extrapolate)


def pchip(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Any:
    x, y, axis = samples("PchipInterpolator", x, y, axis)
    return PowerPieces(hermite(x, y, _monotone_slopes(x, y)), x, axis, extrapolate is None or extrapolate)


def make_interp_spline(x: Any, y: Any, k: int = 3, *, bc_type: Any = None, axis: int = 0) -> Any:
    if (k, bc_type) not in ((1, None), (3, None), (3, "natural"), (3, "clamped")) or len(x) <= k:
        return NotImplemented
    x, y, axis = samples("make_interp_spline", x, y, axis)
    return Pieces(
        linear(x, y) if k == 1 else hermite(x, y, smooth_slopes(x, y, bc_type or "not-a-knot")), x, axis
    )


def interpolated_univariate_spline(x: Any, y: Any, *, k: int = 3) -> Any:
    return make_interp_spline(x, y, k)


def b_spline(t: Any, c: Any, k: int, extrapolate: Any = True) -> Any:
    """With constant knots it is linear in its coefficients."""
    if any_active([t]):
        return NotImplemented
    basis = from_bspline(BSpline(np.asarray(t), np.eye(len(t) - k - 1), k))
    (c,) = on_one_device("BSpline", c)
    return Pieces(np.tensordot(basis._coefficients, c[: len(t) - k - 1], 1), basis._breaks, 0, extrapolate)
