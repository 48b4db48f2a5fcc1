"""The exponential, and the functions that are made from it."""

import math

from dualarray.backends.cpu.vecmath.floats import (
    LN2,
    Table,
    at_least,
    at_most,
    bias,
    is_tiny,
    mantissa,
    nearest_multiple,
    polynomial,
    power_of_two,
    shortcut,
)
from dualarray.ir.builder import Term

# fmt: off
#: (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2
EXP = Table(
    (0.001392625, 0.008363233, 0.041666552, 0.16666576, 0.5),
    (2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06, 2.4801521057868204e-05,
     0.00019841269863171557, 0.0013888888917367081, 0.008333333333330039, 0.041666666666623824,
     0.16666666666666669, 0.5000000000000001),
)
#: erf(x) / x - 1 in x**2, for |x| <= 1
_ERF = Table(
    (7.875875e-05, -0.00080168643, 0.0051890872, -0.026854211, 0.11283594, -0.37612626, 0.12837917),
    (-7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07, 1.6447424703317362e-06,
     -1.492473690741966e-05, 0.00012055294904839707, -0.0008548325975389692, 0.0052239776071164225,
     -0.02686617064323777, 0.11283791670945006, -0.37612638903183543, 0.12837916709551256),
)
#: erfc(x) exp(x**2) in (x - 2) / (x + 2), for 1 <= x <= 6
_ERFC = Table(
    (-0.0013484752, 0.006843287, 0.0038249968, -0.07897179, 0.24165393, -0.42718592, 0.2553957),
    (3.917059299925389e-06, 1.820143195975009e-06, -1.4067532694582058e-05, -2.7647305443610053e-05,
     2.754312818566672e-05, 0.00017436697232946864, 4.3554202452705896e-05, -0.0009819773208131022,
     -0.0008471431980760424, 0.006997461747753573, 0.00373289240349224, -0.07897858101585253,
     0.24165819424246987, -0.4271858474139579, 0.25539567631050575),
)
# fmt: on

_LN2 = math.log(2)


def _reduced_expm1(r: Term) -> Term:
    return (r * r).apply("muladd", polynomial(r, EXP.of(r)), r)


def _exp_parts(x: Term) -> tuple[Term, Term]:
    """(k, p) with exp(x) = 2**k (1 + p)."""
    (high, low), (whole, k) = LN2.of(x), nearest_multiple(x, _LN2)
    return k, _reduced_expm1(whole.apply("muladd", -low, whole.apply("muladd", -high, x)))


def limited(x: Term, unit: float) -> tuple[Term, Term]:
    """Whether 2**(x / unit) rounds to zero, and x within the range that `scaled` allows.

    Products that underflow are slow, so where the result vanishes x is taken to be 0.
    """
    limit = (bias(x) + mantissa(x) + 2) * unit
    vanishes = x < -limit
    return vanishes, vanishes.select(0, at_most(x, limit))


def scaled(x: Term, k: Term, vanishes: Term) -> Term:
    """x 2**k. Two factors reach both infinity and the subnormals."""
    half = k >> 1
    return x * power_of_two(half, x) * vanishes.select(0, power_of_two(k - half, x))


def exp(x: Term) -> Term:
    k, p = _exp_parts(x)
    vanishes, within = limited(x, _LN2)
    # Underflow is common, so the quick way allows for it: it adds k to the exponent of a raised 1 + p.
    lift = mantissa(x) + 4
    raised = (p.apply("muladd", 2.0**lift, 2.0**lift).bitcast(k.dtype) + (k << mantissa(x))).bitcast(x.dtype)
    quick = vanishes.select(0, raised) * 2.0**-lift
    k, p = _exp_parts(within)
    return shortcut(x < (bias(x) - lift - 1) * _LN2, quick, scaled(p + 1, k, vanishes))


def exp2(x: Term) -> Term:
    vanishes, x = limited(x, 1)
    whole, k = nearest_multiple(x, 1)
    return scaled(_reduced_expm1((x - whole) * _LN2) + 1, k, vanishes)


def expm1(x: Term) -> Term:
    k, p = _exp_parts(at_most(at_least(x, -(mantissa(x) + 3) * _LN2), (bias(x) + 1.25) * _LN2))
    # Half of 2**k stays finite right up to where the result overflows.
    half = power_of_two(k - 1, x)
    return is_tiny(x).select(x, p.apply("muladd", half, half - 0.5) * 2)


def _quarters(x: Term) -> tuple[Term, Term]:
    """(e - 1) / 4 and e / 4 with e = exp|x|, which are finite for as long as cosh(x) is."""
    k, p = _exp_parts(at_most(abs(x), (bias(x) + 2.25) * _LN2))
    quarter = power_of_two(k - 2, x)
    return p.apply("muladd", quarter, quarter - 0.25), p.apply("muladd", quarter, quarter)


def sinh(x: Term) -> Term:
    """((e - 1) + (e - 1) / e) / 2, in which nothing cancels."""
    less_one, whole = _quarters(x)
    return is_tiny(x).select(x, (less_one / whole).apply("muladd", 0.5, less_one * 2).apply("copysign", x))


def cosh(x: Term) -> Term:
    _, whole = _quarters(x)
    return whole.apply("muladd", 2, 0.125 / whole)


def _tanh_parts(x: Term) -> tuple[Term, Term, Term, Term]:
    """(e - 1, e, 1 / (1 + e), c) with exp(-2|x|) = c e / 4. Only where e is negligible is c not 4."""
    limit = (bias(x) + mantissa(x) + 4) * _LN2
    exponent = abs(x) * -2
    k, p = _exp_parts(at_least(exponent, -limit))
    first = k.apply("max", -bias(x) // 3)
    rest = (exponent < -limit).select(0, power_of_two(k - first, x))
    moderate, (quick_k, quick_p) = abs(x) < bias(x) // 3 * _LN2 / 2, _exp_parts(exponent)
    p, power = shortcut(moderate, quick_p, p), power_of_two(shortcut(moderate, quick_k, first), x)
    e = p.apply("muladd", power, power)
    return p.apply("muladd", power, power - 1), e, 1 / (1 + e), shortcut(moderate, x.like(4), 4 * rest)


def tanh(x: Term) -> Term:
    less_one, _, inverse, _ = _tanh_parts(x)
    return (less_one * inverse).apply("copysign", x)


def sech2(x: Term) -> Term:
    _, e, inverse, rest = _tanh_parts(x)
    share = e * inverse  # 4 e / (1 + e)**2 written with this does not double its rounding errors
    return share.apply("muladd", -share, share) * rest


def erf(x: Term) -> Term:
    size = at_most(abs(x), 6)
    square = size * size
    central = size.apply("muladd", polynomial(square, _ERF.of(x)), size)
    k, p = _exp_parts(-square)
    tail = (p + 1) * power_of_two(k, x) * polynomial((size - 2) / (size + 2), _ERFC.of(x))
    return (size < 1).select(central, 1 - tail).apply("copysign", x)
