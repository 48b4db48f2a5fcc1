"""Lists, tuples and dicts of arguments or results."""

from collections.abc import Callable
from typing import Any

from dualarray.array.operands import NUMBERS


def rebuilt(like: Any, items: list[Any]) -> Any:
    """A list, tuple or named tuple, whichever `like` is."""
    if hasattr(like, "_make"):
        return like._make(items)
    return items if isinstance(like, list) else tuple(items)


def mapped(change: Callable[[Any], Any], obj: Any) -> Any:
    """Apply `change` to all but the containers and their numbers. A container in which nothing changes stays."""
    if type(obj) is not dict and not isinstance(obj, (list, tuple)):
        return change(obj)
    items = obj.values() if type(obj) is dict else obj
    if set(map(type, items)).issubset(NUMBERS):
        return obj
    changed = [mapped(change, item) for item in items]
    if all(new is old for new, old in zip(changed, items)):
        return obj
    return dict(zip(obj, changed)) if type(obj) is dict else rebuilt(obj, changed)
