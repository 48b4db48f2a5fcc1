import collections
import functools
import itertools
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


TERMS = 25


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sum(x**k / math.factorial(k) for k in range(TERMS)),
        lambda x: sum([x / (j + k) for j in range(1, 19) for k in range(j) if k < x], x),
        lambda x: math.prod(1 + x / 7 for x in (x, 2 * x)),
        lambda x: x * any(k * k > x for k in range(int(x))) + all(x > k for k in (-1, 0)),
        lambda x: sum(x * k for k in reversed(range(-1, int(4 * x), 3))),
    ],
)
def test_generators_of_any_length(function):
    assert_agrees(function)


def test_imports_in_the_function():
    def f(x):
        global TERMS
        import math as m
        from cmath import exp
        from sys import float_info

        import numpy.polynomial

        return m.sin(x) + exp(1j * x).real * numpy.pi + float_info.dig + TERMS

    assert_agrees(f)


def test_named_tuples_as_state_and_as_results(path):
    State = collections.namedtuple("State", "x turns")

    def f(x):
        state = State(x, turns=0)
        while abs(state.x) < 2:
            first, *rest = state
            state = State(2 * first, rest[0] + 1)
        return state

    result = xp.elementwise(f)(X)
    assert_allclose([np.asarray(result.x), np.asarray(result.turns)], np.vectorize(f)(X))


def test_closures_that_are_returned_from_different_paths():
    def f(x):
        def make(a):
            if a > 0:
                return lambda v: v * a
            a = 2 * a
            return lambda v: v + a

        return make(x)(x)

    assert_agrees(f)


def test_an_assignment_in_a_generator_reaches_the_function():
    assert_agrees(lambda x: sum((y := k * x) for k in range(3)) + y)


def test_an_object_that_was_compiled_is_still_read_at_each_call():
    class Scale:
        factor = 2.0

        def __call__(self, x):
            return self.factor * x

    inner = xp.elementwise(Scale())
    outer = xp.elementwise(lambda x: inner(x))
    assert outer(1.0) == 2
    Scale.factor = 3.0
    assert outer(1.0) == 3


def test_a_transform_cannot_run_in_a_kernel():
    slope = xp.grad(ramp)
    for function in (lambda x: slope(x), lambda x: xp.grad(ramp)(x)):
        with pytest.raises(TypeError, match="takes or wraps a function"):
            xp.elementwise(function)(X)


def test_counting_without_end():
    def f(x):
        for k in itertools.count(1):
            if k * abs(x) > 4:
                return k * x

    assert_agrees(f)
    with xp.config(max_iterations=20), pytest.raises(RuntimeError, match="iteration limit"):
        np.asarray(xp.elementwise(f)([1.0, 0.0]))


def test_sums_distances_and_optional_entries():
    f = lambda x, p: math.fsum([1e100, x, -1e100]) * p.get("a", 1) + math.dist((x, 1), (p.get("b", 2), 0))
    assert_allclose(xp.elementwise(f)(X, {"a": 3.0}), 3 * X + np.hypot(X - 2, 1))


def test_the_data_may_choose_between_ranges():
    assert_agrees(lambda x: sum(k * x for k in (range(int(3 * x)) if x > 0 else range(5, 0, -2))))
