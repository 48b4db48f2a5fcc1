"""Estimates the time that a kernel takes for each choice of rows and lanes.

The figures are the `Target`'s. Every device wants contiguous lanes, enough of them, and few reductions across them.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dualarray.backends.protocol import Target
from dualarray.ir import opcodes
from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.kernel import MAX_INTERLEAVED, Instruction, Placement, varying_axes


class Store(NamedTuple):
    value: int
    place: Placement
    reduction: str | None
    axes: tuple[int, ...]


class Draft(NamedTuple):
    """A kernel over the axes of its arrays, in their order."""

    box: Shape
    body: Sequence[Instruction]
    loads: Sequence[Placement]
    stores: Sequence[Store]
    results: Sequence[tuple[Shape, DType]]
    scalars: Sequence[DType]
    parameters: Sequence[int]
    #: An axis that stays the first of any that it merges with, because its extent will change.
    elastic: int | None = None


class LoopModel:
    """The cost model of one kernel. `extents` are by axis, for those axes of the placements that remain."""

    def __init__(self, draft: Draft, extents: Mapping[int, int], target: Target) -> None:
        body, loads, stores = draft.body, draft.loads, draft.stores
        self.extents, self.target = extents, target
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
        self.width = target.register_bytes // widest

    def _access(self, stride: int, itemsize: int) -> float:
        contiguous, interleaved, strided = self.target.access_costs
        if stride in (0, itemsize):
            return contiguous
        return interleaved if itemsize < stride <= MAX_INTERLEAVED * itemsize else strided * self.width

    def cost(self, lane: int, row: int | None) -> float:
        """The cost for each point, with these axes as the lanes and the rows."""
        item, short_row, long_row = self.target.loop_costs
        across_lanes, partial = self.target.reduction_costs
        contiguous = self.target.access_costs[0]
        lanes, rows = self.extents[lane], 1 if row is None else min(self.extents[row], self.target.band_rows)
        registers = math.ceil(lanes / self.width)
        short = registers <= self.target.short_row

        def repeats(mask: int) -> int:
            along_rows = row is not None and mask >> row & 1
            return (registers if mask >> lane & 1 else 1) * (rows if along_rows else 1)

        total = item + (short_row if short else long_row) * rows
        total += sum(cost * repeats(mask) for mask, cost in self.work.items())
        for mask, strides, itemsize in self.accesses:
            total += self._access(strides[lane], itemsize) * repeats(mask)
            if not short and mask >> lane & 1 and repeats(mask) == registers:
                total += contiguous * registers * rows  # read again for each row
        for store, itemsize in self.reductions:
            times = 1 if row in store.axes else rows
            if lane in store.axes:
                total += registers * rows + across_lanes * times
                continue
            whole = store.axes == (row,) and rows == self.extents[store.axes[0]]
            total += registers * rows * (1 if short else 1 + 2 * contiguous)
            written = self._access(store.place.strides[lane], itemsize) if whole else partial
            total += registers * times * written
        return total / (lanes * rows)
