"""The circular functions and their inverses."""

import math

from dualarray.backends.cpu.vecmath.floats import Table, nearest_multiple, odd_series, polynomial, shortcut
from dualarray.ir.builder import Term
from dualarray.ir.dtypes import FLOAT64, signed_dtype

# fmt: off
#: (sin(r) / r - 1) / z in z = r**2, for |r| <= pi / 4
_SIN = Table(
    (-0.00019587639, 0.008332747, -0.16666664),
    (1.5917988979397435e-10, -2.5051129896450185e-08, 2.7557316093198404e-06, -0.00019841269836740532,
     0.008333333333330936, -0.16666666666666666),
)
#: (cos(r) - 1 + z / 2) / z**2, likewise
_COS = Table(
    (2.454769e-05, -0.0013888301, 0.041666664),
    (-1.138254464534925e-11, 2.087614504941318e-09, -2.755731726587808e-07, 2.48015872987544e-05,
     -0.0013888888888887389, 0.041666666666666664),
)
#: (asin(r) / r - 1) / z, for |r| <= 1 / 2
_ASIN = Table(
    (0.038085025, 0.026554542, 0.04500138, 0.07498855, 0.16666673),
    (0.028757851367421566, -0.014851887071247204, 0.01740087944269402, 0.005457506718640358,
     0.01032281435018578, 0.011479177415184906, 0.013971212973552933, 0.017352392720869973,
     0.02237217294214989, 0.030381944138531247, 0.04464285714635543, 0.07499999999998433,
     0.16666666666666669),
)
#: (atan(r) / r - 1) / z, likewise
_ATAN = Table(
    (0.04225686, -0.08235506, 0.110068806, -0.142798, 0.19999875, -0.33333334),
    (-0.009215792047089858, 0.025006503566489507, -0.03806653672057366, 0.04628024868570153,
     -0.05240099507994713, 0.05879578429582425, -0.06666435677235948, 0.07692294712540285,
     -0.09090908620322523, 0.11111111100917376, -0.14285714285599188, 0.19999999999999488,
     -0.3333333333333333),
)
#: pi / 2 in float64 parts, of which all but the last have 32 bits
_HALF_PI = Table(
    (1.5707963267341256, 6.077100506506192e-11),
    (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32),
)
# fmt: on

#: Up to here the quadrant number has 21 bits, so its products with the parts of pi / 2 are exact.
_LARGEST_ANGLE = 2.0**21


def _reduced(x: Term) -> tuple[Term, Term, Term]:
    """(n, sin(r), cos(r)) with x = n pi / 2 + r."""
    wide = x.cast(FLOAT64)
    whole, quadrant = nearest_multiple(wide, math.pi / 2)
    for part in _HALF_PI.of(x):
        wide = whole.apply("muladd", -part, wide)
    r = wide.cast(x.dtype)
    z = r * r
    sine = odd_series(r, z, _SIN).apply("copysign", r)
    return quadrant.cast(signed_dtype(x.dtype)), sine, polynomial(z, (*_COS.of(x), -0.5, 1))


def _patched(name: str, x: Term, estimate: Term) -> Term:
    large = abs(x) > _LARGEST_ANGLE
    return shortcut(~large, estimate, x.builder.emit("patch", x.dtype, large, x, estimate, attr=name))


def _sine(quadrant: Term, sine: Term, cosine: Term) -> Term:
    value = (quadrant & 1).eq(0).select(sine, cosine)
    return (quadrant & 2).eq(0).select(value, -value)


def sin(x: Term) -> Term:
    return _patched("sin", x, _sine(*_reduced(x)))


def cos(x: Term) -> Term:
    quadrant, sine, cosine = _reduced(x)
    return _patched("cos", x, _sine(quadrant + 1, sine, cosine))


def tan(x: Term) -> Term:
    quadrant, sine, cosine = _reduced(x)
    even = (quadrant & 1).eq(0)
    return _patched("tan", x, even.select(sine, -cosine) / even.select(cosine, sine))


def _arc(x: Term) -> tuple[Term, Term]:
    """Whether |x| <= 1 / 2; if so asin|x|, and otherwise acos|x| / 2."""
    size = abs(x)
    central = size <= 0.5
    z = central.select(x * x, (1 - size) * 0.5)
    return central, odd_series(central.select(size, z.apply("sqrt")), z, _ASIN)


def asin(x: Term) -> Term:
    central, angle = _arc(x)
    return central.select(angle, angle.apply("muladd", -2, math.pi / 2)).apply("copysign", x)


def acos(x: Term) -> Term:
    central, angle = _arc(x)
    outer = (x < 0).select(angle.apply("muladd", -2, math.pi), angle * 2)
    return central.select(math.pi / 2 - angle.apply("copysign", x), outer)


def atan2(y: Term, x: Term) -> Term:
    steep = abs(y) > abs(x)
    lesser, greater = steep.select(abs(x), abs(y)), steep.select(abs(y), abs(x))
    # Near the diagonal the angle is measured from there. The difference is exact, and halves cannot overflow.
    tie = lesser.eq(greater)
    diagonal = (lesser + lesser > greater) | (tie & (greater > 0))
    factor = (greater > 1).select(x.like(0.5), 1)
    rise = diagonal.select((lesser - greater) * factor, lesser)
    r = tie.select(0, rise / diagonal.select(lesser.apply("muladd", factor, greater * factor), greater))
    angle = odd_series(r, r * r, _ATAN) + diagonal.select(x.like(math.pi / 4), 0)
    angle = steep.select(math.pi / 2 - angle, angle)
    return (x.bitcast(signed_dtype(x.dtype)) < 0).select(math.pi - angle, angle).apply("copysign", y)


def atan(x: Term) -> Term:
    return atan2(x, x.like(1))
