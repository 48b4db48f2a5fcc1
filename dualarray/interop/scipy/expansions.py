"""Derivatives that SciPy has no function for, on ndarrays of float64.

An incomplete gamma or beta function is an elementary factor times a series or a continued fraction. The
logarithmic derivative of the latter in a shape parameter is taken by a complex step, which subtracts nothing.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from dualarray.ops.gamma import BERNOULLI

_STEP = 1e-60
_TOLERANCE = 1e-15
#: The terms needed grow as the square root of the shape parameters. Beyond this many the result is NaN.
_MAX_TERMS = 100_000
#: How far an argument is moved up for the asymptotic series of `psi`.
_SHIFT = 12


def psi_difference(a: Any, d: Any) -> Any:
    """``psi(a + d) - psi(a)``, which keeps its digits where `d` is small beside `a`, and where both are at poles."""
    a, d = np.broadcast_arrays(np.asarray(a, float), np.asarray(d, float))
    reflects = (d == np.floor(d)) & (np.maximum(a, a + d) < 0.5)  # the cotangents cancel
    a, d = np.where(reflects, 1 - a, a), np.where(reflects, -d, d)
    out = np.array(special.psi(a + d) - special.psi(a))
    if (near := (a > 0) & (abs(d) < a / 8) & np.isfinite(a)).any():
        y, e = a[near], d[near]
        total = sum(e / (y + k) / (y + k + e) for k in range(_SHIFT))
        y = y + _SHIFT
        growth = np.log1p(e / y)
        series = sum(
            b / (2 * k) * y ** (-2 * k) * np.expm1(-2 * k * growth) for k, b in enumerate(BERNOULLI, 1)
        )
        out[near] = total + growth + e / (2 * y) / (y + e) - series
    return out


def _log_slope(approximations: Iterator[Any]) -> Any:
    """The limit of the logarithmic derivatives of a sequence of complex-step values."""
    before: Any = None
    for count, value in enumerate(approximations):
        slope = value.imag / value.real / _STEP
        if before is None:
            done, result = np.zeros(slope.shape, bool), np.full(slope.shape, np.nan)
        else:
            settled = ~done & ~(abs(slope - before) > _TOLERANCE * (abs(slope) + 1))
            result[settled], done = slope[settled], done | settled
            if done.all() or count > _MAX_TERMS:
                break
        before = slope
    return result


def _fraction(first: Any, term: Callable[[int], tuple[Any, Any]]) -> Iterator[Any]:
    """Every other convergent of ``1 / (first + a1 / (b1 + a2 / (b2 + ...)))``, by Lentz's method."""
    value = down = 1 / first
    up = np.inf
    for n in itertools.count(1):
        a, b = term(n)
        down, up = 1 / (b + a * down), b + a / up
        value = value * up * down
        if n % 2 == 0:
            yield value


def _gamma_series(a: Any, x: Any) -> Iterator[Any]:
    term = total = np.ones_like(a)
    for n in itertools.count(1):
        term = term * x / (a + n)
        total = total + term
        yield total


def gammainc_by_shape(a: Any, x: Any) -> Any:
    a, x = np.broadcast_arrays(a, x)
    out = np.where((a > 0) & (x >= 0), 0.0, np.nan)
    inside = (a > 0) & (x > 0) & np.isfinite(a + x)
    if (low := inside & (x < a + 1)).any():
        p, y = a[low], x[low]
        series = _log_slope(_gamma_series(p + _STEP * 1j, y))
        out[low] = special.gammainc(p, y) * (np.log(y) - special.psi(p + 1) + series)
    if (high := inside & ~low).any():
        p, y = a[high] + _STEP * 1j, x[high]
        fraction = _log_slope(_fraction(y + 1 - p, lambda n: (n * (p - n), y + 2 * n + 1 - p)))
        out[high] = -special.gammaincc(p.real, y) * (np.log(y) - special.psi(p.real) + fraction)
    return out


def _beta_fraction(a: Any, b: Any, x: Any) -> Any:
    def term(n: int) -> tuple[Any, float]:
        m = n // 2
        top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        return top * x / ((a + n - 1) * (a + n)), 1.0

    return _log_slope(_fraction(np.ones(x.shape, complex), term))


def betainc_by_shape(a: Any, b: Any, x: Any, rest: Any) -> Any:
    """With respect to `a`. `rest` is ``1 - x``, which the caller may know better."""
    a, b, x, rest = np.broadcast_arrays(a, b, x, rest)
    valid = (a > 0) & (b > 0) & (x >= 0) & (rest >= 0)
    out = np.where(valid, 0.0, np.nan)
    inside = valid & (x > 0) & (rest > 0)
    if (low := inside & (x < (a + 1) / (a + b + 2))).any():
        p, q, y = a[low], b[low], x[low]
        factor = np.where(y < 0.5, np.log(y), np.log1p(-rest[low])) + psi_difference(p + 1, q - 1)
        out[low] = special.betainc(p, q, y) * (factor + _beta_fraction(p + _STEP * 1j, q, y))
    if (high := inside & ~low).any():
        p, q, y = a[high], b[high], rest[high]
        factor = np.where(y < 0.5, np.log1p(-y), np.log(x[high])) + psi_difference(p, q)
        out[high] = -special.betainc(q, p, y) * (factor + _beta_fraction(q, p + _STEP * 1j, y))
    return out


def stdtr_by_degrees(df: Any, t: Any) -> Any:
    """The distribution function is one of ``betainc(df / 2, 1 / 2, df / (df + t**2))``."""
    ratio = t * t / df
    by_shape = betainc_by_shape(df / 2, 0.5, 1 / (1 + ratio), 1 / (1 + 1 / ratio))
    density = np.exp(-(df + 1) / 2 * np.log1p(ratio) - special.betaln(df / 2, 0.5)) / np.sqrt(df)
    # Those two terms cancel for large `df`, where Fisher's series in ``1 / df`` takes over.
    square = t * t
    terms = (square + 1) / 4 + (((3 * square - 7) * square - 5) * square - 3) / (48 * df)
    terms += np.polyval([1, -11, 14, 6, -3, -15], square) / (128 * df * df)
    series = np.exp(-square / 2) / math.sqrt(2 * math.pi) * t * terms / (df * df)
    exact = np.where(np.isinf(t), 0.0, -np.sign(t) * by_shape / 4 - density * t / (2 * df))
    return np.where(df > 200 * (square + 4) ** 2, series, exact)


def erfcx_derivative(order: int, x: Any) -> Any:
    """``f[n+1] = 2 x f[n] + 2 n f[n-1]`` cancels for large x, so there its ratios are found from above."""
    value = special.erfcx(x)
    lower, upward = value, 2 * x * value - 2 / math.sqrt(math.pi)
    for n in range(1, order):
        lower, upward = upward, 2 * x * upward + 2 * n * lower
    if not (far := (np.real(x) > 2) | ((np.real(x) >= 0) & (abs(x) > 8))).any():
        return upward
    y, downward, ratio = np.asarray(x)[far], np.asarray(value)[far], 0.0
    for n in range(order + 64, 0, -1):
        ratio = 2 * n / (ratio - 2 * y)
        if n <= order:
            downward = downward * ratio
    out = np.array(upward)
    out[far] = downward
    return out
