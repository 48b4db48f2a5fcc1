"""Touching a few elements costs a few elements, forward and backward."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.array import small_results
from dualarray.backends.cpu import pool
from tests.checks import LARGE, peak_bytes

STEPS = 60


def elements(x):
    y = x * 1.0
    for t in range(1, STEPS):
        y[t] = np.sin(y[t - 1]) * x[t]
    return y


def through_views(x):
    y = x * 1.0
    grid = y.reshape(-1, 8).T
    for t in range(1, STEPS):
        grid[t % 8, t] += grid[(t - 1) % 8, t - 1] ** 2 / 4
    return y


def indexed(x):
    y = x * 1.0
    for t in range(STEPS):
        y[[t, t + 2]] = y[[t + 1, t]] * x[[t, t]]
    return y


def long_rows(x):
    y = x.reshape(STEPS + 4, -1) * 1.0
    for t in range(1, STEPS):
        y[t] = np.tanh(y[t - 1]) * y[t]
    return y


def reads_only(x):
    y, total = np.exp(x), 0.0
    for t in range(STEPS):
        total = total + y[t] * y[t + 1]
    return total


def gathers_only(x):
    grid = x.reshape(-1, 8)
    return sum(x[[t, t + 2]].sum() * grid[t, 3] for t in range(STEPS))


@pytest.mark.parametrize("program", [elements, through_views, indexed, long_rows, reads_only, gathers_only])
@pytest.mark.parametrize("size", [64 * 256, 64 * 40_000])
def test_a_loop_of_small_accesses_copies_the_array_a_few_times_at_most(program, size, monkeypatch):
    x, direction = np.random.default_rng(0).uniform(0.5, 1, (2, size))
    loss = lambda x: np.sum(program(x) ** 2)
    sizes, empty = [], pool.empty
    monkeypatch.setattr(
        pool, "empty", lambda shape, dtype: sizes.append(np.prod(shape)) or empty(shape, dtype)
    )

    value, gradient = xp.value_and_grad(loss)(x)
    _, slope = xp.jvp(loss, (x,), (direction,))
    assert sum(each >= size for each in sizes) < STEPS / 3
    assert_allclose(value, loss(x))
    assert_allclose(gradient @ direction, slope)
    assert_allclose(slope, (loss(x + 1e-6 * direction) - loss(x - 1e-6 * direction)) / 2e-6, rtol=1e-5)


def test_a_loop_of_reshapes_does_not_lengthen_the_way_to_the_storage():
    plain = np.arange(4000.0)
    x = xp.asarray(plain)
    for part in (plain, x):
        for _ in range(1500):
            part = part.reshape(-1, 2)[1:].reshape(-1)
        part += 1
    assert len(part._chain.steps) <= 4
    assert_allclose(x, plain, rtol=0)


def test_a_write_through_many_strided_reshapes_does_not_recurse():
    plain = np.arange(16.0)
    x = xp.asarray(plain)
    for whole in (plain, x):
        part = whole[::2]
        for _ in range(600):
            part = part.reshape(2, 4)[::-1, ::-1].reshape(8)
        part[1:4] = -1
    assert_allclose(x, plain, rtol=0)


def test_one_element_of_a_transposed_array_costs_one_element():
    plain = np.arange(1e6).reshape(1000, 1000).T
    shared, own = xp.asarray(plain, copy=False), xp.asarray(plain.T, device="cpu").T
    pool.release()
    assert peak_bytes(lambda: shared.__setitem__((2, 3), -1.0)) < plain.nbytes / 100
    assert peak_bytes(lambda: own.item(5)) < plain.nbytes / 100
    assert (plain[2, 3], own.item(5), own.item(-2)) == (-1, plain.item(5), plain.item(-2))
    with pytest.raises(IndexError, match="out of bounds"):
        own.item(plain.size)


@pytest.mark.parametrize("summary", [lambda x: np.sum(x * x), lambda x: x[0], lambda x: x[:3].copy()])
def test_a_log_of_unread_summaries_does_not_keep_every_step(summary, monkeypatch):
    monkeypatch.setattr(small_results, "MAX_HELD_BYTES", 0)
    monkeypatch.setattr(small_results, "MAX_HELD_BUFFERS", 4)

    def simulate(x, log):
        for _ in range(60):
            x = x + 1
            log.append(summary(x))
            assert x.max() > 0

    got, expected = [], []
    assert peak_bytes(lambda: simulate(xp.zeros(LARGE), got)) < 25 * 8 * LARGE
    simulate(np.zeros(LARGE), expected)
    assert_allclose(np.stack(got[-60:]), expected)
