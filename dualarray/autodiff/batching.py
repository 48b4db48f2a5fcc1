"""Batching: a value that stands for each slice of an array along a hidden first axis."""

from collections.abc import Sequence
from typing import Any

from dualarray.autodiff.levels import Scope
from dualarray.core.values import Tracer, Value
from dualarray.ops.linear import with_batch


class Batched(Tracer):
    """`primal` is the whole stack, while `shape` is that of one slice."""

    __slots__ = ()

    def __init__(self, level: "BatchLevel", stack: Value) -> None:
        super().__init__(level, stack)
        self.shape = stack.shape[1:]
        self.size = stack.size // level.count if level.count else 0


class BatchLevel(Scope):
    __slots__ = ("count",)
    differentiates = False

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        if not self.open:
            raise ValueError(
                f"{primitive.name}: a batched array has outlived its transform; return it instead"
            )
        batched = [value.height == self.height for value in inputs]
        stacks = [value.primal if has else value for value, has in zip(inputs, batched)]
        return Batched(self, primitive.batch(stacks, batched, params))

    def stack(self, value: Value) -> Value:
        """All the slices of a result, which need not depend on the batch."""
        if isinstance(value, Batched) and value.level is self:
            return value.primal
        return with_batch(value, False, self.count)


def detached(value: Value) -> Value:
    """The value with its batch axes, but without any derivative."""
    if isinstance(value, Batched):
        assert isinstance(value.level, BatchLevel)
        return Batched(value.level, detached(value.primal))
    return detached(value.primal) if isinstance(value, Tracer) else value
