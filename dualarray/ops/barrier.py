"""The barrier that keeps a recomputation apart from the computation that it repeats."""

import itertools
from collections.abc import Sequence

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Traced, Value, all_data
from dualarray.ops.linear import Linear
from dualarray.ops.primitive import Pullback
from dualarray.ops.shaping import unchanged


class Barrier(Linear):
    """The identity. No two have the same ``params``, so that what follows one is no common subexpression."""

    aliases = True

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        return buffers[0]

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: int) -> Value:
        return barrier(inputs[0])

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return unchanged, ()


BARRIER, _serials = Barrier("barrier"), itertools.count()


def barrier(x: Value) -> Value:
    """`x`, behind a barrier if `jit` is recording it. Without `jit` the two computations never share a plan."""
    is_traced = x.shape and any(type(data) is Traced for data in all_data(x))
    return BARRIER.bind((x,), next(_serials)) if is_traced else x
