"""Finds the DualArrays that a function can name, to notice when a name has been bound to another.

A replay reads a captured array's storage, and so sees every write to it. It would not see ``w = w - step``.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import getitem
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray

Getter = Callable[[], Any]
#: ``(get, found)``: ``get()`` gave `found` when the path was recorded.
Binding = tuple[Getter, Any]

#: The search ends after about so many. Beyond it, a replaced array is noticed only once it has died.
_MAX_STEPS = 20_000
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, np.float64, np.ndarray, np.ufunc})
_LIBRARIES = sys.stdlib_module_names | {
    "cupy",
    "dualarray",
    "matplotlib",
    "numpy",
    "pandas",
    "scipy",
    "sklearn",
}
_GONE = (AttributeError, LookupError, ValueError)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _are_atoms(items: Sequence[Any]) -> bool:
    """A long sequence is judged by its ends, so that tables of numbers take no time."""
    return _ATOMS.issuperset(map(type, items if len(items) < 64 else (items[0], items[-1])))


def _fixed_parts(holder: Any) -> Iterable[Any]:
    """What `holder` leads to for as long as it lives."""
    kind = type(holder)
    if kind is FunctionType:
        return (holder.__defaults__, holder.__kwdefaults__, *(holder.__closure__ or ()))
    if kind is MethodType:
        return holder.__self__, holder.__func__
    if kind is property:
        return (holder.fget,)
    if kind is staticmethod or kind is classmethod:
        return (holder.__func__,)
    if issubclass(kind, partial):
        return holder.func, holder.args, holder.keywords
    if issubclass(kind, type):
        return holder.__bases__
    return (kind, *holder[:_MAX_STEPS]) if issubclass(kind, tuple) and not _are_atoms(holder) else (kind,)


def _getters(holder: Any) -> Iterator[Getter]:
    """For what can be replaced in `holder`."""
    kind = type(holder)
    if kind is CellType:
        yield partial(getattr, holder, "cell_contents")
    elif issubclass(kind, dict):
        items = list(islice(dict.items(holder), _MAX_STEPS))
        yield from (partial(dict.get, holder, key) for key, item in items if type(item) not in _ATOMS)
    elif (kind is list or kind is deque) and not _are_atoms(holder):
        yield from (partial(getitem, holder, index) for index in range(-1, min(len(holder), _MAX_STEPS)))
    for base in kind.__mro__:
        if "__slots__" in vars(base) and not _is_library(base.__module__):
            slots = (each for each in vars(base).values() if type(each) is MemberDescriptorType)
            yield from (partial(slot.__get__, holder) for slot in slots)
    try:
        attributes = vars(holder)
    except Exception:  # a proxy may raise anything
        return
    if type(attributes) is dict:
        yield from (partial(attributes.get, name) for name in list(attributes))


class Reach:
    """The `arrays` that these objects lead to. Of modules and classes it follows what some code on the way names."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self.arrays: list[DualArray] = []
        #: By the id of each object found: what holds it, and how to get it if that can change.
        self._ways: dict[int, list[tuple[Any, Getter | None]]] = {}
        self._found: list[Any] = []
        self._steps = 0
        self._names = {"__call__", "__getitem__"}
        self._namespaces: list[tuple[Any, set[str]]] = []
        for root in roots:
            self._add(root, None, None)
        for visits, holder in enumerate(self._found, 1):
            self._visit(holder)
            if visits == len(self._found):
                self._visit_namespaces()
            if self._steps > _MAX_STEPS:
                break

    def _add(self, found: Any, holder: Any, get: Getter | None) -> None:
        self._steps += 1
        if type(found) not in _ATOMS:
            if id(found) not in self._ways:
                self._ways[id(found)] = []
                (self.arrays if issubclass(type(found), DualArray) else self._found).append(found)
            self._ways[id(found)].append((holder, get))

    def _follow(self, holder: Any, getters: Iterable[Getter]) -> None:
        for get in getters:
            try:
                found = get()
            except _GONE:
                continue
            self._add(found, holder, get)

    def _visit(self, holder: Any) -> None:
        if issubclass(type(holder), (ModuleType, type)):
            if _is_library(vars(holder).get("__module__", vars(holder).get("__name__", "builtins"))):
                return
            self._namespaces.append((holder, set()))
        else:
            self._follow(holder, _getters(holder))
        if type(holder) is FunctionType and not _is_library(holder.__globals__.get("__name__")):
            names = set(_names(holder.__code__))
            self._names |= names
            self._follow(holder, (partial(holder.__globals__.get, name) for name in names))
        for part in _fixed_parts(holder):
            self._add(part, holder, None)

    def _visit_namespaces(self) -> None:
        for namespace, tried in self._namespaces:
            self._follow(namespace, (partial(vars(namespace).get, name) for name in self._names - tried))
            tried |= self._names

    def bindings(self, arrays: Sequence[DualArray]) -> list[Binding]:
        """The steps that lead to these, and from them to what they show."""
        kept: list[Binding] = [
            (partial(getattr, array, name), getattr(array, name))
            for array in arrays
            for name in ("_storage", "_chain")
        ]
        reached: list[Any] = list(arrays)
        seen = {id(None), *map(id, reached)}
        for found in reached:
            for holder, get in self._ways[id(found)]:
                if get is not None:
                    kept.append((get, found))
                if id(holder) not in seen:
                    seen.add(id(holder))
                    reached.append(holder)
        return kept


def still_hold(kept: Sequence[Binding]) -> bool:
    try:
        return all(get() is found for get, found in kept)
    except _GONE:
        return False
