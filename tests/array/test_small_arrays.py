"""Everyday operations on small arrays take few calls of Python, and give what NumPy gives."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualarray as xp
import dualarray.numpy as dnp

SAMPLE = np.random.default_rng(0).random((20, 3))


def test_resampling_takes_few_calls():
    ours, theirs = dnp.random.default_rng(1), np.random.default_rng(1)
    sample, calls = dnp.asarray(SAMPLE), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_filename))
    try:
        mean = sample[ours.integers(0, 20, 20)].mean()
    finally:
        sys.setprofile(None)
    assert type(mean) is xp.DualArray
    assert mean == SAMPLE[theirs.integers(0, 20, 20)].mean()
    assert sum("dualarray" in name for name in calls) < 40


@pytest.mark.parametrize("convert", [np.array, xp.asarray])
def test_an_array_of_indices(convert):
    key, x = convert([[0, -1], [19, -20]]), xp.asarray(SAMPLE)
    rows, pullback = xp.vjp(lambda x: x[key], x)
    assert_array_equal(x[key], SAMPLE[np.array(key)])
    assert_array_equal(rows, x[key])
    key[...] = 5
    assert_array_equal(np.flatnonzero(pullback(np.ones((2, 2, 3)))[0][:, 0]), [0, 19])
    for f in (lambda x: x[convert([20])].sum(), xp.grad(lambda x: x[convert([20])].sum())):
        with pytest.raises(IndexError, match="index 20 is out of bounds for axis 0 with size 20"):
            f(x)
