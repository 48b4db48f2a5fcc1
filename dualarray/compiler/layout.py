"""Chooses the loops of a kernel: merges axes that are contiguous, then picks the rows and the lanes."""

import itertools
from typing import NamedTuple

from dualarray.backends.protocol import Target
from dualarray.compiler.loop_costs import Draft, LoopModel
from dualarray.ir.kernel import Kernel, Launch, Output, Placement, pattern_of


def merges(draft: Draft, axis: int) -> bool:
    """Whether `axis` and the one before it can be walked as one."""
    places = [*draft.loads, *(store.place for store in draft.stores)]
    return (
        axis != draft.elastic
        and all(place.strides[axis - 1] == place.strides[axis] * draft.box[axis] for place in places)
        and all((axis in store.axes) == (axis - 1 in store.axes) for store in draft.stores)
        and not any(op == "inside" and attr[0] == axis for op, _, _, attr in draft.body)
    )


class Arrangement(NamedTuple):
    """A launch, which of its axes the elastic one has become part of, and its estimated cost for each point."""

    launch: Launch
    elastic: int
    cost: float


def arrange(draft: Draft, target: Target) -> Arrangement:
    # A run of merged axes goes by the name and the strides of its last one.
    extents: dict[int, int] = {}
    for axis, extent in enumerate(draft.box):
        extents[axis] = extent * (extents.pop(axis - 1) if axis and merges(draft, axis) else 1)
    order: list[int | None] = [None] * (2 - len(extents)) + list(extents)
    sizes = {attr: dtype.itemsize for op, dtype, _, attr in draft.body if op == "load"}
    model, cost = LoopModel(draft, extents, target), 0.0
    if len(extents) > 1:
        lane, row = min(itertools.permutations(reversed(extents), 2), key=lambda pair: model.cost(*pair))
        order = [*(axis for axis in extents if axis not in (row, lane)), row, lane]
    if extents:
        cost = model.cost(max(extents) if len(extents) == 1 else lane, order[-2])

    def placed(place: Placement) -> Placement:
        return place._replace(strides=tuple(0 if axis is None else place.strides[axis] for axis in order))

    loads = tuple(map(placed, draft.loads))
    stores = tuple(placed(store.place) for store in draft.stores)
    outputs = []
    for (value, _, reduction, axes), place in zip(draft.stores, stores):
        reduced = tuple(new for new, axis in enumerate(order) if axis in axes)
        pattern = pattern_of(place.strides, draft.body[value].dtype.itemsize)
        outputs.append(Output(value, pattern, reduction, reduced))

    def run_of(axis: int) -> int:
        return order.index(min(last for last in extents if last >= axis))

    box = tuple(1 if axis is None else extents[axis] for axis in order)
    body, parameters = list(draft.body), list(draft.parameters)
    for position, (op, _, _, attr) in enumerate(body):
        if op == "inside":  # its axis is the first of a run
            axis, first, usual = attr
            body[position] = body[position]._replace(attr=(run_of(axis), first, usual))
            for end in (first, first + 1):
                parameters[end] *= box[run_of(axis)] // draft.box[axis]
    inputs = tuple(pattern_of(place.strides, sizes[number]) for number, place in enumerate(loads))
    kernel = Kernel(len(order), tuple(body), inputs, tuple(outputs), tuple(draft.scalars), len(parameters))
    launch = Launch(kernel, box, loads, stores, tuple(draft.results), tuple(parameters))
    return Arrangement(launch, -1 if draft.elastic is None else run_of(draft.elastic), cost)
