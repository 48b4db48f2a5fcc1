import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from dualarray.transforms import jacobians
from tests.checks import assert_same, peak_bytes

MODES = [xp.jacfwd, xp.jacrev, xp.jacobian]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("budget", [1, 13, 30, 1000])
def test_containers_in_chunks_of_any_size(mode, budget, monkeypatch, rng):
    monkeypatch.setattr(jacobians, "_BUDGET", budget)
    w, x = rng.random((2, 3)), rng.random(3)

    def f(p, offset, x):
        x *= p["s"]
        return {"y": xp.sum(p["w"] * x, axis=1) + offset, "both": (x[:, None] * x, 3)}, "aux"

    out, aux = mode(f, (2, 0), has_aux=True)({"w": w, "s": 2.0, "none": np.ones(0)}, 1, x)
    assert aux == "aux"
    by_x, by_p = out["y"]
    assert_allclose(by_x, 2 * w)
    assert_allclose(by_p["w"], np.eye(2)[:, :, None] * 2 * x)
    assert_allclose(by_p["s"], w @ x)
    assert by_p["none"].shape == (2, 0)
    outer = 4 * np.eye(3)[:, None, :] * x[:, None]
    assert_allclose(out["both"][0][0], outer + outer.transpose(1, 0, 2))
    assert_same(out["both"][1][1]["w"], np.zeros((2, 3)))


@pytest.mark.parametrize("mode", MODES)
def test_results_mirror_the_arguments(mode):
    assert type(mode(xp.sin)(0.0)) is float
    assert_same(mode(lambda t: t * np.arange(2.0))(1.0), [0.0, 1.0])
    assert_same(mode(xp.sin)(np.zeros(2, np.float32)), np.eye(2, dtype=np.float32))
    assert isinstance(mode(xp.sin)(xp.zeros(2)), xp.DualArray)
    assert mode(xp.sin)(np.zeros(0)).shape == (0, 0)


@pytest.mark.parametrize("mode", [xp.jacfwd, xp.jacrev])
def test_memory_is_bounded_when_the_function_is_wide_inside(mode, rng):
    x, grid = rng.random(40), rng.random((20_000, 1))
    f = lambda x: xp.sum(xp.cumulative_sum(xp.sin(grid * x), axis=1), axis=0)
    assert_allclose(mode(f)(x), np.tril(np.ones((40, 40))) * np.sum(grid * np.cos(grid * x), axis=0))
    assert peak_bytes(lambda: mode(f)(x)) < 40 * 20_000 * 40 * 8 / 2


def test_jacobian_picks_the_cheaper_mode():
    def run(inputs, outputs):
        modes = []

        def f(x):
            modes.append("forward" if "partials" in repr(x) else "reverse")
            return xp.sum(x) * np.ones(outputs)

        assert_same(xp.jacobian(f)(np.ones(inputs)), np.ones((outputs, inputs)))
        return modes[-1]

    assert (run(2, 50), run(50, 2)) == ("forward", "reverse")


def test_complex_conventions():
    z = np.array([1 + 2j, 3 - 1j])
    for mode in MODES:
        assert_allclose(mode(lambda z: z**3, holomorphic=True)(z), np.diag(3 * z**2))
    assert_allclose(xp.hessian(lambda z: xp.sum(z**3), holomorphic=True)(z), np.diag(6 * z))
    for mode in (xp.jacrev, xp.jacobian):
        assert_allclose(mode(lambda z: xp.abs(z) ** 2)(z), np.diag(2 * z))
    for mode in (xp.jacfwd, xp.jacobian):
        assert_allclose(mode(lambda x: x * z)(np.ones(2)), np.diag(z))


def test_second_derivatives_of_several_arguments():
    f = lambda x, t: xp.sum(x**2) * t**3
    x = np.array([1.0, 2.0])
    (xx, xt), (tx, tt) = xp.hessian(f, (0, 1))(x, 2.0)
    assert (xx.tolist(), xt.tolist(), tx.tolist(), tt) == ([[16, 0], [0, 16]], [24, 48], [24, 48], 60)
    along_x, along_t = xp.hvp(f, (x, 2.0), (np.array([1.0, 0.0]), 1.0))
    assert (along_x.tolist(), along_t) == ([40, 48], 84)


def test_hvp_of_a_broadcast_is_one_kernel(fused):
    product = lambda x, v: xp.hvp(lambda x: xp.sum(xp.tanh(x) * x), (x,), (v,))
    assert len(xp.explain(product, np.ones(9), np.ones(9)).kernels) == 1


def test_a_function_that_changes_between_chunks(monkeypatch):
    monkeypatch.setattr(jacobians, "_BUDGET", 1)
    lengths = iter([1, 2])
    with pytest.raises(ValueError, match="make it repeatable"):
        xp.jacfwd(lambda x: x[: next(lengths)])(np.ones(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xp.jacfwd(xp.sin)(1j), "jacfwd: needs real arguments"),
        (lambda: xp.jacrev(lambda x: x * 1j)(1.0), "jacrev: needs real results"),
        (lambda: xp.jacrev(xp.abs, holomorphic=True)(1j), "needs complex results"),
        (lambda: xp.hessian(xp.sin)({"n": "a"}), r"hessian: argument 0\['n'\] is of type str"),
        (lambda: xp.jacobian(xp.sin, 1)(1.0), "argnums"),
        (lambda: xp.hvp(xp.sin, 1.0, 1.0), r"hvp\(f, \(x,\), \(dx,\)\)"),
        (lambda: xp.hvp(xp.sin, (np.ones(2),), (np.ones(2),)), "hvp: the function must return a scalar"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(TypeError, match=message):
        call()
