"""The second pass of reductions: one kernel that combines the partial results of all outputs of a launch."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from dualarray.backends.cuda.c_expressions import header, monoid, monoid_name
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.parameter_struct import SOURCE, TARGET, ArgumentBlock, Field
from dualarray.ir.dtypes import INT32, INT64, DType, Shape
from dualarray.ir.kernel import ZERO, Launch, Placement

THREADS = 512
_MAX_BLOCKS = 1 << 12
_PARTS_PER_THREAD = 4

#: What decides the source: for each output its reduction, its dtype, and how many axes it keeps.
Signature = tuple[tuple[str, DType, int], ...]


class Partials(NamedTuple):
    """A matrix with `parts` partial results down each column, and where the column totals go.

    `extents` and the strides of `place` are those of the axes that the output keeps.
    """

    reduction: str
    dtype: DType
    parts: int
    extents: Shape
    place: Placement

    @classmethod
    def of(cls, launch: Launch, number: int, parts: Shape) -> tuple[Self, tuple[int, ...]]:
        """The partials of an output whose axes are cut into `parts`, and the strides that the main kernel uses."""
        output, place = launch.kernel.outputs[number], launch.stores[number]
        dtype = launch.kernel.body[output.value].dtype
        kept = [axis for axis, step in enumerate(output.pattern) if step != ZERO]
        strides, size = [0] * len(parts), dtype.itemsize
        for axis in reversed([*output.axes, *kept]):
            strides[axis] = size
            size *= launch.extents[axis] if axis in kept else parts[axis]
        partials = cls(
            str(output.reduction),
            dtype,
            math.prod(parts[axis] for axis in output.axes),
            tuple(launch.extents[axis] for axis in kept),
            place._replace(strides=tuple(place.strides[axis] for axis in kept)),
        )
        return partials, tuple(strides)

    @property
    def kept(self) -> int:
        return math.prod(self.extents)

    @property
    def bytes(self) -> int:
        """Their size, rounded up so that what follows them is aligned."""
        return -(-self.parts * self.kept * self.dtype.itemsize // 16) * 16

    def shift(self, threads: int) -> int:
        """Log2 of the totals per block: eight or more, so that loads coalesce, if there are as many."""
        depth = ((self.parts - 1) // _PARTS_PER_THREAD).bit_length()
        return min((self.kept - 1).bit_length(), max(3, threads.bit_length() - 1 - depth))


def signature(partials: Sequence[Partials]) -> Signature:
    return tuple((each.reduction, each.dtype, len(each.extents)) for each in partials)


def grid(partials: Sequence[Partials]) -> tuple[int, int]:
    return min(_MAX_BLOCKS, max(-(-each.kept >> each.shift(THREADS)) for each in partials)), len(partials)


def geometry(partials: Sequence[Partials], threads: int = THREADS) -> dict[str, int]:
    """The fixed fields of the program's arguments."""
    named: dict[str, int] = {}
    for n, each in enumerate(partials):
        named |= {f"kept{n}": each.kept, f"parts{n}": each.parts, f"shift{n}": each.shift(threads)}
        for axis, (extent, stride) in enumerate(zip(each.extents, each.place.strides)):
            named |= {f"extent{n}_{axis}": extent, f"stride{n}_{axis}": stride}
    return named


def program(outputs: Signature, in_block: bool = False) -> Program:
    """The kernel. Its changing arguments are a pair of addresses for each output: its partials and its place.

    With `in_block` it is a function that one block of another kernel calls, with shared memory for each thread.
    """
    changing: list[Field] = []
    fixed: list[Field] = []
    lines = [
        f'extern "C" __global__ void __launch_bounds__({THREADS}) totals(const Totals a) {{',
        f"  __shared__ uint64 cells[{THREADS}];",
    ]
    if in_block:
        lines = ["INLINE void totals(const Totals& a, uint64* cells) {"]
    share = "0, 1" if in_block else "blockIdx.x, gridDim.x"
    for n, (reduction, dtype, rank) in enumerate(outputs):
        changing += [(f"partials{n}", SOURCE), (f"out{n}", TARGET)]
        fixed += [(f"{name}{n}_{axis}", INT64) for axis in range(rank) for name in ("extent", "stride")]
        fixed += [(f"kept{n}", INT64), (f"parts{n}", INT64), (f"shift{n}", INT32)]
        operands = f"cells, {share}, a.partials{n}, a.kept{n}, a.parts{n}, a.shift{n}"
        test = "" if in_block else f"if (blockIdx.y == {n}) "
        lines += [
            f"  {test}combine<{monoid_name(reduction, dtype)}>({operands}, [&](int64 i) {{",
            f"    char* out = a.out{n};",
            *(
                f"    out += i % a.extent{n}_{axis} * a.stride{n}_{axis}, i /= a.extent{n}_{axis};"
                for axis in range(rank - 1, 0, -1)
            ),
            f"    return out + i * a.stride{n}_0;" if rank else "    return out;",
            "  });",
        ]
    block = ArgumentBlock("Totals", changing, fixed)
    monoids = [monoid(reduction, dtype) for reduction, dtype, _ in outputs]
    return Program(
        "totals", block, [*monoids, header("totals"), block.declaration(), "\n".join([*lines, "}\n"])]
    )
