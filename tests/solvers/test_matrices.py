import numpy as np
import pytest
import scipy.linalg
from scipy import sparse
from scipy.sparse import linalg
from scipy.sparse.linalg import LinearOperator

import dualarray as xp
from tests.solvers.modes import everywhere, first_order, mapped, replayed, second_order

N = 6
POINT = np.linspace(0.5, 1.5, N)
POINTS = np.stack([POINT, POINT**2])
LINE = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(N, N))
SKEW = sparse.diags([0.5], [1], shape=(N, N))


def forms(constant):
    return {
        "sparse": lambda p: constant + sparse.diags(p),
        "dense": lambda p: constant.toarray() + np.diag(p),
        "operator": lambda p: LinearOperator((N, N), matvec=lambda v: constant @ v + p * v),
    }


@pytest.mark.parametrize("form", ["sparse", "dense", "operator"])
@pytest.mark.parametrize("method", ["cg", "minres", "gmres", "bicgstab"])
def test_krylov_methods(method, form):
    matrices = forms(LINE if method in ("cg", "minres") else LINE + SKEW)

    def loss(p):
        solvers = {
            "cg": linalg.cg,
            "minres": linalg.minres,
            "gmres": linalg.gmres,
            "bicgstab": linalg.bicgstab,
        }
        x, info = solvers[method](matrices[form](p), np.sin(p), rtol=1e-11)
        assert info == 0
        return x @ x

    second_order(loss, lambda p: np.sum(np.linalg.solve(matrices["dense"](p), np.sin(p)) ** 2), POINT)


def test_a_preconditioned_solve_from_a_start_under_every_transform():
    def loss(p):
        jacobi = LinearOperator((N, N), lambda v: v / (2 + p))
        return linalg.gmres(forms(LINE + SKEW)["sparse"](p), np.ones(N), p, rtol=1e-11, M=jacobi)[0][0]

    everywhere(loss, lambda p: np.linalg.solve(forms(LINE + SKEW)["dense"](p), np.ones(N))[0], POINT)


def test_incomplete_factors_and_the_arithmetic_of_operators():
    def loss(p):
        preconditioner = LinearOperator((N, N), linalg.spilu(forms(LINE)["sparse"](p).tocsc()).solve)
        operator = p[0] * linalg.aslinearoperator(LINE) - LinearOperator((N, N), lambda v: -p * v)
        return linalg.bicgstab(operator, np.ones(N), rtol=1e-11, M=preconditioner)[0][0]

    second_order(loss, lambda p: np.linalg.solve(p[0] * LINE.toarray() + np.diag(p), np.ones(N))[0], POINT)


def test_a_complex_system_and_an_operator_class():
    class Shifted(LinearOperator):
        def __init__(self, p):
            self.p, self.shape, self.dtype = p, (N, N), np.dtype(complex)

        def _matvec(self, v):
            return (LINE + SKEW) @ v + 1j * self.p * v

    loss = lambda p: linalg.gmres(Shifted(p), np.ones(N), rtol=1e-11)[0][0].imag
    first_order(
        loss, lambda p: np.linalg.solve(forms(LINE + SKEW)["dense"](1j * p), np.ones(N))[0].imag, POINT
    )


def test_an_operator_that_is_compiled_code():
    inverse = LinearOperator((N, N), linalg.splu(LINE.tocsc()).solve)
    loss = lambda b: np.sum(linalg.cg(inverse, b * b, rtol=1e-11)[0] ** 2)
    second_order(loss, lambda b: np.sum((LINE @ (b * b)) ** 2), POINT)


@pytest.mark.parametrize("name", ["cg", "minres"])
def test_a_singular_matrix_has_no_derivative(name):
    def loss(b):
        solve = linalg.cg if name == "cg" else linalg.minres
        with np.errstate(all="ignore"):
            return solve(sparse.diags([0.0, 1, 2]), b)[0].sum()

    with np.errstate(all="ignore"), pytest.raises(xp.DerivativeError, match="may be singular"):
        xp.grad(loss)(np.array([0.0, 1, 1]))


def test_an_iteration_that_stops_early_has_no_derivative():
    solve = lambda p: linalg.cg(LINE + sparse.diags(p), np.ones(N), maxiter=1)
    assert xp.grad(lambda p: p[0] * solve(p)[1])(POINT)[0] == 1
    with pytest.raises(xp.DerivativeError, match=r"cg: .*not converged"):
        xp.grad(lambda p: solve(p)[0][0])(POINT)


@pytest.mark.parametrize("form", ["sparse", "dense", "operator"])
def test_eigsh(form):
    measure = lambda values, vectors: (
        values[:2] @ np.array([1.0, 2.0]) + np.sum(vectors[:2, :2] ** 2 * [1, 3])
    )
    loss = lambda p: measure(*linalg.eigsh(forms(LINE)[form](p), k=2, which="SA"))
    second_order(loss, lambda p: measure(*np.linalg.eigh(forms(LINE)["dense"](p))), POINT)


def test_a_generalised_eigenproblem_by_shift_and_invert():
    loss = lambda p: np.sort(linalg.eigsh(LINE.tocsc(), 2, sparse.diags(p), 0.0, return_eigenvectors=False))[
        0
    ]
    exact = lambda p: np.linalg.eigvalsh(LINE.toarray() / np.sqrt(np.outer(p, p)))[0]
    second_order(loss, exact, POINT)
    mapped(loss, exact, POINTS)
    replayed(loss, exact, POINTS)


def test_the_vector_of_a_repeated_eigenvalue_has_no_derivative():
    def loss(p):
        return np.sum(linalg.eigsh(sparse.diags(p), k=2, v0=np.ones(N))[1][-1] ** 2 * [1, 2])

    with pytest.raises(xp.DerivativeError, match=r"eigsh: .*singular"):
        xp.grad(loss)(np.array([1.0, 2, 3, 4, 9, 9]))


@pytest.mark.parametrize("form", ["sparse", "dense", "operator"])
def test_expm_multiply(form):
    loss = lambda p: np.sum(linalg.expm_multiply(forms(LINE + SKEW)[form](-p), p, 0.5, p[-1], 3) ** 2)

    def exact(p):
        matrix = forms(LINE + SKEW)["dense"](-p)
        return sum(np.sum((scipy.linalg.expm(t * matrix) @ p) ** 2) for t in (0.5, (0.5 + p[-1]) / 2, p[-1]))

    second_order(loss, exact, POINT, 1e-10)


def test_scalar_riccati_equations_under_every_transform():
    def loss(p):
        return (
            scipy.linalg.solve_continuous_are(p[0], p[1], p[2], 1)[0, 0]
            + scipy.linalg.solve_discrete_are(p[0], 1, p[2], 1)[0, 0]
        )

    def exact(p):
        half = (p[0] ** 2 + p[2] - 1) / 2
        return (p[0] + np.sqrt(p[0] ** 2 + p[1] ** 2 * p[2])) / p[1] ** 2 + half + np.sqrt(half**2 + p[2])

    everywhere(loss, exact, [0.5, 1.2, 2.0])


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("unit", [1, 1j])
def test_riccati_equations_of_matrices(discrete, unit):
    def loss(p):
        solve = scipy.linalg.solve_discrete_are if discrete else scipy.linalg.solve_continuous_are
        a, b = np.array([[p[0], unit], [-p[1], 0.2]]), np.array([[p[2]], [unit]])
        e, s = np.array([[1, p[3] / 5 * unit], [0, 1]]), np.array([[p[4] / 9], [0]])
        return np.sum(np.abs(solve(a, b, np.diag(p[4:]), p[0], e, s) + np.array([[0, 1j], [0, 0]])) ** 2)

    xp.check_grads(loss, (POINT,), order=2)
