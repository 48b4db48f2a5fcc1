"""How products with vectors and stacks are planned, and that they come out right."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.backends.cpu.backend import CpuBackend
from dualarray.ir.routine import KernelCall, Product

RNG = np.random.default_rng(0)


@pytest.fixture
def actions(monkeypatch):
    """Those of the last replay that was made."""
    found, load = [], CpuBackend.load

    def spy(backend, routine, threads):
        found[:] = routine.actions
        return load(backend, routine, threads)

    monkeypatch.setattr(CpuBackend, "load", spy)
    return found


@pytest.mark.parametrize("shape", [(1030, 1030), (1030, 2052)])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix_is_read_once_for_its_product_with_a_vector_and_both_derivatives(actions, shape, transposed):
    def f(a, x):
        y = x @ a.T if transposed else a @ x
        return np.sum(y * y)

    a, x = RNG.normal(size=shape), RNG.normal(size=shape[1])
    step = xp.jit(xp.value_and_grad(f, (0, 1)))
    step(a, x)
    value, (by_a, by_x) = step(a, x)
    assert_allclose(value, f(a, x))
    assert_allclose(by_a, 2 * np.outer(a @ x, x), atol=1e-9)
    assert_allclose(by_x, 2 * a.T @ (a @ x), atol=1e-8)
    assert sum(any(math.prod(p.shape) == a.size for p in action.places) for action in actions) == 1


def test_a_stack_of_rows_is_one_product_without_copies(actions):
    def f(a, b):
        return np.sum((a.reshape(20, 30, 1, 128) @ b).reshape(a.shape) ** 2)

    a, b = RNG.normal(size=(20, 30, 128)), RNG.normal(size=(128, 128))
    step = xp.jit(xp.grad(f, (0, 1)))
    step(a, b)
    by_a, by_b = step(a, b)
    assert_allclose(by_a, 2 * a @ b @ b.T, atol=1e-9)
    assert_allclose(by_b, 2 * np.tensordot(a, a @ b, ((0, 1), (0, 1))), atol=1e-8)
    assert [type(action) for action in actions] == [Product, KernelCall, Product, Product]


@pytest.mark.parametrize("rows", [200, 300])
def test_the_gradient_in_a_transposed_factor_is_not_copied(actions, rows):
    w, x = RNG.normal(size=(rows, 200)), RNG.normal(size=(400, 200))
    gradient = xp.grad(lambda w, x: np.sum((x @ w.T) ** 2))
    for step in (gradient, *[xp.jit(gradient)] * 2):
        assert_allclose(step(w, x), 2 * w @ x.T @ x, atol=1e-9)
    assert type(actions[-1]) is Product


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_cholesky_rule_by_halves(monkeypatch, dtype):
    from dualarray.linalg.primitives import triangular

    root = RNG.normal(size=(2, 11, 11)) + (1j * RNG.normal(size=(2, 11, 11)) if dtype is complex else 0)
    a, direction = root @ root.conj().mT + np.eye(11), root[::-1]
    f = lambda a: np.sum(abs(np.linalg.cholesky(a) + 1) ** 3)

    def derivatives():
        return xp.jvp(np.linalg.cholesky, (a,), (direction,))[1], xp.grad(f)(a), xp.hvp(f, (a,), (direction,))

    expected = derivatives()
    monkeypatch.setattr(triangular, "_MAX_UNSPLIT_ROWS", 3)
    for ours, whole in zip(derivatives(), expected):
        assert_allclose(ours, whole, atol=1e-9)
