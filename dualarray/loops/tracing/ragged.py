"""Slices whose length changes between iterations, as ``a[i, :j]`` does, and selections such as ``a[a > limit]``.

Such an array is kept at a fixed size, its *room*, with its true length beside it. The elements past that length are
other elements of its source, and a reduction or a write leaves them out by a mask.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.ir.dtypes import INT64
from dualarray.loops.symbols import NotRollable, holds_symbols
from dualarray.loops.tracing.alignment import WHOLE, Alignment, Span, along, at_front, in_place
from dualarray.loops.tracing.flow import Flow
from dualarray.loops.tracing.objects import Ragged, is_selection
from dualarray.loops.tracing.scalars import Numbers
from dualarray.loops.tracing.subscripts import Subscripts, is_symbolic, key_items

#: An axis up to this long is always given room in full. A longer one starts with `_FIRST_ROOM`.
_MAX_FULL_ROOM, _FIRST_ROOM = 256, 32
#: A range starts with room for as many numbers as the loop has iterations, up to this.
_MAX_FIRST_RANGE = 4096


class RaggedArrays:
    """`growth` multiplies the room of long axes. It rises each time that a loop has run out of room."""

    def __init__(self, flow: Flow, numbers: Numbers, subscripts: Subscripts, growth: int) -> None:
        self._flow, self._numbers, self._subscripts, self._growth = flow, numbers, subscripts, growth
        self._alignment = Alignment(flow, numbers, subscripts)

    def _clamped(self, x: Any, low: Any, high: Any) -> Any:
        select, truth = self._numbers.select, self._numbers.truth
        x = select(truth(x < low), low, x)
        return select(truth(x > high), high, x)

    def _span(self, item: slice, extent: Any) -> tuple[Any, Any, int]:
        """The first index, the length and the step of a slice, as Python finds them."""
        step = 1 if item.step is None else item.step
        if type(step) is DualArray:
            raise NotRollable("the step of a slice changes between iterations")
        self._flow.count(None, 2)  # in Python, each new shape misses the caches
        low, high = (0, extent) if step > 0 else (-1, extent - 1)
        start, stop = (
            default
            if bound is None
            else self._clamped(
                self._numbers.select(self._numbers.truth(bound < 0), bound + extent, bound), low, high
            )
            for bound, default in zip((item.start, item.stop), (low, high) if step > 0 else (high, low))
        )
        if step > 0 and type(item.start) is int and item.start >= 0:
            start = item.start  # past the end, the slice is empty wherever it starts
        count = stop - start if step > 0 else start - stop
        count = count if abs(step) == 1 else (count + abs(step) - 1) // abs(step)
        length = self._numbers.select(self._numbers.truth(count < 0), 0, count)
        return start, DualArray._of(self._numbers.value(length, INT64), WEAK), step

    def room_for(self, length: Any, extent: int) -> int:
        if extent <= max(_MAX_FULL_ROOM, _FIRST_ROOM * self._growth):
            return extent
        self._flow.note_overflow(length > _FIRST_ROOM * self._growth)
        return _FIRST_ROOM * self._growth

    def _split(
        self, array: DualArray, used: Sequence[Span], items: Sequence[Any], key: Any = ()
    ) -> tuple[Any, list[Any]]:
        """The view without the slices that change length, and for each of its axes such a slice's span, or None.

        With the `key` ``...``, a single element is a view too.
        """
        spans: list[Any] = []
        fixed, own = [], iter(used)
        for item in items:
            extent, length, offset = next(own) if item is not None else Span(1)
            if type(item) is slice and (
                length is not None or (is_symbolic(item) and self._subscripts.fixed_length(item) is None)
            ):
                start, *rest = self._span(item, extent if length is None else length)
                spans.append((start if type(offset) is int else start + offset, *rest))
                item = WHOLE
            elif item is None or type(item) is slice:
                spans.append(None)
            elif length is not None:
                item = self._numbers.select(self._numbers.truth(item < 0), item + length, item)
                self._flow.require(self._numbers.truth((item >= 0) & (item < length)))
            fixed.append(item)
        return self._subscripts.element_or_view(array, key, fixed), spans

    def get(self, source: Any, key: Any) -> Any:
        array, used = at_front(source)
        items = key_items(array, key)
        if items is None:
            raise NotRollable("it indexes a slice whose length changes with an array")
        given = zip(used, (item for item in items if item is not None))
        is_sliced = all(span.length is None or type(item) is slice for span, item in given)
        result, spans = self._split(*(in_place(source) if is_sliced else (array, used)), items)
        if not any(spans):
            return result
        found = []
        for axis, span in enumerate(spans):
            extent, offset = result.shape[axis], 0
            if span:
                start, length, step = span
                room = -(-extent // abs(step))
                room = room if type(source) is Ragged else self.room_for(length, room)
                if type(start) is int:
                    result = result[along(axis, slice(start, None, step))][along(axis, slice(room))]
                elif room == extent:
                    result, offset = (
                        result[along(axis, slice(None, None, step))],
                        start if step > 0 else extent - 1 - start,
                    )
                else:
                    indices = np.clip(start + step * self._alignment.positions(room), 0, extent - 1)
                    result = result[along(axis, indices)]
            found.append(Span(result.shape[axis], span and span[1], offset))
        # It is a copy of the elements, so that a later write to either would be missed.
        objects, ragged = self._flow.objects, self._alignment.ragged(DualArray._of(result._read()), found)
        copy, place = map(objects.place_of, (objects.adopt(ragged.array), array))
        if copy and place:
            copy.link([place, *place.aliases])
            copy.is_copy = True
        return ragged

    def arange(self, start: Any, stop: Any, step: int) -> Ragged:
        """``np.arange`` of integers."""
        count = ((stop - start if step > 0 else start - stop) + (abs(step) - 1)) // abs(step)
        length = self._numbers.select(self._numbers.truth(count < 0), 0, count)
        length = DualArray._of(self._numbers.value(length, INT64), WEAK)
        room = max(_FIRST_ROOM, min(self._flow.outer_trips() + 1, _MAX_FIRST_RANGE)) * self._growth
        self._flow.note_overflow(length > room)
        return Ragged(start + step * self._alignment.positions(room), (length,))

    def take(self, array: DualArray, indices: Ragged) -> Any:
        """``array[indices]``."""
        taken = array[self._masked(indices, 0, range(len(indices.lengths)))]
        return Ragged(taken, (*indices.lengths, *[None] * (array.ndim - 1)), indices.selection)

    def is_changing_mask(self, array: Any, key: Any) -> bool:
        """Whether `key` is a mask over the first axes of `array` that is not known."""
        if type(array) is not DualArray or type(key) is not DualArray or key.dtype.kind != "b":
            return False
        fits = key.ndim > 0 and key.size > 1 and key.shape == array.shape[: key.ndim]
        return fits and holds_symbols(self._flow.objects.read(key))

    def select(self, array: DualArray, mask: DualArray) -> Ragged:
        """``array[mask]``."""
        rows, selection = (
            self._flow.objects.new_array(x.reshape(-1, *x.shape[mask.ndim :])._read(), ARRAY)
            for x in (array, mask)
        )
        count = DualArray._of(self._numbers.value(mask.sum(), INT64), WEAK)
        return Ragged(rows, (count, *[None] * (array.ndim - mask.ndim)), selection)

    def set_selected(self, array: DualArray, mask: DualArray, new: Ragged) -> None:
        """``array[mask] = new``, where the same mask has selected `new`."""
        if new.array.shape != (mask.size, *array.shape[mask.ndim :]):
            raise NotRollable("it assigns what one mask has selected through a mask of another shape")
        self._require_same(new.selection, mask.reshape(-1))
        rows = mask.reshape(*mask.shape, *[1] * (array.ndim - mask.ndim))
        array[...] = np.where(rows, new.array.reshape(array.shape).astype(array.dtype), array)

    def _require_same(self, a: Any, b: Any) -> None:
        if a._read() is not b._read():
            self._flow.require(self._numbers.truth((a == b).all()))

    def _on_selected(self, function: Callable[..., Any], operands: Sequence[Any]) -> Ragged:
        """An elementwise function of the rows that one mask has selected, and of operands without such an axis."""
        first = next(filter(is_selection, operands))
        rank, room = first.array.ndim, len(first.array)
        for x in operands:
            if is_selection(x) and x.array.ndim == rank and len(x.array) == room:
                self._require_same(x.selection, first.selection)
            elif type(x) is Ragged or np.ndim(x) >= rank:
                raise NotRollable("it combines what a changing mask has selected with other elements")
        array = function(*(x.array if type(x) is Ragged else x for x in operands))
        return Ragged(array, first.lengths, first.selection)

    def set(self, target: Any, key: Any, new: Any) -> None:
        array, used = at_front(target)
        items = key_items(array, key)
        if items is None:
            raise NotRollable("it assigns a slice whose length changes at an array of indices")
        (view, spans), (value, own) = self._split(array, used, items, ...), in_place(new)
        rank, mask = len(spans), None
        if np.ndim(value) > rank:
            raise ValueError("assignment: the value has more axes than its target")
        for axis, span in enumerate(spans):
            inner = axis - rank + np.ndim(value)
            _, length, offset = Span(1) if inner < 0 else own[inner]
            varies = inner >= 0 and (length is not None or value.shape[inner] != 1)
            if span is None:
                if length is not None:
                    self._flow.require(self._numbers.truth(length == view.shape[axis]))
                    value = self._alignment.moved(value, inner, offset, Span(view.shape[axis]))
                continue
            (start, count, step), extent = span, view.shape[axis]
            if varies:
                self._alignment.require_equal(value.shape[inner] if length is None else length, count)
            # Only a window around the slice is written, if that is shorter than the axis.
            room, first = self.room_for(count * abs(step), extent), 0
            if room < extent:
                first = self._clamped(start if step > 0 else start + 1 - room, 0, extent - room)
                window = slice(
                    first,
                    self._numbers.operate(operator.add, first, room)
                    if type(first) is DualArray
                    else first + room,
                )
                view = self._subscripts.moved_view(view, [*along(axis, window), *[WHOLE] * (rank - 1 - axis)])
            distance = (self._alignment.positions(room) + (first - start)) * (1 if step > 0 else -1)
            number = distance if abs(step) == 1 else distance // abs(step)
            inside = (
                (number >= 0) & (number < count)
                if abs(step) == 1
                else (number >= 0) & (number < count) & (distance % abs(step) == 0)
            )
            inside = inside.reshape(room, *[1] * (rank - 1 - axis))
            mask = inside if mask is None else mask & inside
            if varies and step == 1:
                place = Span(room, count, start if type(first) is int and not first else start - first)
                value = self._alignment.moved(value, inner, offset, place)
            elif varies:
                value = value[along(inner, np.clip(number + offset, 0, value.shape[inner] - 1))]
        view[...] = value if mask is None else np.where(mask, value, view)

    def elementwise(self, function: Callable[..., Any], *operands: Any) -> Any:
        if any(map(is_selection, operands)):
            return self._on_selected(function, operands)
        alignment, located = self._alignment, list(map(in_place, operands))
        rank = max(len(spans) for _, spans in located)
        common = [
            alignment.meeting([(x, spans[axis]) for x, spans in located if len(spans) >= -axis])
            for axis in range(-rank, 0)
        ]
        arrays = (alignment.aligned(x, spans, common[rank - len(spans) :]) for x, spans in located)
        return alignment.ragged(function(*arrays), common)

    def _masked(self, obj: Any, filler: Any, axes: Sequence[int]) -> Any:
        if is_selection(obj):
            rows = obj.selection.reshape(-1, *[1] * (obj.array.ndim - 1))
            return np.where(rows, obj.array, filler) if 0 in axes else obj.array
        return self._alignment.masked(*at_front(obj), filler, axes)

    def reduce(self, function: Any, x: Ragged, axis: Any = None, keepdims: bool = False) -> Any:
        rank = len(x.lengths)
        axes = (
            tuple(range(rank))
            if axis is None
            else tuple(each % rank for each in np.atleast_1d(axis).tolist())
        )
        count = functools.reduce(operator.mul, [x.shape[each] for each in axes])
        if function in (np.max, np.min, np.argmax, np.argmin, np.mean):
            self._flow.require(self._numbers.truth(count > 0))
        extreme = np.inf if x.array.dtype.kind == "f" else np.iinfo(INT64).max
        filler = {
            np.prod: 1,
            np.all: True,
            np.any: False,
            np.max: -extreme,
            np.argmax: -extreme,
            np.min: extreme,
            np.argmin: extreme,
        }
        is_search = function in (np.argmax, np.argmin)
        if is_search and (len(axes) > 1 or is_selection(x)):
            raise NotRollable("it finds an index into a selection or a matrix whose shape changes")
        if is_search or is_selection(x):
            masked, spans = (
                self._masked(x, filler.get(function, 0), axes),
                list(map(Span, x.array.shape, x.lengths)),
            )
        else:
            array, spans = in_place(x)
            masked = self._alignment.masked(array, spans, filler.get(function, 0), axes)
        total = (np.sum if function is np.mean else function)(masked, axis=axis, keepdims=keepdims)
        kept = [Span(1) if n in axes else span for n, span in enumerate(spans) if keepdims or n not in axes]
        result = self._alignment.ragged(total / count if function is np.mean else total, kept)
        return dataclasses.replace(result, selection=x.selection) if type(result) is Ragged else result

    def matmul(self, a: Any, b: Any) -> Any:
        alignment, (x, own), (y, other) = self._alignment, in_place(a), in_place(b)
        if not (0 < len(own) < 3 and 0 < len(other) < 3):
            raise NotRollable("it multiplies stacks of matrices whose shape changes")
        inner = alignment.meeting([(x, own[-1]), (y, other[0])])
        left, right = [*own[:-1], inner], [inner, *other[1:]]
        x = alignment.masked(alignment.aligned(x, own, left), left, 0, [len(own) - 1])
        y = alignment.masked(alignment.aligned(y, other, right), right, 0, [0])
        return alignment.ragged(x @ y, [*own[:-1], *other[1:]])

    def call(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        """One of NumPy's functions, of which some operand is ragged."""
        x = args[0]
        if function in (np.dot, np.matmul, np.inner, np.vdot) and not options:
            is_real_dot = function in (np.dot, np.matmul) or all(
                len(at_front(x)[1]) == 1 and at_front(x)[0].dtype.kind != "c" for x in args
            )
            if is_real_dot:
                return self.matmul(*args)
        elif (type(function) is np.ufunc and function.nout == 1 and not options) or function in (
            np.where,
            np.clip,
            np.real,
            np.imag,
        ):
            return self.elementwise(functools.partial(function, **options), *args)
        elif function is np.outer and not options:
            return self.elementwise(operator.mul, self.get(x, (WHOLE, None)), args[1])
        elif function in (np.sum, np.prod, np.max, np.min, np.mean, np.any, np.all, np.argmax, np.argmin):
            return self.reduce(function, *args, **options)
        elif function is np.linalg.norm and len(args) == 1 and not options:
            return np.linalg.norm(self._masked(x, 0, range(len(x.lengths))))
        elif function is np.flip and len(args) == 1 and not options:
            return self.get(x, (slice(None, None, -1),) * len(x.lengths))
        elif (
            (
                function in (np.copy, np.array, np.asarray, np.zeros_like, np.ones_like, np.cumsum)
                and len(args) == 1
                and not options
            )
            and type(x) is Ragged
            and (function is not np.cumsum or len(at_front(x)[1]) == 1)
        ):
            return (
                x
                if function is np.asarray
                else Ragged(
                    function(x.array) if function is not np.array else x.array.copy(), x.lengths, x.selection
                )
            )
        raise NotRollable(
            f"it calls {getattr(function, '__name__', 'a function')} on a slice whose length changes"
        )
