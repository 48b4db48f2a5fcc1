"""Runs a loop from Python, through the ordinary primitives.

That suits a GPU, and arrays so large that their kernels are worth many threads. Each iteration defers the same
operations and is evaluated as a whole, so it is planned once.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from dualarray.core.devices import Device
from dualarray.core.values import Data, Value, constant, evaluate, host_array
from dualarray.ir.dtypes import BOOL, INT64
from dualarray.loops.outcomes import Outcome, Status
from dualarray.loops.reversal import POP, PUSH, expanded
from dualarray.loops.structure import Branches, Loop, Reversal
from dualarray.loops.symbols import LITERAL, literal_value
from dualarray.ops.dynamic import DYNAMIC_UPDATE, DYNAMIC_VIEW
from dualarray.ops.linear import view
from dualarray.ops.shaping import add_into, update
from dualarray.program.equations import Equation, Program
from dualarray.program.interpreter import bind, interpret

_REASON = "an iteration of a loop"


class _TapeFull(Exception):
    pass


class ValueTape:
    """A stack of values, which may hold `capacity` bytes."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self.entries: list[Sequence[Value]] = []


def _number(value: Any) -> Any:
    return host_array(value, _REASON).item()


def _drained(values: list[Value]) -> Iterator[Value]:
    """The values, which the list lets go of, so that they can be written in place."""
    values.reverse()
    while values:
        yield values.pop()


class _Run:
    def __init__(self, device: Device, tape: ValueTape | None) -> None:
        self._device, self._tape = device, tape
        self._stack = [] if tape is None else tape.entries
        self._pushed: list[Value] = []
        #: That of the outermost loop.
        self.counter = 0

    def _call(self, program: Program, inputs: list[Value]) -> list[Value]:
        return interpret(program, _drained(inputs), self._apply)

    def _apply(self, position: int, equation: Equation, operands: Any) -> Any:
        op, params = equation.op, equation.params
        if op is LITERAL:
            return literal_value(equation, self._device)
        if op is PUSH:
            return self._push(operands)
        if op is POP:
            return self._stack.pop()
        if op is DYNAMIC_VIEW:
            return view(operands[0], params.at(list(map(_number, operands[1:]))))
        if op is DYNAMIC_UPDATE:
            return (add_into if params[1] else update)(
                operands[0], operands[1], params[0].at(list(map(_number, operands[2:])))
            )
        if type(params) is Branches:
            return self._call(params[not _number(operands[0])], list(operands[1:]))
        if type(params) is Reversal:
            return self._call(expanded(params), list(operands))
        if type(params) is Loop:
            end, carries = self.loop(params, _number(operands[0]), _number(operands[1]), operands[2:], False)
            return [constant(end, INT64, self._device), constant(False, BOOL, self._device), *carries]
        return bind(position, equation, operands)

    def _push(self, values: Sequence[Value]) -> None:
        self._stack.append(values)
        self._pushed += values
        if self._tape is not None:
            self._tape.used += sum(value.size * value.dtype.itemsize for value in values)
            if self._tape.used > self._tape.capacity:
                raise _TapeFull

    def loop(
        self, loop: Loop, start: int, stop: int, variables: Sequence[Value], outermost: bool
    ) -> tuple[int, list[Value]]:
        carries, invariants = list(variables[: loop.carried]), variables[loop.carried :]
        for counter in reversed(range(start, stop)) if loop.backwards else range(start, stop):
            self.counter = counter if outermost else self.counter
            carries[:] = [constant(counter, INT64, self._device), *carries, *invariants]
            go_on, *carries = self._call(loop.body, carries)
            evaluate([go_on, *carries, *self._pushed], _REASON)
            self._pushed = []
            if not _number(go_on):
                return counter + 1, carries
        return max(start, stop), carries


class InterpretedLoop:
    def __init__(self, loop: Loop, device: Device) -> None:
        self._loop, self._device = loop, device

    def new_tape(self, capacity: int) -> ValueTape:
        return ValueTape(capacity)

    def run(self, start: int, stop: int, variables: Sequence[Data], tape: Any = None) -> Outcome:
        run = _Run(self._device, tape)
        try:
            end, carries = run.loop(self._loop, start, stop, variables, True)
        except _TapeFull:
            return Outcome(Status.TAPE_FULL, run.counter)
        except MemoryError:
            raise
        except Exception as error:
            return Outcome(Status.FAILED, run.counter, error=error)
        return Outcome(Status.DONE, end, carries)  # type: ignore[arg-type]
