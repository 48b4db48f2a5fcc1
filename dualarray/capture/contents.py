"""Copies of what cannot be guarded piece by piece: arrays, data frames, tensors and compiled objects."""

import pickle
from collections.abc import Callable
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from dualarray.capture.kinds import VALUES, are_alike, package_of
from dualarray.pyinternals.pandas_blocks import blocks_are_visible, labels_and_arrays

_Array = np.ndarray[Any, Any]

#: Below this many bytes, it is quicker to copy an array than to ask for its buffer.
_COPIED_BELOW = 1 << 12
#: Compiled classes of SciPy's that cannot be pickled, and that nothing changes.
_FROZEN_CLASSES = frozenset({"SuperLU"})


def bytes_of(array: _Array) -> bytearray:
    """The elements, in the order of memory if that is contiguous."""
    return bytearray(np.ndarray.tobytes(array, "A"))


def has_bytes(array: _Array, expected: bytearray, strides: tuple[int, ...]) -> bool:
    if array.strides != strides:
        return False
    flags = array.flags
    if array.nbytes < _COPIED_BELOW or not flags.forc or array.dtype.kind in "MmOV":
        return expected == np.ndarray.tobytes(array, "A")
    return expected.__eq__(array if flags.c_contiguous else array.T) is True


def restore_bytes(array: _Array, saved: bytearray) -> None:
    order: Any = "F" if array.flags.fnc else "C"
    np.asarray(array)[...] = np.frombuffer(saved, array.dtype).reshape(array.shape, order=order)


def _object_array_summary(array: _Array) -> Any:
    return (array,) if array.dtype.kind == "O" else (array.shape, tuple(array.ravel().tolist()))


def _table_summary(table: Any) -> Any:
    if not blocks_are_visible():
        return (pickle.dumps(table, 5),)
    labels, arrays = labels_and_arrays(table)
    return *labels, *(each if type(each) is np.ndarray else pickle.dumps(each, 5) for each in arrays)


def _tensor_summary(tensor: Any) -> Any:
    return tensor.requires_grad, tensor.detach().cpu().numpy()


def summariser_for(obj: Any) -> Callable[[Any], Any] | None:
    """A function that gives values and arrays which stay the same for as long as the object does. It may raise."""
    kind = type(obj)
    package = package_of(kind.__module__)
    if kind is np.ndarray:
        return _object_array_summary
    if kind is MappingProxyType:
        return lambda mapping: tuple(mapping.items())
    if package == "pandas" and kind.__name__ in ("DataFrame", "Series"):
        return _table_summary
    if package == "torch" and kind.__name__ in ("Tensor", "Parameter"):
        return _tensor_summary
    if package in ("jax", "jaxlib") and hasattr(kind, "__array__"):
        return lambda array: (np.asarray(array),)
    if kind.__name__ in _FROZEN_CLASSES:
        return lambda frozen: (frozen,)
    return (lambda obj: (pickle.dumps(obj, 5),)) if package in ("numpy", "pandas", "scipy") else None


class _Copy(NamedTuple):
    """The contents of an array. The bytes of an array of objects are addresses, which `items` keeps in use."""

    layout: tuple[Any, ...]
    saved: bytearray
    items: tuple[Any, ...]


def _copy(part: Any) -> Any:
    if type(part) is not np.ndarray:
        return part
    items = tuple(part.flat) if part.dtype.hasobject else ()
    return _Copy((part.shape, part.dtype, part.strides), bytes_of(part), items)


def copied(summary: tuple[Any, ...]) -> tuple[Any, ...]:
    """A summary with copies of its arrays."""
    return tuple(map(_copy, summary))


def members_of(obj: Any, summary: tuple[Any, ...]) -> list[Any]:
    """The objects that an array of objects or a read-only mapping holds, and that may change."""
    arrays = (item for part in summary if type(part) is _Copy for item in part.items)
    held = summary if type(obj) is MappingProxyType else arrays
    return [
        each for each in held if type(each) not in VALUES and package_of(type(each).__module__) != "pandas"
    ]


def _matches(part: Any, expected: Any) -> bool:
    if type(expected) is not _Copy:
        return are_alike(part, expected)
    shape, dtype, strides = expected.layout
    is_like = type(part) is np.ndarray and part.shape == shape and part.dtype == dtype
    return is_like and has_bytes(part, expected.saved, strides)


def is_unchanged(obj: Any, summarise: Callable[[Any], Any], summary: tuple[Any, ...]) -> bool:
    """Whether an object still has a summary that has been `copied`."""
    now = summarise(obj)
    return len(now) == len(summary) and all(map(_matches, now, summary))
