"""When a buffer may be overwritten.

Note [Overwriting]. Values are immutable, so a write makes a new value. To cost no more than the elements
written, it reuses the old value's buffer whenever nothing could tell: when the old value is held only
by the variable that is about to be rebound, and the buffer only by that value. CPython's reference counts
say so exactly. Anything else that needs the old contents (a pending expression, the tape, a view, another
thread) holds a reference, and so causes a copy.
"""

from collections.abc import Callable
from typing import Any

from dualarray.core.values import Data, Tracer, Value, all_data
from dualarray.pyinternals.refcounts import SOLE, getrefcount

#: The ids of the data that a running `rewrite` has given up.
_donated: set[int] = set()


class Cell:
    """A variable that holds a value, and that `rewrite` can rebind."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


def _owns_buffer(data: Data) -> bool:
    """Whether the buffer is dense, writable, and reachable through this value alone."""
    if data.buffer is None or not data.overwritable or getrefcount(data.buffer) != SOLE:
        return False
    flags = data.buffer.flags
    if not (flags.c_contiguous or flags.f_contiguous) or not getattr(flags, "writeable", True):
        return False
    if data.buffer.base is None or data.device.backend.is_lease(data.buffer.base):
        return True
    if type(data.buffer.base) is not type(data.buffer) or getrefcount(data.buffer.base) != SOLE:
        return False
    return data.buffer.base.base is None or data.device.backend.is_lease(data.buffer.base.base)


def _collect(owner: Any, attribute: str, ids: list[int]) -> None:
    if getrefcount(getattr(owner, attribute)) == SOLE:
        value = getattr(owner, attribute)
        if isinstance(value, Tracer):
            for part in value.parts:
                _collect(value, part, ids)
        else:
            ids.append(id(value))


def is_sole_owner(holder: Cell) -> bool:
    """Whether the holder's value, which is data, has a buffer that nothing else can reach."""
    return getrefcount(holder.value) == SOLE and isinstance(holder.value, Data) and _owns_buffer(holder.value)


def rewrite(holder: Cell, change: Callable[..., Value], *args: Any) -> None:
    """Set ``holder.value = change(holder.value, *args)``, where `change` is one overwriting primitive."""
    ids: list[int] = []
    _collect(holder, "value", ids)
    try:
        _donated.update(ids)
        changed = change(holder.value, *args)
    finally:
        _donated.difference_update(ids)
    # Only now may the old value die, since another thread's new value could take its id.
    holder.value = changed


def cancel_donation(value: Value) -> None:
    """Take a value back from a running `rewrite`, in order to keep it."""
    if _donated:
        _donated.difference_update(map(id, all_data(value)))


def is_given_up(data: Data) -> bool:
    """Whether a running `rewrite` holds the only reference to the value."""
    return id(data) in _donated


def is_donated(data: Data) -> bool:
    """Whether an overwriting primitive may write into the buffer."""
    return id(data) in _donated and _owns_buffer(data)
