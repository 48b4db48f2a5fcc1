"""Tells a decomposition's reverse rule which of its factors were used. See Note [Repeated values]."""

from collections.abc import Sequence
from typing import Any

from dualarray.core import views
from dualarray.core.values import Data, Value
from dualarray.ir.dtypes import DType, Shape
from dualarray.ops.linear import Linear, full
from dualarray.ops.primitive import Pullback
from dualarray.ops.shaping import update


class Mark(Linear):
    """The identity, except that reverse mode sets entry ``params`` of each cotangent, to show that it came by."""

    def infer(self, inputs: Sequence[Any], params: int) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def apply(self, inputs: Sequence[Data], params: int) -> Data:
        return inputs[0]

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: int) -> Value:
        return self.bind(inputs, params)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return _marked, (params,)


def _marked(cotangent: Value, entry: int) -> Value:
    window = views.slicing(cotangent.shape, len(cotangent.shape) - 1, range(entry, entry + 1))
    return update(cotangent, full(1, window.shape, cotangent.dtype, cotangent.device), window)


_MARK = Mark("mark")
#: What the marks tell: that the values were used, that the vectors were, and that the values were nudged.
VALUES, VECTORS, NUDGED, MARKS = range(4)


def mark(packed: Value, which: int) -> Value:
    return _MARK.bind((packed,), packed.shape[-1] - MARKS + which)
