"""Functions to call just before the next write into a storage, or into the memory of a captured ndarray."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

#: By the id of what is watched. While it is empty, it costs a write nothing.
watchers: dict[int, list[Callable[[], object]]] = {}


def _owner(target: Any) -> Any:
    while isinstance(target, np.ndarray) and isinstance(target.base, np.ndarray):
        target = target.base
    return target


def watch(target: Any, watcher: Callable[[], object], keeper: Any) -> None:
    """Call `watcher` once before `target` is written to, if both that and `keeper` are still alive."""
    owner = _owner(target)
    key, ends = id(owner), list[Any]()

    def withdraw() -> None:
        for end in ends:
            end.detach()
        if watcher in (waiting := watchers.get(key, [])):
            waiting.remove(watcher)
        if not waiting:
            watchers.pop(key, None)

    watchers.setdefault(key, []).append(watcher)
    ends += [weakref.finalize(each, withdraw) for each in (owner, keeper)]


def before_write(target: Any) -> None:
    for watcher in watchers.pop(id(_owner(target)), ()):
        watcher()
