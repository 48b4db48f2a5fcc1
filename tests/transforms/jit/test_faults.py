"""Small stateful programs, each with its known answer."""

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp


def test_a_jitted_method_after_an_attribute_has_changed():
    class Spring:
        stiffness = 2.0

        @xp.jit
        def force(self, x):
            return -self.stiffness * x

    spring = Spring()
    spring.force(np.ones(2))
    spring.stiffness = 9.0
    assert_allclose(spring.force(np.ones(2)), [-9, -9])


def test_a_gradient_reads_the_current_batch():
    slope, seen = xp.jit(xp.grad(lambda w: np.sum(w * batch))), []
    for batch in (np.array([1.0, 2.0]), np.array([5.0, 7.0])):  # noqa: B007
        seen.append(slope(np.zeros(2)))
    assert_allclose(seen, [[1, 2], [5, 7]])


def test_a_generator_that_is_passed_in():
    step, rng = xp.jit(lambda x, rng: x + rng.normal(size=2)), np.random.default_rng(3)
    assert_allclose([step(np.zeros(2), rng) for _ in range(3)], np.random.default_rng(3).normal(size=(3, 2)))


def test_a_method_that_accumulates_into_an_attribute():
    class Tally:
        def __init__(self):
            self.total = np.zeros(2)

        def add(self, x):
            self.total += x
            return self.total / 2

    add = xp.jit(Tally().add)
    assert_allclose([add(np.ones(2))[0] for _ in range(3)], [0.5, 1, 1.5])


def test_every_path_sees_the_same_data():
    data = np.ones(3)

    def f(x):
        return np.sum((x - data) ** 2) * (1 if x[0] > 0 else 2)

    jitted, x = xp.jit(f), np.ones(3)
    jitted(x)
    data += 4
    assert_allclose([jitted(x), jitted(-x)], [f(x), f(-x)])
    data = np.full(3, 10.0)
    assert_allclose([jitted(x), jitted(-x)], [f(x), f(-x)])


def test_a_helper_in_a_closure_is_redefined():
    prior = lambda x: x.sum()
    jitted = xp.jit(lambda x: prior(x))
    jitted(np.ones(3))
    prior = lambda x: 10 * x.sum()
    assert jitted(np.ones(3)) == 30


def test_the_hessian_of_a_random_subsample_is_symmetric():
    rng = np.random.default_rng(1)
    data = rng.normal(size=(300_000, 12))
    hessian = xp.hessian(lambda w: np.mean((rng.random(len(data)) < 0.01) * (data @ w) ** 2))(np.ones(12))
    assert_allclose(hessian, hessian.T, atol=1e-12)


def test_a_constant_of_a_subclass_keeps_its_attribute():
    class Trace(np.ndarray):
        def __array_finalize__(self, source):
            self.step = getattr(source, "step", 1.0)

    trace = np.array([1.0, 3.0]).view(Trace)
    trace.step = 0.25
    slope = xp.grad(lambda k, t: k * float(np.sum(t)) * getattr(t, "step", 1.0))
    jitted = xp.jit(slope)
    assert slope(2.0, trace) == jitted(2.0, trace) == 1
    trace.step = 0.5
    assert jitted(2.0, trace) == 2
