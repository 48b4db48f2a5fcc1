"""Nested containers of arguments and results: dicts, lists, tuples, named tuples, dataclasses and xarray's objects."""

import copy
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.hooks import hooks
from dualarray.capture.current import note_attributes_read
from dualarray.pyinternals.locks import process_lock
from dualarray.pyinternals.thread_context import ThreadVar

Tree: TypeAlias = Any
#: The containers of a tree without its leaves. None stands for a bare leaf.
Structure: TypeAlias = Any

_NAMESPACE = "dualarray"
_CONTAINERS = (tuple, list, dict)
_ARRAYS = frozenset({DualArray, np.ndarray, float})
_NUMBERS = frozenset({bool, int, float, complex})
_registered: set[type] = set()
_lock = process_lock()

#: If it is set, `unflatten` adds each dataclass that it makes, with the instance that it copied.
copied_dataclasses: ThreadVar[list[tuple[Any, Any]] | None] = ThreadVar("dualarray_copies", default=None)


class _Template:
    """A dataclass instance to copy. Copies skip ``__post_init__``, which might reject a gradient."""

    def __init__(self, instance: Any) -> None:
        self.instance = instance
        self.names = [field.name for field in dataclasses.fields(instance) if hasattr(instance, field.name)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Template) and self.names == other.names

    def __hash__(self) -> int:
        return hash(tuple(self.names))

    def __repr__(self) -> str:
        return repr(self.names)


def _open_dataclass(instance: Any) -> tuple[list[Any], _Template, list[str]]:
    note_attributes_read(instance)
    template = _Template(instance)
    return [getattr(instance, name) for name in template.names], template, template.names


def _close_dataclass(template: _Template, children: Any) -> Any:
    instance = copy.copy(template.instance)
    for name, child in zip(template.names, children):
        object.__setattr__(instance, name, child)
    if (copies := copied_dataclasses.get()) is not None:
        copies.append((instance, template.instance))
    return instance


class Container(NamedTuple):
    """How optree takes a class apart and rebuilds it. One that `is_array` is a single array with labels."""

    open: Callable[[Any], Any]
    close: Callable[[Any, Any], Any]
    is_array: bool = False


@functools.lru_cache(maxsize=1024)
def container_of(kind: type) -> Container | None:
    """The way into a dataclass or another library's container, which optree learns of when one is first met."""
    if hasattr(kind, "__dataclass_fields__"):
        return Container(_open_dataclass, _close_dataclass)
    return hooks.container_of(kind)


def is_array(structure: Structure) -> bool:
    """Whether the tree is one array, bare or labelled."""
    return structure is None or bool((found := container_of(structure.type)) and found.is_array)


@functools.lru_cache(maxsize=64)
def _flat_tuple(length: int) -> Structure:
    return flatten((0,) * length)[1]


def flatten(tree: Tree) -> tuple[list[Any], Structure]:
    kind: Any = type(tree)
    if kind in _ARRAYS:
        return [tree], None
    if kind is tuple and tree and _ARRAYS.issuperset(map(type, tree)):
        return list(tree), _flat_tuple(len(tree))
    if not isinstance(tree, _CONTAINERS) and tree is not None and not container_of(kind):
        return [tree], None
    import optree  # on first use: most calls take bare arrays, and it would add a third to the import time

    while True:
        leaves, structure = optree.tree_flatten(tree, namespace=_NAMESPACE)
        unseen = {kind: found for kind in set(map(type, leaves)) if (found := container_of(kind))}
        if not unseen:
            return leaves, structure
        with _lock:
            for kind in unseen.keys() - _registered:
                optree.register_pytree_node(kind, unseen[kind].open, unseen[kind].close, namespace=_NAMESPACE)
                _registered.add(kind)


def unflatten(structure: Structure, leaves: Sequence[Any]) -> Tree:
    return leaves[0] if structure is None else structure.unflatten(leaves)


def _is_opaque(node: Any) -> bool:
    is_container = type(node) is dict or isinstance(node, (list, tuple))
    return not is_container or (type(node) is not dict and _NUMBERS.issuperset(map(type, node)))


def mapped(change: Callable[[Any], Any], tree: Tree) -> Tree:
    """The arguments of a NumPy call with `change` applied to each leaf, or the same object if none changes."""
    import optree

    leaves, structure = optree.tree_flatten(tree, _is_opaque)
    # Subclasses of list and tuple are leaves to optree, and sequences to NumPy.
    changed = [change(x) if _is_opaque(x) else mapped(change, list(x)) for x in leaves]
    return tree if all(map(operator.is_, changed, leaves)) else structure.unflatten(changed)


def rebuilt(like: Any, items: Any) -> Any:
    """A list, tuple or named tuple of the items, whichever `like` is."""
    return like._make(items) if hasattr(like, "_make") else (list if isinstance(like, list) else tuple)(items)


def path(root: str, structure: Structure, index: int) -> str:
    """A leaf's name in an error message."""
    return root if structure is None else root + "".join(f"[{key!r}]" for key in structure.paths()[index])


def flatten_like(name: str, what: str, tree: Tree, model: str, structure: Structure) -> list[Any]:
    """The leaves of a tree that must have the same containers as another."""
    leaves, own = flatten(tree)
    if own != structure:
        described = ["one array" if each is None else str(each) for each in (structure, own)]
        raise TypeError(
            f"{name}: the {what} must have the containers of the {model}, {described[0]}, "
            f"but received {described[1]}"
        )
    return leaves


def spread_prefix(name: str, what: str, prefix: Tree, model: str, tree: Tree) -> list[Any]:
    """For each leaf of `tree`, the leaf of `prefix` above it. In `prefix`, None is a leaf."""
    leaves, structure = flatten(tree)
    if prefix is None or flatten(prefix)[1] is None:
        return [prefix] * len(leaves)
    import optree

    entries, outline = optree.tree_flatten(prefix, lambda node: node is None, namespace=_NAMESPACE)
    try:
        subtrees = outline.flatten_up_to(tree)
    except ValueError:
        raise ValueError(
            f"{name}: {what} must follow the containers of the {model}, "
            f"{'one array' if structure is None else structure}, as far as it goes, but is {prefix!r}"
        ) from None
    return [entry for entry, subtree in zip(entries, subtrees) for _ in flatten(subtree)[0]]
