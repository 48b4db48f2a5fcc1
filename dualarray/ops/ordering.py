"""Sorting and searching. NaN counts as the greatest value, and complex numbers go by real part first."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.devices import CPU
from dualarray.core.values import Value
from dualarray.ir.dtypes import INT64, DType, Shape
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.joining import concatenate
from dualarray.ops.linear import Broadcasting, full, with_batch
from dualarray.ops.lines import from_end, picked, placed, positions, sliced
from dualarray.ops.primitive import Primitive, Pullback, count_of
from dualarray.ops.reductions import Reduction, max_over, min_over, spread
from dualarray.ops.scans import cumulative_sum
from dualarray.ops.shaping import reshape


class Sort(Broadcasting):
    """``params = (axis, stable)``, with the axis counted from the end.

    Forward: each tangent moves with its element. Reverse: each cotangent moves back. Equal elements keep
    their order. To share between them instead would make smooth functions, such as ``sum(sort(x)**2)``,
    lose their second derivatives at a tie.
    """

    def evaluate(self, backend: Backend, params: tuple[int, bool], *buffers: Buffer) -> Buffer:
        (x,), (axis, stable) = buffers, params
        if stable and (backend.library is not np or x.dtype.kind == "c"):
            return backend.library.sort(x, axis=axis, kind="stable")
        out = backend.library.sort(x, axis=axis)
        if stable and x.dtype.kind == "f":
            # NumPy's vector sort is not stable, but the only equal numbers that differ are the two zeros.
            before, after = x.swapaxes(axis, -1), out.swapaxes(axis, -1)
            after[after == 0] = before[before == 0]
        return out

    def jvp(
        self, out: Value, inputs: Sequence[Value], tangents: Sequence[Any], params: tuple[int, bool]
    ) -> Value:
        order = with_batch(argsort(inputs[0], params[0]), False, tangents[0].shape[0])
        return picked(tangents[0], order, params[0])

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: tuple[int, bool]) -> Pullback:
        return _unsorted, (inputs[0], params[0])


def _unsorted(cotangent: Value, x: Value, axis: int) -> Value:
    return placed(cotangent, argsort(x, axis), axis)


class Argsort(Broadcasting):
    """``params = (axis, stable)``."""

    def infer(self, inputs: Sequence[Any], params: tuple[int, bool]) -> tuple[Shape, DType]:
        return inputs[0].shape, INT64

    def evaluate(self, backend: Backend, params: tuple[int, bool], *buffers: Buffer) -> Buffer:
        order = backend.library.argsort(buffers[0], axis=params[0], kind="stable" if params[1] else None)
        return order.astype(INT64, copy=False)


class ArgExtreme(Broadcasting):
    """Where each line first has its extreme, or its first NaN. ``params`` is the axis."""

    def __init__(self, name: str, extreme: Reduction) -> None:
        super().__init__(name)
        self._extreme = extreme

    def __call__(self, x: Value, axis: int) -> Value:
        if x.device is CPU or x.dtype.kind == "c":
            return self.bind((x,), from_end(x, axis))
        # CuPy's own can miss an infinite extreme, and two reductions fuse with whatever makes `x`.
        axes = (axis % len(x.shape),)
        attains = ew.logical_or(ew.equal(x, spread(self._extreme(x, axes), x.shape, axes)), ew.isnan(x))
        return min_over(ew.where(attains, positions(x.shape, axis, x.device), x.shape[axis]), axes)

    def infer(self, inputs: Sequence[Any], params: int) -> tuple[Shape, DType]:
        shape = inputs[0].shape
        return shape[:params] + shape[params:][1:], INT64

    def work(self, inputs: Sequence[Any], shape: Shape, params: int) -> int:
        return math.prod(inputs[0].shape)

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        return getattr(buffers[0], self.name)(axis=params).astype(INT64, copy=False)


class SearchSorted(Primitive):
    """How many entries of a sorted vector are below each query; with ``params`` true, not above it."""

    def infer(self, inputs: Sequence[Any], params: bool) -> tuple[Shape, DType]:
        return inputs[1].shape, INT64

    def evaluate(self, backend: Backend, params: bool, *buffers: Buffer) -> Buffer:
        counts = backend.library.searchsorted(*buffers, side="right" if params else "left")
        return counts.astype(INT64, copy=False)

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: bool) -> Value:
        if not batched[0]:
            return self.bind(inputs, params)
        tables, queries = inputs[0], with_batch(inputs[1], batched[1], count_of(inputs, batched))
        rows = reshape(queries, (queries.shape[0], math.prod(queries.shape[1:])))
        return reshape(_counts_by_merging(tables, rows, params), queries.shape)


def _counts_by_merging(tables: Value, queries: Value, right: bool) -> Value:
    """A search for each row. Sort it together with its queries, and count the entries before each one."""
    pieces = [tables, queries] if right else [queries, tables]
    order, split = argsort(concatenate(pieces, 1), 1), pieces[0].shape[1]
    is_entry = ew.less(order, split) if right else ew.greater_equal(order, split)
    counts = placed(cumulative_sum(astype(is_entry, INT64), 1), order, 1)
    return sliced(counts, 1, slice(split, None) if right else slice(split))


_SORT, _ARGSORT, _SEARCH = Sort("sort"), Argsort("argsort"), SearchSorted("searchsorted")
argmax, argmin = ArgExtreme("argmax", max_over), ArgExtreme("argmin", min_over)


def sort(x: Value, axis: int, stable: bool = True) -> Value:
    return _SORT.bind((x,), (from_end(x, axis), stable))


def argsort(x: Value, axis: int, stable: bool = True) -> Value:
    return _ARGSORT.bind((x,), (from_end(x, axis), stable))


def searchsorted(table: Value, queries: Value, right: bool) -> Value:
    return (
        _SEARCH.bind((table, queries), right) if table.size else full(0, queries.shape, INT64, queries.device)
    )
