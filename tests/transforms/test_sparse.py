import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse

import dualarray as xp
from tests.checks import peak_bytes

PLACES = np.array([3, 0, 3, 11, 7])
MATRIX = np.arange(12.0).reshape(4, 3) % 3


def written(x):
    y = xp.zeros((3, 4))
    y[1:, ::2] = xp.reshape(x[:4], (2, 2)) ** 2
    y[[0, 0, 2], [1, 1, 3]] = x[4:7]
    y[0] += x[8]
    for i in range(3):
        y[i, 3] = y[i - 1, 2] * xp.sum(x[i:])
    return y


def diffused(x):
    for _ in range(5):
        x = x + 0.1 * xp.roll(x, 1) * xp.roll(x, -3) * x[::-1] + x[PLACES[np.arange(12) % 5]]
    return x


@xp.elementwise
def branching(x, y):
    return x * y if x > y else y


square = lambda x: xp.reshape(x, (3, 2, 2)) + 2 * np.eye(2)

FUNCTIONS = {
    "stencil": lambda x: x[:-2] - 2 * xp.sin(x[1:-1]) + x[2:] * x[1:-1],
    "broadcast": lambda x: xp.where(x[:3, None] > 0.5, x[:3, None] * x[6:], x[0]),
    "gather": lambda x: x[PLACES] * x[x > 0.5][:1],
    "writes": written,
    "many terms": diffused,
    "many pieces": lambda x: xp.stack([xp.sum(x[i % 6 :] ** i) for i in range(30)]),
    "reductions": lambda x: xp.max(square(x), axis=1) * xp.prod(square(x), axis=2) + xp.mean(x),
    "scatter": xp.grad(lambda x: xp.sum(x[PLACES] ** 3 * x[:5]) + xp.sum(x[1:] * x[:-1])),
    "matmul": lambda x: (MATRIX @ xp.reshape(x, (3, 4)) @ x[:4], square(x) @ square(x + x[::-1] + x[0])[0]),
    "lines": lambda x: xp.cumulative_prod(xp.sort(xp.cumulative_sum(square(x), axis=0), axis=1), axis=2),
    "complex": lambda x: xp.abs(xp.fft.fft(xp.fft.rfft(xp.reshape(x, (2, 6))) * (1 + 2j), axis=0) + 1j),
    "linalg": lambda x: (xp.linalg.solve(square(x), x[:2]), xp.linalg.eigh(square(x) + square(x).mT)[0]),
    "elementwise": lambda x: branching(x[1:], x[:-1]),
    "constant": lambda x: (xp.floor(x), 2.0, x[:0], x[2]),
}


def flat(f):
    def flattened(x):
        out = f(x)
        return xp.concat([xp.reshape(xp.asarray(y), (-1,)) for y in (out if type(out) is tuple else [out])])

    return flattened


@pytest.mark.parametrize("name", FUNCTIONS)
def test_against_the_dense_jacobian(name, path, rng):
    x = rng.random(12)
    with xp.config(device="cpu", fusion="off"):
        expected = xp.jacfwd(flat(FUNCTIONS[name]))(x)
    got = xp.sparse_jacobian(FUNCTIONS[name])(xp.asarray(x))
    assert type(got) is sparse.csr_array
    assert got.has_canonical_format
    assert_allclose(got.toarray(), expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[:-2] - 2 * x[1:-1] + xp.exp(x[2:]),
        lambda x: x[::-1] * xp.sum(x[:9]),
        lambda x: xp.sort(x),
        lambda x: xp.reshape(x, (-1, 4)) @ MATRIX,
        lambda x: xp.cumulative_sum(xp.reshape(x, (4, -1)), axis=0),
        lambda x: xp.linalg.inv(xp.reshape(x, (-1, 2, 2)) + 2 * np.eye(2)),
    ],
)
def test_memory_follows_the_entries(f, rng):
    x, v = rng.random((2, 40_000))
    assert_allclose(xp.sparse_jacobian(f)(x) @ v, xp.jvp(f, (x,), (v,))[1].ravel(), atol=1e-12)
    assert peak_bytes(lambda: xp.sparse_jacobian(f)(x)) < 200 * x.nbytes


def test_zero_wins_over_infinity():
    with np.errstate(all="ignore"):
        got = xp.sparse_jacobian(lambda x: xp.sum(xp.sqrt(x)) * np.array([0.0, 1.0]))(np.arange(5.0) ** 2)
    assert_allclose(got.toarray(), [np.zeros(5), [np.inf, 1 / 2, 1 / 4, 1 / 6, 1 / 8]])


def test_columns_follow_the_leaves_and_arguments():
    f = lambda p, t: {"b": p["w"] * t, "a": p["s"]}
    p = {"w": np.array([2, 3], np.float32), "s": np.float32(1)}
    by_t, by_p = xp.sparse_jacobian(f, (1, 0))(p, np.float32(5))
    assert (by_t.toarray().tolist(), by_t.dtype) == ([[0], [2], [3]], np.float32)
    assert by_p.toarray().tolist() == [[1, 0, 0], [0, 5, 0], [0, 0, 5]]


def test_scipy_takes_it():
    def rate(t, u):
        du = -(u**3)
        du[1:] += u[:-1] - u[1:]
        return du

    start = np.linspace(1, 2, 30)
    ends = [
        integrate.solve_ivp(rate, (0, 1), start, "Radau", jac=jac, rtol=1e-8, atol=1e-8).y[:, -1]
        for jac in (xp.sparse_jacobian(rate, 1), None)
    ]
    assert_allclose(*ends, rtol=1e-6)
    residual = lambda u: rate(0, u) - rate(0, start)
    assert_allclose(
        optimize.least_squares(residual, np.ones(30), xp.sparse_jacobian(residual)).x, start, 1e-6
    )


def test_complex_numbers_are_refused():
    with pytest.raises(TypeError, match="needs real arguments"):
        xp.sparse_jacobian(xp.abs)(np.ones(2, complex))
    with pytest.raises(TypeError, match="needs real results"):
        xp.sparse_jacobian(lambda x: x * 1j)(np.ones(2))
