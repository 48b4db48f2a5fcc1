"""Compares a compiled function with the same function run as plain Python."""

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp

X = np.array([-1.7, -0.6, 0.3, 0.9, 1.4, 2.6])


def assert_agrees(function, *args, points=X):
    """In value and, for floats, in the derivative with respect to the first argument."""
    plain = lambda points: np.array([function(x, *args) for x in points.tolist()])
    ours = lambda x: xp.elementwise(function)(x, *args)
    assert_allclose(ours(points), plain(points), rtol=1e-13)
    if points.dtype.kind == "f":
        slopes = (plain(points + 1e-6) - plain(points - 1e-6)) / 2e-6
        assert_allclose(xp.grad(lambda x: xp.sum(ours(x)))(xp.asarray(points)), slopes, rtol=1e-6, atol=1e-7)
