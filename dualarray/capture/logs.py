"""Lists that a function may do no more than append to, where its bytecode cannot show that.

A list that is handed to a helper, or fetched by a key that varies, counts as read, and so its length is guarded. If a
recording finds that such a list has only grown, the next gives the function a `Log` in its place, which notices.
"""

from collections.abc import Callable, Iterable
from typing import Any, Self

#: The methods by which Python and compiled code read or change a list, apart from those that `Log` defines.
_READING = """__add__ __contains__ __eq__ __ge__ __gt__ __iter__ __le__ __len__ __lt__ __mul__ __ne__ __repr__
    __reversed__ __rmul__ copy count index"""
_CHANGING = "__delitem__ __imul__ __setitem__ clear insert pop remove reverse sort"


class Log(list[Any]):
    """A copy of a list, which keeps that list equal to itself.

    Args:
        read_all: called before anything is done that may depend on the whole of the list.
        read_last: gives the item that was at a negative index when the call began.
    """

    def __init__(
        self, target: list[Any], read_all: Callable[[], None], read_last: Callable[[int], Any]
    ) -> None:
        super().__init__(target)
        self._target, self._read_all, self._read_last = target, read_all, read_last
        #: How many items it began with, for as long as it has only been appended to.
        self._old: int | None = len(target)

    def _read(self) -> None:
        if self._old is not None:
            self._old = None
            self._read_all()

    def append(self, item: Any) -> None:
        self.extend((item,))

    def extend(self, items: Iterable[Any]) -> None:
        items = list(items)
        super().extend(items)
        self._target.extend(items)

    def __iadd__(self, items: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.extend(items)
        return self

    def __getitem__(self, index: Any) -> Any:
        if self._old is None or type(index) is not int or not -super().__len__() <= index < 0:
            self._read()
        elif (earlier := index + super().__len__() - self._old) < 0:
            return self._read_last(earlier)
        return super().__getitem__(index)

    def __bool__(self) -> bool:
        if self._old is not None and super().__len__() == self._old:
            if self._old:
                self._read_last(-1)
            else:
                self._read()
        return bool(super().__len__())

    def __radd__(self, other: Any) -> Any:
        return other + list(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (list(self),)


def _noticed(name: str, changes: bool) -> Callable[..., Any]:
    def method(self: Log, /, *args: Any, **kwargs: Any) -> Any:
        self._read()
        try:
            return getattr(list, name)(self, *args, **kwargs)
        finally:
            if changes:
                self._target[:] = list.__iter__(self)

    return method


for _name in (*_READING.split(), *_CHANGING.split()):
    setattr(Log, _name, _noticed(_name, _name in _CHANGING.split()))
