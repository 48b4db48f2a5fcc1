"""Eigenvalues and eigenvectors.

With ``p = v^-1 da v``, the values move by the diagonal of ``p``, and the vectors by ``v (p / gaps)`` plus the
multiples of themselves that keep them normalised. See Note [Repeated values].
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.batching import detached
from dualarray.backends.protocol import Buffer
from dualarray.core.values import Value
from dualarray.ir.dtypes import COMPLEX64, DType, Shape
from dualarray.linalg.primitives import spectral
from dualarray.linalg.primitives.gaps import quotient
from dualarray.linalg.primitives.inverses import inverse
from dualarray.linalg.primitives.spectral import Extent, Spectral
from dualarray.linalg.primitives.stacks import (
    adjoint,
    as_row,
    diagonal,
    dot,
    epsilon,
    hermitian_from_lower,
    largest,
    real,
)
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, times_partial
from dualarray.ops.reductions import max_over, sum_over


class Hermitian(Spectral):
    """The eigendecomposition of the Hermitian matrix that the lower triangle stands for."""

    def decompose(self, library: Any, params: Extent, *buffers: Buffer) -> Sequence[Buffer]:
        if params == "values":
            return [library.linalg.eigvalsh(buffers[0])]
        w, v = library.linalg.eigh(buffers[0])

        def coupling() -> Buffer:
            half = library.tril(buffers[1]) + library.tril(buffers[1], -1)
            return v.conj().swapaxes(-1, -2) @ (half + half.conj().swapaxes(-1, -2)) @ v

        if len(buffers) > 1 and (rotation := spectral.adapting_rotation(library, w, coupling)) is not None:
            v = v @ rotation
        return w, v * spectral.phases(library, v) if v.dtype.kind == "c" else v

    def tangents(self, factors: Sequence[Value], divisors: Sequence[Value], da: Value) -> Sequence[Value]:
        _, v = factors
        p = dot(adjoint(v), hermitian_from_lower(da), v)
        gaps = astype(divisors[0], p.dtype)
        dv = dot(v, quotient(times_partial(p, 0.5), gaps, spectral.HERMITIAN_OVER_DIFFERENCES))
        if v.dtype.kind == "c":
            dv = ew.add(dv, times_partial(spectral.phase_rates(v, dv), v))
        return real(diagonal(p)), dv


def _down_columns(reduction: Any, x: Value) -> Value:
    return as_row(reduction(x, (len(x.shape) - 2,)))


class General(Spectral):
    """The complex eigendecomposition of any matrix. Each vector has length one, and its largest entry is real."""

    ordered = False

    def infer(self, inputs: Sequence[Any], params: Extent) -> tuple[Shape, DType]:
        shape, dtype = super().infer(inputs, params)
        return shape, np.promote_types(dtype, COMPLEX64)

    def decompose(self, library: Any, params: Extent, *buffers: Buffer) -> Sequence[Buffer]:
        if params == "values":
            return [library.linalg.eigvals(buffers[0])]
        w, v = library.linalg.eig(buffers[0])
        if library is not np and v.dtype.kind == "c":  # the rule relies on the phase that LAPACK promises
            v = v * spectral.phases(
                library, library.take_along_axis(v, abs(v).argmax(axis=-2)[..., None, :], -2)
            )
        return w, v

    def rough_divisors(self, factors: Sequence[Value]) -> list[Value]:
        """The gaps without the inverse of the vectors, which a defective matrix lacks."""
        w = factors[0]
        return [spectral.differences(w, ew.multiply(spectral.resolution(w), epsilon(w.dtype) ** -0.5))]

    def gaps(self, factors: Sequence[Value]) -> Value:
        # Rounding moves the values the further, the closer the vectors are to being dependent.
        w, v = factors
        return spectral.differences(w, ew.multiply(spectral.resolution(w), largest(inverse(detached(v)))))

    def tangents(self, factors: Sequence[Value], divisors: Sequence[Value], da: Value) -> Sequence[Value]:
        _, v = factors
        undo = inverse(v)
        # A defective matrix has no basis of eigenvectors, and what LAPACK gives is independent only by rounding.
        defective = ew.greater(largest(detached(undo)), epsilon(v.dtype) ** (-2 / 3))
        p = dot(ew.where(defective, np.nan, undo), astype(da, v.dtype), v)
        dv = dot(v, quotient(p, divisors[0]))
        stretch = real(_down_columns(sum_over, times_partial(dv, ew.conjugated(v))))
        sizes = ew.absolute(real(detached(v)))
        pivots = ew.where(ew.equal(sizes, _down_columns(max_over, sizes)), real(v), 0)
        turn = times_partial(
            _down_columns(sum_over, times_partial(ew.imag(dv), pivots)),
            ew.reciprocal(_down_columns(sum_over, ew.square(pivots))),
        )
        along = ew.add(astype(stretch, v.dtype), times_partial(astype(turn, v.dtype), 1j))
        return diagonal(p), ew.subtract(dv, times_partial(along, v))


eigh, eig = Hermitian("eigh"), General("eig")
