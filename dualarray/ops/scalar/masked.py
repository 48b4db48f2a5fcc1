"""Runs a scalar program on whole arrays through NumPy or CuPy, for those too small to wait for a compiler.

Both sides of a branch are computed. A loop turns until its slowest element is done, with the others frozen.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.ir.kernel import Instruction, needed_by
from dualarray.ir.loop_bodies import Loop, outlined
from dualarray.ops.scalar.symbols import ScalarProgram, literal_of


@functools.lru_cache(maxsize=1024)
def _steps(program: ScalarProgram, output: int) -> tuple[Sequence[Instruction], list[int]]:
    roots = [program.outputs[output], *program.program.effects]
    body = outlined(
        [Instruction(op, dtype, args, params) for op, params, args, _, dtype in program.body], roots
    )
    return body, needed_by(body, roots)


def run(program: ScalarProgram, output: int, backend: Backend, inputs: Sequence[Buffer]) -> Buffer:
    """Evaluate one output of a program, in some shape that broadcasts to that of the inputs."""
    body, order = _steps(program, output)
    library = backend.library
    values: dict[int, Any] = {}

    def compute(positions: Sequence[int], active: Buffer) -> None:
        for position in positions:
            op: Any
            op, _, operands, attr = body[position]
            args = [values[operand] for operand in operands]
            match op:
                case "input":
                    values[position] = inputs[attr]
                case "literal":
                    values[position] = library.asarray(literal_of(program.body[position]))
                case "branch":
                    values[position] = library.where(*args)
                case "abandon" | "detach":
                    values[position] = args[0]
                case "loop":
                    values[position] = turn(attr, active & args[0])
                case "result":
                    values[position] = args[0][attr]
                case _:
                    values[position] = op.evaluate(backend, attr, *args)

    def turn(loop: Loop, active: Buffer) -> dict[Any, Buffer]:
        state = {name: values[first] for name, (_, first, _) in loop.variables.items()}
        while active.any():
            values.update({carry: state[name] for name, (carry, _, _) in loop.variables.items()})
            compute(loop.order, active)
            for name, (_, _, following) in loop.variables.items():
                state[name] = library.where(active, values[following], state[name])
            active = active & values[loop.again]
        return state

    with np.errstate(all="ignore"):
        compute(order, library.asarray(np.True_))
    if program.status is not None:
        program.check(int(values[program.status].max()))
    return values[program.outputs[output]]
