"""The singular value decomposition."""

from collections.abc import Sequence
from typing import Any

from dualarray.backends.protocol import Buffer
from dualarray.core.values import Value, constant
from dualarray.ir.dtypes import BOOL, Shape
from dualarray.linalg.primitives import spectral
from dualarray.linalg.primitives.gaps import Symmetry, nan_unless_zero, quotient
from dualarray.linalg.primitives.matrix_primitive import pack
from dualarray.linalg.primitives.spectral import Extent, Spectral
from dualarray.linalg.primitives.stacks import (
    adjoint,
    as_column,
    as_matrix,
    as_row,
    columns,
    diagonal,
    dot,
    real,
    total,
)
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, times_partial
from dualarray.ops.joining import concatenate
from dualarray.ops.matmul import transposed
from dualarray.ops.shaping import reshape

_SKEW_OVER_SUMS = Symmetry(-1, 1)


class Singular(Spectral):
    """The factors are ``s``, ``u`` and ``v``, with ``a = u diag(s) v^H``.

    With ``p = u^H da v``, the values move by the real part of its diagonal. Its Hermitian part over the
    differences of the values turns ``u`` and ``v`` together, and its skew part over their sums turns them
    against each other. The longer vectors also leave their span. See Note [Repeated values].
    """

    def vector_shapes(self, height: int, width: int, params: Extent) -> list[Shape]:
        return [(n, n if params == "full" else min(height, width)) for n in (height, width)]

    def decompose(self, library: Any, params: Extent, *buffers: Buffer) -> Sequence[Buffer]:
        if params == "values":
            return [library.linalg.svd(buffers[0], compute_uv=False)]
        u, s, vh = library.linalg.svd(buffers[0], full_matrices=params == "full")
        v = vh.conj().swapaxes(-1, -2)
        left, right = u[..., : s.shape[-1]], v[..., : s.shape[-1]]

        def coupling() -> Buffer:
            p = left.conj().swapaxes(-1, -2) @ buffers[1] @ right
            return -(p + p.conj().swapaxes(-1, -2))  # negated, because the values descend

        if len(buffers) > 1 and (rotation := spectral.adapting_rotation(library, s, coupling)) is not None:
            left[...], right[...] = left @ rotation, right @ rotation
        if u.dtype.kind == "c":
            phases = spectral.phases(library, left if u.shape[-2] < v.shape[-2] else right)
            left *= phases
            right *= phases
        return s, u, v

    def vanishes(self, values: Value) -> Value:
        return ew.less_equal(values, reshape(spectral.resolution(values), (*values.shape[:-1], 1)))

    def divisors(self, factors: Sequence[Value]) -> list[Value]:
        s = factors[0]
        sums = ew.add(as_row(s), as_column(s))
        return [self.gaps(factors), ew.where(ew.less_equal(sums, spectral.resolution(s)), 0, sums), s]

    def tangents(self, factors: Sequence[Value], divisors: Sequence[Value], da: Value) -> Sequence[Value]:
        (_, whole_u, whole_v), (gaps, sums, s) = factors, divisors
        if da.shape[-2] < da.shape[-1]:
            ds, dv, du = self.tangents((s, whole_v, whole_u), divisors, adjoint(da))
            return ds, du, dv
        v, (height, width) = whole_v, da.shape[-2:]
        u, moved = columns(whole_u, 0, width), dot(da, v)
        p = dot(adjoint(u), moved)
        half = times_partial(p, 0.5)
        together = quotient(half, astype(gaps, p.dtype), spectral.HERMITIAN_OVER_DIFFERENCES)
        against = quotient(half, astype(sums, p.dtype), _SKEW_OVER_SUMS)
        du, dv = dot(u, ew.add(together, against)), dot(v, ew.subtract(together, against))
        if p.dtype.kind == "c":
            rates = spectral.phase_rates(v, dv)
            du, dv = ew.add(du, times_partial(rates, u)), ew.add(dv, times_partial(rates, v))
        if height > width:
            over_s = as_row(ew.reciprocal(s))
            du = ew.add(du, times_partial(ew.subtract(moved, dot(u, p)), over_s))
            if whole_u.shape[-1] > width:
                rest = columns(whole_u, width, height)
                following = dot(ew.negative(u), adjoint(times_partial(dot(adjoint(rest), moved), over_s)))
                du = concatenate([du, following], len(du.shape) - 1)
        return real(diagonal(p)), du, dv

    # The columns that complete a full basis may also turn among themselves, as LAPACK pleases, unless there is
    # just one and it is real. That turn is unknown: it has a NaN tangent, and must have no cotangent.

    def jvp(self, out: Value, inputs: Sequence[Value], tangents: Sequence[Any], params: Extent) -> Value:
        pushed, side = super().jvp(out, inputs, tangents, params), _arbitrary_side(inputs[0], params)
        if side is None:
            return pushed
        parts, count = self.unpack(pushed, inputs[0], params), min(inputs[0].shape[-2:])
        unknown = as_matrix(total(nan_unless_zero(tangents[0], constant(True, BOOL, out.device))))
        kept, rest = columns(parts[side], 0, count), columns(parts[side], count, parts[side].shape[-1])
        parts[side] = concatenate([kept, ew.add(rest, unknown)], len(kept.shape) - 1)
        return pack(pushed.shape[:-1], out.dtype, *parts)

    def cotangent(
        self, seed: Value, index: int, out: Value, inputs: Sequence[Value], params: Extent
    ) -> Value:
        pulled, side = super().cotangent(seed, index, out, inputs, params), _arbitrary_side(inputs[0], params)
        if side is None:
            return pulled
        rest, of_rest = (
            columns(parts[side], *sorted(inputs[0].shape[-2:]))
            for parts in (self.factors(out, inputs[0], params), self.unpack(seed, inputs[0], params))
        )
        turn = dot(transposed(rest), of_rest)
        doubt = nan_unless_zero(turn, constant(True, BOOL, out.device), spectral.SKEW_OVER_DIFFERENCES)
        return ew.add(pulled, as_matrix(total(doubt)))


def _arbitrary_side(a: Value, extent: Extent) -> int | None:
    """Which factor has columns that the matrix does not determine."""
    height, width = a.shape[-2:]
    if extent != "full" or abs(height - width) <= (a.dtype.kind == "f"):
        return None
    return 1 if height > width else 2


svd = Singular("svd")
