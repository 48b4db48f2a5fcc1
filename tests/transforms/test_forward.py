import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from tests.checks import LARGE, assert_same


def test_partials_broadcast_behind_the_direction_axis(path, rng):
    # Every length is k, so that a direction axis in the wrong place would still broadcast.
    x, dx, other = rng.random(3), rng.random((3, 3)), rng.random((3, 3, 3))
    y = xp.dual(x, dx) * other + other
    assert_allclose(y.primal, x * other + other)
    assert_allclose(y.partials, dx[:, None, None, :] * other)
    assert_allclose((xp.dual(x, dx) + other).partials, np.broadcast_to(dx[:, None, None, :], (3, 3, 3, 3)))


def test_an_array_without_partials():
    x = xp.asarray([1.0])
    assert x.partials is None
    assert_same(x.primal, [1.0])
    assert (xp.dual(x, [x]) > 0).partials is None
    assert_same(xp.floor(xp.dual(x, [x])).partials, [[0.0]])


def test_partials_take_the_dtype_of_the_value():
    y = xp.dual(np.ones(2, np.float32), np.eye(2, dtype=int)) * 2
    assert_same(y.partials, 2 * np.eye(2, dtype=np.float32))
    assert_same((y * np.ones(2)).partials, 2 * np.eye(2))


@pytest.mark.parametrize("k", [1, 2, 3, 8, 50])
@pytest.mark.parametrize("shape", [(LARGE,), (300, 130)])
@pytest.mark.parametrize("finish", [lambda y: y, np.sum], ids=["map", "sum"])
def test_one_kernel_gives_the_value_and_all_partials(k, shape, finish, rng):
    x, dx, w = rng.random(shape), rng.random((k, *shape)), rng.random(shape[-1])

    def f(x, dx, w):
        y = finish(np.tanh(w * xp.dual(x, dx)) + 1)
        return y.primal, y.partials

    assert len(xp.explain(f, x, dx, w).kernels) == 1
    primal, partials = f(x, dx, w)
    assert_allclose(primal, finish(np.tanh(w * x) + 1))
    assert_allclose(partials, [finish(each * w / np.cosh(w * x) ** 2) for each in dx])


def test_writes_keep_partials(path):
    y = xp.zeros(3)
    y[1:] = xp.dual([1.0, 2.0], np.eye(2))
    y[2] = y[2] * y[1]
    assert_array_equal(y.partials, [[0, 1, 2], [0, 0, 1]])


def test_jvp_over_containers():
    f = lambda p, x: ({"y": p["w"] * x, "one": 1.0, "view": x[1:]}, "aux")
    out, tangent, aux = xp.jvp(f, ({"w": 2.0}, np.ones(2)), ({"w": 1}, np.array([0.0, 10.0])), has_aux=True)
    assert (out["y"].tolist(), out["one"], aux) == ([2, 2], 1, "aux")
    assert (tangent["y"].tolist(), tangent["one"], tangent["view"].tolist()) == ([1, 21], 0, [10])
    assert xp.jvp(xp.sin, (0.0,), (2.0,)) == (0.0, 2.0)


def test_nested_perturbations_stay_apart():
    slope = lambda f, x: xp.jvp(f, (x,), (1.0,))[1]
    assert slope(lambda x: x * slope(lambda y: x + y, 1.0), 1.0) == 1
    assert slope(lambda x: slope(lambda y: x * y**3, x), 2.0) == 36


def test_grad_of_a_dual_array_gives_hessian_products(path):
    gradient = xp.grad(lambda x: xp.sum(x**3))(xp.dual([1.0, 2.0], np.eye(2)))
    assert_allclose(gradient.primal, [3, 12])
    assert_allclose(gradient.partials, [[6, 0], [0, 12]])


def test_grad_differentiates_partials_made_inside_it(path):
    f = lambda x: xp.sum((xp.dual(x, [[1.0, 1.0]]) ** 3 * x).partials)
    assert_allclose(xp.grad(f)(xp.asarray([1.0, 2.0])), [9, 36])


OUTSIDE = xp.dual(1.0, [1.0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.dual([1.0, 2.0], [1.0, 0.0]), ValueError, r"partials\[None\]"),
        (lambda: xp.dual([1, 2], [[1, 0]]), TypeError, "int64 has no derivatives"),
        (lambda: xp.dual(1.0, [1j]), TypeError, "complex"),
        (
            lambda: xp.dual(1.0, [1.0, 2.0]) + OUTSIDE,
            ValueError,
            r"add: .* different numbers of partials, \[1, 2\]",
        ),
        (lambda: xp.dual(OUTSIDE, [1.0]), xp.DerivativeError, "partials already"),
        (
            lambda: xp.grad(lambda x: xp.dual(x, [1.0]) * OUTSIDE)(1.0),
            xp.DerivativeError,
            "outside the running",
        ),
        (
            lambda: xp.grad(lambda x: (x * OUTSIDE).partials[0])(1.0),
            xp.DerivativeError,
            "outside the running",
        ),
        (lambda: np.asarray(OUTSIDE), xp.DerivativeError, r"x\.primal"),
        (lambda: xp.jvp(xp.sin, 1.0, 1.0), TypeError, r"jvp\(f, \(x,\), \(dx,\)\)"),
        (lambda: xp.jvp(xp.sin, (np.ones(2),), (1.0,)), ValueError, r"tangents\[0\] must have shape \(2,\)"),
        (lambda: xp.jvp(xp.add, (1.0, 1.0), (1.0,)), TypeError, "containers of the primals"),
        (lambda: xp.jvp(xp.sin, ("a",), (1,)), TypeError, r"primals\[0\] is of type str"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
