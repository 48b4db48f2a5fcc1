"""Where a value of a native body is: in registers, in memory, or not yet computed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from dualarray.backends.cpu.assembler import Variable as Register
from dualarray.core.views import FIXED, View
from dualarray.ir.builder import Term
from dualarray.ir.dtypes import DType, Shape, contiguous_strides
from dualarray.loops.native.emitter import FIRST, Emitter, Index, Indices


@dataclass(eq=False)
class Slot:
    """A buffer of the function's own. Slots of one size trade their addresses, in place of copying."""

    size: int
    address: Register


@dataclass(frozen=True, eq=False)
class _Array:
    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Registers(_Array):
    """The elements in C order. Unless there is only one, they can be read only at constant indices."""

    terms: Sequence[Term]
    slots = frozenset[Slot]()

    def at(self, indices: Any) -> Term:
        if len(self.terms) == 1:
            return self.terms[0]
        return self.terms[np.ravel_multi_index([index.base for index in indices], self.shape)]


@dataclass(frozen=True, eq=False)
class Buffer(_Array):
    """Memory, with strides in bytes. It belongs to `slot`, or else it is read-only."""

    emitter: Emitter
    pointer: str
    strides: tuple[int, ...]
    slot: Slot | None = None

    @property
    def slots(self) -> frozenset[Slot]:
        return frozenset([self.slot] if self.slot else ())

    def at(self, indices: Indices) -> Term:
        return self.emitter.load(self.pointer, self.dtype, self.strides, indices)

    def put(self, indices: Indices, value: Term) -> None:
        self.emitter.store(self.pointer, self.strides, indices, value)

    def is_dense(self) -> bool:
        dense = contiguous_strides(self.shape, self.dtype.itemsize)
        return all(
            own == stride for extent, own, stride in zip(self.shape, self.strides, dense) if extent > 1
        )

    def fills_slot(self) -> bool:
        return self.slot is not None and self.slot.size == self.size * self.dtype.itemsize and self.is_dense()

    def moved(self, axes: Sequence[int], offsets: Sequence[Term]) -> "Buffer":
        """The same layout, that many elements further along these axes."""
        pointer = self.pointer
        for axis, offset in zip(axes, offsets):
            pointer = self.emitter.code.advance(pointer, self.emitter.name(offset), self.strides[axis])
        return replace(self, pointer=pointer)

    def view(self, index_map: View) -> "Buffer":
        offset, strides = index_map.strides(self.strides)
        pointer = self.emitter.code.advance(self.pointer, str(offset), 1)
        return replace(self, shape=index_map.shape, pointer=pointer, strides=tuple(strides))


@dataclass(frozen=True, eq=False)
class Deferred(_Array):
    """An expression that its user computes element by element, and so fuses with.

    `slots` are those that it reads. `depth` counts its operations, and is zero for a broadcast number.
    """

    at: Callable[[Indices], Term]
    slots: frozenset[Slot]
    depth: int


Array: TypeAlias = Registers | Buffer | Deferred


def deferred(model: Any, at: Callable[[Indices], Term], sources: Sequence[Array], cost: int = 1) -> Deferred:
    depth = cost + max((source.depth for source in sources if type(source) is Deferred), default=0)
    return Deferred(
        model.shape, model.dtype, at, frozenset().union(*(source.slots for source in sources)), depth
    )


def through(index_map: View, indices: Indices) -> list[Index]:
    """The indices into the source of a view."""
    return [
        Index(start) if axis == FIXED else indices[axis].mapped(start, step)
        for start, step, axis in index_map.axes
    ]


def broadcast(array: Array, indices: Indices) -> Term:
    """The element of an operand that NumPy's broadcasting puts at these indices."""
    own = indices[len(indices) - len(array.shape) :]
    return array.at([index if extent > 1 else FIRST for index, extent in zip(own, array.shape)])
