import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import dualarray as xp
from tests.numpy.adoption.checks import assert_right

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

POINT = (1.7, 0.3, 0.4, 2.1)
with pytest.warns(PendingDeprecationWarning):
    M = np.matrix([[1.0, 2.0], [3.0, 5.0]])
S = sparse.csr_matrix(M)

EXPRESSIONS = """
m * m; m * M; M * m; a * M; M * a; a * m; x[:2] * m; m * [[1], [2]]; 2 * m; x[0] * M; M * x[0]; m ** -2; m @ a
M + a; a - M; M @ a; a / M; 1 / m; -m; m > 1; np.exp(m); np.multiply(m, m); np.add(M, a); a.dot(M)
m.T; m.H; m.I; m[:1].I; m.A; m.A1; m[0]; m[:, 1]; m[1, 0]; m[[0, 1], [1, 0]]; m[m > 1]; list(m)[1]; m.real
m.sum(); m.sum(1); np.mean(m, 0); m.max(1); m.cumsum(); m.ravel(); np.ravel(m); m.flatten(); m.reshape(4)
m.diagonal(); np.diag(m); m.trace(); np.trace(m); m.copy(); copy.deepcopy(m); m.astype(complex); m.tolist()
np.hstack([m, a]); np.vstack((a, M)); np.kron(m, m); np.outer(m[0], m[1]); np.where(m > 1, m, 0); np.zeros_like(m)
np.linalg.solve(m, m[:, 0]); np.linalg.svd(m).S; np.linalg.cholesky(m * m.T); np.linalg.det(m); np.cov(m)
np.asarray(m); np.asanyarray(m); a.view(np.matrix); np.asmatrix(x); np.matrix([[x[0], 1]]); np.bmat([[m, a], [M, m]])
S + a; a - S; (x[0] * S).todense(); (x[0] * S).sum(0); S.todense() * a
"""


@pytest.mark.parametrize("text", [each.strip() for each in EXPRESSIONS.strip().replace("\n", ";").split(";")])
def test_results_have_numpys_class_shape_and_derivative(text):
    names = {"np": np, "copy": copy, "M": M, "S": S}
    expression, forms = eval(f"lambda x, a, m: {text}", names), set()

    def f(x):
        result = expression(x, x.reshape(2, 2), np.matrix(x.reshape(2, 2)))
        forms.add((isinstance(result, np.matrix), np.shape(result)))
        return np.sum(np.cumsum(np.asarray(result).real) ** 2) * x[0]

    assert_right(f, POINT)
    assert len(forms) == 1


def test_a_kalman_filter_of_matrices():
    def f(x):
        step, seen = np.matrix("1 0.1; 0 1"), np.matrix([1.0, 0.0])
        spread = np.matrix(np.zeros((2, 2)))
        spread[0, 0], spread[1, :] = x[0], [0, x[1]]
        for noise in x:
            spread = step * spread * step.T
            spread += np.diag(x[2:])
            gain = spread * seen.T * (seen * spread * seen.T + noise).I
            spread *= np.eye(2) - gain * seen
        return float((seen * np.bmat("spread gain"))[0, 2]) + (spread**2).sum()

    assert_right(f, POINT)


def test_an_argument_stays_a_matrix():
    assert_allclose(xp.grad(lambda m: np.trace(m * m))(M), 2 * M.T)


def test_what_numpy_computes_otherwise_for_a_matrix_is_refused():
    with pytest.raises(TypeError, match=r"polyval: means something else for a numpy\.matrix"):
        xp.grad(lambda m: np.polyval([1, 2, 3], m).sum())(M)
