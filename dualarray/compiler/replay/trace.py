"""Records what one call does with its inputs. See Note [Tracing].

Each traced value has a *symbol*: the same expression over stand-ins for the inputs, which is never evaluated.
Its `actual` value is computed as it would be without a trace, so small ones at once, and large ones only
if Python looks at them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dualarray.backends.protocol import Buffer
from dualarray.compiler.evaluation import observer
from dualarray.compiler.fusion.materialization import SHORT
from dualarray.compiler.graph import capture
from dualarray.compiler.plans import plan_for
from dualarray.compiler.replay.buffer_assignment import Placement
from dualarray.compiler.replay.markers import AFTER, GUARD, WRITE
from dualarray.compiler.replay.printing import is_printing
from dualarray.core import views
from dualarray.core.devices import CPU, Device
from dualarray.core.errors import traps_errors, user_frame, user_line
from dualarray.core.ownership import Cell, cancel_donation, is_given_up, rewrite
from dualarray.core.values import Data, Pending, Traced, buffer_of, evaluate
from dualarray.ir.dtypes import BOOL, DType, Shape, contiguous_strides
from dualarray.ir.routine import COPIED_BELOW, MAX_POINTS, Routine
from dualarray.ops.indexed import GATHER, Scatter
from dualarray.ops.linear import Linear, is_sliver
from dualarray.ops.primitive import Primitive, bound
from dualarray.ops.shaping import VIEW

# In a long recording, the CPU does not fuse arrays this small. Their kernels would be many and each used
# little, and one ready-made kernel for each operation replays nearly as fast.
_LONG, _UNFUSED_BELOW = 256, 128

#: The looks that leave the array as it is. One that shares its memory makes a constant of it.
_PASSING = frozenset({"printing", "formatting", "float()", "complex()", "item()", "tolist()"})


class Guard(NamedTuple):
    """A look at a value: what for, where, and a hash of what it saw."""

    reason: str
    line: str
    seen: int


class _Outline(NamedTuple):
    """In place of the buffer of an input."""

    shape: Shape
    dtype: DType
    size: int
    strides: tuple[int, ...]


class Trace:
    """`flaw` says why the call cannot be replayed, if something has shown that."""

    overwrites = False  # it heads the expression of its values, as a primitive does of pending ones

    def __init__(self, device: Device) -> None:
        self.device = device
        self.open = True
        self.flaw: str | None = None
        self.guards: list[Guard] = []
        self._inputs: list[Data] = []
        self._guarded: set[Data] = set()
        self._last_guard: tuple[Data, ...] = ()
        self._may_raise: list[Data] = []

    def spoil(self, flaw: str) -> None:
        self.flaw = self.flaw or flaw

    def input(self, actual: Data, strides: tuple[int, ...]) -> Traced:
        """`strides` are those that a replay will find, if the input is too large to be copied."""
        shape, dtype = actual.shape or (1,), actual.dtype  # a kernel would take a scalar by value
        if actual.size * dtype.itemsize < COPIED_BELOW:
            strides = contiguous_strides(shape, dtype.itemsize)
        symbol = Data(_Outline(shape, dtype, actual.size, strides), self.device)
        self._inputs.append(symbol)
        if not actual.shape:
            symbol = self._symbol(VIEW, (symbol,), views.reshaping(shape, ()), (), dtype)
        return Traced(self, symbol, actual)

    def _symbol(self, op: Primitive, inputs: Sequence[Data], params: Any, shape: Shape, dtype: DType) -> Data:
        return Pending((op, tuple(inputs), params), shape, dtype, self.device, 0)

    def symbol_of(self, value: Data) -> Data:
        """Anything but this trace's own values is a constant of the recording."""
        if type(value) is Traced:
            if value.trace is self:
                return value.symbol
            value = Data(buffer_of(value, "another recording"), value.device)
        cancel_donation(value)
        # A broadcast that is far larger than what it is made from is better made in each replay.
        if type(value) is Pending and value.size * value.dtype.itemsize <= SHORT * value.widest:
            evaluate((value,), "a constant of jit's recording")
        return value

    def record(self, primitive: Primitive, inputs: Sequence[Data], params: Any) -> Data:
        if not self.open:
            return self._perform(primitive, inputs, params)
        symbols = [self.symbol_of(value) for value in inputs]
        if traps_errors():  # a replay would not raise
            self.spoil("it computes under an errstate that raises")
        try:
            actual = self._perform(primitive, inputs, params)
        except Exception as error:
            self.spoil(f"{primitive.name} raised {type(error).__name__} at {user_line()}")
            raise
        if not actual.size or not any(value.size for value in inputs):
            return actual
        if self._last_guard and (primitive is GATHER or isinstance(primitive, Scatter)):
            # Indices are in range only on this path, so no replay may use them before it knows that it is.
            first = 1 if primitive is GATHER else 2
            symbols[first:] = [
                self._symbol(AFTER, (each, *self._last_guard), None, each.shape, each.dtype)
                if type(value) is Traced
                else each
                for value, each in zip(inputs[first:], symbols[first:])
            ]
        if primitive.overwrites and actual.expression is None and is_sliver(inputs[1].size, actual.shape):
            primitive, params = WRITE, (primitive, params)
        elif primitive is VIEW and (inner := symbols[0].expression) and inner[0] is VIEW:
            symbols, params = list(inner[1]), inner[2].then(params)
        symbol = self._symbol(primitive, symbols, params, actual.shape, actual.dtype)
        if not isinstance(primitive, Linear) and primitive.must_run_now(symbols, params):
            # ``try: cholesky(a)`` is a look at `a`, though the result is dropped.
            self._may_raise.append(symbol)
        return Traced(self, symbol, actual)

    def _perform(self, primitive: Primitive, inputs: Sequence[Any], params: Any) -> Any:
        first = inputs[0]
        rest = [
            value.actual if type(value) is Traced and value.trace is self else value for value in inputs[1:]
        ]
        if type(first) is not Traced or first.trace is not self:
            return primitive.bind((first, *rest), params)
        if not primitive.overwrites or not is_given_up(first):
            return primitive.bind((first.actual, *rest), params)
        cell = Cell(first.actual)
        del first.actual
        try:
            rewrite(cell, bound, primitive, rest, params)
        finally:
            first.actual = cell.value  # type: ignore[assignment]
        return cell.value

    def look(self, value: Traced, reason: str) -> Buffer:
        try:
            buffer = buffer_of(value.actual, reason)
        except Exception as error:
            self.spoil(f"{type(error).__name__} was raised at {user_line()}")
            raise
        # Never for integers and bools, on which the safety of indices may rest.
        printed = value.dtype.kind in "fc" and reason in _PASSING and is_printing(user_frame())
        if self.open and value.size and value.symbol not in self._guarded and not printed:
            expected = self.device.backend.to_host(buffer).tobytes()
            self._guarded.add(value.symbol)
            self._last_guard = (self._symbol(GUARD, (value.symbol, *self._last_guard), expected, (), BOOL),)
            self.guards.append(Guard(reason, user_line(), hash(expected)))
        return buffer

    def has_guarded(self, value: Traced) -> bool:
        return value.symbol in self._guarded

    def routine(self, outputs: Sequence[Data]) -> Routine:
        """What computes these symbols, on the path that was recorded."""
        graph, values = capture([*outputs, *self._last_guard, *self._may_raise])
        calls_below = _UNFUSED_BELOW if len(values) > _LONG else MAX_POINTS + 1
        with self.device.backend.current():
            # Past the cache of plans, which would keep this one long after it has served.
            plan = plan_for.__wrapped__(graph, self.device, calls_below if self.device is CPU else 0, True)
            if watching := observer.get():
                watching.evaluating(plan, self.device, "jit's recording", values)
            return Placement(plan, self.device, values, self._inputs, outputs).routine

    def close(self) -> None:
        """Its values now stand for their actual ones."""
        self.open = False
