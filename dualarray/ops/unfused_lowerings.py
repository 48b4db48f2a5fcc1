"""Runs a lowering with one library call per instruction, for functions that the library gets wrong."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.backends.protocol import Buffer
from dualarray.ir.builder import Builder, Pair, Term
from dualarray.ir.dtypes import DType, complex_dtype
from dualarray.ir.kernel import Instruction, needed_by

#: NumPy's names, where they are not the opcode's.
_NAMES = {
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negative", "max": "maximum"},
    **{"lt": "less", "le": "less_equal", "eq": "equal", "ne": "not_equal", "select": "where"},
    **{"and": "logical_and", "or": "logical_or", "not": "logical_not"},
    **{"atan2": "arctan2", "asinh": "arcsinh"},
}


def real_sech2(library: Any, x: Buffer) -> Buffer:
    return library.square(library.reciprocal(library.cosh(x)))


def cosine(library: Any, x: Buffer, y: Buffer, norm: Buffer) -> Buffer:
    quotient = x / library.where(norm == 0, norm.dtype.type(1), norm)
    return library.where(library.isinf(x), library.sign(x), quotient)[()]


def from_parts(library: Any, real: Buffer, imag: Buffer) -> Buffer:
    """``real + 1j * imag``, without its arithmetic on zeros and infinities."""
    z = library.empty(np.broadcast_shapes(real.shape, imag.shape), complex_dtype(real.dtype))
    z.real, z.imag = real, imag
    return z[()]


@functools.cache
def _program(lower: Callable[[Pair], Term], dtype: DType) -> tuple[dict[int, Instruction], list[int]]:
    builder = Builder()
    result = lower(Pair(*builder.scalar(0, dtype).parts))
    roots = [part.position for part in result.parts]
    return {position: builder.body[position] for position in needed_by(builder.body, roots)}, roots


def interpret(lower: Callable[[Pair], Term], library: Any, z: Buffer) -> Buffer:
    """A complex function of the complex array `z`. Like a kernel, it gives no floating-point warnings."""
    steps, roots = _program(lower, z.dtype)
    values: dict[int, Buffer] = {}
    last_use = {arg: position for position, step in steps.items() for arg in step.args if arg not in roots}
    with np.errstate(all="ignore"):
        for position, (op, dtype, args, attr) in steps.items():
            if op == "const":
                values[position] = np.array(attr, f"u{dtype.itemsize}").view(dtype)[()]
            elif op == "scalar":
                values[position] = z.imag if attr else z.real
            elif op == "sech2":
                values[position] = real_sech2(library, values[args[0]])
            else:
                values[position] = getattr(library, _NAMES.get(op, op))(*[values[arg] for arg in args])
            for arg in args:
                if last_use.get(arg) == position:
                    values.pop(arg, None)
    return from_parts(library, *(values[root] for root in roots))
