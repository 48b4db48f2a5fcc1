"""``scipy.linalg`` against SciPy and finite differences."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import check_second_derivatives, peak_bytes
from tests.numpy.scipy.calls import check_call, flat, sp
from tests.numpy.scipy.cases import dominant
from tests.numpy.scipy.registered import implementations
from tests.ops.cases import complex_, real

L = sp.linalg
A, B, V, M = dominant(4), real(4, 2, seed=1), real(4, seed=2), real(4, 4, seed=3)
Z = A + 0.2j * M
BANDS = real(4, 5) / 4 + np.array([[0], [2], [0], [0]])
UPPER = real(3, 4) / 4 + np.array([[0], [0], [2]])


def sample(name, *args, **options):
    return pytest.param(lambda *xs: getattr(L, name)(*xs, **options), args, id=name)


def one(name, function, *args):
    return pytest.param(function, args, id=name)


CALLS = [
    sample("solve", A, V),
    sample("solve", A, B, transposed=True),
    *(
        sample("solve", Z, B, assume_a=kind, lower=lower)
        for kind in ("sym", "her", "pos")
        for lower in (False, True)
    ),
    *(sample("solve_triangular", Z, B, trans=trans, lower=trans == 1) for trans in (0, 1, "C")),
    sample("solve_triangular", A, V, lower=True, unit_diagonal=True),
    one("solve_banded", lambda ab, b: L.solve_banded((2, 1), ab, b), BANDS, real(5, 2, seed=1)),
    one("solve_banded", lambda ab, b: L.solve_banded((1, 1), ab, b), BANDS[:3], complex_(5)),
    one("solve_banded", lambda ab, b: L.solve_banded((0, 2), ab, b), UPPER, V),
    sample("solveh_banded", UPPER + 0.1j * M[:3], B),
    sample("solveh_banded", UPPER[:0:-1], V, lower=True),
    one("cho_solve_banded", lambda c, b: L.cho_solve_banded((c, False), b), UPPER, V),
    one("cho_solve_banded", lambda c, b: L.cho_solve_banded((c, True), b), UPPER[::-1], B),
    one("solve_toeplitz", lambda c, r, b: L.solve_toeplitz((c, r), b), A[0], V / 4, B),
    sample("cholesky", Z),
    sample("cholesky", A, lower=True),
    one("cho_factor", lambda a: np.triu(L.cho_factor(a)[0]), A),
    one("cho_solve", lambda a, b: L.cho_solve(L.cho_factor(a), b), Z, V),
    one("cho_solve", lambda c, b: L.cho_solve((c, True), b), A, B),
    sample("lu_factor", M),
    sample("lu", M + 1j * A),
    sample("lu", M[:, :2], permute_l=True),
    sample("lu", M[:3], p_indices=True),
    *(
        one("lu_solve", lambda a, b, t=t: L.lu_solve(L.lu_factor(a), b, t), Z[[2, 0, 3, 1]], B)
        for t in range(3)
    ),
    one("lu_solve", lambda b: L.lu_solve(scipy.linalg.lu_factor(M), b), V),
    *(sample(name, A) for name in ("inv", "det", "svdvals", "norm", "expm", "logm", "pinvh")),
    sample("expm", np.stack([Z, M])),
    *(one("sqrtm", lambda a: L.sqrtm(a).astype(a.dtype), a) for a in (A @ A.T, Z)),  # SciPy 1.13 widens it
    sample("norm", M, ord=1, axis=0),
    sample("pinv", B, atol=1e-3),
    sample("lstsq", B, V),
    sample("lstsq", B.T, M[:2]),
    sample("svd", B, full_matrices=False),
    sample("qr", B),
    sample("qr", M[:3], mode="economic", pivoting=True),
    sample("qr", B, mode="r"),
    one("eigh", lambda a: L.eigh(a)[1] ** 2, M),
    sample("eigh", M, lower=False, subset_by_index=[1, 2], driver="evx"),
    sample("eigh", M, A, subset_by_value=(0, np.inf)),
    *(sample("eigh", M, A, type=kind) for kind in (1, 2, 3)),
    sample("eigvalsh", M + 1j * A, Z, lower=False),
    one("eigh_tridiagonal", lambda d, e: L.eigh_tridiagonal(d, e)[1] ** 2, V, M[0, :3]),
    sample("eigh_tridiagonal", V, M[0, :3], select="i", select_range=(0, 1)),
    sample("eigvalsh_tridiagonal", V, M[0, :3], select="v", select_range=(0, 9)),
    sample("eig", M + M.T),
    sample("eig", M + M.T, A @ A.T),
    sample("eigvals", M),
    one("eigvals", lambda a, b: np.sort(L.eigvals(a, b).imag), M, A),
    sample("solve_sylvester", A, A[:2, :2], B),
    sample("solve_continuous_lyapunov", Z, M),
    sample("solve_discrete_lyapunov", Z / 4, M),
    sample("block_diag", B, V, np.array(2.0)),
    sample("toeplitz", complex_(3)),
    sample("toeplitz", V, M[0, :2]),
    sample("hankel", V),
    sample("hankel", V, M[0, :2]),
    sample("circulant", V),
    sample("companion", V),
    sample("khatri_rao", B, B[:3]),
]

QUERIES = {"find_best_blas_type", "get_blas_funcs", "get_lapack_funcs"}
#: They are in tests/solvers.
RICCATI = {"solve_continuous_are", "solve_discrete_are"}


def test_every_function_has_a_case():
    assert {case.id for case in CALLS} == set(implementations("linalg")) - QUERIES - RICCATI


@pytest.mark.parametrize(("function", "args"), CALLS)
def test_call(function, args):
    check_call(function, args)


@pytest.mark.parametrize(
    ("function", "args"), [case for case in CALLS if case.id in ("solve_banded", "lu", "sqrtm")]
)
def test_second_derivatives(function, args):
    check_second_derivatives(flat(function), args)


def test_on_a_gpu(gpu):
    check_call(lambda ab, a, b: (L.solve_banded((0, 2), ab, b), L.cho_solve((a, True), b)), (UPPER, A, V))


def test_under_vmap():
    def solutions(a, b):
        return (
            L.lu_solve(L.lu_factor(a), b)
            + L.solve_banded((2, 1), a, b)
            + L.eigh(a, A @ A.T)[1][0]
            + L.expm(a) @ b
        )

    stack = np.stack([M, A])
    assert_allclose(xp.vmap(solutions)(stack, B.T), [solutions(a, b) for a, b in zip(stack, B.T)], rtol=1e-10)


def test_the_gradient_of_a_banded_solve_takes_linear_memory():
    n = 20_000
    bands, b = np.array([[-1.0], [4], [-1]]) * np.ones(n), np.ones(n)
    gradient = xp.grad(lambda bands, b: L.solve_banded((1, 1), bands, b).sum(), (0, 1))
    with xp.config(fusion="off"):
        assert peak_bytes(lambda: gradient(bands, b)) < 20 * bands.nbytes


def test_expm_where_eigenvalues_repeat_and_cotangents_are_large():
    expected = scipy.linalg.expm_frechet(np.triu(np.ones((4, 4))).T, M, compute_expm=False)
    assert_allclose(
        xp.grad(lambda a: (L.expm(a) * M).sum() * 1e30)(np.triu(np.ones((4, 4)))), expected * 1e30, 1e-12
    )


def test_errors_are_those_of_scipy():
    for call in (
        lambda a: L.cholesky(-a),
        lambda a: L.solve(-a, V, assume_a="pos"),
        lambda a: L.solve_triangular(a * 0, V),
        lambda a: L.solve_banded((2, 1), a * 0, V),
        lambda a: L.solveh_banded(-a, V),
    ):
        with pytest.raises(np.linalg.LinAlgError):
            call(xp.asarray(A))
    with pytest.raises(ValueError, match="cholesky: array must not contain infs or NaNs"):
        L.cholesky(xp.asarray(A * np.nan))
    with pytest.raises(ValueError, match=r"solve_banded: ab needs l \+ u \+ 1 = 3 rows"):
        L.solve_banded((1, 1), xp.asarray(A), V)


@pytest.mark.parametrize("name", ["sqrtm", "logm"])
def test_a_real_matrix_with_a_negative_eigenvalue(name):
    function = getattr(sp.linalg, name)
    check_call(
        lambda a: function(a).real + 2 * function(a).imag,
        (np.array([[1.0, 2, 0], [2.5, 1, 1], [0.2, -1, 3]]),),
    )
