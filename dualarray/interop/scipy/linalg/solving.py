"""Linear systems, inverses and matrix equations."""

from typing import Any

import numpy as np
import scipy.linalg

from dualarray import linalg
from dualarray.array.dualarray import DualArray, wrap
from dualarray.interop.marshalling import constant_of
from dualarray.interop.registry import implements
from dualarray.interop.scipy import systems
from dualarray.interop.scipy.host import host_call
from dualarray.interop.scipy.linalg.arguments import (
    adjoint,
    hermitian,
    operands,
    square,
    symmetric,
    with_unit_diagonal,
)
from dualarray.interop.scipy.linalg.primitives import row_order
from dualarray.interop.scipy.linalg.special_matrices import toeplitz
from dualarray.interop.scipy.systems import Banded, Structure, Triangular
from dualarray.ops.lines import flipped


def _solved(name: str, structure: Structure, a: Any, b: Any) -> Any:
    sides = b.reshape(-1, 1) if b.ndim < 2 else b
    if sides.shape[-2] != a.shape[-1]:
        raise ValueError(f"{name}: the matrix has {a.shape[-1]} columns, but b has shape {b.shape}")
    x = wrap(systems.solve(structure, a._read(), sides._read()))
    return x[..., 0] if b.ndim < 2 else x


def triangular_solution(a: Any, b: Any, lower: bool) -> Any:
    return _solved("solve_triangular", Triangular(bool(lower)), a, b)


def _assumed(name: str, a: Any, assumption: str | None, lower: bool) -> Any:
    """The matrix that SciPy sees, which reads only what the assumption leaves open."""
    match assumption:
        case None | "gen" | "general" | "banded":
            return a
        case "sym" | "symmetric":
            return symmetric(a, lower)
        case "her" | "hermitian":
            return hermitian(a, lower)
        case "pos" | "positive definite":
            linalg.cholesky(constant_of(a), upper=not lower)  # for its error
            return hermitian(a, lower)
        case "lower triangular":
            return np.tril(a)
        case "upper triangular":
            return np.triu(a)
        case "diagonal" | "tridiagonal":
            width = int(assumption == "tridiagonal")
            return np.triu(np.tril(a, width), -width)
    raise ValueError(f"{name}: {assumption!r} is not a recognized matrix structure; leave assume_a out")


@implements(scipy.linalg, "solve")
def _solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    a, b = operands("solve", check_finite, a, b)
    a = _assumed("solve", square("solve", a), assume_a, lower)
    return linalg.solve(a.mT if transposed else a, b if b.ndim else b[None])


@implements(scipy.linalg, "inv")
def _inv(
    a: Any, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: Any = None, lower: bool = False
) -> Any:
    return linalg.inv(_assumed("inv", square("inv", *operands("inv", check_finite, a)), assume_a, lower))


def _oriented(name: str, a: Any, trans: Any) -> Any:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"{name}: trans must be 0, 1, 2, 'N', 'T' or 'C', received {trans!r}")
    return a if trans in (0, "N") else a.mT if trans in (1, "T") else adjoint(a)


@implements(scipy.linalg, "solve_triangular")
def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, b = operands("solve_triangular", check_finite, a, b)
    a = _oriented("solve_triangular", square("solve_triangular", a), trans)
    return triangular_solution(
        with_unit_diagonal(a) if unit_diagonal else a, b, bool(lower) == (trans in (0, "N"))
    )


@implements(scipy.linalg, "cho_solve")
def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    c, b = operands("cho_solve", check_finite, c_and_lower[0], b)
    c = square("cho_solve", c)
    lower = c if c_and_lower[1] else adjoint(c)
    return triangular_solution(adjoint(lower), triangular_solution(lower, b, True), False)


@implements(scipy.linalg, "lu_solve")
def _lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    (lu, b), pivots = operands("lu_solve", check_finite, lu_and_piv[0], b), lu_and_piv[1]
    if lu.ndim != 2 or b.ndim > 2:
        return NotImplemented
    if len(b) != len(lu):
        raise ValueError(f"lu_solve: factors of shape {lu.shape} do not fit b of shape {b.shape}")
    if isinstance(pivots, DualArray):
        order = host_call(row_order, [pivots], [len(lu)], pivots.shape, np.int64)
    else:
        order = row_order(np.asarray(pivots), len(lu))
    lu = _oriented("lu_solve", square("lu_solve", lu), trans)
    if trans:
        return triangular_solution(with_unit_diagonal(lu), triangular_solution(lu, b, True), False)[
            order.argsort()
        ]
    return triangular_solution(lu, triangular_solution(with_unit_diagonal(lu), b[order], True), False)


@implements(scipy.linalg, "solve_banded")
def _solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    structure, (ab, b) = Banded(*map(int, l_and_u)), operands("solve_banded", check_finite, ab, b)
    if ab.shape[-2:-1] != (sum(l_and_u) + 1,):
        raise ValueError(
            f"solve_banded: ab needs l + u + 1 = {sum(l_and_u) + 1} rows, received shape {ab.shape}"
        )
    return _solved("solve_banded", structure, ab, b)


def _mirrored(ab: Any, lower: bool) -> Any:
    """The diagonals of the adjoint of a triangular band matrix."""
    width = ab.shape[-2] - 1
    structure = Banded(width, 0) if lower else Banded(0, width)
    return wrap(flipped(structure.by_rows(ab._read()), -2)).conj()


def _is_definite(ab: Any, lower: bool) -> Any:
    from scipy.linalg import cholesky_banded

    try:
        cholesky_banded(ab, lower=lower, check_finite=False)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            f"solveh_banded: the matrix with bands of shape {ab.shape} is not positive definite; use solve_banded"
        ) from None
    return np.True_


@implements(scipy.linalg, "solveh_banded")
def _solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    ab, b = operands("solveh_banded", check_finite, ab, b)
    if ab.ndim != 2:
        return NotImplemented
    host_call(_is_definite, [ab], [lower], (), bool)
    above, below = (_mirrored(ab, True), ab) if lower else (ab, _mirrored(ab, False))
    bands = np.concatenate([above[:-1], below[:1].real, below[1:]])
    return _solved("solveh_banded", Banded(len(ab) - 1, len(ab) - 1), bands, b)


@implements(scipy.linalg, "cho_solve_banded")
def _cho_solve_banded(cb_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    (cb, b), lower = operands("cho_solve_banded", check_finite, cb_and_lower[0], b), cb_and_lower[1]
    left, right = (cb, _mirrored(cb, True)) if lower else (_mirrored(cb, False), cb)
    width = cb.shape[-2] - 1
    half = _solved("cho_solve_banded", Banded(width, 0), left, b)
    return _solved("cho_solve_banded", Banded(0, width), right, half)


@implements(scipy.linalg, "solve_toeplitz")
def _solve_toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    edges = list(c_or_cr) if isinstance(c_or_cr, tuple) else [c_or_cr]
    b, *edges = operands("solve_toeplitz", check_finite, b, *edges)
    return linalg.solve(toeplitz(*edges), b)


@implements(scipy.linalg, "lstsq")
def _lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> Any:
    a, b = operands("lstsq", check_finite, a, b)
    if a.ndim != 2:
        return NotImplemented
    x, residuals, rank, s = linalg.lstsq(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    if lapack_driver == "gelsy" or not a.shape[0] > a.shape[1] == rank:
        return x, residuals[:0], rank, None if lapack_driver == "gelsy" else s
    return x, residuals[0] if b.ndim == 1 else residuals, rank, s


@implements(scipy.linalg, "pinv")
def _pinv(
    a: Any, *, atol: Any = None, rtol: Any = None, return_rank: bool = False, check_finite: bool = True
) -> Any:
    (a,) = operands("pinv", check_finite, a)
    rtol = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    if atol:
        rtol = rtol + atol / linalg.svdvals(constant_of(a))[..., 0]
    inverse = linalg.pinv(a, rtol=rtol)
    return (inverse, linalg.matrix_rank(a, rtol=rtol)) if return_rank else inverse


@implements(scipy.linalg, "pinvh")
def _pinvh(
    a: Any,
    atol: Any = None,
    rtol: Any = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    a = hermitian(square("pinvh", *operands("pinvh", check_finite, a)), lower)
    return _pinv(a, atol=atol, rtol=rtol, return_rank=return_rank, check_finite=False)


def _sum_of_products(name: str, q: Any, *pairs: tuple[Any, Any]) -> Any:
    """The ``x`` for which the products ``left @ x @ right`` sum to `q`, as one system in all of its entries."""
    if q.ndim != 2 or q.size > _MAX_UNKNOWNS:
        return NotImplemented
    matrix = sum(left[:, None, :, None] * right.T[None, :, None, :] for left, right in pairs)
    if np.shape(matrix) != q.shape * 2:
        raise ValueError(f"{name}: the matrices do not fit a right-hand side of shape {q.shape}")
    return linalg.solve(np.reshape(matrix, (q.size, q.size)), q.ravel()).reshape(q.shape)


#: The matrix of such a system then takes 128 MiB.
_MAX_UNKNOWNS = 4096


@implements(scipy.linalg, "solve_sylvester")
def _solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    a, b, q = operands("solve_sylvester", True, a, b, q)
    rows, columns = (np.eye(len(x), dtype=x.dtype) for x in (a, b))
    return _sum_of_products("solve_sylvester", q, (a, columns), (rows, b))


@implements(scipy.linalg, "solve_continuous_lyapunov")
def _solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    a, q = (square("solve_continuous_lyapunov", x) for x in operands("solve_continuous_lyapunov", True, a, q))
    return _solve_sylvester(a, adjoint(a), q)


@implements(scipy.linalg, "solve_discrete_lyapunov")
def _solve_discrete_lyapunov(a: Any, q: Any, method: Any = None) -> Any:
    a, q = (square("solve_discrete_lyapunov", x) for x in operands("solve_discrete_lyapunov", True, a, q))
    identity = np.eye(a.shape[-1], dtype=a.dtype)
    return _sum_of_products("solve_discrete_lyapunov", q, (identity, identity), (-a, adjoint(a)))
