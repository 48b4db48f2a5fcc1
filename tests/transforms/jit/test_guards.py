"""Every look at a value is checked in a replay."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.transforms.jit.counting import counted


def test_each_branch_is_recorded_once(device):
    def f(x):
        if xp.max(x) > 1:
            x = x / 2
        return x if x[0] > 0 else -x

    jitted = counted(f)
    for first in (0.5, -0.5, 1.5, 0.7, -0.1, 1.9):
        x = xp.asarray([first, 0.25])
        assert_array_equal(jitted(x), f(x))
    assert jitted.runs() == 3


LOOKS = {
    "int": lambda x: x * int(x[0]),
    "index": lambda x: x * [1, 2, 3][np.argmax(x)],
    "range": lambda x: sum(x for _ in range(round(x[0]))),
    "item": lambda x: x * x[0].item(),
    "tolist": lambda x: x * x.tolist()[0],
    "hash": lambda x: x * (hash(x[0]) % 7),
    "text": lambda x: x * len(f"{x[0]:g}"),
    "ndarray": lambda x: x * x.__array__().sum(),
    "mask": lambda x: x[x > 2],
    "unique": lambda x: xp.unique_values(xp.round(x)),
    "contains": lambda x: x * (3.0 in x),
    "foreign": lambda x: x * struct.pack("f", x[0])[2],
}


@pytest.mark.parametrize("name", LOOKS)
def test_no_look_goes_stale(name):
    jitted = xp.jit(LOOKS[name])
    for x in ([1.25, 2.5, 3.0], [3.875, 2.25, 1.0], [1.25, 2.5, 3.0], [6.0, 4.0, 8.0]):
        assert_array_equal(jitted(xp.asarray(x)), LOOKS[name](xp.asarray(x)))


def test_printing_is_a_side_effect_and_no_look(capsys):
    @counted
    def f(x):
        print(f"loss {x.sum():.1f}", x, float(x[0]))
        return 2 * x

    @xp.jit
    def keeps(x):
        print(first := x[0].item())
        return first

    assert [f(np.full(2, s))[0] for s in (1.0, 2.0)] == [2, 4]
    assert (f.runs(), capsys.readouterr().out) == (1, "loss 2.0 [1. 1.] 1.0\n")
    assert [keeps(np.full(2, s)) for s in (1.0, 2.0)] == [1, 2]


def test_indices_are_checked_without_being_fixed(device):
    f = counted(lambda x, i: x[i] * 2)
    x = xp.arange(40.0)
    for indices in ([0, 1, 2], [39, -40, 5]):
        assert_array_equal(f(x, xp.asarray(indices * 5)), 2 * np.arange(40.0)[indices * 5])
    assert f.runs() == 1
    with pytest.raises(IndexError, match="out of bounds"):
        f(x, xp.asarray([0, 1 << 40, 2] * 5))


def test_after_eight_paths_it_runs_as_it_is():
    traced = []

    def f(x):
        traced.append(isinstance(x, xp.DualArray))
        return x * int(x)

    jitted = xp.jit(f)
    assert [jitted(n + 0.5) for n in range(12)] == [n * (n + 0.5) for n in range(12)]
    assert traced == [True] * 8 + [False] * 4
    (note,) = xp.explain(jitted, 0.5).jit
    assert "more than 8 paths" in note
    assert f"int(), at {__file__}:{f.__code__.co_firstlineno + 2}" in note


def test_explain_shows_the_kernels_and_the_guards():
    f = xp.jit(xp.grad(lambda x: xp.sum(xp.sin(x)) if x[0] > 0 else x[0]))
    report = xp.explain(f, np.ones(100))
    assert len(report.kernels) == 1
    assert "guarded by bool()" in str(report)


def test_errors_are_raised_by_the_function_itself(device):
    def definite(a):
        try:
            xp.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return -a
        return a

    for signs in ([1, -1, 1], [-1, 1, -1]):
        jitted = xp.jit(definite)
        for sign in signs:
            assert_array_equal(jitted(sign * xp.eye(2)), np.eye(2))


def test_a_loop_that_does_not_end_is_an_error_in_a_replay_too():
    @xp.elementwise
    def countdown(x):
        while x != 0:
            x -= 1
        return x

    f = xp.jit(countdown)
    assert_array_equal(f(np.full(20, 3.0)), 0)
    with pytest.raises(RuntimeError, match="max_iterations"):
        f(np.full(20, 0.5))
    assert_array_equal(f(np.full(20, 4.0)), 0)


def test_errstate_is_honoured():
    f = xp.jit(lambda x: 1 / x)
    f(np.ones(2))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        f(np.zeros(2))


@pytest.mark.parametrize("n", [3, 200])
def test_zero_wins_in_a_replayed_product(n):
    f = xp.jit(xp.grad(lambda w, x: xp.sum(xp.where(xp.isfinite(x[:, :1]), x @ w, 0))))
    w, x = np.ones((n, n)), np.ones((n, n))
    assert_allclose(f(w, x), n)
    x[1, 0] = np.inf
    assert_allclose(f(w, x), n - 1)


def test_an_array_that_escapes_keeps_the_value_of_its_call():
    kept = []
    f = xp.jit(lambda x: kept.append((lambda y: lambda: y)(x * 2)) or x)
    f(np.ones(3)), f(np.zeros(3))
    escaped = kept[0]()
    escaped[0] = 5
    assert_array_equal(escaped + 1, [6, 3, 3])
    assert_array_equal(xp.jit(lambda x: x + escaped)(escaped), [10, 4, 4])
