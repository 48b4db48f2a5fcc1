"""What the kernels that give each thread one numbered task have in common."""

from collections.abc import Sequence
from typing import Any

from dualarray.backends.cuda.parameter_struct import ArgumentBlock, Field
from dualarray.backends.cuda.toolchain import Loaded
from dualarray.ir.dtypes import INT64

_THREADS = 256
_MAX_BLOCKS = 1 << 16

LOOP = (
    f"constexpr int THREADS = {_THREADS};\n"
    "#define EACH_TASK(i) \\\n"
    "  for (int64 i = int64(blockIdx.x) * THREADS + threadIdx.x; i < a.tasks; i += int64(gridDim.x) * THREADS)\n"
)


def arguments(
    name: str, fields: Sequence[Field], rank: int, arrays: Sequence[str]
) -> tuple[ArgumentBlock, str]:
    """The block, and for each of `arrays` a C function from a number in C order to a byte offset.

    `fields` are followed by `rank` extents, by as many strides for each array, and by the number of tasks.
    """
    layout: list[Field] = [(f"{each}{axis}", INT64) for each in ("extent", *arrays) for axis in range(rank)]
    functions = []
    for array in arrays:
        steps = "".join(
            f"  offset += i % a.extent{axis} * a.{array}{axis}, i /= a.extent{axis};\n"
            for axis in reversed(range(rank))
        )
        heading = f"INLINE int64 {array}_offset(const {name}& a, int64 i)"
        functions.append(f"{heading} {{\n  int64 offset = 0;\n{steps}  return offset;\n}}\n")
    return ArgumentBlock(name, [*fields, *layout, ("tasks", INT64)]), "\n".join(functions)


def run(kernel: Loaded, tasks: int, *values: Any) -> None:
    if tasks:
        blocks = min(_MAX_BLOCKS, -(-tasks // _THREADS))
        kernel.function((blocks,), (_THREADS,), kernel.arguments.pack(*values, tasks))
