"""Powers and roots."""

import math

from dualarray.backends.cpu.vecmath.exponentials import EXP, limited, scaled
from dualarray.backends.cpu.vecmath.floats import (
    at_least,
    at_most,
    bias,
    leading,
    mantissa,
    nearest_multiple,
    polynomial,
    power_of_two,
)
from dualarray.backends.cpu.vecmath.logarithms import decomposed
from dualarray.ir.builder import Term
from dualarray.ir.dtypes import FLOAT32, FLOAT64

# fmt: off
#: (2 atanh(s) / s - 2) / z in z = s**2, for |s| <= 0.172, to the 35 bits that a float32 power needs
_SHORT_LOG = (0.23331614471843498, 0.28550778633191964, 0.4000012221181065, 0.6666666655404201)
#: (3 atanh(s) / s - 3 - z) / z**2, likewise, in full
_LOG_TAIL = (0.17586490591270185, 0.1755918969684509, 0.20002213198218508, 0.2307689233051077,
             0.2727272750414977, 0.3333333333247915, 0.4285714285714406, 0.6)
#: 3 ln(2) / 2 in two parts, of which the first has 40 bits
_UNIT = (1.039720770839267, 6.509030338887058e-13)
#: cbrt(m) for m within a factor sqrt(2) of 1, to 16 bits
_CBRT = (-0.036000192, 0.20934606, -0.5237667, 0.89673924, 0.4536885)
# fmt: on


def _single_power(x: Term, y: Term) -> Term:
    """x**y in float32, for finite positive x. float64 has the digits that y log(x) needs."""
    k, m = (each.cast(FLOAT64) for each in decomposed(x))
    s = (m - 1) / (m + 1)
    logarithm = s.apply("muladd", polynomial(s * s, (*_SHORT_LOG, 2)), k * math.log(2))
    exponent = at_most(at_least(y.cast(FLOAT64) * logarithm, -110), 110)
    whole, n = nearest_multiple(exponent, math.log(2))
    r = whole.apply("muladd", -math.log(2), exponent)
    return (polynomial(r, (*EXP.single, 1, 1)) * power_of_two(n, r)).cast(FLOAT32)


def _long_logarithm(x: Term) -> tuple[Term, Term]:
    """3 log(x) / 2 to about 63 bits, as a part of 26 bits and the rest.

    With s = (m - 1) / (m + 1) it is k unit + 3 s + s**3 + O(s**5). The factor 3 / 2 makes those coefficients
    whole, so that the leading 17 bits of s go through them without rounding.
    """
    k, m = decomposed(x)
    f, inverse = m - 1, 1 / (m + 1)
    high, f_high = leading(f * inverse, 17), leading(f, 36)
    low = ((f - 2 * high) - high * f_high - high * (f - f_high)) * inverse
    s = high + low
    z, square = s * s, high * high
    tail = (z * z * s).apply("muladd", polynomial(z, _LOG_TAIL), k * _UNIT[1])
    rest = low.apply("muladd", s.apply("muladd", s + high, square + 3), tail)
    whole, linear, cubic = k * _UNIT[0], 3 * high, square * high
    head = leading(whole + linear + cubic + rest, 26)
    return head, (whole - head) + linear + cubic + rest


def _double_power(x: Term, y: Term) -> Term:
    """x**y in float64, for finite positive x."""
    head, rest = _long_logarithm(x)
    y_high = leading(y, 26)
    exact = y_high * head
    vanishes, high = limited(exact, _UNIT[0])
    low = high.eq(exact).select((y - y_high).apply("muladd", head, y * rest), 0)
    whole, n = nearest_multiple(high, _UNIT[0])
    high, low = whole.apply("muladd", -_UNIT[0], high), whole.apply("muladd", -_UNIT[1], low)
    # What rounding takes from 1 + r is put back, so that powers which a float can hold come out exact.
    r = (high + low) * (2 / 3)
    first = 1 + r
    kept = first - 1
    lost = ((high - kept) - 0.5 * kept + low) * (2 / 3)
    return scaled(first + (r * r).apply("muladd", polynomial(r, EXP.double), lost), n, vanishes)


def pow(x: Term, y: Term) -> Term:
    size = abs(x)
    # Beyond this every base but 1 overflows or vanishes, and the exponent is even, as infinity counts.
    y = at_most(at_least(y, -(2.0**70)), 2.0**70)
    ordinary = (_single_power if x.dtype == FLOAT32 else _double_power)(size, y)
    extreme = (size > 1).eq(y > 0).select(x.like(math.inf), 0)
    finite = (size > 0) & (size < math.inf)
    value = finite.select(ordinary, extreme)
    whole = y.apply("rint").eq(y)
    value = (whole & (y * 0.5).apply("rint").ne(y * 0.5)).select(value.apply("copysign", x), value)
    undefined = x.ne(x) | y.ne(y) | (finite & (x < 0) & ~whole)
    return (x.eq(1) | y.eq(0)).select(1, undefined.select(math.nan, value))


def cbrt(x: Term) -> Term:
    k, m = decomposed(abs(x))
    thirds, n = nearest_multiple(k, 3)
    left = thirds.apply("muladd", -3, k)

    def by_left(up: float) -> Term:
        return (left > 0).select(up, (left < 0).select(1 / up, x.like(1)))

    root, cube = polynomial(m, _CBRT) * by_left(2 ** (1 / 3)), m * by_left(2)
    # Cut to a third of the bits, the estimate has an exact cube. The binomial series corrects it.
    root = leading(root, (mantissa(x) + 1) // 3)
    near = root * root * root
    ratio = (cube - near) / near
    root = (root * ratio).apply("muladd", polynomial(ratio, (-10 / 243, 5 / 81, -1 / 9, 1 / 3)), root)
    return (x.eq(0) | ~(abs(x) < math.inf)).select(x, (root * power_of_two(n, x)).apply("copysign", x))


def hypot(x: Term, y: Term) -> Term:
    greater, bound = abs(x).apply("max", abs(y)), 2.0 ** (2 * bias(x) // 5)

    def rescaling(down: float) -> Term:
        return (greater > bound).select(down, (greater < 1 / bound).select(1 / down, x.like(1)))

    # Scaled so, the square of the greater is a normal number.
    a, b = x * rescaling(bound**-2), y * rescaling(bound**-2)
    norm = a.apply("muladd", a, b * b).apply("sqrt") * rescaling(bound**2)
    return (abs(x).eq(math.inf) | abs(y).eq(math.inf)).select(math.inf, norm)
