"""A solver locates the jumps and kinks of extremes and sorts. Those that it cannot locate are errors."""

import math

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.stats import rankdata

import dualarray as xp
from tests.solvers.modes import everywhere, first_order


@xp.elementwise
def step(x, edge):
    return 1.0 if x < edge else 0.0


def chosen(x, edge):
    return np.argmax(np.array([x, edge])) * 1.0


def among_many(x, edge):
    return np.argsort(np.linspace(0, 1, 300) * (x - edge))[0] * 1.0


def ranked(x, edge):
    return rankdata(np.array([x, edge]))[0]


with_each_solver = pytest.mark.parametrize(
    "integrate",
    [lambda f: quad(f, 0, 1)[0], lambda f: solve_ivp(lambda t, y: [f(t)], (0, 1), [0.0], rtol=1e-8).y[0, -1]],
    ids=["quad", "solve_ivp"],
)


@pytest.mark.parametrize("f", [step, chosen, among_many, ranked])
@with_each_solver
def test_a_moving_jump_that_cannot_be_located_is_refused(integrate, f):
    with pytest.raises(xp.DerivativeError, match="movement of the jump"):
        xp.grad(lambda edge: integrate(lambda x: edge * f(x, edge)))(0.4)


@pytest.mark.parametrize(
    ("f", "curvature"),
    [
        (lambda x, edge: np.max(np.array([edge, -1.0, x])), 1),
        (lambda x, edge: np.array([[edge, 5.0], [x, x]]).min(), -1),
        (lambda x, edge: np.sort(np.array([x, 2.0, edge])) @ [1.0, 4.0, 9.0], 3),
        (lambda x, edge: np.median(np.array([edge, x, 3.0])), 1),
    ],
    ids=["max", "min", "sort", "median"],
)
@with_each_solver
def test_the_kink_of_an_extreme_has_curvature(integrate, f, curvature):
    slope = xp.grad(lambda edge: integrate(lambda x: f(x, edge)))
    assert (slope(0.5) - slope(0.3)) / 0.2 == pytest.approx(curvature, rel=1e-2)
    assert xp.grad(slope)(0.4) == pytest.approx(curvature, rel=1e-4)


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x, edge: np.argsort(np.array([2.0, x, edge]))[0] * 1.0, -1),
        (lambda x, edge: np.isclose(x, edge + 0.4, 0, 0.3) * 1.0, -1),
        (lambda x, edge: np.arctan2(x - edge, -1.0), np.arctan(0.4) + np.arctan(0.6) - 2 * np.pi),
    ],
    ids=["argsort", "isclose", "arctan2"],
)
@with_each_solver
def test_a_jump_inside_a_function_moves(integrate, f, slope):
    assert xp.grad(lambda edge: integrate(lambda x: f(x, edge)))(0.4) == pytest.approx(slope, rel=1e-4)


def unsaturated(x, edge):
    return 1.0 if np.clip(x, -1, edge) == x else 0.0


def winner(x, edge):
    rivals = np.array([x, edge, -1.0])
    return (rivals == rivals.max()) @ np.array([0.0, 1.0, 5.0])


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (unsaturated, 1),
        (winner, 1),
        (lambda x, edge: 1.0 if np.maximum(x - edge, 0) else 0.0, -1),
        (lambda x, edge: 1.0 * (np.maximum(edge - x, 0) > 0), 1),
        (lambda x, edge: 3 * abs(x - edge) / (x - edge) if x != edge else 0.0, -6),
    ],
    ids=["clip", "max", "truth", "onto a plateau", "quotient"],
)
@with_each_solver
def test_a_jump_that_is_made_of_a_kink_moves(integrate, f, slope):
    assert xp.grad(lambda edge: integrate(lambda x: f(x, edge)))(0.4) == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x, edge: [0.0, 1.0, 2.0][int(x / edge)], -3),
        (lambda x, edge: 1.0 * math.floor(x / edge), -3),
        (lambda x, edge: 1.0 * math.isclose(x, edge + 0.4, abs_tol=0.3), -1),
    ],
    ids=["int", "floor", "isclose"],
)
@with_each_solver
def test_a_jump_that_python_makes_moves(integrate, f, slope):
    assert xp.grad(lambda edge: integrate(lambda x: f(x, edge)))(0.4) == pytest.approx(slope, rel=1e-4)


def final_state(rates, **options):
    return solve_ivp(lambda t, y: rates(t, *y), (0, 1), [0.0, 0.0], rtol=1e-8, atol=1e-10, **options).y[1, -1]


def test_an_integrator_that_stops_at_saturation_under_each_transform():
    def wound_up(limit):
        return final_state(lambda t, demand, total: [2.0, demand * (np.minimum(demand, limit) == demand)])

    everywhere(wound_up, lambda limit: limit**2 / 4, 0.8, rtol=1e-5)


def test_equality_at_the_first_point_alone_is_no_jump():
    def guarded(rate):
        return final_state(lambda t, x, total: [1.0, 7.0 if x + rate - 0.5 == 0 else rate])

    first_order(guarded, lambda rate: rate, 0.5)


def stored(inflow, opening, method):
    def rates(t, level, total):
        return [inflow * (t > opening) - 0.3 * level - 0.2 * (level > 0), level]

    return final_state(rates, method=method)


@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau"])
def test_a_state_leaves_its_rest_on_a_threshold_at_a_fixed_time(method):
    per_inflow = (0.6 - (1 - np.exp(-0.18)) / 0.3) / 0.3
    first_order(lambda inflow: stored(inflow, 0.4, method), lambda inflow: (inflow - 0.2) * per_inflow, 1.0)


def test_a_state_that_leaves_its_rest_at_a_moving_time_is_refused():
    with pytest.raises(xp.DerivativeError, match="on which it rested"):
        xp.grad(lambda opening: final_state(lambda t, level, wet: [1.0 * (t > opening), 1.0 * (level != 0)]))(
            0.4
        )
