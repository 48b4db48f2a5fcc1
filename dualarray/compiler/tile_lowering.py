"""Lowers the kernels of tiled groups, and joins them into one launch. See Note [Tiling]."""

import itertools
import math
from collections.abc import Sequence

from dualarray.backends.protocol import Target
from dualarray.compiler.fusion.materialization import Materialization
from dualarray.compiler.fusion.tiling import TiledGroups
from dualarray.compiler.layout import Arrangement, arrange
from dualarray.compiler.lowering import Lowered, lower
from dualarray.ir.dtypes import contiguous_strides, part_offsets
from dualarray.ir.tiled_launch import Phase, TiledLaunch
from dualarray.program.equations import Equation

#: Rows up to this long may waste lanes, so that it is worth trying the cut axis as the lanes.
_MAX_NARROW_LANES = 32


def lower_tiled(
    tiled: TiledGroups, decisions: Materialization, target: Target
) -> tuple[TiledLaunch, list[int], list[int], list[int]]:
    """The launch, and the nodes that are its operand buffers, its scalars and its results."""
    nodes, length, tile = decisions.nodes, tiled.length, tiled.tile
    lanes = (math.prod(group.domain[axis + 1 :]) for group, axis in tiled.axes.items())
    narrow = any(1 < count <= _MAX_NARROW_LANES for count in lanes)
    parts = min((_parts(tiled, decisions, target, transposed) for transposed in {False, narrow}), key=_cost)

    results, temporaries = sorted(tiled.cut.keys() - tiled.temporaries), sorted(tiled.temporaries)
    operands = list({n: None for part, _ in parts for n in part.operands if n not in tiled.cut})
    buffers = {number: place for place, number in enumerate((*results, *temporaries, *operands))}
    scalars, counter = list({number: None for part, _ in parts for number in part.scalars}), itertools.count()
    words = {number: [next(counter) for _ in part_offsets(nodes[number].dtype)] for number in scalars}
    described = tuple((nodes[number].shape, nodes[number].dtype) for number in results)

    phases, totals = [], {}
    for part, (launch, axis, _) in parts:
        loads = tuple(place._replace(buffer=buffers[part.operands[place.buffer]]) for place in launch.loads)
        stores = tuple(place._replace(buffer=buffers[part.results[place.buffer]]) for place in launch.stores)
        for output, place in zip(launch.kernel.outputs, stores):
            if axis in output.axes:
                totals[place.buffer] = str(output.reduction)
        own = tuple(word for number in part.scalars for word in words[number])
        phases.append(Phase(launch._replace(loads=loads, stores=stores, results=described), axis, own))
    sizes = tuple(decisions.sizes[n] // length * tile * nodes[n].dtype.itemsize for n in temporaries)
    extents = max((group.domain for group in tiled.axes), key=math.prod)
    whole = TiledLaunch(tuple(phases), extents, length, tile, described, sizes, tuple(totals.items()))
    return whole, operands, scalars, results


def _parts(
    tiled: TiledGroups, decisions: Materialization, target: Target, transposed: bool
) -> list[tuple[Lowered, Arrangement]]:
    """The kernel of each group. With `transposed`, the temporaries are contiguous along the tiled axis."""
    layouts = {
        number: _strides(decisions.nodes[number], cut, tiled.tile, transposed)
        for number, cut in tiled.cut.items()
        if cut is not None and number in tiled.temporaries
    }
    parts = []
    for group, axis in tiled.axes.items():
        part = lower(group, decisions, layouts)
        box = (*part.draft.box[:axis], tiled.tile, *part.draft.box[axis + 1 :])
        parts.append((part, arrange(part.draft._replace(box=box, elastic=axis), target)))
    return parts


def _strides(node: Equation, cut: int, tile: int, transposed: bool) -> tuple[int, ...]:
    order = sorted(range(len(node.shape)), key=lambda axis: transposed and axis == cut)
    shape = tuple(tile if axis == cut else node.shape[axis] for axis in order)
    strides = dict(zip(order, contiguous_strides(shape, node.dtype.itemsize)))
    return tuple(strides[axis] for axis in sorted(strides))


def _cost(parts: Sequence[tuple[Lowered, Arrangement]]) -> float:
    return sum(cost * math.prod(launch.extents) for _, (launch, _, cost) in parts)
