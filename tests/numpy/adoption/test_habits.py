"""Handlers, caches, dispatch on types and calls on the side, as untidy programs have them."""

import array
import collections
import fractions
import functools
import importlib
import math
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import dualarray as xp
from tests.numpy.adoption.checks import POINT, assert_right, differences, importable

X = np.array(POINT)


@pytest.mark.parametrize(
    "risky",
    [
        lambda a: 1 / max(a - 0.5, a - a),
        lambda a: a % max(a - 0.5, a - a),
        lambda a: (2 - a) ** 2000.0 * 1e-83,
        lambda a: (1e154 / a) ** 2 * 1e-308,
        lambda a: math.log(a - 0.5),
    ],
)
def test_handlers_of_arithmetic_errors_are_reached(risky):
    def f(x):
        try:
            return risky(float(x[0]))
        except (ArithmeticError, ValueError):
            return x[1] ** 2

    assert_right(f)
    compiled = xp.jit(xp.grad(f))
    for x in (X + 0.5, X, X + 0.5):
        assert_allclose(compiled(x), differences(f, x), rtol=1e-5)


def test_an_errstate_inside_a_compiled_function_still_raises():
    def f(x):
        try:
            with np.errstate(invalid="raise"):
                return np.sqrt(x - 0.5).sum()
        except FloatingPointError:
            return x.sum()

    compiled = xp.jit(xp.grad(f))
    for x in (X + 0.5, X):
        assert_allclose(compiled(x), differences(f, x), rtol=1e-6)


def test_without_a_handler_a_division_by_zero_gives_infinity():
    with np.errstate(all="ignore"):
        assert xp.value_and_grad(lambda a: 1 / a)(0.0) == (math.inf, -math.inf)


@pytest.mark.parametrize(
    "refused",
    [
        lambda x: array.array("d", [x[0]])[0],
        lambda x: np.zeros(1, [("a", float)])["a"].__setitem__(0, x[0]),
        lambda x: np.sum(x * np.ma.masked_less(X, 0)),
    ],
)
def test_a_handler_cannot_swallow_a_refusal(refused):
    def careless(x):
        try:
            return refused(x)
        except Exception:
            return 1e10

    with pytest.raises(TypeError, match="A handler in"):
        xp.grad(careless)(X)


def test_a_refusal_can_be_caught_by_name():
    def f(x):
        try:
            return array.array("d", [x[0]])[0]
        except (xp.DerivativeError, ValueError):
            return x[0]

    assert_right(f)


@functools.cache
def chain(n, p):
    return 1.0 if n < 2 else p * chain(n - 1, p) + math.sin(p) * chain(n - 2, p)


@functools.singledispatch
def size(x):
    return 0.0


size.register(float, lambda x: math.exp(x))
size.register(np.ndarray, lambda x: 2 * x.sum())


def matched(x):
    match x:
        case float():
            return x**2
        case np.ndarray():
            return x[1]
    return 0.0


class Law:
    shape = staticmethod(math.exp)

    @functools.cache  # noqa: B019
    def rate(self, t):
        return self.shape(t)


class Steep(Law):
    def slope(self, t):
        return math.sinh(t)


class Box:
    def __init__(self, contents):
        self.contents = contents

    def __float__(self):
        return float(self.contents)

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.contents, dtype)


def with_corner(matrix, corner):
    matrix[0, 0] = corner
    return (matrix @ matrix).sum()


def accumulated(x, alias=lambda y: None):
    y = BAND.diagonal()
    other = alias(y)
    y += x
    y *= x
    return y.sum() if other is None else other.sum()


BAND = sparse.eye(3, format="csr")
RECENT = collections.deque([np.ones((2, 2))])
BUCKETS = collections.defaultdict(lambda: np.zeros((2, 2)))
HABITS = {
    "augmented assignment": accumulated,
    "deque": lambda x: with_corner(RECENT[0].copy(), x[0]),
    "default factory": lambda x: BUCKETS.clear() or with_corner(BUCKETS[0], x[0]),
    "cached recursion": lambda x: chain(60, x[0]),
    "equal arguments of a cache": lambda x: chain(3, x[0]) + chain(3, x[1] - (POINT[1] - POINT[0])),
    "cached method": lambda x: Law().rate(x[0]),
    "singledispatch": lambda x: size(x) + size(x[0]),
    "match": lambda x: matched(x) + matched(x[0]),
    "subclasses": lambda x: sum(kind().slope(x[0]) for kind in Law.__subclasses__()),
    "own module": lambda x: sys.modules[__name__].Steep().slope(x[0]),
    "own number": lambda x: float(Box(x[0])) * math.exp(Box(x[1])) + np.asarray(Box(x)).sum(),
    "fraction": lambda x: fractions.Fraction(2, 3) * x[0] + x[1] ** fractions.Fraction(1, 2),
    "unbound method": lambda x: np.ndarray.dot(x, x),
    "integers": lambda x: x[math.gcd(*np.array([4, 6]))] * math.factorial(np.argmax(x) + 2),
    "toarray": lambda x: with_corner(sparse.diags([1.0, 2.0, 3.0]).toarray(), x[0]),
    "todense": lambda x: with_corner(sparse.csc_array(np.ones((2, 2))).todense(), x[0]),
}


@pytest.mark.parametrize("name", HABITS)
def test_habit(name):
    before = dict(vars(Law)), sparse.csr_matrix.toarray
    assert_right(HABITS[name])
    assert_allclose(xp.jit(xp.grad(HABITS[name]))(X), differences(HABITS[name], X), rtol=1e-6, atol=1e-8)
    assert (dict(vars(Law)), sparse.csr_matrix.toarray) == before


@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y[1:], lambda y: y if y.base is None else y.base])
def test_an_ndarray_with_another_name_is_not_replaced(alias):
    with pytest.raises(xp.DerivativeError, match="writing into a plain array"):
        xp.grad(accumulated)(X, alias)


def test_a_module_that_is_imported_by_its_name(monkeypatch, tmp_path):
    importable(monkeypatch, tmp_path, plugin="import math\ndef rate(x): return math.exp(x[0])")
    assert_right(lambda x: importlib.import_module("plugin").rate(x))


def test_what_is_computed_from_the_values_of_a_table_can_be_written_to():
    table = pytest.importorskip("pandas").DataFrame({"t": [1.0, 2.0, 3.0], "y": [2.0, 1.0, 0.0]})

    def f(x):
        residual, scaled = 2 * table.t.values, table.to_numpy().copy()
        residual -= x
        scaled[:, 0] *= x
        return residual @ residual + scaled.sum()

    assert_right(f)
    assert type(table.t.values) is np.ndarray


def test_a_plot_on_the_side_is_harmless():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()

    def f(x):
        axes.plot(x, np.sin(x))
        axes.axhline(x[0])
        return np.sin(x).sum()

    assert_allclose(xp.grad(f)(X), np.cos(X))
    assert_allclose(axes.lines[0].get_xydata(), np.c_[X, np.sin(X)])
    with pytest.raises(xp.DerivativeError):
        xp.grad(lambda x: axes.hist(x)[1][0])(X)


@pytest.mark.parametrize("first", [lambda f: f, xp.grad])
def test_a_result_that_is_reused_for_an_equal_argument_gives_a_warning(first):
    last = {"x": None}

    def f(x):
        if not np.array_equal(x, last["x"]):
            last.update(x=x.copy(), y=np.sin(x).sum())
        return last["y"]

    first(f)(X)
    with pytest.warns(RuntimeWarning, match="clear the cache"):
        xp.grad(f)(X)
