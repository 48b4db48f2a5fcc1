"""Brings slices whose length changes into line with each other, and moves as few elements as it can.

A slice such as ``a[i:]`` is all of ``a`` with an offset. Slices at the same offset, as those of a triangular algorithm
mostly are, meet where they lie. A `Ragged` array also has its elements moved to the front, but a program drops what
it does not use.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.loops.symbols import NotRollable, Symbol, holds_symbols
from dualarray.loops.tracing.flow import Flow
from dualarray.loops.tracing.objects import Origin, Ragged, is_selection
from dualarray.loops.tracing.scalars import Numbers
from dualarray.loops.tracing.subscripts import Subscripts
from dualarray.ops.indexed import iota

#: From this many elements on, copying a last axis twice and taking a window of that is quicker than gathering.
_MIN_ROTATED = 32
WHOLE = slice(None)


class Span(NamedTuple):
    """The elements in use along an axis of `room` elements. With `length` None they all are."""

    room: int
    length: Any = None
    offset: Any = 0


def along(axis: int, item: Any) -> tuple[Any, ...]:
    return (*[WHOLE] * axis, item)


def at_front(obj: Any) -> tuple[Any, list[Span]]:
    """An operand as an array whose elements in use come first, and their span along each axis."""
    if is_selection(obj):
        raise NotRollable("it needs the positions of the elements that a changing mask has selected")
    if type(obj) is Ragged:
        return obj.array, list(map(Span, obj.array.shape, obj.lengths))
    return obj, list(map(Span, np.shape(obj)))


def in_place(obj: Any) -> tuple[Any, list[Span]]:
    """The same, but with the elements where they were found, unless the array has been written to since."""
    if type(obj) is Ragged and obj.origin and obj.origin.moved is obj.array._read():
        return obj.origin.array, list(map(Span, obj.origin.array.shape, obj.lengths, obj.origin.offsets))
    return at_front(obj)


def _is_same(a: Any, b: Any) -> bool:
    """Whether two integers are known to be equal."""
    if type(a) is not DualArray or type(b) is not DualArray:
        return type(a) is type(b) and a == b
    x, y = a._read(), b._read()
    return x is y or (
        type(x) is Symbol and type(y) is Symbol and (x.level, x.position) == (y.level, y.position)
    )


def _is_invariant(x: Any) -> bool:
    return type(x) is not DualArray or not holds_symbols(x._read())


class Alignment:
    def __init__(self, flow: Flow, numbers: Numbers, subscripts: Subscripts) -> None:
        self._flow, self._numbers, self._subscripts = flow, numbers, subscripts

    def positions(self, room: int, axis: int = 0, rank: int = 1) -> DualArray:
        return DualArray._of(iota(room, self._flow.device)).reshape(room, *[1] * (rank - 1 - axis))

    def require_equal(self, a: Any, b: Any) -> None:
        if not _is_same(a, b):
            self._flow.require(self._numbers.truth(a == b))

    def ragged(self, array: Any, spans: Sequence[Span]) -> Any:
        """The elements of an array that lie in these spans."""
        if all(span.length is None for span in spans):
            return array
        lengths, offsets = tuple(span.length for span in spans), tuple(span.offset for span in spans)
        if all(_is_same(offset, 0) for offset in offsets):
            return Ragged(array, lengths)
        moved = self.aligned(array, spans, [span._replace(offset=0) for span in spans])._read()
        return Ragged(
            DualArray._of(moved), lengths, origin=Origin(DualArray._of(array._read()), offsets, moved)
        )

    def meeting(self, operands: Sequence[tuple[Any, Span]]) -> Span:
        """The span in which these arrays meet, each along one axis."""
        length = next((span.length for _, span in operands if span.length is not None), None)
        if length is None:
            return Span(max(span.room for _, span in operands))
        operands = [(x, span) for x, span in operands if span.length is not None or span.room != 1]
        for _, span in operands:
            self.require_equal(span.room if span.length is None else span.length, length)
        # An invariant is the cheapest to move, since its two copies are made before the loop.
        return min(operands, key=lambda each: (each[1].room, _is_invariant(each[0])))[1]._replace(
            length=length
        )

    def aligned(self, array: Any, spans: Sequence[Span], targets: Sequence[Span]) -> Any:
        """The array with the elements of its spans in those of `targets`. Axes that are broadcast stay."""
        for axis, (span, target) in enumerate(zip(spans, targets, strict=True)):
            if target.length is not None and (span.length is not None or span.room != 1):
                array = self.moved(array, axis, span.offset, target)
        return array

    def moved(self, array: DualArray, axis: int, offset: Any, target: Span) -> DualArray:
        """The array with its elements from `offset` on in the target's span, and others of them around those."""
        extent, room = array.shape[axis], target.room
        if _is_same(offset, target.offset) and room <= extent:
            return array[along(axis, slice(room))]
        shift = offset - target.offset
        if type(shift) is DualArray and axis == array.ndim - 1 and _MIN_ROTATED <= room <= extent <= 2 * room:
            first = self._numbers.select(self._numbers.truth(shift < 0), shift + extent, shift)
            window = slice(first, self._numbers.operate(operator.add, first, room))
            if self._subscripts.fixed_length(window) == room:
                twice: Any = np.concatenate([array, array], axis)
                return DualArray._of(self._subscripts.moved_view(twice, along(axis, window))._read())
        return array[along(axis, np.clip(self.positions(room) + shift, 0, extent - 1))]

    def masked(self, array: DualArray, spans: Sequence[Span], filler: Any, axes: Sequence[int]) -> Any:
        """The array with `filler` outside its spans along these axes."""
        for axis in axes:
            _, length, offset = spans[axis]
            if length is not None:
                places = self.positions(array.shape[axis], axis, array.ndim)
                inside = (
                    places < length
                    if _is_same(offset, 0)
                    else (places >= offset) & (places < offset + length)
                )
                array = np.where(inside, array, filler)  # type: ignore[assignment]
        return array
