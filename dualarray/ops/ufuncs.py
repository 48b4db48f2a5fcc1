"""The elementwise primitives: name, kernel instructions, and one partial per operand.

`broadcast.Elementwise` and `broadcast.Partial` explain the entries. Partials are written to keep their digits:
they avoid differences that cancel and squares that overflow.
"""

import math
from collections.abc import Sequence
from typing import Any

from dualarray.core import nans
from dualarray.core.values import Constant, Value, constant
from dualarray.ir.builder import Pair
from dualarray.ir.dtypes import complex_dtype, real_dtype
from dualarray.ops import complex_lowerings as cx
from dualarray.ops import corrections, lowerings, unfused_lowerings
from dualarray.ops.broadcast import ALL_KINDS, Elementwise, astype, predicate, times_partial
from dualarray.ops.kinks import Kinked, Square
from dualarray.ops.powers import Power

Op = Elementwise


class _Sign(Elementwise):
    def bind(self, inputs: Sequence[Any], params: Any = None) -> Value:
        """The sign of a complex number has a derivative, and no partial can state it: it is not holomorphic."""
        return _complex_sign(inputs[0]) if inputs[0].dtype.kind == "c" else super().bind(inputs, params)


# Arithmetic

add: Op = Op("add", lowerings.add, lambda t: t, lambda t: t, kinds=ALL_KINDS)
subtract: Op = Op("subtract", "sub", lambda t: t, lambda t: negative(t), kinds=ALL_KINDS)
multiply: Op = Op("multiply", lowerings.multiply, lambda y: y, lambda x: x, kinds=ALL_KINDS)
divide: Op = Op(
    "divide",
    "div",
    lambda y: inverse(y),
    lambda t, y, out: times_partial(times_partial(t, inverse(y)), negative(out)),
    on_complex=cx.divide,
)
negative: Op = Op("negative", "neg", lambda t: negative(t), kinds=ALL_KINDS)
positive: Op = Op("positive", lowerings.same, lambda t: t, kinds=ALL_KINDS)
square: Op = Square("square", lambda x: x * x, lambda x: add(x, x), kinds=ALL_KINDS)
reciprocal: Op = Op(
    "reciprocal",
    lowerings.reciprocal,
    lambda t, out: times_partial(times_partial(t, out), negative(out)),
    on_complex=cx.reciprocal,
)
sqrt: Op = Kinked("sqrt", "sqrt", lambda out: divide(0.5, out), on_complex=cx.sqrt)
cbrt: Op = Op("cbrt", "cbrt", lambda out: divide(1 / 3, square(out)))
power: Op = Power(
    "power",
    lowerings.power,
    lambda x, y: times_partial(power(x, _less_one(y)), y),
    lambda x, out: times_partial(out, log(x)),
    corrected={"f": corrections.power},
    on_complex=cx.power,
)
hypot: Op = Op("hypot", "hypot", lambda x, y, out: cosine(x, y, out), lambda x, y, out: cosine(y, x, out))
#: ``x / z`` for ``z = hypot(x, y)``, and 0 at the origin. The quotient rule would cancel where y is small.
cosine: Op = Op(
    "cosine",
    lambda x, y, z: abs(x).eq(math.inf).select(x.like(1).apply("copysign", x), x / z.eq(0).select(1, z)),
    lambda x, y, z: times_partial(cosine(y, x, z), _ratio(cosine(y, x, z), z)),
    lambda x, y, z, out: negative(times_partial(out, _ratio(cosine(y, x, z), z))),
    None,
    kinds="f",
    evaluate=unfused_lowerings.cosine,
)
floor_divide: Op = Op("floor_divide", lowerings.floor_divide, corrected={"f": corrections.floor_divide})
remainder: Op = Op("remainder", lowerings.remainder, lambda t: t, lambda x, y: negative(floor_divide(x, y)))

# Signs, rounding and choice

absolute: Op = Kinked(
    "absolute", lowerings.absolute, lambda x: _absolute_partial(x), result=real_dtype, on_complex=cx.absolute
)
sign: Op = _Sign("sign", lowerings.sign)
copysign: Op = Op(
    "copysign",
    "copysign",
    lambda x, y: multiply(sign(x), copysign(1, y)),
    None,
)
nextafter: Op = Op("nextafter", "nextafter", lambda t: t, None)
floor: Op = Op("floor", lowerings.rounding("floor"))
ceil: Op = Op("ceil", lowerings.rounding("ceil"))
trunc: Op = Op("trunc", lowerings.rounding("trunc"))
rint: Op = Op("rint", "rint", kinds=ALL_KINDS)
maximum: Op = Op(
    "maximum", "max", lambda x, y: _weight_of_greater(x, y), lambda x, y: _weight_of_greater(y, x)
)
minimum: Op = Op(
    "minimum", "min", lambda x, y: _weight_of_greater(y, x), lambda x, y: _weight_of_greater(x, y)
)
where: Op = Op(
    "where",
    lambda x, y, z: x.select(y, z),
    None,
    lambda t, x: where(x, t, 0),
    lambda t, x: where(x, 0, t),
    kinds=ALL_KINDS,
)

#: ``y * y``, where y is that function of x. See `kinks`.
square_of_absolute, square_of_sqrt = (
    Op(
        name,
        lambda x, y: y * y,
        partial,
        None,
        kinds=ALL_KINDS,
        evaluate=lambda library, x, y: library.square(y),
    )
    for name, partial in (
        ("square_of_absolute", lambda x: conjugate(add(x, x)) if x.dtype.kind == "c" else add(x, x)),
        ("square_of_sqrt", lambda t: t),
    )
)

# Complex numbers. A tangent of a real result keeps its real part, as the engine casts it.

conjugate: Op = Op("conjugate", lowerings.same, lambda t: conjugate(t), on_complex=cx.conjugate)
imag: Op = Op(
    "imag",
    lambda x: x.like(0),
    lambda t, x: times_partial(astype(t, x.dtype), -1j) if x.dtype.kind == "c" else times_partial(t, 0),
    result=real_dtype,
    evaluate=lambda library, x: x.imag.copy(),
    on_complex=lambda z: z.imag,
)
#: ``x + 1j * y`` of two real arrays, exactly.
from_parts: Op = Op(
    "from_parts",
    Pair,
    lambda t: t,
    lambda t: _times_i(astype(t, complex_dtype(t.dtype))),
    kinds="f",
    result=complex_dtype,
    evaluate=unfused_lowerings.from_parts,
)

# Exponentials and logarithms

exp: Op = Op("exp", "exp", lambda out: out, on_complex=cx.exp)
exp2: Op = Op("exp2", "exp2", lambda out: multiply(out, math.log(2)), on_complex=cx.exp2)
expm1: Op = Op(
    "expm1",
    "expm1",
    lambda x: exp(x),
    on_complex=cx.expm1,
    corrected={"c": corrections.as_kernels_do(cx.expm1)},
)
log: Op = Op("log", "log", lambda x: inverse(x), on_complex=cx.log)
log2: Op = Op("log2", "log2", lambda x: divide(1 / math.log(2), x), on_complex=cx.log2)
log10: Op = Op("log10", "log10", lambda x: divide(1 / math.log(10), x), on_complex=cx.log10)
log1p: Op = Op(
    "log1p",
    "log1p",
    lambda x: inverse(add(x, 1)),
    on_complex=cx.log1p,
    corrected={"c": corrections.as_kernels_do(cx.log1p)},
)
logaddexp: Op = Op("logaddexp", lowerings.logaddexp, lambda x, y: _weight(x, y), lambda x, y: _weight(y, x))

# Circular and hyperbolic functions

sin: Op = Op("sin", "sin", lambda x: cos(x), on_complex=cx.sin)
cos: Op = Op("cos", "cos", lambda x: negative(sin(x)), on_complex=cx.cos)
tan: Op = Op(
    "tan",
    "tan",
    lambda x, out: sech2(_times_i(x)) if x.dtype.kind == "c" else add(square(out), 1),
    on_complex=cx.tan,
    corrected={"c": corrections.where_not_finite("tan", cx.tan)},
)
arcsin: Op = Op("arcsin", "asin", lambda x: inverse(_root_of_one_less_square(x)), on_complex=cx.asin)
arccos: Op = Op("arccos", "acos", lambda x: divide(-1, _root_of_one_less_square(x)), on_complex=cx.acos)
arctan: Op = Op(
    "arctan",
    "atan",
    lambda x: _atanh_partial(_times_i(x)) if x.dtype.kind == "c" else inverse(add(square(x), 1)),
    on_complex=cx.atan,
)
arctan2: Op = Op(
    "arctan2",
    "atan2",
    lambda x, y: _over_squared_norm(y, x),
    lambda x, y: negative(_over_squared_norm(x, y)),
)
sinh: Op = Op("sinh", "sinh", lambda x: cosh(x), on_complex=cx.sinh)
cosh: Op = Op("cosh", "cosh", lambda x: sinh(x), on_complex=cx.cosh)
tanh: Op = Op(
    "tanh",
    "tanh",
    lambda x: sech2(x),
    on_complex=cx.tanh,
    corrected={"c": corrections.where_not_finite("tanh", cx.tanh)},
)
arcsinh: Op = Op(
    "arcsinh",
    "asinh",
    lambda x: inverse(_root_of_one_less_square(_times_i(x)) if x.dtype.kind == "c" else hypot(x, 1)),
    on_complex=cx.asinh,
)
arccosh: Op = Op(
    "arccosh",
    "acosh",
    lambda x: inverse(multiply(sqrt(_shifted(x, -1)), sqrt(_shifted(x, 1)))),
    on_complex=cx.acosh,
    corrected={"c": corrections.where_not_finite("arccosh", cx.acosh)},
)
arctanh: Op = Op("arctanh", "atanh", lambda x: _atanh_partial(x), on_complex=cx.atanh)

#: The partial of tanh. ``1 - tanh(x)**2`` would lose every digit in the tails.
sech2: Op = Op(
    "sech2",
    "sech2",
    lambda x, out: multiply(multiply(out, -2), tanh(x)),
    evaluate=unfused_lowerings.real_sech2,
    on_complex=cx.sech2,
    corrected={"c": corrections.as_kernels_do(cx.sech2)},
)

# Comparisons, logic and bits

equal = predicate("equal", lowerings.comparison(lambda x, y: x.eq(y)), kinds=ALL_KINDS)
not_equal = predicate("not_equal", lowerings.comparison(lambda x, y: x.ne(y)), kinds=ALL_KINDS)
less = predicate("less", lowerings.comparison(lambda x, y: x < y))
less_equal = predicate("less_equal", lowerings.comparison(lambda x, y: x <= y))
greater = predicate("greater", lowerings.comparison(lambda x, y: x > y))
greater_equal = predicate("greater_equal", lowerings.comparison(lambda x, y: x >= y))
isnan = predicate("isnan", lambda x: x.ne(x), kinds=ALL_KINDS)
isinf = predicate("isinf", lowerings.isinf, kinds=ALL_KINDS)
isfinite = predicate("isfinite", lowerings.isfinite, kinds=ALL_KINDS)
signbit = predicate("signbit", lowerings.signbit)
logical_and = predicate("logical_and", lambda x, y: lowerings.truth(x) & lowerings.truth(y), kinds=ALL_KINDS)
logical_or = predicate("logical_or", lambda x, y: lowerings.truth(x) | lowerings.truth(y), kinds=ALL_KINDS)
logical_xor = predicate("logical_xor", lambda x, y: lowerings.truth(x) ^ lowerings.truth(y), kinds=ALL_KINDS)
logical_not = predicate("logical_not", lambda x: ~lowerings.truth(x), kinds=ALL_KINDS)
bitwise_and = Op("bitwise_and", "and")
bitwise_or = Op("bitwise_or", "or")
bitwise_xor = Op("bitwise_xor", "xor")
invert = Op("invert", "not")
left_shift = Op("left_shift", lowerings.left_shift)
right_shift = Op("right_shift", lowerings.right_shift)


def conjugated(x: Value) -> Value:
    """The conjugate, which costs a real value nothing."""
    return conjugate(x) if x.dtype.kind == "c" else x


def inverse(x: Value) -> Value:
    """``1 / x``. The inverse of a constant is a constant, which `times_partial` can use without testing for zero."""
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
    return _ratio(cosine(x, y, norm), norm)


def _parts(z: Value) -> tuple[Value, Value]:
    return astype(z, real_dtype(z.dtype)), imag(z)


def _times_i(z: Value) -> Value:
    """``1j * z``. Unlike a product with 1j, it keeps infinities and the signs of zeros."""
    a, b = _parts(z)
    return from_parts(negative(b), a)


def _shifted(x: Value, number: int) -> Value:
    """``x + number``. On a branch cut, the sign of an imaginary zero says which side, and it is kept."""
    return add(x, complex(number, -0.0) if x.dtype.kind == "c" else number)


def _one_less_square(x: Value) -> Value:
    """The factors keep the digits of the value near one, but their partials cancel near zero."""
    return where(less(absolute(x), 0.5), subtract(1, square(x)), multiply(subtract(1, x), add(x, 1)))


def _root_of_one_less_square(x: Value) -> Value:
    if x.dtype.kind == "c":
        return multiply(sqrt(_shifted(negative(x), 1)), sqrt(_shifted(x, 1)))
    return sqrt(_one_less_square(x))


def _atanh_partial(x: Value) -> Value:
    return divide(inverse(subtract(1, x)), add(x, 1)) if x.dtype.kind == "c" else inverse(_one_less_square(x))


def _absolute_partial(x: Value) -> Value:
    if x.dtype.kind != "c":
        return sign(x)
    (a, b), norm = _parts(x), absolute(x)
    return from_parts(cosine(a, b, norm), negative(cosine(b, a, norm)))


def _complex_sign(z: Value) -> Value:
    """``z / abs(z)``, and 0 at 0. A single infinite part gives its axis."""
    with nans.discarded():
        # The factor keeps the modulus from overflow and from the subnormals.
        a, b = _parts(z)
        factor = where(greater(absolute(z), 1), 0.5, constant(2.0**60, a.dtype, z.device))
        a, b = multiply(a, factor), multiply(b, factor)
        norm = hypot(a, b)
        parts = [
            where(logical_and(isinf(x), isfinite(y)), sign(x), _ratio(x, norm)) for x, y in ((a, b), (b, a))
        ]
        return where(equal(norm, 0), 0, from_parts(*parts))


def _weight_of_greater(x: Value, y: Value) -> Value:
    """1 where x is the greater and 1/2 at a tie. A NaN, which wins, takes the derivative with it."""
    return where(equal(x, y), 0.5, astype(logical_or(greater(x, y), isnan(x)), x.dtype))


def _weight(x: Value, y: Value) -> Value:
    """``exp(x) / (exp(x) + exp(y))``. Equal infinities tie."""
    gap = where(logical_and(isinf(x), equal(x, y)), 0, subtract(y, x))
    # exp never overflows here. abs is not used to see to that, for it has no partial at a tie.
    behind = greater(gap, 0)
    ratio = exp(where(behind, negative(gap), gap))
    return divide(where(behind, ratio, 1), add(ratio, 1))
