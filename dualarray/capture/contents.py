"""Copies of what cannot be guarded piece by piece: arrays, data frames, tensors and compiled objects."""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.capture.kinds import VALUES, are_alike, package_of
from dualarray.pyinternals.pandas_blocks import blocks_are_visible, labels_and_arrays

_Array = np.ndarray[Any, Any]

#: Below this many bytes, it is quicker to copy an array than to ask for its buffer.
_COPIED_BELOW = 1 << 12
#: Compiled classes that cannot be pickled, and that nothing changes.
_FROZEN_CLASSES = frozenset({"SuperLU"})


def bytes_of(array: _Array) -> bytearray:
    """The elements, in the order of memory if that is contiguous."""
    return bytearray(np.ndarray.tobytes(array, "A"))


def has_bytes(array: _Array, expected: bytearray, strides: tuple[int, ...]) -> bool:
    if array.strides != strides:
        return False
    flags = array.flags
    if array.nbytes < _COPIED_BELOW or not flags.forc or array.dtype.kind in "MmV":
        return expected == np.ndarray.tobytes(array, "A")
    return expected.__eq__(array if flags.c_contiguous else array.T) is True


def restore_bytes(array: _Array, saved: bytearray) -> None:
    order: Any = "F" if array.flags.fnc else "C"
    np.asarray(array)[...] = np.frombuffer(saved, array.dtype).reshape(array.shape, order=order)


def _array_summary(array: Any) -> Any:
    if type(array) is not np.ndarray:  # one of pandas's own
        return pickle.dumps(array, 5)
    if not array.dtype.hasobject:
        return array.shape, array.dtype, array.tobytes()
    items = tuple(array.ravel().tolist())
    if not VALUES.issuperset(map(type, items)):
        raise TypeError("an array of objects")
    return array.shape, items


def _table_summary(table: Any) -> Any:
    if not blocks_are_visible():
        return pickle.dumps(table, 5)
    labels, arrays = labels_and_arrays(table)
    return *labels, *map(_array_summary, arrays)


def _tensor_summary(tensor: Any) -> Any:
    return tensor.requires_grad, _array_summary(tensor.detach().cpu().numpy())


def summariser_for(obj: Any) -> Callable[[Any], Any] | None:
    """A function whose results are alike for as long as the object is unchanged. It may raise."""
    kind = type(obj)
    package = package_of(kind.__module__)
    if kind is np.ndarray:
        return _array_summary
    if package == "pandas" and kind.__name__ in ("DataFrame", "Series"):
        return _table_summary
    if package == "torch" and kind.__name__ in ("Tensor", "Parameter"):
        return _tensor_summary
    if package in ("jax", "jaxlib") and hasattr(kind, "__array__"):
        return lambda array: _array_summary(np.asarray(array))
    if package == "scipy" and kind.__name__ in _FROZEN_CLASSES:
        return lambda frozen: frozen
    return (lambda obj: pickle.dumps(obj, 5)) if package in ("numpy", "pandas", "scipy") else None


def is_unchanged(obj: Any, summarise: Callable[[Any], Any], summary: Any) -> bool:
    return are_alike(summarise(obj), summary)
