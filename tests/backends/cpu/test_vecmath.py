"""The transcendental opcodes against mpmath, and their special cases against the C library's."""

import math

import mpmath
import numpy as np
import pytest

from dualarray.backends.cpu import vecmath
from dualarray.core.devices import CPU
from dualarray.ir.builder import Builder
from dualarray.ir.dtypes import FLOAT32, FLOAT64
from dualarray.ir.kernel import UNIT, ZERO, Kernel, Launch, Output, Placement
from dualarray.ir.opcodes import FUNCTIONS
from tests.checks import assert_same
from tests.floats import any_floats, float_edges, ulps_from

SAMPLES = 250

#: name: (the exact function, NumPy's, the interval that holds all that is not asymptotic)
UNARY = {
    "exp": (mpmath.exp, np.exp, (-750, 712)),
    "exp2": (lambda x: 2**x, np.exp2, (-1080, 1030)),
    "expm1": (mpmath.expm1, np.expm1, (-50, 712)),
    "log": (mpmath.log, np.log, (0, 4)),
    "log2": (lambda x: mpmath.log(x, 2), np.log2, (0, 4)),
    "log10": (mpmath.log10, np.log10, (0, 12)),
    "log1p": (mpmath.log1p, np.log1p, (-1, 4)),
    "cbrt": (lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), np.cbrt, (-9, 9)),
    "sin": (mpmath.sin, np.sin, (-3e6, 3e6)),
    "cos": (mpmath.cos, np.cos, (-3e6, 3e6)),
    "tan": (mpmath.tan, np.tan, (-3e6, 3e6)),
    "asin": (mpmath.asin, np.arcsin, (-1, 1)),
    "acos": (mpmath.acos, np.arccos, (-1, 1)),
    "atan": (mpmath.atan, np.arctan, (-9, 9)),
    "sinh": (mpmath.sinh, np.sinh, (-712, 712)),
    "cosh": (mpmath.cosh, np.cosh, (-712, 712)),
    "tanh": (mpmath.tanh, np.tanh, (-20, 20)),
    "sech2": (lambda x: mpmath.sech(x) ** 2, lambda x: np.cosh(x) ** -2, (-375, 375)),
    "asinh": (mpmath.asinh, np.arcsinh, (-9, 9)),
    "acosh": (mpmath.acosh, np.arccosh, (1, 9)),
    "atanh": (mpmath.atanh, np.arctanh, (-1, 1)),
    "erf": (mpmath.erf, lambda x: np.array([math.erf(each) for each in x], x.dtype), (-7, 7)),
}
BINARY = {
    "pow": (mpmath.power, np.power),
    "atan2": (mpmath.atan2, np.arctan2),
    "hypot": (mpmath.hypot, np.hypot),
}
#: Beyond 2000 these are 0, 1 or infinite in any dtype, which mpmath would take long to find.
SATURATING = {"exp", "exp2", "expm1", "sinh", "cosh", "tanh", "sech2", "erf"}

each_dtype = pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)


def without_fma(kernel):
    """The kernel as a processor without fused multiply-add runs it."""
    builder, terms = Builder(), []
    for op, dtype, args, attr in kernel.body:
        operands = [terms[arg] for arg in args]
        if op == "muladd":
            terms.append(operands[0] * operands[1] + operands[2])
        else:
            terms.append(builder.emit(op, dtype, *operands, attr=attr))
    outputs = tuple(output._replace(value=terms[output.value].position) for output in kernel.outputs)
    return kernel._replace(body=tuple(builder.body), outputs=outputs)


def kernel_of(name, dtype):
    builder, count = Builder(), FUNCTIONS[name]
    value = builder.emit(name, dtype, *(builder.emit("load", dtype, attr=n) for n in range(count)))
    outputs = (Output(value.position, (ZERO, UNIT)),)
    return vecmath.expand(Kernel(2, tuple(builder.body), ((ZERO, UNIT),) * count, outputs, (), 0))


def both_roundings(name, *args):
    """The results with this processor's `muladd`, and with one that rounds twice."""
    (size,), dtype = args[0].shape, args[0].dtype
    places = tuple(Placement(n, 0, (0, dtype.itemsize)) for n in range(len(args)))
    kernel = kernel_of(name, dtype)
    return [
        CPU.backend.prepare(Launch(each, (1, size), places, places[:1], (((size,), dtype),), ()))(
            args, (), 1
        )[0]
        for each in (kernel, without_fma(kernel))
    ]


def near(rng, centres, dtype, count):
    """At every distance from the centres, down to their neighbours."""
    gaps = 2 ** rng.uniform(-np.finfo(dtype).nmant - 1, -1, count) * rng.choice([-1, 1], count)
    return rng.choice(centres, count) * (1 + gaps)


def unary_points(name, dtype, rng, count):
    info, (low, high) = np.finfo(dtype), UNARY[name][2]
    extremes = np.array([info.max, info.tiny, info.smallest_subnormal], float)
    limits = [*np.log(extremes), *np.log2(extremes), *np.log(extremes) / 2, np.log(extremes[0]) + math.log(2)]
    points = [
        any_floats(rng, dtype, count),
        rng.uniform(low, high, count),
        rng.uniform(max(low, -105), min(high, 105), count),
        rng.uniform(max(low, -3), min(high, 3), 2 * count),
        near(rng, [-1, 1, 0.5, 2, math.sqrt(2), math.sqrt(0.5), math.log(2) / 2], dtype, count),
        near(rng, limits, dtype, count),
        np.floor(2 ** rng.uniform(0, 22, count)) * (math.pi / 2),
        rng.choice([-1, 1], count) * 2 ** rng.uniform(-30, 30, count),
    ]
    return [np.concatenate(points).astype(dtype)]


def binary_points(name, dtype, rng, count):
    info = np.finfo(dtype)
    spread = [any_floats(rng, dtype, count), rng.uniform(-3, 3, 2 * count), near(rng, [1], dtype, count)]
    x = np.concatenate([*spread, near(rng, [math.sqrt(2), math.sqrt(0.5)], dtype, count)]).astype(dtype)
    if name == "pow":  # results of every size, negative bases, and everyday exponents
        sizes = rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, x.size)
        y = np.where(abs(x) == 1, sizes, sizes / np.log2(abs(x)))
        pairs = [(abs(x), y), (x, np.rint(y)), (abs(x), rng.uniform(-4, 4, x.size))]
    else:
        pairs = [(x, any_floats(rng, dtype, x.size)), (x, x * rng.uniform(-3, 3, x.size))]
    return [np.concatenate(each).astype(dtype) for each in zip(*pairs)]


def worst_error(name, dtype, count):
    """The greatest error in ULP, and the arguments that have it."""
    exact, rounded, *_ = (UNARY | BINARY)[name]
    with np.errstate(all="ignore"):
        args = (unary_points if name in UNARY else binary_points)(
            name, dtype, np.random.default_rng(0), count
        )
        ordinary = np.all([np.isfinite(x) & (x != 0) for x in args], axis=0) & ~np.isnan(rounded(*args))
    args = [x[ordinary] for x in args]
    limited = [x.clip(-2000, 2000) if name in SATURATING else x for x in args]
    with mpmath.workprec(100):
        truths = [exact(*map(mpmath.mpf, point)) for point in zip(*(x.tolist() for x in limited))]
        errors = np.max([ulps_from(got, truths) for got in both_roundings(name, *args)], axis=0)
    return errors.max(), [x[errors.argmax()] for x in args]


def test_every_expansion_is_tested():
    expanded = {name for name in FUNCTIONS if name not in {i.op for i in kernel_of(name, FLOAT64).body}}
    assert expanded <= {*UNARY, *BINARY}


@each_dtype
@pytest.mark.parametrize("name", UNARY | BINARY)
def test_within_four_ulp(name, dtype):
    error, point = worst_error(name, dtype, SAMPLES)
    assert error <= 4, point


@each_dtype
@pytest.mark.parametrize("name", UNARY | BINARY)
def test_special_cases(name, dtype):
    odd_and_even = 2.0 ** np.finfo(dtype).nmant * np.array([0.5, 1, 2, -1, -2]) - 1
    edges = np.concatenate([float_edges(dtype), odd_and_even.astype(dtype)])
    args = [grid.ravel() for grid in np.meshgrid(*[edges] * FUNCTIONS[name])]
    args = [np.tile(x, 8) for x in args]  # as long as the samples, to reuse their machine code
    with np.errstate(all="ignore"):
        expected = (UNARY | BINARY)[name][1](*(x.astype(FLOAT64) for x in args)).astype(dtype)
    for got in both_roundings(name, *args):
        assert_same(got, expected, ulps=4)


@pytest.mark.parametrize(
    ("name", "points", "expected"),
    [
        ("log2", [2.0 ** np.arange(-140, 120)], np.arange(-140, 120)),
        ("exp2", [np.arange(-140, 120)], 2.0 ** np.arange(-140, 120)),
        ("log10", [10.0 ** np.arange(11)], np.arange(11)),
        ("cbrt", [np.arange(-99, 99) ** 3], np.arange(-99, 99)),
        ("hypot", [3 * np.arange(99), 4 * np.arange(99)], 5 * np.arange(99)),
        ("pow", [np.full(260, 2), np.arange(-140, 120)], 2.0 ** np.arange(-140, 120)),
        ("pow", [np.full(11, 10), np.arange(11)], 10.0 ** np.arange(11)),
        ("pow", [np.arange(-99, 99), np.full(198, 3)], np.arange(-99, 99) ** 3),
    ],
)
@each_dtype
def test_results_that_programs_expect_to_be_exact(name, points, expected, dtype):
    for got in both_roundings(name, *(x.astype(dtype) for x in points)):
        assert_same(got, expected.astype(dtype))
