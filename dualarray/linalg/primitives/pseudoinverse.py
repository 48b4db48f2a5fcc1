"""The pseudo-inverse. It has a rule of its own because it is smooth where singular values repeat."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.batching import detached
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value, constant
from dualarray.ir.dtypes import Shape, real_dtype
from dualarray.linalg.primitives.matrix_primitive import MatrixFunction, Tangents
from dualarray.linalg.primitives.singular import svd
from dualarray.linalg.primitives.stacks import adjoint, as_column, as_row, columns, dot, epsilon
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import times_partial
from dualarray.ops.matmul import transposed


def rounding_level(a: Any) -> float:
    """The fraction of the largest singular value up to which the others count as zero by default."""
    return max(a.shape[-2:]) * epsilon(a.dtype)


def cutoff(a: Value, rtol: Value | None) -> Value:
    return rtol or constant(rounding_level(a), real_dtype(a.dtype), a.device)


def is_kept(s: Value, rtol: Value) -> Value:
    """Which singular values count, as a row. `rtol` is one number or a stack of matrices of one entry."""
    return ew.greater(as_row(s), ew.multiply(columns(as_row(s), 0, 1), rtol))


class Pseudoinverse(MatrixFunction):
    """The pseudo-inverse of matrices that are not wide. A second input is the relative cutoff of each.

    While the rank stays the same (Golub and Pereyra, 1973),
    ``dx = -x da x + x x^H da^H (1 - a x) + (1 - x a) da^H x^H x``.
    """

    def result(self, inputs: Sequence[Any], params: None) -> Shape:
        return inputs[0].shape[:-3:-1]

    def evaluate(self, backend: Backend, params: None, *buffers: Buffer) -> Buffer:
        library, (a, *rtol) = backend.library, buffers
        s, u, v, _ = svd.factorize(library, "vectors", a)
        s = s[..., None, :]
        kept = s > s[..., :1] * (rtol[0] if rtol else rounding_level(a))
        return (v / library.where(kept, s, np.inf).astype(s.dtype)) @ u.conj().swapaxes(-1, -2)

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: None) -> Value:
        (a, *rtol), da, x = inputs, tangents[0], out
        back, inside = adjoint(da), dot(x, da)
        outside = dot(dot(x, adjoint(x)), ew.subtract(back, dot(back, a, x)))
        unseen = ew.subtract(adjoint(inside), dot(dot(x, a), adjoint(inside)))
        dx = ew.add(outside, dot(ew.subtract(unseen, inside), x))
        return ew.add(dx, _truncation_term(a, rtol[0], da)) if rtol else dx


def _truncation_term(a: Value, rtol: Value, da: Value) -> Value:
    """What singular values add that are cut off although they are not zero.

    With ``p = u^H da v``, a kept value ``s`` and a dropped one ``t`` add ``(p + p^H t / s) t / (s (s^2 - t^2))``
    to both of their entries of ``v^H dx u``.
    """
    s, u, v = svd(a, "vectors")
    dropped = ew.logical_and(ew.logical_not(is_kept(s, rtol)), is_kept(s, cutoff(a, None)))
    pairs = ew.logical_and(transposed(is_kept(s, rtol)), dropped)
    large, small = ew.where(pairs, as_column(s), 1), ew.where(pairs, as_row(s), 0)
    ratio = ew.divide(small, large)
    weight = ew.divide(ratio, ew.multiply(ew.subtract(large, small), ew.add(large, small)))
    direct, crossed = (ew.add(each, transposed(each)) for each in (weight, ew.multiply(weight, ratio)))
    p = dot(adjoint(u), da, v)
    return dot(v, ew.add(times_partial(p, direct), times_partial(adjoint(p), crossed)), adjoint(u))


_PSEUDOINVERSE = Pseudoinverse("pinv")


def pinv(a: Value, rtol: Value | None) -> Value:
    if a.shape[-2] < a.shape[-1]:
        return transposed(pinv(transposed(a), rtol))
    return _PSEUDOINVERSE.bind((a, detached(rtol)) if rtol else (a,))
