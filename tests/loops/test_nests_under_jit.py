"""A nest over many small windows is not written out, however little work it does."""

from unittest import mock

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.loops import sites


def filtered(image, weights):
    out = np.zeros((12, 12))
    for i in range(12):
        for j in range(12):
            out[i, j] = np.sum(image[i : i + 3, j : j + 3] * weights)
    return (out * out).sum()


def test_a_small_convolution_rolls_under_jit():
    image, weights = np.sin(np.arange(196.0)).reshape(14, 14), np.arange(9.0).reshape(3, 3)
    reports = []
    with mock.patch.object(sites, "report_loop", lambda syntax, node, rolled, why: reports.append(rolled)):
        value = xp.jit(filtered)(image, weights)
    assert any(reports)
    assert_allclose(value, filtered(image, weights))
