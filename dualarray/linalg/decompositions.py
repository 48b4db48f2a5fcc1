"""Decompositions and determinants. Matrices without entries never reach a primitive."""

from typing import Literal, NamedTuple

import numpy as np

from dualarray.api.arguments import ArrayLike
from dualarray.array.dualarray import DualArray, wrap
from dualarray.core.values import Value
from dualarray.ir.dtypes import COMPLEX64
from dualarray.linalg.primitives import determinants, eigen, singular, triangular
from dualarray.linalg.primitives.spectral import Extent, Spectral
from dualarray.linalg.primitives.stacks import adjoint, identity_like, real
from dualarray.linalg.validation import as_matrices
from dualarray.ops.broadcast import astype
from dualarray.ops.linear import broadcast_to, full


class EigResult(NamedTuple):
    eigenvalues: DualArray
    eigenvectors: DualArray


class EighResult(NamedTuple):
    eigenvalues: DualArray
    eigenvectors: DualArray


class QRResult(NamedTuple):
    Q: DualArray
    R: DualArray


class SlogdetResult(NamedTuple):
    sign: DualArray
    logabsdet: DualArray


class SVDResult(NamedTuple):
    U: DualArray
    S: DualArray
    Vh: DualArray


def _filled(number: int, x: Value, *shape: int) -> Value:
    """An array of this shape for each matrix of `x`."""
    return full(number, x.shape[:-2] + shape, x.dtype, x.device)


def identities(x: Value, height: int, width: int) -> Value:
    """An identity matrix for each matrix of `x`."""
    model = _filled(0, x, height, width)
    return broadcast_to(identity_like(model), model.shape)


def spectrum(kind: Spectral, x: Value, extent: Extent) -> list[Value]:
    """The values, and then any matrices of vectors."""
    if x.size:
        return kind(x, extent)
    if not kind.ordered:
        x = astype(x, np.promote_types(x.dtype, COMPLEX64))
    values, *vectors = kind.shapes(x.shape[-2], x.shape[-1], extent)
    zeros = _filled(0, x, *values)
    return [real(zeros) if kind.ordered else zeros, *(identities(x, *shape) for shape in vectors[:-1])]


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> DualArray:
    """The lower triangular ``L`` with ``x = L L^H``, or with `upper`, ``L^H``.

    It reads only the triangle that it returns, so the other has no derivative.
    """
    a = as_matrices("cholesky", x, square=True)
    return wrap(adjoint(triangular.cholesky(adjoint(a))) if upper else triangular.cholesky(a))


def qr(x: ArrayLike, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Orthonormal columns and an upper triangular matrix whose product is `x`. ``"complete"`` makes Q square."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode must be 'reduced' or 'complete', received {mode!r}")
    a = as_matrices("qr", x)
    if a.size:
        return QRResult(*map(wrap, triangular.qr(a, mode == "complete")))
    height, width = a.shape[-2:]
    inner = height if mode == "complete" else min(height, width)
    return QRResult(wrap(identities(a, height, inner)), wrap(_filled(0, a, inner, width)))


def eigh(x: ArrayLike, /) -> EighResult:
    """Ascending eigenvalues, and eigenvectors as columns, of the Hermitian matrix with x's lower triangle."""
    return EighResult(*map(wrap, spectrum(eigen.eigh, as_matrices("eigh", x, square=True), "vectors")))


def eigvalsh(x: ArrayLike, /) -> DualArray:
    """The eigenvalues of `eigh`."""
    return wrap(spectrum(eigen.eigh, as_matrices("eigvalsh", x, square=True), "values")[0])


def eig(x: ArrayLike, /) -> EigResult:
    """Eigenvalues in no particular order, and unit eigenvectors as columns. Both are always complex."""
    return EigResult(*map(wrap, spectrum(eigen.eig, as_matrices("eig", x, square=True), "vectors")))


def eigvals(x: ArrayLike, /) -> DualArray:
    """The eigenvalues of `eig`."""
    return wrap(spectrum(eigen.eig, as_matrices("eigvals", x, square=True), "values")[0])


def svd(x: ArrayLike, /, *, full_matrices: bool = True) -> SVDResult:
    """``x = U diag(S) Vh`` with S descending. With `full_matrices`, U and Vh are completed to be square."""
    s, u, v = spectrum(singular.svd, as_matrices("svd", x), "full" if full_matrices else "vectors")
    return SVDResult(wrap(u), wrap(s), wrap(adjoint(v)))


def singular_values(a: Value) -> Value:
    return spectrum(singular.svd, a, "values")[0]


def svdvals(x: ArrayLike, /) -> DualArray:
    """The singular values, descending."""
    return wrap(singular_values(as_matrices("svdvals", x)))


def det(x: ArrayLike, /) -> DualArray:
    """The determinant. Its derivatives of every order are right at singular matrices too."""
    a = as_matrices("det", x, square=True)
    return wrap(determinants.det(a) if a.size else _filled(1, a))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The determinant as a sign or phase and the logarithm of its magnitude, which does not overflow."""
    a = as_matrices("slogdet", x, square=True)
    sign, logarithm = determinants.slogdet(a) if a.size else (_filled(1, a), real(_filled(0, a)))
    return SlogdetResult(wrap(sign), wrap(logarithm))
