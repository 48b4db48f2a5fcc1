"""Tells a decomposition's reverse rule which of its factors were used. See Note [Repeated values]."""

from collections.abc import Sequence
from typing import Any

from dualarray.core import views
from dualarray.core.values import Data, Value
from dualarray.ir.dtypes import DType, Shape
from dualarray.ops.linear import Linear, full
from dualarray.ops.primitive import Pullback
from dualarray.ops.shaping import update


class UseFlag(Linear):
    """The identity, except that reverse mode sets entry ``params`` of each cotangent, to show that it was used."""

    def infer(self, inputs: Sequence[Any], params: int) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def apply(self, inputs: Sequence[Data], params: int) -> Data:
        return inputs[0]

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: int) -> Value:
        return self.bind(inputs, params)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return _flagged, (params,)


def _flagged(cotangent: Value, entry: int) -> Value:
    window = views.slicing(cotangent.shape, len(cotangent.shape) - 1, range(entry, entry + 1))
    return update(cotangent, full(1, window.shape, cotangent.dtype, cotangent.device), window)


_USE_FLAG = UseFlag("use_flag")
#: What the flags tell: that the values were used, that the vectors were, and that the values were perturbed.
VALUES, VECTORS, PERTURBED, FLAGS = range(4)


def flag_use(packed: Value, which: int) -> Value:
    return _USE_FLAG.bind((packed,), packed.shape[-1] - FLAGS + which)
