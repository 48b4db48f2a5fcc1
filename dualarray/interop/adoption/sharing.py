"""The functions of NumPy's that must know of arrays which are older than the transform."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.interop.adoption import value_caches
from dualarray.interop.adoption.captured import Captured, for_writing
from dualarray.ir.dtypes import CANONICAL
from dualarray.transforms.adoption import unadopted

#: Those that may give back the array that they are given.
_CONVERSIONS = (
    np.array,
    np.asanyarray,
    np.asarray,
    np.asarray_chkfinite,
    np.ascontiguousarray,
    np.asfortranarray,
)


#: Those that write into their first argument.
_WRITERS = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)


def _writing(ours: Callable[..., Any]) -> Callable[..., Any]:
    def write(*args: Any, **kwargs: Any) -> Any:
        target = [for_writing(each, (*args[1:], *kwargs.values())) for each in args[:1]]
        return ours(*target, *args[1:], **kwargs)

    return write


def _keeping_memory(original: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """A conversion that does not copy an ndarray where NumPy would not, or a write would miss that array."""

    def convert(*args: Any, **kwargs: Any) -> Any:
        copies = kwargs.get("copy", original is np.array) or "device" in kwargs
        if args and type(args[0]) in (Captured, np.ndarray) and not copies:
            result = original(plain := unadopted(args[0]), *args[1:], **kwargs)
            if result.dtype in CANONICAL and (result is plain or np.may_share_memory(result, plain)):
                return args[0] if result is plain and plain is not args[0] else result.view(Captured)
        return ours(*args, **kwargs)

    return convert


def adapted(original: Any, ours: Any) -> Any:
    """`ours`, which takes the place of `original`, with what that needs for captured arrays."""
    if any(original is each for each in _CONVERSIONS):
        return _keeping_memory(original, ours)
    if any(original is each for each in _WRITERS):
        return _writing(ours)
    return (
        value_caches.noticing_caches(original, ours)
        if any(original is each for each in value_caches.COMPARISONS)
        else ours
    )
