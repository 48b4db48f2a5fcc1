"""A write after a rolled loop never reaches just one of two names for an array, unnoticed."""

import gc

import numpy as np
import pytest

import dualarray as xp
from dualarray.array.write_watchers import watchers
from tests.loops.rolling import always, check

TABLE = np.sin(np.arange(24.0)).reshape(8, 3)


def with_best(x):
    best, lowest = x * 1.0, 1e9
    for _ in range(8):
        x = np.cos(x)
        if x.sum() < lowest + 10:
            best, lowest = x, x.sum()
    return best, x


def with_nearest(x):
    table, nearest, least = TABLE * x, x, 1e9
    for i in range(8):
        if table[i].sum() < least:
            nearest, least = table[i], table[i].sum()
    return nearest, table


def with_history(x):
    history = []
    while len(history) < 6:
        x = np.cos(x)
        history.append(x)
    return x, history[-1]


def never_improved(x):
    best = x
    for i in range(8):
        if best.sum() + i > 100:
            best = best * 0.5
    return best, x


@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("written", [0, 1])
@pytest.mark.parametrize("helper", [with_best, with_nearest, with_history, never_improved])
def test_a_write_by_the_caller_makes_the_other_name_an_error(helper, written, wrap):
    def f(x):
        pair = helper(x * 1.0)
        pair[written][...] = 0.0
        return pair[1 - written].sum()

    with always(), pytest.raises(xp.DerivativeError, match=r"loop at .*test_aliases.py.*two names"):
        wrap(xp.grad(f))(np.array([0.1, 0.5, 0.9]))


@pytest.mark.parametrize("helper", [with_best, with_nearest, with_history, never_improved])
def test_the_name_that_is_written_through_stays_of_use(helper):
    def f(x):
        first, _ = helper(x * 1.0)
        first[0] = 0.0
        return first @ first

    before = set(watchers)
    check(f, np.array([0.1, 0.5, 0.9]))
    gc.collect()
    assert set(watchers) <= before


def test_a_result_that_has_changed_is_apart_from_its_first_value():
    def relaxed(u):
        while abs(u[1]) > 1e-2:
            u = u * [1.0, 0.5, 1.0]
        return u

    def f(x):
        u = relaxed(x)
        u[0] = 0.0
        return u @ x

    check(f, np.array([0.1, 0.5, 0.9]))
    with always():
        np.testing.assert_allclose(xp.jit(xp.grad(f))(np.array([0.1, 0.5, 0.9])), [0, 1 / 64, 1.8])


def test_a_write_into_a_captured_array_is_noticed():
    table = TABLE.copy()

    def nearest_to(x):
        nearest, least = x, 1e9
        for i in range(8):
            if table[i] @ x < least:
                nearest, least = table[i], table[i] @ x
        return nearest

    def f(x):
        nearest = nearest_to(x)
        table[:] *= 2
        return nearest @ x

    with always(), pytest.raises(xp.DerivativeError, match="two names"):
        xp.grad(f)(np.array([0.1, 0.5, 0.9]))


@pytest.mark.parametrize("limit", [-100.0, 100.0])
def test_two_names_for_one_list_stay_together(limit):
    def search(state):
        best = first = state
        for _ in range(8):
            state = [np.cos(state[1]), state[0]]
            if state[0] > limit:
                best = state
        return best, state, first

    def f(x):
        best, state, first = search([x[0], x[1]])
        best[0] = 7.0
        return state[0] * state[1] + first[0] * first[1]

    x = np.array([0.1, 0.5])
    with always():
        assert xp.value_and_grad(f)(x)[0] == pytest.approx(f(x))
