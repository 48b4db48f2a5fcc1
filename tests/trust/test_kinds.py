"""Further instances of the kinds of fault that `pitfalls` shows."""

import math

import numpy
import pytest
import scipy.special
from numpy import inf, nan
from numpy.testing import assert_allclose

import dualarray as xp
import dualarray.numpy as np

GAPPY = numpy.array([1.0, nan, 3.0])
IMPOSSIBLE = numpy.array([-inf, -inf, 0, 0])
PAIR, PAIR_FORCES = [[0, 0], [3, 4]], numpy.array([[3, 4], [-3, -4]]) / 125


def distances(p):
    return np.linalg.norm(p[:, None] - p, axis=-1)


def overwritten(x):
    y = 1 / x
    y[x == 0] = 0
    return y


def added_twice(x):
    y = np.zeros(3)
    y[[1, 1]] += x
    return y


#: A function, a point, and the gradient of its sum there.
SLOPES = {
    "masked entropy": (lambda x: np.where(x > 0, x * np.log(x), 0), [0, -1, 1], [0, 0, 1]),
    "masked overflow": (lambda x: np.where(x < 20, np.log1p(np.exp(x)), x), [1000, 0], [1, 0.5]),
    "select": (lambda x: np.select([x > 0, x <= 0], [np.sqrt(x), -x]), [-1, 4], [-1, 0.25]),
    "masked by indexing": (lambda x: np.sqrt(x)[x > 0], [-1, 0, 4], [0, 0, 0.25]),
    "masked by a write": (overwritten, [0, 2], [0, -0.25]),
    "masked by triu": (lambda p: np.triu(1 / distances(p), 1), PAIR, PAIR_FORCES),
    "masked by clip": (lambda x: np.arccos(np.clip(x, -1, 1)), [2, 0], [0, -1]),
    "masked by min": (lambda x: np.min(1 / x), [0, 2], [0, -0.25]),
    "nan_to_num": (lambda x: np.nan_to_num(x * np.log(x)), [0, 1], [0, 1]),
    "missing data": (lambda a: np.nanvar(a * GAPPY) + np.nanmax(a * GAPPY) + np.nanprod(a * GAPPY), 2, 19),
    "missing rows": (lambda w: np.nansum(np.array([[1, nan], [1, 2]]) @ w), [1, 1], [1, 2]),
    "missing samples": (lambda w: np.nansum(np.convolve([1, 2, nan], w)), [1, 1], [3, 1]),
    "polyval at zero": (lambda x: np.polyval([2, 5, -3, 7], x), 0, -3),
    "a zero base": (lambda p: 1 / (1 + np.array([0.0, 1]) ** p), 2, 0),
    "a ufunc's product": (np.multiply.accumulate, [3, 0, 5], [1, 18, 0]),
    "other norms": (lambda x: sum(np.linalg.norm(x, p) for p in (0.5, 1, 3, inf)) + np.std(x), [0, 0], 0),
    "impossible terms": (lambda x: np.logaddexp.reduce(x + IMPOSSIBLE), [0] * 4, [0, 0, 0.5, 0.5]),
    "logsumexp": (lambda x: scipy.special.logsumexp(x + IMPOSSIBLE), [0] * 4, [0, 0, 0.5, 0.5]),
    "saturation": (lambda x: x**3 / np.expm1(x) + np.exp(-np.exp(x)) + np.cosh(x) ** -2, [800, 700], 0),
    "swish": (lambda x: x / (1 + np.exp(-x)), [-900, 900], [0, 1]),
    "ties": (lambda x: np.ptp(x) + np.linalg.norm(x, inf), [1, 1, 2, 2], [-0.5, -0.5, 1, 1]),
    "repeated indices": (added_twice, [1, 2], [0, 1]),
    "nothing": (lambda x: np.linalg.det(x[:0, :0]) + np.linalg.norm(x[:0]), [[1]], 0),
}

#: The same, with the sums of the Hessian's rows.
CURVATURES = {
    "powers at zero": (lambda x: x ** np.arange(4), 0, 2),
    "prod with zeros": (np.prod, [0, 0, 3, 2], [6, 6, 0, 0]),
    "det at zero": (np.linalg.det, [[0, 0], [0, 0]], [[1, -1], [-1, 1]]),
    "saturated sigmoid": (lambda x: 1 / (1 + np.exp(-x)), [-900, -400, 900], 0),
    "logaddexp2": (lambda x: np.logaddexp2(0, x), [-2000, 0, 2000], [0, math.log(2) / 4, 0]),
    "squared abs": (lambda x: abs(x) ** 2, [0, -1], 2),
    "squared modulus": (lambda x: np.square(np.abs(x * (3 + 4j))), [0, 1], 50),
    "squared norm": (lambda x: np.linalg.norm(x) ** 2, [0, 0], 2),
    "squared root": (lambda x: np.exp(-(np.sqrt(np.sum(x * x)) ** 2)), [0, 0], -2),
    "squared deviation": (lambda x: np.std(x * [1, -1]) ** 2, [0, 0], 1),
}


def summed(f):
    return lambda x: np.sum(f(x))


@pytest.mark.parametrize("mode", [xp.grad, xp.jacfwd])
@pytest.mark.parametrize("name", [*SLOPES, *CURVATURES])
def test_derivatives(name, mode):
    f, x, expected = SLOPES.get(name) or CURVATURES[name]
    f = summed(xp.grad(summed(f)) if name in CURVATURES else f)
    for fusion in ("off", "always")[: 1 + (mode is xp.grad)]:
        with numpy.errstate(all="ignore"), xp.config(fusion=fusion):
            assert_allclose(mode(f)(numpy.array(x, float)), expected, rtol=1e-12, atol=1e-15)


def test_a_square_does_not_go_back_past_a_stopped_gradient_or_a_write():
    def f(x):
        stopped, written = xp.vmap(lambda x: xp.stop_gradient(abs(x)) ** 2)(x), abs(x)
        written[0] = 1
        x[1] = 0
        return np.sum(stopped + written**2)

    assert_allclose(xp.grad(f)(numpy.array([2.0, -3.0])), [0, -6])
