"""`dualarray.numpy` against NumPy. Each case takes the namespace and a vector, which may carry derivatives."""

import collections
import importlib
import inspect
import io
import math
import pickle

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
import dualarray.numpy as dnp
from dualarray.interop.lookup import replacement_for
from dualarray.interop.numpy import modules
from tests.checks import assert_same, check_first_derivatives
from tests.processes import python

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")

X = numpy.array([0.7, -1.3, 2.1, 1.6])


def filled(array, x):
    """What a script does with a new array."""
    array = array if array.dtype.kind == "f" else array.astype(float)
    array[(0,) * array.ndim] = x[0]
    return array


def walked(np, x):
    matrix, total = np.outer(x, x[:3]).T, 0
    with np.nditer(matrix, flags=["multi_index"], op_flags=["readwrite"]) as walk:
        for element in walk:
            element[...] = element * sum(walk.multi_index) + total
            total = total + element
    walk = np.nditer([matrix, x], flags=["f_index"], order="C")
    while not walk.finished:
        total = total * 0.5 + walk[0] * walk[1] * walk.index
        walk.iternext()
    return matrix * total


def saved(np, array):
    file = io.BytesIO()
    numpy.save(file, array)
    return np.load(io.BytesIO(file.getvalue()))


def edited(p, x):
    p[1], p[6] = x[0], 2
    return p.coeffs


def with_roots(np, x):
    p, q = np.poly1d(x), np.poly1d(x[:2], True)
    quotient, rest = p / q
    return np.r_[(2 - p * q + x[0] * q**2 / x[1]).coeffs, p(q).c, quotient.c, rest(1.5), np.sort(q.r)]


#: By the name that they try.
CASES = {
    "array": [
        lambda np, x: np.array([[x[0], 1, x[1] * x[2]], (True, x[3], 2.5)]),
        lambda np, x: np.array([x, [1, 2, x[0], 4]], ndmin=3, order="F"),
        lambda np, x: np.array([x[0], 1j], dtype=np.complex128),
        lambda np, x: np.array(x.flat) + np.array(x[0]),
        lambda np, x: np.array([x[0], x[1]], dtype=object).sum() * x,
        lambda np, x: filled(np.array([1.0, 2.0], copy=True), x),
    ],
    "asarray": [lambda np, x: np.asarray([x[0], 2]), lambda np, x: filled(np.asarray(range(3), float), x)],
    "asanyarray": [lambda np, x: np.asanyarray((x, x))],
    "asarray_chkfinite": [lambda np, x: np.asarray_chkfinite([x[0], 1])],
    "ascontiguousarray": [lambda np, x: np.ascontiguousarray(np.outer(x, x[:2]).T).ravel("K")],
    "asfortranarray": [
        lambda np, x: np.asfortranarray([x, x**2]).ravel("K"),
        lambda np, x: np.asfortranarray(x[0]),
    ],
    "require": [lambda np, x: filled(np.require(x[::-2], float, ["C", "W"]), x) * x[3]],
    "from_dlpack": [lambda np, x: np.from_dlpack(x * 2)],
    "empty": [lambda np, x: filled(np.empty((1, 1)), x)],
    "zeros": [lambda np, x: filled(np.zeros((2, 3), np.float64, "F"), x).ravel("K")],
    "ones": [lambda np, x: filled(np.ones(()), x)],
    "full": [lambda np, x: np.full((2, 4), x) + np.full(4, x[0]) * np.full(1, 3)],
    "eye": [lambda np, x: filled(np.eye(2, 3, k=1), x)],
    "identity": [lambda np, x: filled(np.identity(2), x)],
    "tri": [lambda np, x: filled(np.tri(3, k=-1), x)],
    "arange": [
        lambda np, x: np.arange(x[1], x[2], x[0] / 2),
        lambda np, x: np.arange(x[2] * 2) * np.arange(stop=5, step=2)[1] * x[0],
    ],
    "linspace": [
        lambda np, x: np.linspace([x[0], 1], x[1], 3),
        lambda np, x: filled(np.linspace(0, 1, 3), x),
    ],
    "logspace": [lambda np, x: np.logspace(0, x[1], 3, base=x[2])],
    "geomspace": [lambda np, x: np.geomspace(x[0], x[2], 4)],
    "fromiter": [
        lambda np, x: np.fromiter((v * v for v in x), float, 3),
        lambda np, x: filled(np.fromiter(range(2), float), x),
    ],
    "fromfunction": [lambda np, x: np.fromfunction(lambda i, j: x[i] * j, (4, 2), dtype=int)],
    "frombuffer": [lambda np, x: np.frombuffer(X.tobytes()) * x],
    "fromstring": [lambda np, x: filled(np.fromstring("1 2", sep=" "), x)],
    "fromfile": [lambda np, x: np.fromfile(__file__, np.uint8, 4) * x],
    "genfromtxt": [lambda np, x: filled(np.genfromtxt(["1,2"], delimiter=","), x)],
    "loadtxt": [lambda np, x: filled(np.loadtxt(["1 2", "3 4"], unpack=True)[1], x)],
    "load": [lambda np, x: filled(saved(np, X), x[::-1])],
    **{
        name: [lambda np, x, name=name: filled(getattr(np, name)(5), x)]
        for name in ("bartlett", "blackman", "hamming", "hanning")
    },
    "kaiser": [lambda np, x: np.kaiser(6, x[2]) + np.kaiser(6, 3)],
    "indices": [lambda np, x: x[np.indices((2, 3)).sum(0)]],
    "diag_indices": [lambda np, x: np.outer(x, x)[np.diag_indices(3)]],
    "mask_indices": [lambda np, x: np.outer(x, x)[np.mask_indices(4, np.triu, 1)]],
    "tril_indices": [lambda np, x: np.outer(x, x)[np.tril_indices(4, -1)]],
    "triu_indices": [lambda np, x: np.outer(x, x)[np.triu_indices(3, m=4)]],
    "ix_": [lambda np, x: np.outer(x, x)[np.ix_([0, 2], x > 0)]],
    "s_": [lambda np, x: x[np.s_[1::2]]],
    "matrix": [lambda np, x: (np.matrix([[x[0], 1], x[2:]]) ** 2).A],
    "asmatrix": [lambda np, x: (np.asmatrix(x).T * np.asmatrix(x)).A],
    "bmat": [lambda np, x: np.bmat([[x[None], x[None]], [np.ones((1, 8))]]).A],
    "r_": [
        lambda np, x: np.r_[0, x, [x[0], 2], 1:3, x[0] : x[2] : 3j, x[1] : 0 : 0.5],
        lambda np, x: np.r_["0,2", x, x] + np.r_["1,2,0", x[:2], [x[3], 1], x[2:], [1, 2]],
        lambda np, x: filled(np.r_[1.0, 2:4], x),
    ],
    "c_": [lambda np, x: np.c_[x, np.ones((4, 2)), [x[0], 1, 2, 3]], lambda np, x: np.c_[x[0], 1]],
    "mgrid": [
        lambda np, x: np.mgrid[x[1] : 1 : 0.7, 0 : x[2] : 3j],
        lambda np, x: filled(np.mgrid[0:1:3j], x),
    ],
    "ogrid": [lambda np, x: np.multiply(*np.ogrid[x[1] : 1 : x[0], :3]), lambda np, x: np.ogrid[: x[2] : 4j]],
    "ndindex": [lambda np, x: np.array([x[i] * j for i, j in np.ndindex(np.argmax(x), 2)])],
    "ndenumerate": [lambda np, x: np.array([v * i - j for (i, j), v in np.ndenumerate([x, -x])])],
    "nditer": [walked],
    "broadcast": [
        lambda np, x: np.array([a * b for a, b in np.broadcast(x[:2, None], x)]) * np.broadcast(x, 1).size
    ],
    "testing.assert_allclose": [lambda np, x: np.testing.assert_allclose(np.exp(np.log(x**2)), x**2) or x],
    "polynomial.polyutils.mapdomain": [
        lambda np, x: np.polynomial.polyutils.mapdomain(x, [0, x[0]], [-1, 1])
    ],
    "mean": [lambda np, x: np.mean(x.flat) * np.exp(x.flat) + np.mean(collections.deque([x[0], x[1]]))],
    "lib.stride_tricks.as_strided": [
        lambda np, x: np.lib.stride_tricks.as_strided((x * 2)[1:], (2, 2), (8, 8)),
        lambda np, x: np.lib.stride_tricks.as_strided((x * 1j)[1:].imag, (2, 2), (-16, 32)),
    ],
    "vectorize": [
        lambda np, x: np.vectorize(lambda a, b: a * b if a > 0 else b)(x, [[2.0], [x[0]]]),
        lambda np, x: np.vectorize(lambda a: a * x[0], otypes=[float])([1, 2]),
        lambda np, x: np.vectorize(lambda a, p: (p[0] * a, a > 0), excluded={"p"})(x, p=x)[0],
        lambda np, x: np.vectorize(np.convolve, signature="(n),(m)->(k)")(np.outer(x, x), x[:2]),
        lambda np, x: np.vectorize(otypes="d", cache=True)(lambda a: 0 if a < 1 else a)(x),
        lambda np, x: (
            np.vectorize(lambda a: 0 if a < 1 else a)(x) * x
        ),  # the first result makes them integers
    ],
    "frompyfunc": [lambda np, x: np.frompyfunc(lambda a: a * x[0], 1, 1)([1.0, 2.0]).astype(float)],
    "poly1d": [
        lambda np, x: np.poly1d([x[0], 2, x[1]])(x) + np.poly1d([0, 1, 2]).integ(2, [1, x[0]])([x[1]]),
        lambda np, x: edited(np.poly1d([1.0, 2]), x),
        with_roots,
    ],
    **{
        name: [lambda np, x, name=name: getattr(np, name)(np.poly1d(x), np.poly1d([x[0], 1])).coeffs]
        for name in ("polyadd", "polysub", "polymul", "polyval")
    },
    "polydiv": [lambda np, x: np.polydiv(np.poly1d(x), [1, x[0]])[0](2)],
    "polyder": [lambda np, x: np.polyder(np.poly1d(x), 2)(x)],
    "polyint": [lambda np, x: np.polyint(np.poly1d(x))(x) + np.polyint([x[0], 1])[0]],
    "roots": [lambda np, x: np.sort(np.roots(np.poly1d([1, x[2] * 2, x[0]])))],
    "float64": [
        lambda np, x: np.float64(x[0]) * np.float64([x[1], 2]) + np.complex128(x[2]) * np.int32(x[2])
    ],
    "isscalar": [lambda np, x: x * [np.isscalar(each) for each in (x, x[0], np.array(x[0]), 2.0)]],
    "ndarray": [lambda np, x: x * [isinstance(each, np.ndarray) for each in (x, x[0], X, [])]],
    "floating": [lambda np, x: x * [isinstance(each, np.floating) for each in (x, x[0], x.argmax(), X[0])]],
    "base_repr": [lambda np, x: x * len(np.base_repr(x.argmax()))],
    "binary_repr": [lambda np, x: x * len(np.binary_repr(x.argmax(), 5))],
    "format_float_positional": [lambda np, x: x * len(np.format_float_positional(x[0], 1))],
    "format_float_scientific": [lambda np, x: x * len(np.format_float_scientific(x[1], 0))],
    "fft.fftfreq": [lambda np, x: filled(np.fft.fftfreq(4, 0.5), x), lambda np, x: np.fft.fftfreq(5, x[0])],
    "fft.rfftfreq": [lambda np, x: np.fft.rfftfreq(5, d=x[0])],
    # What NumPy's dispatch would miss
    "diag": [lambda np, x: np.diag([x[0], x[1]])],
    "sum": [lambda np, x: np.sum([x[0], x[1] ** 2]) + np.linalg.norm([x[0], 1])],
    "exp": [lambda np, x: np.exp([x[0], x[1]]), lambda np, x: filled(np.exp(X), x)],
    "add": [lambda np, x: np.add.outer([x[0], 1], (2, x[1])) * np.multiply.reduce([1, 2], initial=x[2])],
    "full_like": [lambda np, x: np.full_like(X, x[0]) + filled(np.zeros_like(X), x)],
    "apply_along_axis": [lambda np, x: np.apply_along_axis(lambda row: row @ x, 1, [X, X * 2])],
    "random.default_rng": [lambda np, x: filled(np.random.default_rng(1).normal(x, x[0], (2, 4)), x)],
    "random.Generator": [lambda np, x: np.random.Generator(np.random.PCG64(2)).spawn(1)[0].permutation(x)],
    "random.RandomState": [lambda np, x: filled(np.random.RandomState(3).choice(X, 3, p=[0.25] * 4), x)],
    "random.seed": [
        lambda np, x: np.random.seed(4) or filled(np.random.rand(2), x) * np.random.uniform(x[1], 2)
    ],
}

each_case = pytest.mark.parametrize(
    "case", [pytest.param(case, id=f"{name}-{k}") for name in CASES for k, case in enumerate(CASES[name])]
)


def test_every_name_of_numpys_resolves():
    for name in ("numpy", *modules.SUBMODULES):
        ours, original = importlib.import_module(f"dualarray.{name}"), importlib.import_module(name)
        assert {each for each in getattr(original, "__all__", ()) if each[0] != "_"} <= set(dir(ours))
        for each in set(dir(ours)) - {"core", "f2py"}:
            found = getattr(ours, each)
            assert callable(found) == callable(getattr(original, each))
            assert bool(found.__doc__) or not getattr(original, each).__doc__, each
    with pytest.raises(AttributeError, match="removed"):
        dnp.float_  # noqa: B018


def test_every_name_that_dispatch_does_not_reach_has_a_case():
    dispatched = (numpy.ufunc, type(numpy.sum), type(numpy))
    own = {
        name
        for name in dir(dnp)
        if replacement_for(found := vars(numpy).get(name)) is not None and not isinstance(found, dispatched)
    }
    scalar_types = {
        name
        for name in own
        if isinstance(found := vars(numpy)[name], type) and issubclass(found, numpy.generic)
    }
    assert own - scalar_types - {"row_stack"} <= set(CASES)  # which only warns and calls vstack


@each_case
def test_value(case):
    got, expected = case(dnp, xp.asarray(X)), case(numpy, X.copy())
    assert_same(got, expected, ulps=64)


@each_case
def test_derivative(case):
    with xp.config(adopt=False):
        check_first_derivatives(lambda x: case(dnp, x), (X,), lambda x: case(numpy, x))


@each_case
def test_a_script_that_imports_numpy_itself_gets_the_same(case):
    script = lambda x: numpy.sum(abs(case(numpy, x)) ** 2)
    assert_allclose(xp.grad(script)(X), xp.grad(lambda x: xp.sum(abs(case(dnp, x)) ** 2))(X))


ERF, PARABOLA, SERIES = (
    numpy.vectorize(math.erf),
    numpy.poly1d([1, 0, 2]),
    numpy.polynomial.Chebyshev([0, 0, 1]),
)


def test_objects_that_were_made_before_the_transform():
    gradient = xp.grad(
        lambda x: (
            ERF(x)
            + PARABOLA(x)
            + SERIES(x)
            + SERIES.deriv()(x)
            + (PARABOLA * 2)(x)
            - (x * SERIES * SERIES)(1)
        )
    )(0.5)
    assert_allclose(gradient, 2 / math.sqrt(math.pi) * math.exp(-0.25) + 1 + 2 + 4 + 2 - 1)


@pytest.mark.parametrize("np", [dnp, numpy])
def test_a_leading_zero_keeps_its_derivative(np):
    with xp.config(adopt=False):
        assert_array_equal(
            xp.grad(lambda c: (np.poly1d(c) * np.poly1d([1, 0]))(2.0))(numpy.zeros(3)), [8, 4, 2]
        )


def test_new_arrays_are_on_the_default_device(path):
    x = xp.asarray(X)
    for name in ("array", "eye", "arange", "r_", "exp", "random.seed"):
        assert_same(CASES[name][0](dnp, x), CASES[name][0](numpy, X), ulps=8)
    assert dnp.linspace(0, 1).device == dnp.exp([1]).device == dnp.random.rand(1).device == x.device


def test_what_is_not_numeric_is_numpys_own():
    for made in (
        dnp.array(["a", "b"]),
        dnp.array([xp.asarray(1), "b"]),
        dnp.zeros(2, [("x", float)]),
        dnp.full(2, None),
        dnp.empty(2, object),
        dnp.arange("2020-01", "2020-03", dtype="M8[M]"),
        dnp.sort(["b", "a"]),
        dnp.where(xp.asarray([True]), "a", "b"),
        dnp.vectorize(str)(dnp.arange(2)),
        dnp.ones(2, dnp.longdouble),
    ):
        assert type(made) is numpy.ndarray
    assert dnp.asanyarray(masked := numpy.ma.array([1.0])) is masked


def test_copies_and_views_are_numpys():
    x = dnp.zeros((2, 3))
    assert dnp.asarray(x) is dnp.ascontiguousarray(x) is dnp.array(x, copy=False) is x
    dnp.array(x)[0], dnp.array(x, copy=None, ndmin=3)[0, 1] = 1, 2
    assert_array_equal(x, [[0] * 3, [2] * 3])
    for call in (lambda: dnp.array([1.0], copy=False), lambda: dnp.asarray(x.T, order="C", copy=False)):
        with pytest.raises(ValueError, match="copy"):
            call()


def test_a_list_of_scalars_is_one_node():
    tape = xp.explain(xp.grad(lambda x: dnp.array([[x] * 30] * 20).sum()), 1.0).tape
    assert len(tape) <= 3


@pytest.mark.parametrize(
    "name", ["bool_", "int8", "uint64", "intp", "float16", "float32", "double", "complex64"]
)
def test_scalar_types_are_dtypes_too(name):
    ours, original = getattr(dnp, name), getattr(numpy, name)
    assert numpy.dtype(ours) == ours == original and hash(ours) == hash(original)
    assert type(ours(1)) is original and isinstance(original(1), ours) and numpy.issubdtype(original, ours)
    assert xp.zeros(1, dtype=ours).dtype == ours(xp.asarray(1)).dtype == original


def test_a_subclass_derives_from_numpys_class():
    class Tagged(dnp.ndarray):
        pass

    assert Tagged.__bases__ == (numpy.ndarray,) and isinstance(X.view(Tagged), dnp.ndarray)


def test_replacements_look_like_the_originals():
    assert (dnp.add.nin, dnp.add.__name__, dnp.add) == (2, "add", numpy.add) and dnp.abs is dnp.absolute
    assert inspect.signature(dnp.mean) == inspect.signature(numpy.mean)
    for each in (dnp.mean, dnp.zeros, dnp.exp, dnp.linalg.norm, dnp.float32, dnp.random.normal):
        assert pickle.loads(pickle.dumps(each)) == each
    rng = dnp.random.default_rng(0)
    assert pickle.loads(pickle.dumps(rng)).random() == rng.random() and isinstance(
        rng, numpy.random.Generator
    )


def test_imports_are_lazy_and_of_every_form():
    program = """
import sys, dualarray
assert not {"dualarray.interop.lookup", "numpy.random", "numpy.polynomial"} & set(sys.modules)
import dualarray.numpy.linalg as la
from dualarray.numpy.polynomial.chebyshev import chebval
from dualarray.numpy import *
print(type(fft.fft(la.solve(eye(1), chebval([pi], [1])))).__name__)
"""
    assert python(program) == "DualArray"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: dnp.array([x, x[1:]]), "one shape"),
        (lambda x: dnp.r_["r", x], "matrix"),
        (lambda x: dnp.nditer(x, ["external_loop"]), "ndindex"),
        (lambda x: dnp.lib.stride_tricks.as_strided(x, (5,), (8,)), "within the array"),
        (lambda x: dnp.random.poisson(abs(x)), "poisson"),
        (lambda x: dnp.array([x[0], "a"]), "derivative"),
        (lambda x: dnp.ma.array(x), "derivative"),
        (lambda x: dnp.asarray_chkfinite(x * math.inf), "infs"),
    ],
)
def test_errors(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        xp.grad(call)(X)
