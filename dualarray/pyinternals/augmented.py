"""Tells whether the target of ``y += x`` is the only way to an ndarray, so that another array can replace it.

The reference count is compared with that of a known sole reference. From Python 3.14 the count leaves out
the references that frames borrow from local variables, so the local variables on the stack are searched too.
"""

import functools
import sys
from types import FrameType
from typing import Any

import numpy as np

from dualarray.pyinternals import self_test
from dualarray.pyinternals.operators import running_operator
from dualarray.pyinternals.refcounts import SOLE, counts_are_exact, getrefcount

_AUGMENTED = ("+=", "-=", "*=", "/=", "**=", "%=")


def count_references(inputs: tuple[Any, ...]) -> int:
    """The reference count of a ufunc's first operand. Call it straight from ``__array_ufunc__``."""
    return getrefcount(inputs[0])


class _Counter:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        return count_references(inputs)


class _Judge:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        count = count_references(inputs)
        return _is_sole(inputs[0], count, sys._getframe(1))


def _add(target: Any, probe: Any) -> Any:
    target += probe
    return target


def _probe(probe: Any) -> tuple[Any, Any, Any]:
    """The probe's answers for a local variable, an item of a list, and a parameter that its caller holds too."""
    local: Any = np.zeros(1)
    items, held = [np.zeros(1)], np.zeros(1)
    local += probe
    items[0] += probe
    return local, items[0], _add(held, probe)


_counts = functools.cache(lambda: _probe(_Counter()))


def _variables(frame: FrameType, target: Any) -> int:
    """The number of the frame's local variables that hold `target`, apart from cells, which are counted."""
    code, variables = frame.f_code, frame.f_locals
    return sum(name not in code.co_cellvars and variables.get(name) is target for name in code.co_varnames)


def _is_sole(target: Any, count: int, frame: FrameType) -> bool:
    of_local, of_item, of_shared = _counts()
    if of_shared > of_local:  # every reference is counted
        return count <= min(of_local, of_item)
    own = _variables(frame, target)
    while frame.f_back is not None:
        frame = frame.f_back
        if _variables(frame, target):
            return False
    return own <= 1 and count <= (of_local if own else of_item)


@self_test
def _finds_other_references() -> bool:
    return counts_are_exact() and _probe(_Judge()) == (True, True, False)


def is_replaceable(target: Any, count: int) -> bool:
    """Whether the caller of ``__array_ufunc__`` runs an augmented assignment to the only name of `target`."""
    is_augmented = running_operator(2) in _AUGMENTED
    return is_augmented and _finds_other_references() and _is_sole(target, count, sys._getframe(2))


def is_only_way_to_memory(array: np.ndarray[Any, Any]) -> bool:
    """Whether the array owns its memory, or is the only reference to the writable array that does.

    Libraries often return a reshaped view of an array that they have just made.
    """
    if type(array.base) is not np.ndarray:
        return bool(array.flags.owndata)
    return array.base.flags.owndata and array.base.flags.writeable and getrefcount(array.base) == SOLE
