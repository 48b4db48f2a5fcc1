"""Guards data: values, arrays, containers and instances. See Note [Captures]."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from dualarray.capture import contents, kinds
from dualarray.capture.holders import Items, Mapping, Slots, slot_names
from dualarray.capture.logs import Log
from dualarray.capture.reads import FLOATS, INTEGERS, Node, Reads, Way
from dualarray.pyinternals.accesses import Item, Use

#: An array of so many bytes is an input from the first, since comparing it would slow a replay down.
_INPUT_FROM_BYTES = 1 << 17


def guard_value(state: Reads, obj: Any, way: Way) -> Node:
    if way.expression is None:
        return state.node(obj, way)
    kind, history, source = type(obj), state.history, state.source
    difference = state.difference
    state.observe(way.route, obj)
    if kind in FLOATS:
        varies = way.varies or history.keeps_changing(way.route, 1)
    else:  # an integer is more often a size or a choice
        varies = kind in INTEGERS and history.keeps_changing(way.route, 1 if way.varies else 2)
    node = state.node(obj, way) if varies else None
    if node and _make_input(state, node):
        state.difference = difference
        return node
    expected = source.constant(obj)
    return state.node(obj, way, f"{{0}} is {expected} or {source.call(kinds.are_alike, '{0}', expected)}")


def _make_input(state: Reads, node: Node) -> bool:
    if node.way.is_replaceable and state.history.may_be_input(node.way.route) and not state.unguardable:
        node.replacement = state.inputs.replacement_for(node)
    return node.replacement is not None


def make_array_input(state: Reads, node: Node) -> bool:
    """Make an input of an array whose contents cannot be compared. False if it cannot be one."""
    _guard_shape(state, node)
    return _make_input(state, node)


def _guard_shape(state: Reads, node: Node) -> None:
    shape, dtype = map(state.source.constant, (node.obj.shape, node.obj.dtype))
    state.source.require(f"{node.name}.shape == {shape} and {node.name}.dtype == {dtype}")


def _is_only_thread() -> bool:
    """Whether no other thread could meet what stands for an input. A notebook's own threads are daemons."""
    return sum(not thread.daemon for thread in threading.enumerate()) == 1


def guard_array(state: Reads, array: Any, way: Way) -> Node:
    if array.dtype.hasobject or array.dtype.kind == "T":
        return guard_by_summary(state, array, way)
    node, source = state.shared_node(array, way), state.source
    _guard_shape(state, node)
    is_plain = type(array) is np.ndarray
    is_large = array.nbytes >= _INPUT_FROM_BYTES and not state.history.has_company and _is_only_thread()
    varies = way.varies or is_large or state.history.keeps_changing(way.route, 1)
    if is_plain and varies and _make_input(state, node):
        return node
    saved = contents.bytes_of(array)
    state.observe(way.route, saved)
    if is_plain and state.history.keeps_changing(way.route, 1) and not varies and _make_input(state, node):
        return node
    source.require(source.call(contents.has_bytes, node.name, *map(source.constant, (saved, array.strides))))
    state.arrays.append((node, saved))
    if not is_plain:
        open_attributes(state, node, is_whole=True)
    return node


def guard_by_summary(state: Reads, obj: Any, way: Way, summarise: Callable[[Any], Any] | None = None) -> Node:
    """Guard an object by comparing it with a copy. The objects that it holds must stay the very same."""
    node, summarise = state.shared_node(obj, way), summarise or contents.summariser_for(obj)
    try:
        summary = summarise and contents.copied(summarise(obj))
    except Exception:
        summary = None
    if summarise is None or summary is None:
        state.refuse(f"it uses {kinds.describe(obj)} ({way.route}), whose state cannot be checked")
        return node
    state.observe(way.route, summary)
    arguments = map(state.source.constant, (summarise, summary))
    state.source.require(state.source.call(contents.is_unchanged, node.name, *arguments))
    state.summaries.append((node, summarise, summary))
    for member in contents.members_of(obj, summary):
        state.use(state.reach(member, Way(None, f"a member of {way.route}")), ())
    return node


def guard_instance(state: Reads, obj: Any, found: Any, way: Way) -> Node:
    kind = type(obj)
    is_trusted = kinds.is_trusted_definition(kind)
    if is_trusted and not kinds.is_pure(kind):
        state.refuse(f"it uses {kinds.describe(obj)} ({way.route}), whose state cannot be checked")
        return state.shared_node(obj, way)
    if issubclass(kind, tuple):
        node = _guard_tuple(state, obj, found, way)
    else:
        node = state.shared_node(obj, way)
        if issubclass(kind, (dict, list, deque)):
            _open_container(state, node)
    if kind not in kinds.TRANSPARENT_BASES or kind is SimpleNamespace:
        open_attributes(state, node, is_whole=kinds.has_trusted_methods(kind))
    return node


def open_attributes(state: Reads, node: Node, is_whole: bool = False, route: str | None = None) -> None:
    obj, kind = node.obj, type(node.obj)
    varies = node.way.varies and hasattr(kind, "__dataclass_fields__")
    way = Way(None, route or node.way.route, not is_whole, varies, is_whole)
    if kind is not FunctionType:
        state.reach(kind, Way(None, kind.__name__))
    if kind.__dictoffset__:
        names = object.__getattribute__(obj, "__dict__")
        expression = f"{node.name}.__dict__"
        if type(kind.__getattribute__) is FunctionType:
            expression = state.source.call(object.__getattribute__, node.name, "'__dict__'")
        state.reach(names, way._replace(expression=expression))
        if isinstance(holder := state.holders.get(id(names)), Mapping):
            holder.has_names, state.ways[holder] = True, way
            state.add_namespace(holder, is_whole)
    if slot_names(kind):
        state.add_namespace(state.add_holder(Slots, obj, node.name, way), is_whole)


def _guard_tuple(state: Reads, items: Any, found: Any, way: Way) -> Node:
    """The node of a tuple, with all its items guarded. `found` has adoption's proxies among them."""
    node = state.node(items, way)
    plain = tuple(tuple.__iter__(found))
    if way.expression is None and kinds.VALUES.issuperset(map(type, plain)):
        return node
    if state.guard_as_one(node.name, items, way.route):
        return node
    state.source.require(f"len({node.name}) == {len(plain)}")
    is_replaceable = way.is_replaceable and not type(items).__dictoffset__
    parts = []
    for position, item in enumerate(plain):
        expression = f"{node.name}[{position}]" if way.expression is not None else None
        parts.append(
            state.reach(
                item,
                Way(expression, f"{way.route}[{position}]", is_replaceable, way.varies, way.is_sealed),
            )
        )
        state.use(parts[-1], ())
    if is_replaceable and any(part.replacement is not None for part in parts):
        replaced = (
            item if part.replacement is None else part.replacement for item, part in zip(plain, parts)
        )
        node.replacement = tuple.__new__(type(items), replaced)
    return node


def _open_container(state: Reads, node: Node) -> None:
    obj, kind = node.obj, type(node.obj)
    # A tuple or a default argument cannot take a replacement, but a list that it holds can.
    way = node.way._replace(is_replaceable=not node.way.is_sealed)
    holder = state.add_holder(Mapping if issubclass(kind, dict) else Items, obj, node.name, way)
    if issubclass(kind, deque):
        state.source.require(f"{node.name}.maxlen == {state.source.constant(obj.maxlen)}")
    if issubclass(kind, defaultdict):
        state.use(state.reach(obj.default_factory, Way(f"{node.name}.default_factory", way.route)), ())

    if kind is list and node.way.is_replaceable and state.history.may_be_log(way.route):
        _watch_list(state, node, holder)
        return

    def expand(use: Use) -> None:
        first = use[0] if use and kind in kinds.TRANSPARENT_BASES and not state.reflects else None
        if isinstance(holder, Mapping) and isinstance(first, Item):
            state.access(holder, first.key, None if first.is_store else use[1:])
        elif not (isinstance(holder, Items) and first in ("append", "extend")):
            state.read_whole(holder)
        holder.is_used = True

    node.expand = expand


def _watch_list(state: Reads, node: Node, holder: Items) -> None:
    """Give the function a `Log` in place of a list."""
    way, last = node.way, dict[int, Any]()
    state.ways[holder] = way._replace(is_replaceable=False)

    def read_all() -> None:
        if holder.before:  # an empty one may be tested before its first item
            state.history.lists_read.add(way.route)
        state.read_whole(holder)
        state.expand_pending()

    def read_last(index: int) -> Any:
        if index not in last:
            item = holder.before[len(holder.before) + index]
            found = state.reach(item, Way(f"{node.name}[{index:d}]", f"{way.route}[{index}]", True, True))
            state.use(found, ())
            state.expand_pending()
            last[index] = item if found.replacement is None else found.replacement
        return last[index]

    node.replacement = Log(node.obj, read_all, read_last)
    state.logs[id(node.replacement)] = node
