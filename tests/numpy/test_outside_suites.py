"""What the test suites of NumPy, SciPy, autograd and xarray ask for, as plain code under `grad`."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
import dualarray.numpy as dnp

NUMPY = np.lib.NumpyVersion(np.__version__)


def same_under_grad(f, x):
    assert_allclose(xp.value_and_grad(f)(x)[0], f(x), rtol=1e-12)


def refuses(kind, f, x):
    """NumPy raises `kind`, and so should the same code under grad."""
    for call in (f, xp.grad(f)):
        try:
            result = call(x)
        except kind:
            continue
        raise AssertionError(f"no {kind.__name__}; gave {result}")


def symmetric(n):
    a = np.random.default_rng(0).standard_normal((n, n))
    return a + a.T


# Values


def test_eigh_upper_has_numpys_signs():
    same_under_grad(lambda a: np.linalg.eigh(a, "U")[1].sum(), symmetric(6))


def test_interp_from_a_knot_at_minus_infinity():
    same_under_grad(lambda y: np.interp(0.5, [-np.inf, 1.0], y), np.array([0.0, 10.0]))


def test_interp_between_infinite_knots_is_nan():
    same_under_grad(lambda y: np.interp(0.5, [-np.inf, np.inf], y), np.array([0.0, 10.0]))


def test_interp_of_complex_infinity():
    y = np.array([0, complex(-np.inf, 0)])
    assert_array_equal(np.asarray(np.interp(0.5, [0, 1], xp.asarray(y))), np.interp(0.5, [0, 1], y))


def test_vectorize_keeps_small_dtypes():
    found = {t: str(dnp.vectorize(lambda v: v + v)(dnp.ones(2, t)).dtype) for t in ("int16", "float32")}
    assert found == {"int16": "int16", "float32": "float32"}, found


def test_vectorize_overflows_as_numpy_does():
    with np.errstate(over="ignore"):
        refuses(OverflowError, lambda x: x * np.vectorize(lambda v: v + v)(np.array([200], "u1")).sum(), 1.0)


# Code that NumPy runs


class Grid:
    def __array__(self, dtype=None, copy=None):
        return np.arange(3.0)


def test_array_method_of_the_users_own_class():
    same_under_grad(lambda x: x * np.intersect1d(Grid(), Grid()).sum(), 2.0)


def test_a_compiled_function_as_class_attribute():
    class Model:
        make = dnp.array

    assert Model().make([1.0, 2.0]).tolist() == [1, 2]


def test_ndenumerate_with_an_axis_of_length_one():
    same_under_grad(lambda x: sum(v for _, v in np.ndenumerate(x)), np.ones((3, 1)))


def test_tensorsolve_of_an_empty_system():
    same_under_grad(
        lambda x: x + np.linalg.tensorsolve(x * np.ones((0, 3, 3, 0)), np.ones((0, 3))).sum(), 2.0
    )


@pytest.mark.skipif(NUMPY < "2.4.0", reason="older NumPy refuses it too")
def test_flat_as_an_index():
    same_under_grad(lambda x: x.flat[np.array([0, 2]).flat].sum(), np.arange(3.0))


def test_array_like_as_an_index():
    class Places:
        def __array__(self, dtype=None, copy=None):
            return np.array([0, 2])

    assert xp.arange(3.0)[Places()].tolist() == [0, 2]


def test_einsum_casts_unsafely_when_asked():
    out = xp.zeros(2, dtype=xp.int64)
    np.einsum("ij->i", xp.ones((2, 2)), out=out, casting="unsafe")
    assert out.tolist() == [2, 2]


def test_einsum_diagonal_across_an_ellipsis_is_a_view():
    def f(x):
        y = x.copy()
        np.einsum("i...i->i...", y)[...] = 0
        return y.sum()

    same_under_grad(f, np.ones((2, 3, 2)))


def test_array_wrap():
    assert xp.ones(2).__array_wrap__(np.zeros(2)).shape == (2,)


# Features


def test_sqrtm_of_an_indefinite_matrix():
    same_under_grad(lambda a: scipy.linalg.sqrtm(a).real.sum(), np.array([[1.0, 2.0], [2.0, 1.0]]))


def test_gammasgn_is_constant():
    assert xp.grad(lambda x: x * scipy.special.gammasgn(x))(1.5) == 1


def test_multivariate_normal_entropy():
    assert_allclose(
        xp.grad(lambda s: scipy.stats.multivariate_normal.entropy(np.zeros(2), s * np.eye(2)))(2.0), 0.5
    )


def test_namespace_has_float16():
    assert xp.float16 == np.float16


def test_namespace_has_what_xarray_calls():
    """`pad` for shift, pad and rolling; `transpose` for quantile, dot and weighted; `gradient` for differentiate."""
    missing = [name for name in ("pad", "transpose", "gradient") if not hasattr(xp, name)]
    assert not missing, missing


# Errors that NumPy raises


def test_lstsq_raises_linalgerror():
    refuses(np.linalg.LinAlgError, lambda a: np.linalg.lstsq(a, np.ones(5))[0].sum(), np.ones((4, 2)))


def test_vectorize_checks_core_sizes():
    refuses(ValueError, lambda x: np.vectorize(lambda v: v[:-1], signature="(n)->(n)")(x).sum(), np.ones(3))


@pytest.mark.skipif(NUMPY < "2.2.0", reason="older NumPy accepts them too")
def test_histogram_refuses_bins_of_no_width():
    refuses(ValueError, lambda x: np.histogram(x, bins=10)[1].sum(), np.array([1, 1 + 2e-16]))


def test_nanmean_refuses_an_integer_dtype():
    refuses(TypeError, lambda x: x[0] * np.nanmean(x, dtype=int), np.array([1.5, np.nan, 2.0]))


def test_delete_checks_the_axis_of_a_scalar():
    refuses(np.exceptions.AxisError, lambda x: np.delete(x, [], axis=0).sum(), np.array(1.0))
