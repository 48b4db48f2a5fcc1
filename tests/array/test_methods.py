"""Every public attribute of an ndarray, against NumPy and finite differences."""

import ctypes
import io
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.checks import assert_same, check_first_derivatives, peak_bytes
from tests.ops.cases import between

X = between(-2, 3, 3, 4)

# NumPy 2.5 warns of this in the calls that give the expected results.
pytestmark = pytest.mark.filterwarnings("ignore:Setting the shape on a NumPy array")


def after(change):
    """The array once it has been changed in place."""

    def call(x):
        x = x.copy()
        assert change(x) is None
        return x

    return call


def setting(name, value):
    return after(lambda x: setattr(x, name, value(x)))


def flat_write(key, value, take=lambda x: x):
    return after(lambda x: operator.setitem(take(x).flat, key, value(x)))


def resized(x, *shape):
    x = x.copy()
    x.resize(*shape, refcheck=False)
    return x


def parts(x):
    z = x * (1 + 2j)
    real, imag = z.real, z[1:].T.imag
    z *= x
    z.real += x**2
    z.imag[0, ::2] = x[1, :2]
    np.add.at(z.reshape(-1).imag, [1, 1, 7], x[2, :3])
    real[[0, 2], 1] = x[0, 0]
    imag[imag > 4] = 1
    return np.concatenate([z.ravel(), real.ravel(), imag.ravel()])


def pairs(x):
    x = x.copy()
    z = x.view(complex)
    x[0] *= x[1]
    z[2, 1] *= 2j
    return np.concatenate([x.ravel(), z.ravel(), (z * z).view(float).ravel()])


def layouts(x):
    z = x * 1j
    return [
        x,
        x.T,
        x[:, ::2],
        x[1:],
        x[::-1, 1],
        x.reshape(2, 6)[1],
        x[:1],
        z.imag,
        x.copy("F"),
        x.T.copy("K"),
    ]


def dumped(x):
    file = io.BytesIO()
    x.dump(file)
    return pickle.loads(file.getvalue())


#: Calls that are differentiable, by the attribute that they try.
SMOOTH = {
    "T": [lambda x: x.T],
    "astype": [lambda x: x.astype(complex, "F", "safe", True, False)],
    "choose": [lambda x: (x > 0).astype(int).choose([x, x**2]), lambda x: (x > 0).astype(int).choose(-x, 2)],
    "clip": [lambda x: x.clip(-1, x[0]), lambda x: x.clip(max=1.5)],
    "compress": [lambda x: x.compress([True, False, True], 0), lambda x: x.compress(x[0] > 0)],
    "conj": [lambda x: (x * 1j).conj(), lambda x: x.conj()],
    "conjugate": [lambda x: (x * 1j).conjugate()],
    "copy": [lambda x: x.copy(), lambda x: x.copy("F").ravel("K")],
    "cumprod": [lambda x: x.cumprod(1)],
    "cumsum": [lambda x: x.cumsum()],
    "diagonal": [lambda x: x.diagonal(1)],
    "dot": [lambda x: x.dot(x[0])],
    "fill": [after(lambda x: x[1].fill(x[0, 0]))],
    "flat": [
        lambda x: x.flat[5] * x.T.flat[-2],
        lambda x: x.T.flat[9:1:-3],
        lambda x: x.T.flat[[[1, -1], [3, 3]]] + x.flat[[2, 7]],
        lambda x: x[:, ::3].flat[x[:, ::3].flat > 0],
        lambda x: sum(k * element for k, element in enumerate(x.T.flat)),
        lambda x: x.T.flat.copy(),
        flat_write(slice(None, None, 5), lambda x: x[0, 1] * 2),
        flat_write(slice(1, 8), lambda x: x[0, :3] ** 2, np.transpose),
        flat_write([7, 2], lambda x: x**2, np.transpose),
        flat_write(-3, lambda x: 1.5, np.transpose),
        setting("flat", lambda x: [x[0, 0], 2, x[1, 1]]),
    ],
    "flatten": [lambda x: x.flatten("F")],
    "imag": [parts, lambda x: x.imag + x],
    "item": [lambda x: x.item(5) * x.item(1, 2) * x],
    "mT": [lambda x: x.mT],
    "max": [lambda x: x.max(1, None, True)],
    "mean": [lambda x: x.mean(0)],
    "min": [lambda x: x.min()],
    "partition": [lambda x: after(lambda y: y.partition(2))(x)[:, 2]],
    "prod": [lambda x: x.prod(1)],
    "put": [after(lambda x: x.put([0, 13], x[1, :2] ** 2, mode="wrap"))],
    "ravel": [lambda x: x.ravel("F")],
    "real": [parts, setting("real", lambda x: x[0] ** 2)],
    "repeat": [lambda x: x.repeat([1, 0, 2], 0)],
    "reshape": [lambda x: x.reshape(2, -1), lambda x: x.reshape((6, 2), order="F")],
    "resize": [lambda x: resized(x, 2, 7), lambda x: resized(x, (5,)), lambda x: resized(x, 4, 3)],
    "shape": [setting("shape", lambda x: (2, -1)), setting("shape", lambda x: 12)],
    "sort": [after(lambda x: x.sort(0, None, None))],
    "squeeze": [lambda x: x[:1].squeeze()],
    "std": [lambda x: x.std(1, ddof=1)],
    "sum": [lambda x: x.sum(0, where=x > 0)],
    "swapaxes": [lambda x: x.swapaxes(0, 1)],
    "take": [lambda x: x.take([0, 5], 1, mode="clip")],
    "to_device": [lambda x: x.to_device(x.device)],
    "tolist": [lambda x: x * x.tolist()[1][2]],
    "trace": [lambda x: x.trace(1)],
    "transpose": [lambda x: x.transpose(1, 0), lambda x: x.transpose()],
    "var": [lambda x: x.var()],
    "view": [pairs, after(lambda x: x.view().fill(x[0, 0])), lambda x: x.view(np.ndarray)],
}
#: Those whose results have no derivative, and which work on an array that has one.
CONSTANT = {
    "all": [lambda x: (x > -1).all(1)],
    "any": [lambda x: x.any()],
    "argmax": [lambda x: x.argmax(0)],
    "argmin": [lambda x: x.argmin()],
    "argpartition": [lambda x: x.argpartition(1)[:, 1]],
    "argsort": [lambda x: x.argsort()],
    "base": [lambda x: [(y := x * 2).base is None, y[1:].T.base is y, (x * 2)[0].base.shape == (3, 4)]],
    "device": [lambda x: x.device == "cpu"],
    "dtype": [lambda x: x.dtype == np.float64],
    "flags": [
        lambda x: [
            [y.flags[key] for key in ("C", "F", "W", "FNC", "FORC", "A", "CA")] for y in layouts(x * 2)
        ],
        lambda x: [(x * 2).flags.owndata, x[1:].flags.owndata, np.broadcast_to(x, (2, 3, 4)).flags.writeable],
    ],
    "itemsize": [lambda x: x.itemsize],
    "nbytes": [lambda x: x[1:].nbytes],
    "ndim": [lambda x: x.ndim],
    "nonzero": [lambda x: (x > 0).nonzero()[1]],
    "round": [lambda x: x.round(1) > 0.55],
    "searchsorted": [lambda x: np.sort(x[0]).searchsorted(x[1])],
    "setflags": [lambda x: after(lambda y: y.setflags(write=False))(x)[1:].flags.writeable],
    "size": [lambda x: x.size],
    "strides": [lambda x: [stride for y in layouts(x * 2) for stride in y.strides]],
}
#: Those that give the bytes, and so must refuse an array that has a derivative.
RAW = {
    "byteswap": [lambda x: x.byteswap().view(np.int64), lambda x: x.copy().byteswap(True).view(np.int64)],
    "ctypes": [lambda x: x[1].ctypes.data_as(ctypes.POINTER(ctypes.c_double))[2]],
    "data": [lambda x: x.data[1, 2]],
    "dump": [dumped],
    "dumps": [lambda x: pickle.loads(x.dumps())],
    "getfield": [lambda x: x.getfield(np.int32, 4)],
    "setfield": [after(lambda x: x.setfield(7, np.int32))],
    "tobytes": [lambda x: x.T.tobytes(), lambda x: x.T.tobytes("A")],
    "tofile": [],  # see its own test
    "view": [lambda x: x.view(np.uint32), lambda x: x[0, 0].view(np.int64), lambda x: x.view("m8[s]")],
}


def each(*tables):
    cases = [
        (f"{name}-{k}", call) for table in tables for name in table for k, call in enumerate(table[name])
    ]
    return pytest.mark.parametrize("call", [pytest.param(call, id=name) for name, call in cases])


def test_every_attribute_has_a_case():
    removed = {"itemset", "newbyteorder", "ptp", "tostring"}  # early versions of NumPy 2 list them
    assert {name for name in dir(np.ndarray) if not name.startswith("_")} - removed <= {
        *SMOOTH,
        *CONSTANT,
        *RAW,
    }


@each(SMOOTH, CONSTANT, RAW)
def test_value(call):
    assert_same(call(xp.asarray(X)), call(X.copy()), ulps=4)


@each(SMOOTH)
def test_derivative(call):
    check_first_derivatives(call, (X,), call)


@each(CONSTANT)
def test_a_derivative_is_no_obstacle(call):
    assert_same(call(xp.dual(X, np.ones((1, 3, 4)))), call(X.copy()))


@each(RAW)
def test_bytes_refuse_a_derivative(call):
    with pytest.raises(xp.DerivativeError, match="test_methods"):
        xp.grad(call)(X)


@pytest.mark.parametrize("call", [parts, pairs, SMOOTH["flat"][7]])
def test_views_on_every_path(call, path):
    loss = lambda x: np.sum(abs(call(x)) ** 2)
    value, gradient = xp.value_and_grad(loss)(xp.asarray(X))
    assert_allclose(value, loss(X))
    with xp.config(device="cpu", fusion="off"):
        assert_allclose(gradient, xp.grad(loss)(X))


def test_views_of_shared_memory_follow_it():
    plain = np.arange(4.0) * (1 + 2j)
    z = xp.asarray(plain, copy=False)
    imag, reals = z.imag, z.view(float)
    plain[0] = 5j
    imag[1], reals[4] = -1, -2
    np.asarray(imag)[3] = np.asarray(reals)[6] = 9
    assert_array_equal(plain, [5j, 1 - 1j, -2 + 4j, 9 + 9j])
    assert_array_equal(imag, plain.imag)
    assert_array_equal(reals, plain.view(float))


def test_writing_one_part_of_one_element_copies_nothing():
    z = xp.asarray(np.zeros((500, 200), complex))

    def write():
        for k in range(20):
            z.real[k, 1] = z.imag[k, 2] + 1
            z.T.flat[k] = 2

    assert peak_bytes(write) < z.nbytes / 20


def test_an_address_stays_valid():
    x = xp.zeros(3)
    address = x.ctypes.data
    x[0], doubled = 1, x * 2
    (ctypes.c_double * 3).from_address(address)[1] = 5
    assert_array_equal(x, [1, 5, 0])
    assert_array_equal(doubled, 0)


def test_tofile(tmp_path):
    xp.asarray(X).T.tofile(tmp_path / "x")
    assert_array_equal(np.fromfile(tmp_path / "x"), X.T.ravel())
    with pytest.raises(xp.DerivativeError, match="tofile"):
        xp.grad(lambda x: x.tofile(tmp_path / "y"))(X)


def test_probing_for_memory_does_not_fail():
    assert not hasattr(xp.dual(X, X[None]), "data")


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: setattr(x.T, "shape", 12), AttributeError),
        (lambda x: setattr(x, "shape", 5), ValueError),
        (lambda x: x[1:].resize(20), ValueError),
        (lambda x: x[:, ::2].resize(6), ValueError),
        (lambda x: read_only(x).fill(0), ValueError),
        (lambda x: read_only(x)[1:].setflags(write=True), ValueError),
        (lambda x: x.fill(x[0]), ValueError),
        (lambda x: x.imag.fill(0), ValueError),
        (lambda x: x.copy("Z"), ValueError),
        (lambda x: x.T.view(complex), ValueError),
        (lambda x: x.flat[12], IndexError),
        (lambda x: x.T.flat[1, 2], IndexError),
        (lambda x: x.flags["missing"], KeyError),
        (lambda x: operator.delitem(x, 0), ValueError),
    ],
)
def test_errors_are_numpys(call, error):
    for x in (X.copy(), xp.asarray(X)):
        with pytest.raises(error):
            call(x)


def test_comparing_with_what_is_no_number():
    x = xp.asarray(X)
    assert_same(operator.eq(x, None), np.zeros(X.shape, bool))
    assert_same(operator.ne("auto", x), np.ones(X.shape, bool))
    assert x[0, 0] not in (None, "auto")
