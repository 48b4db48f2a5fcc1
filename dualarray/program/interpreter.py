"""Runs a program. Its primitives are bound like any others, so it runs under whatever levels its inputs have."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from dualarray.core.ownership import Cell, rewrite
from dualarray.program.equations import RESULT, Equation, Program

#: From an equation's position, the equation and its operands to its value, or to the list of its results.
Apply: TypeAlias = Callable[[int, Equation, Sequence[Any]], Any]


def bind(position: int, equation: Equation, operands: Sequence[Any]) -> Any:
    """The `Apply` that calls the equation's primitive."""
    if equation.op is RESULT:
        return operands[0][equation.params]
    return equation.op.bind(operands, equation.params)


def interpret(program: Program, inputs: Iterable[Any], apply: Apply = bind) -> list[Any]:
    """The program's outputs. Each value is dropped after its last use, so that writes can happen in place."""
    cells = dict(zip(program.inputs, map(Cell, inputs), strict=True))
    for position, finished in program.schedule.items():
        equation = program.equations[position]
        args = equation.args
        if equation.op.overwrites and args[0] in finished:
            cells[position] = cells[args[0]]
            rewrite(
                cells[position], _overwrite, apply, position, equation, [cells[n].value for n in args[1:]]
            )
        else:
            cells[position] = Cell(apply(position, equation, [cells[n].value for n in args]))
        for each in finished:
            del cells[each]
    return [cells[position].value for position in program.outputs]


def _overwrite(base: Any, apply: Apply, position: int, equation: Equation, rest: Sequence[Any]) -> Any:
    return apply(position, equation, (base, *rest))
