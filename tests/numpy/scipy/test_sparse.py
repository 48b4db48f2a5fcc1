"""Sparse matrices, constant or with derivatives in their entries, against SciPy and finite differences."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import check_second_derivatives
from tests.numpy.scipy.calls import check_call, since, sp
from tests.numpy.scipy.cases import dominant
from tests.ops.cases import between, complex_, real

S, L = sp.sparse, sp.sparse.linalg
DENSE = np.triu(dominant(4), -1)
A, V, B, K = scipy.sparse.csc_matrix(DENSE), real(4), real(4, 2, seed=1), between(1, 2, 4)
ROWS, COLUMNS = [0, 1, 2, 3, 0, 0], [0, 1, 2, 3, 2, 2]


def stiffness(k):
    return S.diags([-k[1:], 3 * k, -0.5], [-1, 0, 1], format="csc")


def assembled(k):
    matrix = S.lil_matrix((5, 5))
    matrix[0, 0] = matrix[4, 1] = 3
    for i in range(4):
        matrix[np.ix_([i, i + 1], [i, i + 1])] += k[i] * np.array([[1.0, -1], [-1, 1]])
    before = matrix.tocsr()
    matrix[2, -2] += k[0] * k[1]
    matrix[4, :] = 0
    matrix[4, 4] = 1
    matrix[1:3, 0] = k[:2]
    alias = matrix
    alias += S.diags(k, 1)
    alias *= 2
    free = np.arange(1, 5)
    return before.toarray(), matrix.toarray(), L.spsolve(matrix[np.ix_(free, free)].tocsr(), V)


CALLS = {
    "products": (lambda v, b: (A @ v, A * v, A.T.dot(b), v @ A, b.T * A, A.tolil() @ v), V, B),
    "arrays": (lambda s: ((s * scipy.sparse.csr_array(A)).toarray(), (A / s - s * A) @ V), np.array(2.0)),
    "dense sums": (lambda k: (stiffness(k) + DENSE, DENSE - stiffness(k), V @ stiffness(k)), K),
    "coordinates": (lambda d: S.csr_matrix((d, (ROWS, COLUMNS)), shape=(4, 5)).toarray(), real(6)),
    "compressed": (lambda d: S.csc_array((d, [0, 2, 1, 1], [0, 2, 2, 4])).T @ V[:3], V),
    "from dense": (lambda b: S.coo_array(b).sum(axis=0), B),
    "diagonals": (lambda k: (S.diags(k, 1).toarray(), S.spdiags([k, k * k], [-1, 2], 4, 4).toarray()), K),
    "chain": (lambda k: (A.T @ S.diags(k) @ A - A + stiffness(k) * stiffness(k)).toarray(), K),
    "parts": (
        lambda k: (stiffness(k)[1:, :][:, [2, 0]].toarray(), stiffness(k)[1, 0], stiffness(k).diagonal()),
        K,
    ),
    "mesh": (lambda k: stiffness(k)[np.ix_([3, 2], [2, 2, 1])].multiply(K[:3]).toarray(), K),
    "kron": (lambda k: (S.kron(np.eye(2), stiffness(k)) + S.kron(S.diags(k[:2]), A)).toarray(), K),
    "spsolve": (
        lambda k, v: (L.spsolve(A, v), L.spsolve(stiffness(k) + A, v), L.spsolve(stiffness(k), B)),
        K,
        V,
    ),
    "splu": (lambda k, v: (L.splu(A).solve(v), L.splu(stiffness(k)).solve(v, "T"), L.factorized(A)(v)), K, V),
    "complex": (lambda k, v: L.splu(stiffness(k * (1 + 1j))).solve(v, "H"), K, complex_(4)),
}


@pytest.mark.parametrize("name", CALLS)
def test_call(name):
    function, *args = CALLS[name]
    check_call(function, args)


@pytest.mark.skipif(
    not since("1.17"), reason="older sparse arrays never leave a product to the right operand"
)
def test_a_factor_to_the_right_of_a_sparse_array():
    check_call(lambda s: (scipy.sparse.csr_array(A) * s).toarray(), (np.array(2.0),))


def test_second_derivatives():
    check_second_derivatives(lambda k: L.spsolve(S.diags(k) + A, V), (K,))


def test_a_matrix_that_changes_between_products_is_read_anew():
    def loss(v):
        matrix = A.copy()
        first = matrix @ v
        matrix.data *= 2
        return (first + matrix @ v).sum()

    assert_allclose(xp.grad(loss)(V), 3 * DENSE.sum(axis=0))


def test_a_matrix_is_assembled_entry_by_entry():
    with xp.config(adopt=True):
        xp.check_grads(assembled, (K,))


def test_the_steps_of_a_loop_share_one_factorization(monkeypatch):
    calls, splu = [], scipy.sparse.linalg.splu
    monkeypatch.setattr(scipy.sparse.linalg, "splu", lambda matrix: calls.append(1) or splu(matrix))
    matrix = A.copy()
    xp.grad(lambda v: L.spsolve(matrix, L.spsolve(matrix, v)).sum())(V)
    assert len(calls) == 1


def test_a_factor_without_a_derivative_leaves_the_matrix_to_scipy():
    assert all(
        scipy.sparse.issparse(each)
        for each in (xp.asarray(2.0) * A, A / xp.asarray(2.0), S.diags(xp.ones(3)))
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda k: L.lsqr(stiffness(k), V)[0].sum(),
        lambda k: stiffness(k).argmax(),
        lambda k: A.multiply(k).toarray().sum(),
    ],
)
def test_what_has_no_derivative_is_refused(function):
    with pytest.raises(xp.DerivativeError, match=r"test_sparse.py:\d+"):
        xp.grad(function)(K)
