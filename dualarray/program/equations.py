"""Programs: typed equations in static single assignment form, which hold no data.

A value is known by the position of the equation that defines it. An equation with several results is followed
by one `RESULT` equation for each. Parameters are hashable and may be programs, as the body of a loop is.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dualarray.ir.dtypes import DType, Shape


class Type(NamedTuple):
    """What a program knows of a value."""

    shape: Shape
    dtype: DType


class Equation(NamedTuple):
    """An operation on the values at `args`, or with no `op`, an input."""

    op: Any
    params: Any
    args: tuple[int, ...]
    shape: Shape
    dtype: DType


class Marker:
    """An operation that only a program has, and that is never bound, batched or differentiated."""

    aliases = overwrites = False

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: Any) -> bool:
        return False


#: Result number ``params`` of the equation that is its argument.
RESULT = Marker("result")


@dataclass(frozen=True)
class Program:
    """`effects` are the equations that must run although no output needs them."""

    equations: tuple[Equation, ...]
    outputs: tuple[int, ...]
    effects: tuple[int, ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.equations, self.outputs, self.effects))

    @functools.cached_property
    def inputs(self) -> tuple[int, ...]:
        return tuple(position for position, equation in enumerate(self.equations) if equation.op is None)

    @functools.cached_property
    def schedule(self) -> dict[int, set[int]]:
        """The operations that are needed, in order, each with the values that nothing later reads."""
        live, effects, steps = set(self.outputs), set(self.effects), []
        for position in reversed(range(len(self.equations))):
            op, _, args, _, _ = self.equations[position]
            if op is not None and (position in live or position in effects):
                steps.append((position, {position, *args} - live))
                live.update(args)
        return dict(reversed(steps))

    def types(self, positions: Sequence[int]) -> list[Type]:
        return [Type(*self.equations[position][3:]) for position in positions]
