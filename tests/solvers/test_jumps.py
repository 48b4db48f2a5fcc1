"""A solver locates the jumps and kinks of extremes and sorts. Those that it cannot locate are errors."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.stats import rankdata

import dualarray as xp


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
