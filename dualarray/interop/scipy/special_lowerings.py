"""The special functions that likelihoods are full of, in kernel instructions."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from dualarray.ir.builder import Term
from dualarray.ir.dtypes import FLOAT32
from dualarray.ops.lowerings import logaddexp

#: From here on the asymptotic series of the gamma function are exact to rounding.
_LARGE = 10
#: The Taylor coefficients of ``gammaln(2 + z)``, from the first power on. They fall as ``2**-k / k``.
_ABOUT_TWO = [1 - np.euler_gamma, *[(-1) ** k * float(special.zetac(k)) / k for k in range(2, 30)]]
#: The Bernoulli numbers ``B[2], B[4] ...``
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """Lowest power first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.apply("muladd", x, coefficient)
    return total


def _about_two(x: Term, coefficients: Sequence[float]) -> Term:
    """A series in the distance from `x` to the nearest integer, which is at most a half."""
    return _polynomial(x - x.apply("rint"), coefficients[:14] if x.dtype == FLOAT32 else coefficients)


def _steps(x: Term) -> tuple[Term, Term]:
    """The product of the factors by which the gamma function at `x` differs from that near 2, and its slope.

    It is a multiplier above 2, and a divisor below.
    """
    nearest = x.apply("rint")
    product = (nearest < 1).select(x * (x + 1), (nearest < 2).select(x, 1))
    slope = (nearest < 1).select(2 * x + 1, (nearest < 2).select(x.like(1), 0))
    for step in range(1, _LARGE - 1):
        needed = nearest >= step + 2
        product, slope = (
            needed.select(product * (x - step), product),
            needed.select(slope * (x - step) + product, slope),
        )
    return product, slope


def _turn(x: Term) -> Term:
    return (x - x.apply("rint")) * math.pi


def gammaln(x: Term) -> Term:
    """A negative argument is reflected: ``gamma(x) gamma(-x) = -pi / (x sin(pi x))``."""
    y = abs(x)
    is_large = y >= _LARGE
    logarithm = is_large.select(y, _steps(y)[0]).apply("log")
    near = _about_two(y, _ABOUT_TWO) * (y - y.apply("rint")) + (y < 2).select(-logarithm, logarithm)
    series = _polynomial(1 / (y * y), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / y
    value = is_large.select((y - 0.5) * (logarithm - 1) + (series + (math.log(2 * math.pi) - 1) / 2), near)
    sine = abs(_turn(x).apply("sin")) / math.pi
    reflected = (y < 1e-15).select(value, -(sine * y).apply("log") - value)
    return y.eq(math.inf).select(x, (x < 0).select(reflected, value))


def psi(x: Term) -> Term:
    """The derivative of each part of `gammaln`."""
    y = abs(x)
    product, slope = _steps(y)
    near = (
        _about_two(y, [k * c for k, c in enumerate(_ABOUT_TWO, 1)]) + (y < 2).select(-slope, slope) / product
    )
    series = _polynomial(1 / (y * y), [0, *[b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]])
    value = (y >= _LARGE).select(y.apply("log") - (0.5 / y + series), near)
    turn = _turn(x)
    reflected = turn.eq(0).select(math.nan, value + 1 / y - math.pi * turn.apply("cos") / turn.apply("sin"))
    return x.eq(0).select(-1 / x, (x < 0).select(reflected, value))


def erfcx(x: Term) -> Term:
    """The square is split into an exact part and a small one, or `exp` would magnify its rounding."""
    y = x.apply("max", -30)
    coarse = (y * 64).apply("rint") / 64
    near = (coarse * coarse).apply("exp") * (((y - coarse) * (y + coarse)).apply("exp") * y.apply("erfc"))
    series = _polynomial(0.5 / (x * x), [(-1) ** k * math.prod(range(1, 2 * k, 2)) for k in range(9)])
    return (x > (8 if x.dtype == FLOAT32 else 25)).select(series / math.sqrt(math.pi) / x, near)


def ndtr(x: Term) -> Term:
    return (x * -math.sqrt(0.5)).apply("erfc") * 0.5


def log_ndtr(x: Term) -> Term:
    return (x < -1).select(
        (erfcx(x * -math.sqrt(0.5)) / 2).apply("log") - x * (x / 2), (-ndtr(-x)).apply("log1p")
    )


def expit(x: Term) -> Term:
    return 1 / ((-x).apply("exp") + 1)


def log_expit(x: Term) -> Term:
    return -logaddexp(x.like(0), -x)


def logit(p: Term) -> Term:
    return (abs(p - 0.5) < 0.25).select((p * 2 - 1).apply("atanh") * 2, (p / (1 - p)).apply("log"))


def xlogy(x: Term, y: Term, logarithm: str = "log") -> Term:
    return (x.eq(0) & y.eq(y)).select(0, x * y.apply(logarithm))


def xlog1py(x: Term, y: Term) -> Term:
    return xlogy(x, y, "log1p")


def entr(x: Term) -> Term:
    return (x < 0).select(-math.inf, -xlogy(x, x))
