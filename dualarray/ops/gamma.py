"""The gamma function and its logarithm, as formulas without branches.

They take the functions that they need from `m`. With `ON_TERMS` they are kernel instructions, which lower SciPy's
functions. With NumPy and DualArrays they are compositions, which give `math`'s derivatives of every order.
"""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from dualarray.ir.builder import Term
from dualarray.ir.dtypes import FLOAT32

ON_TERMS = SimpleNamespace(
    where=Term.select,
    equal=Term.eq,
    **{name: lambda x, op=name: x.apply(op) for name in ("cos", "log", "rint", "sin")},
)

#: From here on the asymptotic series are exact to rounding.
_LARGE = 10
#: The Bernoulli numbers ``B[2], B[4] ...``
BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]


def _zeta_less_one(k: int, n: int = 20) -> float:
    """The sum of ``i**-k`` from 2 on, with the Euler-Maclaurin formula for the terms from `n` on."""
    tail = [
        b * math.comb(k + 2 * j - 2, k - 1) / (2 * j) / n ** (k + 2 * j - 1)
        for j, b in enumerate(BERNOULLI, 1)
    ]
    return math.fsum([*[i**-k for i in range(2, n)], n ** (1 - k) / (k - 1), n**-k / 2, *tail])


#: The Taylor coefficients of ``gammaln(2 + z)``, from the first power on. They fall as ``2**-k / k``.
_ABOUT_TWO = [1 - np.euler_gamma, *[(-1) ** k * _zeta_less_one(k) / k for k in range(2, 30)]]


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """The polynomial with these coefficients, lowest power first."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = (
            x.like(total).apply("muladd", x, coefficient) if isinstance(x, Term) else total * x + coefficient
        )
    return total


def _about_two(x: Any, coefficients: Sequence[float], m: Any) -> Any:
    """A series in the distance from `x` to the nearest integer, which is at most a half."""
    return polynomial(x - m.rint(x), coefficients[:14] if x.dtype == FLOAT32 else coefficients)


def _steps(x: Any, m: Any) -> tuple[Any, Any]:
    """The product of the factors by which the gamma function at `x` differs from that near 2, and its derivative.

    It is a multiplier above 2, and a divisor below.
    """
    nearest = m.rint(x)
    product = m.where(nearest < 1, x * (x + 1), m.where(nearest < 2, x, 1))
    derivative = m.where(nearest < 1, 2 * x + 1, m.where(nearest < 2, nearest, 0))
    for step in range(1, _LARGE - 1):
        needed = nearest >= step + 2
        derivative = m.where(needed, derivative * (x - step) + product, derivative)
        product = m.where(needed, product * (x - step), product)
    return product, derivative


def _stirling(y: Any) -> Any:
    """``gammaln(y) - (y - 1/2) log(y) + y - log(2 pi) / 2``, for a large `y`."""
    return polynomial(1 / (y * y), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]) / y


def _turn(x: Any, m: Any) -> Any:
    return (x - m.rint(x)) * math.pi


def gammaln(x: Any, m: Any = ON_TERMS) -> Any:
    """The logarithm of ``abs(gamma(x))``. Below zero, ``gamma(x) gamma(-x) = -pi / (x sin(pi x))``."""
    y = abs(x)
    is_large = y >= _LARGE
    logarithm = m.log(m.where(is_large, y, _steps(y, m)[0]))
    near = _about_two(y, _ABOUT_TWO, m) * (y - m.rint(y)) + m.where(m.rint(y) < 2, -logarithm, logarithm)
    far = (y - 0.5) * (logarithm - 1) + (_stirling(y) + (math.log(2 * math.pi) - 1) / 2)
    value = m.where(is_large, far, near)
    reflected = m.where(y < 1e-15, value, -m.log(abs(m.sin(_turn(x, m))) / math.pi * y) - value)
    return m.where(m.equal(y, math.inf), x, m.where(x < 0, reflected, value))


def psi(x: Any, m: Any = ON_TERMS) -> Any:
    """The derivative of `gammaln`, part by part."""
    y, turn = abs(x), _turn(x, m)
    product, derivative = _steps(y, m)
    near = (
        _about_two(y, [k * c for k, c in enumerate(_ABOUT_TWO, 1)], m)
        + m.where(y < 2, -derivative, derivative) / product
    )
    series = polynomial(1 / (y * y), [0, *[b / (2 * k) for k, b in enumerate(BERNOULLI, 1)]])
    value = m.where(y >= _LARGE, m.log(y) - (0.5 / y + series), near)
    reflected = m.where(m.equal(turn, 0), math.nan, value + 1 / y - math.pi * m.cos(turn) / m.sin(turn))
    return m.where(m.equal(x, 0), -1 / x, m.where(x < 0, reflected, value))


def gamma(x: Any) -> Any:
    """The gamma function of DualArrays. The power is taken in two halves, as it overflows before the result."""
    y = np.minimum(abs(x), 200)
    product, half = _steps(y, np)[0], y ** (0.5 * y - 0.25)
    near = np.exp(_about_two(y, _ABOUT_TWO, np) * (y - np.rint(y))) * np.where(y < 2, 1 / product, product)
    far = math.sqrt(2 * math.pi) * np.exp(_stirling(y)) * (half * np.exp(-y)) * half
    value = np.where(y >= _LARGE, far, near)
    return np.where(x < 0, (2 * (np.rint(x) % 2) - 1) * math.pi / np.sin(_turn(x, np)) / (x * value), value)
