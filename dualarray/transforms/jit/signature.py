"""Sorts the arguments of a call into the inputs of a replay and the key that finds it."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.backends.protocol import Buffer
from dualarray.core.values import Data, Value, buffer_of, current
from dualarray.ir.dtypes import CANONICAL
from dualarray.ir.routine import COPIED_BELOW
from dualarray.transforms import trees


class Unreplayable(Exception):
    """The function has to run as it is. The message says why."""


def is_dynamic(leaf: Any) -> bool:
    """Whether a replay takes this argument as an input. Any other is part of the key."""
    return (
        type(leaf) in (np.ndarray, DualArray, float, complex)
        or (isinstance(leaf, np.inexact) and leaf.dtype in CANONICAL)
        or is_cupy_array(leaf)
    )


def plain_buffer(value: Value) -> Buffer:
    if value.height and (value := current(value)).height:
        raise Unreplayable("one of its arrays carries a derivative")
    return buffer_of(value, "an input of jit")  # type: ignore[arg-type]


def layout(buffer: Buffer) -> Hashable:
    """What a routine assumes of an input."""
    if buffer.nbytes < COPIED_BELOW:
        return buffer.shape, buffer.dtype
    return buffer.shape, buffer.dtype, buffer.strides


def _readable(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    dtype = CANONICAL.get(array.dtype.newbyteorder("="))
    if dtype is None:
        raise Unreplayable(f"an argument is an array of {array.dtype}")
    return np.require(array, dtype, "A")


def sort(items: Iterable[Any], key: list[Hashable], inputs: list[Any]) -> None:
    """Add to the key, and for each dynamic leaf a buffer or a Python number to `inputs`, in `flatten`'s order.

    This is most of the cost of a small replay, so the commonest arguments get no more handling than they need.
    """
    for item in items:
        kind = type(item)
        if kind is np.ndarray:
            if item.dtype not in CANONICAL or (item.nbytes >= COPIED_BELOW and not item.flags.aligned):
                item = _readable(item)
            key.append(layout(item))
        elif kind is DualArray:
            value = item._read()
            buffer = value.buffer if type(value) is Data else plain_buffer(value)
            key.append((item._kind, value.device.name, layout(buffer)))
            item = buffer
        elif kind is tuple or kind is list:
            key.append((len(item), kind))
            sort(item, key, inputs)
            continue
        elif kind is float or kind is complex or (isinstance(item, np.generic) and is_dynamic(item)):
            key.append(kind)
        elif is_cupy_array(item):
            key.append((kind, item.device.id, layout(item)))
        else:
            leaves, structure = trees.flatten(item) if item is not None else ((), None)
            key.append((kind, item) if structure is None else (structure, trees.details(item)))
            if structure is not None:
                sort(leaves, key, inputs)
            continue
        inputs.append(item)
