"""Finds which elements of each node a kernel needs.

A node is wanted at an *access*: a `View` from the kernel's box to the node's elements. Accesses travel
from the roots down to the buffers, composed with every view and broadcast on the way, so that index
arithmetic ends as the offset and the strides of a load. Inside a piece of a concatenation an access can
run past the ends of a buffer; the load is masked there, and what is computed from it is never selected.
"""

import itertools
from collections.abc import Sequence

from dualarray.compiler.fusion.grouping import Group
from dualarray.compiler.fusion.materialization import Kind, Materialization
from dualarray.core import views
from dualarray.core.views import FIXED, View
from dualarray.ir.dtypes import Shape
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.indexed import GATHER
from dualarray.ops.reductions import Reduction
from dualarray.ops.shaping import VIEW, Piecewise
from dualarray.program.equations import Equation

#: ``(axis, low, high)`` for each axis of the box along which something holds only in part.
Bounds = tuple[tuple[int, int, int], ...]


def _indices_within(low: int, high: int, start: int, step: int, extent: int) -> tuple[int, int]:
    """The range of i in ``range(extent)`` with ``low <= start + step * i < high``."""
    if step < 0:
        low, high, start, step = 1 - high, 1 - low, -start, -step
    return max(0, -((start - low) // step)), min(extent, -((start - high) // step))


def bounds_of(access: View, ranges: Sequence[tuple[int, int] | None]) -> Bounds | None:
    """Where in the box each index is in its range. None if that is nowhere."""
    bounds = []
    for (start, step, axis), limits in zip(access.axes, ranges):
        if limits is None:
            continue
        if axis == FIXED:
            if not limits[0] <= start < limits[1]:
                return None
            continue
        low, high = _indices_within(*limits, start, step, access.shape[axis])
        if low >= high:
            return None
        if high - low < access.shape[axis]:
            bounds.append((axis, low, high))
    return tuple(bounds)


def _piece(access: View, window: View, shape: Shape) -> tuple[View, Bounds] | None:
    """The access to a piece that fills `window` of an array of `shape`, and where it applies."""
    ranges: list[tuple[int, int] | None] = []
    axes = [(0, 0, FIXED)] * len(window.shape)
    for (start, step, axis), (first, stride, place), extent in zip(window.axes, access.axes, shape):
        count = 1 if axis == FIXED else window.shape[axis]
        low = min(start, start + step * (count - 1))
        ranges.append((low, low + count) if count < extent else None)
        if axis != FIXED:
            axes[axis] = ((first - start) * step, stride * step, place)
    bounds = bounds_of(access, ranges)
    return None if bounds is None else (View(access.shape, tuple(axes)), bounds)


class Accesses:
    """The accesses of a kernel's nodes. With `unroll`, the box lacks the last axis of the group's domain.

    Attributes:
        wanted: the accesses of each node that the kernel computes or reads.
        order: the nodes that it computes point by point.
    """

    def __init__(self, group: Group, decisions: Materialization, unroll: bool = False) -> None:
        self.nodes, self.kinds, self.group = decisions.nodes, decisions.kinds, group
        self.box = group.domain[:-1] if unroll else group.domain
        self.wanted: dict[int, dict[View, None]] = {number: {} for number in (*group.inner, *group.sources)}
        for root in sorted(group.roots):
            for access in self.of_root(root):
                self.wanted[self.computed_for(root)][access] = None
        self.order = [number for number in sorted(group.inner) if self.kinds[number] is not Kind.REDUCE]
        for number in reversed(self.order):
            for access in self.wanted[number]:
                for arg, each in self.reads(self.nodes[number], access):
                    self.wanted[arg][each] = None

    def bounded_axes(self) -> set[int]:
        """The axes along which a piece of a concatenation or a write begins or ends."""
        return {
            axis
            for number in self.order
            if isinstance(self.nodes[number].op, Piecewise)
            for access in self.wanted[number]
            for _, _, bounds in self.pieces(self.nodes[number], access)
            for axis, _, _ in bounds
        }

    def of_root(self, root: int) -> list[View]:
        """How the box covers the shape that a root is computed over: once per index of an unrolled axis."""
        shape = self.nodes[self.computed_for(root)].shape
        places = itertools.count(self.group.roots[root])
        choices = []
        for extent in shape:
            place = FIXED if extent == 1 else next(places)
            fixed = place in (FIXED, len(self.box))
            choices.append([(index, 0, FIXED) for index in range(extent)] if fixed else [(0, 1, place)])
        return [View(self.box, axes) for axes in itertools.product(*choices)]

    def computed_for(self, root: int) -> int:
        return self.nodes[root].args[0] if self.kinds[root] is Kind.REDUCE else root

    def reads(self, node: Equation, access: View) -> list[tuple[int, View]]:
        """The nodes that this one is computed from, and their accesses."""
        shapes = [self.nodes[arg].shape for arg in node.args]
        if node.op is VIEW:
            return [(node.args[0], node.params.then(access))]
        if isinstance(node.op, Elementwise):
            return [(arg, views.stretching(s, node.shape).then(access)) for arg, s in zip(node.args, shapes)]
        if isinstance(node.op, Piecewise):
            return [(arg, each) for arg, each, _ in self.pieces(node, access)]
        if node.op is GATHER:
            return [(arg, View(self.box, access.axes[: len(shapes[1])])) for arg in node.args[1:]]
        assert isinstance(node.op, Reduction)
        kept = iter(access.axes)
        choices = [
            [(index, 0, FIXED) for index in range(extent)] if axis in node.params else [next(kept)]
            for axis, extent in enumerate(shapes[0])
        ]
        return [(node.args[0], View(self.box, axes)) for axes in itertools.product(*choices)]

    def pieces(self, node: Equation, access: View) -> list[tuple[int, View, Bounds]]:
        windows = node.op.windows([self.nodes[arg].shape for arg in node.args], node.params)
        pieces = [(arg, _piece(access, window, node.shape)) for arg, window in zip(node.args, windows)]
        return [(arg, *piece) for arg, piece in pieces if piece]
