import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.transforms.scalar.agreement import X, assert_agrees

MATRIX = np.array([[1.0, 2.0], [3.0, 5.0]])
WEIGHTS = np.arange(1.0, 7.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / np.sum(WEIGHTS) + WEIGHTS.max() * np.dot(WEIGHTS, WEIGHTS),
        lambda x: x * np.linalg.norm(MATRIX, axis=0)[1],
        lambda x: x * sum(MATRIX[:, 0]),
        lambda x: x * MATRIX[int(x > 0), 1],
    ],
)
def test_a_captured_array_is_whole_unless_it_is_used_as_a_number(function):
    assert_agrees(function)


def test_a_reduction_of_a_captured_array_keeps_its_derivative(path):
    loss = lambda w: xp.sum(xp.elementwise(lambda x: x * xp.mean(w) + xp.exp(w))(X))
    assert_allclose(xp.grad(loss)(xp.asarray(WEIGHTS)), X.mean() + np.exp(WEIGHTS))


@pytest.mark.parametrize(
    "function",
    [lambda x: np.polyval(WEIGHTS, x), lambda x: np.dot(WEIGHTS, x), lambda x: MATRIX[:, int(x)][0]],
)
def test_whole_arrays_do_not_mix_with_elements(function):
    with pytest.raises(TypeError, match="that varies"):
        xp.elementwise(function)(X)
