"""Writes to arguments and to captured arrays."""

import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualarray as xp
from tests.transforms.jit.counting import counted


@pytest.mark.parametrize("size", [4, 5000])
@pytest.mark.parametrize("kind", [np.array, xp.asarray])
def test_a_write_to_an_argument_reaches_the_caller_once(kind, size):
    @counted
    def step(x):
        x[1:] += x[:-1] + 1
        return x[-1] if x[1] > 2.5 else x[0]  # the guard fails after the write

    x, expected = kind(np.zeros((2, size))), np.zeros((2, size))
    for _ in range(5):
        assert step(x[0]) == step.__wrapped__.__wrapped__(expected[0])
        assert_array_equal(x, expected)
    assert step.runs() == 2


def test_a_read_only_argument_stays_so():
    x = np.zeros(3)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        xp.jit(lambda x: x.fill(1))(x)


@pytest.mark.parametrize("kind", [np.array, xp.asarray])
@pytest.mark.parametrize("apart_first", [False, True])
def test_arguments_that_overlap(kind, apart_first):
    @xp.jit
    def f(a, b):
        a += 1
        return b * 1

    x = kind(np.zeros(4))
    if apart_first:
        f(kind(np.zeros(3)), kind(np.zeros(3)))
    assert_array_equal(f(x[1:], x[:-1]), [0, 1, 1])
    assert_array_equal(x, [0, 1, 1, 1])


def test_a_changed_container_is_seen_by_the_caller():
    @xp.jit
    def f(state):
        state["t"] += 1.0

    state = {"t": 0.0}
    f(state), f(state)
    assert state == {"t": 2.0}


def test_captured_arrays_are_live(device):
    w, total = xp.ones(3), xp.zeros(2)
    tail = w[1:]

    @counted
    def f(x):
        total[0] += xp.sum(xp.exp(0 * w) * w * x) + tail[0]
        return total[0]

    assert f(xp.ones(3)) == 4
    w *= 2
    assert f(xp.ones(3)) == 12
    assert_array_equal(total, [12, 0])
    assert f.runs() == 1


def test_a_captured_array_that_is_also_an_argument():
    w = xp.zeros(2)

    @xp.jit
    def f(x):
        w[0] += 1
        return x[0]

    assert [f(xp.zeros(2)), f(w), f(w)] == [0, 2, 3]


def test_captured_memory_that_numpy_shares():
    host = np.ones(3)
    shared = xp.asarray(host, copy=False)
    f = counted(lambda s: shared.__imul__(s).sum())
    assert f(2.0) == 6
    host[0] = 0
    assert (f(2.0), list(host), f.runs()) == (8, [0, 4, 4], 1)


def test_rebinding_a_captured_array_is_noticed():
    w, model, layers = xp.ones(1), types.SimpleNamespace(b=xp.ones(1)), [xp.ones(1)]
    f = xp.jit(xp.grad(lambda x: xp.sum(x * w * model.b * layers[0])))
    history = [w, model.b, layers[0]]
    assert f(1.0) == 1
    w = w + 1
    assert f(1.0) == 2
    model.b = model.b + 2
    assert f(1.0) == 6
    layers[0] = history[2] + 4
    assert f(1.0) == 30


def test_a_captured_array_that_gains_partials():
    w = xp.ones(2)
    f = xp.jit(lambda x: x * w)
    f(xp.ones(2))
    w[...] = xp.dual(xp.ones(2), xp.eye(2))
    for g in (f, xp.jit(f.__wrapped__)):
        assert_array_equal(g(xp.ones(2)).partials, np.eye(2))


def test_showing_an_argument_to_numpy_is_no_write():
    x = np.ones(3)
    f = xp.jit(lambda x, y: x.__array__().sum() + y)
    assert_array_equal(f(x, x), 4)
    assert "replays" in xp.explain(f, x, x).jit[0]
