"""Builds a program, one equation at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

from dualarray.ir.dtypes import BOOL
from dualarray.program.equations import RESULT, Equation, Program


class Recorder:
    """With `merge`, an operation that is recorded twice gets one equation: common subexpressions are shared."""

    def __init__(self, merge: bool) -> None:
        self.equations: list[Equation] = []
        self.effects: list[int] = []
        self._known: dict[Equation, int] | None = {} if merge else None

    def add(self, equation: Equation) -> int:
        """The position of the equation's value."""
        position = len(self.equations)
        if self._known is not None and equation.op is not None:
            position = self._known.setdefault(equation, position)
        if position == len(self.equations):
            self.equations.append(equation)
        return position

    def input(self, model: Any, params: Any = None) -> int:
        """The position of a new input with the shape and dtype of `model`."""
        return self.add(Equation(None, params, (), model.shape, model.dtype))

    def add_many(
        self, op: Any, params: Any, args: Sequence[int], models: Iterable[Any], effect: bool = False
    ) -> list[int]:
        """The positions of an operation's results, which have the shapes and dtypes of `models`."""
        position = len(self.equations)
        self.equations.append(Equation(op, params, tuple(args), (), BOOL))
        if effect:
            self.effects.append(position)
        return [self.add(Equation(RESULT, n, (position,), x.shape, x.dtype)) for n, x in enumerate(models)]

    def finish(self, outputs: Iterable[int]) -> Program:
        return Program(tuple(self.equations), tuple(outputs), tuple(self.effects))
