"""Tells a decomposition's reverse rule which of its factors were used. See Note [Repeated values]."""

from collections.abc import Sequence

from dualarray.core import views
from dualarray.core.values import Data, Value
from dualarray.ops.linear import Broadcasting, Linear, full
from dualarray.ops.primitive import Pullback
from dualarray.ops.shaping import update


class UseFlag(Broadcasting, Linear):
    """The identity, except that reverse mode sets entry ``params`` of each cotangent, to show that it was used."""

    def apply(self, inputs: Sequence[Data], params: int) -> Data:
        return inputs[0]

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
