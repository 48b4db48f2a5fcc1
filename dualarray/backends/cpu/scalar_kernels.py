"""Scalars and tiny arrays in a replay: one instruction for each point, with no loop around it.

The function of an instruction depends on the kernel's body alone, so a program of any length needs only one
for each kind of operation. Its arguments are the addresses of its outputs and inputs, and then its scalars.
"""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from dualarray.backends.cache import KERNELS_IN_MEMORY
from dualarray.backends.cpu import llvm, vecmath
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.control import BodyPrinter
from dualarray.backends.cpu.instructions import Code
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.kernel import Instruction, Kernel, Launch, Output, needed_by
from dualarray.ir.routine import MAX_POINTS

_NEED_A_NEST = frozenset({"inside", "parameter", "loop", "abandon"})


def suits(launch: Launch) -> bool:
    kernel = launch.kernel
    return (
        math.prod(launch.extents) <= MAX_POINTS
        and not any(output.reduction for output in kernel.outputs)
        and not any(op in _NEED_A_NEST or (op == "load" and args) for op, _, args, _ in kernel.body)
    )


def code_of(launch: Launch) -> Code:
    """Its buffers are the launch's results and then its operands."""
    kernel, code, count = launch.kernel, Code(), len(launch.results)
    library = _compile(kernel.body, tuple(output.value for output in kernel.outputs), len(kernel.inputs))
    code.libraries.append(library)
    places = [*launch.stores, *(place._replace(buffer=count + place.buffer) for place in launch.loads)]
    for index in itertools.product(*map(range, launch.extents)):
        offsets = [place.offset + sum(map(operator.mul, index, place.strides)) for place in places]
        start = code.add(library["kernel"], offsets + [0] * len(kernel.scalars))
        code.links += [(word, place.buffer) for word, place in enumerate(places, start)]
        code.scalars += [(start + len(places) + number, number) for number in range(len(kernel.scalars))]
    return code


@functools.lru_cache(maxsize=KERNELS_IN_MEMORY)
def _compile(body: tuple[Instruction, ...], values: tuple[int, ...], inputs: int) -> Any:
    kernel = vecmath.expand(Kernel(0, body, (), tuple(Output(value, ()) for value in values), (), 0))
    code = Assembler("i1 @kernel(ptr %arguments, i64 %threads) nounwind")
    vectors = Vectors(code, 1)

    def word(number: int) -> str:
        return code.let(f"getelementptr i64, ptr %arguments, i64 {number}")

    def read(instruction: Instruction, args: Sequence[str]) -> str:
        op, dtype, _, number = instruction
        if op == "scalar":
            return vectors.read(word(len(values) + inputs + number), dtype)
        return vectors.read(code.let(f"load ptr, ptr {word(len(values) + number)}"), dtype)

    printer, roots = BodyPrinter(vectors, kernel.body, "null"), [output.value for output in kernel.outputs]
    printer.run(needed_by(kernel.body, roots), roots, None, read)
    for number, root in enumerate(roots):
        vectors.write(code.let(f"load ptr, ptr {word(number)}"), printer.names[root], kernel.body[root].dtype)
    code.do("ret i1 false")
    return llvm.toolchain().link(code.text())
