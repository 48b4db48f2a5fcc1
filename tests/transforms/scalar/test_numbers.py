import cmath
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


def test_gamma(path):
    points = np.array([-7.3, -0.5, 1e-2, 0.7, 3.2, 11.9, 55.5])
    assert_agrees(lambda x: math.gamma(x), points=points)
    assert_agrees(lambda x: math.lgamma(x), points=points)


@pytest.mark.parametrize(
    "function",
    [
        lambda n: math.factorial(n) / 1.0,
        lambda n: math.gcd(n, -18) + math.lcm(n, 4, 6) + math.isqrt(n**6 + 2 * n**3),
        lambda n: math.comb(60, n) + math.comb(n, 5),
        lambda n: pow(n, 77, 1009) + pow(n, 2) + n.bit_length() * 7 + (-n).bit_count(),
        lambda n: isinstance(n, int) + 2 * isinstance(n, (float, complex)) + 4 * (n / 2).is_integer(),
    ],
)
def test_functions_of_integers(function):
    assert_agrees(function, points=np.array([0, 1, 4, 12, 27, 30]))


def test_further_functions_of_floats():
    assert_agrees(lambda x: math.ldexp(x, 3) + math.modf(x)[0] * sum(map(abs, math.modf(x))))
    assert_agrees(lambda x, digits: cmath.rect(*cmath.polar(x + 1j)).real + round(x / 7, digits), 2)


def test_a_failure_in_a_routine_shows_the_line_that_called_it():
    with pytest.raises(ValueError, match=r"(?s)not negative.*math\.isqrt\(n\)"):
        np.asarray(xp.elementwise(lambda n: math.isqrt(n))([-1]))


def test_a_few_extreme_arguments_inside_branches(rng):
    """They are beyond the quick forms of exp and log that a large kernel tries first."""
    f = xp.elementwise(lambda x, flag: math.exp(-abs(x)) if flag else math.log(abs(x)))
    x, flags = rng.standard_normal((300, 1000)), rng.random((300, 1)) < 0.5
    x[::7, 500], x[::11, 30], x[::13, 700] = 730.0, 1e-310, np.inf
    expected = np.where(flags, np.exp(-abs(x)), np.log(abs(x)))
    np.testing.assert_allclose(f(x, flags), expected, rtol=1e-15, atol=2e-323)
