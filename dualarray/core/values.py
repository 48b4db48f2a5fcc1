"""Values: immutable arrays, which are all that primitives and their rules see.

`Data` is a plain array: a buffer, or a `Pending` expression that will give one. A `Tracer` wraps values
of lower levels in what one transform adds: partials, a place on a tape, or a batch axis.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from dualarray.backends.protocol import Buffer
from dualarray.core.devices import CPU, Device
from dualarray.ir.dtypes import DType, Shape

#: (primitive, inputs, parameters)
Expression: TypeAlias = "tuple[Any, tuple[Data, ...], Any]"


class Value:
    __slots__ = ("device", "dtype", "shape", "size")

    shape: Shape
    dtype: DType
    size: int
    device: Device
    #: 0 for data. An operation goes to the level of its highest operand.
    height: float = 0


class Data(Value):
    __slots__ = ("buffer", "stamp")

    #: The reading of `_Meter` when an expression first used this buffer, or the latest behind an expression.
    stamp: int
    expression: Expression | None = None
    #: False where the buffer can be reached in a way that reference counts do not show.
    overwritable = True

    def __init__(self, buffer: Buffer, device: Device) -> None:
        self.buffer = buffer
        self.shape = buffer.shape
        self.dtype = buffer.dtype
        self.size = buffer.size
        self.device = device


class Constant(Data):
    """A number from the program's text. Its buffer is a NumPy scalar on any device."""

    __slots__ = ()


class Borrowed(Data):
    """A caller's buffer, on loan for one call. No other value may keep a view of it."""

    __slots__ = ("__weakref__",)
    overwritable = False


_serials = itertools.count()


class _Meter:
    """The bytes of all the buffers that expressions have ever used."""

    bytes = 0


def bytes_used() -> int:
    """A clock that advances as expressions take up new buffers."""
    return _Meter.bytes


class Pending(Data):
    """Has an `expression` until it is evaluated, and a `buffer` from then on.

    Attributes:
        serial: the order of creation, in which inputs come before their users.
        depth, held, widest: how long the chain of pending work is, roughly how many bytes of buffers it
            keeps alive, and the largest of those buffers. They bound how far evaluation may lag.
        claim: a weak reference that is alive while one of the user's arrays holds this value.
        uses: how many expressions have taken it as an input.
        passes: how many kernels have computed it without storing it.
        line: where the user wrote it, only while lines are tracked.
    """

    line: Any
    __slots__ = ("claim", "depth", "expression", "held", "line", "passes", "serial", "uses", "widest")

    def __init__(
        self, expression: Expression, shape: Shape, dtype: DType, device: Device, effort: int
    ) -> None:
        self.buffer = None
        self.expression = expression
        self.shape = shape
        self.dtype = dtype
        self.size = math.prod(shape)
        self.device = device
        self.serial = next(_serials)
        self.claim: Callable[[], object] | None = None
        self.uses = self.passes = 0
        # This runs for every deferred operation, so it compares rather than call max and min.
        depth = widest = held = stamp = 0
        for value in expression[1]:
            if type(value) is Pending and value.expression is not None:
                value.uses += 1
                own, largest = value.held, value.widest
                if value.depth > depth:
                    depth = value.depth
            elif value.shape:
                own = largest = value.size * value.dtype.itemsize
                if not getattr(value, "stamp", 0):
                    value.stamp = _Meter.bytes = _Meter.bytes + own
            else:
                continue
            if largest > widest:
                widest = largest
            # Inputs may hold the same buffers. Only those first used after all of the other's are surely new.
            gap = value.stamp - stamp
            if gap > 0:
                held, stamp = held + (own if own < gap else gap), value.stamp
            else:
                own += held if held < -gap else -gap
            if own > held:
                held = own
        self.depth: int = depth + effort
        self.widest: int = widest
        self.held: int = held
        self.stamp = stamp

    def resolve(self, buffer: Buffer) -> None:
        # In this order, another thread that finds no expression is sure to find a buffer.
        if self.buffer is None:
            self.buffer = buffer
        self.expression, self.stamp = None, 0


class Traced(Data):
    """Data that depends on the inputs of a function that `jit` is recording.

    Note [Tracing]. To all other code it is a pending value: it has an `expression` and never a `buffer`.
    So each operation on it reaches `Primitive.apply`, which hands it to the trace, and each read of its
    contents reaches `buffer_of`, where the trace notes a guard. `evaluate` leaves it be. Once the trace has
    ended, it stands for `actual`, what it was in that one call. `symbol` is its position in the program.
    """

    __slots__ = ("actual", "claim", "expression", "symbol", "trace")
    widest = 0

    def __init__(self, trace: Any, symbol: int, actual: Data) -> None:
        self.buffer = None
        self.expression = (trace, (), symbol)
        self.trace = trace
        self.symbol = symbol
        self.actual = actual
        self.shape = actual.shape
        self.dtype = actual.dtype
        self.size = actual.size
        self.device = actual.device


class Level:
    """One running transform. Once it is closed, its tracers stand for their primal values."""

    __slots__ = ("height", "open")

    #: Whether its tracers carry derivatives, as opposed to a batch axis.
    differentiates = True
    #: Whether its tracers are the symbols of a program that is being recorded, and have no values.
    symbolic = False

    def __init__(self, height: float) -> None:
        self.height = height
        self.open = True

    def process(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        """Apply a primitive to operands of which the highest are this level's."""
        raise NotImplementedError

    def process_multiple(self, primitive: Any, inputs: Sequence[Value], params: Any) -> list[Value]:
        """The same for a primitive with several results."""
        raise NotImplementedError(f"{type(self).__name__} has no rule for {primitive}")

    def detach(self, symbol: Value) -> Value:
        """A symbol for the same value without a derivative. Only a symbolic level has this."""
        raise NotImplementedError


class Tracer(Value):
    __slots__ = ("height", "level", "origin", "primal")

    #: Only on a root or an absolute value. See `ops.kinks`.
    origin: tuple[str, Value, Value]
    #: The attributes that hold lower values.
    parts: tuple[str, ...] = ("primal",)
    #: Whether it only lets its level see what is done with the primal, which may then be used in its place.
    passive = False

    def __init__(self, level: Level, primal: Value) -> None:
        self.level = level
        self.height = level.height
        self.primal = primal
        self.shape = primal.shape
        self.dtype = primal.dtype
        self.size = primal.size
        self.device = primal.device


def live_value(value: Value) -> Value:
    """The value without the outer levels that have closed."""
    while isinstance(value, Tracer) and not value.level.open:
        value = value.primal
    return value


def open_levels(value: Value) -> Iterator[Level]:
    if isinstance(value, Tracer):
        if value.level.open:
            yield value.level
        for part in value.parts if value.level.open else ("primal",):
            yield from open_levels(getattr(value, part))


def is_active(value: Value) -> bool:
    """Whether the value carries something that a plain array would lose."""
    while isinstance(value, Tracer) and (value.passive or not value.level.open):
        value = value.primal
    return isinstance(value, Tracer)


def has_derivative(value: Value) -> bool:
    """Whether the value is active for some other reason than a batch axis."""
    while isinstance(value, Tracer):
        if value.level.open and value.level.differentiates and not value.passive:
            return True
        value = value.primal
    return False


def is_differentiated(value: Value) -> bool:
    """Whether a derivative is being taken of the value, or of its partials."""
    return any(level.differentiates for level in open_levels(value))


def primal_data(value: Value) -> Data:
    while isinstance(value, Tracer):
        value = value.primal
    assert isinstance(value, Data)
    return value


def all_data(value: Value) -> Iterator[Data]:
    """The primal and every array of partials."""
    if isinstance(value, Tracer):
        for part in value.parts:
            yield from all_data(getattr(value, part))
    else:
        assert isinstance(value, Data)
        yield value


_constants: dict[Any, Constant] = {}
_MAX_CONSTANTS = 4096


def constant(number: Any, dtype: DType, device: Device) -> Constant:
    """Equal numbers give one object, which lets the compiler see that two expressions are the same."""
    # Zeros of either sign are equal, so their text tells them apart.
    key = (number if number and type(number) is not complex else repr(number), dtype, device.name)
    value = _constants.get(key)
    if value is None:
        if len(_constants) >= _MAX_CONSTANTS:
            _constants.clear()
        value = _constants[key] = Constant(np.array(number, dtype)[()], device)
    return value


class _Hooks:
    #: Gives buffers to pending values. The compiler registers it: ``(values, reason, share)``.
    evaluate: Callable[[Sequence[Data], str, bool], None]


hooks = _Hooks()


def evaluate(values: Iterable[Value], reason: str, share: bool = True) -> None:
    """Compute these values and their partials together, so that they can share kernels.

    `reason` is what `explain` reports. Without `share`, a kernel recomputes what another has computed
    rather than have it stored.
    """
    pending = [
        data for value in values for data in all_data(value) if type(data) is Pending and data.expression
    ]
    if pending:
        hooks.evaluate(pending, reason, share)


def buffer_of(data: Data, reason: str) -> Buffer:
    """The buffer on the value's device. It must not be written to."""
    if data.expression is not None:
        if type(data) is Traced:
            return data.trace.read(data, reason)
        hooks.evaluate((data,), reason, True)
    if data.device is not CPU and type(data) is Constant:
        return data.device.backend.from_host(np.asarray(data.buffer))
    return data.buffer


def host_array(data: Data, reason: str) -> np.ndarray[Any, Any]:
    """The contents as an ndarray, which must be neither written to nor kept."""
    if type(data) is Constant:
        return np.asarray(data.buffer)
    return data.device.backend.to_host(buffer_of(data, reason))
