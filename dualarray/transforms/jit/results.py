"""Hands back what a jitted function returned, and what it wrote, in the caller's kind of array."""

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.storage import Storage
from dualarray.array.view_chain import ViewChain
from dualarray.backends.protocol import Buffer
from dualarray.capture.holders import attributes_of
from dualarray.core.devices import CPU, Device
from dualarray.core.values import Data, Value, buffer_of, evaluate, is_active, primal_data
from dualarray.transforms import trees
from dualarray.transforms.adoption import unadopted
from dualarray.transforms.conversion import Style, common_form, form_of
from dualarray.transforms.jit.signature import is_dynamic, opened
from dualarray.transforms.trees import Tree

#: An argument or a captured storage that the function wrote to.
Target = Any
_FINISHED = frozenset({np.ndarray, np.float64, float})


def style_of(leaves: Sequence[Any]) -> Style:
    return common_form([form for leaf in leaves if is_dynamic(leaf) and (form := form_of(leaf))]).style


def unchanged(buffer: Buffer) -> Buffer:
    return buffer


def converter(style: Style, array: DualArray) -> Callable[[Buffer], Any]:
    """What makes a result of a new buffer with the contents of `array`."""
    kind, device, scalar = array._kind, array.device, not array.shape and array._kind != ARRAY
    to_host = device.backend.to_host
    if scalar and (kind == WEAK or style is Style.NUMBER):
        return operator.methodcaller("item")
    if style is Style.DUAL:
        return lambda buffer: DualArray._of(Data(buffer, device), kind)
    if style is Style.CUPY or (device is CPU and not scalar):
        return unchanged
    return (lambda buffer: to_host(buffer)[()]) if scalar else to_host


def mirrored(returned: Tree, style: Style) -> Tree:
    """The results of a call that was not replayed, as a replay would give them."""
    if type(returned) in _FINISHED:
        return returned
    leaves, structure = trees.flatten(returned)
    arrays = {
        index: leaf
        for index, leaf in enumerate(leaves)
        if type(leaf) is DualArray
        and not is_active(leaf._read())
        and (style is not Style.DUAL or leaf._kind == WEAK)
    }
    if not arrays and all(unadopted(leaf) is leaf for leaf in leaves):
        return returned
    leaves = list(map(unadopted, leaves))
    evaluate([array._read() for array in arrays.values()], "the results of jit")
    for index, array in arrays.items():
        leaves[index] = converter(style, array)(Storage(array._read()).take_buffer("the results of jit"))
    return trees.unflatten(structure, leaves)


def commit(target: Target, value: Value) -> None:
    if isinstance(target, Storage):
        target.write(ViewChain(value.shape, (), value.shape), value)
    elif type(target) is DualArray or is_active(value):
        target[...] = DualArray._of(value)
    else:
        buffer = buffer_of(primal_data(value), "a write to an argument")
        target[...] = buffer if is_cupy_array(target) else value.device.backend.to_host(buffer)


def _memory(holder: Any) -> Any:
    storage = holder._storage if type(holder) is DualArray else holder
    if isinstance(storage, Storage):
        shared = storage.shared_buffer()
        return storage if shared is None else shared
    return storage


def _overlap(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.may_share_memory(a, b)
    return a.data.mem is b.data.mem if is_cupy_array(a) and is_cupy_array(b) else a is b


def _is_owner(memory: Any) -> bool:
    return not hasattr(memory, "flags") or (isinstance(memory, np.ndarray) and memory.flags.owndata)


def overlaps(holders: Sequence[Any], written: Collection[int]) -> list[tuple[int, int]]:
    """The positions of the arrays or storages that share memory, of which the first is written to."""
    memories = list(map(_memory, holders)) if written else []
    # Two storages, or two ndarrays that own their memory, overlap only if they are the same.
    if len(set(map(id, memories))) == len(memories) and all(map(_is_owner, memories)):
        return []
    return [
        (n, m) for n in written for m, other in enumerate(memories) if m != n and _overlap(memories[n], other)
    ]


def may_be_written(holders: Sequence[Any], written: Collection[int]) -> bool:
    """Whether a replay can write to some of these arrays without that showing in the others."""
    for position in written:
        target = holders[position]
        if type(target) is np.ndarray:
            if not target.flags.writeable:
                return False
        elif type(target) is DualArray and not target._whole().writable:
            return False
    if all(type(each) is np.ndarray and each.base is None for each in holders):
        return len(set(map(id, holders))) == len(holders)
    return not overlaps(holders, written)


def changed_contents(original: Any, duplicate: Any, children: Sequence[Any]) -> Any:
    """The items or attributes of an argument's copy, if the function has changed them. Otherwise None."""
    before, after = opened(original), opened(duplicate)
    if before and after and before[0] == after[0] and all(map(operator.is_, after[1], children)):
        return None
    if type(duplicate) in (list, dict):
        return duplicate.copy()
    return attributes_of(duplicate) if hasattr(duplicate, "__dataclass_fields__") else None


def _refill(original: Any, contents: Any) -> None:
    if type(original) is list:
        original[:] = contents
    elif type(original) is dict:
        original.clear()
        original.update(contents)
    else:
        for name in attributes_of(original).keys() - contents.keys():
            object.__delattr__(original, name)
        for name, value in contents.items():
            object.__setattr__(original, name, value)


def refiller(original: Any) -> Callable[[Any], None]:
    """A function that gives an argument the `changed_contents` of its copy."""
    return functools.partial(_refill, original)


def uploaded(inputs: Sequence[Any], device: Device) -> list[Buffer]:
    """The inputs of a call on a GPU, some of which may be on the host."""
    return [x if is_cupy_array(x) else device.backend.from_host(np.asarray(x)) for x in inputs]
