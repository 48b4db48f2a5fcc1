import math

import numpy as np
import pytest
from scipy import integrate, optimize
from scipy.optimize import minimize

import dualarray as xp
from tests.solvers.modes import everywhere, first_order, mapped, replayed, second_order

POINT = np.array([0.8, 1.3])
POINTS = np.array([POINT, [1.1, 1.2]])
TIMES = np.linspace(0, 1, 5)
DATA = np.array([0.1, 0.5, 0.4, 1.1, 1.2])


def cubic(x, p):
    return p[0] * x**3 - p[1]


def system(v, p):
    return [v[0] * v[1] - p[1], v[0] ** 2 - p[0] * v[1]]


ROOTS = {
    "brentq": lambda p: optimize.brentq(cubic, 0, 3 * p[1], (p,), full_output=True)[1].root,
    "toms748": lambda p: optimize.toms748(lambda x: cubic(x, p), 0, 4),
    "newton": lambda p: optimize.newton(cubic, 1.0, lambda x, p: 3 * p[0] * x**2, (p,)),
    "newton on arrays": lambda p: optimize.newton(cubic, np.ones(2), args=(p,))[1],
    "root_scalar": lambda p: optimize.root_scalar(cubic, (p,), bracket=[0, 4]).root,
    "halley": lambda p: (
        optimize.root_scalar(lambda x: (cubic(x, p), 3 * p[0] * x * x, 6 * p[0] * x), x0=1, fprime2=True).root
    ),
    "fixed_point": lambda p: optimize.fixed_point(lambda x: np.sqrt(p[1] / p[0] / x), 1.0),
    "fsolve": lambda p: optimize.fsolve(system, [1, 1], (p,))[0] / p[0] ** (2 / 3),
    "root": lambda p: optimize.root(system, [1, 1], (p,)).x[0] / p[0] ** (2 / 3),
    "root by lm": lambda p: optimize.root(lambda x: [cubic(x[0], p)] * 2, 1, method="lm").x[0],
    "root by broyden": lambda p: optimize.root(cubic, 1.0, (p,), "broyden1", tol=1e-10).x,
}


@pytest.mark.parametrize("name", ROOTS)
def test_roots(name):
    exact = lambda p: (p[1] / p[0]) ** (1 / 3)
    second_order(ROOTS[name], exact, POINT)
    mapped(ROOTS[name], exact, POINTS)


def test_a_callback_that_branches_under_every_transform():
    root = lambda p: optimize.brentq(lambda x: math.exp(x) - p[1] if x > 0 else p[0] * x - 9, -1, 2)
    everywhere(root, lambda p: np.log(p[1]), POINT)


def test_elementwise():
    elementwise = pytest.importorskip("scipy.optimize.elementwise")
    find_root, find_minimum, bracket_root = (
        elementwise.find_root,
        elementwise.find_minimum,
        elementwise.bracket_root,
    )

    def loss(p):
        f = lambda x, c: p[0] * x**3 - c
        roots = find_root(f, bracket_root(f, 0.0, args=(p,)).bracket, args=(p,))
        low = find_minimum(lambda x, c: np.exp(x) - c * x, (-3, 0, 3), args=(p,))
        return np.sum(roots.x + low.x + low.f_x)

    exact = lambda p: np.sum((p / p[0]) ** (1 / 3) + np.log(p) + p - p * np.log(p))
    second_order(loss, exact, POINT)
    mapped(loss, exact, POINTS)


def bowl(x, p):
    return np.exp(x[0]) - p[0] * x[0] + (x[1] - p[1] * x[0]) ** 2


@pytest.mark.parametrize("method", [None, "Nelder-Mead", "L-BFGS-B", "SLSQP", "trust-exact"])
def test_minimize(method):
    def loss(p):
        hess = {"jac": xp.grad(bowl), "hess": xp.hessian(bowl)} if method == "trust-exact" else {}
        result = minimize(bowl, [0, 1], (p,), method, tol=1e-13 if method else 1e-9, **hess)
        return result.x[1] + result.fun

    second_order(loss, lambda p: (p[1] - p[0]) * np.log(p[0]) + p[0], POINT)


def test_minimize_replays_and_maps():
    def loss(p):
        result = minimize(bowl, np.zeros(2), (p,), tol=1e-9)
        return result.x[1] + 0 * result.nit

    exact = lambda p: p[1] * np.log(p[0])
    replayed(loss, exact, POINTS)
    mapped(loss, exact, POINTS)


def distance(x):
    return (x[0] - 2) ** 2 + (x[1] - x[0]) ** 2


CONSTRAINED = {
    "bounds": (lambda p: {"bounds": [(None, p[0] * p[1]), (-5, None)]}, lambda p: 2 * p[0] * p[1]),
    "Bounds": (lambda p: {"bounds": optimize.Bounds([-5, 3 * p[0]], 9)}, lambda p: 1 + 4.5 * p[0]),
    "equation": (
        lambda p: {"constraints": {"type": "eq", "fun": lambda x: x[1] - p[0] ** 2}},
        lambda p: 1 + 1.5 * p[0] ** 2,
    ),
    "inequalities": (
        lambda p: {
            "constraints": [{"type": "ineq", "fun": lambda x, p: [p[1] - x[0] ** 2, 9 - x[1]], "args": (p,)}]
        },
        lambda p: 2 * np.sqrt(p[1]),
    ),
    "linear": (
        lambda p: {"constraints": optimize.LinearConstraint([[p[0], 0]], ub=p[1])},
        lambda p: 2 * p[1] / p[0],
    ),
    "nonlinear": (
        lambda p: {
            "constraints": optimize.NonlinearConstraint(lambda x: x[0] ** 2, -1, p[1]),
            "bounds": [(0, 5), (3 * p[0], 5)],
        },
        lambda p: np.sqrt(p[1]) + 3 * p[0],
    ),
}


@pytest.mark.parametrize("name", CONSTRAINED)
def test_bounds_and_constraints(name):
    options, exact = CONSTRAINED[name]
    loss = lambda p: minimize(distance, [0.5, 3.0], tol=1e-12, **options(p)).x.sum()
    second_order(loss, exact, POINT)
    mapped(loss, exact, POINTS)


def test_an_interior_method_stops_short_of_its_bound():
    loss = lambda b: minimize(
        distance, [0, 1], method="trust-constr", bounds=[(None, b), (None, None)], hess=xp.hessian(distance)
    ).x[1]
    assert xp.grad(loss)(1.0) == pytest.approx(1)


@pytest.mark.parametrize(("centre", "slope"), [(1 - 1e-4, 1), (1 + 1e-4, 0)])
def test_a_bound_that_is_near_need_not_be_active(centre, slope):
    best = lambda c: optimize.minimize_scalar(lambda x: np.cosh(x - c), bounds=(0, 1)).x
    assert xp.grad(best)(centre) == pytest.approx(slope)


def test_minimize_scalar():
    best = lambda p: optimize.minimize_scalar(lambda x: p[1] * np.exp(x) - p[0] * x, tol=1e-12).x
    second_order(best, lambda p: np.log(p[0] / p[1]), POINT)


def test_a_minimum_has_a_derivative_where_its_place_has_none():
    found = lambda a: minimize(lambda x: (x[0] + x[1] - 1) ** 2 + a * (x[0] + x[1]), [0, 0], tol=1e-9)
    assert xp.grad(lambda a: found(a).fun)(0.5) == pytest.approx(0.75)
    with pytest.raises(xp.DerivativeError, match=r"minimize: .*singular"):
        xp.grad(lambda a: found(a).x[0])(0.5)


def line_fit(data, weights=1.0):
    design = np.stack([TIMES, np.ones(5)], axis=1) * np.reshape(weights, (-1, 1))
    inverse = np.linalg.inv(design.T @ design)
    best = inverse @ design.T @ (data * weights)
    return best, inverse * np.sum((design @ best - data * weights) ** 2) / 3


def test_curve_fit_with_its_covariance():
    def loss(data):
        best, covariance = optimize.curve_fit(lambda t, a, b: np.log(a) * t + b, TIMES, data, sigma=1 + data)
        return np.log(best[0]) + covariance[1, 1]

    def exact(data):
        best, covariance = line_fit(data, 1 / (1 + data))
        return best[0] + covariance[1, 1]

    second_order(loss, exact, DATA)
    replayed(loss, exact, [DATA, DATA**2])


def test_least_squares():
    def loss(data):
        result = optimize.least_squares(lambda x: x[0] ** 3 * TIMES + x[1] - data, [1, 0], gtol=1e-12)
        return result.x[0] ** 3 + result.cost + result.fun[0] + optimize.leastsq(lambda x: x - data, 0)[0][0]

    def exact(data):
        best = line_fit(data)[0]
        return best[0] + np.sum((best[0] * TIMES + best[1] - data) ** 2) / 2 + best[1] - data[0] + data.mean()

    second_order(loss, exact, DATA)


def test_least_squares_with_a_robust_loss_and_bounds():
    def loss(p):
        residuals = lambda x: np.array([x[0], x[0] - p[1], x[0] - 9, x[1] - 5])
        tolerances = {"ftol": 1e-15, "gtol": 1e-12, "xtol": 1e-12}
        bounds = ([-9, -9], [9, p[1] ** 2])
        return optimize.least_squares(
            residuals, [0, 0], bounds=bounds, loss="huber", f_scale=2 * p[0], **tolerances
        ).x.sum()

    second_order(loss, lambda p: p[1] / 2 + p[0] + p[1] ** 2, POINT)


def test_shooting_through_an_ode():
    def speed(k):
        end = lambda v: integrate.solve_ivp(
            lambda t, y: [y[1], -k * y[1]], (0, 1), [0, v], "DOP853", rtol=1e-8
        ).y[0, -1]
        return optimize.newton(lambda v: end(v) - 1, 1.0)

    first_order(speed, lambda k: k / (1 - np.exp(-k)), 0.7)


def test_a_search_that_fails_has_no_derivative():
    found = lambda p: minimize(bowl, [3, 1], (p,), options={"maxiter": 2})
    assert xp.grad(lambda p: found(p).fun if found(p).success else p[0])(POINT).tolist() == [1, 0]
    for entry in ("x", "fun"):
        with pytest.raises(xp.DerivativeError, match=r"minimize: .*not converged"):
            xp.grad(lambda p, entry=entry: found(p)[entry].sum())(POINT)
    with pytest.raises(ValueError, match="different signs"):
        xp.grad(lambda p: optimize.brentq(cubic, 5, 6, (p,)))(POINT)


def test_a_minimum_at_a_kink_is_refused():
    with pytest.raises(xp.DerivativeError, match="not converged"):
        xp.grad(lambda a: optimize.minimize_scalar(lambda x: (x - a) ** 2 + abs(x)).x)(0.2)


def test_by_products_of_the_search_are_refused():
    with pytest.raises(xp.DerivativeError, match=r"hess_inv.*by-product"):
        xp.grad(lambda p: minimize(bowl, [0, 1], (p,)).hess_inv[0, 0])(POINT)


def test_a_message_is_that_of_the_call():
    def length(start):
        return len(minimize(lambda x: np.cosh(x[0]), [start], options={"maxiter": 2}).message) + 0 * start

    jitted = xp.jit(length)
    assert [jitted(start) for start in (0.0, 5.0, 0.0)] == [length(start) for start in (0.0, 5.0, 0.0)]
