import dataclasses
import functools
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.checks import LARGE, assert_same, check_first_derivatives, check_second_derivatives


def square(x):
    return xp.sum(x * x)


@pytest.mark.parametrize("partials", ["auto", "store", "recompute"])
@pytest.mark.parametrize("rows", [3, 1001])
def test_the_opening_example(partials, rows, rng):
    w, x = rng.standard_normal(130), rng.standard_normal((rows, 130))
    loss = lambda w, x: np.sum(np.where(x > 0, np.tanh(w * x), 0.1 * w * x))
    value, dw = xp.value_and_grad(loss, partials=partials)(w, x)
    assert_allclose(value, loss(w, x), rtol=1e-12)
    assert_allclose(dw, np.sum(np.where(x > 0, x / np.cosh(w * x) ** 2, 0.1 * x), axis=0), rtol=1e-11)


@pytest.mark.parametrize(
    ("x", "value_type", "gradient_type"),
    [
        (3.0, float, float),
        (np.float32(3), np.float32, np.float32),
        (np.array(3.0), np.float64, np.ndarray),
        (np.full(LARGE, 3, np.float32), np.float32, np.ndarray),
        (xp.asarray([3.0]), xp.DualArray, xp.DualArray),
    ],
    ids=lambda each: type(each).__name__,
)
def test_results_mirror_the_arguments(x, value_type, gradient_type):
    value, gradient = xp.value_and_grad(square)(x)
    assert (type(value), type(gradient)) == (value_type, gradient_type)
    assert_same(gradient, 2 * np.asarray(x))


def test_gradients_are_writable_and_their_own():
    for size in (3, LARGE):
        a, b = xp.grad(lambda a, b: xp.sum(a + b), (0, 1))(np.ones(size), np.ones(size))
        a += 1
        assert (a[0], b[0], a.flags.c_contiguous) == (2, 1, True)


def test_python_numbers_stay_weak():
    seen = []

    def f(rate, x):
        seen.extend([(rate * x).dtype, ((1 - rate**2) * x).dtype, (np.exp(rate) * x).dtype])
        return xp.sum(rate * x)

    assert xp.grad(f)(0.5, np.ones(4, np.float32)) == 4.0
    assert seen == [np.float32, np.float32, np.float64]


Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: np.ndarray
    bias: float

    def __post_init__(self):
        assert self.bias > 0


def test_containers():
    params = {"z": [Layer(np.ones(2), 2.0), None], "a": Pair(np.float32(3), OrderedDict(b=1.0))}
    loss = lambda p: xp.sum(p["z"][0].weight) * -p["z"][0].bias + p["a"].left ** 2
    gradient = xp.grad(loss)(params)
    assert list(gradient) == ["z", "a"]
    assert gradient["a"] == Pair(6, OrderedDict(b=0))
    layer, nothing = gradient["z"]
    assert (type(layer), layer.weight.tolist(), layer.bias, nothing) == (Layer, [-2, -2], -2, None)


def test_argnums_keywords_and_aux():
    def f(a, label, b, *, power):
        return a**power * b, {"label": label, "twice": 2 * a}

    assert xp.grad(f, (-1, 0), has_aux=True)(2.0, "x", 5.0, power=3) == ((8, 60), {"label": "x", "twice": 4})
    assert xp.value_and_grad(f, 2, has_aux=True)(2.0, "x", 5.0, power=3) == (
        (40, {"label": "x", "twice": 4}),
        8,
    )
    assert xp.grad(functools.partial(f, power=1), [0], has_aux=True)(2.0, "x", 5.0)[0] == (5,)


def test_other_arguments_reach_the_function_as_they_are():
    log, names = [], np.array(["a"])
    xp.grad(lambda x, log, names: log.append(names) or x)(1.0, log, names)
    assert log[0] is names


def test_a_result_that_ignores_the_argument_has_gradient_zero():
    value, gradient = xp.value_and_grad(lambda x: 1e10)(np.ones(2, np.float32))
    assert value == 1e10
    assert_same(gradient, np.zeros(2, np.float32))


@pytest.mark.parametrize("array", [np.array, xp.asarray])
@pytest.mark.parametrize("size", [3, LARGE])
def test_writes_to_arguments_stay_inside(array, size):
    def f(x, scratch):
        x[0] = 0
        scratch += x
        return square(scratch)

    x, scratch = array(np.ones(size)), array(np.ones(size))
    assert_array_equal(xp.grad(f)(x, scratch)[:2], [0, 4])
    assert_array_equal(x, 1)
    assert_array_equal(scratch, 1)


def test_a_view_taken_before_its_base_became_active(path):
    def f(x):
        base = xp.zeros(4)
        tail = base[2:]
        base[1:3] = x
        return square(tail)

    assert_array_equal(xp.grad(f)(xp.asarray([3.0, 5.0])), [0, 10])


def test_an_array_that_outlives_its_transform_is_a_constant():
    kept = []
    xp.grad(lambda x: kept.append(x * 2) or x)(3.0)
    assert float(kept[0]) == 6
    assert xp.grad(lambda x: x * kept[0])(1.0) == 6


def test_an_exception_leaves_the_library_usable():
    with pytest.raises(ZeroDivisionError):
        xp.grad(lambda x: xp.grad(lambda y: 1 // 0)(x))(np.ones(LARGE))
    assert xp.grad(square)(3.0) == 6


def test_nesting():
    assert xp.grad(xp.grad(xp.grad(xp.tanh)))(0.0) == -2
    assert xp.grad(lambda x: x * xp.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert xp.grad(lambda x: xp.grad(lambda y: x * y * y)(3.0))(2.0) == 6
    assert xp.grad(lambda x: xp.value_and_grad(lambda y: (y, x * x), has_aux=True)(1.0)[0][1])(2.0) == 4


def test_stop_gradient():
    assert xp.grad(lambda x: x * xp.stop_gradient({"x": x})["x"])(3.0) == 3
    assert xp.grad(lambda x: x * float(xp.stop_gradient(x)))(3.0) == 3


@pytest.mark.parametrize("partials", ["auto", "store", "recompute"])
def test_a_pullback_can_be_called_again_after_its_inputs_change(partials, rng):
    x, cotangent = rng.standard_normal((2, LARGE))
    slope = np.cos(x)
    (out, first), pullback, aux = xp.vjp(
        lambda x: ((np.sin(x), x[:1]), "aux"), x, has_aux=True, partials=partials
    )
    assert_allclose(out, np.sin(x), rtol=1e-14)
    x[:] = out[:] = np.nan
    for k in range(5):
        (got,) = pullback((k * cotangent, np.zeros_like(first)))
        assert_allclose(got, k * cotangent * slope, rtol=1e-14)
    assert aux == "aux"


def test_zero_wins_in_a_matrix_product(path):
    a = np.array([[1.0, 2.0], [np.inf, np.nan], [3.0, -np.inf]])
    gradient = lambda rows: xp.grad(lambda w: xp.sum((a @ w)[rows]))(xp.ones(2))
    with np.errstate(invalid="ignore"):
        assert_array_equal(gradient([0]), [1, 2])
        assert_array_equal(gradient([0, 2]), [4, -np.inf])
        assert_array_equal(gradient([0, 1]), [np.inf, np.nan])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.grad(square)("3"), TypeError, r"grad: argument 0 is of type str.*float\(x\)"),
        (
            lambda: xp.grad(square)({"n": np.ones(2, bool)}),
            TypeError,
            r"argument 0\['n'\] is an array of bool",
        ),
        (
            lambda: xp.grad(xp.sin)(np.ones(2)),
            TypeError,
            r"scalar, but returned an array of shape \(2,\).*sum",
        ),
        (lambda: xp.grad(lambda x: x * 1j)(1.0), TypeError, "real number, but returned complex128"),
        (lambda: xp.grad(lambda x: (x, x))(1.0), TypeError, "has_aux=True"),
        (lambda: xp.grad(lambda x: None)(1.0), TypeError, "must return one real number"),
        (lambda: xp.grad(lambda x: "x")(1.0), TypeError, "received str"),
        (lambda: xp.grad(square, has_aux=True)(1.0), TypeError, "must return a pair"),
        (lambda: xp.grad(square, 1)(1.0), TypeError, "argnums"),
        (lambda: xp.grad(square, "x"), TypeError, "argnums"),
        (lambda: xp.grad(1.0), TypeError, "needs a function"),
        (lambda: xp.grad(square, partials="keep"), ValueError, "'auto', 'store' or 'recompute'"),
        (lambda: xp.grad(square, device="gpu0")(1.0), ValueError, "'cpu', 'cuda'"),
        (lambda: xp.grad(square, device="cuda:99")(1.0), xp.DeviceError, "cuda"),
        (lambda: xp.vjp(xp.sin, np.ones(2))[1](1.0), ValueError, r"cotangent must have shape \(2,\)"),
        (lambda: xp.vjp(xp.sin, 1.0)[1]((1.0,)), TypeError, "containers of the result"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_thin_products_in_a_loop_are_summed_as_one(path, rng):
    def f(w, xs):
        h = xs[0]
        for x in xs:
            h = xp.tanh(h @ w + x)
        for x in xs[:5]:
            h = xp.sin(w @ h.T).T + x * w[0]
        return xp.sum(h * h) + xp.sum(w)

    w, xs = rng.standard_normal((9, 9)) / 3, rng.standard_normal((6, 2, 9))
    check_first_derivatives(f, (w, xs))
    if path == "eager":
        check_second_derivatives(f, (w, xs))


def test_a_recurrence_takes_one_product_for_its_matrix(fused):
    def f(w, h):
        for _ in range(10):
            h = xp.tanh(h @ w)
        return xp.sum(h)

    (evaluation,) = xp.explain(xp.grad(f), np.ones((40, 40)), np.ones((2, 40))).evaluations
    assert evaluation.calls.count("matmul") == 10 + 9 + 1
