"""SciPy's solvers, fed by our derivatives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, least_squares, minimize

import dualarray as xp

T = np.linspace(0, 4, 30)


def rosenbrock(x, steepness):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    ("method", "second"),
    [
        ("L-BFGS-B", {}),
        ("SLSQP", {}),
        ("trust-exact", {"hess": xp.hessian(rosenbrock)}),
        ("Newton-CG", {"hessp": lambda x, v, k: xp.hvp(lambda x: rosenbrock(x, k), (x,), (v,))}),
    ],
)
def test_minimize(method, second):
    f = xp.value_and_grad(rosenbrock)
    assert_allclose(minimize(f, np.zeros(4), (10,), method, jac=True, tol=1e-10, **second).x, 1, atol=1e-4)


@pytest.mark.parametrize("jacobian", [xp.jacfwd, xp.jacrev, xp.sparse_jacobian])
def test_least_squares(jacobian):
    residuals = lambda p, y: p[0] * np.exp(-p[1] * T) - y
    fit = least_squares(residuals, [1, 1], jacobian(residuals), args=(2 * np.exp(-0.5 * T),))
    assert_allclose(fit.x, [2, 0.5], rtol=1e-6)


def test_curve_fit():
    model = lambda t, a, k: a * np.exp(-k * t)
    jacobian = lambda t, *p: np.transpose(xp.jacfwd(model, (1, 2))(t, *p))
    assert_allclose(curve_fit(model, T, model(T, 2, 0.5), jac=jacobian)[0], [2, 0.5])


@pytest.mark.parametrize(("method", "jacobian"), [("Radau", xp.jacobian), ("BDF", xp.sparse_jacobian)])
def test_solve_ivp(method, jacobian):
    rate = lambda t, y: np.array([-(y[0] ** 2), 1000 * (y[0] - y[1])])
    solution = solve_ivp(rate, (0, 3), [1.0, 0.0], method, jac=jacobian(rate, 1), rtol=1e-7, atol=1e-9)
    assert solution.njev > 0
    assert_allclose(solution.y[0, -1], 1 / 4, rtol=1e-5)


def test_a_function_may_return_dualarrays():
    assert_allclose(least_squares(lambda p: xp.exp(p) - 2, [0.0]).x, np.log(2))
    assert_allclose(minimize(lambda x: xp.sum((xp.asarray(x) - 1) ** 2), [0.0, 0.0]).x, 1, atol=1e-6)
