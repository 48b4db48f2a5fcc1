"""Memory that NumPy can also reach."""

import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualarray as xp
from tests.checks import LARGE, peak_bytes


def test_an_operand_is_not_read_late():
    scratch, x, results = np.empty(LARGE), xp.ones(LARGE), []
    for step in range(3):
        scratch[:] = step
        results.append(x * scratch)
    scratch[-1] = np.nan
    assert [float(xp.sum(each)) for each in results] == [0, LARGE, 2 * LARGE]


def test_the_tape_keeps_the_operand_that_was_used():
    def f(x):
        scratch = np.full(x.shape, 2.0)
        y = x * scratch
        scratch[:] = 5
        return xp.sum(y * scratch)

    for size in (3, LARGE):
        assert_array_equal(xp.grad(f)(np.ones(size)), np.full(size, 10.0))


def test_an_unchanged_operand_is_copied_once():
    weights, x = np.arange(float(LARGE)), xp.asarray(np.ones(LARGE))
    (kernel,) = xp.explain(lambda x: x * weights + weights / (1 + weights * x), x).kernels
    assert kernel.bytes_read == 2 * weights.nbytes


@pytest.mark.parametrize("size", [4, LARGE])
def test_sharing_without_a_copy(size):
    plain = np.ones(size)
    x = xp.asarray(plain, copy=False)
    before = x * 2
    plain[0] = 5
    x[1:] += 1
    assert (before[0], before[1], x[0], plain[1]) == (2, 2, 5, 2)
    with pytest.raises(ValueError, match="without a copy"):
        xp.asarray(plain, dtype=xp.float32, copy=False)


def test_a_shared_read_only_array_stays_so():
    plain = np.ones(3)
    plain.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        xp.asarray(plain, copy=False)[0] = 2


@pytest.mark.parametrize("size", [4, LARGE])
def test_numpy_asarray_shares_while_any_view_of_it_lives(size):
    x = xp.ones(size) + 1
    earlier, twin = x * 2, x.copy()
    tail = np.asarray(x)[1:]
    between = x * 2
    tail[0] = 7
    x[2] = 9
    assert (earlier[1], twin[1], between[1], x[1], tail[1]) == (4, 2, 4, 7, 9)
    del tail
    x[0] = xp.dual(1.0, [1.0])
    assert x.partials[0, 0] == 1


def test_ndarray_arguments_are_not_copied():
    w, x = np.ones(10 * LARGE), np.ones(10 * LARGE)
    value_and_grad = xp.value_and_grad(lambda w, x: np.sum(np.tanh(w * x)))
    assert peak_bytes(lambda: value_and_grad(w, x)) < 1.2 * w.nbytes
    assert w.flags.writeable
    assert x.flags.writeable


def test_an_argument_that_the_function_also_names_is_copied():
    source = np.full(LARGE, 3.0)

    def f(x):
        y = x * x
        source[:] = np.nan
        return xp.sum(y)

    assert_array_equal(xp.grad(f)(source), np.full(LARGE, 6.0))


def test_a_hidden_write_to_a_lent_argument_is_an_error():
    state = types.SimpleNamespace(source=np.ones(LARGE))

    def f(x):
        state.source[:] = np.nan
        return xp.sum(x * x)

    with pytest.raises(ValueError, match="pass the transform a copy"):
        xp.grad(f)(state.source)
    assert state.source.flags.writeable
    assert_array_equal(state.source, 1)


class Model:
    def __init__(self, source):
        self.parts = {"tail": source[1:]}

    def loss(self, x):
        squares = x * x
        self.parts["tail"][7] = np.nan
        return xp.sum(squares)


@pytest.mark.parametrize("reach", [lambda model: model.loss, lambda model: lambda x: model.loss(x)])
def test_an_argument_with_an_older_view_within_reach_is_copied(reach):
    source = np.full(LARGE, 3.0)
    assert_array_equal(xp.grad(reach(Model(source)))(source), np.full(LARGE, 6.0))


def test_a_write_through_an_older_view_out_of_reach_is_an_error():
    source = np.ones(LARGE)
    far = [None] * 1000 + [source[LARGE // 2 :]]
    with pytest.raises(ValueError, match="changed through a view"):
        xp.grad(lambda x: (xp.sum(x * x), far[-1].fill(2))[0])(source)
    assert source.flags.writeable


def test_what_outlives_a_loan_keeps_its_values():
    source, kept = np.ones((400, 400)), []

    def f(x):
        kept.extend([x, x * 2, x.T, x[0], x.reshape(-1)])
        bool(xp.sum(kept[2] @ kept[2]) + kept[4][0] > 0)
        return xp.sum(x), x[1:]

    _, aux = xp.grad(f, has_aux=True)(source)
    primal, _ = xp.jvp(lambda x: x, (source,), (source,))
    source[:] = np.nan
    assert [float(xp.mean(each)) for each in (*kept, aux, primal)] == [1, 2, 1, 1, 1, 1, 1]


def test_threads_write_to_different_parts_of_one_array():
    x = xp.zeros((8, 200))

    def fill(row):
        for column in range(200):
            x[row, column] = row + column

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, range(8)))
    assert_array_equal(x, np.add.outer(np.arange(8), np.arange(200)))


def test_threads_differentiate_one_ndarray():
    source = np.arange(float(LARGE))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: xp.grad(lambda x: xp.sum(x * x) * k)(source), range(16)))
    for k, result in enumerate(results):
        assert_array_equal(result, 2 * k * source)
    assert source.flags.writeable


@pytest.mark.parametrize(
    "derive",
    [
        lambda a: np.array_split(a, 2)[1],
        np.fliplr,
        np.rot90,
        np.atleast_3d,
        lambda a: a.T.ravel("K"),
    ],
)
def test_a_view_that_numpy_itself_makes_stays_a_view(derive):
    plain = np.arange(9.0).reshape(3, 3)
    x = xp.asarray(plain, device="cpu")
    expected, got = derive(plain), derive(x)
    for source, part in ((plain, expected), (x, got)):
        part += 100
        source[-1] *= 2
    assert_array_equal(got, expected)
    assert_array_equal(x, plain)


def test_a_read_only_view_that_numpy_itself_makes_stays_read_only():
    x = xp.zeros(4, device="cpu")
    windows = np.lib.stride_tricks.sliding_window_view(x, 2)
    x[1] = 1
    assert_array_equal(windows, [[0, 1], [1, 0], [0, 0]])
    with pytest.raises(ValueError, match="read-only"):
        windows[0] = 2


def test_threads_that_write_under_disjoint_masks_lose_nothing():
    owners = np.arange(4096) % 4
    masks = [xp.asarray(owners == k, device="cpu") for k in range(4)]
    arrays = [xp.full(owners.shape, -1, device="cpu") for _ in range(300)]

    def fill(k):
        for x in arrays:
            x[masks[k]] = k

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(fill, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert all((np.asarray(x) == owners).all() for x in arrays)


@pytest.mark.parametrize(
    "change",
    [
        lambda a: np.fill_diagonal(a, -1),
        lambda a: np.copyto(a[1], 7.0),
        lambda a: np.maximum.at(a, ([0, 0], [1, 1]), [9, 5]),
        lambda a: np.modf(a / 2, out=(a, np.empty((2, 2)))),
    ],
)
def test_what_numpy_itself_writes_reaches_the_array(path, change):
    plain = np.arange(4.0).reshape(2, 2)
    x = xp.asarray(plain)
    change(plain)
    change(x)
    assert_array_equal(x, plain)


def test_a_large_result_can_be_the_next_argument():
    double = xp.grad(lambda x: xp.sum(x * x))
    first = double(np.ones(LARGE))
    assert_array_equal(double(first), 4)
    assert first.flags.writeable


def test_a_writable_view_of_a_read_only_array_stays_writable():
    x = np.ones(LARGE)[:]
    x.base.flags.writeable = False
    assert_array_equal(xp.grad(lambda x: xp.sum(x * x))(x), 2)
    assert x.flags.writeable
