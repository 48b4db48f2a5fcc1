"""Checks that the function cases of the two extensions share."""

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import Batched, BatchLevel
from tests.checks import check_first_derivatives, check_second_derivatives
from tests.ops.cases import on_device


def results(returned):
    return returned if isinstance(returned, tuple) else (returned,)


def joined(result):
    """Several results as one array."""
    return np.concatenate([np.ravel(each) for each in result]) if isinstance(result, tuple) else result


def assert_close(got, expected):
    """Equal shape and dtype, and elements that agree to the rounding of the largest."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    eps = np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert_allclose(got, expected, rtol=0, atol=100 * eps * size)


def check_value(case):
    assert_close(case.function(*on_device(case.args)), case.reference(*case.args))


def check_single_precision(case):
    """The result and both kinds of derivative stay in single precision, and agree with double."""

    def computed(args):
        out, pullback = xp.vjp(case.function, *args)
        return [out, xp.jvp(case.function, args, args)[1], *pullback(out)]

    singles = [x.astype(np.complex64 if x.dtype.kind == "c" else np.float32) for x in case.args]
    for got, expected in zip(computed(singles), computed(list(case.args))):
        assert_allclose(got, expected, atol=1e-4 * max(np.abs(expected).max(), 1))
    return computed(singles)[0].dtype


def check_derivatives(case):
    check_first_derivatives(case.function, case.args, case.reference)
    check_second_derivatives(case.function, case.args)


def check_batched_derivatives(case):
    """Both modes inside a batch give what they give for each member alone."""

    def derivatives(x):
        args = [x, *on_device(case.args[1:])]
        out, tangent = xp.jvp(case.function, args, [xp.cos(each) for each in args])
        return xp.concat([out, tangent, *xp.vjp(case.function, *args)[1](out)], axis=None)

    members = np.stack([case.args[0], case.args[0] * 0.9 + 0.01])
    with BatchLevel(2) as level:
        got = wrap(level.stack(derivatives(wrap(Batched(level, xp.asarray(members)._read())))._read()))
    assert_close(got, np.stack([np.asarray(derivatives(xp.asarray(x))) for x in members]))


def check_numpy_call(call, x):
    """A call of NumPy's functions gives on a DualArray what it gives on an ndarray, and keeps derivatives."""
    got, expected = call(xp.asarray(x)), call(x)
    assert getattr(got, "_fields", None) == getattr(expected, "_fields", None)
    for ours, theirs in zip(results(got), results(expected), strict=True):
        assert_close(ours, theirs)
    check_first_derivatives(lambda x: joined(call(x)), (x,), lambda x: joined(call(x)))
