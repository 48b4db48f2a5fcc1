"""Keeps code that reuses a result while its input is unchanged from reusing one that has no derivative.

Such code compares its input with a copy from an earlier call, which it keeps under a name that it assigns itself. An
input with a derivative stands for all the points around it, which differ from that copy. So the two count as unequal,
and the code computes afresh. Where a comparison may mean something else, there is a warning instead.
"""

import warnings
from collections.abc import Callable
from types import CellType
from typing import Any

import numpy as np

from dualarray.array.conversions import is_batched
from dualarray.array.dualarray import DualArray
from dualarray.capture.libraries import is_adopted, namespace_of
from dualarray.core.errors import user_line
from dualarray.core.values import has_derivative
from dualarray.interop.adoption import patches
from dualarray.interop.adoption.captured import Captured
from dualarray.interop.marshalling import constant_of, holds_active
from dualarray.pyinternals.call_sites import outside_caller
from dualarray.pyinternals.code_usage import usage_of
from dualarray.transforms.adoption import adopter, unadopted

_MAX_OBJECTS = 512
#: The functions that compare whole arrays, and those that compare elements.
COMPARISONS = (np.allclose, np.array_equal, np.array_equiv, np.isclose)


def stored_values(places: list[tuple[Any, str]]) -> dict[int, tuple[Any, str]]:
    """By id, the constant arrays and floats that these names lead to, each with its name."""
    found: dict[int, tuple[Any, str]] = {}
    pending = [
        (patches.read(holder, "cell_contents" if type(holder) is CellType else key), key)
        for holder, key in places
    ]
    for obj, name in pending:
        kind = type(obj := unadopted(obj))
        if id(obj) in found or len(found) > _MAX_OBJECTS or (kind is DualArray and holds_active(obj)):
            continue
        found[id(obj)] = obj, name
        if kind in (dict, list, tuple):
            pending += [(item, name) for item in list(obj.values() if kind is dict else obj)[:_MAX_OBJECTS]]
        elif kind.__dictoffset__ and not callable(obj) and is_adopted(namespace_of(kind)):
            pending.append((patches.read(obj, "__dict__"), name))
    return found


def _name_if_stored(x: Any, other: Any) -> str | None:
    """The assigned name that leads to `other`, if `x` has a derivative and has exactly its shape and values."""
    adoption: Any = adopter()
    if (
        adoption is None
        or not (type(x) is DualArray and has_derivative(x._stored()))
        or is_batched(x._stored())
    ):
        return None
    entry = adoption.stored_values().get(id(unadopted(other)))
    is_same = entry and np.shape(other) == x.shape and x.size and np.equal(constant_of(x), other).all()
    return entry[1] if is_same else None


def _warn(name: str) -> None:
    warnings.warn(
        f"{name}: an array with a derivative equals one that was stored before this transform, at {user_line()}. If "
        "the function now reuses a stored result, that has no derivative and the gradient is wrong: clear the cache "
        "before each call.",
        RuntimeWarning,
        stacklevel=4,
    )


def _is_cache_test(operation: str, x: Any, y: Any) -> bool:
    """Whether a comparison tests a cache for the input of an earlier call."""
    x, y = (x, y) if holds_active(x) else (y, x)
    if (name := _name_if_stored(x, y)) is None:
        return False
    if x.shape and operation != "subtract":
        return True
    frame = outside_caller()
    if frame is not None and any(y is each for each in frame.f_code.co_consts):
        return False
    # One number may equal a stored one by design, unless the code that compares them also stores it.
    if operation != "subtract" and frame is not None and name in usage_of(frame.f_code).stores:
        return True
    _warn(operation)
    return False


def compared(operation: str, result: Any, x: Any, y: Any) -> Any:
    """The result of the ufunc of this name, ``equal``, ``not_equal`` or ``subtract``, once caches are seen to."""
    if not _is_cache_test(operation, x, y):
        return result
    return result & False if operation == "equal" else result | True


def noticing_caches(original: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """The replacement for one of `COMPARISONS`."""

    def compare(*args: Any, **kwargs: Any) -> Any:
        agree = ours(*args, **kwargs)
        if len(args) < 2 or holds_active(args[0]) == holds_active(args[1]):
            return agree
        if _is_cache_test(original.__name__, *args[:2]):
            return agree & False
        if (
            original is not np.isclose
            and agree
            and any(map(_is_from_before, args[:2]))
            and np.array_equal(*args[:2])
        ):
            _warn(original.__name__)
        return agree

    return compare


def _is_from_before(x: Any) -> bool:
    if type(x) is DualArray:
        return bool(x._storage.value.height) and not holds_active(x)
    return type(x) is Captured and bool(x.flags.writeable)
