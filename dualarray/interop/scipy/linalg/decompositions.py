"""Factorizations, spectra, norms and functions of a matrix."""

import cmath
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from dualarray import linalg
from dualarray.array.conversions import peek
from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import detached
from dualarray.interop.marshalling import is_unbatched
from dualarray.interop.registry import implementation_of, implements, register
from dualarray.interop.scipy.host import host_call
from dualarray.interop.scipy.linalg import arguments, primitives
from dualarray.interop.scipy.linalg.arguments import (
    Operand,
    Square,
    adjoint,
    hermitian,
    operands,
    routine,
    square,
)
from dualarray.interop.scipy.linalg.solving import triangular_solution


@routine
def _cholesky(a: Square, lower: bool = False) -> Any:
    return linalg.cholesky(a, upper=not lower)


@routine
def _cho_factor(a: Square, lower: bool = False) -> Any:
    """The other triangle, which SciPy leaves unspecified, is zero."""
    return linalg.cholesky(a, upper=not lower), lower


def _factors(name: str, a: Any) -> tuple[Any, Any, Any]:
    """Both factors in one matrix, the pivots and the order of the rows."""
    if a.ndim < 2 or not a.size:
        raise ValueError(f"{name}: needs a matrix with entries, received shape {a.shape}")
    packed = primitives.lu(a._read())
    choices = wrap(detached(packed))[..., -2:].real.astype(np.int32)
    return wrap(packed)[..., :-2], choices[..., : min(a.shape[-2:]), 0], choices[..., 1]


@routine
def _lu_factor(a: Operand) -> Any:
    return _factors("lu_factor", a)[:2]


@routine
def _lu(a: Operand, permute_l: bool = False, p_indices: bool = False) -> Any:
    both, pivots, order = _factors("lu", a)
    inner, places = pivots.shape[-1], np.argsort(order, axis=-1)
    lower, upper = arguments.with_unit_diagonal(np.tril(both[..., :inner])), np.triu(both[..., :inner, :])
    if permute_l:
        return np.take_along_axis(lower, places[..., None], -2), upper
    exchange = (places[..., None] == np.arange(order.shape[-1])).astype(both.real.dtype)
    return places.astype(np.int32) if p_indices else exchange, lower, upper


@routine
def _qr(a: Operand, mode: str = "full", pivoting: bool = False) -> Any:
    if mode not in ("full", "economic", "r") or (pivoting and a.ndim != 2):
        return NotImplemented
    order = [host_call(_column_order, [a], (), a.shape[1:], np.int32)] if pivoting else []
    q, r = linalg.qr(a[:, order[0]] if order else a, mode="reduced" if mode == "economic" else "complete")
    return (r, *order) if mode == "r" else (q, r, *order)


def _column_order(a: Any) -> Any:
    return scipy.linalg.qr(a, mode="r", pivoting=True, check_finite=False)[1]


@routine
def _svd(a: Operand, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return tuple(linalg.svd(a, full_matrices=full_matrices)) if compute_uv else linalg.svdvals(a)


@routine
def _svdvals(a: Operand) -> Any:
    return linalg.svdvals(a)


@routine
def _det(a: Square) -> Any:
    return linalg.det(a.astype(np.promote_types(a.dtype, np.float64), copy=False))


@routine
def _norm(a: Operand, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return np.linalg.norm(a, ord, axis, keepdims)


# Eigenvalues. The sign of a vector is arbitrary, but a script may depend on it, so SciPy is asked for its own.


def _signs(*extras: Any) -> Any:
    vectors, *matrices, solver, options = extras
    theirs = solver(*matrices, **dict(options))[1]
    return np.where((vectors.conj() * theirs).sum(axis=-2).real < 0, -1, 1)


def _signed(vectors: Any, solver: Callable[..., Any], matrices: list[Any], **options: Any) -> Any:
    if vectors.ndim > 2 or not vectors.size:
        return vectors
    extras = solver, (*options.items(), ("check_finite", False))
    return vectors * host_call(_signs, [vectors, *matrices], extras, vectors.shape[1:], vectors.real.dtype)


def _selected(name: str, values: Any, by_index: Any, by_value: Any) -> tuple[int, int]:
    """The first and the last index of the eigenvalues that are asked for."""
    count = values.shape[-1]
    if by_value is not None:
        return int((values <= by_value[0]).sum()), int((values <= by_value[1]).sum()) - 1
    first, last = (0, count - 1) if by_index is None else map(int, by_index)
    if by_index is not None and not 0 <= first <= last < count:
        raise ValueError(f"{name}: needs 0 <= first <= last < {count} of the indices, received {by_index}")
    return first, last


@routine
def _eigh(
    a: Square,
    b: Square = None,
    lower: bool = True,
    eigvals_only: bool = False,
    type: int = 1,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    matrices = [a] if b is None else [a, b]
    if type not in (1, 2, 3) or (subset_by_value is not None and (subset_by_index or matrices[0].ndim > 2)):
        return NotImplemented
    reduced = hermitian(matrices[0], lower)
    if b is not None:  # with b = l l^H, it is an ordinary problem in l^H v, or for type 3 in l^-1 v
        factor = linalg.cholesky(matrices[1] if lower else adjoint(matrices[1]))
        if type == 1:
            reduced = triangular_solution(factor, adjoint(triangular_solution(factor, reduced, True)), True)
        else:
            reduced = adjoint(factor) @ reduced @ factor
    values, vectors = (linalg.eigvalsh(reduced), None) if eigvals_only else linalg.eigh(reduced)
    first, last = _selected("eigh", values, subset_by_index, subset_by_value)
    values = values[..., first : last + 1]
    if vectors is None:
        return values
    vectors = vectors[..., first : last + 1]
    if b is not None:
        vectors = factor @ vectors if type == 3 else triangular_solution(adjoint(factor), vectors, False)
    elif driver in (None, "evr"):  # whose signs are decided by rounding, so nothing can rely on them
        return values, vectors
    subset = None if subset_by_index is None and subset_by_value is None else (first, last)
    options = {"lower": lower, "type": type, "driver": driver, "subset_by_index": subset}
    return values, _signed(vectors, scipy.linalg.eigh, matrices, **options)


implements(scipy.linalg, "eigvalsh")(
    lambda *args, **options: implementation_of(scipy.linalg.eigh)(*args, eigvals_only=True, **options)
)


@routine
def _eigh_tridiagonal(
    d: Operand,
    e: Operand,
    eigvals_only: bool = False,
    select: Any = "a",
    select_range: Any = None,
    lapack_driver: str = "auto",
) -> Any:
    kind = {0: "a", 1: "v", 2: "i", "all": "a", "value": "v", "index": "i"}.get(select, select)
    if d.ndim != 1 or e.shape != (len(d) - 1,) or kind not in ("a", "v", "i"):
        return NotImplemented
    matrix = np.diag(d) + np.diag(e, -1)
    values, vectors = (linalg.eigvalsh(matrix), None) if eigvals_only else linalg.eigh(matrix)
    ranges = [select_range if kind == each else None for each in "iv"]
    first, last = _selected("eigh_tridiagonal", values, *ranges)
    if vectors is None:
        return values[first : last + 1]
    options = {
        "select": "a" if kind == "a" else "i",
        "select_range": (first, last),
        "lapack_driver": lapack_driver,
    }
    return values[first : last + 1], _signed(
        vectors[:, first : last + 1], scipy.linalg.eigh_tridiagonal, [d, e], **options
    )


implements(scipy.linalg, "eigvalsh_tridiagonal")(
    lambda d, e, *args, **options: implementation_of(scipy.linalg.eigh_tridiagonal)(
        d, e, True, *args, **options
    )
)


def _matching(values: Any, a: Any, b: Any) -> Any:
    """The order in which SciPy gives these generalised eigenvalues."""
    distances = abs(scipy.linalg.eigvals(a, b, check_finite=False)[:, None] - values)
    order = np.empty(len(values), np.int64)
    for place, row in enumerate(distances):
        order[place] = row.argmin()
        distances[:, order[place]] = np.inf
    return order


@routine
def _eig(a: Square, b: Square = None, right: bool = True) -> Any:
    matrices = [a] if b is None else [a, b]
    if b is not None and a.ndim > 2:
        return NotImplemented
    reduced = a if b is None else linalg.solve(b, a)
    values, vectors = linalg.eig(reduced) if right else (linalg.eigvals(reduced), None)
    order = (
        slice(None) if b is None else host_call(_matching, [values, *matrices], (), values.shape, np.int64)
    )
    values = values[..., order]
    if vectors is None:
        return values
    is_real = reduced.dtype.kind != "c" and bool((values.imag == 0).all())
    if b is None:
        return values, vectors.real.copy() if is_real else vectors
    # SciPy turns complex vectors of a pencil by a phase of its own.
    return (
        (values, _signed(vectors[:, order].real, scipy.linalg.eig, matrices)) if is_real else NotImplemented
    )


@routine
def _eigvals(a: Square, b: Square = None) -> Any:
    return _eig(a, b, right=False)


# Functions of a matrix


@implements(scipy.linalg, "expm")
def _expm(A: Any) -> Any:
    return wrap(primitives.analytic("expm", square("expm", *operands("expm", False, A))._read()))


def _principal(name: str) -> Callable[..., Any]:
    def function(A: Any) -> Any:
        """A negative eigenvalue of a real matrix is on the branch cut, and stays on it. So the cut is turned away."""
        a = square(name, *operands(name, True, A))
        out = wrap(primitives.analytic(name, a._read()))
        if not is_unbatched(out) or not np.isnan(out).any():
            return out
        angles = np.angle(np.linalg.eigvals(peek(a._read(), name)))
        turn = float(angles[angles > -np.pi].min(initial=0) + np.pi) / 2
        out = wrap(primitives.analytic(name, (a * cmath.exp(-1j * turn))._read()))
        out = (
            out * cmath.exp(0.5j * turn)
            if name == "sqrtm"
            else out + 1j * turn * np.eye(a.shape[-1], dtype=a.dtype)
        )
        return NotImplemented if np.isnan(out).any() else out

    return function


register(scipy.linalg, {name: _principal(name) for name in ("sqrtm", "logm")})
