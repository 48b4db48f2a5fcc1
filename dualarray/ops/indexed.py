"""Reading and writing at integer-array indices.

The indices are int64 arrays of one shape, already checked and not negative. They index the leading axes,
so ``gather(x, i, j)`` is ``x[i, j]`` and has the shape ``i.shape + x.shape[2:]``.
"""

import math
from collections.abc import Sequence
from typing import Any

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.devices import Device
from dualarray.core.ownership import Cell, rewrite
from dualarray.core.settings import MIN_FUSED_ELEMENTS, settings
from dualarray.core.values import Data, Value
from dualarray.ir.dtypes import FUSED_DTYPES, INT64, DType, Shape
from dualarray.ops.linear import (
    Linear,
    Overwriting,
    aligned,
    broadcast_to,
    full,
    is_small_slice,
    materialize_slice,
    with_batch,
    zero_total,
)
from dualarray.ops.primitive import Addend, Pullback, count_of
from dualarray.ops.shaping import move_axis, reshape, unchanged
from dualarray.ops.ufuncs import equal, where


def iota(count: int, device: Device) -> Value:
    with device.backend.current():
        return Data(device.backend.library.arange(count, dtype=INT64), device)


def _batched_indices(indices: Sequence[Value], batched: Sequence[bool], count: int) -> list[Value]:
    """The indices with a batch axis, behind one more index that picks each slice's own array."""
    indices = [with_batch(index, has, count) for index, has in zip(indices, batched)]
    shape = indices[0].shape
    return [broadcast_to(aligned(iota(count, indices[0].device), len(shape) - 1), shape), *indices]


class Gather(Linear):
    """``x[indices]``. Reverse: each element's cotangent is added to the place that it was read from."""

    def infer(self, inputs: Sequence[Any], params: None) -> tuple[Shape, DType]:
        return inputs[1].shape + inputs[0].shape[len(inputs) - 1 :], inputs[0].dtype

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: None) -> bool:
        return dtype in FUSED_DTYPES

    def must_run_now(self, inputs: Sequence[Data], params: None) -> bool:
        size = math.prod(self.infer(inputs, params)[0])
        return size < settings().eager_below and inputs[0].size >= MIN_FUSED_ELEMENTS

    def evaluate(self, backend: Backend, params: None, *buffers: Buffer) -> Buffer:
        return buffers[0][buffers[1:]] if buffers[1].shape else buffers[0][buffers[1:]].copy()

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: None) -> Value:
        (source, *indices), count = inputs, count_of(inputs, batched)
        # A view of a large source would be copied whole if that is on loan, however little is read.
        few = source.size >= MIN_FUSED_ELEMENTS and is_small_slice(
            indices[0].size, source.shape[1 : 1 + len(indices)]
        )
        if not any(batched[1:]) and not few:
            return move_axis(gather(move_axis(source, 0, len(indices)), indices), len(indices[0].shape), 0)
        indices = _batched_indices(indices, batched[1:], count)
        return gather(source, indices if batched[0] else indices[1:])

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: None) -> Pullback:
        return _ungather, tuple(inputs[1:])


def _ungather(cotangent: Value, *indices: Value) -> Addend:
    return Addend(_add_at, (cotangent, indices))


def _add_at(total: Cell | None, model: Any, part: Value, indices: Sequence[Value]) -> Cell:
    total = total or zero_total(model)
    rewrite(total, scatter_add, part, indices)
    return total


class Scatter(Overwriting):
    """``base[indices] = part``, or with ``params`` true, ``numpy.add.at``.

    Reverse: the part gets ``cotangent[indices]``, except where a later element of it was written to the
    same place; the base gets the cotangent, zeroed at the places that were overwritten.
    """

    def write(self, backend: Backend, params: bool, target: Buffer, *buffers: Buffer) -> None:
        backend.scatter(target, buffers[1:], buffers[0], params)

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: bool) -> Value:
        count = count_of(inputs, batched)
        base, part = (with_batch(value, has, count) for value, has in zip(inputs[:2], batched))
        return self.bind((base, part, *_batched_indices(inputs[2:], batched[2:], count)), params)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: bool) -> Pullback:
        indices = tuple(inputs[2:])
        if params:
            return (_gathered, indices) if index else (unchanged, ())
        return (_survivors, indices) if index else (_cleared, indices)


def _gathered(cotangent: Value, *indices: Value) -> Value:
    return gather(cotangent, indices)


def _survivors(cotangent: Value, *indices: Value) -> Value:
    part, shape, device = gather(cotangent, indices), indices[0].shape, cotangent.device
    materialize_slice(part, cotangent)
    if indices[0].size <= 1:
        return part
    # Write each element's number, and read back which ones remain. The rest of the board is never touched.
    numbers = reshape(iota(indices[0].size, device), shape)
    with device.backend.current():
        board = Cell(Data(device.backend.library.empty(cotangent.shape[: len(indices)], INT64), device))
    rewrite(board, scatter, numbers, indices)
    survived = equal(gather(board.value, indices), numbers)
    return where(reshape(survived, shape + (1,) * (len(part.shape) - len(shape))), part, 0)


def _cleared(cotangent: Value, *indices: Value) -> Value:
    shape = indices[0].shape + cotangent.shape[len(indices) :]
    return scatter(cotangent, full(0, shape, cotangent.dtype, cotangent.device), indices)


GATHER, _SCATTER = Gather("gather"), Scatter("scatter")


def gather(x: Value, indices: Sequence[Value]) -> Value:
    return GATHER.bind((x, *indices))


def scatter(base: Value, part: Value, indices: Sequence[Value]) -> Value:
    return _SCATTER.bind((base, part, *indices), False) if part.size else base


def scatter_add(base: Value, part: Value, indices: Sequence[Value]) -> Value:
    return _SCATTER.bind((base, part, *indices), True) if part.size else base
