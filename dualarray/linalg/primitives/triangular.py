"""The factorizations with a triangular factor: Cholesky and QR."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value
from dualarray.ir.dtypes import Shape
from dualarray.ir.routine import Lapack
from dualarray.linalg.primitives.inverses import inverse
from dualarray.linalg.primitives.matrix_primitive import Factorization, MatrixFunction, Tangents, pack
from dualarray.linalg.primitives.stacks import (
    adjoint,
    below_diagonal,
    columns,
    dot,
    epsilon,
    hermitian_from_lower,
    identity_like,
    largest,
    offsets,
    on_diagonal,
    rows,
)
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import times_partial
from dualarray.ops.joining import concatenate, padded

#: Larger triangular matrices are taken by halves.
_MAX_UNSPLIT_ROWS = 256


def _lower_half(x: Value) -> Value:
    """The lower triangle, with half of the diagonal."""
    return ew.where(on_diagonal(x), times_partial(x, 0.5), below_diagonal(x))


class Cholesky(MatrixFunction):
    """``a = l l^H``, so ``l^-1 da l^-H = m + m^H`` with ``m = l^-1 dl``, which is lower triangular."""

    def evaluate(self, backend: Backend, params: None, *buffers: Buffer) -> Buffer:
        library, (a,) = backend.library, buffers
        try:
            lower = library.linalg.cholesky(a)
            # CuPy raises nothing, but leaves the pivot at which it failed.
            if library is np or (lower.diagonal(0, -2, -1).real > 0).all() or library.isnan(a).any():
                return lower
        except LinAlgError:
            pass
        raise LinAlgError(
            f"cholesky: Matrix is not positive definite, in an array of shape {a.shape}; "
            "add a small multiple of the identity, or use eigh"
        )

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: None) -> Value:
        return _cholesky_tangent(out, tangents[0])


def _cholesky_tangent(lower: Value, da: Value) -> Value:
    """The tangent of the factor from the lower triangle of `da`. By halves, it skips the products with zeros.

    From ``a21 = l21 l11^H`` and ``a22 - l21 l21^H = l22 l22^H`` follow ``dl21`` and the tangent of the last.
    """
    size = lower.shape[-1]
    if size <= _MAX_UNSPLIT_ROWS:
        undo = inverse(lower)
        return dot(lower, _lower_half(dot(undo, hermitian_from_lower(da), adjoint(undo))))
    half = size // 2
    (l11, l21, l22), (da11, da21, da22) = _lower_blocks(lower, half), _lower_blocks(da, half)
    dl11 = _cholesky_tangent(l11, da11)
    dl21 = dot(ew.subtract(da21, dot(l21, adjoint(dl11))), adjoint(_triangular_inverse(l11)))
    moved = dot(dl21, adjoint(l21))
    return _from_lower_blocks(
        dl11, dl21, _cholesky_tangent(l22, ew.subtract(da22, ew.add(moved, adjoint(moved))))
    )


def _triangular_inverse(lower: Value) -> Value:
    size = lower.shape[-1]
    if size <= _MAX_UNSPLIT_ROWS:
        return inverse(lower)
    l11, l21, l22 = _lower_blocks(lower, size // 2)
    first, last = _triangular_inverse(l11), _triangular_inverse(l22)
    return _from_lower_blocks(first, ew.negative(dot(last, l21, first)), last)


def _lower_blocks(x: Value, split: int) -> tuple[Value, Value, Value]:
    """The blocks 11, 21 and 22 of each matrix."""
    top, bottom = rows(x, 0, split), rows(x, split, x.shape[-1])
    return columns(top, 0, split), columns(bottom, 0, split), columns(bottom, split, x.shape[-1])


def _from_lower_blocks(x11: Value, x21: Value, x22: Value) -> Value:
    last = len(x11.shape) - 1
    return concatenate([padded(x11, -1, 0, x22.shape[-1]), concatenate([x21, x22], last)], last - 1)


class QR(Factorization):
    """The QR factorization. ``params`` says whether ``q`` is square.

    Let ``a1 = q1 r1`` be the leading columns, for which ``r1`` is square. In ``q1^H da1 r1^-1 = w + dr1 r1^-1``
    the rotation ``w = q1^H dq1`` is skew, and the last term is upper triangular with a real diagonal, which
    fixes ``w``. Then ``dr = q1^H da - w r``, and ``dq1`` is ``q1 w`` plus what ``da1 r1^-1`` has outside ``q1``.
    """

    def shapes(self, height: int, width: int, params: bool) -> list[Shape]:
        inner = height if params else min(height, width)
        return [(height, inner), (inner, width)]

    def factorize(self, library: Any, params: bool, *buffers: Buffer) -> Sequence[Buffer]:
        return library.linalg.qr(buffers[0], "complete" if params else "reduced")

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: bool) -> Value:
        (da,), (q, r) = tangents, self.unpack(out, inputs[0], params)
        *stack, height, width = da.shape
        inner = min(height, width)
        q, rest, r = columns(q, 0, inner), columns(q, inner, q.shape[-1]), rows(r, 0, inner)
        undo, inside = inverse(columns(r, 0, inner)), dot(adjoint(q), da)
        half = _lower_half(dot(columns(inside, 0, inner), undo))
        turn = ew.subtract(half, adjoint(half))
        dq, dr = dot(q, turn), ew.where(ew.less(offsets(r), 0), 0, ew.subtract(inside, dot(turn, r)))
        if height > width:
            dq = ew.add(dq, dot(ew.subtract(da, dot(q, inside)), undo))
            if params:
                dq = concatenate([dq, _completion_tangent(q, rest, dq)], len(stack) + 1)
                dr = padded(dr, -2, 0, height - width)
        return pack(tuple(stack), out.dtype, dq, dr)


def _completion_tangent(q: Value, rest: Value, dq: Value) -> Value:
    """The tangent of the columns that make `q` square: they stay orthogonal to it, and turn among themselves.

    A product of ``n`` reflections differs from the identity ``[e1 e2]`` by a matrix of rank ``n``. With that,
    orthogonality gives ``rest = e2 + (q - e1) w``, where ``top(q - e1)^H w = bottom(q)^H``, and so the turn.
    That system is singular where LAPACK skips a reflection. The columns jump there, and are given no turn.
    """
    height, width = q.shape[-2:]
    shifted = ew.subtract(q, identity_like(q))
    undo = inverse(adjoint(rows(shifted, 0, width)))
    undo = ew.where(ew.less(largest(undo), epsilon(q.dtype) ** -0.5), undo, 0)
    w = dot(undo, adjoint(rows(q, width, height)))
    dw = dot(undo, ew.subtract(adjoint(rows(dq, width, height)), dot(adjoint(rows(dq, 0, width)), w)))
    # `rest` is orthogonal to q, so of q - e1 it sees only -e1.
    turn = ew.subtract(dot(adjoint(rest), dq, w), dot(adjoint(rows(rest, 0, width)), dw))
    return ew.subtract(dot(rest, turn), dot(q, dot(adjoint(dq), rest)))


_CHOLESKY, _QR = Cholesky("cholesky", Lapack.CHOLESKY), QR("qr")


def cholesky(a: Value) -> Value:
    return _CHOLESKY.bind((a,))


def qr(a: Value, complete: bool) -> list[Value]:
    return _QR.unpack(_QR.bind((a,), complete), a, complete)
