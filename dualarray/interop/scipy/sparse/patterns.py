"""Where the entries of a sparse matrix are. The places are constants, and may repeat: such entries add."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from dualarray.array.foreign import copy_in
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.devices import CPU, Device
from dualarray.core.values import Value
from dualarray.interop.scipy import systems
from dualarray.interop.scipy.host import on_host
from dualarray.ir.dtypes import Shape
from dualarray.linalg.primitives.matrix_primitive import MatrixFunction, Tangents
from dualarray.ops.broadcast import times_partial
from dualarray.ops.indexed import gather, scatter_add
from dualarray.ops.linear import full
from dualarray.ops.matmul import transposed
from dualarray.ops.primitive import Pullback
from dualarray.ops.shaping import move_axis
from dualarray.ops.ufuncs import add


class Pattern:
    def __init__(self, rows: Any, columns: Any, shape: tuple[int, int]) -> None:
        self.rows, self.columns, self.shape = np.array(rows, np.int64), np.array(columns, np.int64), shape
        self._indices: dict[Device, tuple[Value, Value]] = {}
        self._last: tuple[Any, Any] | None = None

    @functools.cached_property
    def transposed(self) -> "Pattern":
        return Pattern(self.columns, self.rows, self.shape[::-1])

    @functools.cached_property
    def _template(self) -> Any:
        return scipy.sparse.coo_array((np.zeros(len(self.rows), bool), (self.rows, self.columns)), self.shape)

    def filled(self, data: Any) -> Any:
        """SciPy's matrix with these entries. The constructor would check the places each time."""
        matrix = copy.copy(self._template)
        matrix.data = np.ascontiguousarray(data)
        return matrix

    @functools.cached_property
    def _merging(self) -> tuple[Any, Any]:
        """The compressed rows of the distinct places, and the matrix that adds up the entries at each."""
        keys, places = np.unique(self.rows * self.shape[1] + self.columns, return_inverse=True)
        template = scipy.sparse.csr_array((np.ones(len(keys)), np.divmod(keys, self.shape[1])), self.shape)
        return template, scipy.sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))))

    def compressed(self, data: Any) -> Any:
        """As `filled`, in the form in which products are fastest."""
        template, adding = self._merging
        matrix = copy.copy(template)
        matrix.data = adding @ data
        return matrix

    def scattered_product(self, data: Value, x: Value, transpose: bool) -> Value:
        """The matrix whose entries are the column `data`, times the matrices `x`, by a gather and a scatter."""
        if x.device not in self._indices:
            self._indices[x.device] = copy_in(self.rows, x.device), copy_in(self.columns, x.device)
        rows, columns = self._indices[x.device][:: -1 if transpose else 1]
        terms = times_partial(
            move_axis(gather(move_axis(x, len(x.shape) - 2, 0), [columns]), 0, len(x.shape) - 2), data
        )
        axis = len(terms.shape) - 2
        terms = move_axis(terms, axis, 0)
        zeros = full(0, (self.shape[transpose], *terms.shape[1:]), terms.dtype, x.device)
        return move_axis(scatter_add(zeros, terms, [rows]), 0, axis)

    def factors(self, data: Any) -> Any:
        """SuperLU's. The last are kept, for the reverse pass and the steps of a loop solve with the same."""
        from scipy.sparse.linalg import splu

        last = self._last
        if last is None or last[0].dtype != data.dtype or not np.array_equal(last[0], data):
            try:
                last = self._last = data.copy(), splu(self.filled(data).tocsc())
            except RuntimeError as error:
                raise np.linalg.LinAlgError(f"spsolve: {error}, in a matrix of shape {self.shape}") from None
        return last[1]


@dataclass(frozen=True)
class Sparse:
    """The `systems.Structure` of a matrix whose entries are one row."""

    pattern: Pattern
    transpose: bool = False

    def solved(self, a: Any, b: Any) -> Any:
        return self.pattern.factors(a[0]).solve(np.asfortranarray(b), "T" if self.transpose else "N")

    def product(self, a: Value, x: Value) -> Value:
        return self.pattern.scattered_product(transposed(a), x, self.transpose)

    def times(self, a: Value, x: Value) -> Value:
        """As `product`. On the CPU, SciPy's loop is several times as fast."""
        return _PRODUCT.bind((a, x), self) if x.device is CPU and a.size else self.product(a, x)

    def multiplied(self, a: Any, x: Any) -> Any:
        matrix = (self.pattern.transposed if self.transpose else self.pattern).filled(a[0])
        return (matrix @ x).reshape(matrix.shape[0], -1)

    def transposed_solution(self, cotangent: Value, a: Value) -> Value:
        return systems.solve(Sparse(self.pattern, not self.transpose), a, cotangent)


class SparseProduct(MatrixFunction):
    """Of the entries, as one row, and dense matrices. ``params`` is a `Sparse`."""

    def result(self, inputs: Sequence[Any], params: Sparse) -> Shape:
        return params.pattern.shape[params.transpose], inputs[1].shape[-1]

    def evaluate(self, backend: Backend, params: Sparse, *buffers: Buffer) -> Buffer:
        (a, x), (shape, dtype) = buffers, self.infer(buffers, params)
        return on_host(backend, lambda a, x: systems.by_columns(params.multiplied, a, x, shape), dtype, a, x)

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: Sparse) -> Value:
        (a, x), (da, dx) = inputs, tangents
        by_entries, by_factor = da and params.product(da, x), dx and params.times(a, dx)
        return add(by_entries, by_factor) if da and dx else by_entries or by_factor

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Sparse) -> Pullback | None:
        if not index:
            return super().vjp(index, out, inputs, params)
        return _to_factor, (inputs[0], Sparse(params.pattern, not params.transpose))


def _to_factor(cotangent: Value, a: Value, transposed: Sparse) -> Value:
    return transposed.times(a, cotangent)


_PRODUCT = SparseProduct("sparse_product")
