"""Primitives that are linear, so that their tangents come from their batching rule."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core import views
from dualarray.core.devices import CPU, Device
from dualarray.core.ownership import Cell, is_donated
from dualarray.core.settings import MIN_FUSED_ELEMENTS, settings
from dualarray.core.values import Data, Value, buffer_of, constant, evaluate
from dualarray.core.views import View
from dualarray.ir.dtypes import DType, Shape
from dualarray.ops.primitive import TABLE, Primitive, copied, count_of
from dualarray.program.equations import Marker

#: A part this many times smaller than its array is copied when read, and written in place.
SMALL_SLICE_RATIO = 8
#: A few such slices, such as the edges of a stencil, fuse. More are a loop, in which each must cost its own size.
MAX_DEFERRED_SLICES = 8

#: In a replay, a write whose ``params`` are an overwriting primitive and its own.
#: It must cost only the elements that it writes.
WRITE = Marker("write")


class Broadcasting(Primitive):
    """Acts on the last axes of its operands. The others broadcast, so a batch is one more of them."""

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Any) -> Value:
        rank = max(len(value.shape) - has for value, has in zip(inputs, batched))
        return self.bind([aligned(x, rank) if has else x for x, has in zip(inputs, batched)], params)


class Linear(Primitive):
    """Linear in all of its inexact inputs together. Any other inputs are indices."""

    def jvp(
        self, out: Value, inputs: Sequence[Value], tangents: Sequence[Value | None], params: Any
    ) -> Value | None:
        operands = [
            tangent or (zeros_like(value) if value.dtype.kind in "fc" else value)
            for value, tangent in zip(inputs, tangents)
        ]
        return self.batch(operands, [tangent is not None for tangent in tangents], params)


class Overwriting(Linear):
    """Gives its first input with some elements changed. See Note [Overwriting]."""

    overwrites = True

    def write(self, backend: Backend, params: Any, target: Buffer, *buffers: Buffer) -> None:
        raise NotImplementedError

    def evaluate(self, backend: Backend, params: Any, *buffers: Buffer) -> Buffer:
        target = copied(backend, buffers[0])
        self.write(backend, params, target, *buffers[1:])
        return target

    def must_run_now(self, inputs: Sequence[Data], params: Any) -> bool:
        base = inputs[0]
        if not is_small_slice(inputs[1].size, base.shape):
            return False
        if is_donated(base) or not self.fuses(inputs, base.dtype, params):
            return True
        for _ in range(MAX_DEFERRED_SLICES):
            expression = base.expression
            if expression is None or not expression[0].overwrites:
                return False
            base = expression[1][0]
        return True

    def run(self, inputs: Sequence[Data], params: Any, device: Device) -> Data:
        if not is_donated(inputs[0]):
            return super().run(inputs, params, device)
        with device.backend.current():
            self.write(device.backend, params, *[buffer_of(value, self.name) for value in inputs])
        return Data(inputs[0].buffer, device)


def is_small_slice(size: int, whole: Shape) -> bool:
    return size * SMALL_SLICE_RATIO <= math.prod(whole)


def materialize_slice(part: Value, source: Value) -> Value:
    """`part` of an array that will be written to, evaluated if it is small, so that it lets go of that buffer."""
    if is_small_slice(part.size, source.shape):
        evaluate((part,), "reading from an array that is being written to")
    return part


def view(x: Value, index_map: View) -> Value:
    """Slice, transpose or broadcast."""
    if index_map.shape == x.shape and index_map == views.whole(x.shape):
        return x
    if x.height:
        return x.level.process(TABLE["view"], (x,), index_map)  # type: ignore[attr-defined]
    return TABLE["view"].bind((x,), index_map)


def broadcast_to(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else view(x, views.stretching(x.shape, shape))


def full(number: Any, shape: Shape, dtype: DType, device: Device) -> Value:
    """An array of one number. It takes no memory until it is written to."""
    return broadcast_to(constant(number, dtype, device), shape)


def zeros_like(model: Any) -> Value:
    """Zeros with the shape, dtype and device of a value or a node."""
    return full(0, model.shape, model.dtype, model.device)


def zero_total(model: Any) -> Cell:
    """A running total of zeros with the shape, dtype and device of `model`. A small one can be written at once."""
    if model.device is CPU and math.prod(model.shape) < min(MIN_FUSED_ELEMENTS, settings().eager_below):
        return Cell(Data(np.zeros(model.shape, model.dtype), CPU))
    return Cell(zeros_like(model))


def with_batch(x: Value, batched: bool, count: int) -> Value:
    """`x` with a batch axis, along which it repeats if it had none."""
    return x if batched else broadcast_to(x, (count, *x.shape))


def all_batched(inputs: Sequence[Value], batched: Sequence[bool]) -> list[Value]:
    """Every operand with a batch axis."""
    count = count_of(inputs, batched)
    return [with_batch(value, has, count) for value, has in zip(inputs, batched)]


def aligned(x: Value, rank: int) -> Value:
    """Insert axes after the batch axis, so that the rest broadcasts as an array of `rank` would."""
    missing = rank + 1 - len(x.shape)
    if not missing:
        return x
    return view(x, views.spreading((x.shape[0], *(1,) * missing, *x.shape[1:]), tuple(range(1, missing + 1))))
