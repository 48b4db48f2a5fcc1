"""What the kernels that give each thread one numbered task have in common."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.parameter_struct import TARGET, ArgumentBlock, Field
from dualarray.backends.cuda.passes import MISSED, Pass
from dualarray.ir.dtypes import INT64

_THREADS = 256
_MAX_BLOCKS = 1 << 16

_LOOP = (
    f"constexpr int THREADS = {_THREADS};\n"
    "#define EACH_TASK(i) \\\n"
    "  for (int64 i = int64(blockIdx.x) * THREADS + threadIdx.x; i < a.tasks; i += int64(gridDim.x) * THREADS)\n"
)


def arguments(
    name: str, pointers: Sequence[str], counts: Sequence[str], rank: int = 0, arrays: Sequence[str] = ()
) -> tuple[ArgumentBlock, list[str]]:
    """A task kernel's arguments, and the definitions that lead up to the kernel.

    Each of `arrays` gets `rank` strides, and a C function from a task's number in C order to a byte offset.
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
    fixed: list[Field] = [(each, INT64) for each in (*counts, "tasks")]
    block = ArgumentBlock(name, [(each, TARGET) for each in ("missed", *pointers)], fixed + layout)
    return block, [_LOOP, block.declaration(), *functions]


def layout_of(**arrays: Sequence[int]) -> dict[str, int]:
    """The fixed arguments for an ``extent`` and for the strides of each array."""
    return {
        f"{name}{axis}": number for name, numbers in arrays.items() for axis, number in enumerate(numbers)
    }


def task_passes(
    printer: Callable[[Any], Program],
    key: Hashable,
    tasks: int,
    pointers: Sequence[tuple[int, int]],
    counts: Mapping[str, int],
) -> list[Pass]:
    """The pass that does this many tasks, or no pass if there are none."""
    grid = (min(_MAX_BLOCKS, -(-tasks // _THREADS)),)
    each = Pass(printer, key, grid, _THREADS, [(MISSED, 0), *pointers], (), {**counts, "tasks": tasks})
    return [each] if tasks else []
