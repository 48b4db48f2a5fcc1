"""Reverse mode: the tape, and the sweep back along it.

The sweep is written in primitives like any other code, so it is deferred and fuses with the forward pass,
and an outer level can differentiate it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from dualarray.autodiff.levels import Scope
from dualarray.autodiff.shortcuts import SHORTCUTS, SHORTENED
from dualarray.backends.protocol import Buffer
from dualarray.core import nans, views
from dualarray.core.devices import CPU
from dualarray.core.ownership import Cell, is_sole_owner, rewrite
from dualarray.core.settings import SMALL, settings
from dualarray.core.values import Constant, Data, Level, Tracer, Value, constant
from dualarray.ir.dtypes import FLOAT32, FLOAT64
from dualarray.ops.broadcast import astype
from dualarray.ops.elementwise import add, conjugate
from dualarray.ops.linear import full
from dualarray.ops.primitive import Addend, Primitive
from dualarray.ops.reductions import sum_to
from dualarray.ops.shaping import VIEW, add_into, cleared, write_at_once

#: (the input's node, function, saved): ``function(cotangent, *saved)`` is that input's share.
Edge: TypeAlias = "tuple[Node, Callable[..., Any], tuple[Any, ...]]"
#: The cotangents that a sweep has collected so far.
Totals: TypeAlias = "dict[Node, Cell]"

_BARE = (Data, Constant)


class Node:
    """A value's place on the tape. It does not keep the value itself. An argument has no primitive."""

    __slots__ = ("device", "dtype", "edges", "line", "overwrites", "primitive", "shape")

    #: Only under ``debug_nans``.
    line: str

    def __init__(
        self, primitive: Primitive | str | None, edges: Sequence[Edge], value: Any, overwrites: bool
    ) -> None:
        self.primitive = primitive
        self.edges = edges
        self.shape = value.shape
        self.dtype = value.dtype
        self.device = value.device
        #: Whether the last edge changes the cotangent in place if it can.
        self.overwrites = overwrites


class _BareNode(Node):
    """Of an elementwise operation on floats that were all at hand on the CPU. See Note [Shortcuts]."""

    __slots__ = ()


class Joint(Node):
    """An operation with several results, whose nodes are `ends` and are not on the tape themselves.

    `reverse` takes their cotangents out of the totals, and adds to those of `sources`. The edges only show
    what it depends on and holds. It is `custom` if it is a user's rule.
    """

    __slots__ = ("custom", "ends", "reverse")

    def __init__(
        self,
        name: str,
        sources: Sequence[Node],
        ends: Sequence[Node],
        saved: Sequence[Any],
        reverse: Callable[[Totals], None],
        custom: bool,
    ) -> None:
        kept = tuple(saved)
        edges = [(source, reverse, () if index else kept) for index, source in enumerate(sources)]
        super().__init__(name, edges, ends[0], False)
        self.ends = ends
        self.reverse: Callable[[Totals], None] | None = reverse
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
    """The nodes of a tape under ``debug_nans``, each with the user's line."""

    def append(self, node: Node) -> None:
        node.line = nans.line()
        super().append(node)


class Tape(Scope):
    __slots__ = ("beneath", "nodes", "recorder")

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = _LocatedNodes() if settings().debug_nans else []
        #: The level that takes this one's operations for a while. See Note [Recording].
        self.recorder: Level | None = None
        #: The level of its nudges, if it has had any. See `nudging`.
        self.beneath: Any = None

    def watch(self, value: Value) -> Taped:
        return Taped(self, value, Node(None, (), value, False))

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        if not self.open:
            return self.bypass(primitive, inputs, params)
        if self.recorder is not None:
            return self.recorder.process(primitive, inputs, params)
        count = len(inputs)
        if count > 2:
            return self._process_many(primitive, inputs, params)
        # Nearly every operation has one or two operands, and loops over them would cost as much as the rest.
        x, y = inputs[0], inputs[count - 1]
        first = type(x) is Taped and x.level is self
        second = count == 2 and type(y) is Taped and y.level is self
        a = x.primal if first else x
        b = y.primal if second else y if count == 2 else a
        edges: tuple[Edge, ...] = ()
        out: Value
        if type(primitive) in SHORTENED and type(a) in _BARE and type(b) in _BARE:
            dtype, shape = a.dtype, b.shape
            if (
                (dtype is FLOAT64 or dtype is FLOAT32)
                and (shortcut := SHORTCUTS[dtype][primitive]) is not None
                and a.device is CPU is b.device
                and a.size < settings().eager_below > b.size
                and (not shape or (own := a.shape) == shape or not own or own[1:] == shape)
            ):
                evaluate, of_first, of_second = shortcut
                out = Data(evaluate(a.buffer, b.buffer) if count == 2 else evaluate(a.buffer), CPU)
                if second and of_second:
                    edges = ((y.node, of_second[0], of_second[1]((a, b, out))),)
                if first and of_first:
                    edges += ((x.node, of_first[0], of_first[1]((a, b, out))),)
                if not edges:
                    return out
                node = (_BareNode if out.dtype is dtype else Node)(primitive, edges, out, False)
                self.nodes.append(node)
                return Taped(self, out, node)
        primals = (a, b) if count == 2 else (a,)
        out = primitive.bind(primals, params)
        if out.dtype.kind not in "fc":
            return out
        if second and (pullback := primitive.pull(1, out, primals, params)):
            edges = ((y.node, pullback[0], pullback[1]),)
        if first and (pullback := primitive.pull(0, out, primals, params)):
            edges += ((x.node, pullback[0], pullback[1]),)
        if not edges:
            return out
        node = Node(primitive, edges, out, first and primitive.overwrites)
        self.nodes.append(node)
        return Taped(self, out, node)

    def _process_many(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        watched = [index for index, value in enumerate(inputs) if value.height == self.height]
        primals = list(inputs)
        for index in watched:
            primals[index] = inputs[index].primal
        out: Value = primitive.bind(primals, params)
        if out.dtype.kind not in "fc":
            return out
        edges = [
            (inputs[index].node, *pullback)
            for index in reversed(watched)
            if (pullback := primitive.pull(index, out, primals, params))
        ]
        if not edges:
            return out
        self.nodes.append(Node(primitive, edges, out, primitive.overwrites and watched[0] == 0))
        return Taped(self, out, self.nodes[-1])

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


def conjugated(value: Value) -> Value:
    """Between a user's cotangent and the sweep's. See Note [Cotangents]."""
    return conjugate(value) if value.dtype.kind == "c" else value


def sweep(
    nodes: Sequence[Node], seeds: Iterable[tuple[Node, Value]], sources: Sequence[Node], consume: bool
) -> list[Value | None]:
    """The cotangents of `sources`; None is zero. With `consume`, nodes let go of what they saved."""
    totals: Totals = {}
    with np.errstate(all="ignore"):
        for node, seed in seeds:
            accumulate(totals, node, seed)
        propagate(nodes, totals, consume)
    return [totals[source].value if source in totals else None for source in sources]


def propagate(nodes: Sequence[Node], totals: Totals, consume: bool) -> None:
    """Move the cotangents of `nodes` to what they were computed from."""
    watching = settings().debug_nans
    pass_on, pass_joint = (_watched, _watched) if watching else (_pass_on, _pass_joint)
    buffers: dict[Node, Buffer] = {}  # shares that are still to be added to the totals
    for node in reversed(nodes):
        if type(node) is _BareNode and not watching and _pass_bare(totals, buffers, node):
            pass
        elif type(node) is Joint:
            _flush(totals, buffers)
            if any(end in totals for end in node.ends):
                pass_joint(totals, node)
            if consume:
                node.reverse = None
        else:
            if node in buffers and not (node.primitive is VIEW and _put_back(totals, buffers, node)):
                accumulate(totals, node, Data(buffers.pop(node), CPU))
            if node in totals:
                pass_on(totals, node)
        if consume:
            node.edges = ()
    _flush(totals, buffers)


def _flush(totals: Totals, buffers: dict[Node, Buffer]) -> None:
    for node in list(buffers):
        accumulate(totals, node, Data(buffers.pop(node), CPU))


def _pass_bare(totals: Totals, buffers: dict[Node, Buffer], node: Node) -> bool:
    """`_pass_on` through the shortcuts, unless the cotangent is more than a buffer."""
    if node in totals:
        value: Any = totals[node].value
        if type(value) not in _BARE:
            return False
        del totals[node]
        cotangent = value.buffer + buffers.pop(node) if node in buffers else value.buffer
    elif (cotangent := buffers.pop(node, None)) is None:
        return True
    rules = SHORTCUTS[node.dtype].rules
    for parent, function, saved in node.edges:
        rule = rules.get(function)
        share = rule and rule(cotangent, *saved)
        if share is None:
            accumulate(totals, parent, function(Data(cotangent, CPU), *saved))
        elif parent.shape != node.shape:
            accumulate(totals, parent, Data(share, CPU))
        else:
            buffers[parent] = buffers[parent] + share if parent in buffers else share
    return True


def _put_back(totals: Totals, buffers: dict[Node, Buffer], node: Node) -> bool:
    """Add the cotangent of a slice or an element into that of its array, if that can be done in place."""
    ((parent, _, saved),) = node.edges
    key = views.plain_index(saved[0])
    if key is None or not parent.shape:
        return False
    total: Any = totals.get(parent) or Cell(_zeros(parent))
    if not is_sole_owner(total):
        return False
    total.value.buffer[key] += buffers.pop(node)
    totals[parent] = total
    return True


def _pass_on(totals: Totals, node: Node) -> None:
    total, edges = totals.pop(node), node.edges
    for parent, function, saved in edges[:-1] if node.overwrites else edges:
        share = function(total.value, *saved)
        if type(share) is Addend or share.shape != parent.shape or share.dtype is not parent.dtype:
            accumulate(totals, parent, share)
        elif (known := totals.get(parent)) is None:
            totals[parent] = Cell(share)
        else:
            known.value = add.bind((known.value, share))
    if node.overwrites:
        share = None  # it may be a view of the cotangent, which could then not be changed in place
        parent, function, saved = edges[-1]
        if function is not cleared or not write_at_once(
            total, constant(0, node.dtype, node.device), saved[0], False
        ):
            rewrite(total, function, *saved)
        accumulate(totals, parent, total.value)


def _pass_joint(totals: Totals, node: Any) -> None:
    if node.reverse:
        node.reverse(totals)


def _watched(totals: Totals, node: Any) -> None:
    """Pass a cotangent on, and raise if that makes the first NaN in it."""

    def has_nan(nodes: Iterable[Node]) -> bool:
        return nans.in_any(totals[each].value for each in nodes if each in totals)

    joint, parents = type(node) is Joint, [parent for parent, _, _ in node.edges]
    inherited = not nans.is_watching() or has_nan([*(node.ends if joint else [node]), *parents])
    origin = getattr(node, "line", None) or nans.line()
    with nans.unwatched(origin):
        (_pass_joint if joint else _pass_on)(totals, node)
    if not inherited and has_nan(parents):
        raise nans.refuse(
            f"the derivative of {node.primitive} made a NaN in the reverse pass", origin, nans.SINGULAR
        )


def _zeros(node: Node) -> Value:
    if node.device is CPU and math.prod(node.shape) < min(SMALL, settings().eager_below):
        return Data(np.zeros(node.shape, node.dtype), CPU)
    return full(0, node.shape, node.dtype, node.device)


def accumulate(totals: Totals, node: Node, share: Any) -> None:
    """`share` is a value or an `Addend`."""
    total = totals.get(node)
    if type(share) is Addend:
        if total is None:
            total = totals[node] = Cell(_zeros(node))
        if share.add is not add_into or not write_at_once(total, share.args[0], share.args[1], True):
            rewrite(total, share.add, *share.args)
        return
    if share.shape != node.shape:
        share = sum_to(share, node.shape)
    if share.dtype is not node.dtype:
        share = astype(share, node.dtype)
    if total is None:
        totals[node] = Cell(share)
    else:
        total.value = add.bind((total.value, share))
