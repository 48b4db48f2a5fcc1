"""First and second derivatives against mpmath, where the textbook formulas overflow, underflow or cancel."""

import functools
import itertools
import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.checks import together

mp = mpmath.mp.clone()
mp.prec = 2400  # nothing cancels, even in 1 + 1e-600


def exp(x):
    return mp.exp(max(min(x, 10**4), -(10**4)))


UNARY = {
    "sqrt": lambda x: 1 / (2 * mp.sqrt(x)),
    "cbrt": lambda x: 1 / (3 * mp.cbrt(x * x)),
    "reciprocal": lambda x: -1 / x**2,
    "square": lambda x: 2 * x,
    "exp": exp,
    "exp2": lambda x: mp.ln2 * exp(x * mp.ln2),
    "expm1": exp,
    "log": lambda x: 1 / x,
    "log2": lambda x: 1 / (x * mp.ln2),
    "log10": lambda x: 1 / (x * mp.ln10),
    "log1p": lambda x: 1 / (1 + x),
    "sin": mp.cos,
    "cos": lambda x: -mp.sin(x),
    "tan": lambda x: mp.cos(x) ** -2,
    "arcsin": lambda x: 1 / mp.sqrt(1 - x * x),
    "arccos": lambda x: -1 / mp.sqrt(1 - x * x),
    "arctan": lambda x: 1 / (1 + x * x),
    "sinh": lambda x: (exp(x) + exp(-x)) / 2,
    "cosh": lambda x: (exp(x) - exp(-x)) / 2,
    "tanh": lambda x: 4 / (exp(x) + exp(-x)) ** 2,
    "arcsinh": lambda x: 1 / mp.sqrt(1 + x * x),
    "arccosh": lambda x: 1 / mp.sqrt(x * x - 1),
    "arctanh": lambda x: 1 / (1 - x * x),
}
BINARY = {
    "divide": (lambda x, y: 1 / y, lambda x, y: -x / y**2),
    "hypot": (lambda x, y: x / mp.hypot(x, y), lambda x, y: y / mp.hypot(x, y)),
    "arctan2": (lambda x, y: y / (x * x + y * y), lambda x, y: -x / (x * x + y * y)),
    "logaddexp": (lambda x, y: 1 / (1 + exp(y - x)), lambda x, y: 1 / (1 + exp(x - y))),
    "power": (lambda x, y: y * exp((y - 1) * mp.log(x)), lambda x, y: exp(y * mp.log(x)) * mp.log(x)),
}
SIZES = [
    1e-300,
    1e-160,
    1e-20,
    1e-8,
    0.3,
    1 - 2**-20,
    1 + 2**-20,
    math.pi / 2,
    5,
    40,
    360,
    709,
    1e20,
    1e160,
    1e300,
]
#: The second derivatives of a function of two operands are accurate while their cubes are in range.
FIRSTS, SECONDS = [1e-300, 1e-9, 0.3, 2, 700, 1e20, 1e300], [-1e290, -30, -1e-290, 1e-12, 1.5, 640, 1e9]


def reverse(f, n):
    return xp.grad(lambda *args: xp.sum(f(*args)), n)


def forward(f, n):
    return lambda *args: xp.jvp(f, args, [xp.full_like(x, n == i) for i, x in enumerate(args)])[1]


@functools.cache
def truths(name, dtype):
    """The points where the value is finite, and there each derivative, by the operands that it is taken for."""
    slopes = BINARY.get(name) or (UNARY[name],)
    points = (
        itertools.product(FIRSTS, SECONDS) if name in BINARY else [(s * x,) for x in SIZES for s in (1, -1)]
    )
    with np.errstate(all="ignore"):
        points = np.array(list(points)).astype(dtype)
        points = points[
            np.isfinite(getattr(np, name)(*points.T) + 0 * points.sum(axis=1)) & points.all(axis=1)
        ]
    exact = [[mp.mpf(x) for x in point] for point in points.tolist()]
    found = {(i,): [slope(*point) for point in exact] for i, slope in enumerate(slopes)}
    step = mp.mpf(2) ** -1100
    for i, j in itertools.product(range(len(slopes)), repeat=2):
        moved = [slopes[i](*(x + step * (k == j) for k, x in enumerate(point))) for point in exact]
        found[i, j] = [(after - before) / step for after, before in zip(moved, found[i,])]
    return points, {key: np.array([float(x) for x in values]) for key, values in found.items()}


@pytest.mark.parametrize(("fusion", "dtype"), [("off", "float64"), ("off", "float32"), ("always", "float64")])
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_against_mpmath(name, fusion, dtype):
    (points, expected), info = truths(name, dtype), np.finfo(dtype)
    jobs = []
    with xp.config(fusion=fusion), np.errstate(all="ignore"):
        for key in expected:
            # Fused, the other orders of modes would compile the same formulas again.
            for modes in itertools.product((reverse, forward)[: 1 + (fusion == "off")], repeat=len(key)):
                f = getattr(np, name)
                for mode, operand in zip(modes, key):
                    f = mode(f, operand)
                jobs.append((key, f(*map(xp.asarray, points.T))))
        for (key, _), got in zip(jobs, together(result for _, result in jobs)):
            chosen = abs(expected[key]) < info.max / 2
            if len(key) > 1 and name in BINARY:
                chosen &= (abs(np.log(abs(points))) < math.log(info.max) / 3).all(axis=1)
            # An exponential magnifies the rounding of its argument by up to the logarithm of its range.
            rtol = info.eps * (math.log(info.max) if name in ("power", "logaddexp", "arctan2") else 16)
            assert_allclose(
                got[chosen], expected[key][chosen], rtol=rtol, atol=8 * info.tiny, err_msg=str(key)
            )


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (lambda x: np.arctan2(1, x), [np.inf, -np.inf], [0, 0]),
        (lambda x: np.arctan2(x, 1), [np.inf, -np.inf], [0, 0]),
        (lambda x: 1 / np.hypot(x, 1), [np.inf, 0], [0, 0]),
        (lambda x: np.hypot(x, 0), [-np.inf, 0], [-1, 0]),
        (lambda x: np.arctan(x) + np.tanh(x) + 1 / np.cosh(x), [np.inf, -np.inf], [0, 0]),
        (lambda x: np.logaddexp(x, 0), [np.inf, -np.inf], [1, 0]),
        (np.linalg.norm, [1e-200, -1e-200], [0, 0]),  # the value is zero too, as NumPy's is
    ],
)
def test_limits(f, x, slope, path):
    with np.errstate(all="ignore"):
        assert_array_equal(reverse(f, 0)(xp.asarray(x, dtype=float)), slope)


def exact_partials(x, last):
    """Those of the product of ``x[:last + 1]``."""
    factors = [mp.mpmathify(each) for each in x[: last + 1].tolist()]
    return [mp.fprod(factors[:i] + factors[i + 1 :]) if i <= last else 0 for i in range(len(x))]


@pytest.mark.parametrize(
    "x",
    [
        np.array([1e200, 1e-200, 1e200, 1e-200]),
        np.array([1e-200, 1e-200, 1e200, 1e200, 3]),
        np.array([1e-200, 1, 1e200, 1e200, -2e-300]),
        np.array([1e200, 1e200, 0, 1e-300, 1e-300]),
        np.array([1e-160, 1e-160, 5e-324, 1e300, 1e300, 7]),
        np.array([1e-200, 1e-200]),
        np.array([1e30, 1e-30, 1e30, 1e-30, 2], np.float32),
        np.array([1e200j, 1e-200, 1e200 + 1e200j, -1e-200j]),
    ],
    ids=str,
)
def test_products_whose_runs_leave_the_range(x, path):
    def assert_near(got, truth):
        expected = np.array([complex(each) for each in truth])
        got, expected = (each[abs(expected) < np.finfo(x.dtype).max] for each in (np.asarray(got), expected))
        assert_allclose(got, expected, rtol=16 * np.finfo(x.dtype).eps, atol=np.finfo(x.dtype).tiny)

    jacobian = [exact_partials(x, last) for last in range(len(x))]
    ours, ones = xp.asarray(x), xp.asarray(np.ones_like(x))
    with np.errstate(all="ignore"):
        assert_near(np.prod(xp.dual(ours, np.eye(len(x), dtype=x.dtype))).partials, jacobian[-1])
        assert_near(xp.vjp(np.prod, ours)[1](ones[0])[0].conj(), jacobian[-1])
        assert_near(xp.jvp(np.cumprod, (ours,), (ones,))[1], map(sum, jacobian))
        assert_near(xp.vjp(np.cumprod, ours)[1](ones)[0].conj(), map(sum, zip(*jacobian)))


def test_a_long_product_that_leaves_the_range_and_returns():
    x = np.repeat([0.25, 4.0], 1000)
    with np.errstate(all="ignore"):
        assert_array_equal(xp.grad(np.prod)(x), 1 / x)
