"""Reverse mode: the tape. `backward` goes back along it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from dualarray.autodiff.levels import Scope
from dualarray.autodiff.shortcuts import SHORTCUTS, SHORTENED
from dualarray.core import nans
from dualarray.core.devices import CPU
from dualarray.core.ownership import Cell
from dualarray.core.settings import settings
from dualarray.core.source_lines import SourceLine, current_line, tracking
from dualarray.core.values import Constant, Data, Level, Tracer, Value
from dualarray.ir.dtypes import FLOAT32, FLOAT64
from dualarray.ops.primitive import Primitive
from dualarray.ops.shaping import VIEW
from dualarray.ops.ufuncs import add

#: (the input's node, function, saved): ``function(cotangent, *saved)`` is what that input's cotangent gets.
Edge: TypeAlias = "tuple[Node, Callable[..., Any], tuple[Any, ...]]"
#: The cotangents that a sweep has collected so far.
Cotangents: TypeAlias = "dict[Node, Cell]"

#: The classes of values that are no more than their buffers.
BARE = (Data, Constant)
_new: Any = object.__new__


class Node:
    """A value's place on the tape. It does not keep the value itself. An argument has no primitive."""

    __slots__ = ("device", "dtype", "edges", "line", "overwrites", "primitive", "rule_line", "shape")

    #: Only while lines are tracked, and only under ``debug_nans``.
    line: SourceLine | None
    rule_line: str

    def __init__(
        self, primitive: Primitive | str | None, edges: Sequence[Edge], value: Any, overwrites: bool
    ) -> None:
        self.primitive: Any = primitive
        self.edges = edges
        self.shape = value.shape
        self.dtype = value.dtype
        self.device = value.device
        #: Whether the last edge changes the cotangent in place if it can.
        self.overwrites = overwrites


class BareNode(Node):
    """The node of an elementwise operation on floats that were all at hand on the CPU. See Note [Shortcuts]."""

    __slots__ = ()


class MultiOutputNode(Node):
    """An operation with several results, whose nodes are `ends` and are not on the tape themselves.

    `reverse` takes their cotangents out of the table, and adds to those of `sources`. The edges only show
    what it depends on and holds. It is `custom` if it is a user's rule.
    """

    __slots__ = ("custom", "ends", "reverse")

    def __init__(
        self,
        name: str,
        sources: Sequence[Node],
        ends: Sequence[Node],
        saved: Sequence[Any],
        reverse: Callable[[Cotangents], None],
        custom: bool,
    ) -> None:
        kept = tuple(saved)
        edges = [(source, reverse, () if index else kept) for index, source in enumerate(sources)]
        super().__init__(name, edges, ends[0], False)
        self.ends = ends
        self.reverse: Callable[[Cotangents], None] | None = reverse
        self.custom = custom


class Taped(Tracer):
    __slots__ = ("node",)

    def __init__(self, level: "Tape", primal: Value, node: Node) -> None:
        # Not through super(): this runs for every operation.
        self.level = level
        self.height = level.height
        self.primal = primal
        self.shape = primal.shape
        self.dtype = primal.dtype
        self.size = primal.size
        self.device = primal.device
        self.node = node


class _LocatedNodes(list[Node]):
    """The nodes of a tape under ``debug_nans`` or `explain`, each with the user's line."""

    def append(self, node: Node) -> None:
        node.line, node.rule_line = current_line(), nans.line()
        super().append(node)


class Tape(Scope):
    __slots__ = ("nodes", "perturbation", "recorder")

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = _LocatedNodes() if settings().debug_nans or tracking.get() else []
        #: The level that takes this one's operations for a while. See Note [Recording].
        self.recorder: Level | None = None
        #: The level of its auxiliary perturbations, if it has had any. See `perturbation`.
        self.perturbation: Any = None

    def watch(self, value: Value) -> Taped:
        return Taped(self, value, Node(None, (), value, False))

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        if not self.open:
            return self.bypass(primitive, inputs, params)
        if self.recorder is not None:
            return self.recorder.process(primitive, inputs, params)
        count = len(inputs)
        # Nearly every operation has one or two operands, and loops over them would cost as much as the rest.
        x, y = inputs[0], inputs[count - 1]
        first = type(x) is Taped and x.level is self
        a = x.primal if first else x
        if count == 1:
            second, b = False, a
        else:
            second = type(y) is Taped and y.level is self
            b = y.primal if second else y
        edges: tuple[Edge, ...] = ()
        out: Value
        if count < 3 and type(primitive) in SHORTENED and type(a) in BARE and type(b) in BARE:
            dtype, shape = a.dtype, b.shape
            if (
                (dtype is FLOAT64 or dtype is FLOAT32)
                and (shortcut := SHORTCUTS[dtype][primitive]) is not None
                and a.device is CPU is b.device
                and (a.size if a.size > b.size else b.size) < settings().eager_below  # `runs_at_once`
                and (not shape or (own := a.shape) == shape or not own or own[1:] == shape)
            ):
                evaluate, of_first, of_second = shortcut
                buffer = evaluate(a.buffer, b.buffer) if count == 2 else evaluate(a.buffer)
                # Three calls of __init__ would take a third of the time.
                out, node, taped = _new(Data), _new(BareNode if buffer.dtype is dtype else Node), _new(Taped)
                out.buffer = buffer
                out.shape = node.shape = taped.shape = buffer.shape
                out.dtype = node.dtype = taped.dtype = buffer.dtype
                out.device = node.device = taped.device = CPU
                out.size = taped.size = buffer.size
                if second and of_second:
                    edges = ((y.node, of_second[0], of_second[1]((a, b, out))),)
                if first and of_first:
                    edges += ((x.node, of_first[0], of_first[1]((a, b, out))),)
                if not edges:
                    return out
                node.primitive, node.edges, node.overwrites = primitive, edges, False
                taped.level, taped.height, taped.primal, taped.node = self, self.height, out, node
                self.nodes.append(node)
                return taped
        if count < 3 and (first or second):
            operands = [a, b] if count == 2 else [a]
            is_direct = primitive is VIEW and not a.height  # spares a call of `bind`
            out = primitive.apply(operands, params) if is_direct else primitive.bind(operands, params)
            if out.dtype.kind not in "fc":
                return out
            if second and (pullback := primitive.vjp(1, out, operands, params)):
                edges = ((y.node, *pullback),)
            if first and (pullback := primitive.vjp(0, out, operands, params)):
                edges += ((x.node, *pullback),)
            return self._taped(primitive, edges, out, first) if edges else out
        primals, watched = list(inputs), []
        for index in range(count - 1, -1, -1):
            if inputs[index].height == self.height:
                primals[index] = inputs[index].primal
                watched.append(index)
        out = primitive.bind(primals, params)
        if out.dtype.kind not in "fc":
            return out
        found = []
        for index in watched:
            if pullback := primitive.vjp(index, out, primals, params):
                found.append((inputs[index].node, *pullback))
        return self._taped(primitive, found, out, first) if found else out

    def _taped(self, primitive: Any, edges: Sequence[Edge], out: Value, watches_first: bool) -> Taped:
        node = Node(primitive, edges, out, watches_first and primitive.overwrites)
        self.nodes.append(node)
        return Taped(self, out, node)

    def process_multiple(self, primitive: Any, inputs: Sequence[Value], params: Any) -> list[Value]:
        if not self.open:
            return self.bypass(primitive, inputs, params)  # type: ignore[return-value]
        if self.recorder is not None:
            return self.recorder.process_multiple(primitive, inputs, params)
        primals, sources = zip(*map(self.split, inputs))
        active = frozenset(index for index, source in enumerate(sources) if source)
        results, residuals = primitive.forward(primals, active, params)
        ends = {
            n: Node(None, (), results[n], False) for n in sorted(primitive.active_results(active, params))
        }
        count = len(results)

        def reverse(cotangents: Cotangents) -> None:
            seeds = [
                cotangents.pop(ends[n]).value if ends.get(n) in cotangents else None for n in range(count)
            ]
            for index, cotangent in primitive.vjp(residuals, active, seeds, params).items():
                known = cotangents.get(sources[index])
                cotangents[sources[index]] = Cell(add(known.value, cotangent) if known else cotangent)

        if ends:
            parents = [sources[index] for index in sorted(active)]
            self.nodes.append(
                MultiOutputNode(primitive.name, parents, [*ends.values()], residuals, reverse, False)
            )
        return [Taped(self, x, ends[n]) if n in ends else x for n, x in enumerate(results)]

    def split(self, value: Value) -> tuple[Value, Node | None]:
        """The primal, and its node if it depends on what is watched."""
        while isinstance(value, Tracer) and value.level is not self and not value.level.open:
            value = value.primal
        return (
            (value.primal, value.node) if isinstance(value, Taped) and value.level is self else (value, None)
        )

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self.nodes = []  # an array that outlives the transform must not keep the whole tape
