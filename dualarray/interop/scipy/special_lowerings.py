"""The special functions that likelihoods are full of, in kernel instructions."""

import math

from dualarray.ir.builder import Term
from dualarray.ir.dtypes import FLOAT32
from dualarray.ops.gamma import gammaln, polynomial, psi  # noqa: F401
from dualarray.ops.lowerings import logaddexp


def erfcx(x: Term) -> Term:
    """The square is split into an exact part and a small one, or `exp` would magnify its rounding."""
    y = x.apply("max", -30)
    coarse = (y * 64).apply("rint") / 64
    near = (coarse * coarse).apply("exp") * (((y - coarse) * (y + coarse)).apply("exp") * y.apply("erfc"))
    series = polynomial(0.5 / (x * x), [(-1) ** k * math.prod(range(1, 2 * k, 2)) for k in range(9)])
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
