"""Jumps that a solver cannot locate are errors."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

import dualarray as xp


@xp.elementwise
def step(x, edge):
    return 1.0 if x < edge else 0.0


def chosen(x, edge):
    return np.argmax(np.array([x, edge])) * 1.0


@pytest.mark.parametrize("f", [step, chosen])
@pytest.mark.parametrize(
    "integrate",
    [lambda f: quad(f, 0, 1)[0], lambda f: solve_ivp(lambda t, y: [f(t)], (0, 1), [0.0]).y[0, -1]],
    ids=["quad", "solve_ivp"],
)
def test_a_moving_jump_that_cannot_be_located_is_refused(integrate, f):
    with pytest.raises(xp.DerivativeError, match="movement of the jump"):
        xp.grad(lambda edge: integrate(lambda x: edge * f(x, edge)))(0.4)
