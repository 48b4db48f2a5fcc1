"""Programs: the operations of one step, kept so that they can run again without the user's Python."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from dualarray.autodiff.tape import Tape
from dualarray.core.ownership import Cell, rewrite
from dualarray.core.values import Value
from dualarray.ops.primitive import bound


class Action(Protocol):
    """What is done to a tape other than by a primitive. Its results equal its first operands."""

    def __call__(self, tape: Tape, operands: Sequence[Value], params: Any, /) -> Sequence[Value]: ...


class Instruction(NamedTuple):
    """A primitive or an `Action`, with the slots of its operands and of its results."""

    op: Any
    operands: tuple[int, ...]
    results: tuple[int, ...]


class Program:
    """Instructions without their parameters, so that the steps of a loop share one program."""

    def __init__(self, code: Sequence[Instruction], inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self._inputs, self._outputs = inputs, outputs
        #: The instructions that matter: (number, instruction, the slots that nothing later reads).
        self._lines: list[tuple[int, Instruction, set[int]]] = []
        live = set(outputs)
        for number in range(len(code) - 1, -1, -1):
            _, operands, results = instruction = code[number]
            if not results or not live.isdisjoint(results):
                self._lines.append((number, instruction, {*operands, *results} - live))
                live.update(operands)
        self._lines.reverse()

    def run(self, inputs: Sequence[Value], params: Sequence[Any], tape: Tape | None) -> list[Value]:
        """Without a tape, only the values are wanted."""
        cells = dict(zip(self._inputs, map(Cell, inputs)))
        for number, (op, operands, results), finished in self._lines:
            if not hasattr(op, "overwrites"):
                given = [cells[slot].value for slot in operands]
                cells.update(zip(results, map(Cell, op(tape, given, params[number]) if tape else given)))
                del given
            elif op.overwrites and operands[0] in finished:  # in place, as the original was
                rest = [cells[slot].value for slot in operands[1:]]
                rewrite(cells[operands[0]], bound, op, rest, params[number])
                cells[results[0]] = cells[operands[0]]
            else:
                cells[results[0]] = Cell(op.bind([cells[slot].value for slot in operands], params[number]))
            for slot in finished:
                del cells[slot]
        return [cells[slot].value for slot in self._outputs]
