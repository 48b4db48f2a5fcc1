"""Batching: a value that stands for each slice of an array along a hidden first axis."""

import math
from collections.abc import Sequence
from typing import Any

from dualarray.autodiff.levels import Scope, StructuralTracer
from dualarray.autodiff.step_recording import Recorded
from dualarray.core.errors import user_line
from dualarray.core.values import Tracer, Value, live_value
from dualarray.ops.linear import with_batch


class Batched(StructuralTracer):
    """`primal` is the whole stack, while `shape` is that of one slice."""

    __slots__ = ()

    def __init__(self, level: "BatchLevel", stack: Value) -> None:
        super().__init__(level, stack)
        self.shape = stack.shape[1:]
        self.size = math.prod(self.shape)


class BatchLevel(Scope):
    """The level of one `vmap`. It stays open after its end, lest its tracers pass for their stacks."""

    __slots__ = ("count", "finished")
    differentiates = False

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count
        self.finished = False

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self.open = self.finished = True

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        if self.finished:
            raise outlived(primitive.name)
        batched = [value.height == self.height for value in inputs]
        stacks = [value.primal if has else value for value, has in zip(inputs, batched)]
        return Batched(self, primitive.batch(stacks, batched, params))

    def process_multiple(self, primitive: Any, inputs: Sequence[Any], params: Any) -> list[Value]:
        if self.finished:
            raise outlived(primitive.name)
        batched = [value.height == self.height for value in inputs]
        stacks = [value.primal if has else value for value, has in zip(inputs, batched)]
        return [Batched(self, stack) for stack in primitive.batch(stacks, batched, params)]

    def stack(self, value: Value) -> Value:
        """All the slices of a result, which need not depend on the batch."""
        value = live_value(value)
        if isinstance(value, Batched) and value.level is self:
            return value.primal
        return with_batch(value, False, self.count)


def outlived(name: str) -> ValueError:
    return ValueError(
        f"{name}: an array that was computed under vmap is used after it, at {user_line()}. Return it from the "
        "mapped function, rather than store it outside or close over it in a rule that runs later."
    )


def require_running(name: str, value: Value) -> Value:
    """The value itself. Raises ValueError if it has outlived its `vmap`."""
    inner = value
    while isinstance(inner, Tracer):
        if isinstance(inner.level, BatchLevel) and inner.level.finished:
            raise outlived(name)
        inner = inner.primal
    return value


class _Detach:
    """`detached` as an operation that can be recorded."""

    overwrites = False

    def bind(self, inputs: Sequence[Value], params: None) -> Value:
        return detached(inputs[0])

    def vjp(self, *unused: object) -> None:
        return None


_DETACH = _Detach()


def detached(value: Value) -> Value:
    """The value with its batch axes, but without any derivative."""
    if isinstance(value, Batched):
        return value.replaced(primal=detached(value.primal))
    if isinstance(value, Recorded) and value.level.open:
        return value.level.process(_DETACH, (value,), None)
    if isinstance(value, Tracer) and value.level.symbolic:  # its primal is only a placeholder
        return value.level.detach(value)
    return detached(value.primal) if isinstance(value, Tracer) else value
