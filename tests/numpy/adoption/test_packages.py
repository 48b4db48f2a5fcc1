"""Installed packages, the handlers in them, and the ways through their compiled code."""

import array
import builtins
import dataclasses
import math
import sys
import zlib

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.interop.adoption import packages
from tests.numpy.adoption import package_habits
from tests.numpy.adoption.checks import POINT, assert_right, differences, installed, notebook, snapshot

X = np.array(POINT)

COMPILED = """
    import array

    def square(x):
        return array.array("d", [x])[0] ** 2

    def energy(x):
        return square(x[0]) * math.sin(x[1])

    class Model:
        def __init__(self, k):
            self.k = k

        def energy(self, x):
            return self.k * square(x[0])
"""


@pytest.mark.parametrize("name", [name for name in vars(package_habits) if name.startswith("case_")])
def test_a_habit_of_packages(name):
    loss, point = getattr(package_habits, name)()
    expected = differences(loss, point)
    for step in (xp.value_and_grad(loss), xp.jit(xp.value_and_grad(loss))):
        plain = loss(point.copy())  # so that a cache of results is warm
        value, gradient = step(point)
        assert_allclose(value, plain, rtol=1e-8)
        assert_allclose(gradient, expected, rtol=1e-4, atol=1e-8)


def test_the_search_is_done_once_and_leaves_nothing_behind(monkeypatch):
    lib = installed("def g(x): return math.exp(float(x[0]))\ndef f(x): return g(x) * isinstance(x[1], float)")
    before = snapshot(lib, builtins)
    f = lambda x: lib.f(x)
    assert_right(f)
    monkeypatch.setattr(packages.PackageSearch, "extend", lambda *args: pytest.fail("it searched again"))
    assert_right(f)
    assert snapshot(lib, builtins) == before


def test_a_package_that_is_changed_between_calls_is_followed():
    lib = installed("LAWS = {}\ndef g(x): return x\ndef f(x): return g(LAWS.get('a', abs)(x))")
    slope = xp.grad(lambda x: lib.f(x))
    assert slope(2.0) == 1
    lib.g = notebook("from math import exp\ndef g(x): return exp(x)").g
    assert_allclose(slope(2.0), math.exp(2))
    lib.LAWS["a"] = math.log
    assert_allclose(slope(2.0), 1)


def test_a_library_that_is_left_alone_can_be_asked_for():
    lib = installed("def f(x): return math.exp(x[0])", "tqdm")
    try:
        with pytest.raises(xp.DerivativeError):
            xp.grad(lambda x: lib.f(x))(X)
        with xp.config(adopt=["tqdm"]):
            assert_right(lambda x: lib.f(x))
    finally:
        del sys.modules["tqdm"]


def test_the_state_of_a_package_is_numpys_afterwards():
    lib = installed("""
        import functools
        GRIDS, _last = {}, None

        @functools.cache
        def weights(n):
            return np.ones(n)

        class Model:
            @functools.cached_property
            def mesh(self):
                return np.zeros(3)

            def __call__(self, x):
                global _last
                self.results = {"x": (2 * x,)}
                _last = x[0] * 2
                return (GRIDS.setdefault(3, np.arange(3.0)) + weights(3) + self.mesh) @ x
    """)
    model = lib.Model()
    for _ in range(2):
        assert_allclose(xp.grad(lambda x: model(x))(X), [1, 2, 3])
        stored = lib.GRIDS[3], lib.weights(3), model.mesh, model.results["x"][0]
        assert [type(each) for each in stored] == [np.ndarray] * 4 and type(lib._last) is np.float64


@pytest.mark.parametrize(
    "unchanged",
    [
        "np.array_equal(x, self.x)",
        "np.isclose(self.x, x, rtol=0, atol=1e-14).all()",
        "np.all(x == self.x)",
        "not (self.x != x).any()",
        "tuple(x) == self.key",
    ],
)
def test_a_result_that_is_cached_by_value_is_computed_again(unchanged):
    model = installed(f"""
        class Model:
            x, key = np.zeros(3), ()

            def __call__(self, x):
                if not ({unchanged}):
                    self.x, self.key, self.y = x.copy(), tuple(x), np.sum(x**3)
                return self.y
    """).Model()
    model(X)
    for _ in range(2):
        assert_allclose(xp.grad(lambda x: model(x))(X), 3 * X**2)


def test_a_cache_that_tests_a_distance_is_loud():
    model = installed("""
        class Model:
            x = np.zeros(3)

            def __call__(self, x):
                if np.linalg.norm(x - self.x) > 1e-12:
                    self.x, self.y = x.copy(), np.sum(x**3)
                return self.y
    """).Model()
    model(X)
    with pytest.warns(RuntimeWarning, match="the gradient is wrong"):
        xp.grad(lambda x: model(x))(X)


def test_a_formula_that_is_built_as_text():
    lib = installed(
        "def f(x): return eval(f'product({x.tolist()})', {'product': lambda v: v[0] * v[1] ** 2})"
    )
    assert_right(lambda x: lib.f(x), (0.5, 0.5, 1.0))


@pytest.mark.parametrize("adopt", [True, False])
@pytest.mark.parametrize(
    "handler",
    [
        "try: return square(x)\n except: return 0.0",
        "try: return square(x)\n except TypeError: return NotImplemented",
        "try: return square(x)\n except TypeError as error: raise ValueError('no number') from error",
        "with contextlib.suppress(TypeError): return square(x)\n return 0.0",
        "try: np.ndarray.fill(ZEROS, x)\n except ValueError: pass\n return x",
        "try: square(0.0)\n except xp.DerivativeError: pass\n try: return square(x)\n except Exception: return 0.0",
        "return pool.submit(lambda: attempt(x)).result()",
    ],
)
def test_no_handler_swallows_a_refusal(handler, adopt):
    lib = installed(COMPILED)
    prelude = (
        "import concurrent.futures, contextlib, dualarray as xp\nZEROS = np.zeros(1, [('a', float)])['a']\n"
    )
    prelude += "def attempt(x):\n try: return square(x)\n except Exception: return 0.0\n"
    exec(f"{prelude}def f(x, pool):\n {handler}", vars(lib))
    refused = pytest.raises(xp.DerivativeError, match="would drop the derivative")
    with lib.concurrent.futures.ThreadPoolExecutor(1) as pool, xp.config(adopt=adopt), refused:
        xp.grad(lambda x: 2 * lib.f(x, pool))(1.0)


def test_a_refusal_names_a_way_out_that_works():
    lib = installed(COMPILED)
    f = lambda x: lib.energy(x)
    message = r"in somelib\.square, through somelib\.energy, which .*test_packages\.py:\d+ calls"
    message += r".* xp\.substitute\(somelib\.square,"
    with pytest.raises(xp.DerivativeError, match=message):
        xp.grad(f)(X)
    with xp.substitute(lib.square, xp.numerical(lib.square)):
        assert_right(f)
        assert_allclose(xp.jit(xp.grad(f))(X), differences(f, X), atol=1e-8)
    with pytest.raises(xp.DerivativeError):
        xp.grad(f)(X)


def test_what_can_be_substituted():
    lib = installed(COMPILED)
    one, other = lib.Model(1.0), lib.Model(2.0)
    with xp.substitute(one.energy, lambda x: x[0] ** 2):
        assert_right(lambda x: one.energy(x))
        with pytest.raises(xp.DerivativeError):
            xp.grad(lambda x: other.energy(x))(X)
    with xp.substitute(lib.Model.energy, lambda self, x: self.k * math.pow(x[0], 2)):
        assert_right(lambda x: other.energy(x))
    with xp.substitute(scipy.special.struve, xp.numerical(scipy.special.struve)):
        assert_right(lambda x: scipy.special.struve(x[0], x[1:]).sum())
    with xp.substitute(zlib.crc32, lambda data: 3):
        assert xp.grad(lambda x: x * zlib.crc32(b""))(1.0) == 3 and zlib.crc32(b"") == 0
    with pytest.raises(TypeError, match="method of a compiled class"):
        xp.substitute([].append, len)


def test_a_substitution_inside_the_function():
    lib = installed(COMPILED)

    def f(x):
        with xp.substitute(lib.square, lambda x: x * x):
            return lib.energy(x)

    assert_right(f)


def compiled(x, power=2, *, label="a"):
    """It refuses DualArrays with derivatives, and changes its argument."""
    x[0] = array.array("d", x[:1])[0] ** power
    return {"label": label, "count": 3, "values": np.sin(x) * x[0]}


def test_numerical_under_every_transform():
    f = lambda x: np.sum(xp.numerical(compiled)(x, power=x[1], label="b")["values"] ** 2)
    exact = lambda x: np.sum((np.sin(np.array([x[0] ** x[1], x[1], x[2]])) * x[0] ** x[1]) ** 2)
    assert_allclose(xp.grad(f)(X), xp.grad(exact)(X), rtol=1e-8)
    assert_allclose(xp.jacfwd(f)(X), xp.grad(exact)(X), rtol=1e-8)
    assert_allclose(xp.hessian(f)(X), xp.hessian(exact)(X), rtol=1e-4)
    assert_allclose(
        xp.vmap(xp.grad(f))(np.stack([X, 2 * X])), xp.vmap(xp.grad(exact))(np.stack([X, 2 * X])), rtol=1e-7
    )
    assert xp.grad(lambda x: x[0] * xp.numerical(compiled)(x)["count"])(X).tolist() == [3, 0, 0]


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (math.log, 1e-12, 1e12),
        (math.exp, 1e-12, 1.0),
        (math.exp, 0.0, 1.0),
        (math.sqrt, 1e12, 5e-7),
        (lambda x: np.where(x <= 1, x**3, np.nan), 1.0, 3.0),
        (lambda z: abs(z) ** 2, 1 + 2j, 2 + 4j),
    ],
)
def test_numerical_chooses_its_step(f, x, slope):
    assert_allclose(xp.grad(xp.numerical(f))(x), slope, rtol=1e-7)


def test_numerical_refuses_a_derivative_that_is_no_argument():
    with pytest.raises(xp.DerivativeError, match="not among its arguments"):
        xp.grad(lambda x: xp.numerical(lambda y: x * y)(x))(1.0)


def test_arguments_as_people_type_them():
    @dataclasses.dataclass
    class Loan:
        rate: float
        years: int
        name: str

    growth = lambda loan: math.prod([1 + loan.rate for _ in range(loan.years)])
    assert (
        xp.grad(growth)(Loan(1.0, 3, "a"))
        == xp.jit(xp.grad(growth))(Loan(1.0, 3, "a"))
        == Loan(12.0, None, None)
    )
    assert xp.hessian(growth)(Loan(1.0, 3, "a")).rate.rate == 12
    assert xp.jvp(growth, (Loan(1.0, 3, "a"),), (Loan(1.0, None, None),)) == (8, 12)
    assert (
        xp.grad(lambda x: x @ x)(np.array([2, 3])).tolist()
        == [4, 6]
        == xp.grad(lambda p: p[0] ** 2 + p[1] ** 2)([2, 3])
    )
    assert xp.jvp(lambda x: x**3, (2,), (1,)) == (8, 12) and xp.jit(xp.grad(lambda x: x**3))(2) == 12
    assert xp.grad(lambda d: d["x"][d["at"]].sum())({"x": X, "at": np.array([0])})["at"] is None


def test_numpys_names_are_there_but_not_its_modules():
    assert_allclose(
        xp.grad(lambda x: xp.einsum("i,i", xp.pad(x, 1), xp.arcsin(xp.pad(x, 1) * 0 + 1)))(X), np.pi / 2
    )
    assert not hasattr(xp, "ndarray") and not hasattr(xp, "random") and "pad" not in xp.__all__
