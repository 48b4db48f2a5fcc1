"""Elementwise functions. Each is written out, as editors see no docstring that a factory attaches."""

import numpy as np

from dualarray.api.arguments import ArrayLike, as_array
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import call, to_value
from dualarray.ir.dtypes import real_dtype
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Elementwise, astype

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "ceil",
    "clip",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "equal",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "real",
    "reciprocal",
    "remainder",
    "round",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
]


def abs(x: ArrayLike, /) -> DualArray:
    """The absolute value. Its derivative at zero is zero."""
    return wrap(call(ew.absolute, x))


def acos(x: ArrayLike, /) -> DualArray:
    """The inverse cosine."""
    return wrap(call(ew.arccos, x))


def acosh(x: ArrayLike, /) -> DualArray:
    """The inverse hyperbolic cosine."""
    return wrap(call(ew.arccosh, x))


def asin(x: ArrayLike, /) -> DualArray:
    """The inverse sine."""
    return wrap(call(ew.arcsin, x))


def asinh(x: ArrayLike, /) -> DualArray:
    """The inverse hyperbolic sine."""
    return wrap(call(ew.arcsinh, x))


def atan(x: ArrayLike, /) -> DualArray:
    """The inverse tangent."""
    return wrap(call(ew.arctan, x))


def atanh(x: ArrayLike, /) -> DualArray:
    """The inverse hyperbolic tangent."""
    return wrap(call(ew.arctanh, x))


def bitwise_invert(x: ArrayLike, /) -> DualArray:
    """``~x``."""
    return wrap(call(ew.invert, x))


def conj(x: ArrayLike, /) -> DualArray:
    """The complex conjugate."""
    return wrap(call(ew.conjugate, x))


def cos(x: ArrayLike, /) -> DualArray:
    """The cosine."""
    return wrap(call(ew.cos, x))


def cosh(x: ArrayLike, /) -> DualArray:
    """The hyperbolic cosine."""
    return wrap(call(ew.cosh, x))


def exp(x: ArrayLike, /) -> DualArray:
    """The exponential."""
    return wrap(call(ew.exp, x))


def expm1(x: ArrayLike, /) -> DualArray:
    """``exp(x) - 1``, accurate near zero."""
    return wrap(call(ew.expm1, x))


def isfinite(x: ArrayLike, /) -> DualArray:
    """Whether each element is neither infinite nor NaN."""
    return wrap(call(ew.isfinite, x))


def isinf(x: ArrayLike, /) -> DualArray:
    """Whether each element is infinite."""
    return wrap(call(ew.isinf, x))


def isnan(x: ArrayLike, /) -> DualArray:
    """Whether each element is NaN."""
    return wrap(call(ew.isnan, x))


def log(x: ArrayLike, /) -> DualArray:
    """The natural logarithm."""
    return wrap(call(ew.log, x))


def log10(x: ArrayLike, /) -> DualArray:
    """The logarithm to base 10."""
    return wrap(call(ew.log10, x))


def log1p(x: ArrayLike, /) -> DualArray:
    """``log(1 + x)``, accurate near zero."""
    return wrap(call(ew.log1p, x))


def log2(x: ArrayLike, /) -> DualArray:
    """The logarithm to base 2."""
    return wrap(call(ew.log2, x))


def logical_not(x: ArrayLike, /) -> DualArray:
    """Whether each element is false."""
    return wrap(call(ew.logical_not, x))


def negative(x: ArrayLike, /) -> DualArray:
    """``-x``."""
    return wrap(call(ew.negative, x))


def positive(x: ArrayLike, /) -> DualArray:
    """``+x``."""
    return wrap(call(ew.positive, x))


def reciprocal(x: ArrayLike, /) -> DualArray:
    """``1 / x``."""
    return wrap(call(ew.reciprocal, x))


def sign(x: ArrayLike, /) -> DualArray:
    """-1, 0 or 1; of a complex number, ``x / abs(x)`` or 0."""
    return wrap(call(ew.sign, x))


def signbit(x: ArrayLike, /) -> DualArray:
    """Whether the sign bit is set, as it is in -0.0."""
    return wrap(call(ew.signbit, x))


def sin(x: ArrayLike, /) -> DualArray:
    """The sine."""
    return wrap(call(ew.sin, x))


def sinh(x: ArrayLike, /) -> DualArray:
    """The hyperbolic sine."""
    return wrap(call(ew.sinh, x))


def sqrt(x: ArrayLike, /) -> DualArray:
    """The principal square root."""
    return wrap(call(ew.sqrt, x))


def square(x: ArrayLike, /) -> DualArray:
    """``x * x``."""
    return wrap(call(ew.square, x))


def tan(x: ArrayLike, /) -> DualArray:
    """The tangent."""
    return wrap(call(ew.tan, x))


def tanh(x: ArrayLike, /) -> DualArray:
    """The hyperbolic tangent."""
    return wrap(call(ew.tanh, x))


def add(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 + x2``."""
    return wrap(call(ew.add, x1, x2))


def atan2(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """The angle of the point ``(x2, x1)``."""
    return wrap(call(ew.arctan2, x1, x2))


def bitwise_and(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 & x2``."""
    return wrap(call(ew.bitwise_and, x1, x2))


def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 << x2``."""
    return wrap(call(ew.left_shift, x1, x2))


def bitwise_or(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 | x2``."""
    return wrap(call(ew.bitwise_or, x1, x2))


def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 >> x2``."""
    return wrap(call(ew.right_shift, x1, x2))


def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 ^ x2``."""
    return wrap(call(ew.bitwise_xor, x1, x2))


def copysign(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """The magnitude of `x1` with the sign of `x2`."""
    return wrap(call(ew.copysign, x1, x2))


def divide(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 / x2``."""
    return wrap(call(ew.divide, x1, x2))


def equal(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 == x2``."""
    return wrap(call(ew.equal, x1, x2))


def floor_divide(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 // x2``."""
    return wrap(call(ew.floor_divide, x1, x2))


def greater(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 > x2``."""
    return wrap(call(ew.greater, x1, x2))


def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 >= x2``."""
    return wrap(call(ew.greater_equal, x1, x2))


def hypot(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``sqrt(x1**2 + x2**2)``, without overflow."""
    return wrap(call(ew.hypot, x1, x2))


def less(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 < x2``."""
    return wrap(call(ew.less, x1, x2))


def less_equal(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 <= x2``."""
    return wrap(call(ew.less_equal, x1, x2))


def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``log(exp(x1) + exp(x2))``, without overflow."""
    return wrap(call(ew.logaddexp, x1, x2))


def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """Whether both are true."""
    return wrap(call(ew.logical_and, x1, x2))


def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """Whether either is true."""
    return wrap(call(ew.logical_or, x1, x2))


def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """Whether exactly one is true."""
    return wrap(call(ew.logical_xor, x1, x2))


def maximum(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """The greater, or NaN if either is. Ties share the derivative."""
    return wrap(call(ew.maximum, x1, x2))


def minimum(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """The lesser, or NaN if either is. Ties share the derivative."""
    return wrap(call(ew.minimum, x1, x2))


def multiply(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 * x2``."""
    return wrap(call(ew.multiply, x1, x2))


def nextafter(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """The next float after `x1` towards `x2`."""
    return wrap(call(ew.nextafter, x1, x2))


def not_equal(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 != x2``."""
    return wrap(call(ew.not_equal, x1, x2))


def pow(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 ** x2``."""
    return wrap(call(ew.power, x1, x2))


def remainder(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 % x2``, with the sign of `x2`."""
    return wrap(call(ew.remainder, x1, x2))


def subtract(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 - x2``."""
    return wrap(call(ew.subtract, x1, x2))


def _rounded(name: str, op: Elementwise, x: ArrayLike) -> DualArray:
    x = as_array(name, x)
    return wrap(x._read() if x.dtype.kind in "biu" else call(op, x))


def ceil(x: ArrayLike, /) -> DualArray:
    """The least integer that is not less."""
    return _rounded("ceil", ew.ceil, x)


def floor(x: ArrayLike, /) -> DualArray:
    """The greatest integer that is not greater."""
    return _rounded("floor", ew.floor, x)


def round(x: ArrayLike, /) -> DualArray:
    """The nearest integer, with ties to even."""
    return _rounded("round", ew.rint, x)


def trunc(x: ArrayLike, /) -> DualArray:
    """The nearest integer towards zero."""
    return _rounded("trunc", ew.trunc, x)


def real(x: ArrayLike, /) -> DualArray:
    """The real part."""
    value = to_value("real", x)
    return wrap(astype(value, real_dtype(value.dtype)))


def imag(x: ArrayLike, /) -> DualArray:
    """The imaginary part."""
    return wrap(ew.imag(to_value("imag", x)))


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> DualArray:
    """`x` limited to the range from `min` to `max`, in its own dtype."""
    result = x = as_array("clip", x)
    if x.dtype.kind in "iu":  # a Python integer that is beyond the dtype limits nothing
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    if min is not None:
        result = maximum(result, min)
    if max is not None:
        result = minimum(result, max)
    return wrap(astype(result._read(), x.dtype))
