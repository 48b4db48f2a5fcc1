"""Comparisons with NumPy and with finite differences."""

import tracemalloc

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.backends.cpu import pool
from dualarray.core.values import evaluate

LARGE = 100_003  # fused under fusion="auto", and odd so that vector loops have a tail


def together(arrays):
    """As ndarrays, evaluated at once so that they share kernels and compilations."""
    arrays = [xp.asarray(array) for array in arrays]
    evaluate([array._read() for array in arrays], "a test")
    return [np.asarray(array) for array in arrays]


def assert_same(got, expected, ulps=0, message=""):
    """Equal shape, dtype and elements, with zeros of equal sign; inexact ones to within `ulps`."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), message
    if ulps and expected.dtype.kind in "fc":
        info = np.finfo(expected.dtype)
        assert_allclose(
            got, expected, rtol=ulps * info.eps, atol=ulps * info.smallest_subnormal, err_msg=message
        )
    else:
        assert_array_equal(got, expected, err_msg=message)
    if expected.dtype.kind == "f":
        zeros = (expected == 0) & (got == 0)
        assert_array_equal(np.signbit(got[zeros]), np.signbit(expected[zeros]), err_msg=message)


def random_like(rng, x, *leading):
    shape = (*leading, *np.shape(x))
    return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if np.iscomplexobj(x) else 0)


def finite_difference(f, args, directions, step=1e-4):
    """The derivative of `f` along `directions`, to fourth order in the step."""

    def at(t):
        return np.asarray(f(*(x + t * d for x, d in zip(args, directions))))

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)


def check_first_derivatives(f, args, reference=None):
    """Both modes of `f` against finite differences of `reference`, which by default is `f` run eagerly."""
    rng = np.random.default_rng(1)

    def eager(*xs):
        with xp.config(device="cpu", fusion="off"):
            return np.asarray(f(*map(xp.asarray, xs)))

    directions = [random_like(rng, x, 2) for x in args]
    expected = np.stack(
        [finite_difference(reference or eager, args, [d[k] for d in directions]) for k in (0, 1)]
    )
    tolerance = {"rtol": 1e-7, "atol": 1e-8 * max(1, np.abs(expected).max(initial=0))}

    forward = xp.asarray(f(*(xp.dual(xp.asarray(x), d) for x, d in zip(args, directions)))).partials
    assert_allclose(np.zeros(expected.shape) if forward is None else forward, expected, **tolerance)

    out, pullback = xp.vjp(f, *map(xp.asarray, args))
    cotangent = random_like(rng, out)
    cotangents = together(pullback(xp.asarray(cotangent)))
    assert [(c.shape, c.dtype) for c in cotangents] == [(np.shape(x), np.result_type(x)) for x in args]
    for k in (0, 1):
        reverse = sum(np.vdot(c, d[k]).real for c, d in zip(cotangents, directions))
        assert_allclose(reverse, np.vdot(cotangent, expected[k]).real, **tolerance)


def check_second_derivatives(f, args):
    """Both modes of each mode of `f`, against finite differences of its first derivatives."""
    rng = np.random.default_rng(2)
    directions = [random_like(rng, x) for x in args]
    with xp.config(device="cpu", fusion="off"):
        cotangent = random_like(rng, f(*map(xp.asarray, args)))

    def pushed(*xs):
        return xp.jvp(f, xs, [xp.asarray(d) for d in directions])[1]

    def pulled(*xs):
        out, pullback = xp.vjp(f, *xs)
        return xp.concat(pullback(cotangent * xp.cos(out)), axis=None)

    check_first_derivatives(pushed, args)
    check_first_derivatives(pulled, args)


def check_hessian_product(f, args):
    """Forward mode over reverse, which takes each rule through both, and a quarter of the kernels."""
    rng = np.random.default_rng(2)
    directions = [random_like(rng, x) for x in args]

    def pulled(*xs):
        out, pullback = xp.vjp(f, *map(xp.asarray, xs))
        return xp.concat(pullback(cotangent * xp.cos(out)), axis=None)

    with xp.config(device="cpu", fusion="off"):
        cotangent = random_like(rng, f(*map(xp.asarray, args)))
        expected = finite_difference(pulled, args, directions)
    got = xp.jvp(pulled, *([xp.asarray(x) for x in each] for each in (args, directions)))[1]
    assert_allclose(got, expected, rtol=1e-7, atol=1e-8 * max(1, np.abs(expected).max(initial=0)))


def peak_bytes(call):
    """The most memory that a call has at once, after a first call has filled the caches."""
    call()
    pool.release()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
