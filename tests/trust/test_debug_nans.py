"""Each function here marks with a comment the line that must be named."""

import inspect

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import LARGE
from tests.processes import python

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")


@pytest.fixture(autouse=True)
def debug_nans():
    with xp.config(debug_nans=True):
        yield


def named(f, what):
    lines, first = inspect.getsourcelines(f)
    line = first + next(n for n, text in enumerate(lines) if text.endswith("# here\n"))
    return pytest.raises(FloatingPointError, match=rf"{what}.*test_debug_nans\.py:{line}\.")


def in_the_value(x):
    y = x - 1
    z = np.log(y)  # here
    return np.sum(z * 2)


def in_a_slope(x):
    base = -1 - x
    y = base**x  # here
    return np.sum(y * 2)


@pytest.mark.parametrize("size", [3, LARGE])
@pytest.mark.parametrize("transform", [lambda f: f, xp.grad, xp.jit, xp.vmap, xp.checkpoint])
def test_a_nan_in_a_value(transform, size, path):
    x = xp.full(size, 2.0)
    x[1] = 0.5
    with named(in_the_value, r"log made a NaN in element \(1,\) of shape .* from -0\.5"):
        transform(in_the_value)(x)


@pytest.mark.parametrize(
    "differentiate",
    [
        xp.grad,
        lambda f: xp.grad(f, partials="store"),
        lambda f: xp.jit(xp.grad(f)),
        lambda f: xp.grad(xp.checkpoint(f)),
        lambda f: xp.vmap(xp.grad(f)),
        lambda f: lambda x: xp.vjp(f, x)[1](1.0),
        xp.jacrev,
    ],
)
def test_a_nan_in_the_reverse_pass(differentiate, path):
    with named(in_a_slope, "power made a NaN in the reverse pass"):
        differentiate(in_a_slope)(xp.asarray([1.0, 2.0]))


def test_a_nan_in_forward_mode(path):
    with named(in_a_slope, "power made a NaN in forward mode"):
        xp.jvp(in_a_slope, (xp.ones(2),), (xp.ones(2),))


def test_infinite_cotangents_that_cancel():
    def f(x):
        gap = x - x  # here
        return np.sqrt(gap)

    with named(f, "subtract made a NaN in the reverse pass"):
        xp.grad(f)(1.0)


def test_a_nan_in_a_second_derivative():
    def g(x):
        shifted = x - 1
        y = shifted**1.5 - shifted**1.5  # here
        return y + 1

    assert xp.grad(g)(1.0) == 0
    with named(g, "made a NaN"):
        xp.grad(xp.grad(g))(1.0)


@pytest.mark.parametrize(
    "make",
    [np.sum, lambda x: x @ x[::-1] * 0, np.cumsum, scipy.special.logit, lambda x: scipy.special.xlogy(1, x)],
)
def test_other_kinds_of_operation(make):
    with pytest.raises(FloatingPointError, match=r"made a NaN.*test_debug_nans\.py"):
        make(xp.asarray([np.inf, -np.inf]))


def test_missing_data_does_not_hide_a_new_nan():
    with pytest.raises(FloatingPointError, match=r"element \(1,\)"):
        np.sqrt(xp.asarray([np.nan, -1.0]))


def test_what_is_harmless_passes():
    x, data = xp.asarray([0.0, 4.0]), np.array([np.nan, 2.0])
    assert_allclose(xp.grad(lambda x: np.nansum(x * data))(x), [0, 2])
    assert_allclose(xp.jacfwd(lambda x: np.nansum(x * data))(x), [0, 2])
    assert_allclose(xp.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)))(x), [0, 0.25])
    assert_allclose(xp.grad(lambda x: np.sum(np.logaddexp(x - np.inf, -np.inf) > 0) * x[0])(x), [0, 0])
    assert_allclose(xp.grad(lambda x: np.sum(np.sinc(x) + scipy.special.xlogy(x, x + 1)))(x)[0], 0)
    assert_allclose(np.log(x - 3, where=x > 3, out=xp.zeros(2)), 0)
    assert np.isclose(x + np.inf, np.inf).all()

    def exponential(a):
        w, v = xp.linalg.eigh(a)
        return xp.sum((v * xp.exp(w)) @ v.T)

    assert np.isfinite(xp.grad(exponential)(np.eye(2))).all()


def test_it_is_off_unless_asked_for():
    program = "from dualarray.core.settings import settings; print(settings().debug_nans)"
    assert [python(program), python(program, DUALARRAY_DEBUG_NANS="1")] == ["False", "True"]
    with xp.config(debug_nans=False), np.errstate(invalid="ignore"):
        assert xp.isnan(in_the_value(xp.zeros(LARGE)))
    with pytest.raises(ValueError, match="debug_nans must be True or False"), xp.config(debug_nans="maybe"):
        pass
