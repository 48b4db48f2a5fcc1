"""SciPy as programs reach it: through adoption, under the other transforms, and only if they import it."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose
from scipy import signal, special, stats
from scipy.fft import dct
from scipy.integrate import simpson
from scipy.interpolate import CubicSpline, interp1d
from scipy.sparse.linalg import spsolve
from scipy.spatial.distance import cdist
from scipy.stats import norm

import dualarray as xp
from tests.checks import finite_difference
from tests.processes import python

PRIOR, LOGPDF = stats.gamma(2.0, scale=1.5), norm.logpdf
TIMES = np.linspace(0, 2, 9)
DRAG = interp1d(TIMES, np.exp(-TIMES), kind="cubic")
LAPLACIAN = scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(9, 9), format="csr")
START = np.array([0.8, 1.3])


def posterior(p):
    counts = stats.poisson.logpmf([1, 0, 3], p[0] * np.arange(1, 4)).sum()
    pair = stats.multivariate_normal(mean=[p[0], 0], cov=[[2, 0.1], [0.1, p[1]]]).logpdf([0.3, 0.4])
    return (
        counts
        + pair
        + PRIOR.logpdf(p[1])
        + LOGPDF(p[0])
        + norm(0, 2).logcdf(p[1])
        + special.logsumexp([*p, 1])
    )


def process(p):
    points = TIMES[:, None] / p[0]
    factor = scipy.linalg.cho_factor(np.exp(-cdist(points, points)) + p[1] * np.eye(9), lower=True)
    return np.sin(TIMES) @ scipy.linalg.cho_solve(factor, np.sin(TIMES)) + np.log(np.diag(factor[0])).sum()


def response(p):
    b, a = signal.butter(2, 0.4)
    y = signal.filtfilt(b, a, signal.lfilter([p[1]], [1, -p[0]], np.ones(20)))
    return simpson(dct(y) ** 2, dx=0.1) + scipy.linalg.expm([[0, p[0]], [-p[1], 0]])[0, 1]


def diffusion(p):
    x = np.linspace(0, 1, 9)
    dx = x[1] - x[0]
    u = CubicSpline(x, np.sin(p[1] * x))(x**2) * DRAG(p[0])
    step = scipy.sparse.identity(9) - 0.01 * p[0] * LAPLACIAN / dx**2
    for _ in range(3):
        u = spsolve(step.tocsc(), u + 0.1 * LAPLACIAN @ u)
    return (u**2).sum()


SCRIPTS = [posterior, process, response, diffusion]


@pytest.fixture(autouse=True)
def with_adoption(without_adoption):
    with xp.config(adopt=True):
        yield


def check_script(script):
    value, gradient = xp.value_and_grad(script)(START)
    assert_allclose(value, script(START), rtol=1e-12)
    assert_allclose(gradient, [finite_difference(script, [START], [step]) for step in np.eye(2)], rtol=1e-7)
    slopes = [finite_difference(xp.grad(script), [START], [step]) for step in np.eye(2)]
    assert_allclose(xp.hessian(script)(START), slopes, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_that_imports_scipy(script):
    check_script(script)


@pytest.mark.parametrize("script", SCRIPTS)
def test_under_vmap_and_jit(script):
    points = np.stack([START, START * 1.1, START * 0.9])
    expected = [xp.grad(script)(point) for point in points]
    assert_allclose(xp.vmap(xp.grad(script))(points), expected, rtol=1e-10)
    compiled = xp.jit(xp.grad(script))
    assert_allclose([compiled(point) for point in points], expected, rtol=1e-10)


def test_in_a_compiled_scalar_function():
    soft = xp.elementwise(lambda x: special.expit(x) * special.erf(x) if x > 0 else special.ndtr(x))
    plain = lambda x: np.where(x > 0, special.expit(x) * special.erf(x), special.ndtr(x))
    assert_allclose(xp.jacfwd(soft)(TIMES - 1.1), xp.jacfwd(plain)(TIMES - 1.1))


def test_a_function_without_an_implementation_is_refused_by_name():
    with pytest.raises(xp.DerivativeError, match=r"scipy.linalg.schur .*test_scripts.py:\d+.*custom_vjp"):
        xp.grad(lambda p: scipy.linalg.schur(np.diag(p))[0].sum())(START)
    with pytest.raises(xp.DerivativeError, match=r"scipy.special.struve .*test_scripts.py:\d+.*custom_vjp"):
        xp.grad(lambda p: special.struve(0, p).sum())(START)
    with pytest.raises(xp.DerivativeError, match=r"scipy.optimize.golden .*test_scripts.py:\d+"):
        xp.grad(lambda p: scipy.optimize.golden(lambda x: (x - p[0]) ** 2))(START)


def roots(p):
    anomaly = scipy.optimize.newton(
        lambda e, m: e - 0.5 * p[0] * np.sin(e) - m, TIMES + 0.1, args=(TIMES * p[1],), tol=1e-13
    )
    level = scipy.optimize.brentq(lambda x: math.exp(x) * x - p[0], 0, 3 * p[1], xtol=1e-15)
    exact = scipy.optimize.newton(lambda x: x * x - p[0] / 0.8, 1.0, fprime=lambda x: 2 * x, tol=1e-14)
    state = scipy.optimize.fsolve(
        lambda v: [v[0] ** 3 + v[1] - p[0], v[0] - p[1] * v[1] - level], [1, 0], xtol=1e-12
    )
    unmoved = (
        scipy.optimize.brentq(math.cos, 0, 2) + scipy.optimize.linear_sum_assignment(np.outer(p, p))[1][0]
    )
    return anomaly.sum() + level * exact + state @ state + unmoved


def writes(p):
    weights, drag, frozen = norm.pdf([0.0, 1]), DRAG([0.5, 1]), PRIOR.pdf([1.0, 2])
    weights *= p
    drag[0], frozen[1] = p
    return weights @ drag + frozen.prod()


@pytest.mark.parametrize("script", [roots, writes])
def test_roots_and_writes_into_results(script):
    check_script(script)


def test_a_root_has_derivatives_of_any_order_but_only_where_it_is_one():
    root = lambda p: scipy.optimize.brentq(lambda x: math.log(x) - p, 0.1, 9, xtol=1e-15)
    assert_allclose(xp.grad(xp.grad(xp.grad(root)))(1.0), math.e)
    with (
        pytest.raises(xp.DerivativeError, match=r"fsolve: .* not converged"),
        pytest.warns(RuntimeWarning),
    ):
        xp.grad(lambda p: scipy.optimize.fsolve(lambda x: x * x + p, 1.0)[0])(1.0)


def test_no_part_of_scipy_is_imported_unasked():
    program = """
import sys, dualarray as xp
from dualarray.interop.lookup import replacement_for
assert replacement_for(sys) is replacement_for(len) is replacement_for(3.0) is None and "scipy" not in sys.modules
from scipy.special import gammaln
parts = lambda: {name.split(".")[1] for name in sys.modules if name.startswith("scipy.")}
before = parts()
xp.grad(lambda x: gammaln(x))(2.0)
print(parts() - before)
"""
    assert python(program) == "set()"
