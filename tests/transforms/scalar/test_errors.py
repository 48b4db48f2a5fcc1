import math

import numpy as np
import pytest

import dualarray as xp
from tests.checks import LARGE
from tests.transforms.scalar.programs import compiled


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("try:\n        return x\n    finally:\n        pass", "statement `try`"),
        ("global g; g = x", "statement `global`"),
        ("y = {1: x}", "expression `{1: x}`"),
        ("print(x)", "print cannot be called"),
        ("y = math.frexp(x)", "math.frexp cannot be called"),
        ("y = np.random.rand()", "cannot be called"),
        ("y = np.cumsum([x, x])", ""),
        ("table[0] = x", "only names can be assigned"),
        ("y = [x].append(1)", "cannot be changed"),
        ("y = missing + x", "`missing` is not defined"),
        ("y = table[int(x)]", "1000 items"),
        ("y = f(x - 1) if x > 0 else 1", "nested over"),
        ("y = (None if x > 0 else x) + 1", "number"),
        ("for k in range(x): pass", "range needs integers"),
        ("y = np.sum(table * x)", "numpy.sum combines the items"),
        ("y = (table * 2).max()", "`.max` is not supported"),
        ("a = b = [x]; b += [x]", "changed in place"),
        ("y = np.array([x, x])", "NumPy array needs the values"),
        ("y = np.interp(x, (0, 1), (1, 2))", "searchsorted works on arrays"),
        ("a, b = x, x, x", "3 values"),
    ],
)
def test_unsupported_code_is_shown(body, message):
    f = compiled(f"def f(x):\n    {body}\n    return x\n", table=np.zeros(1000))
    with pytest.raises(TypeError, match=r"^elementwise: .*>:2:\n") as caught:
        xp.elementwise(f)(np.ones(3))
    assert message in str(caught.value)
    assert str(caught.value).endswith(body.splitlines()[0])


def test_a_function_must_return_numbers():
    with pytest.raises(TypeError, match="must return a number or a tuple of numbers, but returns None"):
        xp.elementwise(lambda x: None)(1.0)
    with pytest.raises(TypeError, match="a tuple of 2 on one path and a number on another"):
        xp.elementwise(lambda x: (x, x) if x > 0 else x)(1.0)
    with pytest.raises(TypeError, match="needs a function, received float"):
        xp.elementwise(1.0)


def halve(x):
    while x != 1:
        x /= 2
    return x


def test_a_loop_that_never_ends_stops(path):
    f = xp.elementwise(halve)
    with xp.config(max_iterations=5):
        assert np.asarray(f([1.0, 32.0, 4.0])).tolist() == [1, 1, 1]
        with pytest.raises(RuntimeError, match=r"(?s)max_iterations.*while x != 1"):
            np.asarray(f([1.0, 64.0, 4.0]))
        with pytest.raises(RuntimeError, match="iteration limit"):
            xp.grad(lambda x: xp.sum(f(x)))(xp.asarray([1.0, 3.0]))


def test_one_endless_loop_stops_the_whole_kernel():
    with pytest.raises(RuntimeError, match="iteration limit"):
        np.asarray(xp.elementwise(halve)(np.full(100 * LARGE, 3, np.float32)))


def test_points_that_do_not_exist_do_not_fail(path):
    f, x = xp.elementwise(halve), xp.asarray([2.0, 4.0, 8.0])
    with xp.config(max_iterations=50):
        assert np.asarray(xp.concat([x, f(x)]) + xp.roll(f(xp.concat([x, x])), 2)).tolist() == [
            3,
            5,
            9,
            2,
            2,
            2,
        ]


def raises(x):
    if x < 0:
        raise ArithmeticError("negative")
    return math.sqrt(x)


def unbound(x):
    if x >= 0:
        y = x
    return y


def falls_off(x):
    if x >= 0:
        return x


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (raises, ArithmeticError),
        (compiled("def f(x):\n    assert x >= 0\n    return x\n"), AssertionError),
        (unbound, UnboundLocalError),
        (falls_off, TypeError),
        (lambda x: (1.0, 2.0)[int(x)], IndexError),
        (lambda x: 2 ** int(x), ValueError),
    ],
)
def test_an_element_that_fails_raises(function, error, path):
    f = xp.elementwise(function)
    assert np.asarray(f([0.0, 1.0])).shape == (2,)
    with pytest.raises(error, match=r"elementwise: .* at .*:\d+:"):
        np.asarray(f([0.0, -3.0, 1.0]))


def test_an_exception_with_a_constructor_of_its_own():
    class Diverged(Exception):
        def __init__(self, x, turns):
            super().__init__(f"{x} after {turns}")

    def f(x):
        if x > 0:
            raise Diverged(x, 3)
        return x

    with pytest.raises(Diverged, match=r"raise Diverged\(x, 3\)"):
        np.asarray(xp.elementwise(f)([1.0]))


def test_a_failure_passes_through_a_lambda(path):
    with pytest.raises(ArithmeticError, match="negative"):
        np.asarray(xp.elementwise(lambda x: raises(x) + 1)([1.0, -1.0]))
    with xp.config(max_iterations=9), pytest.raises(RuntimeError, match="iteration limit"):
        np.asarray(xp.elementwise(lambda x: halve(x) if x > 0 else x)([1.0, 3.0]))
