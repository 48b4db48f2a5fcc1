import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.transforms.scalar.agreement import X, assert_agrees


def doubling(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


def ramp(x, slope=1.0):
    return slope * x if x > 0 else 0.0


def test_a_decorator_over_an_elementwise_function_is_not_skipped():
    twice = doubling(xp.elementwise(ramp))
    assert_allclose(xp.elementwise(lambda x: twice(x, slope=3))(X), 6 * np.maximum(X, 0))
    assert_allclose(xp.elementwise(twice)(X, slope=X), 2 * X * np.maximum(X, 0))


@pytest.mark.parametrize(
    "helper",
    [doubling(ramp), functools.cache(ramp), np.vectorize(ramp), functools.partial(math.atan2, 2.0)],
    ids=["decorated", "cached", "vectorized", "partial"],
)
def test_wrapped_helpers(helper):
    assert_agrees(lambda x: helper(x) * x)


def test_keywords_from_a_dict():
    assert_agrees(lambda x, options: ramp(x, **options), {"slope": 0.5})


def test_stop_gradient_keeps_the_value(path):
    f = xp.elementwise(lambda x: x * xp.stop_gradient(x * x))
    assert_allclose(f(X), X**3)
    assert_allclose(xp.grad(lambda x: xp.sum(f(x)))(xp.asarray(X)), X**2)
