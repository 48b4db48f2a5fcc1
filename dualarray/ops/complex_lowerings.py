"""Functions of complex numbers, in kernel instructions on their real parts.

Arithmetic follows NumPy's formulas, so that both overflow at the same operands. The other functions are
accurate relative to the modulus of the result, overflow only where that does, take the side of a branch cut
from the sign of a zero, and have the special cases of the Array API standard. Throughout, z = a + ib.
"""

import math

import numpy as np

from dualarray.ir.builder import Pair, Term
from dualarray.ops.lowerings import isfinite, isinf, repeated_product

_LN2 = math.log(2)

#: NumPy multiplies out whole exponents below this, which keeps ``1j ** 2`` exact.
_MAX_FACTORS = 100


def _signed(magnitude: Term | float, sign: Term) -> Term:
    return sign.like(magnitude).apply("copysign", sign)


def _swapped(z: Term) -> Pair:
    return Pair(*z.parts[::-1])


def _stretched(z: Pair, factor: Term | float) -> Pair:
    return Pair(z.real * factor, z.imag * factor)


def _times_i(z: Pair) -> Pair:
    return Pair(-z.imag, z.real)


# Arithmetic


def conjugate(z: Pair) -> Pair:
    return Pair(z.real, -z.imag)


def absolute(z: Pair) -> Term:
    return z.real.apply("hypot", z.imag)


def _slope_of(z: Pair) -> tuple[Term, Term, Term]:
    """Whether a is the greater part, the lesser over the greater, and |z|**2 over the greater."""
    a, b = z.parts
    flat = abs(a) >= abs(b)
    greater, lesser = flat.select(a, b), flat.select(b, a)
    ratio = lesser / greater
    return flat, ratio, greater + lesser * ratio


def divide(z: Pair, divisor: Pair) -> Term:
    """Smith's method, which squares nothing."""
    a, b = z.parts
    flat, ratio, norm = _slope_of(divisor)
    top = flat.select(Pair(a + b * ratio, b - a * ratio), Pair(a * ratio + b, b * ratio - a))
    factor = divisor.eq(0).select(math.inf, 1 / norm)
    return Pair(*(part * factor for part in divisor.eq(0).select(z, top).parts))


def reciprocal(z: Pair) -> Term:
    flat, ratio, norm = _slope_of(z)
    return Pair(flat.select(1, ratio) / norm, -flat.select(ratio, 1) / norm)


def whole_power(z: Pair, exponent: int) -> Term:
    """``z ** exponent`` for an exponent that is not zero."""
    product = repeated_product(z, abs(exponent))
    return _power_of_zero(z, z.real.like(exponent), product if exponent > 0 else _one_over(product))


def _one_over(z: Term) -> Term:
    return divide(Pair(*z.like(1).parts), Pair(*z.parts))


def _power_of_zero(z: Pair, exponent: Term, otherwise: Term) -> Term:
    nothing = (exponent > 0).select(z.like(0), z.like(complex(math.nan, math.nan)))
    return z.eq(0).select(nothing, otherwise)


def power(z: Pair, exponent: Pair) -> Term:
    count = abs(exponent.real)
    whole = exponent.imag.eq(0) & (count < _MAX_FACTORS) & count.eq(count.apply("rint"))
    bits = whole.select(count, 0).cast(np.dtype("int32"))
    product: Term = z.like(1)
    square: Term = z
    for bit in range(_MAX_FACTORS.bit_length()):
        # The first factor is taken as it is: one times an infinity would give a NaN.
        more = (bits & ((1 << bit) - 1)).eq(0).select(square, product * square)
        product, square = (bits & (1 << bit)).eq(0).select(product, more), square * square
    product = (exponent.real < 0).select(_one_over(product), product)
    general = exp(Pair(*(exponent * log(z)).parts))
    return exponent.eq(0).select(1, _power_of_zero(z, exponent.real, whole.select(product, general)))


# Roots and logarithms


def _in_range(z: Pair) -> tuple[Pair, Term]:
    """(z c**2, c), where the power of two c keeps the modulus from overflow and from the subnormals."""
    info, size = np.finfo(z.real.dtype), abs(z.real).apply("max", abs(z.imag))
    root = (size < 4 * float(info.tiny)).select(size.like(2.0**info.nmant), 1)
    root = (size > float(info.max) / 4).select(0.5, root)
    return _stretched(z, root * root), root


def sqrt(z: Pair) -> Pair:
    a, b = z.parts
    scaled, root = _in_range(z)
    greater = isinf(b).select(math.inf, ((abs(scaled.real) + absolute(scaled)) * 0.5).apply("sqrt") / root)
    lesser = isinf(b).select(math.inf, z.eq(0).select(0, abs(b) / (greater + greater)))
    return Pair((a < 0).select(lesser, greater), _signed((a < 0).select(greater, lesser), b))


def _log_modulus(z: Pair, excess: Term) -> Term:
    """log|z|, given |a| - 1, which may have more digits than a."""
    a, b = map(abs, z.parts)
    scaled, root = _in_range(z)
    modulus = absolute(scaled)
    shift = (root > 1).select(
        a.like(-2 * np.finfo(a.dtype).nmant * _LN2), (root < 1).select(a.like(2 * _LN2), 0)
    )
    excess, lesser = (a < b).select(b - 1, excess), (a < b).select(a, b)
    near_one = (excess * (excess + 2) + lesser * lesser).apply("log1p") * 0.5
    return (abs(modulus - 1) < 0.3).select(near_one, modulus.apply("log") + shift)


def log(z: Pair) -> Pair:
    return Pair(_log_modulus(z, abs(z.real) - 1), z.imag.apply("atan2", z.real))


def log1p(z: Pair) -> Term:
    a, b = z.parts
    return Pair(_log_modulus(Pair(a + 1, b), (a < -1).select(-2 - a, a)), b.apply("atan2", a + 1))


def log2(z: Pair) -> Term:
    return _stretched(log(z), 1 / _LN2)


def log10(z: Pair) -> Term:
    return _stretched(log(z), 1 / math.log(10))


# Exponentials


def _spiral(z: Pair, along: str, across: str) -> Pair:
    """f(a) cos(b) + i g(a) sin(b), for the functions of these names, which grow like exp(|a|) or exp(a).

    A small sine can bring back what has overflowed, so up to two factors exp(step) are applied apart.
    """
    a, b = z.parts
    limit = math.floor(math.log(np.finfo(a.dtype).max))
    step = limit - 20  # leaves enough of a for sinh and cosh to be exponentials still
    cosine, sine, rest = b.apply("cos"), b.apply("sin"), a
    for _ in range(2):
        large = (rest if along == "exp" else abs(rest)) > limit
        factor = large.select(a.like(math.exp(step)), 1)
        cosine, sine, rest = cosine * factor, sine * factor, large.select(rest - _signed(step, a), rest)
    f, g = rest.apply(along), rest.apply(across)
    # A zero factor wins over NaN and infinity, and an infinite radius with no angle is on the real axis.
    real = (~isfinite(b) & (f.eq(0) | isinf(f)) & (a.eq(0) | isinf(a))).select(f, f * cosine)
    imag = (~isfinite(b) & g.eq(0) & (a.eq(0) | isinf(a))).select(g * _signed(1, b), g * sine)
    return Pair(real, b.eq(0).select(b * _signed(1, a) if across == "sinh" else b, imag))


def exp(z: Pair) -> Pair:
    return _spiral(z, "exp", "exp")


def exp2(z: Pair) -> Term:
    return exp(_stretched(z, _LN2))


def expm1(z: Pair) -> Term:
    (a, b), whole = z.parts, exp(z)
    half_sine = (b * 0.5).apply("sin")
    near_zero = a.apply("expm1") * b.apply("cos") - 2 * half_sine * half_sine + 0
    return Pair((abs(a) < 1).select(near_zero, whole.real - 1), whole.imag)


def sinh(z: Pair) -> Term:
    return _spiral(z, "sinh", "cosh")


def cosh(z: Pair) -> Term:
    return _spiral(z, "cosh", "sinh")


def tanh(z: Pair) -> Term:
    """(t + i s sin(b) cos(b)) / (t**2 + s cos(b)**2) with t = tanh(a) and s = sech(a)**2, all bounded."""
    a, b = z.parts
    t, s, cosine = a.apply("tanh"), a.apply("sech2"), b.apply("cos")
    norm = t * t + s * cosine * cosine
    on_axis = isinf(a) | b.eq(0)
    imag = on_axis.select(_signed(0, b), s * (b.apply("sin") * cosine / norm))
    return Pair((on_axis | a.eq(0)).select(t, t / norm), imag)


def sech2(z: Pair) -> Term:
    """``1 / cosh(z)**2``, from cosh(z) = cosh(a) (cos(b) + i tanh(a) sin(b))."""
    a, b = z.parts
    turn = reciprocal(Pair(b.apply("cos"), a.apply("tanh") * b.apply("sin")))
    return _stretched(Pair(*(turn * turn).parts), a.apply("sech2"))


def sin(z: Pair) -> Term:
    return _swapped(sinh(_swapped(z)))


def cos(z: Pair) -> Term:
    return cosh(_times_i(z))


def tan(z: Pair) -> Term:
    return _swapped(tanh(_swapped(z)))


# Inverse functions


def _is_far(z: Pair) -> Term:
    """Whether 1 is negligible beside z. An infinite part decides, even beside a NaN."""
    limit = 1 / float(np.finfo(z.real.dtype).eps)
    return (abs(z.real) > limit) | (abs(z.imag) > limit)


def _arc(z: Pair) -> tuple[Term, Term, Term]:
    """(Re asin z, Re acos z, |Im| of both), from sqrt(1 - z) and sqrt(1 + z), in which nothing cancels."""
    a, b, far = z.real, abs(z.imag), _is_far(z)
    (p, q), (r, s) = sqrt(Pair(1 - a, b)).parts, sqrt(Pair(1 + a, b)).parts
    sine = a.apply("atan2", far.select(b, p * r + q * s))
    cosine = far.select(b, p).apply("atan2", far.select(a, r)) * far.select(a.like(1), 2)
    height = far.select(absolute(_stretched(z, 0.5)).apply("log") + 2 * _LN2, (p * s + q * r).apply("asinh"))
    return a.eq(0).select(a, sine), a.eq(0).select(math.pi / 2, cosine), height


def asin(z: Pair) -> Term:
    angle, _, height = _arc(z)
    return Pair(angle, _signed(height, z.imag))


def acos(z: Pair) -> Term:
    _, angle, height = _arc(z)
    return Pair(angle, _signed(height, -z.imag))


def asinh(z: Pair) -> Term:
    return _swapped(asin(_swapped(z)))


def acosh(z: Pair) -> Term:
    _, angle, height = _arc(z)
    return Pair(height, _signed(angle, z.imag))


def atanh(z: Pair) -> Term:
    a, b = map(abs, z.parts)
    gap, half_modulus = 1 - a, absolute(_stretched(z, 0.5))
    real = (4 * a / (gap * gap + b * b)).apply("log1p") * 0.25
    # Beside the pole b**2 may underflow. Far from it the function is 1 / z + i pi / 2.
    real = (gap.eq(0) & (b < float(np.finfo(a.dtype).eps))).select((_LN2 - b.apply("log")) * 0.5, real)
    real = _is_far(z).select(a / half_modulus * 0.25 / half_modulus, real)
    imag = isinf(b).select(math.pi / 2, b.apply("atan2", (gap * (1 + a) - b * b) * 0.5) * 0.5)
    return Pair(_signed((a.eq(0) | isinf(z)).select(0, real), z.real), _signed(imag, z.imag))


def atan(z: Pair) -> Term:
    return _swapped(atanh(_swapped(z)))
