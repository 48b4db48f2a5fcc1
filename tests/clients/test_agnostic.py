"""Libraries that are written against the Array API standard."""

import array_api_compat
import array_api_extra as xpx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import check_first_derivatives
from tests.processes import python

X = np.random.default_rng(0).uniform(1, 2, (3, 4))


def test_array_api_compat_knows_the_array(path):
    x = xp.asarray(X)
    assert array_api_compat.array_namespace(x, 1.0) is xp
    assert array_api_compat.is_writeable_array(x) and not array_api_compat.is_lazy_array(x)
    assert (array_api_compat.size(x), array_api_compat.device(x)) == (12, x.device)
    assert array_api_compat.to_device(x, "cpu").device == "cpu"


@pytest.mark.parametrize(
    "f",
    [
        lambda x: xpx.cov(x),
        lambda x: xpx.kron(x, x[:2]),
        lambda x: xpx.sinc(x),
        lambda x: xpx.pad(x, 1),
        lambda x: xpx.create_diagonal(x[0]),
        lambda x: xpx.at(x)[1, ::2].multiply(x[0, :2], copy=True),
        lambda x: xpx.apply_where(x > 1.5, x, lambda x: (x - 1.5) ** 2, fill_value=0.0),
    ],
)
def test_array_api_extra_keeps_the_type_and_the_derivative(f):
    assert isinstance(f(xp.asarray(X)), xp.DualArray)
    assert_allclose(f(xp.asarray(X)), f(X))
    with xp.config(adopt=False):
        check_first_derivatives(f, [X], f)


def test_a_result_without_axes_can_be_assigned_to():
    x = xp.asarray(X)
    element = xpx.at(x[0, 0], x[0, 0] > 0).set(5.0)
    assert (element, x[0, 0]) == (5, X[0, 0])


def test_scipy_and_scikit_learn():
    """In a process of its own, as SciPy reads its switch once, on import."""
    pytest.importorskip("scipy", "1.16", reason="older releases of SciPy convert most arrays to NumPy's")
    program = (
        "import pytest, sys; sys.stdout = sys.stderr; "
        "sys.exit(pytest.main(['-q', '--capture=no', '-pno:cacheprovider', 'tests/clients/dispatching.py']))"
    )
    python(program, SCIPY_ARRAY_API="1")
