import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import LARGE, assert_same, check_first_derivatives


def writes(x, i):
    y = np.zeros_like(x[:, None] + x)
    row = y[1]
    row[:] = x
    y[i] += x[i] * x[::-1]
    y[[0, 0], [i, 2]] = x[:2]
    y[y > 2] = 0.5
    y.T[0] *= x
    return y


def test_writes_and_batched_indices_against_a_loop(path, rng):
    x, i = rng.standard_normal((5, 3)), np.array([0, 1, 2, -1, -2])
    loop = lambda x: np.stack([writes(*each) for each in zip(x, i)])
    mapped = lambda x: xp.vmap(writes)(x, i)
    assert_allclose(mapped(xp.asarray(x)), loop(x))
    check_first_derivatives(mapped, [x], loop)
    slope = xp.grad(lambda x, i: xp.sum(writes(x, i) ** 2))
    assert_allclose(xp.vmap(slope)(xp.asarray(x), i), [slope(*each) for each in zip(x, i)])


def test_an_unmapped_array_takes_batched_writes_and_the_caller_sees_none():
    def mark(board, i, x):
        board[i] = x
        return board

    board = np.zeros(3, int)
    assert_same(xp.vmap(mark, (None, 0, 0))(board, np.arange(3), np.full(3, 2.5)), 2 * np.eye(3, dtype=int))
    assert not board.any()


def test_axes_follow_containers(rng):
    a, b, c = rng.random((2, 4)), rng.random(2), rng.random((4, 2))

    def f(p, label, scale):
        return {"sum": (p["a"] + p["b"]) * scale, "same": p["b"], "size": len(label)}

    out_axes = {"sum": -1, "same": None, "size": 0}
    out = xp.vmap(f, [{"a": 1, "b": None}, None], out_axes)({"b": b, "a": a}, "abc", scale=c)
    assert_same(out["sum"], (a + b[:, None]) * c.T)
    assert_same(out["same"], b)
    assert_same(out["size"], np.full(4, 3))
    assert type(out["sum"]) is np.ndarray


def test_nesting_calls_the_function_once_and_fuses(rng):
    calls, x, y = [], rng.random(LARGE), rng.random(3)

    def f(x, y):
        calls.append(x.shape)
        return xp.tanh(x * y) + x

    table = xp.vmap(xp.vmap(f, (0, None)), (None, 0))
    assert_allclose(table(x, y), np.tanh(x * y[:, None]) + x)
    assert calls == [()]
    assert len(xp.explain(table, x, y).kernels) == 1


@pytest.mark.parametrize("count", [0, 1])
def test_small_batches(count):
    x = np.ones((count, 3))
    assert_same(xp.vmap(xp.grad(lambda x: xp.mean(x[1:] ** 2)))(x), x * [0, 1, 1])
    assert_same(xp.vmap(lambda: 2.0, axis_size=count)(), np.full(count, 2.0))


def test_partials_made_inside_come_out():
    y = xp.vmap(lambda x: xp.dual(x, np.eye(2)) ** 2, out_axes=1)(np.array([[1.0, 2], [3, 4], [5, 6]]))
    assert_same(y.partials, [[[2.0, 6, 10], [0, 0, 0]], [[0, 0, 0], [4, 8, 12]]])


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x + 1,
        np.asarray,
        float,
        lambda x: xp.grad(lambda y: x)(1.0),
        lambda x: xp.grad(lambda y: y)(x),
        lambda x: xp.stop_gradient(x) * 2,
        lambda x: xp.vmap(lambda y: x)(np.ones(2)),
    ],
)
def test_a_slice_that_outlives_its_batch_is_never_taken_for_the_stack(use):
    kept = []
    xp.vmap(kept.append)(np.ones(2))
    with pytest.raises((TypeError, ValueError), match="under vmap"):
        use(kept[0])


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.vmap(lambda x: x[x > 0])(X), ValueError, "differ within the batch"),
        (lambda: xp.vmap(lambda x: x[x[0] > 0])(X * [[1], [-1]]), ValueError, "must have one shape"),
        (lambda: xp.vmap(lambda x, i: x[i])(X, np.array([0, 3])), IndexError, "index 3 is out of bounds"),
        (lambda: xp.vmap(xp.add)(X, {"w": X.T}), ValueError, r"2 for axis 0 of argument 0, 3 .* 1\['w'\]"),
        (lambda: xp.vmap(xp.add)(X, 1.0), ValueError, r"axis 0 of argument 1, which has shape \(\)"),
        (lambda: xp.vmap(xp.add)(X, "a"), TypeError, "argument 1 is a str"),
        (lambda: xp.vmap(xp.add, (0,))(X, X), ValueError, "in_axes must follow the containers"),
        (lambda: xp.vmap(xp.sin, None)(X), ValueError, "no argument is mapped"),
        (lambda: xp.vmap(xp.sin, 0.0)(X), TypeError, "integers or None"),
        (lambda: xp.vmap(lambda x: [x], 0, None)(X), ValueError, r"None for the result\[0\]"),
        (lambda: xp.vmap(xp.sin, 0, 2)(X), ValueError, "out_axes names axis 2"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
