"""Sorts the arguments of a call into the inputs of a replay and the key that finds it."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.backends.protocol import Buffer
from dualarray.core.values import Value, buffer_of, current
from dualarray.ir.dtypes import CANONICAL
from dualarray.ir.routine import COPIED_BELOW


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


def sort(leaves: Sequence[Any]) -> tuple[list[Hashable], list[Any]]:
    """The parts of the key, and for each dynamic leaf a buffer or a Python number."""
    key: list[Hashable] = []
    inputs = []
    for leaf in leaves:
        kind = type(leaf)
        if kind is np.ndarray:
            if leaf.dtype not in CANONICAL or (leaf.nbytes >= COPIED_BELOW and not leaf.flags.aligned):
                leaf = _readable(leaf)
            key.append(layout(leaf))
        elif kind is DualArray:
            value = leaf._read()
            key.append((kind, leaf._kind, value.device.name, layout(leaf := plain_buffer(value))))
        elif kind is float or kind is complex or (isinstance(leaf, np.generic) and is_dynamic(leaf)):
            key.append(kind)
        elif is_cupy_array(leaf):
            key.append((kind, leaf.device.id, layout(leaf)))
        else:
            key.append((kind, leaf))
            continue
        inputs.append(leaf)
    return key, inputs
