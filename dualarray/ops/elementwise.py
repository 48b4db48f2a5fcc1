"""The elementwise primitives: name, kernel instructions, and one slope per operand.

`broadcast.Elementwise` and `broadcast.Slope` explain the entries. Slopes are written to keep their digits:
they avoid differences that cancel and squares that overflow.
"""

import math
from collections.abc import Sequence
from typing import Any

from dualarray.backends.protocol import Buffer
from dualarray.core.values import Constant, Data, Value, constant
from dualarray.ir.dtypes import real_dtype
from dualarray.ops import lowerings
from dualarray.ops.broadcast import Elementwise, astype, predicate, times

Op = Elementwise


class _Power(Elementwise):
    def bind(self, inputs: Sequence[Any], params: Any = None) -> Value:
        """With NumPy's short cuts for the constant exponents that are exact."""
        x, exponent = inputs
        if type(exponent) is Constant and (x.dtype.kind in "fc" or exponent.buffer > 0):
            short_cut = {2: square, 1: positive, 0.5: sqrt, -1: reciprocal}.get(exponent.buffer.item())
            if short_cut:
                return short_cut.bind((x,))
        return super().bind(inputs, params)

    def must_run_now(self, inputs: Sequence[Data], params: Any) -> bool:
        return (
            inputs[0].dtype.kind == "i"
        )  # a negative exponent is an error, which belongs at the user's line


# Arithmetic

add: Op = Op("add", lowerings.add, lambda t: t, lambda t: t)
subtract: Op = Op("subtract", "sub", lambda t: t, lambda t: negative(t))
multiply: Op = Op("multiply", lowerings.multiply, lambda y: y, lambda x: x)
divide: Op = Op(
    "divide",
    "div",
    lambda y: inverse(y),
    lambda t, y, out: times(times(t, inverse(y)), negative(out)),
)
negative: Op = Op("negative", "neg", lambda t: negative(t))
positive: Op = Op("positive", lowerings.same, lambda t: t)
square: Op = Op("square", lambda x: x * x, lambda x: add(x, x))
reciprocal: Op = Op(
    "reciprocal", lambda x: 1 / x, lambda t, out: times(times(t, out), negative(out)), kinds="f"
)
sqrt: Op = Op("sqrt", "sqrt", lambda out: divide(0.5, out))
cbrt: Op = Op("cbrt", "cbrt", lambda out: divide(1 / 3, square(out)))
power: Op = _Power(
    "power",
    "pow",
    lambda x, y: times(power(x, _less_one(y)), y),
    lambda x, out: times(out, log(x)),
    kinds="f",
)
hypot: Op = Op("hypot", "hypot", lambda x, out: _ratio(x, out), lambda y, out: _ratio(y, out))
floor_divide: Op = Op("floor_divide", lowerings.floor_divide)
remainder: Op = Op("remainder", lowerings.remainder, lambda t: t, lambda x, y: negative(floor_divide(x, y)))

# Signs, rounding and choice

absolute: Op = Op(
    "absolute",
    lowerings.absolute,
    lambda x: _ratio(conjugate(x), astype(absolute(x), x.dtype)) if x.dtype.kind == "c" else sign(x),
    result=real_dtype,
)
sign: Op = Op("sign", lowerings.sign)  # of real numbers
copysign: Op = Op(
    "copysign",
    "copysign",
    lambda x, y: multiply(sign(x), copysign(1, y)),
    None,
)
nextafter: Op = Op("nextafter", "nextafter", lambda t: t, None)
floor: Op = Op("floor", "floor", kinds="f")
ceil: Op = Op("ceil", "ceil", kinds="f")
trunc: Op = Op("trunc", "trunc", kinds="f")
rint: Op = Op("rint", "rint")
maximum: Op = Op("maximum", "max", lambda x, y: _share(x, y), lambda x, y: _share(y, x))
minimum: Op = Op("minimum", "min", lambda x, y: _share(y, x), lambda x, y: _share(x, y))
where: Op = Op(
    "where",
    lambda x, y, z: x.select(y, z),
    None,
    lambda t, x: where(x, t, 0),
    lambda t, x: where(x, 0, t),
)

# Complex numbers. A tangent of a real result keeps its real part, as the engine casts it.

conjugate: Op = Op("conjugate", lowerings.same, lambda t: conjugate(t))
imag: Op = Op(
    "imag",
    lambda x: x.like(0),
    lambda t, x: times(astype(t, x.dtype), -1j) if x.dtype.kind == "c" else times(t, 0),
    result=real_dtype,
    evaluate=lambda library, x: x.imag.copy(),
)

# Exponentials and logarithms

exp: Op = Op("exp", "exp", lambda out: out)
exp2: Op = Op("exp2", "exp2", lambda out: multiply(out, math.log(2)))
expm1: Op = Op("expm1", "expm1", lambda x: exp(x))
log: Op = Op("log", "log", lambda x: inverse(x))
log2: Op = Op("log2", "log2", lambda x: divide(1 / math.log(2), x))
log10: Op = Op("log10", "log10", lambda x: divide(1 / math.log(10), x))
log1p: Op = Op("log1p", "log1p", lambda x: inverse(add(x, 1)))
logaddexp: Op = Op("logaddexp", lowerings.logaddexp, lambda x, y: _weight(x, y), lambda x, y: _weight(y, x))

# Circular and hyperbolic functions

sin: Op = Op("sin", "sin", lambda x: cos(x))
cos: Op = Op("cos", "cos", lambda x: negative(sin(x)))
tan: Op = Op(
    "tan", "tan", lambda x, out: square(inverse(cos(x))) if x.dtype.kind == "c" else add(square(out), 1)
)
arcsin: Op = Op("arcsin", "asin", lambda x: inverse(_root_of_one_less_square(x)))
arccos: Op = Op("arccos", "acos", lambda x: divide(-1, _root_of_one_less_square(x)))
arctan: Op = Op("arctan", "atan", lambda x: inverse(add(square(x), 1)))
arctan2: Op = Op(
    "arctan2",
    "atan2",
    lambda x, y: _over_squared_norm(y, x),
    lambda x, y: negative(_over_squared_norm(x, y)),
)
sinh: Op = Op("sinh", "sinh", lambda x: cosh(x))
cosh: Op = Op("cosh", "cosh", lambda x: sinh(x))
tanh: Op = Op("tanh", "tanh", lambda x: sech2(x))
arcsinh: Op = Op(
    "arcsinh",
    "asinh",
    lambda x: inverse(sqrt(add(square(x), 1)) if x.dtype.kind == "c" else hypot(x, 1)),
)
arccosh: Op = Op("arccosh", "acosh", lambda x: inverse(multiply(sqrt(subtract(x, 1)), sqrt(add(x, 1)))))
arctanh: Op = Op("arctanh", "atanh", lambda x: inverse(multiply(subtract(1, x), add(x, 1))))


def _sech2(library: Any, x: Buffer) -> Buffer:
    if x.dtype.kind == "f":
        return library.square(library.reciprocal(library.cosh(x)))
    decayed = library.exp(library.where(x.real > 0, -2 * x, 2 * x))
    return 4 * decayed / library.square(1 + decayed)


#: The slope of tanh. ``1 - tanh(x)**2`` would lose every digit in the tails.
sech2: Op = Op("sech2", "sech2", lambda x, out: multiply(multiply(out, -2), tanh(x)), evaluate=_sech2)

# Comparisons, logic and bits

equal = predicate("equal", lambda x, y: x.eq(y))
not_equal = predicate("not_equal", lambda x, y: x.ne(y))
less = predicate("less", lambda x, y: x < y)
less_equal = predicate("less_equal", lambda x, y: x <= y)
greater = predicate("greater", lambda x, y: x > y)
greater_equal = predicate("greater_equal", lambda x, y: x >= y)
isnan = predicate("isnan", lambda x: x.ne(x))
isinf = predicate("isinf", lowerings.isinf)
isfinite = predicate("isfinite", lowerings.isfinite)
signbit = predicate("signbit", lowerings.signbit)
logical_and = predicate("logical_and", lambda x, y: lowerings.truth(x) & lowerings.truth(y))
logical_or = predicate("logical_or", lambda x, y: lowerings.truth(x) | lowerings.truth(y))
logical_xor = predicate("logical_xor", lambda x, y: lowerings.truth(x) ^ lowerings.truth(y))
logical_not = predicate("logical_not", lambda x: ~lowerings.truth(x))
bitwise_and = Op("bitwise_and", "and")
bitwise_or = Op("bitwise_or", "or")
bitwise_xor = Op("bitwise_xor", "xor")
invert = Op("invert", "not")
left_shift = Op("left_shift", lowerings.left_shift)
right_shift = Op("right_shift", lowerings.right_shift)


def inverse(x: Value) -> Value:
    """``1 / x``. That of a constant is a constant, which `times` can use without testing for zero."""
    if type(x) is Constant and x.buffer:
        return constant(1 / x.buffer.item(), x.dtype, x.device)
    return reciprocal(x)


def _less_one(y: Value) -> Value:
    return constant(y.buffer.item() - 1, y.dtype, y.device) if type(y) is Constant else subtract(y, 1)


def _ratio(part: Value, norm: Value) -> Value:
    """``part / norm``, and zero where the norm is."""
    return divide(part, where(equal(norm, 0), math.inf, norm))


def _over_squared_norm(x: Value, y: Value) -> Value:
    norm = hypot(x, y)
    return _ratio(_ratio(x, norm), norm)


def _root_of_one_less_square(x: Value) -> Value:
    return sqrt(multiply(subtract(1, x), add(x, 1)))


def _share(x: Value, y: Value) -> Value:
    """1 where x is the greater and 1/2 at a tie. A NaN, which wins, takes the derivative with it."""
    return where(equal(x, y), 0.5, astype(logical_or(greater(x, y), isnan(x)), x.dtype))


def _weight(x: Value, y: Value) -> Value:
    """``exp(x) / (exp(x) + exp(y))``. Equal infinities tie."""
    gap = where(logical_and(isinf(x), equal(x, y)), 0, subtract(y, x))
    # exp never overflows here. abs is not used to see to that, for it has no slope at a tie.
    behind = greater(gap, 0)
    ratio = exp(where(behind, negative(gap), gap))
    return divide(where(behind, ratio, 1), add(ratio, 1))
