"""What a solver needs to know about the transforms that run around it, and the refusal of a derivative."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import DualArray, wrap
from dualarray.autodiff.batching import Batched, detached
from dualarray.autodiff.duals import Dual, ForwardLevel, count_directions
from dualarray.autodiff.levels import Scope, running
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Data, Level, Value, open_levels
from dualarray.ir.dtypes import DType, Shape
from dualarray.ops.linear import full, with_batch
from dualarray.ops.primitive import Primitive, Pullback, count_of


def constant(x: Any) -> Any:
    """The array without its derivatives."""
    return DualArray._of(detached(x._read()), x._kind)


def variation(x: Any) -> Any:
    """Zeros that have the derivatives of `x`."""
    return x - constant(x)


class RecordingLevel(Scope):
    """Records a callback whose program will be differentiated `order` times, whatever runs around it now."""

    __slots__ = ("order",)
    symbolic = True

    def __init__(self, order: int) -> None:
        super().__init__()
        self.order = order


def _order_of(levels: Iterable[Level]) -> int:
    order = 0
    for level in sorted(levels, key=lambda level: -level.height):
        if isinstance(level, RecordingLevel):
            return order + level.order
        order += level.differentiates and not level.symbolic
    return order


def running_order() -> int:
    """How many of the running transforms take a derivative."""
    return _order_of(running())


def locating_order() -> int:
    """The order of the derivatives for which a solver is looking for jumps and kinks in the running code, or 0.

    It cannot find one that follows from values which have been stripped of their derivatives.
    """
    return max((getattr(level, "locating_order", 0) for level in running()), default=0)


def derivative_order(*arrays: DualArray) -> int:
    """The highest order of derivative that can be taken of these arrays."""
    levels = {level for x in arrays for level in open_levels(x._read())}
    if any(level.symbolic for level in levels):  # a symbol does not show what it will stand for
        levels.update(running())
    return _order_of(levels)


def over_slices(reduce: Callable[..., Any], x: Any) -> Any:
    """``reduce`` of the constant `x` over its elements, and over the slices of every running `vmap`."""
    value = detached(x._read())
    while isinstance(value, Batched):
        value = value.primal
    return reduce(wrap(value)) if value.shape else wrap(value)


def any_slice(flags: Any) -> Any:
    """Whether any of the flags is set in any slice. Python can branch on it under `vmap`."""
    return over_slices(np.any, flags)


class HiddenLevel(ForwardLevel):
    """A level of forward mode that a solver opens for its own use."""

    __slots__ = ()
    hidden = True


def linearized(function: Callable[[Any], Any], x: Any, directions: Any) -> tuple[Any, Any]:
    """``function(x)``, and its derivatives along the rows of `directions` as the rows of a constant."""
    with HiddenLevel() as level:
        result = function(wrap(Dual(level, x._read(), directions._read())))._read()
    value, partials = level.split(result)
    zeros = full(0, (len(directions), *value.shape), value.dtype, value.device)
    return wrap(value), wrap(detached(partials) if partials else zeros)


class Fault(NamedTuple):
    """Why a result has no derivative, and what to do about it."""

    reason: str
    remedy: str


def _refuse(cotangent: Value | None, message: str) -> Value:
    raise DerivativeError(message)


class _Refusal(Primitive):
    """Its first input, with a derivative in any input that is an error. ``params`` has the message."""

    aliases = True

    def infer(self, inputs: Sequence[Any], params: tuple[str, bool]) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def apply(self, inputs: Sequence[Data], params: tuple[str, bool]) -> Data:
        return inputs[0]

    def evaluate(self, backend: Backend, params: tuple[str, bool], *buffers: Buffer) -> Buffer:
        return buffers[0]

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: tuple[str, bool]) -> Value:
        return self.bind([with_batch(inputs[0], batched[0], count_of(inputs, batched)), *inputs[1:]], params)

    def jvp(
        self, out: Value, inputs: Sequence[Value], tangents: Sequence[Value | None], params: tuple[str, bool]
    ) -> Value | None:
        message, lazily = params
        count = count_directions(self.name, tangents)
        return full(np.nan, (count, *out.shape), out.dtype, out.device) if lazily else _refuse(None, message)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: tuple[str, bool]) -> Pullback:
        return _refuse, params[:1]


_REFUSAL = _Refusal("refuse_derivative")


def refusing_derivative(
    x: Any, sources: Sequence[DualArray], name: str, fault: Fault, lazily: bool = False
) -> Any:
    """`x`, which depends on `sources` and has no derivative in them.

    Reverse mode raises only if the loss uses `x`, so a program may look at a solver's status and go another way.
    Forward mode cannot wait to see that. It raises at once, or with `lazily` gives derivatives that are NaN.
    """
    message = (
        f"{name}: the result has no derivative, because {fault.reason}, at {user_line()}. {fault.remedy}"
    )
    return DualArray._of(_REFUSAL.bind([each._read() for each in (x, *sources)], (message, lazily)), x._kind)
