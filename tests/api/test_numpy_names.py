"""NumPy's spellings of the standard's functions reach this library's, with NumPy's results."""

import numpy as np
import pytest

import dualarray as xp
from dualarray.interop.numpy.functions import dispatch
from dualarray.interop.numpy.ufuncs import ufunc_dispatch
from tests.checks import assert_same

X = np.array([[3.0, 1.0, 3.0, 0.5], [2.0, 8.0, -1.0, 2.0]])
NANS = np.array([np.nan, 1.0, np.nan, 1.0])


def sorted_in_place(x):
    x = x.copy()
    assert x[:, 1:].sort() is None
    return x


def summed_into(x):
    out = np.zeros_like(x)
    assert np.cumsum(x, axis=1, out=out) is out
    return out


CALLS = [
    np.cumsum,
    summed_into,
    lambda x: np.zeros_like(x, shape=(3, 1)) + np.full_like(x, 2.5, int, shape=4) * x[0],
    lambda x: x.cumsum(1, np.float32),
    lambda x: np.cumsum(x[0, 0]),
    lambda x: x.cumprod(axis=0),
    np.add.accumulate,
    lambda x: np.add.accumulate(x > 1, axis=1),
    lambda x: np.multiply.accumulate(x, 1),
    np.sort,
    sorted_in_place,
    lambda x: np.sort(x, axis=None, kind="heapsort"),
    lambda x: np.sort(x, 0, stable=True),
    lambda x: x.argsort(kind="stable"),
    lambda x: np.argsort(x, None, "mergesort"),
    lambda x: np.argsort(x[0, 0]),
    np.argmax,
    lambda x: x.argmin(1, keepdims=True),
    lambda x: np.count_nonzero(x > 1, 0),
    lambda x: np.sort(x[1]).searchsorted(x, "right"),
    lambda x: np.searchsorted([0, 2, 4], x),
    lambda x: np.searchsorted((x[0] / 30).astype(np.float32), 0.1, "right", [3, 1, 0, 2]),
    lambda x: x.repeat(2),
    lambda x: np.repeat(x, [0, 3], 0),
    lambda x: np.repeat(x, [2], -1),
    lambda x: np.repeat(x[0, 0], 3, axis=0),
    lambda x: np.repeat(x[0, :2], x[:, 0].astype(int)),
    lambda x: np.isin(x, [2, 3], invert=True),
    np.unique,
    lambda x: np.unique(x, True, True, True),
    lambda x: np.unique(x[0] * NANS, return_inverse=True, return_counts=True),
    lambda x: np.unique(x[0] * NANS, equal_nan=False),
    np.unique_counts,
    # NumPy 2.0 itself refuses a bound that the dtype cannot hold.
    lambda x: np.clip(x.astype(np.int8), -128 if type(x) is np.ndarray else -1000, 2),
    lambda x: np.clip(x.astype(np.int8), 0.5, 1000),
    lambda x: np.diff(x, 0, prepend=0),
]


@pytest.mark.parametrize("call", CALLS)
def test_result_is_numpys_without_a_call_of_numpy(call, path, monkeypatch):
    for module in (dispatch, ufunc_dispatch):
        monkeypatch.setattr(module, "through_numpy", lambda name, *_: pytest.fail(f"{name} went to NumPy"))
    got, expected = call(xp.asarray(X)), call(X)
    for ours, theirs in zip(got, expected, strict=True) if isinstance(expected, tuple) else [(got, expected)]:
        assert isinstance(ours, xp.DualArray)
        assert_same(ours, theirs)


def test_options_that_only_numpy_has_still_work():
    x = xp.asarray(X)
    assert_same(np.unique(x, axis=1), np.unique(X, axis=1))
    assert_same(np.maximum.accumulate(x), np.maximum.accumulate(X))
    with pytest.raises(ValueError, match="kind"):
        np.sort(x, kind="bogus")
