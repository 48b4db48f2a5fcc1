"""Polynomials as vectors of coefficients, highest power first.

NumPy drops some coefficients that happen to be zero. One that carries a derivative is kept here, since that
derivative need not be zero.
"""

from typing import Any

import numpy as np

from dualarray import linalg
from dualarray.api import creation, elementwise, manipulation, searching, statistical
from dualarray.api.arguments import as_count
from dualarray.array.dualarray import DualArray, wrap
from dualarray.core.values import is_active
from dualarray.interop.marshalling import constant_of
from dualarray.interop.numpy.functions.convolution import convolve
from dualarray.interop.numpy.functions.creation import vander
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import (
    cast,
    flat,
    inexact,
    on_host,
    positions,
    somewhere,
    strong_product,
    with_rank,
)
from dualarray.ops.joining import padded

#: Each of Newton's steps doubles the number of orders to which the derivatives of a root are right.
_NEWTON_STEPS = 3


@implements("polyval")
def _polyval(p: DualArray, x: Any) -> Any:
    return NotImplemented if isinstance(x, np.poly1d) else _horner(p, operand("polyval", x))


def _horner(p: DualArray, x: DualArray) -> DualArray:
    total = creation.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


def _aligned(a1: DualArray, a2: DualArray) -> list[DualArray]:
    pair = [with_rank(a1, 1), with_rank(a2, 1)]
    length = max(map(len, pair))
    return [wrap(padded(a._read(), 0, length - len(a), 0)) for a in pair]


@implements("polyadd")
def _polyadd(a1: DualArray, a2: DualArray) -> DualArray:
    return elementwise.add(*_aligned(a1, a2))


@implements("polysub")
def _polysub(a1: DualArray, a2: DualArray) -> DualArray:
    return elementwise.subtract(*_aligned(a1, a2))


def _trimmed(p: DualArray, negligible: float = 0) -> DualArray:
    if is_active(p._read()) or not somewhere("trimming a polynomial", abs(p[0]) <= negligible):
        return p
    kept = np.flatnonzero(on_host("trimming a polynomial", ~(abs(p) <= negligible)))
    return p[kept[0] if len(kept) else -1 :]


@implements("polymul")
def _polymul(a1: DualArray, a2: DualArray) -> DualArray:
    return convolve(_trimmed(with_rank(a1, 1)), _trimmed(with_rank(a2, 1)))


@implements("polydiv")
def _polydiv(u: DualArray, v: DualArray) -> tuple[DualArray, DualArray]:
    u, v = with_rank(u, 1) + 0.0, with_rank(v, 1) + 0.0
    rest = u.astype(np.promote_types(u.dtype, v.dtype))
    steps = max(len(u) - len(v) + 1, 0)
    quotient = creation.zeros(max(steps, 1), dtype=rest.dtype)
    for step in range(steps):
        quotient[step] = rest[step] / v[0]
        rest[step + 1 : step + len(v)] -= quotient[step] * v[1:]
    return quotient, _trimmed(rest[steps:], 1e-8) if steps < len(u) else creation.zeros(1, dtype=rest.dtype)


@implements("polyder")
def _polyder(p: DualArray, m: int = 1) -> DualArray:
    for _ in range(as_count("polyder", "the order", int(m))):
        p = p[:-1] * positions(len(p))[:0:-1]
    return p


@implements("polyint")
def _polyint(p: DualArray, m: int = 1, k: DualArray | None = None) -> DualArray:
    constants = creation.zeros(1) if k is None else flat(k)
    if constants.size != 1 and constants.size < m:
        raise ValueError(f"polyint: needs one constant or {m}, received {constants.size}")
    for step in range(as_count("polyint", "the order", int(m))):
        p = manipulation.concat([p / (len(p) - positions(len(p))), constants[step % constants.size, None]])
    return p


def _with_zeros(zeros: DualArray) -> DualArray:
    p = creation.ones(1, dtype=zeros.dtype)
    for zero in zeros:
        p = manipulation.concat([p[:1], p[1:] - zero * p[:-1], -zero * p[-1:]])
    return p


@implements("poly")
def _poly(seq_of_zeros: DualArray) -> Any:
    zeros = with_rank(seq_of_zeros, 1)
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] != 0:
        return _characteristic(inexact(zeros))
    if zeros.ndim != 1:
        raise ValueError(
            f"poly: needs a vector or a square matrix that is not empty, received shape {zeros.shape}"
        )
    if not zeros.size:
        return 1.0
    zeros = cast(zeros, np.mintypecode(zeros.dtype.char))
    p = _with_zeros(zeros)
    paired = zeros.dtype.kind == "c" and (np.sort(zeros) == np.sort(zeros.conj())).all()
    return p.real.copy() if paired else p


def _characteristic(matrix: DualArray) -> DualArray:
    """From the determinants on a circle, whose derivatives exist where eigenvalues repeat and theirs do not.

    Those lose small coefficients to rounding, so the value itself comes from the eigenvalues.
    """
    eigenvalues, count = linalg.eigvals(constant_of(matrix)), len(matrix) + 1
    radius = statistical.max(abs(eigenvalues))
    radius = searching.where(radius > 0, radius, 1)
    turns = np.exp(2j * np.pi / count * np.arange(count))
    samples = linalg.det(creation.eye(len(matrix)) - turns[:, None, None] / radius * matrix)
    smooth = np.vander(turns.conj(), increasing=True) @ samples / count * radius ** positions(count)
    p = cast(_with_zeros(eigenvalues) + (smooth - constant_of(smooth)), eigenvalues.dtype)
    return p if matrix.dtype.kind == "c" else p.real.copy()


@implements("roots")
def _roots(p: DualArray) -> DualArray:
    p = inexact(with_rank(p, 1))
    if p.ndim != 1:
        raise ValueError(f"roots: needs a vector of coefficients, received shape {p.shape}")
    has_zero_end = somewhere("roots", (p[:1] == 0) | (p[-1:] == 0))
    present = np.flatnonzero(on_host("roots", p != 0)) if has_zero_end else np.arange(len(p))
    if not len(present):
        return creation.zeros(0)
    core = p[present[0] : present[-1] + 1]
    roots = creation.zeros(0)
    if len(core) > 1:
        companion = creation.eye(len(core) - 1, k=-1, dtype=p.dtype)
        companion[0] = -core[1:] / core[0]
        roots = linalg.eigvals(companion)
        roots = roots.real if p.dtype.kind != "c" and not somewhere("roots", roots.imag != 0) else roots
    roots = manipulation.concat([roots, creation.zeros(len(p) - 1 - present[-1], dtype=roots.dtype)])
    # The zeros at the ends of `p` move the roots too. These steps bring in their derivatives, and add zero.
    for _ in range(_NEWTON_STEPS if len(core) < len(p) else 0):
        residual = _horner(p, roots)
        with np.errstate(all="ignore"):
            roots = roots - cast(
                strong_product(residual - constant_of(residual), 1 / _horner(_polyder(p), roots)), roots.dtype
            )
    return roots


@implements("polyfit")
def _polyfit(
    x: DualArray,
    y: DualArray,
    deg: int,
    rcond: Any = None,
    full: bool = False,
    w: DualArray | None = None,
    cov: Any = False,
) -> Any:
    count, x, y = as_count("polyfit", "the degree", int(deg)) + 1, inexact(x), inexact(y)
    if (
        x.ndim != 1
        or not x.size
        or y.ndim > 2
        or y.shape[:1] != x.shape
        or (w is not None and w.shape != x.shape)
    ):
        raise TypeError(
            f"polyfit: needs a vector x that is not empty, a vector or matrix y and any weights of its length, "
            f"received shapes {x.shape} and {y.shape}"
        )
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    basis, columns = vander(x, count), (..., *(None,) * (y.ndim - 1))
    if w is not None:
        basis, y = basis * w[:, None], y * w[columns]
    norms = elementwise.sqrt(statistical.sum(basis * basis, axis=0))
    basis = basis / norms
    scaled, residuals, rank, singular_values = linalg.lstsq(basis, y, rcond)
    coefficients = scaled / norms[columns]
    if full:
        determined = len(x) > count and rank == count
        return (
            coefficients,
            residuals if determined else residuals[:0],
            rank.astype(np.int32),
            singular_values,
            rcond,
        )
    if not cov:
        return coefficients
    covariance = (linalg.inv(basis.T @ basis) / (norms[:, None] * norms))[columns]
    if cov == "unscaled":
        return coefficients, covariance
    if len(x) <= count:
        raise ValueError(
            f"polyfit: a covariance needs more than {count} points, received {len(x)}; or cov='unscaled'"
        )
    return coefficients, covariance * (residuals / (len(x) - count))
