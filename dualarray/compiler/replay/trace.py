"""Records what one call does with its inputs. See Note [Tracing].

Each operation becomes an equation, and each read by Python a guard. A traced value's `actual` value is computed
as it would be without a trace, so small ones at once, and large ones only if Python reads them.
"""

import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.backends.protocol import Buffer
from dualarray.compiler.evaluation import observer
from dualarray.compiler.fusion.materialization import MAX_UNROLLED
from dualarray.compiler.graph import capture
from dualarray.compiler.plans import plan_for
from dualarray.compiler.replay.buffer_assignment import AFTER, GUARD, BufferAssignment
from dualarray.core import views
from dualarray.core.devices import CPU, Device
from dualarray.core.errors import traps_errors, user_frame, user_line
from dualarray.core.ownership import Cell, cancel_donation, is_given_up, rewrite
from dualarray.core.source_lines import SourceLine, current_line, tracking
from dualarray.core.values import Data, Pending, Traced, Value, buffer_of, evaluate, host_array
from dualarray.ir.dtypes import BOOL, DType, Shape, contiguous_strides
from dualarray.ir.routine import COPIED_BELOW, MAX_SCALARIZED_ELEMENTS, Routine
from dualarray.ops.indexed import GATHER, Scatter
from dualarray.ops.linear import WRITE, Linear, is_small_slice, materialize_slice
from dualarray.ops.multiple import MultiplePrimitive
from dualarray.ops.primitive import Primitive
from dualarray.ops.shaping import VIEW, Update
from dualarray.program.equations import Equation, Type
from dualarray.program.interpreter import bind, interpret
from dualarray.program.recorder import Recorder
from dualarray.pyinternals.line_events import unwatched
from dualarray.pyinternals.printing import is_only_printed

# In a long recording, the CPU does not fuse arrays this small. Their kernels would be many and each used
# little, and one ready-made kernel for each operation replays nearly as fast.
_LONG, _UNFUSED_BELOW = 256, 128

_MAX_COARSE = 64
#: Copying this many elements takes as long as one write from Python.
_ELEMENTS_PER_WRITE = 512


class Guard(NamedTuple):
    """A read of a value by Python: what for, where, and a hash of what it saw.

    Attributes:
        is_exact: whether it saw floats, which no other point will give.
        is_coarse: whether it saw one small integer or up to three bools, which have few values.
    """

    reason: str
    line: str
    seen: int
    is_exact: bool
    is_coarse: bool


class _Outline(NamedTuple):
    """The layout of an input, in place of its buffer."""

    shape: Shape
    dtype: DType
    size: int
    strides: tuple[int, ...]


class _Rehearsal:
    """Runs the equations of a trace one by one, and collects the positions of the guards that fail."""

    def __init__(self, effects: Sequence[int], most: int) -> None:
        self._effects, self._most = set(effects), most
        self.failed: list[int] = []

    def __call__(self, position: int, equation: Equation, operands: Sequence[Any]) -> Any:
        op, params = equation.op, equation.params
        if op is GUARD and host_array(operands[0], "a guard of jit").tobytes() != params:
            self.failed.append(position)
        # Off its path, only arithmetic is safe.
        is_safe = op in (GUARD, WRITE) or (getattr(op, "is_elementwise", False) or isinstance(op, Linear))
        if self.failed and (len(self.failed) >= self._most or not is_safe or position in self._effects):
            raise ValueError("the path has been left")
        if op is GUARD or op is AFTER:
            return operands[0]
        if isinstance(op, MultiplePrimitive):
            operands = operands[: op.count_operands(params)]
        return params[0].bind(operands, params[1]) if op is WRITE else bind(position, equation, operands)


class Trace:
    """The program of one call. `abort_reason` says why the call cannot be replayed, if something has shown that."""

    overwrites = False  # it heads the expression of its values, as a primitive does of pending ones

    def __init__(self, device: Device) -> None:
        self.device = device
        self.open = True
        self._thread = threading.get_ident()
        self.abort_reason: str | None = None
        self.guards: list[Guard] = []
        #: The elements that its loops have touched. Unlike other operations, they are never deferred.
        self.work_done = 0
        #: For `array.traced_indices`: which indices need no guard, and the copies that stand for views.
        self.openness = 0
        self.copied_views: list[Any] = []
        self._recorder = Recorder(merge=False)
        self._lines: dict[int, SourceLine | None] = {}
        #: The program's inputs with their positions: the call's own, which are `_inputs`, and the constants.
        self._operands: dict[Data, int] = {}
        self._inputs: list[Data] = []
        self._guards_at: dict[int, Guard] = {}
        self._guarded: set[int] = set()
        self._last_guard: tuple[int, ...] = ()

    def abort(self, reason: str) -> None:
        self.abort_reason = self.abort_reason or reason

    def input(self, actual: Data, strides: tuple[int, ...]) -> Traced:
        """`strides` are those that a replay will find, if the input is too large to be copied."""
        shape, dtype = actual.shape or (1,), actual.dtype  # a kernel would take a scalar by value
        if actual.size * dtype.itemsize < COPIED_BELOW:
            strides = contiguous_strides(shape, dtype.itemsize)
        self._inputs.append(Data(_Outline(shape, dtype, actual.size, strides), self.device))
        symbol = self._operands[self._inputs[-1]] = self._recorder.input(Type(shape, dtype))
        if not actual.shape:
            symbol = self._emit(VIEW, views.reshaping(shape, ()), (symbol,), actual)
        return Traced(self, symbol, actual)

    def _emit(self, op: Any, params: Any, args: Sequence[int], model: Any) -> int:
        position = self._recorder.add(Equation(op, params, tuple(args), model.shape, model.dtype))
        if tracking.get():
            self._lines[position] = current_line()
        return position

    def symbol_of(self, value: Data) -> int:
        """The position of a value. Anything but this trace's own values is a constant of the recording."""
        if type(value) is Traced:
            if value.trace is self:
                return value.symbol
            value = Data(buffer_of(value, "another recording"), value.device)
        cancel_donation(value)
        # A broadcast that is far larger than what it is made from is better made in each replay.
        if type(value) is Pending and value.size * value.dtype.itemsize <= MAX_UNROLLED * value.widest:
            evaluate((value,), "a constant of jit's recording")
        if value not in self._operands:
            self._operands[value] = self._recorder.input(value)
        return self._operands[value]

    def _is_elsewhere(self) -> bool:
        """Whether this is not the recording's thread. What another does cannot be put in order, and aborts it."""
        if threading.get_ident() == self._thread:
            return False
        self.abort("another thread uses its arrays")
        return True

    def record(self, primitive: Primitive, inputs: Sequence[Data], params: Any) -> Data:
        if not self.open or self._is_elsewhere():
            return self._perform(primitive, inputs, params)
        if primitive.is_elementwise or isinstance(primitive, Linear):  # others may call back into Python
            return unwatched(self._record, primitive, inputs, params)
        return self._record(primitive, inputs, params)

    def _record(self, primitive: Primitive, inputs: Sequence[Data], params: Any) -> Any:
        symbols = [self.symbol_of(value) for value in inputs]
        if traps_errors():  # a replay would not raise
            self.abort("it computes under an errstate that raises")
        try:
            actual = self._perform(primitive, inputs, params)
        except Exception as error:
            self.abort(f"{primitive.name} raised {type(error).__name__} at {user_line()}")
            raise
        if not actual.size or not any(value.size for value in inputs):
            return actual
        if self._last_guard and (primitive is GATHER or isinstance(primitive, Scatter)):
            # Indices are in range only on this path, so no replay may use them before it knows that it is.
            first = 1 if primitive is GATHER else 2
            symbols[first:] = [
                self._emit(AFTER, None, (each, *self._last_guard), value) if type(value) is Traced else each
                for value, each in zip(inputs[first:], symbols[first:])
            ]
        op: Any = primitive
        if (
            primitive.overwrites
            and actual.expression is None
            and is_small_slice(inputs[1].size, actual.shape)
        ):
            op, params = WRITE, (primitive, params)
        elif primitive is VIEW or primitive is GATHER:
            inner = self._recorder.equations[symbols[0]]
            if inner.op is WRITE:  # or the next write would copy the array
                materialize_slice(actual, inputs[0])
            elif primitive is VIEW is inner.op and not (params.repeats() and self._is_small_read(inner)):
                symbols, params = list(inner.args), inner.params.then(params)
        symbol = self._emit(op, params, symbols, actual)
        if not isinstance(primitive, Linear) and primitive.must_run_now(inputs, params):
            self._recorder.effects.append(
                symbol
            )  # ``try: cholesky(a)`` tests `a`, though the result is dropped
        return Traced(self, symbol, actual)

    def _is_small_read(self, view: Equation) -> bool:
        return is_small_slice(math.prod(view.shape), self._recorder.equations[view.args[0]].shape)

    def record_multiple(self, primitive: Any, inputs: Sequence[Data], params: Any) -> list[Data]:
        """`record` for a primitive with several results, which checks its own indices."""
        given: Any = [x.actual if type(x) is Traced and x.trace is self else x for x in inputs]
        actual = primitive.bind(given, params)
        if not self.open:
            return actual
        self.work_done += primitive.work(given, actual, params)
        if tracking.get():
            self._lines[len(self._recorder.equations)] = current_line()
        # A loop may be endless where an earlier guard fails, so it waits for them.
        symbols = [*map(self.symbol_of, inputs), *self._last_guard]
        positions = self._recorder.add_many(primitive, params, symbols, actual)
        return [Traced(self, position, x) if x.size else x for position, x in zip(positions, actual)]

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
            rewrite(cell, lambda base: primitive.bind((base, *rest), params))
        finally:
            first.actual = cell.value  # type: ignore[assignment]
        return cell.value

    def read(self, value: Traced, reason: str) -> Buffer:
        """The contents of a value, for Python. They are guarded unless they will only be printed."""
        # Bools always are, since they decide which code runs.
        if self.open and value.dtype != BOOL and is_only_printed(user_frame()):
            return self._buffer(value, reason)
        return self.guard(value, reason)

    def _buffer(self, value: Traced, reason: str) -> Buffer:
        try:
            return buffer_of(value.actual, reason)
        except Exception as error:
            self.abort(f"{type(error).__name__} was raised at {user_line()}")
            raise

    def guard(self, value: Traced, reason: str) -> Buffer:
        """The contents of a value, which every replay must find too."""
        buffer = self._buffer(value, reason)
        if self.open and value.size and value.symbol not in self._guarded and not self._is_elsewhere():
            seen = self.device.backend.to_host(buffer)
            expected = seen.tobytes()
            self._guarded.add(value.symbol)
            args = (value.symbol, *self._last_guard)
            self._last_guard = (self._emit(GUARD, expected, args, Type((), BOOL)),)
            is_exact = value.dtype.kind in "fc" and bool((seen != seen.round()).any())
            is_small = value.size == 1 or (value.dtype == BOOL and value.size <= 3)
            is_coarse = is_small and not is_exact and abs(seen).max() <= _MAX_COARSE
            self.guards.append(Guard(reason, user_line(), hash(expected), is_exact, is_coarse))
            self._guards_at[self._last_guard[0]] = self.guards[-1]
        return buffer

    def small_writes(self, value: Value, base: Value) -> list[Equation] | None:
        """The writes that lead from `base` to `value`, in order, if making them costs less than a copy would."""
        if type(value) is not Traced or type(base) is not Traced:
            return None
        equations, symbol, found, cost = self._recorder.equations, value.symbol, list[Equation](), 0
        while symbol != base.symbol:
            write = equations[symbol]
            write = write._replace(op=write.params[0], params=write.params[1]) if write.op is WRITE else write
            if not isinstance(write.op, Update | Scatter):
                return None
            cost += _ELEMENTS_PER_WRITE + math.prod(equations[write.args[1]].shape)
            if not is_small_slice(cost, base.shape):
                return None
            found.append(write)
            symbol = write.args[0]
        return found[::-1]

    def operation_count(self) -> int:
        return len(self._recorder.equations)

    def has_guarded(self, value: object) -> bool:
        return type(value) is Traced and value.symbol in self._guarded

    def failing_guards(self, inputs: Sequence[Any], most: int) -> list[Guard] | None:
        """Up to so many of the guards that fail for these inputs, found by interpreting. None if all hold."""
        if not self._last_guard:
            return None
        given = {
            outline: Data(np.asarray(each, outline.dtype).reshape(outline.shape), self.device)
            if self.device is CPU
            else Data(each.reshape(outline.shape), self.device)
            for outline, each in zip(self._inputs, inputs)
        }
        values = [given.get(operand, operand) for operand in self._operands]
        rehearsal = _Rehearsal(self._recorder.effects, most)
        try:
            with np.errstate(all="ignore"):
                interpret(self._recorder.finish(self._last_guard), values, rehearsal)
            if not rehearsal.failed:
                return None
        except (ArithmeticError, IndexError, RuntimeError, ValueError):
            pass
        return [self._guards_at[position] for position in rehearsal.failed]

    def _defer(self, position: int, equation: Equation, operands: Sequence[Data]) -> Data:
        """The equation as a pending value that is never evaluated, which is what the planner captures."""
        op, params, _, shape, dtype = equation
        pending = Pending((op, tuple(operands), params), shape, dtype, self.device, 0)
        pending.line = self._lines.get(position)
        return pending

    def routine(self, symbols: Sequence[int]) -> Routine:
        """The routine that computes these values, on the path that was recorded."""
        program = self._recorder.finish([*symbols, *self._last_guard, *self._recorder.effects])
        targets = interpret(program, list(self._operands), self._defer)
        (graph, values), outputs = capture(targets), targets[: len(symbols)]
        calls_below = _UNFUSED_BELOW if len(values) > _LONG else MAX_SCALARIZED_ELEMENTS + 1
        with self.device.backend.current():
            # Past the cache of plans, which would keep this one long after it has served.
            plan = plan_for.__wrapped__(graph, self.device, calls_below, True)
            if watching := observer.get():
                watching.evaluating(plan, self.device, "jit's recording", values)
            return BufferAssignment(plan, self.device, values, self._inputs, outputs).routine

    def close(self) -> None:
        """End the recording, after which its values stand for their actual ones."""
        self.open = False
