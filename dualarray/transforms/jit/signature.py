"""Sorts the arguments of a call into the inputs of a replay and the key that finds it."""

import dataclasses
import functools
import itertools
import math
import numbers
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.backends.protocol import Buffer
from dualarray.core.values import Data, Value, buffer_of, live_value
from dualarray.ir.dtypes import CANONICAL, is_supported
from dualarray.ir.routine import COPIED_BELOW
from dualarray.transforms import trees
from dualarray.transforms.trees import Structure

#: Two of one of these types that are equal are alike.
_PLAIN = frozenset({type(None), bool, int, str, bytes})
_PLAIN_KEYS = _PLAIN - {bool}


class Unreplayable(Exception):
    """The function has to run as it is. The message says why."""


def is_dynamic(leaf: Any) -> bool:
    """Whether a replay takes this argument as an input. Any other is part of the key."""
    return (
        type(leaf) in (DualArray, float, complex)
        or (type(leaf) is np.ndarray and is_supported(leaf.dtype))
        or (isinstance(leaf, np.inexact) and leaf.dtype in CANONICAL)
        or is_cupy_array(leaf)
    )


def flattened(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], list[tuple[Structure, int]]]:
    """The leaves of a call, and the structure and the number of leaves of each argument and then of the keywords.

    They are taken one by one, since bare arrays need not wait for optree to be imported.
    """
    parts = list(map(trees.flatten, (*args, kwargs) if kwargs else args))
    return [leaf for leaves, _ in parts for leaf in leaves], [(each, len(leaves)) for leaves, each in parts]


def plain_buffer(value: Value) -> Buffer:
    if value.height and (value := live_value(value)).height:
        raise Unreplayable("one of its arrays carries a derivative")
    return buffer_of(value, "an input of jit")  # type: ignore[arg-type]


def layout(buffer: Buffer) -> tuple[Hashable, ...]:
    """What a routine assumes of an input."""
    if buffer.nbytes < COPIED_BELOW:
        return buffer.shape, buffer.dtype
    return buffer.shape, buffer.dtype, buffer.strides


class _Same:
    """Equal to another that holds the very same object."""

    def __init__(self, held: object) -> None:
        self.held = held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.held is other.held

    def __hash__(self) -> int:
        return id(self.held)


def _flavour(item: Any, depth: int = 4) -> Hashable:
    """What a function could tell apart in objects that are equal: ``1`` and ``True``, or the signs of zeros."""
    kind: Any = type(item)
    if kind in _PLAIN or kind.__eq__ is object.__eq__ or not depth:
        return kind
    if isinstance(item, (float, complex, np.inexact)):
        return kind, math.copysign(1, item.real), math.copysign(1, item.imag)
    if isinstance(item, (numbers.Number, range)):
        return kind, repr(item)
    parts = item if isinstance(item, (tuple, frozenset)) else getattr(item, "__dict__", {}).values()
    return kind, *(_flavour(part, depth - 1) for part in parts)


def _attribute(item: Any) -> Hashable:
    """The key of what a dataclass holds beside its fields, which the function gets as it is."""
    if type(item) is np.ndarray:
        return item.shape, item.dtype, item.tobytes()
    return (_flavour(item), item) if isinstance(item, (numbers.Number, str)) else _Same(item)


@functools.lru_cache(maxsize=256)
def _flattening_order(keys: tuple[Hashable, ...]) -> list[int]:
    return trees.flatten(dict(zip(keys, itertools.count())))[0]


def _opened(item: Any, key: list[Hashable]) -> Iterable[Any]:
    """The children of anything but an array, a list or a tuple. The rest of it is added to the key."""
    kind: Any = type(item)
    if kind is dict or kind is defaultdict or kind is OrderedDict:
        names, values = tuple(item), list(item.values())
        flavour = _PLAIN_KEYS.issuperset(map(type, names)) or _flavour(names)
        key.append((kind, names, flavour, getattr(item, "default_factory", None)))
        return values if kind is OrderedDict else map(values.__getitem__, _flattening_order(names))
    if isinstance(item, tuple) and hasattr(kind, "_fields"):
        key.append(kind)
        return item
    if hasattr(kind, "__dataclass_fields__"):
        names = tuple(field.name for field in dataclasses.fields(item) if hasattr(item, field.name))
        others = ((k, _attribute(v)) for k, v in getattr(item, "__dict__", {}).items() if k not in names)
        key.append((kind, names, *others))
        return [getattr(item, name) for name in names]
    static = (item.start, item.stop, item.step) if kind is slice else item
    key.append((kind, _flavour(static), static))
    return ()


def sort(items: Iterable[Any], key: list[Hashable], inputs: list[Any]) -> None:
    """Add to the key, and for each dynamic leaf a buffer or a Python number to `inputs`, in `flatten`'s order.

    This is most of the cost of a small replay, so the commonest arguments get no more handling than they need.
    """
    for item in items:
        kind: Any = type(item)
        if kind is np.ndarray:
            if item.nbytes < COPIED_BELOW and item.dtype in CANONICAL:
                key.append((item.shape, item.dtype))
            elif item.dtype in CANONICAL and item.flags.aligned:
                key.append(layout(item))
            elif is_dynamic(item):
                item = np.require(item, CANONICAL[item.dtype.newbyteorder("=")], "A")
                key.append(layout(item))
            elif item.dtype.kind in "SUMmV" and not item.dtype.hasobject:  # labels, dates and records
                key.append(_attribute(item))
                continue
            else:
                raise Unreplayable(f"an argument is an array of {item.dtype}")
        elif kind is DualArray:
            value = item._read()
            buffer = value.buffer if type(value) is Data else plain_buffer(value)
            key.append((item._kind, value.device.name, layout(buffer)))
            item = buffer
        elif kind is tuple or kind is list:
            key.append((len(item), kind))
            sort(item, key, inputs)
            continue
        elif kind in _PLAIN:
            key.append((kind, item))
            continue
        elif kind is float or kind is complex or (isinstance(item, np.generic) and is_dynamic(item)):
            key.append(kind)
        elif is_cupy_array(item):
            key.append((kind, item.device.id, layout(item)))
        else:
            sort(_opened(item, key), key, inputs)
            continue
        inputs.append(item)
