"""The kernel IR.

A kernel runs one body at every point of a box. The box has at least two axes, in this order::

    outer axes ..., row axis, lane axis

Neighbours along the *lane* axis are computed together, by the lanes of a vector or the threads of a
warp, so the compiler puts the axis with the most contiguous accesses there. The *row* axis is walked
serially within a block of lanes: what does not vary along it is computed once per block, and a
reduction along it needs no exchange between lanes.

A `Kernel` holds structure only and is the key of the compilation caches. Extents, strides, offsets
and scalar values are in the `Launch`, so that new ones compile nothing.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from dualarray.ir.dtypes import DType, Shape

ZERO: Final = 0  #: the access does not move along this axis
UNIT: Final = 1  #: it moves one element at a time (stated for the lane axis only)
ANY: Final = 2  #: it moves by a stride that is known at launch

#: Up to this many accesses that are interleaved along the lanes, as x, y and z are, can be one access and shuffles.
MAX_INTERLEAVED: Final = 4

#: Where most of an axis lies, seen from the range of an ``inside``.
BEFORE, WITHIN, AFTER = -1, 0, 1

#: One of ZERO, UNIT and ANY for each axis of the box.
Pattern: TypeAlias = tuple[int, ...]


class Instruction(NamedTuple):
    """One step of a body. `args` are positions of earlier steps; `opcodes` says what each `op` means."""

    op: str
    dtype: DType
    args: tuple[int, ...] = ()
    attr: Any = None


class Output(NamedTuple):
    """Where a value of the body goes.

    With `reduction` ("add", "mul", "max" or "min"), values are combined along `axes`, where the pattern
    is ZERO. Along any other ZERO axis the value does not vary, and it may be written once or many times.
    """

    value: int
    pattern: Pattern
    reduction: str | None = None
    axes: tuple[int, ...] = ()


class Kernel(NamedTuple):
    rank: int
    body: tuple[Instruction, ...]
    inputs: tuple[Pattern, ...]
    outputs: tuple[Output, ...]
    scalars: tuple[DType, ...]
    parameters: int


class Placement(NamedTuple):
    """How an access maps the box into a buffer, in bytes from the buffer's first element."""

    buffer: int
    offset: int
    strides: tuple[int, ...]


class Launch(NamedTuple):
    """A kernel with its geometry. No extent is zero.

    `loads[i]` places `kernel.inputs[i]` in one of the operand buffers, and `stores[i]` places
    `kernel.outputs[i]` in one of the `results`, which are new and C-contiguous. Several outputs may fill
    disjoint parts of one result; together they fill all of it.
    """

    kernel: Kernel
    extents: Shape
    loads: tuple[Placement, ...]
    stores: tuple[Placement, ...]
    results: tuple[tuple[Shape, DType], ...]
    parameters: tuple[int, ...]


def pattern_of(strides: Sequence[int], itemsize: int | None) -> Pattern:
    """The pattern of an access with these strides."""
    *others, last = (ANY if stride else ZERO for stride in strides)
    return (*others, UNIT if strides[-1] == itemsize else last)


def varying_axes(body: Sequence[Instruction], inputs: Sequence[Sequence[int]]) -> list[int]:
    """For each instruction, a bit mask of the axes it varies along. `inputs` are patterns or strides."""
    masks: list[int] = []
    for op, _, args, attr in body:
        mask = 0
        if op == "load":
            mask = sum(1 << axis for axis, stride in enumerate(inputs[attr]) if stride)
        elif op == "inside":
            mask = 1 << attr[0]
        for arg in args:
            mask |= masks[arg]
        masks.append(mask)
    return masks


def needed_by(body: Sequence[Any], roots: Iterable[int], given: Iterable[int] = ()) -> list[int]:
    """The instructions that `roots` depend on, in order, without `given` and what only they need."""
    needed, known = set(roots), set(given)
    order = []
    for position in range(len(body) - 1, -1, -1):
        if position in needed and position not in known:
            order.append(position)
            needed.update(body[position].args)
    return order[::-1]
