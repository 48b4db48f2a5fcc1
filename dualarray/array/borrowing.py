"""Lets a transform read its large ndarray arguments without copying them. See Note [Foreign memory].

The array is read-only while it is borrowed, so that a write by the function, through some other name for it,
is an error and not a wrong derivative. An array that the function visibly names, or a view of a larger
one, is not borrowed but copied. A value that outlives the call gets its own copy at the end.

NumPy can neither list nor protect the views that were made before the call. So the array is also copied if
such a view is within the function's reach, and for a view that is further away a sample of the elements must
still be the same at the end.
"""

import gc
import weakref
from collections.abc import Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from dualarray.array import foreign
from dualarray.core.cleanup import cancel_cleanup, register_cleanup
from dualarray.core.devices import CPU
from dualarray.core.settings import MIN_FUSED_ELEMENTS, settings
from dualarray.core.values import Borrowed
from dualarray.pyinternals.augmented import is_only_way_to_memory
from dualarray.pyinternals.locks import process_lock

#: The borrowers that hold each array, by id, of those that were writable.
_protected: dict[int, set["Borrower"]] = {}
_lock = process_lock()

# Both are sized to cost a few microseconds, beside the hundred or more of a call on a large array.
_MAX_SEARCHED, _SAMPLED = 48, 64


def _named_by(function: FunctionType) -> list[Any]:
    scope = function.__globals__
    named = [scope[name] for name in function.__code__.co_names if name in scope]
    for cell in function.__closure__ or ():
        try:
            named.append(cell.cell_contents)
        except ValueError:  # not assigned yet
            continue
    return named


def _held_by(obj: Any) -> Sequence[Any]:
    kind = type(obj)
    if kind is FunctionType:
        return [*_named_by(obj), *(obj.__defaults__ or ())]
    if issubclass(kind, (ModuleType, type)) or (
        kind in (dict, list, set, tuple) and len(obj) > _MAX_SEARCHED
    ):
        return ()
    return gc.get_referents(obj)


def _has_other_ways_to(function: Any, array: np.ndarray[Any, Any]) -> bool:
    """Whether the function names the array, or can get to a view of it in a few steps."""
    found = _named_by(function) if type(function) is FunctionType else [function]
    if any(each is array for each in found):
        return True
    for each in found:  # breadth first
        if issubclass(type(each), np.ndarray):
            if each is not array and each.base is not None and np.may_share_memory(array, each):
                return True
        elif len(found) < _MAX_SEARCHED:
            found += _held_by(each)
    return False


def _sample(array: np.ndarray[Any, Any]) -> bytes:
    return array.squeeze().flat[:: array.size // _SAMPLED | 1].tobytes()


def _is_worth_borrowing(array: np.ndarray[Any, Any]) -> bool:
    return array.size >= max(MIN_FUSED_ELEMENTS, settings().eager_below) and array.flags.aligned


class Borrower:
    """The ndarrays that one call of a function reads in place."""

    def __init__(self, function: object) -> None:
        self._function = function
        self._borrowed: list[tuple[np.ndarray[Any, Any], weakref.ref[Borrowed], bytes]] = []

    def borrow(self, array: np.ndarray[Any, Any]) -> Borrowed | None:
        """A value on the array's own memory, or None if the array must be copied."""
        # NumPy would refuse to make any other array writable again.
        if not _is_worth_borrowing(array) or not is_only_way_to_memory(array):
            return None
        if foreign.work_arrays or _has_other_ways_to(self._function, array):
            return None
        return self._hold(array)

    def borrow_view(self, array: np.ndarray[Any, Any]) -> Borrowed | None:
        """`borrow`, for another library's memory, which that library leaves alone during the call."""
        return self._hold(np.broadcast_to(array, array.shape)) if _is_worth_borrowing(array) else None

    def _hold(self, array: np.ndarray[Any, Any]) -> Borrowed:
        value = Borrowed(array, CPU)
        register_cleanup(self._release)
        self._borrowed.append((array, weakref.ref(value), _sample(array)))
        with _lock:
            if array.flags.writeable or id(array) in _protected:
                _protected.setdefault(id(array), set()).add(self)
                array.flags.writeable = False
        return value

    def end(self, error: BaseException | None) -> None:
        if not self._borrowed:
            return
        changed = [array for array, _, sample in self._borrowed if _sample(array) != sample]
        self._release()
        cancel_cleanup(self._release)
        if isinstance(error, ValueError) and "read-only" in str(error):
            error.add_note(
                "A large ndarray is read-only while a transform runs on it. If the function must change "
                "that array through another name, pass the transform a copy."
            )
        if changed and error is None:
            raise ValueError(
                f"an argument of shape {changed[0].shape} was changed through a view of it while a transform was "
                "reading it in place; pass the transform a copy"
            )

    def _release(self) -> None:
        """Make the arrays writable again. After an interruption it can be called a second time."""
        with _lock:
            for array, _, _ in self._borrowed:
                if (holders := _protected.get(id(array))) is not None:
                    holders.discard(self)
                    if not holders:
                        array.flags.writeable = True
                        del _protected[id(array)]
        for array, reference, _ in self._borrowed:
            if (value := reference()) is not None:
                value.buffer = CPU.backend.from_host(array)
        self._borrowed.clear()
