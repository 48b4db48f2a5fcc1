"""Statistics at the edges of their domains."""

import numpy as np
import pytest

import dualarray as xp
from tests.checks import assert_same


@pytest.mark.parametrize("function", [xp.var, xp.std])
@pytest.mark.parametrize("correction", [2, 3.5])
def test_no_degrees_of_freedom_give_nan(function, correction, path):
    assert_same(function(xp.asarray([1.0, 2.0]), correction=correction), np.nan)


def test_the_spread_of_equal_elements_has_gradient_zero(path):
    assert_same(abs(xp.grad(xp.std)(xp.ones(3))), np.zeros(3))
