"""A routine: all the work of one recorded call, in order, on memory that is planned in advance."""

import bisect
import enum
import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.ir.dtypes import DType, Shape, contiguous_strides
from dualarray.ir.tiled_launch import AnyLaunch, TiledLaunch

#: Inputs and outputs below this many bytes are copied in and out, which costs less than following them.
COPIED_BELOW = 1 << 14

#: Up to this many points, a CPU is quicker with an instruction for each than with a loop nest.
MAX_SCALARIZED_ELEMENTS = 8

#: The bytes of a cache line, and of the widest number.
_LINE, _NUMBER = 64, 16


class Block:
    """A stretch of memory: a constant's `buffer`, an input, or else a temporary.

    `first` and `last` are the numbers of the actions between which it is in use.
    """

    __slots__ = ("buffer", "first", "last", "size")

    def __init__(self, size: int, first: int, buffer: Any = None) -> None:
        self.size = size
        self.first = self.last = first
        self.buffer = buffer


class BufferView(NamedTuple):
    """An array in a block. The offset and the strides are in bytes."""

    block: Block
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    dtype: DType

    def is_dense(self) -> bool:
        """Whether it is contiguous, in C order."""
        dense = contiguous_strides(self.shape, self.dtype.itemsize)
        return self.strides == dense or all(
            a == b for n, a, b in zip(self.shape, self.strides, dense) if n != 1
        )


class KernelCall(NamedTuple):
    """A kernel. Its `places` are its results and then its operands."""

    places: Sequence[BufferView]
    launch: AnyLaunch
    scalars: Sequence[np.generic] = ()


class Scan(NamedTuple):
    """A running total of one operand along an axis, by the opcode ``add`` or ``mul``."""

    opcode: str
    axis: int


#: Routines on stacks of square matrices. `LOG_DETERMINANT` gives the sign and then the logarithm.
Lapack = enum.Enum("Lapack", "INVERSE SOLVE CHOLESKY DETERMINANT LOG_DETERMINANT COFACTORS")


class Call(NamedTuple):
    """``function(*arrays)``, which writes to the first. If it raises an error, the replay has missed.

    `native` says what it computes, if that is something that a back end may do without Python.
    """

    places: Sequence[BufferView]
    function: Callable[..., None]
    native: Scan | Lapack | None = None


class Product(NamedTuple):
    """A call that computes ``out = a @ b``. With `strong_zero`, only `function` is right where that is not finite."""

    places: Sequence[BufferView]
    function: Callable[..., None]
    strong_zero: bool


class Scattering(NamedTuple):
    """A call that does ``target[indices] = part``, or adds. Its places, in that order, are contiguous."""

    places: Sequence[BufferView]
    function: Callable[..., None]
    adds: bool


class Check(NamedTuple):
    """A guard: the replay has missed unless the one place, which is contiguous, holds these bytes."""

    places: Sequence[BufferView]
    expected: bytes


#: A back end may do these in its own way, or else by their `function`.
AnyCall: TypeAlias = Call | Product | Scattering
Action: TypeAlias = KernelCall | AnyCall | Check


def succeeds(call: AnyCall, arrays: Sequence[Any]) -> bool:
    """Make a call, and say whether it succeeded. An error is raised later, by the user's own line."""
    try:
        call.function(*arrays)
    except (ArithmeticError, IndexError, RuntimeError, ValueError):
        return False
    return True


class Routine(NamedTuple):
    """The actions of a replay. Each output is a C-ordered temporary, as is each input below `COPIED_BELOW`."""

    inputs: Sequence[BufferView]
    actions: Sequence[Action]
    outputs: Sequence[BufferView]


class _Heap:
    """Hands out stretches of one piece of memory that grows. A stretch that is given back joins its free neighbours."""

    def __init__(self) -> None:
        self.size = 0
        self._ends: dict[int, int] = {}  # of the holes, by their starts
        self._starts: dict[int, int] = {}
        self._by_size: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        """The start of the tightest hole, or else of the last one, enlarged."""
        tightest = bisect.bisect_left(self._by_size, (size, 0))
        start = (
            self._by_size[tightest][1]
            if tightest < len(self._by_size)
            else self._starts.get(self.size, self.size)
        )
        end = self._remove(start) if start in self._ends else start
        self.size = max(self.size, start + size)
        if start + size < end:
            self.give_back(start + size, end - start - size)
        return start

    def give_back(self, start: int, size: int) -> None:
        end = start + size
        if end in self._ends:
            end = self._remove(end)
        if start in self._starts:
            start = self._starts[start]
            self._remove(start)
        self._ends[start], self._starts[end] = end, start
        bisect.insort(self._by_size, (end - start, start))

    def _remove(self, start: int) -> int:
        end = self._ends.pop(start)
        del self._starts[end], self._by_size[bisect.bisect_left(self._by_size, (end - start, start))]
        return end


def lay_out(blocks: Iterable[Block]) -> tuple[dict[Block, int], int]:
    """Each block's offset in one piece of memory, and its size. Blocks that are never in use together share."""
    offsets: dict[Block, int] = {}
    heap, numbers = _Heap(), list[int]()  # the free places for single numbers, four to a cache line
    busy: list[tuple[int, int, int]] = []
    for block in sorted(blocks, key=lambda block: block.first):
        while busy and busy[0][0] < block.first:
            _, size, offset = heapq.heappop(busy)
            if size == _NUMBER:
                numbers.append(offset)
            else:
                heap.give_back(offset, size)
        if block.size <= _NUMBER:
            if not numbers:
                line = heap.take(_LINE)
                numbers += reversed(range(line, line + _LINE, _NUMBER))
            size, offset = _NUMBER, numbers.pop()
        else:
            # Streams that start at one offset in their pages would compete for the same cache sets.
            size = -(-block.size // _LINE) * _LINE + (5 * _LINE if block.size >= 4096 else 0)
            offset = heap.take(size)
        offsets[block] = offset
        heapq.heappush(busy, (block.last, size, offset))
    return offsets, heap.size


def lay_out_temporaries(tiled: TiledLaunch) -> tuple[dict[int, int], int]:
    """Each temporary's offset, by its buffer's number, and their size. One that is done passes its memory on."""
    blocks: dict[int, Block] = {}
    for position, phase in enumerate(tiled.phases):
        for number, _, _ in (*phase.launch.loads, *phase.launch.stores):
            if 0 <= (index := number - len(tiled.results)) < len(tiled.temporaries):
                blocks.setdefault(number, Block(tiled.temporaries[index], position)).last = position
    offsets, size = lay_out(blocks.values())
    return {number: offsets[block] for number, block in blocks.items()}, size
