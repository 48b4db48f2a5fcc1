"""Hands back what a jitted function returned, and what it wrote, in the caller's kind of array."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.storage import Storage
from dualarray.array.view_chain import ViewChain
from dualarray.backends.protocol import Buffer
from dualarray.core.devices import CPU, Device
from dualarray.core.values import Data, Value, buffer_of, evaluate, is_active, primal_data
from dualarray.transforms import trees
from dualarray.transforms.adoption import unadopted
from dualarray.transforms.conversion import Style, common_form, form_of
from dualarray.transforms.jit.signature import is_dynamic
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


def uploaded(inputs: Sequence[Any], device: Device) -> list[Buffer]:
    """The inputs of a call on a GPU, some of which may be on the host."""
    return [x if is_cupy_array(x) else device.backend.from_host(np.asarray(x)) for x in inputs]
