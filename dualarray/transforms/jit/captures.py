"""Notices when a name that led to a captured DualArray has been bound to another.

A replay reads a captured array's storage, and so sees every write to it. It would not see ``w = w - step``.
"""

import functools
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from dualarray.array.dualarray import DualArray
from dualarray.array.storage import Storage

#: ``(get, found)``: ``get()`` gave `found` when the path was recorded.
Binding = tuple[Callable[[], Any], Any]

_MOST_VISITS = 20_000


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _getters(holder: Any) -> Iterator[Callable[[], Any]]:
    if isinstance(holder, FunctionType):
        if holder.__globals__.get("__name__", "").partition(".")[0] != "dualarray":
            for name in _global_names(holder.__code__):
                yield functools.partial(holder.__globals__.get, name)
        inner = getattr(holder, "__wrapped__", None)
        yield lambda: (inner, holder.__defaults__, *(holder.__closure__ or ()))
    elif isinstance(holder, CellType):
        yield functools.partial(getattr, holder, "cell_contents")
    elif isinstance(holder, MethodType):
        yield lambda: (holder.__self__, holder.__func__)
    elif isinstance(holder, functools.partial):
        yield lambda: (holder.func, holder.args, holder.keywords)
    elif type(holder) in (dict, list) or isinstance(holder, tuple):
        for key in list(holder if type(holder) is dict else range(len(holder)))[:_MOST_VISITS]:
            yield functools.partial(operator.getitem, holder, key)
    elif not isinstance(holder, type) and type(getattr(holder, "__dict__", None)) is dict:
        for name, attribute in list(vars(holder).items()):
            if not callable(attribute) or "__file__" not in vars(holder):  # not all that a module defines
                yield functools.partial(vars(holder).get, name)


def bindings(roots: Sequence[Any], storages: Collection[Storage]) -> list[Binding]:
    """The steps that lead from the function and its static arguments to the arrays on these storages."""
    ways: dict[int, list[tuple[Binding, Any]]] = {id(roots): []}
    queue, reached = [roots], []
    for holder in queue:
        for get in _getters(holder) if len(queue) < _MOST_VISITS else ():
            try:
                found = get()
            except (LookupError, ValueError):
                continue
            if id(found) not in ways:
                queue.append(found)
                if type(found) is DualArray and found._storage in storages:
                    reached.append(found)
            ways.setdefault(id(found), []).append(((get, found), holder))
    kept, seen = [], set(map(id, reached))
    for found in reached:
        for binding, holder in ways[id(found)]:
            if isinstance(binding[0], functools.partial) and not isinstance(holder, tuple):  # it can change
                kept.append(binding)
            if id(holder) not in seen:
                seen.add(id(holder))
                reached.append(holder)
    return kept


def still_hold(kept: Sequence[Binding]) -> bool:
    try:
        return all(get() is found for get, found in kept)
    except (LookupError, ValueError):
        return False
