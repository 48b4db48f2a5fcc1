"""Linear systems with a structure that makes them cheap, and their derivatives too.

With ``a x = b``, the tangent solves ``a dx = db - da x``. The cotangent of `b` solves the transposed system, and
that of `a` is the part of ``-outer(that, x)`` which the structure stores.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value
from dualarray.interop.scipy.host import each_of_stack, on_host
from dualarray.interop.sliding import convolve
from dualarray.ir.dtypes import Shape
from dualarray.linalg.primitives.inverses import unless_singular
from dualarray.linalg.primitives.matrix_primitive import MatrixFunction, Tangents
from dualarray.linalg.primitives.stacks import as_column, columns, dot, offsets, rows
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import times_partial
from dualarray.ops.joining import padded
from dualarray.ops.lines import flipped
from dualarray.ops.matmul import transposed
from dualarray.ops.primitive import Pullback
from dualarray.ops.reductions import sum_over
from dualarray.ops.shaping import reshape


class Structure(Protocol):
    def solved(self, a: Any, b: Any) -> Any:
        """The solution for one matrix, on ndarrays."""

    def product(self, a: Value, x: Value) -> Value:
        """The matrix that `a` stands for, times `x`."""

    def transposed_solution(self, cotangent: Value, a: Value) -> Value: ...


@dataclass(frozen=True)
class Triangular:
    """One triangle of a square matrix."""

    lower: bool

    def triangle(self, a: Value) -> Value:
        return ew.where((ew.less_equal if self.lower else ew.greater_equal)(offsets(a), 0), a, 0)

    def solved(self, a: Any, b: Any) -> Any:
        from scipy import linalg

        return linalg.solve_triangular(a, b, lower=self.lower, check_finite=False)

    def product(self, a: Value, x: Value) -> Value:
        return dot(self.triangle(a), x)

    def transposed_solution(self, cotangent: Value, a: Value) -> Value:
        return solve(Triangular(not self.lower), transposed(a), cotangent)


@dataclass(frozen=True)
class Banded:
    """Diagonals as rows: entry ``[i, j]`` of the matrix is at ``[above + i - j, j]``."""

    below: int
    above: int

    def by_rows(self, bands: Value) -> Value:
        """Each diagonal shifted so that entry ``[i, j]`` is in column ``i``.

        A row that is read one element shorter than it was written starts one place later each time.
        """
        *stack, count, n = bands.shape
        flat = reshape(padded(bands, -1, 0, count), (*stack, count * (n + count)))
        sheared = reshape(columns(flat, 0, count * (n + count - 1)), (*stack, count, n + count - 1))
        return columns(sheared, self.above, self.above + n)

    def solved(self, a: Any, b: Any) -> Any:
        from scipy import linalg

        if len(b) == 1:  # older versions of SciPy take the wrong row here
            return b / a[self.above]
        return linalg.solve_banded((self.below, self.above), a, b, check_finite=False)

    def product(self, a: Value, x: Value) -> Value:
        lines = transposed(x)
        bands = reshape(a, (*a.shape[:-2], 1, *a.shape[-2:]))
        terms = self.by_rows(times_partial(bands, transposed(as_column(lines))))
        return transposed(sum_over(terms, (len(terms.shape) - 2,)))

    def transposed_solution(self, cotangent: Value, a: Value) -> Value:
        return solve(Banded(self.above, self.below), flipped(self.by_rows(a), -2), cotangent)


@dataclass(frozen=True)
class Recursive:
    """A filter's denominator, as one row: the lower triangular matrix with those constant diagonals."""

    def solved(self, a: Any, b: Any) -> Any:
        from scipy import signal

        return signal.lfilter(np.ones(1, a.dtype), a[0], b, axis=0)

    def product(self, a: Value, x: Value) -> Value:
        return rows(transposed(convolve(a, transposed(x))), 0, x.shape[-2])

    def transposed_solution(self, cotangent: Value, a: Value) -> Value:
        return flipped(solve(self, a, flipped(cotangent, -2)), -2)


def by_columns(routine: Callable[[Any, Any], Any], a: Any, b: Any, shape: Shape) -> Any:
    """`routine` over two stacks. Members of `b` that share the one `a`, as directions do, become its columns."""
    b = np.broadcast_to(b, shape[:-2] + b.shape[-2:])
    if math.prod(a.shape[:-2]) > 1:
        return each_of_stack(routine, shape[:-2], np.broadcast_to(a, shape[:-2] + a.shape[-2:]), b)
    sides = b.swapaxes(0, -2)
    x = routine(a.reshape(a.shape[-2:]), sides.reshape(len(sides), -1))
    return x.reshape(-1, *sides.shape[1:]).swapaxes(0, -2)


class StructuredSolve(MatrixFunction):
    """``params`` is a `Structure`."""

    def result(self, inputs: Sequence[Any], params: Structure) -> Shape:
        return inputs[1].shape[-2:]

    def evaluate(self, backend: Backend, params: Structure, *buffers: Buffer) -> Buffer:
        library, (a, b), (shape, dtype) = backend.library, buffers, self.infer(buffers, params)
        if library is not np and isinstance(params, Triangular):  # cheaper than the trip to the host
            a = library.broadcast_to(
                library.tril(a) if params.lower else library.triu(a), shape[:-1] + a.shape[-1:]
            )
            routine = lambda a: library.linalg.solve(a, library.broadcast_to(b, shape))
            return unless_singular(library, "solve_triangular", routine, a)
        return on_host(backend, lambda a, b: by_columns(params.solved, a, b, shape), dtype, a, b)

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: Structure) -> Value:
        da, db = tangents
        moved = da and params.product(da, ew.negative(out))
        return solve(params, inputs[0], ew.add(db, moved) if da and db else db or moved)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Structure) -> Pullback | None:
        return (
            (params.transposed_solution, (inputs[0],)) if index else super().vjp(index, out, inputs, params)
        )


_SOLVE = StructuredSolve("structured_solve")


def solve(structure: Structure, a: Value, b: Value) -> Value:
    return _SOLVE.bind((a, b), structure)
