import numpy as np
import pytest

import dualarray as xp
from tests.solvers.modes import everywhere, first_order, second_order


def cube_root(a, steps=45):
    low, high = np.zeros_like(a), np.zeros_like(a) + 4
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = np.where(middle**3 < a, middle, low), np.where(middle**3 < a, high, middle)
    return xp.implicit(lambda x: x**3 - a, low)


def test_a_bisection_under_every_transform():
    everywhere(lambda a: np.sum(cube_root(a, 25) ** 2), lambda a: np.sum(a ** (2 / 3)), [2.0, 5.0])


def test_third_derivatives():
    assert xp.grad(xp.grad(xp.grad(cube_root)))(8.0) == pytest.approx(10 / 27 * 8 ** (-8 / 3))


def test_a_warm_start():
    def root(a):
        x = 2.0
        x = x - 0.01 * (x * x - a)
        return xp.implicit(lambda x: x * x - a, x)

    assert xp.grad(root)(4.0) == pytest.approx(0.25)


def test_containers_and_complex_unknowns():
    def loss(p):
        a, b = map(float, xp.stop_gradient(p))
        residual = lambda s: (s["z"].conjugate() - 1j * p[0], s["x"] * abs(s["z"]) ** 2 - p[1])
        found = xp.implicit(residual, {"x": np.array([b / a**2]), "z": -1j * a})
        return found["x"][0] + found["z"].imag

    second_order(loss, lambda p: p[1] / p[0] ** 2 - p[0], np.array([1.5, 2.0]))


def test_many_equations_of_one_unknown_need_no_matrix():
    with xp.config(fusion="off"):
        first_order(lambda a: cube_root(a, 25).sum(), lambda a: np.cbrt(a).sum(), np.linspace(1, 9, 100_000))


def test_coupled_equations():
    matrix = np.eye(12) + np.eye(12, k=1)
    solution = lambda b: np.linalg.solve(matrix, b)
    first_order(
        lambda b: xp.implicit(lambda x: matrix @ x - b, solution(b))[0], lambda b: solution(b)[0], np.ones(12)
    )


def test_outside_a_transform():
    solution = np.array([2.0])
    assert xp.implicit(lambda x: x * x - 4, solution) is solution
    a = xp.dual(4.0, [1.0])
    assert xp.implicit(lambda x: x * x - a, solution).partials == 0.25


@pytest.mark.parametrize("transform", [xp.grad, xp.jacfwd])
@pytest.mark.parametrize(
    ("residual", "solution", "message"),
    [
        (lambda x, a: x * x - a - 4, 1.9, "not converged"),
        (lambda x, a: x * x - a, 0.0, "singular"),
        (lambda x, a: (x - 1) ** 2 - a, 1 + 1e-9, "singular"),
        (lambda x, a: [x[0] + 0.1 * x[1] - a, 3 * x[0] + 0.3 * x[1]], np.zeros(2), "singular"),
    ],
)
def test_a_solution_without_a_derivative(transform, residual, solution, message):
    with pytest.raises(xp.DerivativeError, match=rf"implicit: .*{message}.*test_implicit.py:\d+"):
        transform(lambda a: np.sum(xp.implicit(lambda x: residual(x, a), solution)))(0.0)


def test_bad_arguments():
    with pytest.raises(ValueError, match="as many real numbers as the solution, 2, received 1"):
        xp.grad(lambda a: xp.implicit(lambda x: x.sum() - a, np.ones(2))[0])(2.0)
    with pytest.raises(TypeError, match="solution must be a float"):
        xp.implicit(lambda x: x, 1)
