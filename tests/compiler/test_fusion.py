"""Speed as structure: kernels, compilations and allocations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from benchmarks.workloads import WORKLOADS
from dualarray.backends import cache
from dualarray.compiler.plans import plan_for
from tests.checks import LARGE, peak_bytes
from tests.loops.rolling import never

X = np.linspace(0.1, 1, LARGE)


def prepared(name, **sizes):
    loss, params, data = WORKLOADS[name](xp, **sizes)
    return xp.value_and_grad(loss), tuple(map(xp.asarray, params)), *map(xp.asarray, data)


@pytest.mark.parametrize("name", ["hmlstm", "hmlstm_rows", "arity10", "black_scholes", "nbody"])
def test_value_and_gradient_take_one_kernel(name):
    assert len(xp.explain(*prepared(name, n=LARGE if name == "black_scholes" else 300)).kernels) == 1


def test_hmlstm_allocates_only_its_gradients():
    f, *args = prepared("hmlstm", n=1024)
    assert peak_bytes(lambda: f(*args)) < 4.25 * args[0][0].nbytes


@pytest.mark.parametrize(
    ("name", "sizes", "broadcast"),
    [
        ("nbody", {"n": 600}, 600 * 600),
        ("kmeans", {"n": 2000}, 2000 * 32 * 32),
        ("peak_fit", {"n": 50_000}, 800_000),
    ],
)
def test_a_large_broadcast_is_never_stored(name, sizes, broadcast):
    f, *args = prepared(name, **sizes)
    assert peak_bytes(lambda: f(*args)) < 8 * broadcast / 3


def test_a_stencil_in_a_loop_takes_a_kernel_a_step_and_few_compilations():
    kernels = xp.explain(*prepared("reaction_diffusion", steps=60)).kernels
    assert len(kernels) <= 2 * 60 + 2
    assert len({kernel.source for kernel in kernels}) < 20


def test_a_long_chain_is_cut_into_kernels_of_bounded_size():
    def relax(x):
        for _ in range(3000):
            x = x * 0.999 + 0.001
        return x

    with never():
        kernels = xp.explain(relax, X).kernels
    assert max(len(kernel.operations) for kernel in kernels) <= 520
    assert len({kernel.source for kernel in kernels}) < 6
    assert_allclose(relax(xp.asarray(X)), relax(X), rtol=0, atol=0)


def test_a_long_series_shares_a_few_small_kernels():
    series = lambda x: sum(np.sin(k * x) for k in range(3, 300))
    kernels = xp.explain(series, X).kernels
    assert max(kernel.operations.count("sin") for kernel in kernels) <= 50
    assert len({kernel.source for kernel in kernels}) < 5
    assert_allclose(series(xp.asarray(X)), series(X), atol=1e-12)


def test_nested_short_reductions_do_not_unroll_without_bound(rng):
    x = rng.random((4,) * 9)

    def collapse(x):
        while x.ndim:
            x = np.sum(np.sin(x), axis=-1)
        return x

    with xp.config(fusion="always"):
        assert max(len(kernel.source) for kernel in xp.explain(collapse, x).kernels) < 400_000
        assert_allclose(collapse(xp.asarray(x)), collapse(x))


def test_small_arrays_never_compile(monkeypatch):
    monkeypatch.setattr(cache, "compiled", None)
    for name in ("lstm", "rosenbrock"):
        report = xp.explain(*prepared(name))
        assert report.tape
        assert not report.evaluations


def test_small_operations_after_a_large_one_are_library_calls():
    (evaluation,) = xp.explain(lambda x: xp.log(xp.sum(x * x)) + 1, X).evaluations
    assert (len(evaluation.kernels), evaluation.calls) == (1, ("log", "add"))


def test_new_lengths_and_scalars_compile_nothing_new():
    gradient = xp.grad(lambda x, s: xp.sum(xp.exp(x[1:] * s) * x[:-1]))
    gradient(X, 0.123)
    before = cache.counts.total()
    for step in range(1, 30):
        gradient(X[: -37 * step], 0.3 + step / 7)
    assert cache.counts.total() == before


def test_a_repeated_call_plans_nothing():
    f, *args = prepared("cross_entropy", rows=200, classes=300)
    f(*args)
    before = plan_for.cache_info().misses
    f(*args)
    assert plan_for.cache_info().misses == before


def test_repeated_work_is_done_once():
    (kernel,) = xp.explain(lambda x: (xp.exp(x) + 1, xp.exp(x) * 2), X).kernels
    assert kernel.operations.count("exp") == 1


@pytest.mark.parametrize("held", [True, False])
def test_watching_a_loop_does_not_recompute_its_past(held):
    def iterate(x):
        for _ in range(40):
            x = xp.sin(x)
            total = xp.sum(x)
            if not held:
                x = xp.cos(x)
            assert total > 0
        return x

    operations = [name for kernel in xp.explain(iterate, X).kernels for name in kernel.operations]
    assert operations.count("sin") <= (40 if held else 4 * 40)


def test_deferred_work_does_not_hoard_memory():
    def accumulate():
        total, sums = xp.zeros(10 * LARGE), []
        for step in range(150):
            total = total + 2 * xp.asarray(np.full(10 * LARGE, float(step)))
            sums.append(xp.sum(total))
            sums.clear()
        assert total[0] == 149 * 150

    assert peak_bytes(accumulate) < 50 * 80 * LARGE


def test_a_probe_in_a_loop_does_not_store_every_step_at_once():
    def probe(x):
        readings = []
        for _ in range(100):
            x = x * 0.99 + 0.1
            readings.append(x[0])
        return np.array(np.stack(readings))

    assert peak_bytes(lambda: probe(xp.asarray(X))) < 40 * X.nbytes
    assert_allclose(probe(xp.asarray(X)), probe(X), rtol=0, atol=0)


def test_a_sum_over_the_steps_of_a_loop_is_kept_up_to_date():
    kernels = xp.explain(*prepared("reaction_diffusion")).kernels
    assert max(kernel.bytes_read for kernel in kernels) <= 5 * 256 * 256 * 8


def test_the_gaussian_mixture_stores_none_of_its_products():
    f, *args = prepared("gmm")
    assert len(xp.explain(f, *args).kernels) == 1
    assert peak_bytes(lambda: f(*args)) < 25 * 5000 * 20 * 8 / 2
