"""Estimates the time that a kernel takes for each choice of rows and lanes.

The unit is an addition of two vector registers, and only ratios matter. The figures are a CPU's, but a GPU
wants the same things: contiguous lanes, enough of them, and few reductions across them.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dualarray.ir import opcodes
from dualarray.ir.kernel import WOVEN, Instruction, Placement, varying_axes

_REGISTER_BYTES = 32
#: A row of up to this many registers needs no loop, and keeps the totals of its columns in registers.
_SHORT_ROW = 8
_BAND = 64

# For each register: an access that is contiguous, one that shuffles sort out, and each lane of any other.
_CONTIGUOUS, _SHUFFLED, _APART = 1.5, 4, 3
# For each item, each short row and each long one.
_ITEM, _ROW, _LONG_ROW = 100, 4, 30
_ACROSS_LANES = 16
_PARTIAL = 16  # writing a partial result and reading it back


class Store(NamedTuple):
    value: int
    place: Placement
    reduction: str | None
    axes: tuple[int, ...]


class LoopModel:
    """`extents` are by axis, for those axes of the placements that remain."""

    def __init__(
        self,
        body: Sequence[Instruction],
        loads: Sequence[Placement],
        stores: Sequence[Store],
        extents: Mapping[int, int],
    ) -> None:
        self.extents = extents
        self.work: Counter[int] = Counter()
        #: (axes that it varies along, strides, itemsize)
        self.accesses: list[tuple[int, Sequence[int], int]] = []
        self.reductions = [(store, body[store.value].dtype.itemsize) for store in stores if store.axes]
        widest = 4
        for mask, (op, dtype, _, attr) in zip(varying_axes(body, [place.strides for place in loads]), body):
            self.work[mask] += opcodes.cost(op) * (op != "load")
            widest = max(widest, dtype.itemsize if mask else 0)
            if op == "load":
                self.accesses.append((mask, loads[attr].strides, dtype.itemsize))
        for store in stores:
            if not store.axes:
                mask = sum(1 << axis for axis, stride in enumerate(store.place.strides) if stride)
                self.accesses.append((mask, store.place.strides, body[store.value].dtype.itemsize))
        self.width = _REGISTER_BYTES // widest

    def _access(self, stride: int, itemsize: int) -> float:
        if stride in (0, itemsize):
            return _CONTIGUOUS
        return _SHUFFLED if itemsize < stride <= WOVEN * itemsize else _APART * self.width

    def cost(self, lane: int, row: int | None) -> float:
        """For each point."""
        lanes, rows = self.extents[lane], 1 if row is None else min(self.extents[row], _BAND)
        registers = math.ceil(lanes / self.width)
        short = registers <= _SHORT_ROW

        def repeats(mask: int) -> int:
            return (registers if mask >> lane & 1 else 1) * (
                rows if row is not None and mask >> row & 1 else 1
            )

        total: float = _ITEM + (_ROW if short else _LONG_ROW) * rows
        total += sum(cost * repeats(mask) for mask, cost in self.work.items())
        for mask, strides, itemsize in self.accesses:
            total += self._access(strides[lane], itemsize) * repeats(mask)
            if not short and mask >> lane & 1 and repeats(mask) == registers:
                total += _CONTIGUOUS * registers * rows  # read again for each row
        for store, itemsize in self.reductions:
            times = 1 if row in store.axes else rows
            if lane in store.axes:
                total += registers * rows + _ACROSS_LANES * times
                continue
            whole = store.axes == (row,) and rows == self.extents[store.axes[0]]
            total += registers * rows * (1 if short else 1 + 2 * _CONTIGUOUS)
            total += (
                registers * times * (self._access(store.place.strides[lane], itemsize) if whole else _PARTIAL)
            )
        return total / (lanes * rows)
