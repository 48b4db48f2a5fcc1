"""Sparse matrices that are edited, whether they carry derivatives already or are SciPy's until then."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve

import dualarray as xp
from tests.numpy.adoption.checks import POINT, assert_right

DENSE = np.array([[4.0, -1, 0], [-2, 5, 1], [0, 3, 6]])
WEIGHTS = np.cos(np.arange(9.0)).reshape(3, 3)
FORMATS = [f"{kind}_{form}" for kind in ("csr", "csc", "coo", "lil", "dok") for form in ("matrix", "array")]


def entries(m, x):
    m[0, 0], m[1, 2] = x[0], x[1] * m[1, 1]
    m[2, 1] += x[2]


def row(m, x):
    m[1, :] = 0
    m[1, 1] = x[0] * x[1]


def block(m, x):
    m[np.ix_([0, 1], [0, 1])] += np.outer(x[:2], x[1:])


def diagonal(m, x):
    m.setdiag(x * m.diagonal() + 1)
    m.setdiag(x[0], 1)


def scaled(m, x):
    m *= x[0]


def data_in_place(m, x):
    m.data *= np.resize(x, m.nnz)


def data_elements(m, x):
    m.data[1:3] = x[:2] * x[2]
    m.eliminate_zeros()


def data_replaced(m, x):
    m.data = np.sin(m.data * x[0]) + np.arange(m.nnz) * x[1]


def applies(edit, kind):
    if edit in (data_in_place, data_elements, data_replaced):
        return kind[:3] in ("csr", "csc", "coo")
    return edit is scaled or kind[:3] in ("csr", "lil") or (edit is entries and kind[:3] == "dok")


EDITS = (entries, row, block, diagonal, scaled, data_in_place, data_elements, data_replaced)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("active", [False, True])
@pytest.mark.parametrize(("edit", "kind"), [(edit, x) for edit in EDITS for x in FORMATS if applies(edit, x)])
def test_an_edit_is_differentiated(edit, kind, active):
    def f(x):
        m = getattr(sparse, kind)(sparse.csr_array(DENSE) * (x[2] if active else 1.0))
        edit(m, x)
        return np.sum(m.toarray() * WEIGHTS) + spsolve(m.tocsr(), np.ones(3))[0]

    assert_right(f)


@pytest.mark.parametrize("kind", FORMATS)
def test_multiply_takes_a_derivative(kind):
    m = getattr(sparse, kind)(DENSE)
    assert_right(lambda x: np.sum((m.multiply(x[0]) + m.multiply(np.outer(x, x))).toarray() * WEIGHTS))


def test_an_older_matrix_is_scipys_again_with_the_values_that_were_written():
    m = sparse.csr_array(DENSE)

    def f(x):
        m.data[:3] = x
        return (m @ np.ones(3)) @ WEIGHTS[0]

    assert_allclose(xp.grad(f)(np.array(POINT)), WEIGHTS[0, [0, 0, 1]])
    assert type(m) is sparse.csr_array and type(m.data) is np.ndarray and "data" not in vars(sparse.csr_array)
    assert_allclose(m.data[:3], POINT)


@pytest.mark.parametrize(
    "read",
    [
        lambda m: m.data @ np.cos(m.indices + m.indptr[1]),
        lambda m: m.tocsc().data @ np.cos(m.tocsc().indices),
        lambda m: m.tocoo().data @ np.cos(m.tocoo().row - 2 * m.tocoo().col),
        lambda m: m.diagonal(1).sum() * m.trace() + m[[0, 2], [1, 1]].sum(),
        lambda m: (m.multiply(m.T) + abs(m).power(1.5))[1:, :2].sum(),
        lambda m: (
            (sparse.bmat([[m, None], [sparse.eye(3), sparse.tril(m)]]) @ np.arange(6.0)) @ np.arange(6.0)
        ),
        lambda m: sparse.hstack([m, sparse.block_diag([m[:2, :2], [[2.0]]])]).sum(axis=1).max(),
        lambda m: m.sum() * (sparse.issparse(m) + isinstance(m, sparse.csr_array) + (m.format == "csr")),
    ],
)
def test_what_is_read_from_a_matrix_with_derivatives(read):
    assert_right(lambda x: read(sparse.csr_array((np.resize(x, 7) * DENSE[DENSE != 0], np.nonzero(DENSE)))))
