"""Derivatives at ties, zeros, NaNs and knots, and behaviour that the table of cases cannot show."""

import io

import mpmath
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.checks import LARGE, finite_difference, peak_bytes

NAN, INF = np.nan, np.inf


def assert_gradient(f, x, expected):
    for transform in (xp.jacrev, xp.jacfwd):
        assert_allclose(transform(f)(np.array(x, float)), expected, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (np.sinc, mpmath.sincpi, [0, 1e-9, 0.159, 0.16, 3.3]),
        (np.i0, lambda x: mpmath.besseli(0, x), [0, 1e-9, -3, 19.9, 20.1, -300]),
    ],
)
def test_special_functions_to_the_third_order(function, exact, points):
    for order in range(4):
        with mpmath.workdps(40):
            expected = [float(mpmath.diff(exact, x, order)) for x in points]
        got = function(xp.asarray(points, dtype=float))
        assert_allclose(got, expected, rtol=1e-12 if order else 2e-15, atol=1e-30)
        function = xp.grad(lambda x, f=function: f(x).sum())


def test_ties_share_an_order_statistic():
    x = [2, 1, 2, 5, 6, 0, 2]
    assert_gradient(np.median, x, np.array([1, 0, 1, 0, 0, 0, 1]) / 3)
    assert_gradient(np.median, [1, 3, 1, 3], [0.25] * 4)
    assert_gradient(lambda x: np.quantile(x, 1.0), [4, 1, 4], [0.5, 0, 0.5])
    levels = np.linspace(0.01, 0.99, 11)
    one_by_one = [xp.grad(np.quantile)(np.array(x, float), q) for q in levels]
    assert_gradient(lambda x: np.quantile(x, levels), x, one_by_one)


def test_an_infinite_median_stays_infinite():
    assert xp.value_and_grad(np.median)(np.array([1, INF, INF]))[0] == INF


@pytest.mark.parametrize("name", "sum prod max min mean var std median cumsum cumprod".split())  # noqa: SIM905
def test_nans_have_no_derivative_and_spoil_no_other(name):
    x, kept = np.array([1.5, NAN, -2, 4, NAN, 0.5]), [0, 2, 3, 5]
    expected = np.zeros(6)
    expected[kept] = xp.grad(lambda x: getattr(np, name)(x).ravel()[-1])(x[kept])
    assert_gradient(lambda x: getattr(np, f"nan{name}")(x).ravel()[-1], x, expected)


@pytest.mark.parametrize("function", [np.nanmean, np.nanmax, np.nanstd, np.nanmedian])
def test_a_slice_of_nans_leaves_the_others_alone(function):
    expected = [[0, 0], xp.grad(function)(np.array([1.0, 3]))]
    with np.errstate(all="ignore"):
        assert_gradient(lambda x: np.nansum(function(x, axis=1)), [[NAN, NAN], [1, 3]], expected)


def test_interp_at_knots_and_beyond():
    knots, heights, x = np.array([0.0, 1, 3]), np.array([1.0, 3, 2]), np.array([-INF, 0, 1, 3, 4])
    assert_gradient(lambda x: np.interp(x, knots, heights).sum(), x, [0, 2, -0.5, -0.5, 0])
    assert_gradient(lambda k: np.interp(x, k, heights).sum(), knots, [-2, 0.5, 0.5])
    assert_gradient(lambda h: np.interp(x, knots, h).sum(), heights, [2, 1, 2])
    assert_gradient(lambda k: np.interp(k, k, heights).sum(), knots, [0, 0, 0])


@pytest.mark.parametrize("heights", [[1, 2, 5, 7], [-INF, 2, INF, INF], [INF, INF, 1, NAN]])
@pytest.mark.parametrize("knots", [[0, 1, 2, 3], [0, 1, 1, 3], [0, 0, 3, 3]])
def test_interp_with_repeated_knots_and_infinities(knots, heights):
    x = np.array([-1, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4, NAN, INF])
    assert_allclose(np.interp(xp.asarray(x), knots, heights), np.interp(x, knots, heights))


def test_zero_coefficients_keep_their_derivatives():
    assert_gradient(lambda p: np.polyval(np.polymul(p, [1, 2]), 3), [0, 1], [15, 5])
    assert_gradient(lambda p: np.polyval(np.polydiv(p, [1, 0, 0])[1], 3), [1, 0, 2], [0, 3, 1])
    p, direction = np.array([1.0, -3, 2, 0]), np.array([0.3, 0.1, -0.2, 0.5])
    roots = lambda p: np.sort(np.roots(p))
    slope = lambda p: xp.jvp(roots, (p,), (direction,))[1]
    for f in (roots, slope):
        assert_allclose(xp.jvp(f, (p,), (direction,))[1], finite_difference(f, [p], [direction]), atol=1e-9)


def test_the_characteristic_polynomial_where_eigenvalues_repeat():
    assert_gradient(lambda a: np.poly(a)[-1], [[2, 1], [0, 2]], [[2, 0], [-1, 2]])


def test_a_perfect_correlation_has_its_curvature():
    x = np.array([1.0, 2, 4])
    hessian = xp.hessian(lambda y: np.corrcoef(x, y)[0, 1])
    assert_allclose(hessian(x), hessian(x + 1e-5 * x**2), atol=1e-4)


def test_even_coordinates_have_derivatives_of_their_own():
    f, x, direction = lambda x: np.gradient([1.0, 4, 2, 7], x), np.arange(4.0), np.array([0.3, -1, 2, 0.5])
    assert_allclose(xp.jvp(f, (x,), (direction,))[1], finite_difference(f, [x], [direction]), rtol=1e-8)


def test_a_step_of_half_a_period_is_left_alone():
    assert_gradient(lambda p: np.unwrap(p, period=2, discont=0), [0, 1, 0], np.eye(3))


def test_piecewise_calls_a_function_only_on_its_piece():
    f = lambda x: np.piecewise(x, [x > 0], [np.log, lambda x: x * x]).sum()
    assert_gradient(f, [-2, 0, 4], [-4, 0, 0.25])


# Views


def test_windows_and_diagonals_follow_later_writes():
    def f(x, zeros):
        u = zeros((3, 4))
        windows, diagonal = sliding_window_view(u, 2, 1), np.diagonal(u[::2, 1:])
        total = 0
        for step in range(3):
            u[step] += x * total + x
            total = total + windows.sum() + (diagonal**2).sum()
        return total

    x = np.array([0.1, 0.2, -0.3, 0.4])
    expected = [finite_difference(lambda x: f(x, np.zeros), [x], [d]) for d in np.eye(4)]
    assert_allclose(xp.grad(lambda x: f(x, xp.zeros))(x), expected, rtol=1e-8)


def test_windows_and_diagonals_are_read_only_but_for_einsum():
    a = xp.zeros((3, 3))
    for view in (sliding_window_view(a, (2, 2)), np.diag(a)):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
    np.einsum("ii->i", a)[1:] += 2
    assert_array_equal(a, np.diag([0, 2, 2]))


# Cost


def test_einsum_takes_the_cheap_order():
    a, v = xp.ones((2000, 2)), xp.ones(2000)
    assert peak_bytes(lambda: np.asarray(np.einsum("ij,kj,k->i", a, a, v))) < 200_000


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.pad(x, 1, "edge"),
        lambda x: np.convolve(x, [1.0, -2, 1]),
        lambda x: np.select([x < 0, x < 1], [x * x, np.sinc(x)], 2.0),
        lambda x: np.trapezoid(x, x),
    ],
)
def test_a_composition_is_one_kernel(f):
    assert len(xp.explain(lambda x: f(x).sum(), np.linspace(-2, 2, LARGE)).kernels) == 1


# Errors

BAD_CALLS = [
    lambda a: np.max(a, where=a > 0),
    lambda a: np.nanargmax(a * NAN),
    lambda a: np.average(a, 0, [1, -1]),
    lambda a: np.average(a, weights=[1, 2]),
    lambda a: np.split(a, 4, 1),
    lambda a: np.block([a, [a]]),
    lambda a: np.concatenate([a, a], dtype=int),
    lambda a: np.pad(a, -1),
    lambda a: np.pad(a, 1.5),
    lambda a: np.pad(a, 1, "edge", constant_values=1),
    lambda a: np.pad(a, 1, "mirror"),
    lambda a: np.select([a], [a]),
    lambda a: np.choose([2], a),
    lambda a: np.put(a, 6, 1),
    lambda a: np.copyto(a, 1j),
    lambda a: np.einsum("ii", a),
    lambda a: np.einsum("ij,ij->k", a, a),
    lambda a: np.einsum("ij,ij", a, a.T),
    lambda a: np.einsum("i", a),
    lambda a: np.quantile(a, 1.5),
    lambda a: np.percentile(a, [10, 101]),
    lambda a: np.quantile(a, 0.5, method="best"),
    lambda a: np.interp(0, a[0], a[:, 0]),
    lambda a: np.gradient(a, edge_order=2),
    lambda a: np.convolve(a, a),
    lambda a: np.histogram(a * INF),
    lambda a: np.bincount(a[0]),
    lambda a: np.digitize(a, [0, 2, 1]),
    lambda a: np.partition(a, 3),
    lambda a: np.polyfit(a[0], a[:, 0], 1),
    lambda a: sliding_window_view(a, 4, 1),
]


@pytest.mark.parametrize("call", BAD_CALLS)
def test_bad_arguments_raise_what_numpy_raises(call):
    a = np.arange(1.0, 7).reshape(2, 3)
    with pytest.raises(Exception) as theirs:
        call(a.copy())
    with pytest.raises(theirs.type, match=r"^\w+: "):
        call(xp.asarray(a))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("savetxt", lambda x: np.savetxt(io.StringIO(), x)),
        ("qr", lambda x: np.linalg.qr(x[:, None], "raw")),
        ("copyto", lambda x: np.copyto(np.zeros(2), x)),
        ("where", lambda x: np.where([True, False], x, np.array([None, None]))),
    ],
)
def test_a_call_without_a_rule_says_where_and_what_to_do(name, call):
    message = rf"numpy\.(linalg\.)?{name} .*test_awkward_points\.py:\d+.*custom_vjp"
    with xp.config(adopt=False), pytest.raises(xp.DerivativeError, match=message):
        xp.grad(lambda x: (call(x), x.sum())[1])(np.ones(2))


@pytest.mark.parametrize(
    "call",
    [
        lambda whole, x: np.full_like(whole, x),
        lambda whole, x: np.pad(whole, 1, constant_values=x),
        lambda whole, x: np.insert(whole, 1, x),
        lambda whole, x: np.putmask(whole, [True, False], x),
        lambda whole, x: np.piecewise(whole, [whole > 0], [lambda k: k * x]),
        lambda whole, x: np.apply_along_axis(lambda k: x if k[0] else 0, 1, whole[:, None]),
    ],
)
def test_integers_do_not_swallow_a_derivative(call):
    with pytest.raises(xp.DerivativeError, match="cannot hold"):
        call(xp.arange(2), xp.dual(1.5, [1.0]))


def test_data_that_is_not_numeric_goes_to_numpy():
    assert np.where(xp.arange(2) > 0, "yes", "no").tolist() == ["no", "yes"]
    assert np.select([xp.arange(2) > 0], ["a"], "b").tolist() == ["b", "a"]
    assert np.take(np.array(["a", "b"]), xp.asarray([1])).tolist() == ["b"]
