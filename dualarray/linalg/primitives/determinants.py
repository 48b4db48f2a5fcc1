"""The determinant, which is a polynomial: its derivatives of every order exist at singular matrices too."""

import itertools
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value
from dualarray.ir.dtypes import FLOAT64, Shape
from dualarray.ir.routine import Lapack
from dualarray.linalg.primitives.inverses import inverse, unless_singular
from dualarray.linalg.primitives.matrix_primitive import Factorization, MatrixFunction, Tangents, pack
from dualarray.linalg.primitives.stacks import real, total
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import times_partial
from dualarray.ops.linear import zeros_like
from dualarray.ops.matmul import transposed
from dualarray.ops.primitive import Pullback


class Determinant(MatrixFunction):
    """``d det(a) = sum(cofactors(a) * da)``."""

    def result(self, inputs: Sequence[Any], params: None) -> Shape:
        return ()

    def evaluate(self, backend: Backend, params: None, *buffers: Buffer) -> Buffer:
        return backend.library.linalg.det(buffers[0])

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: None) -> Value:
        return total(times_partial(tangents[0], cofactors(inputs[0])))


class Cofactors(MatrixFunction):
    """The derivative of the cofactor matrix of ``a`` along ``e1`` to ``ek``, for inputs ``(a, e1, .., ek)``.

    Paired with one more direction ``e0``, that is the derivative of order ``k + 1`` of the determinant, which
    is linear in each direction and symmetric in all. So a tangent or cotangent, alike, takes the place of its
    direction, and that of ``a`` becomes a new direction.
    """

    def evaluate(self, backend: Backend, params: None, *buffers: Buffer) -> Buffer:
        library, (a, *directions) = backend.library, buffers
        with np.errstate(all="ignore"):
            if not directions:
                # Accurate however small a pivot is, since it cancels between the two factors.
                det = library.linalg.det(a)[..., None, None]
                out = det * unless_singular(library, None, library.linalg.inv, a).swapaxes(-1, -2)
                if (library.isfinite(out) & (abs(det) >= np.finfo(a.dtype).tiny)).all():
                    return out
            return _through_singular_values(library, a, directions)

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: None) -> Value:
        first, *others = (_along(each, index, inputs) for index, each in enumerate(tangents) if each)
        for term in others:
            first = ew.add(first, term)
        return first

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: None) -> Pullback:
        return _along, (index, inputs)


def _along(direction: Value, index: int, inputs: Sequence[Value]) -> Value:
    return cofactors(*(x for place, x in enumerate(inputs) if place != index or not place), direction)


def _through_singular_values(library: Any, a: Buffer, directions: Sequence[Buffer]) -> Buffer:
    """``det(a + e) = det(u) det(vh) det(diag(s) + u^H e vh^H)``, where the last factor needs no division."""
    finite = library.isfinite(a).all(axis=(-2, -1), keepdims=True)
    u, s, vh = library.linalg.svd(library.where(finite, a, a.dtype.type(0)))
    phase = (library.linalg.det(u) * library.linalg.det(vh))[..., None, None]
    u, vh = u.conj(), vh.conj()
    turned = [u.swapaxes(-1, -2) @ e @ vh.swapaxes(-1, -2) for e in directions]
    out = phase * (u @ _at_diagonal(library, s, turned) @ vh)
    return library.where(finite, out, np.nan).astype(a.dtype)


def _at_diagonal(library: Any, s: Buffer, directions: Sequence[Buffer]) -> Buffer:
    """The coefficients of ``e0`` in the derivative of the determinant at ``diag(s)`` along ``e0`` to ``ek``.

    By Leibniz's formula that derivative is a sum over distinct rows ``i0 .. ik`` and their permutations ``p``
    of ``sign(p) e0[i0, p(i0)] .. ek[ik, p(ik)]``, times the product of ``s`` over the other rows.
    """
    row = string.ascii_lowercase[: len(directions) + 1]
    others, out = _products_of_others(library, s, len(row)), 0
    for column in itertools.permutations(row):
        sign = (-1) ** sum(i > j for i, j in itertools.combinations(column, 2))
        operands = ",".join([f"...{row}", *(f"...{i}{j}" for i, j in zip(row[1:], column[1:]))])
        if column[0] == "a":
            term = library.einsum(f"{operands}->...a", others, *directions)[..., None]
            term = library.where(library.eye(s.shape[-1], dtype=bool), term, 0)
        else:
            term = library.einsum(f"{operands}->...a{column[0]}", others, *directions)
        out = out + sign * term
    return out


def _products_of_others(library: Any, s: Buffer, count: int) -> Buffer:
    """The product of `s` without each choice of `count` entries, or zero if two of them are the same."""
    n = s.shape[-1]
    index = [library.arange(n).reshape((n,) + (1,) * (count - 1 - axis)) for axis in range(count)]
    # Logarithms, because a partial product may overflow where the whole does not.
    logs = library.log(s.astype(FLOAT64)).reshape(*s.shape[:-1], *(1,) * (count - 1), n)
    for left_out in index[:-1]:
        logs = library.where(left_out == index[-1], 0, logs)
    sums = library.zeros_like(logs)
    sums[..., 1:] += library.cumsum(logs[..., :-1], axis=-1)
    sums[..., :-1] += library.cumsum(logs[..., :0:-1], axis=-1)[..., ::-1]
    for i, j in itertools.combinations(index, 2):
        sums = library.where(i == j, -np.inf, sums)
    return library.exp(sums)


class LogDeterminant(Factorization):
    """``slogdet``. With ``t = trace(a^-1 da)``: ``d log|det| = Re t`` and ``d sign = i sign Im t``."""

    def shapes(self, height: int, width: int, params: None) -> list[Shape]:
        return [(), ()]

    def factorize(self, library: Any, params: None, *buffers: Buffer) -> Sequence[Buffer]:
        return library.linalg.slogdet(buffers[0])

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: None) -> Value:
        sign, _ = self.unpack(out, inputs[0], params)
        t = total(times_partial(tangents[0], transposed(inverse(inputs[0]))))
        turn = times_partial(ew.imag(t), ew.multiply(sign, 1j)) if t.dtype.kind == "c" else zeros_like(t)
        return pack(t.shape, out.dtype, turn, real(t))


_DETERMINANT, _COFACTORS = Determinant("det", Lapack.DETERMINANT), Cofactors("cofactors", Lapack.COFACTORS)
_LOG = LogDeterminant("slogdet", Lapack.LOG_DETERMINANT)


def det(a: Value) -> Value:
    return _DETERMINANT.bind((a,))


def cofactors(a: Value, *directions: Value) -> Value:
    return _COFACTORS.bind((a, *directions))


def slogdet(a: Value) -> tuple[Value, Value]:
    sign, logarithm = _LOG.unpack(_LOG.bind((a,)), a, None)
    return sign, real(logarithm)
