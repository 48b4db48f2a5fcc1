"""Scalars and tiny arrays in a replay: one instruction for each point, with no loop around it.

The function of an instruction depends on the kernel's body alone, so a program of any length needs only one
for each kind of operation. Its arguments are the addresses of its outputs and inputs, and then its scalars.
"""

import itertools
import math
import operator
from collections.abc import Sequence

from dualarray.backends.cpu import vecmath
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.control import BodyPrinter
from dualarray.backends.cpu.instructions import Code, compile_instruction
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.kernel import Instruction, Kernel, Launch, Output, needed_by
from dualarray.ir.routine import MAX_SCALARIZED_ELEMENTS

_NEED_A_NEST = frozenset({"inside", "parameter", "loop", "abandon"})


def is_scalarized(launch: Launch) -> bool:
    kernel = launch.kernel
    return (
        math.prod(launch.extents) <= MAX_SCALARIZED_ELEMENTS
        and not any(output.reduction for output in kernel.outputs)
        and not any(op in _NEED_A_NEST or (op == "load" and args) for op, _, args, _ in kernel.body)
    )


def code_of(launch: Launch) -> Code:
    """An instruction for each point of a launch, on its results and then its operands."""
    kernel, code, count = launch.kernel, Code(), len(launch.results)
    values = tuple(output.value for output in kernel.outputs)
    library = compile_instruction(_print, kernel.body, values, len(kernel.inputs))
    places = [*launch.stores, *(place._replace(buffer=count + place.buffer) for place in launch.loads)]
    for index in itertools.product(*map(range, launch.extents)):
        offsets = [place.offset + sum(map(operator.mul, index, place.strides)) for place in places]
        start = code.call(library, offsets + [0] * len(kernel.scalars), enumerate(p.buffer for p in places))
        code.scalars += [(start + len(places) + number, number) for number in range(len(kernel.scalars))]
    return code


def _print(code: Assembler, body: tuple[Instruction, ...], values: tuple[int, ...], inputs: int) -> None:
    kernel = vecmath.expand(Kernel(0, body, (), tuple(Output(value, ()) for value in values), (), 0))
    vectors = Vectors(code, 1)

    def read(instruction: Instruction, args: Sequence[str]) -> str:
        op, dtype, _, number = instruction
        if op == "scalar":
            return vectors.read(code.advance("%arguments", str(len(values) + inputs + number), 8), dtype)
        return vectors.read(code.word("%arguments", len(values) + number, "ptr"), dtype)

    printer, roots = BodyPrinter(vectors, kernel.body, "null"), [output.value for output in kernel.outputs]
    printer.run(needed_by(kernel.body, roots), roots, None, read)
    for number, root in enumerate(roots):
        vectors.write(code.word("%arguments", number, "ptr"), printer.names[root], kernel.body[root].dtype)
