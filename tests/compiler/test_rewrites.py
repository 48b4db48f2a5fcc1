"""Reshapes and thin matrix products, which are rewritten so that they fuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.compiler.fusion import axis_splitting, contractions
from dualarray.compiler.plans import plan_for


@pytest.fixture
def at_any_size(monkeypatch):
    for module in (contractions, axis_splitting):
        monkeypatch.setattr(module, "MIN_FUSED_ELEMENTS", 0)
    yield
    plan_for.cache_clear()


def assert_agrees(f, *args):
    gradient = xp.value_and_grad(lambda *args: np.sum(np.sin(f(*args))), tuple(range(len(args))))
    with xp.config(fusion="off"):
        expected = gradient(*args)
    with xp.config(fusion="always"):
        assert_allclose(f(*map(xp.asarray, args)), f(*args), atol=1e-13)
        got = gradient(*args)
    for each, reference in zip((got[0], *got[1]), (expected[0], *expected[1]), strict=True):
        assert_allclose(each, reference, atol=1e-12)


RESHAPES = {
    "merged": (lambda x, row: np.cos(x * row).reshape(-1) * 2, True),
    "split": (lambda x, row: np.cos(x * row).reshape(2, 3, 4, 3).sum(axis=(1, 3)), True),
    "regrouped": (
        lambda x, row: np.cos(np.cos(x * row).reshape(3, 24).T.reshape(2, 12, 3) + row[:, None]),
        True,
    ),
    "crossing": (lambda x, row: np.cos(x * row).reshape(9, 8) * 2, False),
    "sliced": (lambda x, row: np.cos(x * row).reshape(-1)[1:] * 2, False),
    "in two ways": (
        lambda x, row: (x * row).reshape(2, 3, 12)[0] + (x * row).reshape(3, 2, 12).max(1),
        False,
    ),
}


@pytest.mark.parametrize("name", RESHAPES)
def test_reshapes(name, at_any_size, rng):
    (f, fuses), args = RESHAPES[name], (rng.random((6, 12)), rng.random(12))
    assert_agrees(f, *args)
    with xp.config(fusion="always"):
        assert (len(xp.explain(f, *args).kernels) == 1) == fuses


@pytest.mark.parametrize(
    "shapes",
    [((9, 3, 3), (9, 3, 3)), ((2, 1, 70, 6), (3, 6, 5)), ((40, 37), (37,)), ((37,), (37, 40))],
    ids=str,
)
def test_thin_products(shapes, at_any_size, rng):
    args = [rng.uniform(-1, 1, shape) for shape in shapes]
    assert_agrees(np.matmul, *args)
    with xp.config(fusion="always"):
        assert "matmul" not in xp.explain(np.matmul, *args).evaluations[0].calls


def test_zero_wins_in_a_fused_product(at_any_size, fused):
    weights = np.array([[np.inf, 1.0], [2, 3]])
    gradient = xp.grad(lambda x: np.sum((x @ weights)[:, 1]))(np.ones((9, 2)))
    assert_allclose(gradient, np.broadcast_to([1, 3], (9, 2)))


def test_a_costly_factor_is_computed_once_for_each_of_its_elements(rng):
    w, x = rng.random(30), rng.random((20_000, 30))
    with xp.config(fusion="always"):
        (chain,) = [
            k
            for k in xp.explain(xp.grad(lambda w, x: np.sum(np.sin(x @ w))), w, x).kernels
            if "cos" in k.operations
        ]
    assert "fmuladd.v1f64" not in chain.source


def test_wide_products_go_to_the_blas(rng):
    x = rng.random((300, 300))
    assert "matmul" in xp.explain(lambda x: np.tanh(x) @ x, x).evaluations[0].calls
