"""Integer indices and slices that `jit` leaves open, so that ``data[i]`` and ``data[i : i + n]`` replay for any ``i``.

Such a key becomes one of index arrays, which gives a copy where NumPy gives a view. That shows only if the copy or
its source is written to afterwards. So each such copy is noted, and `jit` undoes a recording in which that happened.
"""

import enum
from typing import Any, NamedTuple, TypeVar

from dualarray.array.base import ArrayBase
from dualarray.array.conversions import is_being_recorded
from dualarray.array.indexing import subscript
from dualarray.array.storage import Storage
from dualarray.core.values import Value, live_value
from dualarray.ops.indexed import iota

A = TypeVar("A", bound=ArrayBase)


class Openness(enum.IntEnum):
    """Which of the indices that a trace computes may differ in a replay. The others are guarded."""

    ARRAYS = 0
    #: Also the integers of writes, and of reads of one element.
    ELEMENTS = 1
    #: Also the integers and slices that give views.
    VIEWS = 2


class Unwritten(NamedTuple):
    """A storage that must keep its value for a copy to pass for a view."""

    storage: Storage
    value: Value

    def holds(self) -> bool:
        return self.storage.value is self.value


def _open_trace(index: Any) -> Any:
    """The trace that computes an integer, if it leaves such indices open."""
    if not isinstance(index, ArrayBase) or not index._kind or index.dtype.kind not in "iu":
        return None
    value: Any = live_value(index._read())
    is_open = is_being_recorded(value) and value.trace.openness and not value.trace.has_guarded(value)
    return value.trace if is_open else None


def _trace_of(item: Any) -> Any:
    if type(item) is slice:
        return item.step is None and _open_trace(item.stop) and _open_trace(item.start)
    return _open_trace(item)


def is_open_index(item: Any) -> bool:
    return bool(_trace_of(item))


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or type(item) is slice


def _opened(array: ArrayBase, items: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The items with values for their open indices. None if a slice among them cannot be an index array."""
    slices = [n for n, item in enumerate(items) if type(item) is slice and _trace_of(item)]
    if not slices:
        return tuple(live_value(item._read()) if _open_trace(item) else item for item in items)
    axis = slices[0]
    if (
        len(slices) > 1
        or not all(map(_is_basic, items))
        or not all(type(item) is slice for item in items[:axis])
    ):
        return None
    start, stop = items[axis].start, items[axis].stop
    if axis >= array.ndim or not (start >= 0) & (start < stop) & (stop <= array.shape[axis]):
        return None
    indices = start + start._of(iota(int(stop - start), array.device))
    return (*items[:axis], indices, *items[axis + 1 :])


def key_for_writing(array: ArrayBase, key: Any) -> Any:
    items = key if type(key) is tuple else (key,)
    return (_opened(array, items) or key) if any(map(_trace_of, items)) else key


def traced_subscript(array: A, key: Any) -> A:
    """``array[key]``, while `jit` records."""
    items = key if type(key) is tuple else (key,)
    trace = next(filter(None, map(_trace_of, items)), None)
    if trace is None:
        return subscript(array, key)
    is_element = len(items) == array.ndim and not any(map(_is_basic, items))
    is_copy = is_element or any(getattr(item, "shape", ()) or type(item) is list for item in items)
    opened = _opened(array, items) if is_copy or trace.openness is Openness.VIEWS else None
    if opened is None:
        return subscript(array, key)
    part = subscript(array, opened)
    if not is_copy:
        storages = (array._storage.in_use(), part._storage)
        trace.copied_views += [Unwritten(storage, storage.value) for storage in storages]
    return part
