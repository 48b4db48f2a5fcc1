"""A replay on a GPU: its graphs, its one wait, and the indices that it does not sort again."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.backends.cuda import matrix_kernels


@pytest.fixture
def calls(emulator):
    """Makes an emulated GPU the default device, and gives what a call asks of the host, after its result."""

    def run(f, *args):
        emulator.calls.clear()
        return f(*args), list(emulator.calls)

    with xp.config(device="cuda"):
        yield run


def normalised_square(x):
    y = x / xp.sum(x)
    return (y @ y) / xp.mean(y)


def test_kernels_and_small_products_are_one_graph(calls, rng):
    jitted = xp.jit(normalised_square)
    for _ in range(3):
        host = rng.random((12, 12))
        y, made = calls(jitted, xp.asarray(host))
        assert_allclose(y, normalised_square(host))
    assert made == ["copies", "graph", "copies"]


def test_kernels_are_launched_one_by_one_if_a_capture_fails(calls, emulator, rng):
    emulator.captures_fail = True
    jitted, host = xp.jit(normalised_square), rng.random((12, 12))
    with warnings.catch_warnings(record=True, action="always") as caught:
        for scale in range(1, 5):
            assert_allclose(jitted(xp.asarray(host + scale)), normalised_square(host + scale))
    assert ["CaptureInvalidated" in str(each.message) for each in caught] == [True]
    assert not emulator.graphs


@pytest.mark.parametrize("limit", [0, 1 << 23], ids=["large", "small"])
def test_products_keep_strong_zeros_and_are_not_copied(limit, calls, monkeypatch, rng):
    monkeypatch.setattr(matrix_kernels, "_MAX_WORK", limit)
    a, b, weight = rng.random((2, 5, 7)), rng.random((7, 3)), np.ones((2, 5, 3))
    b[2, 1], weight[..., 1] = np.inf, 0
    f = xp.grad(lambda a, b, weight: xp.sum((a @ b) * weight))
    jitted, args = xp.jit(f), [xp.asarray(x) for x in (a, b, weight)]
    jitted(*args)
    gradient, made = calls(jitted, *args)
    assert_allclose(gradient, weight @ np.where(np.isinf(b), 0, b).T)
    assert set(made) <= {"copies", "graph", "product", "fused", *(["matmul"] if not limit else [])}


def test_scalars_ride_with_the_sum_that_they_follow(calls, emulator):
    jitted, x = xp.jit(lambda x, k: xp.log(xp.mean(x * x)) * k), xp.asarray(np.full(5000, 2.0))
    jitted(x, 1.5)
    emulator.launches.clear()
    value, made = calls(jitted, x, 2.5)
    assert "upload" not in made
    assert emulator.launches == ["copies", "fused", "tiled", "copies"]
    assert_allclose(value, 2.5 * np.log(4))


def gathered_squares(table, index):
    return xp.sum(table[index] ** 2)


def expected_gradient(table, index):
    return 2 * table * np.bincount(np.asarray(index), minlength=table.size)


def test_a_replay_sorts_only_indices_that_have_changed(calls, rng):
    table, jitted, sorts = rng.random(50), xp.jit(xp.grad(gathered_squares)), []
    first, second = (xp.asarray(rng.integers(50, size=300)) for _ in range(2))
    for index in (first, first, first.copy(), second, second, first):
        gradient, made = calls(jitted, xp.asarray(table), index)
        assert_allclose(gradient, expected_gradient(table, index))
        sorts.append(made.count("argsort"))
    assert sorts[1:] == [0, 0, 1, 0, 1]
    with pytest.raises(IndexError, match="out of bounds"):
        jitted(xp.asarray(table), first + 10**9)
    assert_allclose(jitted(xp.asarray(table), second), expected_gradient(table, second))


@pytest.mark.parametrize("transform", [lambda f: f, xp.jit], ids=["plain", "jit"])
def test_captured_indices_cost_no_wait_and_no_sort(transform, calls, rng):
    table, host = rng.random(50), rng.integers(50, size=300)
    index = xp.asarray(host)
    f, on_device = transform(xp.grad(lambda t: gathered_squares(t, index))), xp.asarray(table)
    f(on_device)
    gradient, made = calls(f, on_device)
    assert "argsort" not in made
    assert made.count("download") <= (transform is xp.jit), "a replay reads its flag once"
    assert_allclose(gradient, expected_gradient(table, host))
    index[:200] = host[:200] = 7
    assert_allclose(f(on_device), expected_gradient(table, host))


def test_changed_indices_do_not_repeat_a_draw(calls):
    def f(table, index, rng):
        counts = rng.poisson(xp.stop_gradient(table))
        return xp.sum((table * counts)[index] ** 2)

    table, plain, jitted = xp.asarray(np.full(9, 50.0)), xp.grad(f), xp.jit(xp.grad(f))
    first, second = (np.random.default_rng(1) for _ in range(2))
    for start in (0, 0, 0, 1, 2):
        index = xp.asarray(np.arange(start, start + 5))
        assert_allclose(jitted(table, index, first), plain(table, index, second))


def test_a_failed_guard_is_found_at_the_end(calls):
    jitted = xp.jit(lambda x: x * 2 if xp.sum(x) > 0 and xp.max(x) < 9 else x - 1)
    for host, expected in (([1.0, 2.0], [2, 4]), ([-1.0, -2.0], [-2, -3]), ([1.0, 20.0], [0, 19])):
        assert_array_equal(jitted(xp.asarray(host)), expected)
    jitted = xp.jit(lambda x: x * 2 if xp.sum(x) > 0 and xp.max(x) < 9 else x - 1)
    jitted(x := xp.asarray([1.0, 2.0]))
    assert calls(jitted, x)[1].count("download") == 1
