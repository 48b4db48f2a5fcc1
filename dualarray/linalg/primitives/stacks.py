"""The vocabulary of the derivative rules. Everything here acts on stacks, along the last axes."""

import numpy as np

from dualarray.core.values import Value
from dualarray.ir.dtypes import DType, real_dtype
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.indexed import iota
from dualarray.ops.matmul import transposed
from dualarray.ops.primitive import TABLE
from dualarray.ops.reductions import max_over, sum_over
from dualarray.ops.shaping import narrow, reshape


def epsilon(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def dot(first: Value, *others: Value) -> Value:
    """A matrix product, from the left, in which a zero factor gives zero even beside infinity or NaN."""
    for other in others:
        first = TABLE["matmul"].bind((first, other), True)
    return first


def adjoint(x: Value) -> Value:
    return transposed(ew.conjugated(x))


def real(x: Value) -> Value:
    return astype(x, real_dtype(x.dtype))


def as_row(x: Value) -> Value:
    return reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def as_column(x: Value) -> Value:
    return reshape(x, (*x.shape, 1))


def as_matrix(x: Value) -> Value:
    """Each number as a matrix of one entry."""
    return reshape(x, (*x.shape, 1, 1))


def rows(x: Value, start: int, stop: int) -> Value:
    return narrow(x, len(x.shape) - 2, range(start, stop))


def columns(x: Value, start: int, stop: int) -> Value:
    return narrow(x, len(x.shape) - 1, range(start, stop))


def last_axes(x: Value, count: int) -> tuple[int, ...]:
    return tuple(range(len(x.shape) - count, len(x.shape)))


def total(x: Value) -> Value:
    """The sum of each matrix's entries."""
    return sum_over(x, last_axes(x, 2))


def largest(x: Value) -> Value:
    """The greatest magnitude in each matrix, as a matrix of one entry."""
    return as_matrix(max_over(ew.absolute(x), last_axes(x, 2)))


def offsets(x: Value) -> Value:
    """How far above the main diagonal each entry of such a matrix is."""
    return ew.subtract(iota(x.shape[-1], x.device), as_column(iota(x.shape[-2], x.device)))


def on_diagonal(x: Value) -> Value:
    return ew.equal(offsets(x), 0)


def identity_like(x: Value) -> Value:
    """One identity matrix of the size of those in the stack."""
    return astype(on_diagonal(x), x.dtype)


def below_diagonal(x: Value) -> Value:
    return ew.where(ew.less(offsets(x), 0), x, 0)


def diagonal(x: Value, offset: int = 0) -> Value:
    *stack, height, width = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    count = max(min(height - row, width - column), 0)
    start = row * width + column if count else 0
    flat = reshape(x, (*stack, height * width))
    return narrow(flat, len(stack), range(start, start + count * (width + 1), width + 1))


def hermitian_from_lower(x: Value) -> Value:
    """The matrix that LAPACK sees: it reads the lower triangle, and of the diagonal the real part."""
    lower = below_diagonal(x)
    return ew.where(on_diagonal(x), astype(real(x), x.dtype), ew.add(lower, adjoint(lower)))
