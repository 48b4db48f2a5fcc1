"""Lowers the kernels of a run, and links them into a chain. See Note [Chains]."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from dualarray.compiler.fusion.materialization import Boundaries
from dualarray.compiler.fusion.tiling import Run
from dualarray.compiler.graph import Node
from dualarray.compiler.layout import Arrangement, arrangement
from dualarray.compiler.lowering import Lowered, lower
from dualarray.ir.chain import Chain, Link
from dualarray.ir.dtypes import contiguous_strides, part_offsets

#: Rows up to this long may waste lanes, so that it is worth trying the cut axis as the lanes.
_NARROW = 32


class Linked(NamedTuple):
    """A chain, and the nodes that are its operand buffers, its scalars and its results."""

    chain: Chain
    operands: list[int]
    scalars: list[int]
    results: list[int]


def linked(run: Run, boundaries: Boundaries) -> Linked:
    nodes = boundaries.nodes
    narrow = any(1 < math.prod(group.domain[axis + 1 :]) <= _NARROW for group, axis in run.axes.items())
    parts = min((_parts(run, boundaries, turned) for turned in {False, narrow}), key=_cost)

    results, temporaries = sorted(run.cut.keys() - run.temporaries), sorted(run.temporaries)
    operands = list({number: None for part, _ in parts for number in part.operands if number not in run.cut})
    buffers = {number: place for place, number in enumerate((*results, *temporaries, *operands))}
    scalars, counter = list({number: None for part, _ in parts for number in part.scalars}), itertools.count()
    words = {number: [next(counter) for _ in part_offsets(nodes[number].dtype)] for number in scalars}
    described = tuple((nodes[number].shape, nodes[number].dtype) for number in results)

    links, totals = [], {}
    for part, (launch, axis, _) in parts:
        loads = tuple(place._replace(buffer=buffers[part.operands[place.buffer]]) for place in launch.loads)
        stores = tuple(place._replace(buffer=buffers[part.results[place.buffer]]) for place in launch.stores)
        for output, place in zip(launch.kernel.outputs, stores):
            if axis in output.axes:
                totals[place.buffer] = str(output.reduction)
        own = tuple(word for number in part.scalars for word in words[number])
        links.append(Link(launch._replace(loads=loads, stores=stores, results=described), axis, own))
    sizes = tuple(boundaries.sizes[n] // run.length * run.slab * nodes[n].dtype.itemsize for n in temporaries)
    extents = max((group.domain for group in run.axes), key=math.prod)
    chain = Chain(tuple(links), extents, run.length, run.slab, described, sizes, tuple(totals.items()))
    return Linked(chain, operands, scalars, results)


def _parts(run: Run, boundaries: Boundaries, turned: bool) -> list[tuple[Lowered, Arrangement]]:
    """With `turned`, the temporaries are contiguous along the axis that is cut."""
    layouts = {
        number: _strides(boundaries.nodes[number], cut, run.slab, turned)
        for number, cut in run.cut.items()
        if cut is not None and number in run.temporaries
    }
    parts = []
    for group, axis in run.axes.items():
        part = lower(group, boundaries, layouts)
        box = (*part.draft.box[:axis], run.slab, *part.draft.box[axis + 1 :])
        parts.append((part, arrangement(part.draft._replace(box=box, elastic=axis))))
    return parts


def _strides(node: Node, cut: int, slab: int, turned: bool) -> tuple[int, ...]:
    order = sorted(range(len(node.shape)), key=lambda axis: turned and axis == cut)
    shape = tuple(slab if axis == cut else node.shape[axis] for axis in order)
    strides = dict(zip(order, contiguous_strides(shape, node.dtype.itemsize)))
    return tuple(strides[axis] for axis in sorted(strides))


def _cost(parts: Sequence[tuple[Lowered, Arrangement]]) -> float:
    return sum(cost * math.prod(launch.extents) for _, (launch, _, cost) in parts)
