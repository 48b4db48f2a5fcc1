"""Turns the DualArrays that a transform has left in the state of installed packages into NumPy's arrays."""

import functools
from types import ModuleType
from typing import Any

import numpy as np

from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import Boxed
from dualarray.capture.libraries import is_adopted, library_of, namespace_of
from dualarray.core.values import is_active
from dualarray.interop.adoption import patches
from dualarray.interop.adoption.captured import Captured
from dualarray.interop.adoption.packages import PackageSearch
from dualarray.interop.adoption.reachability import INERT, MAX_ITEMS
from dualarray.interop.ndarray_subclasses import as_instance
from dualarray.pyinternals.instance_counts import references
from dualarray.transforms.adoption import unadopted

_MAX_OBJECTS = 1024
_PLAIN = (INERT - {DualArray}) | {np.ndarray}


@functools.lru_cache(maxsize=1024)
def is_library_class(kind: type) -> bool:
    """Whether it is a class of an installed package that is adopted, and its instances are data with attributes."""
    names = namespace_of(kind)
    return (
        bool(kind.__dictoffset__)
        and library_of(names) is not None
        and is_adopted(names)
        and not issubclass(kind, (type, ModuleType))
    )


class _Conversion:
    def __init__(self, constant: dict[int, Any], kept: list[Any]) -> None:
        #: By id, each object that has been met with what takes its place.
        self._done: dict[int, Any] = {id(x): (x, x) for x in (each() for each in kept)}
        self._constant = constant
        self.has_changed = False

    def place(self, holder: Any, key: Any, found: Any) -> None:
        if (plain := self.plain(found)) is not found and patches.original_at(holder, key, found) is found:
            patches.write(holder, key, plain)
            self.has_changed = True

    def plain(self, obj: Any) -> Any:
        """The object as NumPy would have made it. Containers and instances are changed in place."""
        if (known := self._done.get(id(obj))) is not None:
            return known[1]
        if id(obj) in self._constant or len(self._done) > _MAX_OBJECTS:
            return obj
        self._done[id(obj)] = obj, obj
        self._done[id(obj)] = obj, self.converted(obj)
        return self._done[id(obj)][1]

    def converted(self, obj: Any) -> Any:
        kind: Any = type(obj)
        if kind is DualArray:
            if is_active(obj._stored()):
                return obj
            return obj.item() if obj._kind == WEAK else np.asarray(obj)[()] if obj._kind else np.asarray(obj)
        if isinstance(obj, Boxed):
            return obj if is_active(obj._array._stored()) else as_instance(obj)
        if kind is tuple:
            items = [item if type(item) in _PLAIN else self.plain(item) for item in obj]
            return obj if all(new is old for new, old in zip(items, obj)) else tuple(items)
        if kind is list or issubclass(kind, dict):
            pairs = (
                enumerate(obj[-MAX_ITEMS:], max(len(obj) - MAX_ITEMS, 0))
                if kind is list
                else list(dict.items(obj))[-MAX_ITEMS:]
            )
            for key, item in pairs:
                if type(item) not in _PLAIN:
                    self.place(obj, key, item)
        elif (original := unadopted(obj)) is not obj:
            return original
        if is_library_class(kind):
            self.converted(patches.read(obj, "__dict__"))
        return obj


def _population() -> object:
    """A value that changes with the number of live arrays that are not NumPy's own."""
    counts = references(DualArray), references(Captured)
    return object() if None in counts else counts


def convert(objects: list[Any], search: PackageSearch, kept: list[Any]) -> None:
    """Convert what the objects hold and what the packages have stored, but for the weak references in `kept`."""
    if _population() == search.clean_population:
        return
    with patches.lock:
        conversion = _Conversion(search.seen, kept)
        for obj in objects:
            conversion.plain(obj)
        search.notice_changes()
        for obj in search.volatile_objects.values():
            conversion.converted(obj)
        for holder, key, is_library in search.volatile_names.values():
            if is_library:
                conversion.place(holder, key, patches.read(holder, key))
    # Packages that have left nothing behind are looked at again only when the number of live arrays has changed.
    search.clean_population = None if conversion.has_changed else _population()
