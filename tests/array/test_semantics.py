"""Promotion, scalars, operators and conversions."""

import copy
import io
import math
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualarray as xp
from tests.checks import LARGE, assert_same

DTYPES = ["bool", "int8", "uint8", "int64", "uint64", "float16", "float32", "float64", "complex64"]
OPERATORS = "add sub mul truediv floordiv mod pow and_ lshift lt eq"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_promotion_is_numpys(name):
    operate = getattr(operator, name)
    others = [
        True,
        3,
        2.5,
        1j,
        np.float64(2),
        np.int16(2),
        [1, 2],
        *(np.array([1, 2]).astype(d) for d in DTYPES),
    ]
    for dtype in DTYPES:
        plain = np.array([[1], [3]]).astype(dtype)
        for other in others:
            for order in (1, -1):
                try:
                    expected = (np.power if name == "pow" else operate)(*(plain, other)[::order])
                except TypeError:
                    with pytest.raises(TypeError, match="not defined for"):
                        operate(*(xp.asarray(plain), other)[::order])
                else:
                    got = operate(*(xp.asarray(plain), other)[::order])
                    assert isinstance(got, xp.DualArray)
                    assert_same(got, expected, ulps=4, message=f"{dtype} {other!r}")


def test_python_integers_out_of_range():
    x = xp.asarray([0, 255], dtype=xp.uint8)
    assert_same(x < 256, [True, True])
    assert_same(x == -1, [False, False])
    with pytest.raises(OverflowError, match="256"):
        x + 256


def test_shapes_that_do_not_broadcast_fail_at_once():
    with pytest.raises(ValueError, match=rf"add: .* \({LARGE},\) \(3,\).*x\[:, None\]"):
        xp.ones(LARGE) * 2 + xp.ones(3)


def test_a_negative_integer_power_fails_at_once():
    with pytest.raises(ValueError, match="negative"):
        xp.arange(LARGE) ** -xp.arange(LARGE)


def test_scalars_do_not_alias_and_rebind():
    x = xp.asarray([1.0, 2.0])
    element = alias = x[0]
    total = other = x.sum()
    element += 1
    total += 1
    x[0] = 9
    assert (element, alias, total, other) == (2, 1, 4, 3)


def test_zero_dimensional_arrays_are_mutable():
    x = alias = xp.asarray(1.0)
    x += 1
    x[...][()] *= 3
    assert alias == 6


def test_augmented_assignment_keeps_dtype_and_shape():
    x = xp.ones(3, dtype=xp.float32)
    x *= np.full(3, 2.0)
    assert_same(x, np.full(3, 2, np.float32))
    with pytest.raises(TypeError, match="cannot store a result of dtype complex"):
        x += 1j
    with pytest.raises(ValueError, match="does not fit"):
        x += xp.ones((2, 3))
    with pytest.raises(ValueError, match="read-only"):
        xp.broadcast_to(x, (2, 3))[0] = 1
    assert_same(x, np.full(3, 2, np.float32))


def test_nested_sequences_of_arrays_keep_their_derivatives():
    gradient = xp.grad(lambda x: xp.sum(xp.asarray([[x[0], 2], [x[1] * 3, x[0]]]) * [1, 10]))
    assert_array_equal(gradient(np.ones(2)), [11, 3])


@pytest.mark.parametrize(
    "bad", [np.array(["a"]), np.array([None]), np.ma.masked_array([1.0], [True]), "text"]
)
def test_what_cannot_be_represented_is_refused(bad):
    with pytest.raises(TypeError, match="asarray: "):
        xp.asarray(bad)


def test_awkward_memory_is_read_correctly(fused):
    plain = np.arange(24.0).reshape(4, 6)
    unaligned = np.frombuffer(b"\0" + plain.tobytes(), offset=1).reshape(4, 6)
    for x in (
        plain.astype(">f8"),
        np.asfortranarray(plain),
        plain[::-1, ::-2],
        unaligned,
        np.broadcast_to(2.0, (3, 4)),
    ):
        assert_array_equal(xp.asarray(x) * 2 + x, x * 3)


def write_into_ndarray(x):
    np.zeros(2)[:] = x


def add_into_ndarray(x):
    total = alias = np.zeros(2)  # with one name, it would just be rebound
    total += x
    return alias


def write_into_integers(x):
    xp.zeros(2, dtype=xp.int64)[:] = x


def write_into_shared_memory(x):
    xp.asarray(np.zeros(2), copy=False)[:] = x


LEAKS = [
    lambda x: np.asarray(x),
    lambda x: np.array([x[0], x[1]]),
    lambda x: float(x[0]),
    lambda x: complex(x[0]),
    lambda x: math.exp(x[0]),
    lambda x: hash(x[0]),
    lambda x: pickle.dumps(x),
    lambda x: np.savetxt(io.StringIO(), x),
    lambda x: x.tobytes(),
    write_into_ndarray,
    add_into_ndarray,
    write_into_integers,
    write_into_shared_memory,
]


@pytest.mark.parametrize("leak", LEAKS)
def test_losing_a_derivative_is_an_error_at_the_users_line(leak):
    with xp.config(adopt=False), pytest.raises(xp.DerivativeError, match=r"test_semantics\.py:\d+"):
        xp.grad(lambda x: (leak(x), xp.sum(x))[1])(np.ones(2))


def test_looking_at_an_active_value_is_harmless():
    def f(x):
        assert (f"{x[0]:.1f}", str(x), int(x[1]), bool(x[0] > 1)) == ("1.5", "[1.5 2. ]", 2, True)
        assert repr(x) == "DualArray([1.5, 2. ], dtype=float64, active)"
        return x.item(0) * x.tolist()[1]

    assert_array_equal(xp.grad(f)(np.array([1.5, 2.0])), [2, 1.5])


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_whole_and_independent(clone, path):
    x = xp.dual(xp.asarray([1.0, 2.0]), [[1.0, 0.0]]) * 3
    other = clone(x)
    x[0] = 0
    assert_array_equal(other.primal, [3, 6])
    assert_array_equal(other.partials, [[3, 0]])


def test_stored_pickles_open():
    view, scalar, dual = pickle.loads((Path(__file__).parent / "format1.pickle").read_bytes())
    assert_same(view, np.array([[0, 3], [1, 4], [2, 5]], np.int16))
    assert_same(scalar, np.float32(1.5))
    assert_same(dual.primal, [1.0, 4.0])
    assert_same(dual.partials, [[2.0, 0.0], [0.0, 4.0]])


def test_errors_that_numpy_is_told_to_raise_come_at_once():
    x = xp.zeros(LARGE)
    assert np.isnan(np.asarray(x / x)).all()
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        x / x


@pytest.mark.parametrize(
    "derive",
    [
        lambda a: a[:, 0].ravel(),
        lambda a: a[0, ::-1].ravel(),
        lambda a: np.ravel(a[:, ::2]),
        lambda a: a[1:].ravel(),
        lambda a: a[1:2, 1:3].ravel(),
        lambda a: a.T.ravel("F"),
        lambda a: a[:, 0].ravel("F"),
        lambda a: a[:, 0].reshape(-1),
        np.real,
    ],
)
def test_a_result_is_a_view_where_numpys_is(derive):
    plain = np.arange(12.0).reshape(3, 4)
    x = xp.asarray(plain)
    for each in (plain, x):
        derive(each)[...] += 100
    assert_same(x, plain)


@pytest.mark.parametrize("ufunc", [np.add, np.subtract])
@pytest.mark.parametrize("dtype", ["float64", "int64", "uint8"])
@pytest.mark.parametrize("terms", [np.array([1, 2, 3], "uint8"), np.array([True, True, False]), -0.5, 1])
def test_unbuffered_sums_of_another_dtype(ufunc, dtype, terms):
    plain = np.array([10, 20], dtype)
    x = xp.asarray(plain)
    for each in (plain, x):
        ufunc.at(each, [0, 0, 1], terms)
    assert_same(x, plain)


def test_out_and_dtype_that_numpy_rejects_are_rejected():
    x = xp.ones((2, 2))
    for call in (np.sum, np.add.reduce):
        with pytest.raises(ValueError, match="out must have the result's shape"):
            call(x, 0, out=xp.zeros((2, 2)))
    with pytest.raises(TypeError, match=r"numpy\.add: .*float64.* to .*int64"):
        np.add(x, x, dtype=np.int64)
    assert_same(np.add(x[0], 1, out=xp.zeros((2, 2))), np.full((2, 2), 2.0))


def test_a_list_of_active_scalars_is_not_truncated_into_integers():
    def f(x):
        counts = xp.zeros(2, dtype=xp.int64)
        counts[:] = [x[0], x[1]]
        return xp.sum(counts * 1.0)

    with pytest.raises(xp.DerivativeError, match="cannot hold the derivative"):
        xp.grad(f)(np.array([1.5, 2.5]))


def test_an_integer_scalar_repeats_a_list():
    count = xp.sum(xp.asarray([True, False, True]))
    assert [0.5] * count == [0.5, 0.5]
    assert count * (None, 1) == (None, 1, None, 1)
    assert_same(xp.asarray(2) * [1, 2], np.array([2, 4]))


def test_the_parts_of_a_complex_array_can_be_set():
    def f(x):
        z = xp.zeros((2, 2), dtype=xp.complex128)
        z.real, z[0].imag = x, 3 * x
        return xp.sum(abs(z) ** 2)

    assert_same(xp.grad(f)(np.array([1.0, 2.0])), np.array([22.0, 44.0]), ulps=4)
    z = xp.asarray([1 + 2j])
    z.imag = math.inf
    assert_same(z, np.array([complex(1, math.inf)]))
    with pytest.raises(TypeError, match="no imaginary part"):
        xp.zeros(2).imag = 1


def test_astype_takes_ndarrays_options():
    x = xp.asarray([1.5])
    assert_same(x.astype(np.float32, order="C", casting="same_kind"), np.array([1.5], np.float32))
    with pytest.raises(TypeError, match="casting='safe' forbids float64 to int64"):
        x.astype(np.int64, casting="safe")
