"""Empty and integer input, and errors."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError

import dualarray as xp
from dualarray import linalg
from tests.extensions import assert_close, results
from tests.linalg.cases import matrices

SQUARE = ["cholesky", "det", "eigh", "eigvalsh", "inv", "slogdet"]
ANY_SHAPE = ["diagonal", "matrix_norm", "pinv", "qr", "svd", "svdvals", "trace"]


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3), (3, 0), (2, 0, 3)], ids=str)
def test_empty(shape, path):
    a = np.zeros(shape, np.complex64)
    for name in ANY_SHAPE + (SQUARE + ["eig", "eigvals"] if shape[-1] == shape[-2] else []):
        function = getattr(linalg, name)
        for got, expected in zip(
            results(function(xp.asarray(a))), results(getattr(np.linalg, name)(a)), strict=True
        ):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype), name
            assert np.array_equal(got, expected), name

        def total(x, function=function):
            return sum(xp.sum(xp.real(each)) for each in results(function(x)))

        assert xp.grad(total)(xp.asarray(a)).shape == shape
        assert xp.jvp(total, (xp.asarray(a),), (xp.asarray(a),))[1] == 0


@pytest.mark.parametrize(("height", "width", "sides"), [(0, 0, 2), (2, 2, 0), (0, 2, 1), (2, 0, 1)])
def test_empty_systems(height, width, sides):
    a, b = np.eye(height, width), np.ones((height, sides))
    solution, residuals, rank, _ = linalg.lstsq(a, b)
    assert_close(solution, np.zeros((width, sides)))
    assert_close(residuals, b.sum(axis=0))
    assert rank == linalg.matrix_rank(a) == min(height, width)
    if height == width:
        assert_close(xp.grad(lambda a: xp.sum(linalg.solve(a, b)))(a), np.zeros(a.shape))


@pytest.mark.parametrize("name", SQUARE + ANY_SHAPE)
def test_integers(name, path):
    a = np.array([[4, 1], [1, 3]], np.int16)
    for got, expected in zip(
        results(getattr(linalg, name)(xp.asarray(a))), results(getattr(np.linalg, name)(a))
    ):
        assert_close(got, expected)


def test_a_cutoff_for_each_matrix(path):
    a, rtol = np.stack([np.diag([4.0, 2, 1])] * 3), np.array([0.1, 0.3, 0.6])
    assert_close(linalg.matrix_rank(xp.asarray(a), rtol=rtol), np.array([3, 2, 1]))
    assert_close(linalg.pinv(xp.asarray(a), rtol=rtol), np.linalg.pinv(a, rtol=rtol))


def test_results_do_not_share_memory_visibly():
    a = xp.asarray(matrices(3, 3))
    w, v = linalg.eigh(a)
    power, diagonal = linalg.matrix_power(a, 1), linalg.diagonal(a)
    for each in (w, power, diagonal):
        each[...] = 0
    assert_close(a, matrices(3, 3))
    assert_close(v, np.linalg.eigh(matrices(3, 3))[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (linalg.inv, "inv: Singular matrix"),
        (lambda a: linalg.solve(a, a), "solve: Singular matrix"),
        (lambda a: linalg.matrix_power(a, -1), "matrix_power: Singular matrix"),
        (lambda a: linalg.cholesky(-a), "cholesky: Matrix is not positive definite"),
        (lambda a: linalg.svd(a * np.nan), "svd: .* finite"),
        (lambda a: linalg.eig(a * np.nan), "eig: .* finite"),
    ],
)
def test_a_failure_is_raised_by_the_call(call, message, path):
    with pytest.raises(LinAlgError, match=message):
        call(xp.ones((2, 2, 2)) * 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.det(xp.ones(3)), LinAlgError, r"det: needs a matrix.*\(3,\)"),
        (lambda: linalg.eigh(xp.ones((2, 3))), LinAlgError, r"eigh: .*\(2, 3\)"),
        (lambda: linalg.inv(np.eye(2, dtype="float16")), TypeError, "inv: .*float16"),
        (lambda: linalg.solve(xp.eye(2), xp.ones(3)), ValueError, r"solve: .*received \(3,\)"),
        (lambda: linalg.solve(xp.eye(2), 1.0), ValueError, r"solve: .*received \(\)"),
        (lambda: linalg.solve(xp.ones((2, 1, 1)), xp.ones((3, 1, 1))), ValueError, "solve: .*broadcast"),
        (lambda: linalg.qr(xp.eye(2), mode="r"), ValueError, "qr: mode"),
        (lambda: linalg.matrix_norm(xp.eye(2), ord=3), ValueError, "matrix_norm: ord"),
        (lambda: linalg.vector_norm(xp.eye(2), ord="fro"), ValueError, "vector_norm: ord"),
        (lambda: linalg.vector_norm(xp.ones(0), ord=-xp.inf), ValueError, "vector_norm: .*no least"),
        (lambda: linalg.matrix_power(xp.eye(2), 0.5), TypeError, "matrix_power: n must be an integer"),
        (lambda: linalg.cross(xp.ones(2), xp.ones(2)), ValueError, "cross: .*length 3"),
        (lambda: linalg.cross(xp.eye(3), xp.ones(3), axis=0), ValueError, "cross: .*count from the end"),
        (lambda: linalg.outer(xp.eye(2), xp.ones(2)), ValueError, "outer: needs two vectors"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
