"""The level that records the body of a loop or of a branch as a program."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.levels import Scope, running
from dualarray.compiler.evaluation import observer
from dualarray.core import views
from dualarray.core.devices import CPU, Device
from dualarray.core.source_lines import tracking
from dualarray.core.values import Constant, Data, Pending, Traced, Tracer, Value, constant, live_value
from dualarray.ir.dtypes import BOOL, FLOAT16
from dualarray.loops.structure import Loop
from dualarray.ops import ufuncs as ew
from dualarray.ops.dynamic import DETACH, Check, require
from dualarray.ops.linear import Linear
from dualarray.ops.reductions import min_over
from dualarray.ops.shaping import VIEW
from dualarray.program.equations import Equation, Marker, Program, Type
from dualarray.program.interpreter import bind, interpret
from dualarray.program.recorder import Recorder

#: An array whose bytes are ``params``.
LITERAL = Marker("literal")
#: Other numbers are operands, so that a new step size or length compiles nothing.
_MAX_LITERAL = 16


class NotRollable(BaseException):
    """A loop cannot be recorded, for the reason that this gives. It is no Exception, so no handler takes it."""


class _Outline(Type):
    """What a placeholder has in place of an actual value."""

    size: int
    device: Device


class Symbol(Tracer):
    """A value of a program that is being recorded.

    Its primal is a placeholder, which stands for the same value without a derivative, as any tracer's does.
    """

    __slots__ = ("position",)

    level: "SymbolLevel"

    def __init__(self, level: "SymbolLevel", position: int) -> None:
        outline = _Outline(*level.recorder.equations[position][3:])
        outline.size, outline.device = int(np.prod(outline.shape)) if outline.shape else 1, level.device
        super().__init__(level, Traced(level, position, outline))  # type: ignore[arg-type]
        self.position = position


class SymbolLevel(Scope):
    """Records the primitives that are applied to its symbols, and to those of the levels that it is nested in.

    Any other operand is `captured` and becomes a further input. A `closed` level captures nothing: what it meets
    are the constants of derivative rules, which become literals.
    """

    __slots__ = ("_closed", "_positions", "captured", "device", "recorder")
    symbolic = True

    def __init__(self, device: Device = CPU, closed: bool = False) -> None:
        super().__init__()
        self.device, self._closed = device, closed
        self.recorder = Recorder(merge=True)
        self.captured: list[Value] = []
        self._positions: dict[Value, int] = {}

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self.open = True  # its symbols never stand for their placeholders

    def input(self, model: Any) -> Symbol:
        return Symbol(self, self.recorder.input(model))

    def position(self, value: Value) -> int:
        """The position of any value in this level's program."""
        if type(value) is Symbol and value.level is self:
            return value.position
        if value not in self._positions:
            self._positions[value] = self._introduce(live_value(value))
        return self._positions[value]

    def _introduce(self, value: Value) -> int:
        if type(value) is Traced and isinstance(value.trace, SymbolLevel):
            return self._add(DETACH, None, [Symbol(value.trace, value.symbol)], value)
        if type(value) is Symbol and value.level is self:
            return value.position
        if (number := _repeated_number(value)) is not None:
            scalar = constant(number, value.dtype, self.device)
            return self._add(VIEW, views.stretching((), value.shape), [scalar], value)
        if self._closed or (type(value) is Constant and _is_simple(value.buffer)):
            if not isinstance(value, Data) or value.buffer is None:
                raise NotRollable("a derivative rule holds a value from outside the loop")
            return self._add(LITERAL, np.asarray(value.buffer).tobytes(), (), value)
        if isinstance(value, Tracer) and value.height > self.height:
            raise NotRollable("a value of one branch is used outside it")
        self.captured.append(value)
        return self.recorder.input(value)

    def _add(self, op: Any, params: Any, operands: Iterable[Value], model: Any) -> int:
        args = tuple(map(self.position, operands))
        return self.recorder.add(Equation(op, params, args, model.shape, model.dtype))

    def _innermost(self) -> "SymbolLevel":
        """The level that takes an operation on this one's symbols, so that a branch keeps its own work."""
        found: Any = None
        for level in running():
            found = (found or level) if isinstance(level, SymbolLevel) else None
            if level is self:
                return found
        raise NotRollable("a value of one branch is used outside it")

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        level, result = self._innermost(), Type(*primitive.infer(inputs, params))
        if 0 in result.shape:
            return Data(self.device.backend.empty(*result), self.device)
        if result.dtype == FLOAT16:
            raise NotRollable("it computes in float16")
        if primitive is VIEW and type(inputs[0]) is Symbol and inputs[0].level is level:
            inner = level.recorder.equations[inputs[0].position]
            if inner.op is VIEW:
                inputs, params = [Symbol(level, inner.args[0])], inner.params.then(params)
        if tracking.get() and (note := getattr(observer.get(), "note_recorded", None)):
            note(primitive, params, inputs, result)
        position = level._add(primitive, params, inputs, result)
        may_raise = not isinstance(primitive, Linear) and primitive.must_run_now(inputs, params)
        if isinstance(primitive, Check) or (may_raise and not level._closed):
            level.recorder.effects.append(position)
        return Symbol(level, position)

    def process_multiple(self, primitive: Any, inputs: Sequence[Value], params: Any) -> list[Value]:
        level = self._innermost()
        args, effects = list(map(level.position, inputs)), primitive.has_effects(params)
        positions = level.recorder.add_many(primitive, params, args, primitive.types(params), effects)
        return [Symbol(level, position) for position in positions]

    def detach(self, symbol: Value) -> Value:
        return self.process(DETACH, (symbol,), None) if symbol.dtype.kind in "fc" else symbol

    def finish(self, outputs: Iterable[Value]) -> Program:
        return self.recorder.finish(list(map(self.position, outputs)))

    # What is done with placeholders comes here, as what is done with the values of jit goes to its trace.

    def record(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        result = self.process(primitive, inputs, params)
        return result.primal if type(result) is Symbol else result

    def read(self, placeholder: Traced, reason: str) -> Any:
        """A guess at a bool that the library tests before it raises an error, which the program then requires.

        The guess is True for a test of all elements, and False for any other.
        """
        if placeholder.dtype != BOOL or placeholder.size != 1 or self.device is not CPU:
            raise NotRollable(f"Python needs a value that changes between iterations, for {reason}")
        symbol, equation = Symbol(self, placeholder.symbol), self.recorder.equations[placeholder.symbol]
        while equation.op is VIEW:
            equation = self.recorder.equations[equation.args[0]]
        guess = equation.op is min_over
        require(symbol if guess else ew.logical_not(symbol))
        return np.full(placeholder.shape, guess)


def _is_simple(number: Any) -> bool:
    return number.dtype.kind == "b" or (
        number.dtype.kind != "c" and abs(number) <= _MAX_LITERAL and number % 0.5 == 0
    )


def _repeated_number(value: Value) -> Any:
    """The one number of which an array is a broadcast, or of which a small one consists. Otherwise None."""
    if not value.shape or not value.size or not isinstance(value, Data):
        return None
    if type(value) is Pending and (expression := value.expression):
        return (
            expression[1][0].buffer.item()
            if expression[0] is VIEW and type(expression[1][0]) is Constant
            else None
        )
    if value.expression is not None or value.device is not CPU:
        return None
    buffer = value.buffer
    if not any(buffer.strides) or (
        buffer.flat[0] == 0 == buffer.flat[-1] and not buffer.tobytes().strip(b"\0")
    ):
        return buffer.flat[0].item()
    return None


def holds_symbols(value: Value) -> bool:
    """Whether the value depends on the symbols of a recording, under any other levels."""
    if isinstance(value, Tracer):
        return type(value) is Symbol or any(holds_symbols(getattr(value, part)) for part in value.parts)
    return type(value) is Traced and isinstance(value.trace, SymbolLevel)


def literal_array(equation: Equation) -> np.ndarray[Any, Any]:
    return np.frombuffer(equation.params, equation.dtype).reshape(equation.shape)


def always_goes_on(loop: Loop) -> bool:
    """Whether only its bounds, or a failure, can end the loop."""
    go_on = loop.body.equations[loop.body.outputs[0]]
    return go_on.op is LITERAL and bool(literal_array(go_on))


def literal_value(equation: Equation, device: Device) -> Value:
    array = literal_array(equation)
    if array.shape:
        return Data(device.backend.from_host(array), device)
    return constant(array.item(), array.dtype, device)


def call_program(program: Program, inputs: Sequence[Value], level: SymbolLevel) -> list[Value]:
    """The outputs of a program on the symbols of `level`, under whatever levels they have."""

    def apply(position: int, equation: Equation, operands: Sequence[Any]) -> Any:
        if equation.op is LITERAL:
            return literal_value(equation, level.device)
        if (isinstance(equation.op, Check) or hasattr(equation.op, "types")) and not any(
            map(holds_symbols, operands)
        ):
            # It must fail or loop when the program runs, and not now.
            operands = [Symbol(level, level.position(operands[0])), *operands[1:]]
        return bind(position, equation, operands)

    return interpret(program, inputs, apply)


def inline(recorder: Recorder, program: Program, args: Sequence[Any]) -> list[int]:
    """Copy the needed equations of a program into `recorder`, and give the positions of its outputs."""
    effects = set(program.effects)

    def apply(position: int, equation: Equation, operands: Sequence[int]) -> int:
        copy = equation._replace(args=tuple(operands))
        if position not in effects:
            return recorder.add(copy)
        recorder.effects.append(len(recorder.equations))
        recorder.equations.append(copy)
        return recorder.effects[-1]

    return interpret(program, args, apply)


def rearranged(program: Program, models: Sequence[Any], picks: Sequence[int]) -> Program:
    """The program with inputs like `models`, of which it takes those at `picks` as its own."""
    recorder = Recorder(merge=False)
    inputs = [recorder.input(model) for model in models]
    return recorder.finish(inline(recorder, program, [inputs[pick] for pick in picks]))
