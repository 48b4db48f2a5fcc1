"""What is an input, what is in the key, and what comes back."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.capture.libraries import library_of
from tests.transforms.jit.counting import counted


def test_arrays_and_floats_are_inputs(device, rng):
    f = counted(lambda x, s, z: xp.sum(xp.sin(x) * s) + abs(z))
    for s in (0.5, 1.0, -3.25):
        x = rng.standard_normal(50)
        assert_allclose(f(xp.asarray(x), s, 1j * s), np.sum(np.sin(x) * s) + abs(s))
    assert f.runs() == 1


def test_everything_else_is_in_the_key():
    f = counted(lambda x, n, how="sum": getattr(np, how)(x[:n] * n))
    x = np.arange(5.0)
    calls = [(x, 2), (x, 3), (x, True), (x[1:], 2), (x.astype("f4"), 2), (x, 2, "max")]
    for args in calls * 2:
        assert f(*args) == f.__wrapped__.__wrapped__(*args)
    assert f.runs() == len(calls)


def test_arrays_of_labels_are_in_the_key():
    f = counted(lambda x, labels: np.sum(x[labels == "a"]))
    labels = np.array(["a", "b"])
    assert [f(np.array([s, 5]), labels) for s in (1.0, 2.0)] == [1, 2]
    labels[1] = "a"
    assert (f(np.array([1.0, 5]), labels), f.runs()) == (6, 2)


def test_results_mirror_the_arguments():
    f = xp.jit(lambda x: {"sum": xp.sum(x * xp.ones(2)), "row": x * xp.ones(2), "name": "a", "none": None})
    for _ in range(2):
        kinds = [[type(f(x)[key]) for key in ("sum", "row")] for x in (2.0, np.ones(2), xp.ones(2))]
        assert kinds == [[float, np.ndarray], [np.float64, np.ndarray], [xp.DualArray] * 2]
        assert (f(2.0)["name"], f(2.0)["none"]) == ("a", None)
    value, gradient = xp.jit(xp.value_and_grad(lambda p, x: np.sum(p[0] * x)))([2.0], np.ones(3))
    assert (value, gradient, type(gradient[0])) == (6, [3], float)


def test_cupy_in_cupy_out(cupy):
    f = counted(lambda x, host: x * host)
    for scale in (2.0, 3.0):
        result = f(cupy.asarray(np.ones(3)), np.full(3, scale))
        assert isinstance(result, cupy.ndarray)
        assert_array_equal(result.get(), [scale] * 3)
    assert f.runs() == 1


def test_a_float_stays_weak():
    assert xp.jit(lambda x, s: x * (s + 1))(np.ones(3, "f4"), 2.0).dtype == np.float32


@pytest.mark.parametrize("size", [3, 5000])
def test_each_result_is_the_callers_own(size):
    f = xp.jit(lambda x: (x, x[::-1], y := x + 1, y, xp.ones(size), np.ones(size)))
    x = np.zeros(size)
    for _ in range(3):
        results = f(x)
        assert [each.sum() for each in (x, *results)] == [0, 0, 0, size, size, size, size]
        for each in results:
            each += 1
        assert [each[0] for each in results] == [1, 1, 2, 2, 2, 2]


@pytest.mark.parametrize("n", [4, 70])
def test_any_layout(n, rng):
    f = xp.jit(lambda x: x @ x + np.cumsum(x, axis=0) * x)
    base = rng.standard_normal((2 * n, 2 * n))
    plain = base[:n, :n].copy()
    unaligned = np.ndarray(plain.shape, float, np.zeros(plain.nbytes + 1, np.uint8), 1)
    unaligned[...] = plain
    layouts = [
        plain,
        plain.T,
        base[::2, ::-2],
        np.broadcast_to(base[0, :n], (n, n)),
        plain.astype(">f8"),
        unaligned,
    ]
    for x in layouts * 2:
        assert_allclose(f(x), x @ x + np.cumsum(x, axis=0) * x, atol=1e-12)


def test_empty_arrays(device):
    f = xp.jit(lambda x, y: (x + 1, xp.sum(x) + y, x.T @ x))
    for y in (1.0, 2.0):
        empty, total, product = f(xp.zeros((0, 2)), y)
        assert (empty.shape, total) == ((0, 2), y)
        assert_array_equal(product, np.zeros((2, 2)))


def test_the_order_of_a_dict_counts():
    f = xp.jit(lambda d: xp.stack(list(d.values())))
    for _ in range(2):
        assert_array_equal(f({"a": 1.0, "b": 2.0}), [1, 2])
        assert_array_equal(f({"b": 2.0, "a": 1.0}), [2, 1])


def test_attributes_of_a_dataclass_that_are_not_fields_count():
    @dataclasses.dataclass
    class Spring:
        k: float

        def __post_init__(self):
            self.double = 2 * self.k

    f = xp.jit(lambda spring: spring.k + spring.double)
    assert [f(Spring(k)) for k in (1.0, 2.0, 1.0)] == [3, 6, 3]


def test_methods_and_keywords():
    class Model:
        @xp.jit
        def loss(self, x, *, scale):
            return np.sum(x) * scale

    model = Model()
    assert [model.loss(np.ones(2), scale=s) for s in (1.0, 2.0)] == [2, 4]


def test_a_key_that_never_repeats_stops_being_recorded():
    f = counted(lambda x, label: x + len(label))
    with pytest.warns(xp.ReplayWarning, match="constants among its arguments keep changing"):
        assert [f(1.0, "a" * step) for step in range(100)] == list(range(1, 101))
    assert [f(1.0, "a" * 99) for _ in range(3)] == [100] * 3
    assert f.runs() == 101


def test_what_cannot_be_replayed_still_runs():
    x = np.ones(2)
    assert xp.jit(lambda x, names: x * len(names))(x, {"a", "b"})[0] == 2
    pulling = xp.jit(lambda x: xp.vjp(xp.square, x)[1])
    assert [float(pulling(s * x)(x)[0][0]) for s in (1, 2)] == [2, 4]
    assert "returns a function" in str(xp.explain(pulling, x))
    with pytest.raises(TypeError, match=r"jit.*function"):
        xp.jit(3)


@pytest.mark.parametrize(
    "transform", [xp.grad, xp.jacfwd, xp.hessian, xp.jit, lambda f: xp.grad(xp.checkpoint(f))]
)
def test_inside_and_around_other_transforms(transform, rng):
    f = lambda x: np.sum(np.sin(x) * x[::-1])
    inside, around = transform(xp.jit(f)), counted(transform(f))
    for x in rng.standard_normal((2, 3)):
        assert_allclose(inside(x), transform(f)(x))
        assert_allclose(around(x), transform(f)(x))
    assert around.runs() == 1


def test_around_vmap_scan_and_elementwise(device, rng):
    @xp.elementwise
    def halved(x):
        while abs(x) > 0.1:
            x = x / 2
        return x

    def f(x):
        carry, _ = xp.scan(lambda c, row: (c * xp.cos(row) + halved(row), None), x[0], x)
        return xp.sum(xp.vmap(lambda a: a * a)(carry))

    jitted = counted(xp.grad(f))
    for x in map(xp.asarray, rng.standard_normal((2, 3, 10))):
        assert_allclose(jitted(x), xp.grad(f)(x))
    assert jitted.runs() == 1


def test_partials_pass_through():
    f = xp.jit(xp.sin)
    f(xp.ones(2))
    assert_allclose(f(xp.dual(xp.ones(2), xp.eye(2))).partials, np.cos(1) * np.eye(2))


def test_threads_share_a_function(rng):
    f, barrier = xp.jit(xp.grad(lambda x: np.sum(np.tanh(x @ x)))), threading.Barrier(4)

    def work(x):
        barrier.wait()
        return [f(x) for _ in range(50)]

    xs = rng.standard_normal((4, 120, 120)) / 10
    with ThreadPoolExecutor(4) as threads:
        for x, results in zip(xs, threads.map(work, xs)):
            assert_allclose(results, [xp.grad(f.__wrapped__.__wrapped__)(x)] * 50, atol=1e-12)


def test_a_dependency_is_a_library_in_any_folder(tmp_path):
    for name, expected in (("optree.ops", "optree"), ("scipy.linalg", "scipy"), ("statistics", None)):
        assert library_of({"__name__": name, "__file__": str(tmp_path / "module.py")}) == expected
