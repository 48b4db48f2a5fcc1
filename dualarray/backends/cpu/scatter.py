"""A scatter as one native instruction. It goes in order, so the last write wins and sums repeat.

Its arguments are the addresses of the target and the part, the number of indexed places, the number of
scalars at each, and then for each array of indices its address and the target's stride.
"""

import functools
import math
from typing import Any

from dualarray.backends.cpu import llvm
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.instructions import Code
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import BOOL, FUSED_DTYPES, DType, Shape, contiguous_strides, real_dtype


@functools.lru_cache(maxsize=1024)
def code_of(target: Shape, dtype: DType, places: int, indices: int, add: bool) -> Code | None:
    """Its buffers are the target, the part and the indices, all in C order. None if NumPy must do it."""
    if dtype not in FUSED_DTYPES:
        return None
    scalar, code = real_dtype(dtype), Code()
    library = _compile(scalar, indices, add)
    arguments = [0, 0, places, math.prod(target[indices:]) * dtype.itemsize // scalar.itemsize]
    for stride in contiguous_strides(target, dtype.itemsize)[:indices]:
        arguments += (0, stride)
    start = code.add(library["kernel"], arguments)
    code.links = [(start, 0), (start + 1, 1), *((start + 4 + 2 * n, 2 + n) for n in range(indices))]
    code.libraries.append(library)
    return code


@functools.lru_cache(maxsize=256)
def _compile(dtype: DType, indices: int, add: bool) -> Any:
    code = Assembler("i1 @kernel(ptr %arguments, i64 %threads) nounwind")

    def word(number: int, kind: str = "i64") -> str:
        return code.let(f"load {kind}, ptr {code.advance('%arguments', str(number), 8)}")

    def move(vectors: Vectors, target: str, source: str, first: str, stop: str) -> None:
        with code.loop("move", first, stop, vectors.width) as index:
            here = code.advance(target, index, dtype.itemsize)
            value = vectors.read(code.advance(source, index, dtype.itemsize), dtype)
            if add:
                value = vectors.compute(
                    "or" if dtype == BOOL else "add", dtype, vectors.read(here, dtype), value
                )
            vectors.write(here, value, dtype)

    target, part, places, length = word(0, "ptr"), word(1, "ptr"), word(2), word(3)
    arrays = [(word(4 + 2 * n, "ptr"), word(5 + 2 * n)) for n in range(indices)]
    wide = Vectors(code, llvm.toolchain().vector_bytes // dtype.itemsize)
    whole, step = (
        code.let(f"and i64 {length}, {-wide.width}"),
        code.let(f"mul i64 {length}, {dtype.itemsize}"),
    )
    with code.loop("place", "0", places) as place:
        here, source = target, code.advance(part, place, step)
        for array, stride in arrays:
            here = code.advance(
                here, code.let(f"load i64, ptr {code.advance(array, place, 8)}, align 1"), stride
            )
        move(wide, here, source, "0", whole)
        move(Vectors(code, 1), here, source, whole, length)
    code.do("ret i1 false")
    return llvm.toolchain().link(code.text())
