import math

import numpy as np
import pytest
from scipy import integrate, optimize, special
from scipy.integrate import quad

import dualarray as xp
from tests.solvers.modes import everywhere, first_order, mapped, replayed, second_order


def test_parameters_and_limits_under_every_transform():
    area = lambda p: quad(lambda x, k: math.exp(-k * x), p[1], p[2], args=(p[0],))[0]
    everywhere(area, lambda p: (np.exp(-p[0] * p[1]) - np.exp(-p[0] * p[2])) / p[0], [0.7, 0.2, 1.5], 1e-9)


def step(x, p):
    return p[0] * x if x < p[1] else 3.0


KNOTS = np.array([0.0, 0.3, 1.0, 2.0])
#: An integral, its closed form, and a point.
CASES = {
    "to infinity": (
        lambda p: quad(lambda x: x * np.exp(-p[0] * x), p[1], np.inf),
        lambda p: np.exp(-p[0] * p[1]) * (p[1] / p[0] + p[0] ** -2),
    ),
    "from infinity": (
        lambda p: quad(lambda x: np.exp(p[0] * x), p[1], -np.inf),
        lambda p: -np.exp(p.prod()) / p[0],
    ),
    "whole line": (
        lambda p: quad(lambda x: np.exp(-p[0] * (x - p[1]) ** 2), -np.inf, np.inf),
        lambda p: np.sqrt(np.pi / p[0]),
    ),
    "turning points": (
        lambda p: quad(lambda x: x * x / np.sqrt(p[0] ** 2 - x * x), -p[0], p[0]),
        lambda p: np.pi * p[0] ** 2 / 2,
    ),
    "strong singularity": (
        lambda p: quad(lambda x: x ** (p[0] - 1.5), 0, p[1]),
        lambda p: p[1] ** (p[0] - 0.5) / (p[0] - 0.5),
    ),
    "points": (
        lambda p: quad(step, 0, 2, args=(p,), points=[5, p[1]]),
        lambda p: p[0] * p[1] ** 2 / 2 + 3 * (2 - p[1]),
    ),
    "a jump that is not named": (
        lambda p: quad(step, 0, 2 + p[0], args=(p,)),
        lambda p: p[0] * p[1] ** 2 / 2 + 3 * (2 + p[0] - p[1]),
    ),
    "a parameter that is only compared": (
        lambda p: quad(lambda x: x if x < p[1] else 0, 0, 2),
        lambda p: p[1] ** 2 / 2,
    ),
    "steps": (
        lambda p: quad(lambda x: np.asarray(x / p[0]).astype(int), 0, 2),
        lambda p: 4 - 3 * p[0],
    ),
    "a kink": (lambda p: quad(lambda x: abs(x - p[0]), 0, 2), lambda p: (p[0] ** 2 + (2 - p[0]) ** 2) / 2),
    "a table": (
        lambda p: quad(lambda x: np.interp(x, KNOTS, p[0] * np.array([0, 0, 0.7, 0.7])), 0, p[1]),
        lambda p: p[0] * (0.245 + 0.7 * (p[1] - 1)),
    ),
    "a root in the integrand": (
        lambda p: quad(lambda x: optimize.brentq(lambda y: y**3 - p[0] * x, 0, 9), 1, p[1]),
        lambda p: 0.75 * p[0] ** (1 / 3) * (p[1] ** (4 / 3) - 1),
    ),
    "an integral in the integrand": (
        lambda p: quad(lambda x: quad(lambda y: p[0] ** 2 * y, 0, x)[0], 0, p[1]),
        lambda p: p[0] ** 2 * p[1] ** 3 / 6,
    ),
    "fourier": (
        lambda p: quad(lambda x: np.exp(-p[0] * x), 0, np.inf, weight="sin", wvar=p[1]),
        lambda p: p[1] / (p @ p),
    ),
    "cosine": (
        lambda p: quad(lambda x: 1.0, p[0], 2, weight="cos", wvar=40 * p[1]),
        lambda p: (np.sin(80 * p[1]) - np.sin(40 * p.prod())) / (40 * p[1]),
    ),
    "principal value": (
        lambda p: quad(lambda x: p[0] * x, 0, 2, weight="cauchy", wvar=p[1]),
        lambda p: p[0] * (2 + p[1] * np.log(2 / p[1] - 1)),
    ),
    "algebraic": (
        lambda p: quad(lambda x: p[0], 0, p[1], weight="alg-loga", wvar=(-0.5, 0)),
        lambda p: p[0] * 2 * np.sqrt(p[1]) * (np.log(p[1]) - 2),
    ),
    "complex": (
        lambda p: [quad(lambda x: np.exp(1j * p[0] * x), 0, p[1], complex_func=True)[0].imag],
        lambda p: (1 - np.cos(p.prod())) / p[0],
    ),
    "quad_vec": (
        lambda p: [integrate.quad_vec(lambda x: np.exp(-np.outer(p, p) * x), 0, np.inf)[0].sum()],
        lambda p: np.sum(1 / p) ** 2,
    ),
    "dblquad": (
        lambda p: integrate.dblquad(
            lambda y, x, k: k * y, 0, p[1], 0, lambda x: np.sqrt(p[1] ** 2 - x * x), (p[0],)
        ),
        lambda p: p[0] * p[1] ** 3 / 3,
    ),
    "tplquad": (
        lambda p: integrate.tplquad(lambda z, y, x: 1.0, 0, p[0], 0, lambda x: x, 0, lambda x, y: p[1] * y),
        lambda p: p[1] * p[0] ** 3 / 6,
    ),
    "nquad": (
        lambda p: integrate.nquad(
            lambda x, y: np.exp(-p[0] * x) * abs(y - 1),
            [lambda y: (0, np.inf), (0, p[1])],
            opts=[{}, {"points": [1]}],
        ),
        lambda p: (1 + (p[1] - 1) ** 2) / 2 / p[0],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_closed_forms(name):
    integral, exact = CASES[name]
    second_order(lambda p: integral(p)[0], exact, np.array([0.8, 1.3]))


def test_a_branch_under_vmap_and_jit():
    integral, exact = CASES["a jump that is not named"]
    points = np.array([[0.8, 1.3], [0.5, 0.4]])
    mapped(lambda p: integral(p)[0], exact, points)
    replayed(lambda p: integral(p)[0], exact, points)


def test_a_derivative_that_oscillates_where_the_integrand_is_zero():
    first_order(lambda a: quad(lambda x: a * np.cos(60 * x), 0, 3)[0], lambda a: a * np.sin(180) / 60, 0.0)


def test_compiled_code_of_the_variable_alone():
    whole = quad(lambda x: special.struve(0, x), 0, 2)[0]
    first_order(lambda a: quad(lambda x: a**2 * special.struve(0, x), 0, 2)[0], lambda a: a**2 * whole, 1.5)


def test_a_divergent_integral_warns_and_has_no_derivative():
    with pytest.warns(integrate.IntegrationWarning), pytest.raises(xp.DerivativeError, match="not converged"):
        xp.grad(lambda a: quad(lambda x: a / x, 0, 1)[0])(1.0)


def test_a_jump_that_moves_in_two_dimensions_is_refused():
    with pytest.raises(xp.DerivativeError, match="jump or a kink that the parameters move"):
        xp.grad(lambda a: integrate.dblquad(lambda y, x: 1.0 if x < a else 0.0, 0, 1, 0, 1)[0])(0.5)


def test_scipy_integrates_what_has_no_derivative():
    constant = lambda: quad(lambda x: math.sqrt(x) if x > 0.3 else 0, 0, 1, full_output=1)
    assert (
        xp.grad(lambda a: a * constant()[0] * constant()[2]["last"])(2.0)
        == constant()[0] * constant()[2]["last"]
    )
