"""The mutable things that a recording can reach, and the log of what each branch or loop body has changed."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final, TypeAlias

from dualarray.array.storage import Storage
from dualarray.loops.symbols import NotRollable


class _Token:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


#: What a variable holds before it is assigned.
UNBOUND: Final = _Token("unbound")
#: The one key of a place that holds one thing.
CONTENTS: Final = _Token("contents")


class Place:
    """Holds values under keys, in front of a real object if there is one.

    Note [Aliases]. An array that leaves a branch or goes round a loop is passed by value, into a new place. That
    place may stand for the same memory as older ones, which are its `aliases`. A write to any of them makes the
    others *stale*, and reading a stale place ends the recording.

    Attributes:
        depth: how many bodies were being recorded when it was made. It is 0 for what existed before the loop.
        original: the user's object, if it has one.
        is_copy: whether a write would not reach what it stands for: an item of a list that is kept as rows, or
            the source of a slice whose length changes.
        is_mutated: whether the program has changed it in place.
    """

    def __init__(self, depth: int, original: Any = None, fetch: Callable[[Any], Any] | None = None) -> None:
        self.depth, self.original, self._fetch = depth, original, fetch
        self._values: dict[Any, Any] = {}
        self.aliases: set[Place] = set()
        self.is_stale = self.is_copy = self.is_mutated = False

    def get(self, key: Any = CONTENTS) -> Any:
        if key not in self._values:
            self._values[key] = self._fetch(key) if self._fetch else UNBOUND
        return self._values[key]

    def set(self, key: Any, value: Any) -> None:
        self._values[key] = value

    def keys(self) -> list[Any]:
        return [key for key, value in self._values.items() if value is not UNBOUND]

    def require_fresh(self) -> None:
        if self.is_stale:
            raise NotRollable(
                "it changes an array or a list in place while another name may stand for the same one"
            )

    def link(self, others: Iterable["Place"]) -> None:
        for other in others:
            self.aliases.add(other)
            other.aliases.add(self)


class ArrayPlace(Place):
    """The storage of an array and its views.

    `tag` is the number of the array from before the loop that it is, or -1. It may be a symbol.
    """

    def __init__(self, depth: int, storage: Storage, original: Any = None) -> None:
        super().__init__(depth, original)
        self.storage = storage
        self.tag: Any = -1

    def get(self, key: Any = CONTENTS) -> Any:
        return self.storage.value

    def set(self, key: Any, value: Any) -> None:
        self.storage.value = value


class ListPlace(Place):
    """A list, whose contents are a tuple of its items, or `Rows` once a loop indexes it or makes it grow.

    Attributes:
        is_read, is_assigned: whether anything has looked at its items, or replaced one.
        wanted: the form of the items that a body puts into it.
        has_room: whether a body that is being recorded has left room for them.
    """

    is_read = is_assigned = has_room = False
    wanted: Any = None


class DictPlace(Place):
    """A dict, whose contents are a dict that is replaced and never changed."""


class Instance(Place):
    """An instance of a class of the user's, with its attributes."""

    kind: type


Location: TypeAlias = tuple[Place, Any]


class Journal:
    """For each body that is being recorded, the old value of each older location that it has changed."""

    def __init__(self) -> None:
        self._logs: list[dict[Location, Any]] = []

    @property
    def depth(self) -> int:
        return len(self._logs)

    def note(self, place: Place, key: Any, old: Any) -> None:
        """Learn that a location has been changed."""
        if place.depth < len(self._logs):
            self._logs[-1].setdefault((place, key), old)

    def write(self, place: Place, key: Any, value: Any) -> None:
        self.note(place, key, place.get(key))
        place.set(key, value)

    def mutate(self, place: Place, key: Any, value: Any) -> None:
        """Write what the program writes in place, which the place's aliases would see too."""
        place.require_fresh()
        if place.is_copy:
            raise NotRollable("it writes through a slice whose length changes, or into an item of a list")
        place.is_mutated = True
        self.write(place, key, value)
        for alias in place.aliases:
            alias.is_stale = True

    def begin(self) -> None:
        self._logs.append({})

    def changes(self) -> Iterator[Location]:
        return iter(self._logs[-1])

    def undo(self) -> dict[Location, Any]:
        """End a body, and put back what it changed. Gives the values that it left."""
        log = self._logs.pop()
        left = {(place, key): place.get(key) for place, key in log}
        for (place, key), old in log.items():
            place.set(key, old)
        return left
