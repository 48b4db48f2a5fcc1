"""The kernels that save a replay from calling the host: one for many copies, and one that compares bytes."""

from collections.abc import Sequence
from typing import NamedTuple

from dualarray.backends.cuda import task_kernels
from dualarray.backends.cuda.c_expressions import header
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.parameter_struct import SOURCE, TARGET, ArgumentBlock, Field
from dualarray.backends.cuda.passes import Pass
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.ir.dtypes import INT64, UINT64

_COPIES, _THREADS, _MAX_BLOCKS = 32, 256, 512


class Copy(NamedTuple):
    """A copy between addresses. With no `source`, up to eight bytes come from the little-endian `value`."""

    target: int
    source: int
    bytes: int
    value: int = 0


def copying_program(count: int) -> Program:
    """The kernel that makes this many copies, each by one row of its grid."""
    kinds = list(zip(Copy._fields, (TARGET, SOURCE, INT64, UINT64)))
    fields: list[Field] = [(f"{name}{n}", kind) for n in range(count) for name, kind in kinds]  # type: ignore[misc]
    block = ArgumentBlock("Copies", fields)
    choices = "".join(
        f"  if (blockIdx.y == {n}) own = {{a.target{n}, a.source{n}, a.bytes{n}, a.value{n}}};\n"
        for n in range(count)
    )
    heading = f'extern "C" __global__ void __launch_bounds__({_THREADS}) copies(const Copies a)'
    kernel = f"{heading} {{\n  Copy own = {{}};\n{choices}  transfer(own);\n}}\n"
    return Program("copies", block, [header("transfers"), block.declaration(), kernel])


def copy_all(toolchain: Toolchain, copies: Sequence[Copy]) -> None:
    """Make the copies, with one launch for up to 32 of them."""
    for start in range(0, len(copies), _COPIES):
        some = copies[start : start + _COPIES]
        function, arguments = toolchain.load(copying_program, _COPIES)
        blocks = min(_MAX_BLOCKS, max(each.bytes for each in some) // (16 * _THREADS) + 1)
        values = [number for each in some for number in each] + [0] * len(Copy._fields) * (
            _COPIES - len(some)
        )
        function((blocks, len(some)), (_THREADS,), arguments.pack(*values))


def comparing_program(_: None) -> Program:
    """The kernel that sets the flag of a replay to `code` if two stretches of memory differ."""
    block, definitions = task_kernels.arguments("Comparison", ("found", "expected"), ("code",))
    kernel = (
        'extern "C" __global__ void __launch_bounds__(THREADS) compare(const Comparison a) {\n'
        "  RETURN_IF_MISSED;\n"
        "  EACH_TASK(i) if (a.found[i] != a.expected[i]) *(uint32*)a.missed = a.code;\n}\n"
    )
    return Program("compare", block, [*definitions, kernel])


def comparing_passes(found: tuple[int, int], expected: tuple[int, int], size: int, code: int) -> list[Pass]:
    """The pass that compares `size` bytes at two pointers."""
    return task_kernels.task_passes(comparing_program, None, size, (found, expected), {"code": code})
