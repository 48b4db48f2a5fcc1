"""Scalar programs, and the level that records them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dualarray.core.devices import CPU
from dualarray.core.values import Data, Level, Tracer, Value, constant, host_array
from dualarray.ir.dtypes import BOOL, DType
from dualarray.ops.broadcast import Elementwise
from dualarray.program.equations import Equation, Program
from dualarray.program.recorder import Recorder

#: The kernel IR's opcodes that programs use too. Their other equations are primitives, ``input``, ``literal``
#: and ``detach``, which is its argument without a derivative.
CONTROL = frozenset({"branch", "carry", "loop", "result", "abandon"})

#: Failure codes from here on are endless loops. They outrank others, which abandoning a launch can cause.
ENDLESS = 1 << 16


class Failure(NamedTuple):
    error: type[BaseException]
    message: str


@dataclass(eq=False)
class ScalarProgram:
    """A program of elementwise primitives on scalars, with its failures and its derivatives.

    Its branches and loops are flat, as a kernel's are, so that a value and its partials share them.

    Attributes:
        program: its one effect, if any, is the `status`: an int32 that is zero, or else a key of `failures`.
        partials: for an output and an input, the output that is that derivative, or None if it is zero.
        wrt: the inputs that `partials` covers, and `order` the number of times it has been differentiated.
    """

    program: Program
    failures: dict[int, Failure]
    partials: dict[tuple[int, int], int | None] = field(default_factory=dict)
    wrt: frozenset[int] = frozenset()
    order: int = 0
    derived: dict[frozenset[int], ScalarProgram] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.body, self.outputs = self.program.equations, self.program.outputs
        self.status = next(iter(self.program.effects), None)

    def check(self, code: int) -> None:
        if code:
            error, message = self.failures[code]
            # Its own constructor may want the values of the element, which are gone.
            instance = error.__new__(error)
            instance.args = (message,)
            raise instance


def literal_of(equation: Equation) -> Any:
    """The NumPy scalar that a ``literal`` stands for."""
    return np.frombuffer(equation.params, equation.dtype)[0]


class Symbol(Tracer):
    """A scalar of a program that is being recorded."""

    __slots__ = ("position",)

    def __init__(self, level: Level, position: int, dtype: DType) -> None:
        super().__init__(level, constant(0, dtype, CPU))
        self.position = position


class ScalarLevel(Level):
    """Writes down the primitives that are applied to its symbols, which never meet another level's tracers."""

    __slots__ = ("recorder",)
    differentiates = False
    symbolic = True

    def __init__(self) -> None:
        super().__init__(np.inf)
        self.recorder = Recorder(merge=True)

    def process(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        if not isinstance(primitive, Elementwise):
            raise TypeError(f"{primitive.name} works on arrays, and only scalars can be used here")
        return self.emit(primitive, primitive.infer(inputs, params)[1], *inputs, attr=params)

    def emit(self, op: Elementwise | str, dtype: DType, *args: Value, attr: Hashable = None) -> Symbol:
        return Symbol(
            self, self.recorder.add(Equation(op, attr, tuple(map(self.position, args)), (), dtype)), dtype
        )

    def detach(self, symbol: Value) -> Value:
        return self.emit("detach", symbol.dtype, symbol)

    def position(self, value: Value) -> int:
        if isinstance(value, Symbol):
            return value.position
        if not isinstance(value, Data) or value.shape:
            raise TypeError(f"an array of shape {value.shape} was made, and only scalars can be used here")
        return self.emit("literal", value.dtype, attr=host_array(value, "a literal").tobytes()).position

    def finish(self, outputs: Sequence[Value], status: Value | None) -> Program:
        positions = list(map(self.position, outputs))
        self.recorder.effects += [self.position(status)] if status else []
        return self.recorder.finish(positions)

    def branch(self, test: Value, if_true: Value, if_false: Value) -> Value:
        if self.position(if_true) == self.position(if_false):
            return if_true
        return self.emit("branch", if_true.dtype, test, if_true, if_false)

    def loop(
        self, depth: int, enter: Value, again: Value, variables: Sequence[tuple[Value, Value]]
    ) -> Symbol:
        """A ``loop`` equation. `variables` pairs each ``carry`` with its next value."""
        return self.emit(
            "loop", BOOL, enter, again, *(each for pair in variables for each in pair), attr=depth
        )
