"""Logarithms, and the inverse hyperbolic functions."""

import math

import numpy as np

from dualarray.backends.cpu.vecmath.floats import LN2, Table, bias, mantissa, polynomial, shortcut
from dualarray.ir.builder import Term
from dualarray.ir.dtypes import signed_dtype, unsigned_dtype

# fmt: off
#: (2 atanh(s) / s - 2) / z in z = s**2, for |s| <= 0.172
_LOG = Table(
    (0.29580986, 0.3998876, 0.66666687),
    (0.14617807153417325, 0.15331611722055008, 0.1818289243253687, 0.22222211089379496,
     0.28571428626253836, 0.3999999999989889, 0.666666666666667),
)
#: log10(2), split as `LN2` is
_LOG10_2 = Table((0.301025390625, 4.605038981195214e-06), (0.3010299956640665, -8.532344317057107e-14))
# fmt: on


def _is_normal(x: Term) -> Term:
    return (x >= float(np.finfo(x.dtype).tiny)) & (x < math.inf)


def decomposed(x: Term, usually_normal: bool = False) -> tuple[Term, Term]:
    """The floats (k, m) with x = 2**k m and m within a factor sqrt(2) of 1, for finite positive x."""
    bits, integer = mantissa(x), signed_dtype(x.dtype)
    subnormal = x < float(np.finfo(x.dtype).tiny)
    normal = subnormal.select(x * 2.0**bits, x)
    offset = subnormal.select(x.like(bias(x) + bits), bias(x))
    if usually_normal:
        normal, offset = shortcut(_is_normal(x), x, normal), shortcut(_is_normal(x), x.like(bias(x)), offset)
    root_half, one = x.like(math.sqrt(0.5)).bitcast(integer), x.like(1).bitcast(integer)
    moved = normal.bitcast(integer) + (one - root_half)
    # The exponent field, placed in the low bits of 2**mantissa, is a float without a conversion.
    shifter = x.like(2.0**bits)
    field = moved.bitcast(unsigned_dtype(x.dtype)) >> bits
    biased = (field | shifter.bitcast(field.dtype)).bitcast(x.dtype) - shifter
    return biased - offset, ((moved & ((1 << bits) - 1)) + root_half).bitcast(x.dtype)


def _log_parts(x: Term) -> tuple[Term, Term]:
    """(k, log(m)), from log(m) = 2 atanh(s) with s = (m - 1) / (m + 1)."""
    k, m = decomposed(x, usually_normal=True)
    f = m - 1
    s = f / (2 + f)
    z, half_square = s * s, 0.5 * f * f
    return k, f - (half_square - s * z.apply("muladd", polynomial(z, _LOG.of(x)), half_square))


def _edges(x: Term, ordinary: Term) -> Term:
    full = (x > 0).select((x < math.inf).select(ordinary, x), x.eq(0).select(x.like(-math.inf), math.nan))
    return shortcut(_is_normal(x), ordinary, full)


def log(x: Term) -> Term:
    (k, rest), (high, low) = _log_parts(x), LN2.of(x)
    return _edges(x, k.apply("muladd", high, k.apply("muladd", low, rest)))


def log2(x: Term) -> Term:
    k, rest = _log_parts(x)
    return _edges(x, rest.apply("muladd", 1 / math.log(2), k))


def log10(x: Term) -> Term:
    (k, rest), (high, low) = _log_parts(x), _LOG10_2.of(x)
    return _edges(x, k.apply("muladd", high, rest.apply("muladd", math.log10(math.e), k * low)))


def log1p(x: Term) -> Term:
    # log(1 + x) = log(u) + (what rounding u lost) / u, to first order.
    u = 1 + x
    lost = (x - (u - 1)) / u
    return u.eq(1).select(x, log(u) + (abs(lost) < 1).select(lost, 0))


def _area(x: Term, excess: Term) -> Term:
    """log(1 + excess). Where x is so large that this is log(2 x), the excess may have overflowed."""
    large = x > 2.0 ** (mantissa(x) + 2)
    return log1p(large.select(x, excess)) + large.select(x.like(math.log(2)), 0)


def asinh(x: Term) -> Term:
    size, square = abs(x), x * x
    return _area(size, size + square / (1 + (1 + square).apply("sqrt"))).apply("copysign", x)


def acosh(x: Term) -> Term:
    t = x - 1
    return (x < 1).select(math.nan, _area(x, t + t.apply("muladd", t, t + t).apply("sqrt")))


def atanh(x: Term) -> Term:
    size = abs(x)
    return (log1p((size + size) / (1 - size)) * 0.5).apply("copysign", x)
