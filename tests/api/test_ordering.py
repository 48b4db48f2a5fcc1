"""Sorting, searching and sets, at ties, NaNs and signed zeros."""

import numpy as np
import pytest

import dualarray as xp
from dualarray.core.values import evaluate
from tests.checks import LARGE, assert_same

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_equal_elements_keep_their_order(axis, descending, path, rng):
    x = rng.choice([0.0, -0.0, 1.0, -2.0], (70, 300))
    order = np.argsort(-x if descending else x, axis, kind="stable")
    assert_same(xp.argsort(xp.asarray(x), axis=axis, descending=descending), order)
    assert_same(xp.sort(xp.asarray(x), axis=axis, descending=descending), np.take_along_axis(x, order, axis))


def test_nan_sorts_as_the_greatest(path):
    x = xp.asarray([1.0, NAN, INF, -INF])
    assert_same(xp.sort(x), [-INF, 1, INF, NAN])
    assert_same(xp.argsort(x, descending=True), [1, 2, 0, 3])


def test_a_smooth_function_of_sorted_ties_keeps_its_curvature(path):
    gradient = xp.grad(lambda x: xp.sum(xp.sort(x) ** 2))
    _, curvature = xp.jvp(gradient, (xp.asarray([2.0, 1.0, 2.0]),), (xp.asarray([1.0, 10.0, 100.0]),))
    assert_same(curvature, [2.0, 20.0, 200.0])


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_extreme_or_nan_wins(name, path):
    x = np.array([[1, 3, 3, 1, 2], [0, NAN, INF, NAN, -INF], [-INF] * 5, [INF] * 5, [-0.0, 0, 0, -0.0, 0]])
    for axis in (None, 0, 1):
        got = getattr(xp, name)(xp.asarray(x), axis=axis, keepdims=True)
        assert_same(got, getattr(np, name)(x, axis=axis, keepdims=True))
    assert_same(getattr(xp, name)(xp.asarray([False, True, True])), np.int64(name == "argmax"))


def test_searchsorted(path):
    table = xp.asarray([5, 1, 3, 3], dtype=xp.int8)
    search = lambda queries, **options: xp.searchsorted(table, queries, sorter=xp.argsort(table), **options)
    assert_same(search([[3, 0], [6, 5]]), [[1, 0], [4, 3]])
    assert_same(search(3, side="right"), 3)
    assert_same(search(2.5), 1)
    assert_same(xp.stack([search(1000), search(-1000)]), [4, 0])
    assert_same(xp.searchsorted(table[:0], table), [0, 0, 0, 0])


def test_unique_keeps_nans_apart_and_zeros_together(path):
    found = xp.unique_all(xp.asarray([[NAN, -0.0, 2.0], [0.0, NAN, 2.0]]))
    assert_same(found.values, [-0.0, 2.0, NAN, NAN])
    assert_same(found.indices, [1, 2, 0, 4])
    assert_same(found.inverse_indices, [[2, 0, 1], [0, 3, 1]])
    assert_same(found.counts, [2, 2, 1, 1])


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0)])
def test_unique_of_one_element_or_none(shape, path):
    for got, expected in zip(xp.unique_all(xp.ones(shape)), np.unique_all(np.ones(shape)), strict=True):
        assert_same(got, expected)


def test_a_unique_value_has_the_derivative_of_its_first_occurrence(path):
    gradient = xp.grad(lambda x: xp.sum(xp.unique_values(x) ** 2))(xp.asarray([3.0, 1.0, 3.0]))
    assert_same(gradient, [6.0, 2.0, 0.0])


def test_isin_compares_exactly(path):
    large = xp.asarray([2**63, 2**63 - 1, 2**64 - 1], dtype=xp.uint64)
    assert_same(xp.isin(large, xp.asarray([-1, 2**63 - 2, 2**63 - 1])), [False, True, False])
    assert_same(xp.isin(300, xp.asarray([44], dtype=xp.int8)), False)
    assert_same(xp.isin(xp.asarray([NAN, -0.0, 1.5]), [0, NAN], invert=True), [True, False, True])
    assert_same(xp.isin(xp.asarray([1, 2]), []), [False, False])


def test_large_deferred_operands(rng):
    x, weights = rng.standard_normal((2, LARGE))
    ours, doubled = xp.asarray(x), 2 * x
    assert_same(xp.argmax(ours * 2) + 1, np.argmax(doubled) + 1)
    assert_same(xp.searchsorted(xp.sort(ours * 2), ours) + 1, np.searchsorted(np.sort(doubled), x) + 1)
    assert_same(xp.unique_counts(xp.round(ours * 2)).counts, np.unique_counts(np.round(doubled)).counts)
    gradient = xp.grad(lambda x: xp.sum(weights * xp.sort(x * 2)))(x)
    assert_same(gradient[np.argsort(x)], 2 * weights)


def test_arrays_stay_on_the_gpu(emulator):
    x = xp.asarray(np.arange(24.0).reshape(4, 6) % 5, device="cuda")
    gradient = xp.grad(
        lambda x: xp.sum(xp.cumulative_prod(xp.sort(x), axis=0) * xp.cumulative_sum(x, axis=1))
    )
    counts = xp.argsort(x[0])
    results = [gradient(x), xp.argmin(x), xp.isin(x, x[0]), xp.repeat(x, counts, axis=1), *xp.unique_all(x)]
    evaluate([result._read() for result in results], "a test")
    assert max(emulator.downloads) <= 8  # the length of a result, which Python must know
