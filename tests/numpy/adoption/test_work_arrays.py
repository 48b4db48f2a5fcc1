"""Derivatives that are written into ndarrays which are older than the transform."""

import ctypes
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats

import dualarray as xp
from tests.numpy.adoption.checks import POINT, assert_right, differences

X = np.array(POINT)
GRID = np.arange(3.0)
BAND = sparse.diags([1.0, 2.0], [0, 1], shape=(3, 3), format="csr")


def by_elements(w, x):
    for i in range(3):
        w[i] = x[i] ** 2


def in_place(w, x):
    w *= 0
    w += x
    w *= w


def at(w, x):
    w.fill(1)
    np.add.at(w, [0, 2, 2], x)


def through_flat(w, x):
    w.flat[:] = x
    w.flat[::2] += x[1]


WRITES = {
    "elements": by_elements,
    "in place": in_place,
    "at": at,
    "flat": through_flat,
    "list": lambda w, x: w.__setitem__(slice(None), [x[1], 2.0, x[0]]),
    "fill": lambda w, x: w.fill(x[0]),
    "out": lambda w, x: np.exp(x, out=w),
    "out of a function": lambda w, x: np.cumsum(x, out=w),
    "copyto": lambda w, x: np.copyto(w, x),
    "a view": lambda w, x: np.sin(x, out=w[::-1]),
}
READS = {
    "operators": lambda w, x: np.float64(2) * w + GRID * w - (-w) ** 2 + x @ w + GRID.dot(w),
    "methods": lambda w, x: w.T.max() + w.tolist()[0] + w.item(1) + w.copy()[2] + sum(w.flat),
    "builtins": lambda w, x: max(w) + math.fsum(w),
    "lists": lambda w, x: np.concatenate((w, GRID)).std() + np.array([w, w]) + x * [w, GRID],
    "scipy": lambda w, x: linalg.solve(np.diag(w), x) + stats.norm.logpdf(w),
    "sparse": lambda w, x: BAND @ w + BAND * w + BAND.dot(w) + w @ BAND,
    "draws": lambda w, x: np.random.default_rng(0).normal(w),
    "transforms": lambda w, x: xp.asarray(w) + xp.checkpoint(lambda y: np.sin(w * y))(x),
}


@pytest.mark.parametrize(
    ("write", "read"), [(write, "operators") for write in WRITES] + [("elements", read) for read in READS]
)
def test_a_work_array_keeps_derivatives_and_ends_with_its_values(write, read):
    work, expected, write, read = np.zeros(3), np.zeros(3), WRITES[write], READS[read]

    def f(x):
        write(work, x)
        return np.sum(read(work, x))

    assert_right(f)
    write(expected, X)
    assert type(work) is np.ndarray
    assert_allclose(work, expected, rtol=1e-15)


VIEWS = {
    "block": lambda a: a[2:8].reshape(2, 3),
    "columns": lambda a: a[3:9].reshape(2, 3)[:, 1:],
    "at the end": lambda a: a[6:].reshape(3, 2).T[::-1, 1:],
    "backwards": lambda a: a[::-5],
    "diagonal": lambda a: a[:9].reshape(3, 3).diagonal(),
    "broadcast": lambda a: np.broadcast_to(a[4:6], (3, 2)),
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("view", VIEWS)
def test_older_views_follow(view, order):
    memory = np.zeros((3, 4), order=order)
    part = VIEWS[view](memory.ravel("K"))
    weights = np.arange(1.0, part.size + 1).reshape(part.shape)

    def f(x):
        memory[...] = np.outer(x, [1, 2, 3, 5])
        return np.sum(weights * part**2)

    assert_right(f)


def test_the_parts_of_a_complex_array_follow():
    z = np.zeros(2, complex)
    imaginary = z.imag

    def f(x):
        z.real = x[:2]
        z.imag[:] = x[1:]
        return abs(z.sum()) + imaginary @ imaginary

    assert_right(f)


class Diffusion:
    def __init__(self):
        self.old, self.new = np.zeros(5), np.zeros(5)

    def run(self, x):
        self.old[1:-1] = x
        for _ in range(3):
            self.new[1:-1] = self.old[1:-1] + 0.2 * x[0] * np.diff(self.old, 2)
            self.old, self.new = self.new, self.old
        return self.old

    def loss(self, x):
        return np.sum(self.run(x) ** 3)


def test_the_buffers_of_an_object_work_under_every_transform():
    model, other = Diffusion(), X[::-1] + 0.1
    assert_right(model.loss)
    assert_allclose(xp.jacrev(model.run)(X).T, differences(lambda x: model.run(x).copy(), X), atol=1e-8)
    assert_allclose(xp.hessian(model.loss)(X), differences(xp.grad(model.loss), X), rtol=1e-6)
    assert_allclose(xp.vmap(model.loss)(np.array([X, other])), [model.loss(X), model.loss(other)])
    compiled = xp.jit(xp.grad(model.loss))
    for x in (X, other):
        assert_allclose(compiled(x), differences(model.loss, x), rtol=1e-6)
    assert {type(model.old), type(model.new)} == {np.ndarray}
    assert np.isfinite([model.old, model.new]).all()


def test_the_values_come_back_after_an_exception():
    work = np.zeros(3)

    def f(x):
        work[:] = x
        raise KeyError

    with pytest.raises(KeyError):
        xp.grad(f)(X)
    assert_array_equal(work, X)


def test_a_write_by_compiled_code_is_refused():
    work = np.zeros(3)
    address = work.ctypes.data

    def f(x):
        work[:] = x
        ctypes.memset(address, 0, work.nbytes)
        return work.sum()

    with pytest.raises(xp.DerivativeError, match=r"test_work_arrays\.py:\d+ was then changed"):
        xp.grad(f)(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_a_read_by_compiled_code_is_refused(dtype):
    work = np.zeros(3, dtype)
    memory = memoryview(work)

    def f(x):
        work[:] = x
        return (x[0] - np.frombuffer(memory, dtype).sum()).real

    with pytest.raises(xp.DerivativeError, match=r"test_work_arrays\.py:\d+ was then read"):
        xp.grad(f)(X)


def test_a_nan_of_the_functions_own_is_not_taken_for_that():
    work = np.zeros(3)
    value, _ = xp.value_and_grad(lambda x: np.multiply(x, np.nan, out=work).sum())(X)
    assert np.isnan(value)


def test_another_thread_is_refused():
    work = np.zeros(3)

    def f(x):
        work[:] = x
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: work.sum()).result()

    with pytest.raises(xp.DerivativeError, match="another thread"):
        xp.grad(f)(X)


@pytest.mark.parametrize("work", [np.zeros(3, int), np.frombuffer(bytearray(24))])
def test_integers_and_borrowed_memory_are_refused(work):
    with pytest.raises(xp.DerivativeError, match="float copy"):
        xp.grad(lambda x: work.__setitem__(0, x[0]))(X)
