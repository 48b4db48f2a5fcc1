import enum
import sys
import types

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


STEEL, RUBBER = types.SimpleNamespace(k=9.0, law=np.sin), types.SimpleNamespace(k=0.5, law=np.tanh)


def by_material(x):
    material, row = RUBBER, MATRIX[0]
    if x > 0.5:
        material, row = STEEL, MATRIX[1]
    regime = "low" if x < 0 else "high"
    return material.k * material.law(x) * row[1] + (x if regime == "low" else sum(MATRIX[int(x > 1)]))


def test_objects_and_functions_may_be_chosen_by_the_data(path):
    assert_agrees(by_material)


def test_a_variable_may_start_as_a_captured_array(path):
    def f(x, p):
        y = z = p.start
        if x > 0:
            z = x
        while y > 1.5:
            y = y / 2
        for _ in range(int(x)):
            x = p.start
            if y > 1.2:
                return p.start
            if y < 0.8:
                return y
        return x + y + z

    expected = [f(x, types.SimpleNamespace(start=w)) for x, w in zip(X, WEIGHTS)]
    assert_allclose(xp.elementwise(f)(X, types.SimpleNamespace(start=WEIGHTS)), expected)


def test_identity_and_enumerations():
    Mode, missing = enum.Enum("Mode", "ON OFF"), object()

    def f(x, mode, extra):
        return x * (mode is Mode.ON) + (mode == Mode.OFF) + 4 * (extra is missing) + sys.float_info.dig

    ours = xp.elementwise(f)
    for args in ((Mode.ON, missing), (Mode.OFF, missing), (Mode.ON, object()), (Mode.ON, 2.0)):
        assert_allclose(ours(X, *args), f(X, *args))


def test_a_helper_whose_code_is_replaced_is_read_again():
    helper = lambda x: x + 1
    ours = xp.elementwise(lambda x: helper(x))
    assert ours(1) == 2
    helper.__code__ = (lambda x: x + 2).__code__
    assert ours(1) == 3
