"""A scatter as one native instruction. It goes in order, so the last write wins and sums repeat.

Its arguments are the addresses of the target and the part, the number of indexed places, the number of
scalars at each, and then for each array of indices its address and the target's stride.
"""

import functools
import math

from dualarray.backends.cpu import llvm
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.instructions import Code, compile_instruction
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import BOOL, FUSED_DTYPES, DType, Shape, contiguous_strides, real_dtype


@functools.lru_cache(maxsize=1024)
def code_of(target: Shape, dtype: DType, places: int, indices: int, add: bool) -> Code | None:
    """The instruction of a scatter on a contiguous target, part and indices, or None if NumPy must do it."""
    if dtype not in FUSED_DTYPES:
        return None
    scalar, code = real_dtype(dtype), Code()
    arguments = [0, 0, places, math.prod(target[indices:]) * dtype.itemsize // scalar.itemsize]
    for stride in contiguous_strides(target, dtype.itemsize)[:indices]:
        arguments += (0, stride)
    buffers = [(0, 0), (1, 1), *((4 + 2 * n, 2 + n) for n in range(indices))]
    code.call(compile_instruction(_print, scalar, indices, add), arguments, buffers)
    return code


def _print(code: Assembler, dtype: DType, indices: int, add: bool) -> None:
    word, opcode = functools.partial(code.word, "%arguments"), "or" if dtype == BOOL else "add"

    def move(vectors: Vectors, target: str, source: str, first: str, stop: str) -> None:
        with code.loop("move", first, stop, vectors.width) as index:
            here = code.advance(target, index, dtype.itemsize)
            value = vectors.read(code.advance(source, index, dtype.itemsize), dtype)
            if add:
                value = vectors.compute(opcode, dtype, vectors.read(here, dtype), value)
            vectors.write(here, value, dtype)

    target, part, places, length = word(0, "ptr"), word(1, "ptr"), word(2), word(3)
    arrays = [(word(4 + 2 * n, "ptr"), word(5 + 2 * n)) for n in range(indices)]
    wide = Vectors(code, llvm.toolchain().vector_bytes // dtype.itemsize)
    whole = code.let(f"and i64 {length}, {-wide.width}")
    step = code.let(f"mul i64 {length}, {dtype.itemsize}")
    with code.loop("place", "0", places) as place:
        here, source = target, code.advance(part, place, step)
        for array, stride in arrays:
            index = code.let(f"load i64, ptr {code.advance(array, place, 8)}, align 1")
            here = code.advance(here, index, stride)
        move(wide, here, source, "0", whole)
        move(Vectors(code, 1), here, source, whole, length)
