import math

import numpy as np
import pytest

import dualarray as xp

X = np.array([0.3, -1.2, 2.0])


def with_slope(function, slope):
    f = xp.custom_jvp(function)
    f.defjvp(lambda x, t: (f(*x), slope(*x) * t[0]))
    return f


def mutating(x, counts):
    x *= counts
    counts += 1
    return {"a": np.array([math.sin(x[0]), x[1]]), "n": 3}


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (np.tanh, (X,)),
        (np.tanh, (X.astype(np.float32),)),
        (xp.exp, (xp.asarray(X),)),
        (math.exp, (1.0,)),
        (np.sin, (np.zeros(2),)),
        (np.cos, (np.array(0.0),)),
        (lambda z: abs(z) * np.conj(z), (X + 1j,)),
        (lambda p, name: p["a"] ** p["b"], ({"a": 2.0, "b": X}, "label")),
        (mutating, (X, np.arange(3))),
        (lambda x: 1e9 + np.sum(x**3), (X,)),
        (lambda x: np.log(x[0]) * x[1], (np.array([1e-6, 1e3]),)),
        (lambda x: np.sin(300 * x), (1.0,)),
        (lambda x: abs(x - 1.0001), (1.0,)),
        (lambda x: 2.0, (X,)),
    ],
)
def test_right_derivatives_pass_in_silence(f, args):
    assert xp.check_grads(f, args, order=2) is None


def test_on_every_path(path):
    xp.check_grads(xp.sin, (xp.asarray(X),))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mode", ["fwd", "rev"])
def test_a_wrong_rule_is_an_error(mode, dtype):
    f = with_slope(np.sin, lambda x: np.cos(x) * (1.0001 if dtype is np.float64 else 1.1))
    with pytest.raises(
        AssertionError, match=f"order 1 is wrong in {'forward' if mode == 'fwd' else 'reverse'}"
    ):
        xp.check_grads(f, (X[:1].astype(dtype),), modes=[mode])


def test_a_wrong_second_derivative_shows_at_order_two():
    f = with_slope(np.sin, lambda x: xp.stop_gradient(np.cos(x)))
    xp.check_grads(f, (X,))
    with pytest.raises(AssertionError, match="order 2 is wrong in forward over forward mode"):
        xp.check_grads(f, (X,), order=2)


@pytest.mark.parametrize(
    "f", [lambda x: 0.0 if x == 0 else math.expm1(x), lambda x: np.sqrt(x**4) + with_slope(np.sin, np.log)(x)]
)
def test_a_derivative_that_is_wrong_at_one_smooth_point_is_an_error(f):
    with pytest.raises(AssertionError, match="smooth there"):
        xp.check_grads(f, (0.0,))


@pytest.mark.parametrize(
    "f", [abs, lambda x: max(x, 0.0) + 1e4 * x * x, lambda x: x + (x > 0), np.sqrt, math.sqrt, np.floor]
)
def test_a_kink_is_a_warning(f):
    with pytest.warns(RuntimeWarning, match="kink.*right at a point nearby"):
        xp.check_grads(f, (0.0,))


def test_a_kink_does_not_hide_an_error():
    with pytest.raises(AssertionError, match="is wrong"):
        xp.check_grads(with_slope(abs, lambda x: 2 * np.sign(x)), (0.0,))


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"check_grads\(f, \(x,\)\)"):
        xp.check_grads(np.sin, X)
    with pytest.raises(TypeError, match="no argument holds floats"):
        xp.check_grads(np.sin, (1,))
    with pytest.raises(ValueError, match="order of 1 or more"):
        xp.check_grads(np.sin, (X,), order=0)
