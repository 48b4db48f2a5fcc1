"""Arrays that follow another as a view would, where no view chain can describe the way from one to the other."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.storage import Storage
from dualarray.backends.protocol import Buffer
from dualarray.core.values import Value


class Derived(Storage):
    """A storage that holds a function of another array, which it computes again after each write to that array."""

    __slots__ = ("_derive", "_result", "_seen", "_source")

    def __init__(self, source: Any, derive: Callable[[Any], Any]) -> None:
        self._source, self._derive = source._through(source._whole()), derive
        self._seen: Value | None = None
        super().__init__(self.value)

    @property
    def value(self) -> Value:
        # While this holds the value that it saw, a write cannot reuse it. See Note [Overwriting].
        storage = self._source._storage.in_use()
        if storage.value is not self._seen or storage.sharer is not None:
            self._result = self._derive(self._source)._read()
            self._seen = None if storage.sharer is not None else storage.value
        return self._result

    @value.setter
    def value(self, value: Value) -> None:
        self._result = value

    def in_use(self) -> Storage:
        return self

    def share(self, reason: str) -> np.ndarray[Any, Any]:
        return Storage(self.value).share(reason)

    def share_for_good(self, reason: str) -> Buffer:
        return Storage(self.value).share_for_good(reason)


def following(source: Any, derive: Callable[[Any], Any]) -> Any:
    """A read-only array that is always ``derive(source)``."""
    array = source._on(Derived(source, derive), None)
    return array._through(array._whole()._replace(writable=False))
