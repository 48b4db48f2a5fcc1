"""Solving and inverting.

``params`` is the name of the user's function if a singular matrix is an error. Derivative rules pass None,
and get NaN for that matrix alone.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value
from dualarray.ir.dtypes import Shape
from dualarray.ir.routine import Lapack
from dualarray.linalg.primitives.matrix_primitive import MatrixFunction, Tangents
from dualarray.linalg.primitives.stacks import dot
from dualarray.ops import ufuncs as ew
from dualarray.ops.matmul import transposed
from dualarray.ops.primitive import Pullback


def unless_singular(library: Any, name: str | None, routine: Callable[[Buffer], Buffer], a: Buffer) -> Buffer:
    """``routine(a)``. NumPy raises for a whole stack and CuPy raises nothing, so find the singular matrices."""
    try:
        out = routine(a)
        if library is np or library.isfinite(out).all():
            return out
    except LinAlgError:
        pass
    singular = (library.linalg.slogdet(a)[1] == -np.inf)[..., None, None]
    if name and singular.any():
        raise LinAlgError(
            f"{name}: Singular matrix, in an array of shape {a.shape}; "
            "lstsq and pinv take matrices of any rank"
        )
    regular = library.where(singular, library.eye(a.shape[-1], dtype=a.dtype), a)
    return library.where(singular, a.dtype.type(np.nan), routine(regular))


def _solve(library: Any, a: Buffer, b: Buffer, shape: Shape) -> Buffer:
    """Solve the systems. Right-hand sides that share a matrix become columns, so that it is factorized once."""
    shared = len(shape) - a.ndim
    while shared < len(shape) - 2 and a.shape[0] == 1:
        a, shared = a[0], shared + 1
    front, back = tuple(range(shared)), tuple(range(-shared, 0))
    b = library.moveaxis(library.broadcast_to(b, shape), front, back)
    a = library.broadcast_to(a, shape[shared:-1] + a.shape[-1:])
    x = library.linalg.solve(a, b.reshape(*a.shape[:-1], math.prod(shape[:shared]) * shape[-1]))
    return library.moveaxis(x.reshape(b.shape), back, front)


class Solve(MatrixFunction):
    """``x`` with ``a x = b``, so ``a dx = db - da x``."""

    def result(self, inputs: Sequence[Any], params: str | None) -> Shape:
        return inputs[1].shape[-2:]

    def evaluate(self, backend: Backend, params: str | None, *buffers: Buffer) -> Buffer:
        library, (a, b), (shape, dtype) = backend.library, buffers, self.infer(buffers, params)
        x = unless_singular(library, params, lambda a: _solve(library, a, b, shape), a)
        # A column of zero tangents stays zero, whatever the matrix holds.
        return x if params else library.where((b != 0).any(axis=-2, keepdims=True), x, dtype.type(0))

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: str | None) -> Value:
        da, db = tangents
        if da:
            db = ew.subtract(db, dot(da, out)) if db else dot(da, ew.negative(out))
        return solve(inputs[0], db)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: str | None) -> Pullback | None:
        return (_solve_transposed, (inputs[0],)) if index else super().vjp(index, out, inputs, params)


def _solve_transposed(cotangent: Value, a: Value) -> Value:
    return solve(transposed(a), cotangent)


class Inverse(MatrixFunction):
    """``d(a^-1) = -a^-1 da a^-1``."""

    def evaluate(self, backend: Backend, params: str | None, *buffers: Buffer) -> Buffer:
        return unless_singular(backend.library, params, backend.library.linalg.inv, buffers[0])

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: str | None) -> Value:
        return dot(ew.negative(out), tangents[0], out)


_SOLVE, _INVERSE = Solve("solve", Lapack.SOLVE), Inverse("inv", Lapack.INVERSE)


def solve(a: Value, b: Value, name: str | None = None) -> Value:
    return _SOLVE.bind((a, b), name)


def inverse(a: Value, name: str | None = None) -> Value:
    return _INVERSE.bind((a,), name)
