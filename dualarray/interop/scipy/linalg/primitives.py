"""The primitives for the LU factorization and for analytic functions of a matrix."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from dualarray.autodiff.batching import detached
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value
from dualarray.interop.scipy.host import each_of_stack, on_host
from dualarray.interop.scipy.systems import Triangular, solve
from dualarray.ir.dtypes import Shape
from dualarray.linalg.primitives.matrix_primitive import MatrixFunction, Tangents
from dualarray.linalg.primitives.stacks import below_diagonal, columns, dot, identity_like, largest, rows
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, broadcast_shapes, times_partial
from dualarray.ops.indexed import iota
from dualarray.ops.joining import concatenate, padded
from dualarray.ops.linear import broadcast_to, zeros_like
from dualarray.ops.matmul import transposed


def row_order(pivots: Any, height: int) -> Any:
    """Which row of the matrix each row of ``l u`` is, from LAPACK's successive exchanges."""
    order = list(range(height))
    for row, other in enumerate(pivots.tolist()):
        order[row], order[other] = order[other], order[row]
    return np.array(order)


def _packed_lu(a: Any) -> Any:
    (getrf,) = linalg.get_lapack_funcs(("getrf",), (a,))
    lu, pivots, _ = getrf(a)
    return np.column_stack([lu, np.resize(pivots, len(a)), row_order(pivots, len(a))])


class LU(MatrixFunction):
    """Both factors in one matrix, and two more columns: LAPACK's pivots, and their `row_order`.

    With ``p a = l u`` and ``f = l^-1 p da u^-1``, the part of ``f`` below the diagonal is ``l^-1 dl`` and the
    rest is ``du u^-1``. That holds for a matrix of any shape, once identities have made its factors square.
    """

    def result(self, inputs: Sequence[Any], params: None) -> Shape:
        height, width = inputs[0].shape[-2:]
        return height, width + 2

    def evaluate(self, backend: Backend, params: None, *buffers: Buffer) -> Buffer:
        (a,) = buffers
        return on_host(backend, lambda a: each_of_stack(_packed_lu, a.shape[:-2], a), a.dtype, a)

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: None) -> Value:
        height, width = inputs[0].shape[-2:]
        inner, both = min(height, width), columns(out, 0, width)
        lower = padded(columns(below_diagonal(both), 0, inner), -1, 0, height - inner)
        lower = ew.add(lower, identity_like(lower))
        upper = padded(rows(Triangular(False).triangle(both), 0, inner), -2, 0, width - inner)
        upper = ew.add(upper, ew.multiply(identity_like(upper), _beyond(inner, width, out)))
        places = astype(iota(height, out.device), out.dtype)
        exchange = astype(ew.equal(columns(detached(out), width + 1, width + 2), places), out.dtype)
        half = solve(Triangular(True), lower, dot(exchange, tangents[0]))
        f = transposed(solve(Triangular(True), transposed(upper), transposed(half)))
        moved = ew.add(dot(lower, below_diagonal(f)), dot(Triangular(False).triangle(f), upper))
        return padded(moved, -1, 0, 2)


def _beyond(start: int, count: int, model: Value) -> Value:
    return astype(ew.greater_equal(iota(count, model.device), start), model.dtype)


def _evaluated(name: str, a: Any) -> Any:
    if name == "expm":
        return linalg.expm(a)

    def one(a: Any) -> Any:
        if not np.isfinite(a).all():
            return np.full_like(a, np.nan)
        with warnings.catch_warnings(action="ignore"):  # of the conditioning of the doubled matrices
            out = getattr(linalg, name)(a)
        if a.dtype.kind == "c" or out.dtype.kind != "c":
            return out
        return out.real if abs(out.imag).max() <= 1e3 * np.finfo(a.dtype).eps * abs(out).max() else a * np.nan

    return each_of_stack(one, a.shape[:-2], a)


class Analytic(MatrixFunction):
    """``params`` is SciPy's name. A real matrix whose result would be complex gives NaN.

    The derivative along ``e`` is the upper right block of the function of ``[[a, e], [0, a]]``, and its
    transpose is the derivative at ``a^T``.
    """

    def evaluate(self, backend: Backend, params: str, *buffers: Buffer) -> Buffer:
        return on_host(backend, lambda a: _evaluated(params, a), buffers[0].dtype, *buffers)

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: str) -> Value:
        (a,), (e,) = inputs, tangents
        shape, n = broadcast_shapes(self.name, a.shape, e.shape), a.shape[-1]
        # A large `e` would make SciPy scale and square more often than `a` needs, which costs digits.
        size = largest(detached(e))
        size = astype(ew.where(ew.greater(size, 1), size, 1), e.dtype)
        a, e = broadcast_to(a, shape), broadcast_to(ew.divide(e, size), shape)
        halves = [concatenate(half, len(shape) - 1) for half in ([a, e], [zeros_like(a), a])]
        doubled = self.bind((concatenate(halves, len(shape) - 2),), params)
        return times_partial(columns(rows(doubled, 0, n), n, 2 * n), size)

    def cotangent(self, seed: Value, index: int, out: Value, inputs: Sequence[Value], params: str) -> Value:
        return self.tangent(out, (transposed(inputs[0]),), (seed,), params)


_LU, _ANALYTIC = LU("lu"), Analytic("matrix_function")


def lu(a: Value) -> Value:
    return _LU.bind((a,))


def analytic(name: str, a: Value) -> Value:
    return _ANALYTIC.bind((a,), name)
