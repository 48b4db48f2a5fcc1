"""Creation functions with arguments at the edges."""

import numpy as np
import pytest

import dualarray as xp
from tests.checks import assert_same


@pytest.mark.parametrize("k", [3, 2**70, -2, -(2**70)])
def test_a_diagonal_outside_the_matrix(k):
    ones = np.ones((2, 3))
    assert_same(xp.eye(2, 3, k=k), 0 * ones)
    assert_same(xp.tril(ones, k=k), (k > 0) * ones)
    assert_same(xp.triu(ones, k=k), (k < 0) * ones)
