"""Sorts the arguments of a call into the inputs of a replay and the key that finds it.

Tuples, lists, dicts and dataclasses are passed *by value*: the function gets copies, and their structure is in the
key. Any other object is passed *by reference*, and guarded as the state that the function captures is.
"""

import copy
import dataclasses
import enum
import functools
from collections.abc import Hashable, Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.backends.protocol import Buffer
from dualarray.capture.holders import attributes_of
from dualarray.capture.kinds import is_value
from dualarray.core.values import Data, Value, buffer_of, live_value
from dualarray.ir.dtypes import CANONICAL, is_supported
from dualarray.ir.routine import COPIED_BELOW
from dualarray.transforms import trees

#: Two of one of these types that are equal are alike.
_PLAIN = frozenset({type(None), bool, int, str, bytes, np.bool_, np.int32, np.int64})
_PLAIN_KEYS = frozenset({int, str})


class Unreplayable(Exception):
    """The function has to run as it is. The message says why."""


def is_dynamic(leaf: Any) -> bool:
    """Whether a replay takes this argument as an input."""
    return (
        type(leaf) in (DualArray, float, complex)
        or (type(leaf) is np.ndarray and is_supported(leaf.dtype))
        or (isinstance(leaf, np.inexact) and leaf.dtype in CANONICAL)
        or is_cupy_array(leaf)
    )


def is_in_key(leaf: Any) -> bool:
    return type(leaf) in _PLAIN


def plain_buffer(value: Value) -> Buffer:
    if value.height and (value := live_value(value)).height:
        raise Unreplayable("one of its arrays carries a derivative")
    return buffer_of(value, "an input of jit")  # type: ignore[arg-type]


def layout(buffer: Buffer) -> tuple[Hashable, ...]:
    """What a routine assumes of an input."""
    if buffer.nbytes < COPIED_BELOW:
        return buffer.shape, buffer.dtype
    return buffer.shape, buffer.dtype, buffer.strides


@functools.lru_cache(maxsize=256)
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def opened(item: Any) -> tuple[Hashable, Sequence[Any]] | None:
    """The key and the children of a container that is passed by value. None for any other object."""
    kind: Any = type(item)
    if kind is tuple or kind is list:
        return (len(item), kind), item
    if kind is dict:
        return ((kind, *item), list(item.values())) if _PLAIN_KEYS.issuperset(map(type, item)) else None
    if isinstance(item, tuple):
        return (kind, item) if hasattr(kind, "_fields") and not kind.__dictoffset__ else None
    if hasattr(kind, "__dataclass_fields__"):
        names = _field_names(kind)
        attributes = attributes_of(item) if hasattr(kind, "__slots__") else vars(item)
        has_only_fields = attributes.keys() <= set(names)
        if has_only_fields and all(hasattr(item, name) for name in names):
            return kind, [getattr(item, name) for name in names]
    elif not isinstance(item, dict):
        leaves, structure = trees.flatten(item) if item is not None else ((), None)
        return None if structure is None else (structure, leaves)
    return None


def with_children(item: Any, children: Sequence[Any]) -> Any:
    """A copy of a container that `opened` knows, with other children."""
    kind: Any = type(item)
    if kind is list:
        return list(children)
    if kind is dict:
        return dict(zip(item, children))
    if isinstance(item, tuple):
        return tuple.__new__(kind, children)
    if not hasattr(kind, "__dataclass_fields__"):
        return trees.unflatten(trees.flatten(item)[1], children)
    duplicate = copy.copy(item)
    for name, child in zip(_field_names(kind), children):
        object.__setattr__(duplicate, name, child)
    return duplicate


def leaves_of(items: Iterable[Any]) -> list[Any]:
    """What is not a container among these arguments, and in those that are."""
    leaves = []
    for item in items:
        container = None if is_dynamic(item) else opened(item)
        leaves += [item] if container is None else leaves_of(container[1])
    return leaves


def _reference_key(item: Any) -> Hashable:
    """The guards decide whether a recording serves an object. Its key only keeps apart those that cannot."""
    kind: Any = type(item)
    if kind is np.ndarray or (is_value(item) and kind is not slice and item == item):
        return (item.shape, item.dtype) if kind is np.ndarray else (kind, item)
    is_definition = (kind is FunctionType and "<" not in item.__qualname__) or kind is np.ufunc
    return (kind, id(item) if is_definition or isinstance(item, (type, enum.Enum)) else None)


def sort(items: Iterable[Any], key: list[Hashable], inputs: list[Any], held: list[Any]) -> None:
    """Add to the key; to `inputs`, a buffer or a number for each dynamic leaf; to `held`, each leaf that is no key.

    This is most of the cost of a small replay, so the commonest arguments get no more handling than they need.
    """
    for item in items:
        kind: Any = type(item)
        leaf = item
        if kind is np.ndarray and item.nbytes < COPIED_BELOW and item.dtype in CANONICAL:
            key.append((item.shape, item.dtype))
        elif kind is tuple or kind is list:
            key.append((len(item), kind))
            sort(item, key, inputs, held)
            continue
        elif kind is DualArray:
            value = item._read()
            item = value.buffer if type(value) is Data else plain_buffer(value)
            key.append((leaf._kind, value.device.name, layout(item)))
        elif kind in _PLAIN:
            key.append((kind, item))
            continue
        elif kind is float or kind is complex or (isinstance(item, np.generic) and is_dynamic(item)):
            key.append(kind)
        elif kind is np.ndarray and is_dynamic(item):
            if item.dtype not in CANONICAL or not item.flags.aligned:
                item = np.require(item, CANONICAL[item.dtype.newbyteorder("=")], "A")
            key.append(layout(item))
        elif is_cupy_array(item):
            key.append((kind, item.device.id, layout(item)))
        elif kind is not Reference and (container := opened(item)) is not None:
            key.append(container[0])
            sort(container[1], key, inputs, held)
            continue
        else:
            key.append((kind, item.kind) if kind is Reference else _reference_key(item))
            held.append(item.obj if kind is Reference else item)
            continue
        inputs.append(item)
        held.append(leaf)


class Reference:
    """An argument that is passed by reference, though its class would have it passed by value."""

    __slots__ = ("kind", "obj")

    def __init__(self, obj: Any) -> None:
        self.obj = obj
        self.kind: Any = type(obj)
