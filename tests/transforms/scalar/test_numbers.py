import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualarray as xp
from tests.transforms.scalar.agreement import assert_agrees


def factorial(n):
    product = 1
    for k in range(1, n + 1):
        product *= k
    return product


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


@pytest.mark.parametrize(
    "function", [factorial, fibonacci, lambda n: 3 ** int(n), lambda n: 1 << int(n), lambda n: int(2.0**n)]
)
def test_an_integer_that_python_would_widen_does_not_wrap(function):
    assert_agrees(function, points=np.array([0, 5, 20]))
    with pytest.raises(OverflowError, match="outgrew 64 bits"):
        np.asarray(xp.elementwise(function)([1, 100]))


def test_nan_is_no_integer(path):
    with pytest.raises(ValueError, match="floor was given NaN"):
        np.asarray(xp.elementwise(lambda x: math.floor(x))([1.0, math.nan]))


def test_max_and_min_treat_nan_as_python_does(path):
    f = lambda x: (max(0.0, x), max(x, 0.0), min(1.0, x))
    assert_array_equal([np.asarray(each) for each in xp.elementwise(f)([math.nan])], np.c_[[*f(math.nan)]])


def test_a_negated_exponent_gives_a_float():
    assert_agrees(lambda x, digits: x * 10**-digits, 3)
