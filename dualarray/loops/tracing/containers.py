"""Lengths, items and attributes of whatever the interpreter holds."""

import collections
import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.capture.libraries import is_foundation, library_of
from dualarray.loops.sequences import Composite, item_of, length_of
from dualarray.loops.symbols import NotRollable
from dualarray.loops.tracing.flow import Flow
from dualarray.loops.tracing.frames import Bound, Method, Range, module_place
from dualarray.loops.tracing.joins import IGNORED, Conflict, Maybe, Rows
from dualarray.loops.tracing.objects import Ragged, Unread, is_selection
from dualarray.loops.tracing.places import CONTENTS, UNBOUND, DictPlace, Instance, ListPlace, Place
from dualarray.loops.tracing.ragged import RaggedArrays
from dualarray.loops.tracing.scalars import Numbers, is_integer, is_scalar
from dualarray.loops.tracing.subscripts import Subscripts, is_symbolic, key_items
from dualarray.transforms.adoption import unadopted

#: The longest sequence whose items are handled one by one.
MAX_UNROLLED_ITEMS = 256
_ARRAY_ATTRIBUTES = frozenset(
    {"shape", "ndim", "size", "dtype", "T", "mT", "real", "imag", "itemsize", "device"}
)


class Containers:
    """`call` interprets a call, as a property or a ``__getitem__`` needs."""

    def __init__(self, flow: Flow, growth: int, call: Callable[..., Any]) -> None:
        self._flow, self._objects, self._lists, self._call = flow, flow.objects, flow.lists, call
        self.numbers = Numbers(flow)
        self._subscripts = Subscripts(flow, self.numbers)
        self.ragged = RaggedArrays(flow, self.numbers, self._subscripts, growth)

    def bound_value(self, value: Any, name: str) -> Any:
        """What a variable or an attribute holds, now that it is read."""
        if type(value) is Maybe:
            self._flow.require(self.numbers.truth(value.is_bound))
            value = value.value
        if type(value) is Conflict:
            raise NotRollable(value.reason)
        if value is UNBOUND or value is IGNORED:
            raise NotRollable(f"it reads {name} before that is assigned")
        return value

    def special(self, obj: Any, name: str) -> Any:
        """A special method of an instance, bound, or None."""
        found = self.class_attribute(obj.kind, name) if type(obj) is Instance else UNBOUND
        return Bound(found, (obj,)) if type(found) is types.FunctionType else None

    def length(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is Composite:
            return length_of(obj, self.length, lambda lengths: self.extreme(operator.lt, lengths))
        if kind is Range:
            span = obj.stop - obj.start if obj.step > 0 else obj.start - obj.stop
            count = span if abs(obj.step) == 1 else (span + (abs(obj.step) - 1)) // abs(obj.step)
            fixed = self.numbers.constant_difference(obj.stop, obj.start)
            return self.extreme(operator.gt, [count, 0]) if fixed is None else len(range(0, fixed, obj.step))
        if kind is ListPlace:
            return self._lists.length(obj)
        if method := self.special(obj, "__len__"):
            return self._call(method, (), {})
        return obj.shape[0] if kind is Ragged else len(obj.get() if kind is DictPlace else _sized(obj))

    def extreme(self, beats: Callable[[Any, Any], Any], items: Sequence[Any]) -> Any:
        """Python's `min` or `max` of numbers, which keeps the first of equal ones."""
        best, *others = items
        self._flow.chooses |= any(type(item) is DualArray and not is_integer(item) for item in items)
        for item in others:
            best = self.numbers.select(self.numbers.truth(beats(item, best)), item, best)
        return best

    def item_at(self, source: Any, index: Any) -> Any:
        """The item of a sequence in the iteration with this number."""
        return item_of(source, index, self.get_item)

    def items(self, obj: Any) -> list[Any]:
        """All the items of a sequence whose length is known."""
        if type(obj) is DictPlace:
            return list(obj.get())
        if type(obj) is Instance:
            raise NotRollable(f"it iterates over a {obj.kind.__name__}")
        count = self.numbers.known(self.length(obj))
        if type(count) is not int:
            raise NotRollable("it needs all the items of a sequence whose length changes")
        if count > MAX_UNROLLED_ITEMS:
            raise NotRollable(f"it handles the {count} items of a sequence one by one")
        return [self.item_at(obj, index) for index in range(count)]

    def _key(self, key: Any) -> Any:
        if type(key) is tuple:
            return tuple(map(self._key, key))
        if type(key) is ListPlace:
            return self._objects.adopt(
                np.stack(items)
                if DualArray in map(type, items := self.items(key))
                else np.array(items, int if not items else None)
            )
        return self._subscripts.known_key(key)

    def _is_ragged(self, items: Sequence[Any]) -> bool:
        return any(
            type(x) is slice and is_symbolic(x) and self._subscripts.fixed_length(x) is None for x in items
        )

    def _matches(self, table: DictPlace, key: DualArray) -> list[Any]:
        """For each entry of a small dict from integers to numbers, whether it has this key. One of them must."""
        entries = table.get()
        is_simple = set(map(type, entries)) == {int} and all(map(is_scalar, entries.values()))
        if not (is_simple and is_integer(key) and len(entries) <= MAX_UNROLLED_ITEMS):
            raise NotRollable("the key of a dict changes between iterations")
        tests = [key == each for each in entries]
        self._flow.require(self.numbers.truth(functools.reduce(operator.or_, tests)))
        return list(map(self.numbers.truth, tests))

    def get_item(self, obj: Any, key: Any) -> Any:
        kind = type(obj)
        if method := self.special(obj, "__getitem__"):
            return self._call(method, (key,), {})
        key = self._key(key)
        if kind is DualArray or kind is Ragged:
            array = obj.array if kind is Ragged else obj
            self._flow.count(None, 1)
            return self._objects.call(lambda: self._array_item(obj, key), [array, *_arrays_in(key)])
        if kind is DictPlace and type(key) is DualArray:
            (_, found), *others = zip(self._matches(obj, key), obj.get().values())
            for test, value in others:
                found = self.numbers.select(test, value, found)
            return found
        if kind is DictPlace:
            return obj.get()[_hashable(key)]
        if kind is Range or (kind is range and type(key) is DualArray):
            return (
                self.numbers.operate(
                    operator.add,
                    obj.start,
                    key if obj.step == 1 else self.numbers.operate(operator.mul, key, obj.step),
                )
                if type(key) is DualArray or type(obj.start) is DualArray
                else obj.start + key * obj.step
            )
        contents = self._lists.contents(obj) if kind is ListPlace else obj
        if type(contents) is Rows and type(key) is slice:
            return self._rows_slice(contents, key)
        if type(key) is DualArray or type(contents) is Rows:
            if not is_integer(key) or not isinstance(contents, (tuple, Unread, Rows)):
                raise NotRollable(
                    f"it indexes a {kind.__name__} with a value that changes between iterations"
                )
            return self._lists.get(contents, key)
        if is_symbolic(key):
            raise NotRollable("it slices a list at bounds that change between iterations")
        found = (contents.items if type(contents) is Unread else _sized(contents))[key]
        if type(contents) is Unread and type(key) is slice:
            return self._objects.new_list(map(self._objects.load, found))
        if kind is ListPlace and type(key) is slice:
            return self._objects.new_list(found)
        return found if isinstance(contents, tuple) else self._objects.load(found)

    def _rows_slice(self, rows: Rows, key: slice) -> Any:
        if type(rows.length) is not int or is_symbolic(key):
            raise NotRollable("it slices a list whose length changes")
        columns = tuple(DualArray._of(column)[: rows.length][key]._read() for column in rows.columns)
        place = self._objects.new_list(())
        place.set(CONTENTS, Rows(rows.item, 0, columns[0].shape[0], columns))
        return place

    def _array_item(self, obj: Any, key: Any) -> Any:
        if type(key) is Ragged and type(obj) is DualArray:
            return self.ragged.take(obj, key)
        if self.ragged.is_changing_mask(obj, key):
            return self.ragged.select(obj, key)
        items = key_items(obj.array if type(obj) is Ragged else obj, key)
        if type(obj) is Ragged or (items and self._is_ragged(items)):
            return self.ragged.get(obj, key)
        if items and any(map(is_symbolic, items)):
            return self._subscripts.element_or_view(obj, key, items)
        return obj[_plain_key(key)]

    def set_item(
        self, obj: Any, key: Any, value: Any, exported: Callable[[Any, list[DualArray]], Any]
    ) -> None:
        kind, journal = type(obj), self._flow.journal
        if method := self.special(obj, "__setitem__"):
            self._call(method, (key, value), {})
            return
        key = self._key(key)
        if kind is DualArray or kind is Ragged:
            arrays = [obj.array if kind is Ragged else obj, *_arrays_in(key)]
            self._flow.count(None, 2)
            new = value if type(value) is Ragged else exported(value, arrays)
            self._objects.call(lambda: self._assign(obj, key, new), arrays + _arrays_in(value))
        elif kind is DictPlace and type(key) is DualArray and is_scalar(value):
            entries = zip(self._matches(obj, key), obj.get().items())
            journal.mutate(
                obj, CONTENTS, {at: self.numbers.select(test, value, old) for test, (at, old) in entries}
            )
        elif kind is DictPlace:
            journal.mutate(obj, CONTENTS, {**obj.get(), _hashable(key): value})
        elif kind is not ListPlace:
            raise NotRollable(f"it assigns to an item of a {kind.__name__}")
        elif (
            type(key) is DualArray
            or type(self._lists.contents(obj)) is Rows
            or self.length(obj) > MAX_UNROLLED_ITEMS
        ):
            if not is_integer(key):
                raise NotRollable("it assigns to a slice of a long list")
            self._lists.set(obj, key, value)
        else:
            items = self.items(obj)
            items[key] = self.items(value) if type(key) is slice else value
            journal.mutate(obj, CONTENTS, tuple(items))

    def _assign(self, obj: Any, key: Any, value: Any) -> None:
        items = key_items(obj.array if type(obj) is Ragged else obj, key)
        if is_selection(value) and self.ragged.is_changing_mask(obj, key):
            self.ragged.set_selected(obj, key, value)
        elif Ragged in (type(obj), type(value)) or (items and self._is_ragged(items)):
            self.ragged.set(obj, key, value)
        elif items and any(map(is_symbolic, items)):
            self._subscripts.moved_view(obj, items)[...] = value
        else:
            obj[_plain_key(key)] = value

    def class_attribute(self, kind: type, name: str, after: type | None = None) -> Any:
        order = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
        return next((self._objects.load(vars(base)[name]) for base in order if name in vars(base)), UNBOUND)

    def bind(self, found: Any, obj: Any, kind: type) -> Any:
        """What an attribute of a class gives when it is read from an instance."""
        if type(found) is property:
            return self._call(found.fget, (obj,), {})
        if type(found) in (staticmethod, classmethod):
            return found.__func__ if type(found) is staticmethod else Bound(found.__func__, (kind,))
        if type(found) is types.FunctionType:
            return Bound(found, (obj,))
        if hasattr(type(found), "__get__") and not isinstance(found, Place) and type(found) is not DualArray:
            raise NotRollable(f"it reads an attribute that is a {type(found).__name__}")
        return found

    def get_attribute(self, obj: Any, name: str) -> Any:
        kind = type(obj)
        if kind is Instance:
            obj.require_fresh()
            found = self.class_attribute(obj.kind, name)
            if type(self.class_attribute(obj.kind, "__getattribute__")) is types.FunctionType:
                raise NotRollable(f"{obj.kind.__name__} has a __getattribute__")
            if type(found) is not property and obj.get(name) is not UNBOUND:
                return self.bound_value(obj.get(name), name)
            return (
                obj.kind if name == "__class__" else self.bind(self.bound_value(found, name), obj, obj.kind)
            )
        if kind is DualArray and name in _ARRAY_ATTRIBUTES:
            return self._objects.call(lambda: getattr(obj, name), [obj])
        if kind is Ragged and name in ("shape", "size", "T"):
            return getattr(obj, name)
        if kind is Ragged and name in ("ndim", "dtype"):
            return getattr(obj.array, name)
        if kind is Ragged and not callable(getattr(np.ndarray, name)):
            raise NotRollable(f"it reads the attribute {name} of a slice whose length changes")
        if kind in (DualArray, Ragged, ListPlace, DictPlace):
            return Method(obj, name)
        if isinstance(obj, tuple):
            found = self.class_attribute(kind, name)
            return (
                self.bind(found, obj, kind)
                if type(found) in (property, types.FunctionType)
                else getattr(obj, name)
            )
        if kind is types.ModuleType and not is_foundation(library_of(vars(obj)) or "") and name in vars(obj):
            return self.bound_value(module_place(self._objects, vars(obj)).get(name), name)
        if kind.__module__.startswith("dualarray.loops") or kind is collections.deque:
            raise NotRollable(f"it reads the attribute {name} of a {kind.__name__}")
        return self._objects.load(getattr(obj, name))

    def set_attribute(self, obj: Any, name: str, value: Any) -> None:
        if (
            type(obj) is not Instance
            or type(self.class_attribute(obj.kind, "__setattr__")) is types.FunctionType
        ):
            raise NotRollable(
                f"it assigns to the attribute {name} of a {getattr(obj, 'kind', type(unadopted(obj))).__name__}"
            )
        found = self.class_attribute(obj.kind, name)
        if type(found) is property:
            self._call(found.fset, (obj, value), {})
        elif hasattr(type(found), "__set__") and type(found) is not types.MemberDescriptorType:
            raise NotRollable(f"it assigns to an attribute that is a {type(found).__name__}")
        else:
            self._flow.journal.mutate(obj, name, value)


def _sized(obj: Any) -> Any:
    """An object that cannot change, or that only hands out arrays as ``np.r_`` does."""
    if not isinstance(obj, (DualArray, tuple, range, str, bytes, frozenset)) and not type(
        unadopted(obj)
    ).__module__.startswith(("numpy", "dualarray.interop")):
        raise NotRollable(f"it takes the items of a {type(obj).__name__}")
    return obj


def _hashable(key: Any) -> Any:
    if _arrays_in(key):
        raise NotRollable("the key of a dict changes between iterations")
    return key


def _arrays_in(obj: Any) -> list[DualArray]:
    parts = obj if type(obj) is tuple else (obj,)
    return [
        part.array if type(part) is Ragged else part for part in parts if type(part) in (DualArray, Ragged)
    ]


def _plain_key(key: Any) -> Any:
    if any(
        type(item) is Ragged or (type(item) is slice and is_symbolic(item))
        for item in (key if type(key) is tuple else (key,))
    ):
        raise NotRollable("it indexes with both an array and a slice that changes")
    return key
