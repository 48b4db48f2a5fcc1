"""The primitive that broadcasts one output of a scalar program."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value, is_differentiated
from dualarray.ir.builder import Term, joined
from dualarray.ir.dtypes import BOOL, FUSED_DTYPES, DType, Shape, part_offsets, real_dtype
from dualarray.ops.broadcast import Elementwise, broadcast_shapes, times_partial
from dualarray.ops.primitive import Primitive, Pullback
from dualarray.ops.scalar import masked
from dualarray.ops.scalar.derivative import differentiated
from dualarray.ops.scalar.symbols import ScalarProgram, literal_of


class Output(NamedTuple):
    program: ScalarProgram
    number: int


class Scalar(Elementwise):
    """``params`` is an `Output`, and the inputs are real.

    The outputs of one program that meet in a kernel are computed together, since their instructions are
    equal. So that the partials can share their loops with the value, `call` takes the value too from the
    differentiated program.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, name)

    def bind(self, inputs: Sequence[Any], params: Any = None) -> Value:
        return Primitive.bind(self, inputs, params)

    def infer(self, inputs: Sequence[Any], params: Output) -> tuple[Shape, DType]:
        program, number = params
        shape = broadcast_shapes(self.name, *[value.shape for value in inputs])
        return shape, program.body[program.outputs[number]].dtype

    def evaluate(self, backend: Backend, params: Output, *buffers: Buffer) -> Buffer:
        out = backend.empty(*self.infer(buffers, params))
        out[...] = masked.run(*params, backend, buffers)
        return out

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: Output) -> bool:
        return _is_fusable(params.program)

    def lower(self, terms: Sequence[Term], params: Output) -> Term:
        return lowered(params.program, tuple(terms))[params.program.outputs[params.number]]

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Output) -> Pullback | None:
        program, number = params
        if (number, index) not in program.partials:
            program = differentiated(program, program.wrt | {index})
        partial = program.partials[number, index]
        return None if partial is None else (self._times_partial, (Output(program, partial), *inputs))

    def _times_partial(self, t: Value, partial: Output, *inputs: Value) -> Value:
        return times_partial(t, self.bind(inputs, partial))


@functools.lru_cache(maxsize=1024)
def _is_fusable(program: ScalarProgram) -> bool:
    body = program.body
    return all(
        dtype in FUSED_DTYPES
        and (isinstance(op, str) or op.fuses([body[arg] for arg in args], dtype, params))
        for op, params, args, _, dtype in map(body.__getitem__, program.program.schedule)
    )


@functools.lru_cache(maxsize=8)
def lowered(program: ScalarProgram, inputs: tuple[Term, ...]) -> dict[int, Term]:
    """The kernel's term for each position of the program. A complex variable of a loop becomes two."""
    builder = inputs[0].builder
    terms: dict[int, Term] = {}
    for position in program.program.schedule:
        op, attr, operands, _, dtype = equation = program.body[position]
        args, real = [terms[operand] for operand in operands], real_dtype(dtype)
        match op:
            case "input":
                term = inputs[attr]
            case "literal":
                term = builder.const(literal_of(equation), dtype)
            case "branch":
                term = joined(
                    [builder.emit(op, real, args[0], *pair) for pair in zip(args[1].parts, args[2].parts)]
                )
            case "carry":
                parts = enumerate(args[0].parts)
                term = joined(
                    [builder.emit(op, real, first, attr=(attr[0], (attr[1], n))) for n, first in parts]
                )
            case "loop":
                pairs = [pair for a, b in zip(args[2::2], args[3::2]) for pair in zip(a.parts, b.parts)]
                term = builder.emit(
                    op, BOOL, *args[:2], *(each for pair in pairs for each in pair), attr=attr
                )
            case "result":
                term = joined(
                    [builder.emit(op, real, *args, attr=(attr, n)) for n in range(len(part_offsets(dtype)))]
                )
            case "detach":
                term = args[0]
            case "abandon":
                term = builder.emit(op, BOOL, *args)
            case _:
                term = op.lower(args, attr)
        terms[position] = term
    return terms


SCALAR = Scalar("elementwise")


def call(program: ScalarProgram, inputs: Sequence[Value]) -> list[Value]:
    """All the outputs of the program, broadcast over `inputs`."""
    count = len(program.outputs)
    wrt = frozenset(index for index, value in enumerate(inputs) if value.height and is_differentiated(value))
    program = differentiated(program, wrt) if wrt else program
    return [SCALAR.bind(inputs, Output(program, number)) for number in range(count)]
