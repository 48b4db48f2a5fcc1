"""Running sums and products, above all at zeros."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import LARGE, assert_same


def exact_derivative(x, weights, places):
    """That of ``sum(weights * cumprod(x))`` with respect to the elements at `places`, term by term."""
    if len(set(places)) < len(places):
        return 0.0
    return sum(
        weights[last] * math.prod(x[i] for i in range(last + 1) if i not in places)
        for last in range(max(places), len(x))
    )


def _forward(f, direction):
    return lambda x: xp.jvp(f, (x,), (xp.asarray(direction),))[1]


def _reverse(f, direction):
    return lambda x: xp.sum(xp.grad(f)(x) * direction)


@pytest.mark.parametrize("modes", list(itertools.product((_forward, _reverse), repeat=3)))
def test_third_derivatives_of_cumulative_prod_at_zeros(modes, rng):
    x = np.array([2.0, 0.0, 3.0, 0.0, -1.0, 0.0, 5.0])
    weights, *directions = rng.standard_normal((4, 7))
    f = lambda x: xp.sum(weights * xp.cumulative_prod(x))
    for mode, direction in zip(modes, directions):
        f = mode(f, direction)
    expected = sum(
        exact_derivative(x, weights, places) * math.prod(d[i] for d, i in zip(directions, places))
        for places in itertools.product(range(7), repeat=3)
    )
    assert_allclose(f(xp.asarray(x)), expected, rtol=1e-12)


@pytest.mark.parametrize("length", range(18))
def test_gradient_of_cumulative_prod_at_each_length(length, rng):
    x, weights = rng.standard_normal((2, length))
    got = xp.grad(lambda x: xp.sum(weights * xp.cumulative_prod(x)))(x)
    assert_allclose(got, [exact_derivative(x, weights, (i,)) for i in range(length)], rtol=1e-11)


def test_an_unused_infinite_product_does_not_reach_the_derivative(path):
    x = xp.asarray([2.0, 3.0, np.inf, 5.0])
    assert_same(xp.grad(lambda x: xp.cumulative_prod(x)[1])(x), [3.0, 2.0, 0.0, 0.0])
    moved = xp.cumulative_prod(xp.dual(x, [[0.0, 0.0, 1.0, 0.0]]))
    assert_same(moved.partials, [[0.0, 0.0, 6.0, 30.0]])


def test_float32_derivative_survives_factors_whose_product_overflows():
    x = np.array([2.0**-100, 1, 1, 2.0**70, 2.0**70], np.float32)
    moved = xp.cumulative_prod(xp.dual(x, np.eye(5, dtype=np.float32)[1:2]))
    assert_same(moved.partials[0, -1], np.float32(2.0**40))


def test_long_scans_between_deferred_operations(rng):
    x = 1 + rng.standard_normal(LARGE) / 1000
    products = np.cumprod(x * x)
    value, gradient = xp.value_and_grad(lambda x: xp.sum(xp.cumulative_prod(x * x)))(x)
    assert_allclose(value, products.sum(), rtol=1e-12)
    assert_allclose(gradient, 2 * np.cumsum(products[::-1])[::-1] / x, rtol=1e-9)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "float32", "complex64"])
def test_dtypes_and_empty_lines(dtype, path):
    x = np.array([[3, 0, 100, 100], [1, 2, 3, 4]]).astype(dtype)
    assert_same(xp.cumulative_sum(xp.asarray(x), axis=1), np.cumsum(x, axis=1))
    assert_same(xp.cumulative_prod(xp.asarray(x), axis=0, dtype=dtype), np.cumprod(x, axis=0, dtype=dtype))
    initial = xp.cumulative_prod(xp.asarray(x[:, :0]), axis=1, dtype=dtype, include_initial=True)
    assert_same(initial, np.ones((2, 1), dtype))


def test_a_scan_of_one_element_is_a_new_array():
    x = xp.ones(1)
    xp.cumulative_sum(x)[0] = 5
    assert_same(x, [1.0])
