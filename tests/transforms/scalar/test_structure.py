import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from benchmarks.scalar_problems import cell, eccentric_anomaly, hmlstm_with_if
from benchmarks.workloads import WORKLOADS
from dualarray.backends import cache
from dualarray.compiler.evaluation import observer
from dualarray.ir.branches import blocks
from dualarray.ir.kernel import needed_by
from tests.checks import LARGE, peak_bytes
from tests.transforms.scalar.programs import compiled

MEAN = np.linspace(0.1, 3, LARGE)
solve = xp.elementwise(eccentric_anomaly)


def loss(mean, e):
    return xp.sum(xp.sin(solve(2 * mean, e)))


def test_it_is_one_kernel_one_loop_and_one_node_with_its_neighbours():
    report = xp.explain(xp.value_and_grad(loss, (0, 1)), MEAN, 0.5)
    assert [node.operations for node in report.tape] == [("multiply", "elementwise", "sin"), ("sum",)]
    assert len(report.kernels) == 1
    (kernel,) = xp.explain(xp.value_and_grad(loss, (0, 1)), MEAN, 0.5, target="cuda").kernels
    assert kernel.source.count("for (bool turning") == 1


def test_only_the_partials_that_are_needed_go_round_the_loop():
    def variables(f):
        (kernel,) = xp.explain(f, MEAN, MEAN / 7, target="cuda").kernels
        return len(re.findall(r"double t\d", kernel.source.split("for (bool turning")[1]))

    assert [variables(f) for f in (loss, xp.grad(loss), xp.grad(loss, (0, 1)))] == [2, 4, 6]


@pytest.mark.parametrize("partials", ["auto", "store", "recompute"])
def test_the_gradient_is_that_of_the_implicit_function(partials):
    """To the size of Newton's last step, since the derivative converges one step behind the value."""
    anomaly = np.asarray(solve(MEAN, 0.8))
    gradient = xp.grad(lambda mean: xp.sum(solve(mean, 0.8)) ** 2, partials=partials)(MEAN)
    assert_allclose(gradient, 2 * anomaly.sum() / (1 - 0.8 * np.cos(anomaly)), rtol=1e-5)


def test_memory_does_not_grow_with_the_turns():
    @xp.elementwise
    def relax(x, turns):
        for _ in range(turns):
            x = 0.999 * x + 0.001
        return x

    gradient = xp.grad(lambda x, turns: xp.sum(relax(x, turns)))
    assert peak_bytes(lambda: gradient(MEAN, 2000)) < 1.5 * MEAN.nbytes
    before = cache.counts.total()
    assert_allclose(gradient(MEAN, 7), 0.999**7)
    assert cache.counts.total() == before


def test_branches_share_their_common_work_and_skip_the_rest():
    kernels = []

    class Spy:
        def evaluating(self, plan, device, reason, values):
            kernels.extend(step.launch.kernel for step in plan.steps)

    token = observer.set(Spy())
    np.asarray(xp.elementwise(cell)(*(xp.asarray(MEAN + k) for k in range(6))))
    observer.reset(token)
    (kernel,) = kernels
    roots = [output.value for output in kernel.outputs]
    assert len(roots) == 1, "every path returns, so there is no status to check"
    found = blocks(kernel.body, needed_by(kernel.body, roots), roots)
    costly = [(len(cases), kernel.body[p].op) for cases, positions, _ in found for p in positions]
    assert sorted(each for each in costly if each[1] in ("exp", "tanh")) == [
        (1, "exp"),
        (2, "exp"),
        (2, "tanh"),
    ]


@pytest.mark.parametrize("name", ["hmlstm", "hmlstm_rows"])
def test_hmlstm_with_if_equals_hmlstm_with_where(name):
    with_where, params, data = WORKLOADS[name](xp, n=300)
    (value, gradients), expected = (
        xp.value_and_grad(f)(params, *data) for f in (hmlstm_with_if(xp), with_where)
    )
    assert_allclose(value, expected[0], rtol=1e-6)
    assert_allclose(gradients, expected[1], rtol=1e-5)


def test_a_long_python_loop_of_calls_makes_kernels_of_bounded_size():
    def chain(x):
        for _ in range(60):
            x = solve(x, 0.1)
        return x

    sources = [kernel.source for kernel in xp.explain(chain, MEAN[:40_000], target="cuda").kernels]
    assert max(source.count("for (bool turning") for source in sources) < 20


def test_nested_ranges_are_not_unrolled_without_bound():
    def f(x):
        total = 0.0
        for i in range(12):
            for j in range(12):
                for k in range(12):
                    total += x / (1 + i + j * k)
        return total

    (kernel,) = xp.explain(xp.elementwise(f), MEAN, target="cuda").kernels
    assert kernel.source.count(" / ") < 200
    assert_allclose(xp.elementwise(f)(0.5), f(0.5))


def test_hundreds_of_early_returns():
    f = compiled("def f(x):\n" + "".join(f"    if x < {k}: return x * {k}\n" for k in range(300)))
    assert_allclose(xp.elementwise(f)([0.5, 298.5]), [f(0.5), f(298.5)])
