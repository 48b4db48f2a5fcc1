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
from dualarray.interop.scipy.linalg import arguments
from dualarray.interop.scipy.linalg.arguments import Operand, Square, adjoint, hermitian, operands, routine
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
            return arguments.symmetric(a, lower)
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


@routine
def _solve(a: Square, b: Operand, lower: bool = False, assume_a: Any = None, transposed: bool = False) -> Any:
    a = _assumed("solve", a, assume_a, lower)
    return linalg.solve(a.mT if transposed else a, b if b.ndim else b[None])


@routine
def _inv(a: Square, assume_a: Any = None, lower: bool = False) -> Any:
    return linalg.inv(_assumed("inv", a, assume_a, lower))


def _oriented(name: str, a: Any, trans: Any) -> Any:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"{name}: trans must be 0, 1, 2, 'N', 'T' or 'C', received {trans!r}")
    return a if trans in (0, "N") else a.mT if trans in (1, "T") else adjoint(a)


@routine
def _solve_triangular(
    a: Square, b: Operand, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Any:
    a = _oriented("solve_triangular", arguments.with_unit_diagonal(a) if unit_diagonal else a, trans)
    return triangular_solution(a, b, bool(lower) == (trans in (0, "N")))


@implements(scipy.linalg, "cho_solve")
def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    c, b = operands("cho_solve", check_finite, c_and_lower[0], b)
    c = arguments.square("cho_solve", c)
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
    lu = _oriented("lu_solve", arguments.square("lu_solve", lu), trans)
    if trans:
        return triangular_solution(arguments.with_unit_diagonal(lu), triangular_solution(lu, b, True), False)[
            order.argsort()
        ]
    return triangular_solution(
        lu, triangular_solution(arguments.with_unit_diagonal(lu), b[order], True), False
    )


@routine
def _solve_banded(l_and_u: Any, ab: Operand, b: Operand) -> Any:
    if ab.shape[-2:-1] != (sum(l_and_u) + 1,):
        raise ValueError(
            f"solve_banded: ab needs l + u + 1 = {sum(l_and_u) + 1} rows, received shape {ab.shape}"
        )
    return _solved("solve_banded", Banded(*map(int, l_and_u)), ab, b)


def _mirrored(ab: Any, lower: bool) -> Any:
    """The diagonals of the adjoint of a triangular band matrix."""
    width = ab.shape[-2] - 1
    structure = Banded(width, 0) if lower else Banded(0, width)
    return wrap(flipped(structure.by_rows(ab._read()), -2)).conj()


def _is_definite(ab: Any, lower: bool) -> Any:
    try:
        scipy.linalg.cholesky_banded(ab, lower=lower, check_finite=False)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            f"solveh_banded: the matrix with bands of shape {ab.shape} is not positive definite; use solve_banded"
        ) from None
    return np.True_


@routine
def _solveh_banded(ab: Operand, b: Operand, lower: bool = False) -> Any:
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


@routine
def _lstsq(a: Operand, b: Operand, cond: Any = None, lapack_driver: str | None = None) -> Any:
    if a.ndim != 2:
        return NotImplemented
    x, residuals, rank, s = linalg.lstsq(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    if lapack_driver == "gelsy" or not a.shape[0] > a.shape[1] == rank:
        return x, residuals[:0], rank, None if lapack_driver == "gelsy" else s
    return x, residuals[0] if b.ndim == 1 else residuals, rank, s


@routine
def _pinv(a: Operand, atol: Any = None, rtol: Any = None, return_rank: bool = False) -> Any:
    rtol = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    if atol:
        rtol = rtol + atol / linalg.svdvals(constant_of(a))[..., 0]
    inverse = linalg.pinv(a, rtol=rtol)
    return (inverse, linalg.matrix_rank(a, rtol=rtol)) if return_rank else inverse


@routine
def _pinvh(
    a: Square, atol: Any = None, rtol: Any = None, lower: bool = True, return_rank: bool = False
) -> Any:
    return _pinv(hermitian(a, lower), atol, rtol, return_rank)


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


@routine
def _solve_sylvester(a: Operand, b: Operand, q: Operand) -> Any:
    rows, columns = (np.eye(len(x), dtype=x.dtype) for x in (a, b))
    return _sum_of_products("solve_sylvester", q, (a, columns), (rows, b))


@routine
def _solve_continuous_lyapunov(a: Square, q: Square) -> Any:
    return _solve_sylvester(a, adjoint(a), q)


@routine
def _solve_discrete_lyapunov(a: Square, q: Square, method: Any = None) -> Any:
    identity = np.eye(a.shape[-1], dtype=a.dtype)
    return _sum_of_products("solve_discrete_lyapunov", q, (identity, identity), (-a, adjoint(a)))
