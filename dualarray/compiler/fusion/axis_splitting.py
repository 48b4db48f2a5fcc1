"""Splits axes until reshapes do nothing, so that they do not end a fusion.

Merged axes have no index map. But if an array of 32 channels is reshaped to 8 groups of 4, everything that is
computed along those channels can be computed along two axes instead, before the reshape and after it. Axes
that operations walk together are one *equivalence class*, and are all split alike. Only buffers are still reshaped, on
their way into and out of the kernels, which is free.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from dualarray.compiler.graph import Graph, Rewriter
from dualarray.core import views
from dualarray.core.settings import MIN_FUSED_ELEMENTS
from dualarray.core.views import FIXED, View
from dualarray.ir.dtypes import Shape
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.primitive import TABLE
from dualarray.ops.reductions import Reduction
from dualarray.ops.shaping import VIEW, Reshape
from dualarray.program.equations import Equation

#: (node, axis)
_Axis = tuple[int, int]
#: Splitting is tried again without the reshapes that disagree, this many times.
_ATTEMPTS = 4


def _can_split(node: Equation) -> bool:
    return node.op is VIEW or isinstance(node.op, Elementwise | Reduction)


def with_split_axes(graph: Graph) -> tuple[Graph, Sequence[int]]:
    """The graph with split axes, and each node's new number. Only a target is sure to keep its shape."""
    nodes = graph.nodes
    used = {arg for node in nodes if _can_split(node) or type(node.op) is Reshape for arg in node.args}
    reshapes: set[int] = set()
    for number, node in enumerate(nodes):
        if type(node.op) is Reshape and number in used and math.prod(node.shape) >= MIN_FUSED_ELEMENTS:
            (source,) = node.args
            if _can_split(nodes[source]) or source in reshapes:
                reshapes.add(number)
    classes = _AxisClasses(graph) if reshapes else None
    for _ in range(_ATTEMPTS):
        if not classes or not reshapes:
            break
        if not (failed := classes.split_for(sorted(reshapes))):
            return _Splitter(graph, classes, reshapes).finished()
        reshapes -= failed
    return graph, range(len(nodes))


class _AxisClasses:
    """The classes of axes. `cuts` has, for each, the sizes of the inner parts that its axes are split into."""

    def __init__(self, graph: Graph) -> None:
        self.nodes = graph.nodes
        self._parents: dict[_Axis, _Axis] = {}
        self.cuts: dict[_Axis, set[int]] = {}
        whole = [each for number in graph.kept for each in self._axes(number)]
        for number, node in enumerate(self.nodes):
            for own, other in self._walked_together(number, node):
                if own is None:
                    whole.append(other)
                else:
                    self._parents[self.representative(own)] = self.representative(other)
        self._whole = set(map(self.representative, whole))

    def _axes(self, number: int) -> list[_Axis]:
        return [(number, axis) for axis in range(len(self.nodes[number].shape))]

    def _walked_together(self, number: int, node: Equation) -> Iterator[tuple[_Axis | None, _Axis]]:
        """The pairs of axes that a node walks together. None goes with one that cannot be split."""
        if isinstance(node.op, Elementwise):
            for arg in node.args:
                pairs = zip(self._axes(number)[::-1], self._axes(arg)[::-1], self.nodes[arg].shape[::-1])
                yield from ((own, other) for own, other, extent in pairs if extent != 1)
        elif isinstance(node.op, Reduction):
            kept = [axis for axis in self._axes(node.args[0]) if axis[1] not in node.params]
            yield from zip(self._axes(number), kept)
        elif node.op is VIEW:
            source = self.nodes[node.args[0]].shape
            for other, extent, (start, step, axis) in zip(self._axes(node.args[0]), source, node.params.axes):
                if (start, step) == (0, 1) and node.shape[axis] == extent:
                    yield (number, axis), other
                else:
                    yield from ((None, each) for each in (other, (number, axis)))
        elif node.op and node.op.fuses([self.nodes[arg] for arg in node.args], node.dtype, node.params):
            yield from ((None, axis) for each in (number, *node.args) for axis in self._axes(each))

    def representative(self, axis: _Axis) -> _Axis:
        while (parent := self._parents.get(axis, axis)) != axis:
            self._parents[axis] = self._parents.get(parent, parent)
            axis = parent
        return axis

    def split_for(self, reshapes: Sequence[int]) -> set[int]:
        """Find the cuts, and give the reshapes that they cannot serve."""
        self.cuts, failed, count = {}, set[int](), -1
        while not failed and count < (count := sum(map(len, self.cuts.values()))):
            failed = {number for number in reshapes if not self._agree(number, self.nodes[number].args[0])}
        return failed

    def _agree(self, *numbers: int) -> bool:
        """Give each of two nodes the other's cuts, which are counted here in elements of the whole array."""
        spans = [
            (self.representative((number, axis)), math.prod(shape[axis + 1 :]), extent)
            for number in numbers
            for shape in (self.nodes[number].shape,)
            for axis, extent in enumerate(shape)
        ]
        cuts = sorted({inner * cut for cls, inner, n in spans for cut in (1, n, *self.cuts.get(cls, ()))})
        if any(larger % smaller for smaller, larger in itertools.pairwise(cuts)):
            return False
        wanted = [(cls, cut // inner) for cls, inner, n in spans for cut in cuts if inner < cut < inner * n]
        for cls, cut in wanted:
            if cls in self._whole or any(cut % other and other % cut for other in self.cuts.get(cls, ())):
                return False
            self.cuts.setdefault(cls, set()).add(cut)
        return True

    def parts(self, number: int) -> list[Shape]:
        """The extents that each axis of a node is split into."""
        return [
            tuple(outer // inner for outer, inner in itertools.pairwise((extent, *cuts, 1)))
            for axis, extent in enumerate(self.nodes[number].shape)
            for cuts in (sorted(self.cuts.get(self.representative((number, axis)), ()), reverse=True),)
        ]


def _joined(parts: Sequence[Shape]) -> Shape:
    return tuple(itertools.chain(*parts))


def _places(parts: Sequence[Shape]) -> list[range]:
    """The new axes of each old one."""
    return [range(*ends) for ends in itertools.pairwise(itertools.accumulate(map(len, parts), initial=0))]


class _Splitter(Rewriter):
    def __init__(self, graph: Graph, classes: _AxisClasses, reshapes: set[int]) -> None:
        super().__init__(graph)
        self._classes, targets = classes, set(graph.targets)
        self._made: list[int] = []
        for number, node in enumerate(graph.nodes):
            parts = classes.parts(number)
            if number in reshapes:
                made = self._shaped(node.args[0], _joined(parts))
            elif _can_split(node):
                made = self.add(self._split(node, parts))
            else:
                made = self.add(node._replace(args=tuple(self._unsplit(graph, arg) for arg in node.args)))
            self._made.append(made)
            self.replace(self._shaped(number, node.shape) if number in targets else made)

    def _unsplit(self, graph: Graph, old: int) -> int:
        """An old node in its own shape. A view is taken after the reshape, which then need not copy."""
        node = graph.nodes[old]
        if node.op is VIEW and self.nodes[self._made[old]].shape != node.shape:
            return self.add(node._replace(args=(self._unsplit(graph, node.args[0]),)))
        return self._shaped(old, node.shape)

    def _shaped(self, old: int, shape: Shape, aligned: Shape | None = None) -> int:
        """An old node in this shape, and then with the axes of length one that `aligned` has."""
        number = self._made[old]
        for each in (shape, shape if aligned is None else aligned):
            node = self.nodes[number]
            if node.shape != each:
                view = views.reshaping(node.shape, each)
                op = VIEW if view else TABLE["reshape"]
                number = self.add(Equation(op, view or each, (number,), each, node.dtype))
        return number

    def _split(self, node: Equation, parts: Sequence[Shape]) -> Equation:
        shape, sources = _joined(parts), [self._classes.parts(arg) for arg in node.args]
        if isinstance(node.op, Elementwise):
            args = []
            for arg, own in zip(node.args, sources):
                outer = parts[len(parts) - len(own) :]
                aligned = [(1,) * len(wide) if mine == (1,) else mine for mine, wide in zip(own, outer)]
                args.append(self._shaped(arg, _joined(own), _joined(aligned)))
            return node._replace(args=tuple(args), shape=shape)
        (own,) = sources
        params: object
        if node.op is VIEW:
            places = {FIXED: (FIXED,), **dict(enumerate(_places(parts)))}
            axes = [(start, step, place) for start, step, axis in node.params.axes for place in places[axis]]
            params = View(shape, tuple(axes))
        else:
            params = tuple(place for axis in node.params for place in _places(own)[axis])
        return Equation(node.op, params, (self._shaped(node.args[0], _joined(own)),), shape, node.dtype)
