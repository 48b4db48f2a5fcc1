"""Hands the results of a rolled loop to the user's frame and objects."""

import types
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, WEAK
from dualarray.array.conversions import is_batched, peek
from dualarray.array.dualarray import DualArray
from dualarray.array.rows import row_arrays
from dualarray.array.storage import Storage
from dualarray.core.values import Data, Value, host_array, primal_data
from dualarray.loops.symbols import NotRollable
from dualarray.loops.tracing.frames import Bound, Function, Method, Range
from dualarray.loops.tracing.joins import IGNORED, Conflict, Form, Leaf, Maybe, Node, Rows
from dualarray.loops.tracing.objects import Objects, Ragged, Unread, rebuilt
from dualarray.loops.tracing.places import UNBOUND, ArrayPlace, DictPlace, Instance, ListPlace, Place
from dualarray.ops.shaping import narrow

_REASON = "the end of a loop"


def number_of(obj: Any) -> Any:
    """A result of the loop as a Python number. Under `vmap` it must be the same for all slices."""
    value = obj._read() if type(obj) is DualArray else obj
    if not isinstance(value, Value):
        return value
    found = np.unique(host_array(primal_data(value), _REASON)) if is_batched(value) else peek(value, _REASON)
    if found.size != 1:
        raise NotRollable("the slices of the batch leave it in different ways")
    return found.item()


def _is_plain(value: Value) -> bool:
    return isinstance(value, Data) and value.expression is None


class WriteBack:
    """Turns what the interpreter holds into the user's objects. Nothing changes until `commit`.

    `identities` are the arrays from before the loop that results have turned out to be, and `columns` the
    storages of the arrays that it has put into lists.
    """

    def __init__(self, objects: Objects) -> None:
        self._objects, self._made = objects, dict[int, Any]()
        self._changes: list[Callable[[], object]] = []
        self.identities: dict[Place, Any] = {}
        self.columns: list[Storage] = []

    def exported(self, obj: Any) -> Any:
        if id(obj) in self._objects.originals:
            return self._objects.originals[id(obj)]
        if id(obj) not in self._made:
            self._made[id(obj)] = obj, self._new(obj)
        return self._made[id(obj)][1]

    def _new(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is DualArray:
            return self._array(obj)
        if isinstance(obj, tuple):
            return rebuilt(obj, map(self.exported, obj))
        if kind is Ragged and obj.selection is None:
            return self._array(obj.array)[tuple(slice(number_of(length)) for length in obj.lengths)]
        if kind is Maybe:
            return self.exported(obj.value) if number_of(obj.is_bound) else UNBOUND
        if kind is ListPlace:
            return self._items(obj.get(), 0)
        if kind is DictPlace:
            return {key: self.exported(value) for key, value in obj.get().items()}
        if kind is Instance:
            made = object.__new__(obj.kind)
            for name in obj.keys():  # noqa: SIM118
                object.__setattr__(made, name, self.exported(obj.get(name)))
            return made
        if kind in (Conflict, Ragged, Function, Bound, Method, Range):
            raise NotRollable(getattr(obj, "reason", f"it leaves a {kind.__name__.lower()} in a variable"))
        return UNBOUND if obj is IGNORED else obj

    def _array(self, array: DualArray) -> Any:
        place = self._objects.place_of(array)
        if place is None:
            value = array._read()
            return host_array(value, _REASON).item() if array._kind == WEAK and _is_plain(value) else array  # type: ignore[arg-type]
        if place in self.identities:
            return self.identities[place]
        if type(place.original) is DualArray:
            return DualArray._on(place.original._storage, array._chain)
        if place.original is not None:
            raise NotRollable("it leaves a view of a NumPy array in a variable")
        return array

    def _items(self, contents: Any, first: int) -> list[Any]:
        """The items of a list, from this one of its rows on."""
        if type(contents) is not Rows:
            return (
                list(contents.items[first:])
                if type(contents) is Unread
                else list(map(self.exported, contents[first:]))
            )
        span = range(first, number_of(contents.length))
        return self._rows(
            contents.item, iter([narrow(column, 0, span) for column in contents.columns]), len(span)
        )

    def _rows(self, form: Form, columns: Any, count: int) -> list[Any]:
        if type(form) is Leaf:
            column = next(columns)
            if form.kind == WEAK and type(column) is Data:
                return host_array(column, _REASON).tolist()
            rows = row_arrays(column, form.kind or ARRAY, DualArray)
            self.columns += [row._storage for row in rows[:1] if row._kind == ARRAY]
            return rows
        if type(form) is not Node:
            return [self.exported(form.obj)] * count  # type: ignore[union-attr]
        children = (
            zip(*(self._rows(child, columns, count) for child in form.children))
            if form.children
            else [()] * count
        )
        if issubclass(form.kind, tuple):
            return [tuple.__new__(form.kind, items) for items in children]
        if form.kind in (ListPlace, DictPlace):
            return [list(items) if form.kind is ListPlace else items for (items,) in children]
        if form.kind is not dict:
            raise NotRollable("it collects instances in a list")
        return [dict(zip(form.label, items)) for items in children]

    def write(self, place: Place, key: Any, value: Any) -> None:
        """Prepare the change of one of the user's objects."""
        target, later = place.original, self._changes.append
        if type(place) is ArrayPlace and type(target) is DualArray:
            later(lambda: target._storage.write(target._whole(), value))
        elif type(place) is ArrayPlace:
            self._require_apart(place)
            self._changes.insert(
                0, lambda: target.__setitem__(..., DualArray._of(value, ARRAY))
            )  # it may raise
        elif type(place) is ListPlace:
            kept = len(target) if type(value) is Rows and not place.is_assigned else 0
            items = self._items(value, kept - getattr(value, "skipped", 0))
            later(lambda: target.__setitem__(slice(kept, None), items))
        elif type(place) is DictPlace:
            contents = {name: self.exported(item) for name, item in value.items()}
            later(lambda: target.update(contents))
        elif (new := self.exported(value)) is UNBOUND:
            return
        elif type(target) is types.CellType:
            later(lambda: setattr(target, "cell_contents", new))
        else:
            later(
                lambda: (dict.__setitem__ if type(target) is dict else object.__setattr__)(target, key, new)
            )

    def _require_apart(self, place: ArrayPlace) -> None:
        others = (other.original for other in self._objects.arrays.values() if other is not place)
        if any(
            isinstance(other, np.ndarray) and np.may_share_memory(other, place.original) for other in others
        ):
            raise NotRollable("it writes into a NumPy array, and uses another view of the same memory")

    def commit(self) -> None:
        for change in self._changes:
            change()
