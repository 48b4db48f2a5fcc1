"""Chooses the loops of a kernel: merges axes that are contiguous, then picks the rows and the lanes."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dualarray.ir import opcodes
from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.kernel import ANY, UNIT, ZERO, Instruction, Kernel, Launch, Output, Placement, varying_axes

# A model of any back end, in additions per vector. Only the ratios matter.
_LANES = 16
_STRIDED = 12  # a gather or scatter, against 1 for a contiguous access and 2 for the parts of complex numbers
_ACCESS = 2
_ROW = 4
_ITEM = 60
_ACROSS_LANES = 12
_PARTIAL = 30  # writing a partial result and reading it back
_BAND = 64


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


def _merges(draft: Draft, axis: int) -> bool:
    """Whether `axis` and the one before it can be walked as one."""
    places = [*draft.loads, *(store.place for store in draft.stores)]
    return (
        axis != draft.elastic
        and all(place.strides[axis - 1] == place.strides[axis] * draft.box[axis] for place in places)
        and all((axis in store.axes) == (axis - 1 in store.axes) for store in draft.stores)
        and not any(op == "inside" and attr[0] in (axis - 1, axis) for op, _, _, attr in draft.body)
    )


def last_axis_merges(draft: Draft) -> bool:
    return _merges(draft, len(draft.box) - 1)


def arrange(draft: Draft) -> Launch:
    return arrange_elastic(draft)[0]


def arrange_elastic(draft: Draft) -> tuple[Launch, int]:
    """The launch, and which of its axes the elastic one has become part of."""
    # A run of merged axes goes by the name and the strides of its last one.
    extents: dict[int, int] = {}
    for axis, extent in enumerate(draft.box):
        extents[axis] = extent * (extents.pop(axis - 1) if axis and _merges(draft, axis) else 1)
    order: list[int | None] = [None] * (2 - len(extents)) + list(extents)
    sizes = {attr: dtype.itemsize for op, dtype, _, attr in draft.body if op == "load"}
    if len(extents) > 1:
        model = _Model(draft, extents, sizes)
        lane, row = min(itertools.permutations(reversed(extents), 2), key=lambda pair: model.cost(*pair))
        order = [*(axis for axis in extents if axis not in (row, lane)), row, lane]

    def placed(place: Placement) -> Placement:
        return place._replace(strides=tuple(0 if axis is None else place.strides[axis] for axis in order))

    def pattern(place: Placement, itemsize: int) -> tuple[int, ...]:
        *others, last = (ANY if stride else ZERO for stride in place.strides)
        return (*others, UNIT if place.strides[-1] == itemsize else last)

    loads = tuple(map(placed, draft.loads))
    stores = tuple(placed(store.place) for store in draft.stores)
    outputs = tuple(
        Output(
            store.value,
            pattern(place, draft.body[store.value].dtype.itemsize),
            store.reduction,
            tuple(new for new, axis in enumerate(order) if axis in store.axes),
        )
        for store, place in zip(draft.stores, stores)
    )
    body = tuple(
        i._replace(attr=(order.index(i.attr[0]), *i.attr[1:])) if i.op == "inside" else i for i in draft.body
    )
    inputs = tuple(pattern(place, sizes[number]) for number, place in enumerate(loads))
    kernel = Kernel(len(order), body, inputs, outputs, tuple(draft.scalars), len(draft.parameters))
    box = tuple(1 if axis is None else extents[axis] for axis in order)
    elastic = -1 if draft.elastic is None else order.index(min(a for a in extents if a >= draft.elastic))
    return Launch(kernel, box, loads, stores, tuple(draft.results), tuple(draft.parameters)), elastic


class _Model:
    """Estimates the time per point for a choice of lanes and rows."""

    def __init__(self, draft: Draft, extents: dict[int, int], sizes: dict[int, int]) -> None:
        self.draft, self.extents = draft, extents
        varying = varying_axes(draft.body, [place.strides for place in draft.loads])
        self.work: Counter[int] = Counter()
        self.accesses: list[tuple[int, Sequence[int], int]] = []
        for mask, (op, _, _, attr) in zip(varying, draft.body):
            self.work[mask] += opcodes.cost(op)
            if op == "load":
                self.accesses.append((mask, draft.loads[attr].strides, sizes[attr]))
        for store in draft.stores:
            if not store.axes:
                mask = sum(1 << axis for axis, stride in enumerate(store.place.strides) if stride)
                self.accesses.append((mask, store.place.strides, draft.body[store.value].dtype.itemsize))

    def cost(self, lane: int, row: int) -> float:
        lanes, rows = self.extents[lane], min(self.extents[row], _BAND)
        vectors = math.ceil(lanes / _LANES)

        def repeats(mask: int) -> int:
            return (vectors if mask >> lane & 1 else 1) * (rows if mask >> row & 1 else 1)

        total = _ITEM + _ROW * rows + sum(cost * repeats(mask) for mask, cost in self.work.items())
        for mask, strides, itemsize in self.accesses:
            total += (
                _ACCESS * {0: 1, itemsize: 1, 2 * itemsize: 2}.get(strides[lane], _STRIDED) * repeats(mask)
            )
        for store in self.draft.stores:
            if lane in store.axes:
                total += vectors * rows + _ACROSS_LANES * (1 if row in store.axes else rows)
            elif store.axes:
                total += vectors * (_ACCESS * rows + _PARTIAL if row in store.axes else _PARTIAL * rows)
        return total / (lanes * rows)
