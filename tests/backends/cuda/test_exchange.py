"""DualArrays and CuPy arrays together."""

import operator
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.pyinternals import capsules

pytestmark = pytest.mark.usefixtures("gpu")

X = np.arange(1.0, 7.0).reshape(2, 3)


def dual():
    return xp.dual(xp.asarray(X), np.ones((1, 2, 3)))


def test_cupy_in_cupy_out(cupy):
    value, gradient = xp.value_and_grad(lambda x: np.sum(x * x))(cupy.asarray(X))
    assert type(value) is type(gradient) is cupy.ndarray
    assert float(value) == (X * X).sum()
    assert_array_equal(gradient.get(), 2 * X)


def test_the_interface_shares_memory_both_ways(cupy):
    x = xp.asarray(X) * 2
    earlier = x + 1
    theirs = cupy.asarray(x[:, ::2])
    theirs[0, 1] = -1
    x[1, 0] = -2
    assert_array_equal(x, [[2, 4, -1], [-2, 10, 12]])
    assert_array_equal(theirs.get(), [[2, -1], [-2, 12]])
    assert_array_equal(earlier, 2 * X + 1)


def test_dlpack_shares_memory_both_ways(cupy):
    theirs = cupy.asarray(X)
    ours = xp.from_dlpack(theirs)
    assert ours.device == "cuda"
    assert cupy.from_dlpack(ours).data.ptr == theirs.data.ptr
    earlier = ours + 1
    theirs[0, 0] = 9
    assert (float(ours[0, 0]), float(earlier[0, 0])) == (9, 2)


def test_what_cannot_be_written_is_marked_read_only():
    x = xp.asarray(X)
    arrays = (x, xp.broadcast_to(x, (4, 2, 3)), xp.sum(x))
    assert [each.__cuda_array_interface__["data"][1] for each in arrays] == [False, True, True]


def test_a_cpu_array_has_no_interface():
    assert not hasattr(xp.asarray(X, device="cpu"), "__cuda_array_interface__")


def test_no_export_drops_a_derivative(cupy):
    x = dual()
    assert not hasattr(x, "__cuda_array_interface__")
    for export in (cupy.asarray, cupy.from_dlpack, lambda x: cupy.fmax(x, 0)):
        with pytest.raises(xp.DerivativeError, match="would drop the derivative"):
            export(x)


@pytest.mark.parametrize("apply", [operator.add, operator.mul, operator.truediv, operator.pow, np.subtract])
def test_a_cupy_array_on_the_left_keeps_the_derivative(cupy, apply):
    with xp.config(device="cpu"):
        expected = apply(X + 1, dual())
    got = apply(cupy.asarray(X + 1), dual())
    assert_allclose(got.primal, expected.primal)
    assert_allclose(got.partials, expected.partials)


def test_products_ufuncs_and_functions_keep_the_derivative(cupy):
    theirs = cupy.asarray(X)
    assert_array_equal((theirs.T @ dual()).partials[0], X.T @ np.ones((2, 3)))
    assert_allclose(cupy.sin(dual()).partials[0], np.cos(X))
    assert_array_equal(np.concatenate([theirs, dual()]).partials[0], np.concatenate([0 * X, X**0]))


def test_an_operator_does_not_export_its_operand(cupy):
    def f(w):
        y = xp.zeros((2, 3))
        total = xp.sum(cupy.asarray(X) + y) + xp.sum(cupy.asarray(X) < y)
        y[0, 0] = w  # shared memory would refuse a derivative
        return total + xp.sum(y * 3)

    assert xp.grad(f, device="cuda")(1.0) == 3


def test_adding_into_a_cupy_array(cupy):
    theirs = original = cupy.asarray(X)
    theirs += xp.asarray(X) * 2
    cupy.add(theirs, xp.asarray(X), out=theirs)
    assert theirs is original
    with pytest.raises(xp.DerivativeError, match="would drop the derivative"):
        theirs += dual()
    assert_array_equal(theirs.get(), 4 * X)


def test_other_kernels_of_cupys_get_its_own_arrays(cupy):
    result = cupy.fmax(xp.asarray(X), 3)
    assert type(result) is cupy.ndarray
    assert_array_equal(result.get(), np.fmax(X, 3))


def test_a_cupy_operand_is_not_read_late(cupy):
    theirs = cupy.asarray(X)
    pending = xp.asarray(X) + theirs
    theirs[...] = 0
    assert_array_equal(pending, 2 * X)


def test_the_real_cupy_dispatches_as_the_emulated_one_does(emulator, monkeypatch):
    """Its arrays can be made on host memory, and it chooses who computes before it looks for a GPU."""
    from tests.emulated_cuda.signatures import real_cupy

    memory = real_cupy.cuda.UnownedMemory(X.ctypes.data, X.nbytes, X, 0)
    theirs = real_cupy.ndarray(X.shape, X.dtype, real_cupy.cuda.MemoryPointer(memory, 0))
    x = xp.asarray(X, device="cuda")
    monkeypatch.setitem(sys.modules, "cupy", real_cupy)
    with pytest.raises(xp.DerivativeError, match=r"test_exchange\.py"):
        real_cupy.asnumpy(xp.dual(x, X[None]))
    monkeypatch.setattr(xp.DualArray, "__array_ufunc__", lambda _, ufunc, *args, **kwargs: (ufunc, *kwargs))
    assert [theirs + x, theirs < x, theirs == x, theirs @ x] == [
        (np.add,),
        (np.less,),
        (np.equal,),
        (np.matmul,),
    ]
    assert [real_cupy.absolute(x), operator.itruediv(theirs, x)] == [(np.absolute,), (np.divide, "out")]
    assert x._storage.sharer is None


def test_a_subscript_is_not_taken_for_an_operator():
    class Consumer:
        __getitem__ = staticmethod(operator.attrgetter("__cuda_array_interface__"))

    assert Consumer()[xp.arange(3)]["shape"] == (3,)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="no versioned capsules")
@pytest.mark.parametrize("copy", [True, None])
def test_a_capsule_says_whether_it_is_a_copy(copy):
    capsule = xp.asarray(X).__dlpack__(max_version=(1, 0), copy=copy)
    numpys = X.__dlpack__(max_version=(1, 0), copy=copy)
    assert capsules._header(capsule).flags == capsules._header(numpys).flags == (2 if copy else 0)
