"""What a call has changed in its `State`, and the guards that can be written only once it has ended."""

import functools
from collections import defaultdict
from typing import Any

from dualarray.capture import contents, kinds
from dualarray.capture.holders import MISSING, WHOLE, Change, ClassNamespace, Holder, Items, Mapping
from dualarray.capture.reads import Node, Way
from dualarray.capture.state import State

#: Python and its libraries put these into modules and classes on their own.
_BOOKKEEPING = frozenset({"__annotations__", "__slotnames__", "__warningregistry__", "__annotations_cache__"})


class Writes:
    """The difference between a state as it was reached and as it is now.

    Attributes:
        changes: the writes that a replay can repeat.
        arrays: the constant arrays that were written to, with their earlier bytes.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self.changes: list[Change] = []
        for holder in tuple(state.holders.values()):
            self._compare(holder)
        self.arrays = [(node, saved) for node, saved in state.arrays if contents.bytes_of(node.obj) != saved]
        for node, _ in self.arrays:
            state.history.written.add(node.way.route)
            state.postpone(f"it writes into {node.way.route}, which cannot be made an input")
        for node in changed_objects(state):
            state.postpone(f"it changes {node.way.route}, and a replay cannot")

    def _compare(self, holder: Holder) -> None:
        state = self._state
        for change in holder.changes(state.is_same):
            key = change.key
            if key is WHOLE or holder.is_whole or key in holder.stored or key in holder.absent:
                self.changes.append(change)
                if key is not WHOLE:
                    state.history.written.add(holder.route_to(key))
            elif key in holder.reached and not (isinstance(holder, Mapping) and holder.is_module):
                self.changes.append(change)  # as ``d[key] += 1`` makes, or a cached property
                state.history.written.add(holder.route_to(key))
            elif key in holder.reached or not _is_shared_namespace(holder, key):
                state.postpone(f"{holder.route_to(key)} is changed by code that cannot be followed")
        if isinstance(holder, Items) and holder.is_whole and holder.appended():
            state.history.lists_grown.add(holder.route)
        if isinstance(holder, Items) and not holder.is_whole and holder.appended() is None:
            state.postpone(f"the items that it appends to {holder.route} cannot be told from the others")

    def undo(self) -> None:
        for change in self.changes:
            change.holder.undo(change.key, functools.partial(without_proxies, self._state))
        # An array that was reached late may have a write to a view of it among its saved bytes.
        for node, saved in reversed(self._state.arrays):
            if contents.bytes_of(node.obj) != saved and node.obj.flags.writeable:
                contents.restore_bytes(node.obj, saved)


def _is_shared_namespace(holder: Holder, key: Any) -> bool:
    """Whether others, such as other threads, may well change this entry while the function runs."""
    return key in _BOOKKEEPING or (isinstance(holder, Mapping) and holder.is_module)


def changed_objects(state: State) -> list[Node]:
    """The objects whose changes can be neither repeated nor undone."""
    return [
        node for node, how, summary in state.summaries if not contents.is_unchanged(node.obj, how, summary)
    ]


def without_proxies(state: State, obj: Any) -> Any:
    obj = state.original(obj)
    if not issubclass(type(obj), tuple) or type(obj).__dictoffset__:
        return obj
    items = [without_proxies(state, item) for item in obj]
    return obj if all(a is b for a, b in zip(items, obj)) else tuple.__new__(type(obj), items)


def withdraw_replacements(state: State) -> None:
    """Put back what the inputs stood for, wherever the function has not stored something else."""
    for holder in tuple(state.holders.values()):
        holder.withdraw_replacements()


def remove_stored_proxies(state: State) -> None:
    """Once adoption has ended, put the originals wherever the function stored a proxy of what was there."""
    for holder in tuple(state.holders.values()):
        for key in holder.stored:
            if (plain := without_proxies(state, found := holder.get(key))) is not found:
                holder.put(key, plain)


def finish_guards(state: State, writes: Writes) -> None:
    """Call it once adoption has ended, and functions have their own code again."""
    source = state.source
    changed = {(change.holder, change.key) for change in writes.changes}
    for holder in tuple(state.holders.values()):
        for key in holder.stored.keys() - {key for key, node in holder.reached.items() if node}:
            if (holder, key) not in changed:
                _guard_unseen_store(state, holder, key)
        if holder.absent and not (holder.is_whole and isinstance(holder, Mapping)):
            source.require(holder.absence_source())
    state.expand_pending()
    for function in state.functions:
        source.require(f"{function.name}.__code__ is {source.constant(function.obj.__code__)}")
    by_class: dict[type, list[Node]] = defaultdict(list)
    for node in state.nodes.values():
        if not getattr(state.holders.get(id(node.obj)), "is_module", False):
            by_class[type(node.obj)].append(node)
    for kind, nodes in by_class.items():
        is_told_apart = bool(writes.changes) or not kinds.is_trusted_definition(kind)
        if is_told_apart and len(nodes) > 1 and any(node.way.expression for node in nodes):
            identities = ", ".join(f"id({node.name})" for node in nodes)
            source.require(f"len({{{identities}}}) == {len(nodes)}")


def _guard_unseen_store(state: State, holder: Holder, key: Any) -> None:
    """A store of what a place already held leaves no trace. So a replay needs the place to hold it too."""
    found = state.original(holder.before.get(key, MISSING))
    if type(holder) is ClassNamespace and callable(found):
        return
    if kinds.is_value(found) or issubclass(type(found), (tuple, frozenset)) or id(found) in state.nodes:
        state.reach(found, Way(holder.load_source(key), holder.route_to(key)))
