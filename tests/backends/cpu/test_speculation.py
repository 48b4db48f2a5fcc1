"""The fast body of a kernel must never show. See Note [Speculation]."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.backends.cpu import speculation
from dualarray.backends.cpu.vecmath import expand
from dualarray.compiler.evaluation import observer
from dualarray.ir.kernel import needed_by
from tests.checks import LARGE, together


def bodies_of(f, *args):
    kernels = []

    class Watcher:
        def evaluating(self, plan, *_):
            kernels.extend(step.launch.kernel for step in plan.steps if step.launch)

    token = observer.set(Watcher())
    try:
        together([f(*map(xp.asarray, args))])
    finally:
        observer.reset(token)
    (kernel,) = kernels
    bodies = speculation.Bodies(expand(kernel), speculate=True)
    body = bodies.kernel.body
    return [
        [body[p] for p in needed_by(body, roots)] for roots in (bodies.each_row.values, bodies.each_row.fast)
    ]


def test_the_interior_of_a_stencil_has_no_masks(rng):
    slow, fast = bodies_of(lambda u: np.roll(u, 1, 0) + np.roll(u, -1, 1), rng.random((300, 200)))
    assert "inside" in {i.op for i in slow}
    assert [(i.op, len(i.args)) for i in fast] == [("load", 0), ("load", 0), ("add", 2)]


def test_the_gradient_of_a_sigmoid_has_one_division_and_plain_products(rng):
    _, fast = bodies_of(xp.grad(lambda x: np.sum(1 / (1 + np.exp(-x)))), rng.random(LARGE))
    assert [i.op for i in fast if i.op in ("div", "scale")] == ["div"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "low", "high"), [("exp", -800, 60), ("log", 1e-30, 9), ("tanh", -14, 14), ("sin", -99, 99)]
)
def test_a_special_neighbour_changes_no_bit(name, low, high, dtype, rng):
    x = rng.uniform(low, high, LARGE).astype(dtype)
    mixed = x.copy()
    mixed[::1000] = np.resize(np.array([np.inf, np.nan, -np.inf, 0, 1e30, 700, 88], dtype), 101)
    ordinary, special = (np.asarray(getattr(xp, name)(xp.asarray(each))) for each in (x, mixed))
    assert_array_equal(special[x == mixed], ordinary[x == mixed])
    with np.errstate(all="ignore"):
        assert_allclose(special[::1000], getattr(np, name)(mixed[::1000]), rtol=1e-6)


@pytest.mark.parametrize("shape", [(3, 200, 301), (40, 300, 7)])
@pytest.mark.parametrize("kept", [(0, 1, 2), (), (0,), (1,), (2,), (1, 2)], ids=str)
def test_zero_wins_wherever_the_product_goes(shape, kept, rng):
    x = rng.random(shape)
    x[1, 77, 3] = x[-1, -1, -1] = 0
    w = np.ones([n if axis in kept else 1 for axis, n in enumerate(shape)])
    gradient = xp.grad(lambda w, x: np.sum(np.sqrt(w * x)))
    expected = np.sum(np.sqrt(x) / 2, tuple({0, 1, 2} - set(kept)), keepdims=True)
    assert_allclose(gradient(w, x), expected, rtol=1e-12)


def test_zero_wins_where_a_comparison_would_hide_the_nan():
    x = np.ones(LARGE)
    x[777] = 0
    slope = xp.grad(lambda w, x: np.sum(np.sqrt(w * x)))
    assert bool(xp.all(slope(xp.asarray(np.ones(LARGE)), xp.asarray(x)) < 1))


def test_a_bail_out_changes_no_sum(rng):
    """Which items take the slow body depends on how the threads claim them."""
    x, results = rng.random((900, 2001), np.float32), []
    x[::97, 5] = 0
    f = xp.value_and_grad(lambda w, x: np.sum(np.sqrt(w * np.roll(x, 3, 1))))
    for threads in (1, 2, 7):
        with xp.config(threads=threads):
            value, gradient = f(np.ones((900, 1), np.float32), x)
        results.append(np.append(gradient, value))
    assert_array_equal(results[1:], results[:-1])


@pytest.mark.parametrize("lanes", [5, 13, 20, 32])
def test_short_rows(lanes, rng):
    x, row = rng.random((LARGE // 16, lanes)) + 1, rng.random(lanes)
    f = lambda x: [y := np.log(x * row) + np.roll(x, 1, 1), np.sum(y, 0), np.max(y - 9, 1), np.sum(y), y > 1]
    for got, expected in zip(together(f(xp.asarray(x))), f(x)):
        assert_allclose(got, expected, rtol=1e-11, atol=1e-14)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_interleaved_coordinates_need_no_gather(count, rng):
    x = rng.random((LARGE // 2, count))
    f = lambda x: x / np.sqrt(np.sum(x * x, axis=1, keepdims=True))
    (kernel,) = xp.explain(f, x).kernels
    assert "extractelement" not in kernel.source and "gather" not in kernel.source
    assert_allclose(f(xp.asarray(x)), f(x), rtol=1e-15)
