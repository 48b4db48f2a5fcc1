"""NumPy's meaning of the operations that are more than one instruction, in kernel instructions."""

import math
from collections.abc import Callable

import numpy as np

from dualarray.ir.builder import Pair, Term
from dualarray.ir.dtypes import (
    BOOL,
    FLOAT64,
    INT32,
    INT64,
    UINT32,
    UINT64,
    DType,
    signed_dtype,
    unsigned_dtype,
)


def same(x: Term) -> Term:
    return x


def truth(x: Term) -> Term:
    return x.cast(BOOL)


def false(x: Term) -> Term:
    return x.builder.const(False, BOOL)


def add(x: Term, y: Term) -> Term:
    return x | y if x.dtype == BOOL else x + y


def multiply(x: Term, y: Term) -> Term:
    return x & y if x.dtype == BOOL else x * y


def absolute(x: Term) -> Term:
    return abs(x) if x.dtype.kind in "if" else x


def sign(x: Term) -> Term:
    return (x > 0).select(1, (x < 0).select(-1, absolute(x)) if x.dtype.kind in "if" else x)


def signbit(x: Term) -> Term:
    return x.bitcast(signed_dtype(x.dtype)) < 0


def isinf(x: Term) -> Term:
    if isinstance(x, Pair):
        return isinf(x.real) | isinf(x.imag)
    return abs(x).eq(math.inf) if x.dtype.kind == "f" else false(x)


def isfinite(x: Term) -> Term:
    if isinstance(x, Pair):
        return isfinite(x.real) & isfinite(x.imag)
    return abs(x) < math.inf if x.dtype.kind == "f" else ~false(x)


def cast(x: Term, dtype: DType) -> Term:
    """NumPy leaves out-of-range floats to the processor. This gives x86's answers on every device."""
    if x.dtype.kind not in "fc" or dtype.kind not in "iu":
        return x.cast(dtype)
    x = x.parts[0]
    if dtype == UINT64:
        large = x >= 2.0**63
        bits = cast(large.select(x - 2.0**63, x), INT64).cast(UINT64)
        return large.select(bits ^ (1 << 63), bits)
    wide = INT64 if dtype in (INT64, UINT32) else INT32
    least = np.iinfo(wide).min
    return (abs(x) < -float(least)).select(x.cast(wide), least).cast(dtype)


def rounding(opcode: str) -> Callable[[Term], Term]:
    return lambda x: x.apply(opcode) if x.dtype.kind == "f" else x


def comparison(compare: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    """`compare`, also of an int64 with a uint64, for which no dtype holds both."""

    def lower(x: Term, y: Term) -> Term:
        if x.dtype == y.dtype:
            return compare(x, y)
        negative = (x if x.dtype == INT64 else y) < 0  # then they compare as 0 with 1
        return compare(*(negative.select(int(each.dtype == UINT64), each.cast(UINT64)) for each in (x, y)))

    return lower


def reciprocal(x: Term) -> Term:
    return 1 / x if x.dtype.kind == "f" else cast(1 / x.cast(FLOAT64), x.dtype)


def repeated_product(x: Term, count: int) -> Term:
    """`count` factors `x`, by squaring."""
    if count == 1:
        return x
    squares = repeated_product(x * x, count // 2)
    return x * squares if count % 2 else squares


def power(x: Term, y: Term) -> Term:
    """Integers wrap. Their exponents are not negative."""
    if x.dtype.kind == "f":
        return x.apply("pow", y)
    # Modulo 2**n, the 2**(n - 2)th power of an odd number is 1 and that of an even number is 0.
    bits = 8 * x.dtype.itemsize - 2
    product = ((x & 1).eq(0) & (y >> bits).ne(0)).select(0, x.like(1))
    for bit in range(bits):
        product, x = (y & (1 << bit)).eq(0).select(product, product * x), x * x
    return product


def _integer_divmod(x: Term, y: Term) -> tuple[Term, Term]:
    """A zero divisor gives zeros, and the least integer over -1 wraps. Neither may reach the divider."""
    if x.dtype.kind == "u":
        divisor = y.eq(0).select(1, y)
        return y.eq(0).select(0, x.apply("quot", divisor)), x.apply("rem", divisor)
    divisor = (y.eq(0) | y.eq(-1)).select(1, y)
    quotient, rest = x.apply("quot", divisor), x.apply("rem", divisor)
    overshot = rest.ne(0) & (rest < 0).ne(y < 0)
    quotient = y.eq(0).select(0, y.eq(-1).select(-x, overshot.select(quotient - 1, quotient)))
    return quotient, overshot.select(rest + y, rest)


def _float_divmod(x: Term, y: Term) -> tuple[Term, Term]:
    """The floor of the exact quotient, which is found from the exact remainder."""
    rest = x.apply("fmod", y)
    overshot = rest.ne(0) & (rest < 0).ne(y < 0)
    nearly = (x - rest) / y
    nearly = overshot.select(nearly - 1, nearly)
    below = nearly.apply("floor")
    quotient = (nearly - below > 0.5).select(below + 1, below)
    quotient = nearly.eq(0).select(x.like(0).apply("copysign", x / y), quotient)
    remainder = rest.eq(0).select(x.like(0).apply("copysign", y), overshot.select(rest + y, rest))
    return (y.eq(0) | isinf(x) | isinf(y)).select(x / y, quotient), remainder


def floor_divide(x: Term, y: Term) -> Term:
    return (_float_divmod if x.dtype.kind == "f" else _integer_divmod)(x, y)[0]


def remainder(x: Term, y: Term) -> Term:
    return (_float_divmod if x.dtype.kind == "f" else _integer_divmod)(x, y)[1]


def _shift_count(count: Term) -> tuple[Term, Term]:
    """Whether the count is less than the width (a negative one is not), and the count limited to that."""
    most = 8 * count.dtype.itemsize - 1
    fits = count.cast(unsigned_dtype(count.dtype)) <= most
    return fits, fits.select(count, most)


def left_shift(x: Term, y: Term) -> Term:
    fits, count = _shift_count(y)
    return fits.select(x << count, 0)


def right_shift(x: Term, y: Term) -> Term:
    fits, count = _shift_count(y)
    return x >> count if x.dtype.kind == "i" else fits.select(x >> count, 0)


def logaddexp(x: Term, y: Term) -> Term:
    gap = -abs(x - y)
    return x.eq(y).select(x + math.log(2), x.apply("max", y) + gap.apply("exp").apply("log1p"))
