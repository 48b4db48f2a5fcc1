"""Library calls that a replay makes without returning to Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.backends.cpu import replay
from dualarray.ir.routine import Lapack
from tests.transforms.jit.counting import counted


@pytest.fixture
def in_python(monkeypatch):
    """The calls that Python has made for replays."""
    calls, succeeds = [], replay.succeeds
    monkeypatch.setattr(replay, "succeeds", lambda call, arrays: calls.append(call) or succeeds(call, arrays))
    return calls


def algebra(a, b):
    return (
        np.linalg.inv(a),
        np.linalg.solve(a, b),
        np.linalg.det(a),
        np.linalg.cholesky(a),
        *np.linalg.slogdet(a),
    )


def definite(rng, shape, dtype):
    root = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype == "c16" else 0)
    return (root @ root.mT.conj() + 4 * np.eye(shape[-1]) + np.triu(root, 1) / 4).astype(dtype)


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (2, 3, 4, 4), (1, 50, 50)])
@pytest.mark.parametrize("dtype", ["f8", "c16", "f4"])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.mT[..., ::-1, ::-1]], ids=["plain", "strided"])
def test_small_matrices(shape, dtype, view, rng, in_python):
    f = lambda a, b: algebra(view(a), view(b))
    jitted = xp.jit(f)
    for _ in range(2):
        a, b = definite(rng, shape, dtype), rng.standard_normal((shape[-1], shape[-1])).astype(dtype)
        with np.errstate(over="ignore"):
            for got, expected in zip(jitted(a, b), f(a, b), strict=True):
                assert_allclose(got, expected, rtol=1e-12, atol=1e-15)
    assert dtype == "f4" or {call.native for call in in_python} == (
        {Lapack.LOG_DETERMINANT} if dtype == "c16" else set()
    )


@pytest.mark.parametrize("stacks", [((), (3,)), ((2, 1), (3,)), ((2, 3), (3,))])
def test_stacks_that_broadcast(stacks, rng):
    a, b = definite(rng, (*stacks[0], 3, 3), "f8"), rng.standard_normal((*stacks[1], 3, 2))
    assert_allclose(xp.jit(xp.linalg.solve)(a, b), np.linalg.solve(a, b))


def test_the_gradient_of_a_determinant(rng, in_python):
    f = counted(xp.grad(np.linalg.det))
    a = rng.standard_normal((3, 3))
    assert_allclose(f(a), np.linalg.det(a) * np.linalg.inv(a).T)
    assert not in_python
    for hard in (np.diag([2.0, 3.0, 0.0]), a * 1e-106, a * 1e120):
        with np.errstate(all="ignore"):
            assert_allclose(f(hard), xp.grad(np.linalg.det)(hard), rtol=1e-13)
    assert f.runs() == 1


@pytest.mark.parametrize("name", ["inv", "cholesky", "solve"])
def test_a_matrix_that_fails_in_a_replay(name):
    f = xp.jit(lambda a: getattr(np.linalg, name)(*[a] * (1 + (name == "solve"))))
    f(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError, match=name):
        f(np.zeros((2, 2)))
    assert np.isnan(f(np.full((2, 2), np.nan))).any()
    assert_array_equal(f(np.eye(2)), np.eye(2))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "c16"])
def test_running_sums_and_products(dtype, rng, in_python):
    def f(x):
        views = (x, x[::-1, 0], x[0].T, x[0, 0, ::-2])
        return [run(y, axis) for run in (np.cumsum, np.cumprod) for y in views for axis in range(y.ndim)]

    x = (3 * rng.standard_normal((3, 4, 5))).astype(dtype)
    for got, expected in zip(xp.jit(f)(x), f(x), strict=True):
        assert_array_equal(got, expected)
    assert dtype == "c16" or not in_python
    assert_array_equal(xp.jit(lambda x: np.cumsum(x.T, 0))(x), np.cumsum(x.T, 0))
