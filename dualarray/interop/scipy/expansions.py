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

_STEP = 1e-60
_TOLERANCE = 1e-15
#: The terms needed grow as the square root of the shape parameters. Beyond this many the result is NaN.
_MAX_TERMS = 100_000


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
        factor = np.log(y) - special.psi(p + 1) + special.psi(p + q)
        out[low] = special.betainc(p, q, y) * (factor + _beta_fraction(p + _STEP * 1j, q, y))
    if (high := inside & ~low).any():
        p, q, y = a[high], b[high], rest[high]
        factor = np.log1p(-y) - special.psi(p) + special.psi(p + q)
        out[high] = -special.betainc(q, p, y) * (factor + _beta_fraction(q, p + _STEP * 1j, y))
    return out


def stdtr_by_degrees(df: Any, t: Any) -> Any:
    """The distribution function is one of ``betainc(df / 2, 1 / 2, df / (df + t**2))``."""
    ratio = t * t / df
    by_shape = betainc_by_shape(df / 2, 0.5, 1 / (1 + ratio), 1 / (1 + 1 / ratio))
    density = np.exp(-(df + 1) / 2 * np.log1p(ratio) - special.betaln(df / 2, 0.5)) / np.sqrt(df)
    return np.where(np.isinf(t), 0.0, -np.sign(t) * by_shape / 4 - density * t / (2 * df))


def erfcx_derivative(order: int, x: Any) -> Any:
    """``f[n+1] = 2 x f[n] + 2 n f[n-1]`` cancels for large x, so there its ratios are found from above."""
    value = special.erfcx(x)
    lower, upward = value, 2 * x * value - 2 / math.sqrt(math.pi)
    for n in range(1, order):
        lower, upward = upward, 2 * x * upward + 2 * n * lower
    if np.iscomplexobj(x) or not (far := x > 2).any():
        return upward
    y, downward, ratio = x[far], value[far], 0.0
    for n in range(order + 64, 0, -1):
        ratio = 2 * n / (ratio - 2 * y)
        if n <= order:
            downward = downward * ratio
    out = np.array(upward)
    out[far] = downward
    return out
