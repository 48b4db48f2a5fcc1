"""Replays against plain calls, and the structure that makes them fast."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from benchmarks.workloads import WORKLOADS
from dualarray.backends.cpu.backend import CpuBackend
from dualarray.ir.routine import Call, KernelCall, lay_out
from tests.checks import assert_same
from tests.loops.rolling import never
from tests.ops.test_table import each_case
from tests.test_workloads import SMALL_SIZES
from tests.transforms.jit.counting import counted


@pytest.fixture
def routines(monkeypatch):
    found, load = [], CpuBackend.load
    monkeypatch.setattr(CpuBackend, "load", lambda self, *args: found.append(args[0]) or load(self, *args))
    return found


@each_case
def test_each_primitive(case):
    f = xp.jit(case.function)
    for scale in (1, 0.99):
        args = [xp.asarray(x * scale if x.dtype.kind in "fc" else x) for x in case.args]
        assert_same(f(*args), case.function(*args), ulps=64)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads(name, device):
    loss, params, data = WORKLOADS[name](xp, **SMALL_SIZES[name])
    f, data = counted(xp.value_and_grad(loss)), [xp.asarray(x.astype(float)) for x in data]
    for scale in (1, 0.9, 1.1):
        point = tuple(xp.asarray(scale * x.astype(float)) for x in params)
        (value, gradients), expected = f(point, *data), xp.value_and_grad(loss)(point, *data)
        for got, reference in zip((value, *gradients), (expected[0], *expected[1]), strict=True):
            assert_allclose(got, reference, rtol=1e-11, atol=1e-13)
    assert f.runs() == 1


@pytest.mark.parametrize(
    "shapes",
    [
        [(300, 200), (200, 100)],
        [(3, 500), (500, 900)],
        [(2000, 700), (700,)],
        [(7, 90, 80), (80, 70)],
        [(3, 1, 60, 80), (5, 80, 70)],
        [(90, 80), (4, 80, 70)],
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16", "i8"])
def test_products_cut_for_threads(shapes, dtype, rng):
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in shapes)
    for threads in (1, 2, 3, 6):
        with xp.config(threads=threads):
            assert_same(xp.jit(xp.matmul)(a, b) + 0, a @ b + 0)
            assert_same(xp.matmul(xp.asarray(a), b) + 0, a @ b + 0)


@pytest.mark.parametrize("dtype", ["f4", "c16", "i2", "?", "f2"])
@pytest.mark.parametrize("rest", [(), (19,)])
def test_scatters(dtype, rest, rng):
    def f(x, i, j, part):
        y = x.copy()
        np.add.at(x, (i, j), part)
        y[i, j] = part
        return x.T, y

    jitted = xp.jit(f)
    for _ in range(2):
        x, part = (rng.integers(0, 3, shape + rest).astype(dtype) for shape in ((4, 3), (30,)))
        i, j = rng.integers(-3, 3, (2, 30))
        for got, expected in zip(jitted(x.copy(), i, j, part), f(x.copy(), i, j, part)):
            assert_same(got, expected)


def test_the_blas_gets_its_threads_back():
    from threadpoolctl import threadpool_info, threadpool_limits

    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        xp.jit(xp.matmul)(*np.ones((2, 200, 200)))
        assert threadpool_info() == before


def test_common_and_dead_work_is_dropped():
    def f(x):
        xp.sort(x)
        return xp.cumulative_sum(x * 2) + xp.cumulative_sum(x * 2)

    (evaluation,) = xp.explain(xp.jit(f), np.ones(100)).evaluations
    assert evaluation.calls == ("cumulative_sum",)


def test_the_steps_of_an_unrolled_loop_share_kernels_and_never_return_to_python(routines):
    loss, params, data = WORKLOADS["lstm"](xp, steps=80, batch=4, width=8)
    with never():
        xp.jit(xp.grad(loss))(params, *data)
    actions = routines[0].actions
    kernels = [action.launch.kernel for action in actions if type(action) is KernelCall]
    assert len(set(kernels)) < len(kernels) / 10
    assert not any(type(action) is Call for action in actions)


def test_element_writes_cost_their_elements(routines):
    def f(x):
        y = xp.zeros_like(x)
        for i in range(1, 200):
            y[i] = xp.sin(y[i - 1]) * x[i] + 1
        return xp.sum(y)

    x = np.linspace(0, 1, 1000)
    assert_allclose(xp.jit(xp.grad(f))(x), xp.grad(f)(x))
    points = sum(
        np.prod(action.launch.extents) for action in routines[0].actions if type(action) is KernelCall
    )
    assert points < 10 * x.size


def test_temporaries_share_memory(routines):
    def f(x):
        for _ in range(30):
            x = xp.cumulative_sum(x) / 1000
        return x

    xp.jit(f)(np.ones(10_000))
    blocks = {place.block for action in routines[0].actions for place in action.places}
    assert lay_out(blocks)[1] < 4.1 * 80_000


def test_large_arguments_are_never_copied(monkeypatch):
    copies, from_host = [], CpuBackend.from_host
    monkeypatch.setattr(CpuBackend, "from_host", lambda self, x: copies.append(x.size) or from_host(self, x))
    f = xp.jit(xp.value_and_grad(lambda w, x: np.sum(w * x)))
    for _ in range(2):
        assert f(np.ones(100_000), np.full(100_000, 2.0))[0] == 200_000
    assert max(copies, default=0) < 100_000
