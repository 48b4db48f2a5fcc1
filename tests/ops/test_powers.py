"""Constant exponents, which kernels spell out and NumPy has short cuts for."""

import mpmath
import numpy as np
import pytest

import dualarray as xp
from tests.checks import assert_same, together
from tests.floats import any_floats, float_edges, ulps_from
from tests.ops.plans import library_calls

EXPONENTS = [-4, -3, -2.5, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6]

each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


@each_float
def test_special_cases_are_those_of_pow(dtype, path):
    x = float_edges(dtype)
    with np.errstate(all="ignore"):
        got = together([xp.asarray(x) ** exponent for exponent in EXPONENTS])
        for result, exponent in zip(got, EXPONENTS):
            assert_same(result, x ** np.full_like(x, exponent), ulps=4, message=str(exponent))


@each_float
def test_within_four_ulp(dtype, fused, rng):
    x = abs(np.concatenate([any_floats(rng, dtype, 200), rng.uniform(1, 4, 200)])).astype(dtype)
    with mpmath.workprec(100):
        for got, exponent in zip(together([xp.asarray(x) ** each for each in EXPONENTS]), EXPONENTS):
            assert ulps_from(got, [mpmath.mpf(each) ** exponent for each in x.tolist()]).max() <= 4, exponent


@pytest.mark.parametrize(
    "half", [0.5, np.array(0.5), np.array([0.5]), np.array([[0.5], [0.5]])], ids=np.shape
)
def test_a_half_is_not_a_square_root(half, path):
    got = xp.asarray([-np.inf, -0.0, 4.0]) ** (xp.asarray(half) if isinstance(half, np.ndarray) else half)
    assert_same(got, np.broadcast_to([np.inf, 0.0, 2.0], got.shape))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64"])
def test_integers_wrap(dtype, path):
    x, exponents = np.arange(-20, 21).astype(dtype), [0, 1, 2, 3, 7, 16, 17, 64, 127]
    assert_same(together([xp.asarray(x) ** n for n in exponents]), [x**n for n in exponents])


def test_a_negative_integer_exponent_is_refused_at_once(path):
    x = xp.arange(5)
    for exponent in (-1, x - 1):
        with pytest.raises(ValueError, match="negative integer powers"):
            (x + 1) ** exponent


def test_the_check_of_exponents_leaves_the_bases_deferred():
    assert not library_calls(lambda x, y: (x + 1) ** y, np.arange(5), np.arange(5))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_whole_powers_of_complex_numbers_are_exact(dtype, path):
    z, exponents = np.array([1j, 1 + 1j, -2, 1 - 1j], dtype), [0, 1, 2, 3, -1, -2, -5, 8, 9, -30]
    expected = [z ** np.full_like(z, n) for n in exponents]
    assert_same(together([xp.asarray(z) ** n for n in exponents]), expected)
