"""Lets a transform read its large ndarray arguments without copying them. See Note [Foreign memory].

The array is read-only while it is lent, so that a write by the function, through some other name for it,
is an error and not a wrong derivative. An array that the function visibly names, or a view of a larger
one, is not lent but copied. A value that outlives the loan gets its own copy when the loan ends.
"""

import weakref
from collections import Counter
from sys import getrefcount
from typing import Any

import numpy as np

from dualarray.backends.locks import process_lock
from dualarray.core.devices import CPU
from dualarray.core.settings import SMALL, settings
from dualarray.core.values import Borrowed

#: How many loans hold each array, by id, of those that were writable.
_protected: Counter[int] = Counter()
_lock = process_lock()


def _is_whole(array: np.ndarray[Any, Any]) -> bool:
    """Whether the array is its memory's owner, or the only way to a writable owner.

    NumPy would refuse to make any other array writable again, such as a result on pooled memory.
    """
    if array.base is None:
        return True
    return (
        type(array.base) is np.ndarray
        and array.base.base is None
        and array.base.flags.writeable
        and getrefcount(array.base) == 2
    )


def _arrays_named_by(function: Any) -> list[np.ndarray[Any, Any]]:
    code = getattr(function, "__code__", None)
    if code is None:
        return []
    named = [function.__globals__.get(name) for name in code.co_names]
    for cell in function.__closure__ or ():
        try:
            named.append(cell.cell_contents)
        except ValueError:  # not assigned yet
            continue
    return [each for each in named if isinstance(each, np.ndarray)]


class Loan:
    def __init__(self, function: object) -> None:
        self._function = function
        self._lent: list[tuple[np.ndarray[Any, Any], weakref.ref[Borrowed], bool]] = []

    def borrow(self, array: np.ndarray[Any, Any]) -> Borrowed | None:
        """None if the array must be copied."""
        if array.size < max(SMALL, settings().eager_below) or not array.flags.aligned or not _is_whole(array):
            return None
        if any(np.may_share_memory(array, named) for named in _arrays_named_by(self._function)):
            return None
        value = Borrowed(array, CPU)
        with _lock:
            protect = array.flags.writeable or id(array) in _protected
            self._lent.append((array, weakref.ref(value), protect))
            if protect:
                _protected[id(array)] += 1
                array.flags.writeable = False
        return value

    def end(self, error: BaseException | None) -> None:
        if self._lent and isinstance(error, ValueError) and "read-only" in str(error):
            error.add_note(
                "A large ndarray is read-only while a transform runs on it. If the function must change "
                "that array through another name, pass the transform a copy."
            )
        with _lock:
            for array, _, protected in self._lent:
                if protected:
                    _protected[id(array)] -= 1
                    if not _protected[id(array)]:
                        del _protected[id(array)]
                        array.flags.writeable = True
        for array, reference, _ in self._lent:
            if (value := reference()) is not None:
                value.buffer = CPU.backend.from_host(array)
        self._lent.clear()
