"""Stands between the interpreter and the user's objects: a place for each that can change, and copies for libraries."""

import functools
import operator
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.base import ARRAY
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import redirected, snapshot
from dualarray.array.storage import Storage
from dualarray.capture.libraries import is_foundation, library_of_class
from dualarray.core.devices import Device
from dualarray.core.values import Value
from dualarray.ir.dtypes import CANONICAL
from dualarray.loops.marks import interpreted_modules
from dualarray.loops.sequences import Composite
from dualarray.loops.symbols import NotRollable
from dualarray.loops.tracing.places import (
    CONTENTS,
    UNBOUND,
    ArrayPlace,
    DictPlace,
    Instance,
    Journal,
    ListPlace,
    Place,
)
from dualarray.transforms.adoption import unadopted

NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_INERT = frozenset(
    {bool, int, float, complex, str, bytes, range, type(None), np.float64, np.int64, types.FunctionType}
)


@dataclass(frozen=True)
class Unread:
    """The items of one of the user's lists, which get their places only if they are read one by one."""

    items: Any


class Origin(NamedTuple):
    """An array whose elements from `offsets` on are those at the front of the value `moved`."""

    array: DualArray
    offsets: tuple[Any, ...]
    moved: Value


@dataclass(frozen=True, eq=False)
class Ragged:
    """`lengths` has a symbol for each axis of `array` that is not used in full, and None for the others.

    With a `selection`, the rows in use are those that it marks, and not the first ones. Only elementwise operations,
    reductions and assignments through the same mask can use such an array. One whose elements have been moved to the
    front has an `origin`.
    """

    array: DualArray
    lengths: tuple[Any, ...]
    selection: DualArray | None = None
    origin: Origin | None = None

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(
            room if length is None else length for room, length in zip(self.array.shape, self.lengths)
        )

    @property
    def size(self) -> Any:
        return functools.reduce(operator.mul, self.shape)

    @property
    def T(self) -> "Ragged":
        if self.selection is not None:
            raise NotRollable("it transposes what a changing mask has selected")
        return Ragged(self.array.T, self.lengths[::-1])


def is_selection(obj: Any) -> bool:
    return type(obj) is Ragged and obj.selection is not None


def is_users_class(kind: type) -> bool:
    """Whether the class is written in Python, outside the libraries that dualarray stands in for."""
    library = library_of_class(kind)
    return (
        library is None or not is_foundation(library) or kind.__module__ in interpreted_modules
    ) and not issubclass(kind, (type, np.ndarray, tuple))


def rebuilt(model: tuple[Any, ...], items: Any) -> tuple[Any, ...]:
    return tuple.__new__(type(model), items)


class Objects:
    """Attributes:
    outside: by id, each of the user's objects that has been met, and what stands for it.
    arrays: the place of each storage that the recording has made or shadowed.
    """

    def __init__(self, journal: Journal, device: Device) -> None:
        self.journal, self.device = journal, device
        self.outside: dict[int, tuple[Any, Any]] = {}
        self.arrays: dict[Storage, ArrayPlace] = {}
        #: For each array that stands for one from before the loop, that one.
        self.originals: dict[int, Any] = {}
        self.meets_arrays = False
        #: The arrays and containers that have been put into lists.
        self.listed: list[Place] = []

    def load(self, obj: Any) -> Any:
        """What stands for an object that existed before the loop."""
        kind = type(obj)
        if kind in _INERT or obj is UNBOUND:
            return obj
        if id(obj) not in self.outside:
            self.outside[id(obj)] = obj, (made := self._stand_for(obj, kind))
            self.originals[id(made)] = obj
        return self.outside[id(obj)][1]

    def _stand_for(self, obj: Any, kind: type) -> Any:
        if kind is DualArray:
            self.meets_arrays = True
            return obj if obj._kind != ARRAY else DualArray._on(self._shadow(obj), obj._chain)
        if issubclass(kind, np.ndarray) and type(unadopted(obj)) is np.ndarray and obj.dtype in CANONICAL:
            if (moved := redirected(obj)) is not obj:
                return self.load(moved)
            storage = Storage(snapshot(unadopted(obj), self.device))
            self.arrays[storage] = ArrayPlace(0, storage, obj)
            return DualArray._on(storage, None)
        if issubclass(kind, tuple) and (kind is tuple or hasattr(kind, "_fields")):
            return rebuilt(obj, map(self.load, obj))
        if kind is Composite:
            return Composite(obj.function, tuple(map(self.load, obj.parts)), obj.start)
        if kind is list:
            return ListPlace(0, obj, lambda key: Unread(tuple(obj)))
        if kind is dict:
            return DictPlace(0, obj, lambda key: {name: self.load(value) for name, value in obj.items()})
        if kind is types.SimpleNamespace or (
            is_users_class(kind) and unadopted(obj) is obj and not issubclass(kind, NUMBERS)
        ):
            instance = Instance(0, obj, lambda name: self.load(_own_attribute(obj, name)))
            instance.kind = kind
            return instance
        return obj

    def _shadow(self, array: DualArray) -> Storage:
        key = id(array._storage)
        if key not in self.outside:
            whole = DualArray._on(array._storage, None)
            storage = Storage(whole._read())
            self.outside[key], self.arrays[storage] = (array._storage, storage), ArrayPlace(0, storage, whole)
            self.arrays[storage].tag = len(self.arrays)
        return self.outside[key][1]

    def adopt(self, obj: Any) -> Any:
        """What stands for the result of a library's function."""
        kind = type(obj)
        if kind is DualArray:
            if obj._kind == ARRAY and self.find_place(obj) is None:
                self.arrays[obj._storage] = ArrayPlace(self.journal.depth, obj._storage)
            return obj
        if isinstance(obj, np.ndarray) and obj.dtype in CANONICAL and type(unadopted(obj)) is np.ndarray:
            return self.new_array(snapshot(unadopted(obj), self.device), ARRAY)
        if isinstance(obj, tuple) and (kind is tuple or hasattr(kind, "_fields")):
            return rebuilt(obj, map(self.adopt, obj))
        if kind is list:
            return self.new_list(map(self.adopt, obj))
        return self.new_dict({key: self.adopt(value) for key, value in obj.items()}) if kind is dict else obj

    def new_array(self, value: Value, kind: int) -> DualArray:
        return self.adopt(DualArray._of(value, kind))

    def new_list(self, items: Any) -> ListPlace:
        place = ListPlace(self.journal.depth)
        place.set(CONTENTS, tuple(items))
        return place

    def new_dict(self, items: dict[Any, Any]) -> DictPlace:
        place = DictPlace(self.journal.depth)
        place.set(CONTENTS, items)
        return place

    def find_place(self, array: DualArray) -> ArrayPlace | None:
        return self.arrays.get(getattr(array._storage, "owner", array._storage))

    def place_of(self, obj: Any) -> Place | None:
        """The place that a write through `obj` changes, if it can be changed."""
        if type(obj) is DualArray:
            return self.find_place(obj) if obj._kind == ARRAY else None
        return obj if isinstance(obj, Place) else None

    def read(self, array: DualArray) -> Value:
        if place := self.place_of(array):
            place.require_fresh()
        return array._read()

    def call(self, function: Callable[..., Any], arrays: list[DualArray]) -> Any:
        """The result of ``function()``, which may write into these arrays and no others."""
        places = {place: place.get() for array in arrays if (place := self.place_of(array))}
        for place in places:
            place.require_fresh()
        try:
            return self.adopt(function())
        finally:
            for place, old in places.items():
                if (new := place.get()) is not old:
                    if getattr(place, "storage").sharer is not None:  # noqa: B009
                        raise NotRollable("it passes an array to code that needs a NumPy array")
                    place.set(CONTENTS, old)
                    self.journal.mutate(place, CONTENTS, new)


def _own_attribute(obj: Any, name: str) -> Any:
    """An attribute in the instance's dict or slots, found without running any code of the user's."""
    slot = next((vars(kind)[name] for kind in type(obj).__mro__ if name in vars(kind)), None)
    try:
        if type(slot) is types.MemberDescriptorType:
            return slot.__get__(obj)
        return object.__getattribute__(obj, "__dict__").get(name, UNBOUND)
    except AttributeError:
        return UNBOUND
