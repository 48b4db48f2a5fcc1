"""NumPy's own linear algebra functions, called on DualArrays."""

import numpy as np
import pytest

import dualarray as xp
from tests.extensions import assert_close, check_numpy_call
from tests.linalg.cases import matrices

la = np.linalg
SQUARE, TALL, STACK = matrices(3, 3), matrices(4, 3), matrices(2, 3, 4)

CALLS = [
    *(
        (getattr(la, name), SQUARE)
        for name in ("cholesky", "det", "slogdet", "inv", "eig", "eigvals", "eigh")
    ),
    *((getattr(la, name), TALL) for name in ("qr", "svd", "svdvals", "pinv", "cond", "trace", "diagonal")),
    *((getattr(la, name), STACK) for name in ("norm", "matrix_norm", "vector_norm", "matrix_transpose")),
    (lambda a: la.eig(a - a.T + np.eye(3) * a), SQUARE * [1, 20, 1] - np.diag([0, 68, 0])),
    (lambda a: la.eigh(a, UPLO="U"), SQUARE),
    (lambda a: la.eigvalsh(a, "u"), matrices(3, 3, kind=complex)),
    (lambda a: la.qr(a, "r"), TALL),
    (lambda a: la.svd(a, False), STACK),
    (lambda a: la.svd(a, compute_uv=False, hermitian=True), SQUARE),
    (lambda a: la.solve(a, np.ones(3)), SQUARE),
    (lambda b: la.solve(SQUARE, b), SQUARE[0]),
    (lambda a: la.matrix_power(a, -2), SQUARE),
    (lambda a: la.pinv(a, 0.55), TALL),
    (lambda a: la.pinv(a, hermitian=True, rtol=None), SQUARE),
    (lambda a: la.lstsq(a, np.arange(4.0), rcond=None), TALL),
    (lambda a: la.lstsq(a.T, np.eye(3), rcond=-1), TALL),
    (lambda a: la.tensorinv(a.reshape(2, 2, 4)), matrices(4, 4)),
    (lambda a: la.tensorsolve(a.reshape(2, 2, 4), np.arange(4.0), axes=(0, 1)), matrices(4, 4)),
    (lambda a: la.norm(a, axis=1, keepdims=True), STACK),
    (lambda a: la.norm(a, 1, (2, 0), True), STACK),
    (lambda a: la.norm(a, "nuc"), TALL),
    (lambda a: la.norm(a[0], 3), TALL),
    (lambda a: la.norm(a[0, 0]), TALL),
    (lambda a: la.cond(a, -2), TALL),
    (lambda a: la.cond(a, "fro"), SQUARE),
    (lambda a: la.multi_dot([a[:, 0], a, SQUARE, a.T, a[:, 1]]), TALL),
    (lambda a: la.multi_dot([a, SQUARE, a[0]]), TALL),
    (lambda a: la.outer(a[0], a[1]) + la.cross(a[0], a[1]) + la.vecdot(a, a) + la.matmul(a, a), SQUARE),
    (lambda a: la.tensordot(a, a, axes=1), SQUARE),
    (lambda a: np.trace(a, 1) + a.trace(), STACK),
    (lambda a: np.diagonal(a, -1, 2, 0), STACK),
    (lambda a: np.cross(a, np.ones(3), axisa=1, axisc=0), STACK),
    (lambda a: np.cross(SQUARE, a, axis=0), SQUARE.T),
]


@pytest.mark.parametrize(("call", "x"), CALLS)
def test_value_and_derivative(call, x):
    check_numpy_call(call, x)


def test_rank():
    a = np.diag([4.0, 2, 0])
    for call in (la.matrix_rank, lambda a: la.matrix_rank(a, 3), lambda a: la.matrix_rank(a, rtol=0.6)):
        assert call(xp.dual(a, a[None])) == call(a)
    assert la.matrix_rank(xp.asarray(a[0])) == 1


def test_the_condition_of_a_singular_matrix_is_infinite():
    for order in (None, 1):
        assert la.cond(xp.zeros((2, 2)), order) == np.inf


def test_cross_in_the_plane():
    assert_close(np.cross(xp.asarray([1.0, 2]), xp.asarray([3.0, 5])), -1.0)
    assert_close(np.cross(xp.asarray([1.0, 2]), np.array([3.0, 5, 1])), [2.0, -1, -1])
