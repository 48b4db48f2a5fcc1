"""The layout of floats, and the steps that all approximations are made of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualarray.ir.builder import Term
from dualarray.ir.dtypes import FLOAT32, signed_dtype


class Table(NamedTuple):
    """Constants for each precision."""

    single: Sequence[float]
    double: Sequence[float]

    def of(self, x: Term) -> Sequence[float]:
        return self.single if x.dtype == FLOAT32 else self.double


_MIN_SPLIT_TERMS = 9

#: ln(2) in two parts. The first is short enough for exact products with any exponent.
LN2 = Table((0.69317626953125, -2.908897130469058e-05), (0.6931471805601177, -1.7239444525614835e-13))


def mantissa(x: Term) -> int:
    """The number of bits after the point."""
    return int(np.finfo(x.dtype).nmant)


def bias(x: Term) -> int:
    """The greatest exponent."""
    return int(np.finfo(x.dtype).maxexp) - 1


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """The polynomial at x. A long one is split into even and odd terms, which are computed side by side."""
    if len(coefficients) < _MIN_SPLIT_TERMS:
        return _horner(x, coefficients)
    square, rising = x * x, coefficients[::-1]
    # The first steps, whose rounding shows most, stay as Horner has them.
    even, odd = (_horner(square, rising[first::2][::-1]) for first in (2, 3))
    return odd.apply("muladd", x, even).apply("muladd", x, rising[1]).apply("muladd", x, rising[0])


def _horner(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total.apply("muladd", x, coefficient)
    return total


def odd_series(x: Term, square: Term, coefficients: Table) -> Term:
    """x + x**3 P(x**2). The leading term is added last, so the rounding of the rest hardly shows."""
    return (x * square).apply("muladd", polynomial(square, coefficients.of(x)), x)


def nearest_multiple(x: Term, unit: float) -> tuple[Term, Term]:
    """x / unit rounded, as a float and as an integer.

    Adding 1.5 * 2**mantissa leaves the rounded quotient in the low bits, with no conversion instruction.
    """
    shifter = x.like(1.5 * 2.0 ** mantissa(x))
    shifted = x.apply("muladd", 1 / unit, shifter)
    integer = signed_dtype(x.dtype)
    return shifted - shifter, shifted.bitcast(integer) - shifter.bitcast(integer)


def power_of_two(k: Term, like: Term) -> Term:
    return ((k + bias(like)) << mantissa(like)).bitcast(like.dtype)


def leading(x: Term, bits: int) -> Term:
    """x cut to this many significant bits. Products of such numbers are exact without a fused multiply-add."""
    return (x.bitcast(signed_dtype(x.dtype)) & -(1 << mantissa(x) + 1 - bits)).bitcast(x.dtype)


def at_least(x: Term, low: float) -> Term:
    return (x < low).select(low, x)


def at_most(x: Term, high: float) -> Term:
    return (x > high).select(high, x)


def shortcut(ordinary: Term, quick: Term, full: Term) -> Term:
    return full.builder.emit("shortcut", full.dtype, ordinary, quick, full)


def is_tiny(x: Term) -> Term:
    """Whether x**2 is negligible beside x."""
    return abs(x) < 2.0 ** -(mantissa(x) + 2)
