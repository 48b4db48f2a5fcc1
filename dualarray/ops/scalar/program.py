"""Scalar programs, and the level that records them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dualarray.core.devices import CPU
from dualarray.core.values import Data, Level, Tracer, Value, constant, host_array
from dualarray.ir.builder import Builder, Term
from dualarray.ir.dtypes import BOOL, DType
from dualarray.ir.kernel import Instruction
from dualarray.ops.broadcast import Elementwise

#: The kernel IR's opcodes that programs use too. Their other steps are ``input``, ``literal``, primitives,
#: and ``detach``, which is its argument without a derivative.
CONTROL = frozenset({"branch", "carry", "loop", "result", "abandon"})

#: Failure codes from here on are endless loops. They outrank others, which abandoning a launch can cause.
ENDLESS = 1 << 16


class Failure(NamedTuple):
    error: type[BaseException]
    message: str


@dataclass(eq=False)
class Program:
    """A body like a kernel's, whose instructions are elementwise primitives, with their parameters as `attr`.

    Attributes:
        status: the position of an int32 that is zero, or else a key of `failures`.
        partials: for an output and an input, the output that is that derivative, or None if it is zero.
        wrt: the inputs that `partials` covers, and `order` the number of times it has been differentiated.
    """

    body: Sequence[Instruction]
    outputs: Sequence[int]
    status: int | None
    failures: dict[int, Failure]
    partials: dict[tuple[int, int], int | None] = field(default_factory=dict)
    wrt: frozenset[int] = frozenset()
    order: int = 0
    derived: dict[frozenset[int], Program] = field(default_factory=dict)

    def roots(self, output: int) -> list[int]:
        return [self.outputs[output], *([] if self.status is None else [self.status])]

    def check(self, code: int) -> None:
        if code:
            error, message = self.failures[code]
            # Its own constructor may want the values of the element, which are gone.
            instance = error.__new__(error)
            instance.args = (message,)
            raise instance


def literal_of(instruction: Instruction) -> Any:
    """The NumPy scalar that a ``literal`` stands for."""
    return np.frombuffer(instruction.attr, instruction.dtype)[0]


class Symbol(Tracer):
    """A scalar of a program that is being recorded."""

    __slots__ = ("term",)

    level: Recorder

    def __init__(self, level: Recorder, term: Term) -> None:
        super().__init__(level, constant(0, term.dtype, CPU))
        self.term = term


class Recorder(Level):
    """Writes down the primitives that are applied to its symbols, which never meet another level's tracers."""

    __slots__ = ("builder",)
    differentiates = False
    symbolic = True

    def __init__(self) -> None:
        super().__init__(np.inf)
        self.builder = Builder()

    def process(self, primitive: Any, inputs: Sequence[Value], params: Any) -> Value:
        if not isinstance(primitive, Elementwise):
            raise TypeError(f"{primitive.name} works on arrays, and only scalars can be used here")
        return self.emit(primitive.name, primitive.infer(inputs, params)[1], *inputs, attr=params)

    def emit(self, op: str, dtype: DType, *args: Value, attr: Hashable = None) -> Symbol:
        return Symbol(self, self.builder.emit(op, dtype, *map(self.term, args), attr=attr))

    def term(self, value: Value) -> Term:
        if isinstance(value, Symbol):
            return value.term
        if not isinstance(value, Data) or value.shape:
            raise TypeError(f"an array of shape {value.shape} was made, and only scalars can be used here")
        return self.builder.emit("literal", value.dtype, attr=host_array(value, "a literal").tobytes())

    def branch(self, test: Value, if_true: Value, if_false: Value) -> Value:
        if self.term(if_true) is self.term(if_false):
            return if_true
        return self.emit("branch", if_true.dtype, test, if_true, if_false)

    def loop(
        self, depth: int, enter: Value, again: Value, variables: Sequence[tuple[Value, Value]]
    ) -> Symbol:
        """`variables` pairs each ``carry`` with its next value."""
        return self.emit(
            "loop", BOOL, enter, again, *(each for pair in variables for each in pair), attr=depth
        )
