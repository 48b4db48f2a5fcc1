"""Each function here runs as plain Python too, which gives the expected values."""

import cmath
import functools
import math
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.checks import assert_same, check_first_derivatives, check_second_derivatives

X = np.array([-1.7, -0.6, 0.3, 0.9, 1.4, 2.6])
N = np.array([0, 1, 2, 7, 12, 27])
COEFFICIENTS = [0.5, -1.0, 2.0]
MATRIX = np.array([[1.0, 2.0], [3.0, 5.0]])


def kepler(mean, e):
    anomaly = mean
    while abs(step := (anomaly - e * math.sin(anomaly) - mean) / (1 - e * math.cos(anomaly))) > 1e-12:
        anomaly -= step
    return anomaly


def collatz(n):
    steps = 0
    while n > 1:
        n = 3 * n + 1 if n & 1 else n >> 1
        steps += 1
    return steps


def is_prime(n):
    for divisor in range(2, int(math.sqrt(n)) + 1):
        if n % divisor == 0:
            break
    else:
        return n > 1
    return False


def escape(x):
    z = c = complex(x / 2, 0.3)
    for turn in range(40):
        if abs(z) > 2:
            return z.real + turn
        z = z * z + c
    return cmath.exp(z).imag + cmath.phase(z.conjugate())


def series(x):
    total, term, k = 0, 1, 0
    while True:
        total += term
        k += 1
        term *= x / k
        if abs(term) < 1e-17:
            return total


def assigned_on_every_real_path(x):
    if x > 0:
        y = x
    if x <= 0:
        y = -x * x
    for k in range(int(3 + x)):
        last = k * x
    return y + last


def short_circuits(x):
    return (x > 0 and math.log(x)) or (-1 < x < 0 and 2.0) or x


def polynomial(x, scale=2.0, *, shift=1):
    total = sum(c * x**k for k, c in enumerate(COEFFICIENTS))
    for c in reversed(COEFFICIENTS[1:]):
        total = total * x + c
    return scale * total + shift + len(COEFFICIENTS) * MATRIX[1, 0] + MATRIX[int(x > 0)][-1]


def libraries(x):
    a = math.erf(x) + math.fmod(x, 0.73) + math.hypot(x, 2, 3) + math.atan2(x, 2) + math.log(3 + x, 2)
    b = np.clip(x, -1, 1) + np.where(x > 0, np.sqrt(abs(x)), 0) + np.sign(x) + float(np.float64(x) ** 3)
    c = (
        math.floor(x)
        + round(x)
        + divmod(x, 0.4)[1]
        + max(x, 0.5, -x)
        + min((x, 1))
        + (x > 0)
        + (x > 1)
        + 2**-1
    )
    return a + b + c + (int(x) in (0, 2)) + math.isclose(x, 0.31, abs_tol=0.1)


class Spring:
    stiffness = 3.0

    def force(self, x):
        return -self.stiffness * x if x > 0 else 0

    def __call__(self, x):
        return self.force(x) + 1


SPRING, BY_NAME = Spring(), {"rate": 0.25}
PARTIAL = functools.partial(polynomial, shift=4)


def with_objects(x):
    return SPRING(x) + SPRING.force(-x) * BY_NAME["rate"] + PARTIAL(x)


REAL = [escape, series, assigned_on_every_real_path, short_circuits, polynomial, libraries, with_objects]
REAL += [lambda x: kepler(x, 0.6), lambda x: x * x if x > 0 else -x, SPRING, SPRING.force]


@pytest.mark.parametrize("function", REAL, ids=lambda f: getattr(f, "__name__", "object"))
def test_values_and_derivatives(function, path):
    plain = np.vectorize(function, otypes=[float])
    assert_allclose(xp.elementwise(function)(X), plain(X), rtol=1e-12)
    check_first_derivatives(xp.elementwise(function), (X,), plain)


def test_local_functions(path):
    def f(x):
        def twice(g, v):
            return g(g(v))

        low, high = (x, 1.0) if x < 1 else (1.0, x)
        return twice(lambda v, k=2: math.cos(k * v * low), high) + polynomial(x, shift=3)

    assert_allclose(xp.elementwise(f)(X), np.vectorize(f)(X), rtol=1e-12)


@pytest.mark.parametrize("function", [collatz, is_prime])
def test_integers_and_bools(function, path):
    assert_same(xp.elementwise(function)(N), np.vectorize(function)(N))


def test_higher_orders(path):
    check_second_derivatives(xp.elementwise(kepler), (X, np.array([[0.1], [0.7]])))
    third = xp.grad(xp.grad(xp.grad(xp.elementwise(series))))
    assert_allclose(third(xp.asarray(0.7)), math.exp(0.7))


def test_complex_arguments_need_not_be_used_holomorphically(path):
    def f(z, w):
        while abs(z) > 0.5:
            z = z.conjugate() * w
        return z + cmath.sqrt(w) * z.imag

    args = X + 0.45j, np.array(0.3 - 0.4j)
    assert_allclose(xp.elementwise(f)(*args), np.vectorize(f)(*args))
    check_first_derivatives(xp.elementwise(f), args)


def test_several_results_broadcast_alike(path):
    f = xp.elementwise(lambda x, unused, pair=(1, 2): (x * pair[1], (x > 0, 1.5)))
    doubled, (positive, constant) = f(X.astype(np.float32), [[0], [0]], pair=(1, 3))
    assert_same(doubled, np.tile(X.astype(np.float32) * 3, (2, 1)))
    assert_same(positive, np.tile(X > 0, (2, 1)))
    assert_same(constant, np.full((2, 6), 1.5))


def test_float32_stays_float32_beside_python_numbers(path):
    rate = 0.5

    @xp.elementwise
    def f(x):
        total = 0
        for k in range(1, 40):
            total += math.sin(x * k) * rate / k
        return total if x > 0 else 0.0

    assert f(X.astype(np.float32)).dtype == np.float32
    assert f(N).dtype == np.float64


def test_options_that_are_not_numbers():
    def f(x, mode="sin", extra=None, outer=math.exp):
        y = math.sin(x) if mode == "sin" else x
        return outer(y if extra is None else y + extra)

    ours = xp.elementwise(f)
    for options in ({}, {"mode": "same"}, {"extra": 2.0}, {"outer": math.cos}, {}):
        assert_allclose(ours(X, **options), [f(x, **options) for x in X])


def test_what_is_captured_is_never_stale(path):
    settings, weights, helper, rate = types.SimpleNamespace(turns=1), np.ones(6), math.sin, 2.0

    @xp.elementwise
    def f(x):
        for _ in range(settings.turns):
            x = helper(x) * rate
        return x * weights + weights[0]

    first = f(X)
    settings.turns, weights[:], rate = 2, 3, 0.5
    second = f(X)
    helper, rate = cmath.cos, 1j
    settings.turns = 1
    assert_allclose(f(X), np.cos(X) * 3j + 3)
    assert_allclose(second, np.sin(np.sin(X) / 2) * 1.5 + 3)
    assert_allclose(first, np.sin(X) * 2 + 1)


def test_what_is_captured_keeps_its_derivative(path):
    def loss(rate, table, weights):
        @xp.elementwise
        def f(x):
            for k in range(int(x * 2) % 3):
                x = x * table[k] + rate
            return x * weights

        return f(X)

    check_first_derivatives(loss, (np.array(0.3), np.array([0.5, -1.5]), X[::-1].copy()))


def test_a_side_that_is_not_taken_adds_nothing(path):
    f = xp.elementwise(lambda x: math.sqrt(x) if x > 0 else 1 / x if x < 0 else 0.0)
    assert_array_equal(xp.grad(lambda x: xp.sum(f(x)))(xp.asarray([4.0, 0.0, -2.0])), [0.25, 0, -0.25])


def test_scalars_and_empty_arrays():
    f = xp.elementwise(kepler)
    assert_allclose(xp.grad(f)(1.0, 0.5), 1 / (1 - 0.5 * math.cos(kepler(1.0, 0.5))))
    assert f(np.zeros((0, 3)), 0.5).shape == (0, 3)
    assert xp.elementwise(lambda: 2.5)() == 2.5
