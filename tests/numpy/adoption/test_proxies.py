"""Adopted code takes the branches, and computes the values, that it does under NumPy."""

import cmath
import collections.abc
import copy
import math
import numbers
import pickle
import statistics

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special

import dualarray as xp
from tests.numpy.adoption.checks import POINT, assert_right

GRID = np.linspace(1.0, 2.0, 3)
COUNTS = np.arange(1, 4)
MATRIX = np.outer(GRID, GRID) + np.eye(3)
SETUP = {"u0": GRID + 1}
STATES = [GRID + 2, collections.namedtuple("State", "u")(GRID + 3)]
CLASSES = (
    collections.abc.Iterable,
    float,
    int,
    bool,
    complex,
    np.ndarray,
    np.float64,
    np.floating,
    np.generic,
    numbers.Real,
    list,
)


def zeroed(u):
    u[:] = 0
    return u


def described(x):
    values = [x, x[0], x.sum(), float(x[0]), x[0].item(), np.asarray(x[0]), x > 0, float(x[0]) > 0, 1.5, GRID]
    values += [complex(x[0]), math.exp(x[0]), np.float32(x[0]), np.zeros(2, int), np.arange(3)[0], int(x[0])]
    return [
        [isinstance(each, kind) for kind in CLASSES]
        + [
            isinstance(each, float | list),
            type(each) is float,
            type(each) is np.ndarray,
            type(each) is np.float64,
        ]
        + [type(each) in (int, float), type(each).__name__, np.isscalar(each), np.ndim(each)]
        + [hasattr(each, name) for name in ("__len__", "__iter__", "shape", "real")]
        for each in values
    ]


def dtypes(x):
    class Metres(float):
        pass

    match 2.5:
        case float(matched):
            pass
    return [
        np.zeros(1, dtype=float).dtype == float,
        x.astype(complex).dtype == np.complex128,
        np.dtype(np.float32).itemsize,
        np.finfo(float).eps,
        np.finfo(np.float32).eps,
        np.issubdtype(x.dtype, np.floating),
        np.issubdtype(x.dtype, float),
        np.issubdtype(np.int64, np.integer),
        np.result_type(float, np.float32),
        np.array(["1.5"], dtype=float)[0] == float("1.5") != float("inf"),
        {float: 1}[float],
        issubclass(np.float64, float),
        type(Metres(1)) is Metres and type(Metres) is type and isinstance(float, type),
        type("Made", (), {}).__module__,
        float.fromhex("0x1p1"),
        isinstance(np.exp, np.ufunc) and np.add.nin,
        pickle.loads(pickle.dumps(GRID)).tolist(),
        repr(GRID),
        np.pi,
        matched,
    ]


@pytest.mark.parametrize("ask", [described, dtypes])
def test_questions_about_types_get_numpys_answers(ask):
    answers = []
    xp.grad(lambda x: answers.extend(ask(x)) or 0.0)(np.array(POINT))
    for index, (answer, expected) in enumerate(zip(answers, ask(np.array(POINT)), strict=True)):
        assert answer == expected, index


def test_a_dual_array_can_still_be_told_by_its_own_class():
    f = lambda x: (
        x * isinstance(x, xp.DualArray) * isinstance(x, (str, int | xp.DualArray)) * hasattr(x, "primal")
    )
    assert xp.grad(f)(1.0) == 1


UNARY = "acos asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 fabs gamma lgamma log log10 log1p"
UNARY += " log2 radians sin sinh sqrt tan tanh floor ceil trunc isnan isinf isfinite"


@pytest.mark.parametrize("name", UNARY.split())
def test_math_of_one_number(name):
    assert_right(lambda x: getattr(math, name)(x[0]) * x[1])


@pytest.mark.parametrize("name", ["atan2", "copysign", "fmod", "hypot", "isclose", "log", "pow", "remainder"])
def test_math_of_two_numbers(name):
    function = getattr(math, name)
    assert_right(lambda x: function(x[1], x[0]) * function(3, x[2]) + function(x[1], 2) * x[0])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: math.acosh(x[1]) + math.hypot(*x) + math.prod(x) + math.dist(x, (1, 2, 3)),
        lambda x: math.fsum(each**2 for each in x) + math.fsum([1e16, x[0], -1e16]),
        lambda x: math.ldexp(*math.frexp(x[1])) + math.modf(x[1])[0] + math.factorial(int(4 * x[1])),
        lambda x: abs(
            cmath.exp(complex(x[0], x[1])) + cmath.sqrt(-x[2]) + complex(x[0]) + complex(imag=x[1])
        ),
        lambda x: cmath.phase(cmath.rect(x[0], x[1]) + 1) + cmath.polar(cmath.log(x[2] + 1j))[0],
        lambda x: statistics.mean(x) * statistics.stdev(x) + statistics.pvariance(x) + statistics.median(x),
        lambda x: sum(map(float, x)) * max(x) + min(1.0, abs(-x[0])) + sorted(x)[1] + divmod(x[1], 0.5)[1],
        lambda x: ((float(x[0]) > 0) + (float(x[1]) > 0) - (float(x[2]) < 0)) * x[0],
        lambda x: np.float64(x[0]) * np.float64([x[1], 2.0]).sum() + np.complex128(x[2]).real,
    ],
)
def test_numbers(f):
    assert_right(f)


@pytest.mark.parametrize(
    "f", [lambda x: math.sqrt(-x), lambda x: math.log(0 * x), lambda x: math.exp(1e4 * x)]
)
def test_math_raises_what_it_does_without_a_transform(f):
    with pytest.raises((ValueError, OverflowError)) as plain:
        f(1.0)
    with pytest.raises(plain.type, match=str(plain.value)):
        xp.grad(f)(1.0)


def test_float_of_a_float32_is_a_double_that_takes_the_precision_of_arrays():
    x = np.float32([0.1, 0.2])
    results = xp.jvp(lambda x: (float(x[0]) / 3, float(x[0]) * x), (x,), (x,))[0]
    assert results[0] == float(x[0]) / 3 and results[1].dtype == np.float32


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.linspace(0, 1, 3),
        lambda: np.arange(3) * 0.5,
        lambda: np.exp(GRID),
        lambda: np.random.default_rng(0).normal(size=3),
        lambda: np.random.RandomState(0).rand(3),
        lambda: GRID.copy(),
        lambda: copy.deepcopy(SETUP)["u0"],
        lambda: SETUP["u0"].copy(),
        lambda: STATES[0].copy(),
        lambda: STATES[1].u * 2,
        lambda: zeroed(np.ndarray(3)),
        lambda: special.erf(np.ones(3).tolist()),
        lambda: linalg.eigh(MATRIX.tolist())[0],
        lambda: 2 * GRID,
        lambda: -GRID[::-1],
        lambda: GRID[[0, 0, 1]],
        lambda: COUNTS / 2,
        lambda: (COUNTS + 1) * 0.5,
        lambda: COUNTS.astype(float),
        lambda: (GRID > 1) * 1.0,
        lambda: MATRIX @ GRID,
        lambda: MATRIX.T.sum(axis=0),
        lambda: MATRIX[0].copy(),
        lambda: MATRIX.flatten()[:3],
        lambda: np.array(GRID),
        lambda: np.zeros_like(GRID),
        lambda: np.linalg.solve(MATRIX, GRID),
    ],
)
def test_an_array_that_is_made_inside_can_be_written_to(make):
    def f(x):
        u = make()
        tail = u[1:]
        u[0] = x[0] ** 2
        u += x
        return np.sum(u * u) + tail[0]

    assert_right(f)


def test_a_captured_array_takes_arrays_as_arguments_and_indices():
    assert_right(lambda x: MATRIX.dot(x) @ GRID.clip(x[1], None) + GRID[x > 0.5].sum() * GRID[x.argmax()])
    assert_allclose(xp.vmap(lambda i: GRID[i])(np.array([2, 0])), GRID[[2, 0]])


def test_writes_to_a_captured_array_reach_it():
    log = np.zeros(3)

    def f(x):
        log[0] = 1
        log[1:][0] = xp.stop_gradient(x)
        np.add(log, 1, out=log)
        return log @ log * x

    assert xp.grad(f)(2.0) == 14
    assert_array_equal(log, [2, 3, 1])


DRAWS = [
    lambda r, x: r.normal(x[0], x[1], 4),
    lambda r, x: r.normal(loc=x, scale=[x[1], 1, 2]),
    lambda r, x: r.uniform(x[0], 2 + x[1], (2, 2)),
    lambda r, x: r.exponential(x) + r.rayleigh(x[0]) + r.gamma(2.0, x[1], size=3),
    lambda r, x: r.lognormal(x[0], x[1]) + r.laplace(x) + r.logistic(0, x) + r.gumbel(x),
    lambda r, x: r.multivariate_normal(x, MATRIX, 2),
    lambda r, x: r.choice(x, 5) * r.permutation(x)[0] * r.choice(3, p=np.ones(3) / 3),
    lambda r, x: (r.shuffle(y := x * GRID), y)[1],
    lambda r, x: r.poisson(np.ones(3)) * r.standard_normal(3) * x,
]


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("source", ["generator", "legacy", "global"])
def test_seeded_draws_are_numpys(draw, source):
    def f(x):
        np.random.seed(1)
        r = {"generator": np.random.default_rng(1), "legacy": np.random.RandomState(1), "global": np.random}
        drawn = np.ravel(draw(r[source], x))
        return drawn @ np.arange(1, len(drawn) + 1) + r[source].random()

    assert_right(f)


def test_a_generator_that_is_passed_in_is_advanced():
    ours, plain = np.random.default_rng(3), np.random.default_rng(3)
    f = lambda s, rng: np.random.default_rng(rng).normal(0, s) * isinstance(rng, np.random.Generator)
    assert_allclose(xp.grad(f)(2.0, ours), plain.normal())
    assert ours.random() == plain.random()


def test_a_draw_without_a_derivative_is_refused():
    with pytest.raises(xp.DerivativeError, match=r"numpy\.random\.beta .*test_proxies\.py"):
        xp.grad(lambda a: np.random.default_rng(0).beta(a, 1.0))(2.0)
