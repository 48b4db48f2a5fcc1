"""Transcendental functions as straight-line kernel instructions, so that they vectorise.

Every function is within 4 ULP. They are expanded through one `Builder`, which merges equal
instructions: sin and cos of one argument share a range reduction, and tanh shares its exponential and
its division with its slope. The polynomials are Chebyshev fits, highest power first.

The expansion adds one opcode, ``patch``: given (bool, x, estimate), it is the estimate where the bool
is false, and the C function named by `attr` of x in the rare lanes where it is true.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dualarray.ir.builder import Builder, Term
from dualarray.ir.dtypes import FLOAT32, FLOAT64, signed_dtype, unsigned_dtype
from dualarray.ir.kernel import Kernel


class _Format(NamedTuple):
    mantissa: int
    bias: int
    ln2: tuple[float, float]  # the first part is short enough for exact products with any exponent
    exp: tuple[float, ...]  # (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2
    log: tuple[float, ...]  # (2 atanh(s) / s - 2) / z in z = s**2, for |s| <= 0.172
    sin: tuple[float, ...]  # (sin(r) / r - 1) / z in z = r**2, for |r| <= pi / 4
    cos: tuple[float, ...]  # (cos(r) - 1 + z / 2) / z**2, likewise
    half_pi: tuple[float, ...]  # float64 parts; all but the last have 32 bits


# fmt: off
_FORMATS = {
    FLOAT32: _Format(
        23, 127, (0.69317626953125, -2.908897130469058e-05),
        exp=(0.001392625, 0.008363233, 0.041666552, 0.16666576, 0.5),
        log=(0.29580986, 0.3998876, 0.66666687),
        sin=(-0.00019587639, 0.008332747, -0.16666664),
        cos=(2.454769e-05, -0.0013888301, 0.041666664),
        half_pi=(1.5707963267341256, 6.077100506506192e-11),
    ),
    FLOAT64: _Format(
        52, 1023, (0.6931471805601177, -1.7239444525614835e-13),
        exp=(2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06, 2.4801521057868204e-05,
             0.00019841269863171557, 0.0013888888917367081, 0.008333333333330039, 0.041666666666623824,
             0.16666666666666669, 0.5000000000000001),
        log=(0.14617807153417325, 0.15331611722055008, 0.1818289243253687, 0.22222211089379496,
             0.28571428626253836, 0.3999999999989889, 0.666666666666667),
        sin=(1.5917988979397435e-10, -2.5051129896450185e-08, 2.7557316093198404e-06,
             -0.00019841269836740532, 0.008333333333330936, -0.16666666666666666),
        cos=(-1.138254464534925e-11, 2.087614504941318e-09, -2.755731726587808e-07, 2.48015872987544e-05,
             -0.0013888888888887389, 0.041666666666666664),
        half_pi=(1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32),
    ),
}
# fmt: on

_LN2 = math.log(2)

#: Up to here the quadrant number has 21 bits, so its products with the parts of pi / 2 are exact.
_LARGEST_ANGLE = 2.0**21


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total.apply("muladd", x, coefficient)
    return total


def _nearest_multiple(x: Term, unit: float) -> tuple[Term, Term]:
    """x / unit rounded, as a float and as an integer.

    Adding 1.5 * 2**mantissa leaves the rounded quotient in the low bits, with no conversion instruction.
    """
    shifter = x.like(1.5 * 2.0 ** _FORMATS[x.dtype].mantissa)
    shifted = x.apply("muladd", 1 / unit, shifter)
    integer = signed_dtype(x.dtype)
    return shifted - shifter, shifted.bitcast(integer) - shifter.bitcast(integer)


def _power_of_two(k: Term, like: Term) -> Term:
    form = _FORMATS[like.dtype]
    return ((k + form.bias) << form.mantissa).bitcast(like.dtype)


def _at_least(x: Term, low: float) -> Term:
    return (x < low).select(low, x)


def _at_most(x: Term, high: float) -> Term:
    return (x > high).select(high, x)


def _exp_parts(x: Term) -> tuple[Term, Term]:
    """(k, p) with exp(x) = 2**k (1 + p)."""
    form = _FORMATS[x.dtype]
    whole, k = _nearest_multiple(x, _LN2)
    r = whole.apply("muladd", -form.ln2[1], whole.apply("muladd", -form.ln2[0], x))
    return k, (r * r).apply("muladd", _polynomial(r, form.exp), r)


def _exp(x: Term) -> Term:
    form = _FORMATS[x.dtype]
    limit = (form.bias + form.mantissa + 2) * _LN2
    # Far below the limit the product would underflow, which is slow; those lanes compute 0 * exp(0).
    vanishes = x < -limit
    k, p = _exp_parts(vanishes.select(0, _at_most(x, limit)))
    # 2**k in two factors reaches both infinity and the subnormals.
    half = k >> 1
    first = _power_of_two(half, x)
    return p.apply("muladd", first, first) * vanishes.select(0, _power_of_two(k - half, x))


def _expm1(x: Term) -> Term:
    form = _FORMATS[x.dtype]
    k, p = _exp_parts(_at_most(_at_least(x, -(form.mantissa + 3) * _LN2), (form.bias + 1.25) * _LN2))
    # Half of 2**k stays finite right up to where the result overflows.
    half = _power_of_two(k - 1, x)
    return (abs(x) < 2.0 ** -(form.mantissa + 2)).select(x, p.apply("muladd", half, half - 0.5) * 2)


def _tanh_parts(x: Term) -> tuple[Term, Term, Term, Term]:
    """(e - 1, e, 1 / (1 + e), c) with exp(-2|x|) = c e. Only where e is negligible beside 1 is c not 1."""
    form = _FORMATS[x.dtype]
    limit = (form.bias + form.mantissa + 4) * _LN2
    exponent = abs(x) * -2
    k, p = _exp_parts(_at_least(exponent, -limit))
    first = k.apply("max", -form.bias // 2)
    power, rest = _power_of_two(first, x), (exponent < -limit).select(0, _power_of_two(k - first, x))
    e = p.apply("muladd", power, power)
    return p.apply("muladd", power, power - 1), e, 1 / (1 + e), rest


def _tanh(x: Term) -> Term:
    less_one, _, inverse, _ = _tanh_parts(x)
    return (less_one * inverse).apply("copysign", x)


def _sech2(x: Term) -> Term:
    _, e, inverse, rest = _tanh_parts(x)
    share = e * inverse  # 4 e / (1 + e)**2 written with this does not double its rounding errors
    return share.apply("muladd", -share, share) * (4 * rest)


def _log_parts(x: Term) -> tuple[Term, Term]:
    """(k, log(m)) with x = 2**k m and m within a factor sqrt(2) of 1, for finite positive x."""
    form, integer = _FORMATS[x.dtype], signed_dtype(x.dtype)
    subnormal = x < float(np.finfo(x.dtype).tiny)
    normal = subnormal.select(x * 2.0**form.mantissa, x)
    root_half, one = x.like(math.sqrt(0.5)).bitcast(integer), x.like(1).bitcast(integer)
    bits = normal.bitcast(integer) + (one - root_half)
    f = ((bits & ((1 << form.mantissa) - 1)) + root_half).bitcast(x.dtype) - 1
    # The exponent field, placed in the low bits of 2**mantissa, is a float without a conversion.
    shifter = x.like(2.0**form.mantissa)
    field = bits.bitcast(unsigned_dtype(x.dtype)) >> form.mantissa
    biased = (field | shifter.bitcast(field.dtype)).bitcast(x.dtype) - shifter
    k = biased - subnormal.select(x.like(form.bias + form.mantissa), form.bias)
    s = f / (2 + f)
    z, half_square = s * s, 0.5 * f * f
    return k, f - (half_square - s * z.apply("muladd", _polynomial(z, form.log), half_square))


def _log_edges(x: Term, ordinary: Term) -> Term:
    return (x > 0).select((x < math.inf).select(ordinary, x), x.eq(0).select(x.like(-math.inf), math.nan))


def _log(x: Term) -> Term:
    k, rest = _log_parts(x)
    high, low = _FORMATS[x.dtype].ln2
    return _log_edges(x, k.apply("muladd", high, k.apply("muladd", low, rest)))


def _log2(x: Term) -> Term:
    k, rest = _log_parts(x)
    return _log_edges(x, rest.apply("muladd", 1 / _LN2, k))


def _log1p(x: Term) -> Term:
    # log(1 + x) = log(u) + (what rounding u lost) / u, to first order.
    u = 1 + x
    lost = (x - (u - 1)) / u
    return u.eq(1).select(x, _log(u) + (abs(lost) < 1).select(lost, 0))


def _sine(x: Term, quarter_turns: int, name: str) -> Term:
    """sin(x + quarter_turns * pi / 2)."""
    form = _FORMATS[x.dtype]
    wide = x.cast(FLOAT64)
    whole, quadrant = _nearest_multiple(wide, math.pi / 2)
    for part in form.half_pi:
        wide = whole.apply("muladd", -part, wide)
    r, quadrant = wide.cast(x.dtype), quadrant.cast(signed_dtype(x.dtype)) + quarter_turns
    z = r * r
    sine = (r * z).apply("muladd", _polynomial(z, form.sin), r).apply("copysign", r)
    cosine = _polynomial(z, (*form.cos, -0.5, 1))
    value = (quadrant & 1).eq(0).select(sine, cosine)
    value = (quadrant & 2).eq(0).select(value, -value)
    return x.builder.emit("patch", x.dtype, abs(x) > _LARGEST_ANGLE, x, value, attr=name)


_EXPANSIONS: dict[str, Callable[..., Term]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log2": _log2,
    "log1p": _log1p,
    "tanh": _tanh,
    "sech2": _sech2,
    "sin": lambda x: _sine(x, 0, "sin"),
    "cos": lambda x: _sine(x, 1, "cos"),
}


def expand(kernel: Kernel) -> Kernel:
    """The same kernel with the functions of this module written out."""
    builder = Builder()
    terms: list[Term] = []
    for op, dtype, args, attr in kernel.body:
        operands = [terms[arg] for arg in args]
        expansion = _EXPANSIONS.get(op)
        terms.append(expansion(*operands) if expansion else builder.emit(op, dtype, *operands, attr=attr))
    outputs = tuple(output._replace(value=terms[output.value].position) for output in kernel.outputs)
    return kernel._replace(body=tuple(builder.body), outputs=outputs)
