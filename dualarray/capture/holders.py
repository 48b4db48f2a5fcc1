"""The places that hold a function's state: dicts, classes, slots, cells and lists.

A holder copies its contents when it is first reached, and so can tell afterwards what the call changed. It reads
and writes without running any method of the user's, and gives the source of a replay that does the same.
"""

import functools
import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from types import MemberDescriptorType
from typing import Any, Final, NamedTuple

from dualarray.capture.source import Source

#: What a holder has for a key that it lacks.
MISSING: Final = object()
#: The key of a change to all of a holder, or to the end of a list.
WHOLE: Final = object()


class Change(NamedTuple):
    """A write by the function.

    Attributes:
        statement: repeats it, with ``{}`` in place of the source of `value`.
        rewrite: puts another object where the function left `value`.
    """

    holder: "Holder"
    key: Any
    value: Any
    statement: str
    rewrite: Callable[[Any], None]


class Holder:
    """Objects under keys.

    Attributes:
        name: the variable for the holder in a replay.
        route: the way to it, as the user would write it.
        before: the contents when it was reached.
        reached: for each key that the function may have read, what is known of its object.
        absent: the keys that it may have looked for in vain.
        stored: the keys that it may have written, each with the first turn in which it could.
        replaced: the objects that have been put in for the length of the call.
        is_whole: whether the function may have seen all of the keys, and their order.
        is_used: whether the function has loaded the container itself.
    """

    def __init__(self, source: Source, target: Any, name: str, route: str) -> None:
        self.source, self.target, self.name, self.route = source, target, name, route
        self.before = self.contents()
        self.reached: dict[Any, Any] = {}
        self.absent: set[Any] = set()
        self.stored: dict[Any, int] = {}
        self.replaced: dict[Any, Any] = {}
        self.is_whole = self.is_used = False

    def contents(self) -> dict[Any, Any]:
        raise NotImplementedError

    def get(self, key: Any) -> Any:
        return self.contents().get(key, MISSING)

    def put(self, key: Any, value: Any) -> None:
        self._setter(key)(self.target, key, value)

    def remove(self, key: Any) -> None:
        self._remover(key)(self.target, key)

    def _setter(self, key: Any) -> Callable[[Any, Any, Any], None]:
        raise NotImplementedError

    def _remover(self, key: Any) -> Callable[[Any, Any], None]:
        raise NotImplementedError

    def load_source(self, key: Any) -> str:
        raise NotImplementedError

    def store_source(self, key: Any) -> str:
        return self.source.call(self._setter(key), self.name, self.source.constant(key), "{}")

    def absence_source(self) -> str:
        """The condition that the `absent` keys still are."""
        raise NotImplementedError

    def route_to(self, key: Any) -> str:
        return f"{self.route}.{key}".lstrip(".")

    def replace(self, key: Any, replacement: Any) -> None:
        self.replaced[key] = replacement
        self.put(key, replacement)

    def withdraw_replacements(self) -> None:
        for key, replacement in self.replaced.items():
            if self.get(key) is replacement:
                self.put(key, self.before[key])

    def changes(self, is_same: Callable[[Any, Any], bool]) -> Iterator[Change]:
        """Call it while the replacements are in place."""
        now = self.contents()
        for key in self.before.keys() - now.keys():
            statement = self.source.call(self._remover(key), self.name, self.source.constant(key))
            yield Change(self, key, None, statement, lambda _: None)
        for key, value in now.items():
            earlier = self.replaced[key] if key in self.replaced else self.before.get(key, MISSING)
            if value is not earlier and (key in self.replaced or not is_same(value, earlier)):
                yield Change(self, key, value, self.store_source(key), functools.partial(self.put, key))

    def undo(self, key: Any, original: Callable[[Any], Any]) -> None:
        if key in self.before:
            self.put(key, original(self.before[key]))
        else:
            self.remove(key)


class Mapping(Holder):
    """A dict of any class, which may be the globals of a module or the attributes of an instance."""

    def __init__(self, source: Source, target: Any, name: str, route: str) -> None:
        self._base: Any = OrderedDict if issubclass(type(target), OrderedDict) else dict
        #: Whether it holds attributes or globals, and whether these are a module's.
        self.has_names = self.is_module = False
        super().__init__(source, target, name, route)

    def contents(self) -> dict[Any, Any]:
        return self.target.copy() if type(self.target) is dict else dict(self._base.items(self.target))

    def get(self, key: Any) -> Any:
        return dict.get(self.target, key, MISSING)

    def _setter(self, key: Any) -> Any:
        return self._base.__setitem__

    def _remover(self, key: Any) -> Any:
        return self._base.__delitem__

    def load_source(self, key: Any) -> str:
        if type(self.target) is dict:
            return f"{self.name}[{self.source.constant(key)}]"
        return self.source.call(dict.get, self.name, *map(self.source.constant, (key, MISSING)))

    def store_source(self, key: Any) -> str:
        return f"{self.load_source(key)} = {{}}" if type(self.target) is dict else super().store_source(key)

    def keys_source(self) -> str:
        return self.name if type(self.target) is dict else self.source.call(self._base.keys, self.name)

    def absence_source(self) -> str:
        absent = self.source.constant(frozenset(self.absent))
        if len(self.before) <= len(self.absent):
            return f"{absent}.isdisjoint({self.keys_source()})"
        return f"{self.source.call(dict.keys, self.name)}.isdisjoint({absent})"

    def route_to(self, key: Any) -> str:
        if self.has_names:
            return super().route_to(key)
        return f"{self.route}[{repr(key) if type(key) in (int, str) else type(key).__name__}]"

    def changes(self, is_same: Callable[[Any, Any], bool]) -> Iterator[Change]:
        now = self.contents()
        kept = [key for key in self.before if key in now]
        has_new_objects = any(type(key) not in (int, str) for key in now if key not in self.before)
        if not self.is_whole or (list(now)[: len(kept)] == kept and not has_new_objects):
            yield from super().changes(is_same)
        else:
            refill = functools.partial(_refill_mapping, self._base)
            statement = self.source.call(refill, self.name, "{}")
            yield Change(self, WHOLE, list(now.items()), statement, functools.partial(refill, self.target))

    def undo(self, key: Any, original: Callable[[Any], Any]) -> None:
        if key is WHOLE or (self.is_whole and not self.has_names):
            _refill_mapping(self._base, self.target, [(k, original(v)) for k, v in self.before.items()])
        else:
            super().undo(key, original)


def _refill_mapping(base: Any, target: Any, items: list[tuple[Any, Any]]) -> None:
    base.clear(target)
    for key, value in items:
        base.__setitem__(target, key, value)


class ClassNamespace(Holder):
    def contents(self) -> dict[Any, Any]:
        return dict(vars(self.target))

    def _setter(self, key: Any) -> Any:
        return type.__setattr__

    def _remover(self, key: Any) -> Any:
        return type.__delattr__

    def load_source(self, key: Any) -> str:
        return f"{self.source.constant(vars(self.target))}[{self.source.constant(key)}]"

    def absence_source(self) -> str:
        keys, absent = map(self.source.constant, (vars(self.target).keys(), frozenset(self.absent)))
        return f"{keys}.isdisjoint({absent})"


def slot_names(kind: type) -> list[str]:
    members = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [name for each in members for name, member in each.items() if type(member) is MemberDescriptorType]


def slot_value(target: Any, name: str) -> Any:
    try:
        return object.__getattribute__(target, name)
    except (AttributeError, ValueError):  # the second is an empty cell's
        return MISSING


def attributes_of(instance: Any) -> dict[str, Any]:
    """What an instance has in its ``__dict__`` and its slots."""
    slots = {name: slot_value(instance, name) for name in slot_names(type(instance))}
    named = object.__getattribute__(instance, "__dict__") if type(instance).__dictoffset__ else {}
    return {**named, **{name: value for name, value in slots.items() if value is not MISSING}}


class Slots(Holder):
    """The ``__slots__`` of an instance."""

    def names(self) -> list[str]:
        return slot_names(type(self.target))

    def contents(self) -> dict[Any, Any]:
        values = {name: slot_value(self.target, name) for name in self.names()}
        return {name: value for name, value in values.items() if value is not MISSING}

    def _setter(self, key: Any) -> Any:
        return object.__setattr__

    def _remover(self, key: Any) -> Any:
        return object.__delattr__

    def load_source(self, key: Any) -> str:
        return self.source.call(object.__getattribute__, self.name, self.source.constant(key))

    def absence_source(self) -> str:
        source = self.source
        values = (
            source.call(slot_value, self.name, source.constant(k)) for k in self.absent & {*self.names()}
        )
        return " and ".join(f"{value} is {source.constant(MISSING)}" for value in values) or "True"


class Cell(Slots):
    """A variable of a closure."""

    KEY = "cell_contents"

    def names(self) -> list[str]:
        return [self.KEY]

    def load_source(self, key: Any) -> str:
        return f"{self.name}.cell_contents"

    def store_source(self, key: Any) -> str:
        return f"{self.name}.cell_contents = {{}}"

    def route_to(self, key: Any) -> str:
        return self.route


class Defaults(Slots):
    """The default arguments of a function."""

    def names(self) -> list[str]:
        return ["__defaults__", "__kwdefaults__"]

    def load_source(self, key: Any) -> str:
        return f"{self.name}.{key}"


class PartialArguments(Defaults):
    """The function and the arguments of a ``functools.partial``."""

    def names(self) -> list[str]:
        return ["func", "args", "keywords"]

    def _setter(self, key: Any) -> Any:
        return _set_in_partial


def _set_in_partial(target: Any, name: str, value: Any) -> None:
    parts = {"func": target.func, "args": target.args, "keywords": target.keywords, name: value}
    target.__setstate__((*parts.values(), vars(target)))


class Items(Holder):
    """A list or a deque. Unless it `is_whole`, the function has only appended to it."""

    def __init__(self, source: Source, target: Any, name: str, route: str) -> None:
        self._base: Any = deque if issubclass(type(target), deque) else list
        super().__init__(source, target, name, route)

    def contents(self) -> dict[Any, Any]:
        return dict(enumerate(self._base.__iter__(self.target)))

    def get(self, key: Any) -> Any:
        return self._base.__getitem__(self.target, key) if key < self._base.__len__(self.target) else MISSING

    def _setter(self, key: Any) -> Any:
        return self._base.__setitem__

    def items_source(self) -> str:
        if type(self.target) is self._base:
            return self.name
        return f"[*{self.source.call(self._base.__iter__, self.name)}]"

    def load_source(self, key: Any) -> str:
        if type(self.target) is self._base:
            return f"{self.name}[{key:d}]"
        return self.source.call(self._base.__getitem__, self.name, f"{key:d}")

    def route_to(self, key: Any) -> str:
        return f"{self.route}[{key}]"

    def appended(self) -> list[Any] | None:
        """The new items, if the earlier ones are surely still in front of them."""
        now, before = list(self.contents().values()), list(self.before.values())
        kept = len(before)
        if self._base is deque and len(now) == self.target.maxlen:  # it may have dropped some at the front
            ends = [n for n, item in enumerate(now) if before and item is before[-1]]
            kept = ends[0] + 1 if len(ends) == 1 else 0
            if 2 * kept < len(now) or not all(map(operator.is_, now[:kept], before[-kept:])):
                return None
        return now[kept:] if len(now) >= kept else None

    def changes(self, is_same: Callable[[Any, Any], bool]) -> Iterator[Change]:
        now = list(self.contents().values())
        if not self.is_whole and (added := self.appended()) is not None:
            if added:
                start = len(now) - len(added)
                yield Change(
                    self, WHOLE, added, f"{self.name}.extend({{}})", lambda new: self._put_from(start, new)
                )
        elif self.is_whole and len(now) == len(self.before):
            yield from super().changes(is_same)
        else:
            refill = functools.partial(_refill_items, self._base)
            statement = self.source.call(refill, self.name, "{}")
            yield Change(self, WHOLE, now, statement, functools.partial(refill, self.target))

    def _put_from(self, start: int, items: list[Any]) -> None:
        for position, item in enumerate(items, start):
            self.put(position, item)

    def undo(self, key: Any, original: Callable[[Any], Any]) -> None:
        if key is WHOLE:
            _refill_items(self._base, self.target, list(map(original, self.before.values())))
        else:
            super().undo(key, original)


def _refill_items(base: Any, target: Any, items: list[Any]) -> None:
    base.clear(target)
    base.extend(target, items)
