"""Elementwise functions."""

from typing import Protocol, TypeVar

import numpy as np

from dualarray.api.arguments import ArrayLike, as_array
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import call, to_value
from dualarray.ir.dtypes import real_dtype
from dualarray.ops import elementwise as ew
from dualarray.ops.broadcast import Elementwise, astype


class Unary(Protocol):
    def __call__(self, x: ArrayLike, /) -> DualArray: ...


class Binary(Protocol):
    def __call__(self, x1: ArrayLike, x2: ArrayLike, /) -> DualArray: ...


F = TypeVar("F")


def _named(function: F, name: str, doc: str) -> F:
    function.__name__ = function.__qualname__ = name  # type: ignore[attr-defined]
    function.__doc__ = doc
    return function


def _unary(name: str, op: Elementwise, doc: str) -> Unary:
    def function(x: ArrayLike, /) -> DualArray:
        return wrap(call(op, x))

    return _named(function, name, doc)


def _binary(name: str, op: Elementwise, doc: str) -> Binary:
    def function(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
        return wrap(call(op, x1, x2))

    return _named(function, name, doc)


def _rounding(name: str, op: Elementwise, doc: str) -> Unary:
    def function(x: ArrayLike, /) -> DualArray:
        x = as_array(name, x)
        return wrap(x._read() if x.dtype.kind in "biu" else call(op, x))

    return _named(function, name, doc)


abs = _unary("abs", ew.absolute, "The absolute value. Its derivative at zero is zero.")
acos = _unary("acos", ew.arccos, "The inverse cosine.")
acosh = _unary("acosh", ew.arccosh, "The inverse hyperbolic cosine.")
asin = _unary("asin", ew.arcsin, "The inverse sine.")
asinh = _unary("asinh", ew.arcsinh, "The inverse hyperbolic sine.")
atan = _unary("atan", ew.arctan, "The inverse tangent.")
atanh = _unary("atanh", ew.arctanh, "The inverse hyperbolic tangent.")
bitwise_invert = _unary("bitwise_invert", ew.invert, "``~x``.")
conj = _unary("conj", ew.conjugate, "The complex conjugate.")
cos = _unary("cos", ew.cos, "The cosine.")
cosh = _unary("cosh", ew.cosh, "The hyperbolic cosine.")
exp = _unary("exp", ew.exp, "The exponential.")
expm1 = _unary("expm1", ew.expm1, "``exp(x) - 1``, accurate near zero.")
isfinite = _unary("isfinite", ew.isfinite, "Whether each element is neither infinite nor NaN.")
isinf = _unary("isinf", ew.isinf, "Whether each element is infinite.")
isnan = _unary("isnan", ew.isnan, "Whether each element is NaN.")
log = _unary("log", ew.log, "The natural logarithm.")
log10 = _unary("log10", ew.log10, "The logarithm to base 10.")
log1p = _unary("log1p", ew.log1p, "``log(1 + x)``, accurate near zero.")
log2 = _unary("log2", ew.log2, "The logarithm to base 2.")
logical_not = _unary("logical_not", ew.logical_not, "Whether each element is false.")
negative = _unary("negative", ew.negative, "``-x``.")
positive = _unary("positive", ew.positive, "``+x``.")
reciprocal = _unary("reciprocal", ew.reciprocal, "``1 / x``.")
sign = _unary("sign", ew.sign, "-1, 0 or 1; of a complex number, ``x / abs(x)`` or 0.")
signbit = _unary("signbit", ew.signbit, "Whether the sign bit is set, as it is in -0.0.")
sin = _unary("sin", ew.sin, "The sine.")
sinh = _unary("sinh", ew.sinh, "The hyperbolic sine.")
sqrt = _unary("sqrt", ew.sqrt, "The principal square root.")
square = _unary("square", ew.square, "``x * x``.")
tan = _unary("tan", ew.tan, "The tangent.")
tanh = _unary("tanh", ew.tanh, "The hyperbolic tangent.")

add = _binary("add", ew.add, "``x1 + x2``.")
atan2 = _binary("atan2", ew.arctan2, "The angle of the point ``(x2, x1)``.")
bitwise_and = _binary("bitwise_and", ew.bitwise_and, "``x1 & x2``.")
bitwise_left_shift = _binary("bitwise_left_shift", ew.left_shift, "``x1 << x2``.")
bitwise_or = _binary("bitwise_or", ew.bitwise_or, "``x1 | x2``.")
bitwise_right_shift = _binary("bitwise_right_shift", ew.right_shift, "``x1 >> x2``.")
bitwise_xor = _binary("bitwise_xor", ew.bitwise_xor, "``x1 ^ x2``.")
copysign = _binary("copysign", ew.copysign, "The magnitude of `x1` with the sign of `x2`.")
divide = _binary("divide", ew.divide, "``x1 / x2``.")
equal = _binary("equal", ew.equal, "``x1 == x2``.")
floor_divide = _binary("floor_divide", ew.floor_divide, "``x1 // x2``.")
greater = _binary("greater", ew.greater, "``x1 > x2``.")
greater_equal = _binary("greater_equal", ew.greater_equal, "``x1 >= x2``.")
hypot = _binary("hypot", ew.hypot, "``sqrt(x1**2 + x2**2)``, without overflow.")
less = _binary("less", ew.less, "``x1 < x2``.")
less_equal = _binary("less_equal", ew.less_equal, "``x1 <= x2``.")
logaddexp = _binary("logaddexp", ew.logaddexp, "``log(exp(x1) + exp(x2))``, without overflow.")
logical_and = _binary("logical_and", ew.logical_and, "Whether both are true.")
logical_or = _binary("logical_or", ew.logical_or, "Whether either is true.")
logical_xor = _binary("logical_xor", ew.logical_xor, "Whether exactly one is true.")
maximum = _binary("maximum", ew.maximum, "The greater, or NaN if either is. Ties share the derivative.")
minimum = _binary("minimum", ew.minimum, "The lesser, or NaN if either is. Ties share the derivative.")
multiply = _binary("multiply", ew.multiply, "``x1 * x2``.")
nextafter = _binary("nextafter", ew.nextafter, "The next float after `x1` towards `x2`.")
not_equal = _binary("not_equal", ew.not_equal, "``x1 != x2``.")
pow = _binary("pow", ew.power, "``x1 ** x2``.")
remainder = _binary("remainder", ew.remainder, "``x1 % x2``, with the sign of `x2`.")
subtract = _binary("subtract", ew.subtract, "``x1 - x2``.")

ceil = _rounding("ceil", ew.ceil, "The least integer that is not less.")
floor = _rounding("floor", ew.floor, "The greatest integer that is not greater.")
round = _rounding("round", ew.rint, "The nearest integer, with ties to even.")
trunc = _rounding("trunc", ew.trunc, "The nearest integer towards zero.")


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
