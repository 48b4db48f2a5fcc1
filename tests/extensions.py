"""What the tests of the two extensions share."""

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import check_first_derivatives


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


def check_numpy_call(call, x):
    """A call of NumPy's functions gives on a DualArray what it gives on an ndarray, and keeps derivatives."""
    got, expected = call(xp.asarray(x)), call(x)
    assert getattr(got, "_fields", None) == getattr(expected, "_fields", None)
    for ours, theirs in zip(results(got), results(expected), strict=True):
        assert_close(ours, theirs)
    check_first_derivatives(lambda x: joined(call(x)), (x,), lambda x: joined(call(x)))
