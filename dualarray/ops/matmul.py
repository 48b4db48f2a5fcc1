"""Matrix products, which go to the BLAS."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.cpu.backend import CpuBackend
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core import views
from dualarray.core.devices import CPU
from dualarray.core.ownership import Cell
from dualarray.core.settings import MIN_FUSED_ELEMENTS, settings
from dualarray.core.values import Data, Value
from dualarray.ir.dtypes import FLOAT64, KERNEL_DTYPES, DType, Shape
from dualarray.ops.broadcast import broadcast_shapes, may_have_nan
from dualarray.ops.joining import concatenate
from dualarray.ops.linear import Broadcasting, view
from dualarray.ops.primitive import Addend, Primitive, Pullback, runs_at_once
from dualarray.ops.shaping import reshape
from dualarray.ops.ufuncs import add

#: A result with fewer elements is too small for the pool of buffers, and too quick to defer.
_MIN_POOLED_ELEMENTS = 8192


class Matmul(Broadcasting):
    """The product of stacks of matrices. With ``params`` true, zero wins in it, as in `strong_multiply`.

    Forward: ``da @ b + a @ db``. Reverse: ``cotangent @ b.mT`` and ``a.mT @ cotangent``.
    """

    def infer(self, inputs: Sequence[Any], params: bool) -> tuple[Shape, DType]:
        a, b = inputs
        stack = broadcast_shapes("matmul", a.shape[:-2], b.shape[:-2]) if len(b.shape) > 2 else a.shape[:-2]
        return (*stack, a.shape[-2], b.shape[-1]), a.dtype

    def work(self, inputs: Sequence[Any], shape: Shape, params: bool) -> int:
        return math.prod(shape) if inputs[0].shape[-1] else 0

    def apply(self, inputs: Sequence[Data], params: bool) -> Data:
        a, b = inputs
        is_small = len(a.shape) == len(b.shape) == 2 and 0 < a.shape[0] * b.shape[1] < _MIN_POOLED_ELEMENTS
        if is_small and runs_at_once(max(a.size, b.size), a, b):
            x, y = a.buffer, b.buffer
            out = x @ y if x.flags.forc and y.flags.forc else _dense(np, x) @ _dense(np, y)
            if not params or not may_have_nan(np, out):
                return Data(out, CPU)
        return super().apply(inputs, params)

    def evaluate(self, backend: Backend, params: bool, *buffers: Buffer) -> Buffer:
        library = backend.library
        a, b = _dense(library, buffers[0]), _dense(library, buffers[1])
        out = backend.empty(*self.infer(buffers, params))
        # Only where there are kernels to share the threads with: small arrays never wait for the compiler.
        beside_kernels = library is np and max(a.size, b.size, out.size) >= max(
            MIN_FUSED_ELEMENTS, settings().eager_below
        )
        if beside_kernels and CpuBackend.multiply(out, a, b, params, settings().threads):
            return out
        if (
            a.ndim > 2 and b.ndim == 2 and a.size and a.flags.c_contiguous
        ):  # one large product beats many small
            library.matmul(a.reshape(-1, a.shape[-1]), b, out=out.reshape(-1, b.shape[-1]))
        else:
            library.matmul(a, b, out=out)
        if params and library is not np and out.dtype in KERNEL_DTYPES:
            return library.redo_nans(out, a, b)
        if params and may_have_nan(library, out):
            return library.where(library.isnan(out), _product_where_zero_wins(library, a, b), out)
        return out

    def jvp(
        self, out: Value, inputs: Sequence[Value], tangents: Sequence[Value | None], params: bool
    ) -> Value:
        (a, b), (da, db) = inputs, tangents
        terms = [self.batch((da, b), (True, False), True)] if da else []
        terms += [self.batch((a, db), (False, True), True)] if db else []
        return add(*terms) if len(terms) == 2 else terms[0]

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: bool) -> Pullback:
        a, b = inputs
        return (_contribution, (b, 1)) if index == 0 else (_to_right, (a, len(b.shape) == 2))


def _to_right(cotangent: Value, a: Value, single: bool) -> Value | Addend:
    # Sum over the stack inside the product, rather than store a product for each matrix.
    if single and len(a.shape) > 2:
        a, cotangent = (reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])) for x in (a, cotangent))
    return _contribution(a, cotangent, 0)


def _contribution(left: Value, right: Value, axis: int) -> Value | Addend:
    """The `contracted` product, or where that is larger than its factors, an addend for a `ProductSum`."""
    matrices = len(left.shape) == len(right.shape) == 2
    if matrices and left.size + right.size < left.shape[1 - axis] * right.shape[1 - axis]:
        return Addend(add_product, (left, right, axis))
    return contracted(left, right, axis)


def contracted(left: Value, right: Value, axis: int) -> Value:
    """The product that sums over the rows of both (`axis` 0) or over their columns (1). Zero wins in it."""
    return _MATMUL.bind((left, transposed(right)) if axis else (transposed(left), right), True)


#: Factors wait until they have this many times the elements of their product.
_WAITING = 8


class ProductSum(Cell):
    """The cotangent of a matrix that a loop multiplies by thin ones, as a recurrent network does.

    Each step adds a product as large as the matrix, of factors that are far smaller. The sum of such products
    is one product of the factors laid end to end, which is made only when the total is read.
    """

    __slots__ = ("_axis", "_factors", "_size", "_total")

    def __init__(self, total: Value | None) -> None:
        self._total = total
        self._factors: list[tuple[Value, Value]] = []
        self._axis = self._size = 0

    def include(self, left: Value, right: Value, axis: int) -> None:
        if axis != self._axis or self._size > _WAITING * left.shape[1 - axis] * right.shape[1 - axis]:
            self._settle()
        self._factors.append((left, right))
        self._axis = axis
        self._size += left.size + right.size

    def _settle(self) -> None:
        if self._factors:
            left, right = (concatenate(pieces, self._axis) for pieces in zip(*self._factors))
            product = contracted(left, right, self._axis)
            self._total = product if self._total is None else add(self._total, product)
            self._factors, self._size = [], 0

    @property
    def value(self) -> Value:
        self._settle()
        assert self._total is not None
        return self._total

    @value.setter
    def value(self, total: Value) -> None:
        self._total = total


def add_product(total: Cell | None, model: Any, left: Value, right: Value, axis: int) -> Cell:
    if type(total) is not ProductSum:
        total = ProductSum(total.value if total else None)
    total.include(left, right, axis)
    return total


def _dense(library: Any, x: Buffer) -> Buffer:
    """The BLAS needs rows or columns to be contiguous; without that NumPy may use a slow loop."""
    if library is np and x.flags.forc:
        return x
    rows, columns = x.strides[-2:]
    return x if min(rows, columns) == x.itemsize else library.ascontiguousarray(x)


def _product_where_zero_wins(library: Any, a: Buffer, b: Buffer) -> Buffer:
    """The product of the finite entries, and infinity or NaN where another entry meets a nonzero."""
    bad_a, bad_b = ~library.isfinite(a), ~library.isfinite(b)
    finite = library.where(bad_a, 0, a) @ library.where(bad_b, 0, b)
    met = bad_a.astype(FLOAT64) @ (b != 0).astype(FLOAT64) + (a != 0).astype(FLOAT64) @ bad_b.astype(FLOAT64)
    if a.dtype.kind == "c":
        return library.where(met > 0, np.nan, finite).astype(a.dtype)
    sign_a, sign_b = ((x > 0).astype(FLOAT64) - (x < 0) for x in (a, b))
    balance = (sign_a * bad_a) @ sign_b + sign_a @ (sign_b * bad_b)
    unbounded = library.where(abs(balance) == met, library.copysign(np.inf, balance), np.nan)
    return library.where(met > 0, unbounded, finite).astype(a.dtype)


class Gram(Primitive):
    """``x.mT @ x``. By symmetry its derivative takes one product, where that of two factors takes two.

    Only the levels that differentiate see it. For any other it is a plain product.
    """

    def infer(self, inputs: Sequence[Any], params: None) -> tuple[Shape, DType]:
        *stack, _, columns = inputs[0].shape
        return (*stack, columns, columns), inputs[0].dtype

    def bind(self, inputs: Sequence[Any], params: None = None) -> Value:
        (x,) = inputs
        if x.height and x.level.differentiates and not x.level.symbolic:
            return super().bind(inputs, params)
        return matmul(transposed(x), x)

    def jvp(self, out: Value, inputs: Sequence[Value], tangents: Sequence[Any], params: None) -> Value:
        return _symmetrised(contracted(inputs[0], tangents[0], 0))

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: None) -> Pullback:
        return _from_gram, (inputs[0],)


def _symmetrised(x: Value) -> Value:
    return add(x, transposed(x))


def _from_gram(cotangent: Value, x: Value) -> Value:
    return _MATMUL.bind((x, _symmetrised(cotangent)), True)


_MATMUL, _GRAM = Matmul("matmul"), Gram("gram")


def transposed(x: Value) -> Value:
    rank = len(x.shape)
    return view(x, views.permuting(x.shape, (*range(rank - 2), rank - 1, rank - 2)))


def matmul(a: Value, b: Value) -> Value:
    return _MATMUL.bind((a, b), False)


def gram(x: Value) -> Value:
    return _GRAM.bind((x,))
