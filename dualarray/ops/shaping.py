"""Views and reshapes, and writing through a view."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core import views
from dualarray.core.devices import CPU
from dualarray.core.ownership import Cell, is_donated, is_sole_owner, rewrite
from dualarray.core.settings import MIN_FUSED_ELEMENTS
from dualarray.core.values import Borrowed, Data, Value, constant, evaluate
from dualarray.core.views import FIXED, View
from dualarray.ir.builder import Term
from dualarray.ir.dtypes import FUSED_DTYPES, DType, Shape
from dualarray.ops.linear import (
    MAX_DEFERRED_SLICES,
    Linear,
    Overwriting,
    all_batched,
    full,
    is_small_slice,
    materialize_slice,
    view,
    zero_total,
)
from dualarray.ops.primitive import TABLE, Addend, Primitive, Pullback, count_of, runs_at_once


class ViewOp(Linear):
    """``params`` is a `View`."""

    aliases = is_view = True

    def infer(self, inputs: Sequence[Any], params: View) -> tuple[Shape, DType]:
        return params.shape, inputs[0].dtype

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: View) -> bool:
        return dtype in FUSED_DTYPES

    def apply(self, inputs: Sequence[Data], params: View) -> Data:
        (source,) = inputs
        expression = source.expression
        if expression is not None:
            # A small slice stays a step of its own: once evaluated, it lets go of the large array behind it.
            if expression[0] is self and not is_small_slice(source.size, expression[1][0].shape):
                (source,), params = expression[1], expression[2].then(params)
            if getattr(source, "uses", 0) > MAX_DEFERRED_SLICES and is_small_slice(
                math.prod(params.shape), source.shape
            ):
                evaluate((source,), "reading an array piece by piece")
        elif source.device is CPU:
            if not params.shape:
                return Data(source.buffer[views.plain_index(params)], CPU)
            size, take = _taker(params, source.size)
            if size and runs_at_once(size, source, source):
                return (
                    self.run(inputs, params, CPU)
                    if type(source) is Borrowed
                    else Data(take(source.buffer), CPU)
                )
        return super().apply((source,), params)

    def evaluate(self, backend: Backend, params: View, *buffers: Buffer) -> Buffer:
        part = views.apply_view(backend.library, buffers[0], params)
        # A copy lets go of the source, which can then be freed or written in place.
        return part.copy() if is_small_slice(part.size, buffers[0].shape) else part

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: View) -> Value:
        return view(inputs[0], params.batched(inputs[0].shape[0]))

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: View) -> Pullback:
        if not params.shape and inputs[0].size > 1:
            return _to_element, (params,)
        return _unview, (params, inputs[0].shape)


@functools.lru_cache(maxsize=2048)
def _taker(index_map: View, source_size: int) -> tuple[int, Callable[[Buffer], Buffer]]:
    """The size of a view, and the quickest way to what `ViewOp.evaluate` gives on the CPU."""
    size, key = math.prod(index_map.shape), views.plain_index(index_map)
    if key is not None:
        return size, (lambda x: x[key].copy()) if is_small_slice(
            size, (source_size,)
        ) else operator.itemgetter(key)
    if size == source_size and index_map.axes == ((0, 1, 1), (0, 1, 0)) and len(index_map.shape) == 2:
        return size, operator.attrgetter("T")
    return size, functools.partial(VIEW.evaluate, CPU.backend, index_map)


def _to_element(cotangent: Value, index_map: View) -> Addend:
    return Addend(_add_in_window, (cotangent, index_map))


def _add_in_window(total: Cell | None, model: Any, part: Value, window: View) -> Cell:
    total = total or zero_total(model)
    if not write_at_once(total, part, window, True):
        rewrite(total, add_into, part, window)
    return total


def _unview(cotangent: Value, index_map: View, source: Shape) -> Value | Addend:
    """Sum over the broadcast axes, then put each element back where it came from."""
    repeats, index_map, covers = _way_back(index_map, source)
    if repeats:
        cotangent = TABLE["sum"].bind((cotangent,), repeats)
    return view(cotangent, index_map) if covers else Addend(_add_in_window, (cotangent, index_map))


@functools.lru_cache(maxsize=2048)
def _way_back(index_map: View, source: Shape) -> tuple[tuple[int, ...], View, bool]:
    """The broadcast axes, and the view without them, or its inverse if it covers the source."""
    repeats = index_map.repeats()
    if repeats:
        axes = tuple((a, b, c - sum(axis < c for axis in repeats)) for a, b, c in index_map.axes)
        index_map = View(tuple(n for axis, n in enumerate(index_map.shape) if axis not in repeats), axes)
    if not index_map.covers(source):
        return repeats, index_map, False
    inverse = [(0, 0, FIXED)] * len(index_map.shape)
    for source_axis, (start, step, axis) in enumerate(index_map.axes):
        if axis != FIXED:
            inverse[axis] = (start, step, source_axis)  # the whole axis, forwards or backwards
    return repeats, View(source, tuple(inverse)), True


class Reshape(Linear):
    """``params`` is the new shape. Merged axes have no index map, so this does not fuse."""

    aliases = True

    def infer(self, inputs: Sequence[Any], params: Shape) -> tuple[Shape, DType]:
        return params, inputs[0].dtype

    def evaluate(self, backend: Backend, params: Shape, *buffers: Buffer) -> Buffer:
        return buffers[0].reshape(params)

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Shape) -> Value:
        return reshape(inputs[0], (inputs[0].shape[0], *params))

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Shape) -> Pullback:
        return reshape, (inputs[0].shape,)


class Piecewise(Primitive):
    """A primitive each of whose inputs fills a box of the result. Where boxes overlap, `merge` decides."""

    def windows(self, shapes: Sequence[Shape], params: Any) -> list[View]:
        """For each input, the view of the result that it fills. Steps are 1 or -1."""
        raise NotImplementedError

    def merge(self, earlier: Term, later: Term, params: Any) -> Term:
        return later


class Update(Overwriting, Piecewise):
    """``base[window] = part``, or ``+=``, with ``params = (window, add)``. The window has no repeats.

    Reverse: the part gets ``cotangent[window]``; the base gets the cotangent, zeroed in the window unless
    the part was added.
    """

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: tuple[View, bool]) -> bool:
        return dtype in FUSED_DTYPES and all(abs(step) <= 1 for _, step, _ in params[0].axes)

    def windows(self, shapes: Sequence[Shape], params: tuple[View, bool]) -> list[View]:
        return [views.whole(shapes[0]), params[0]]

    def merge(self, earlier: Term, later: Term, params: tuple[View, bool]) -> Term:
        return earlier + later if params[1] else later

    def apply(self, inputs: Sequence[Data], params: tuple[View, bool]) -> Data:
        base, part = inputs
        if _is_at_hand(part, params[0]) and base.device is CPU and is_donated(base):
            self.write(CPU.backend, params, base.buffer, part.buffer)
            return Data(base.buffer, CPU)
        return super().apply(inputs, params)

    def write(self, backend: Backend, params: tuple[View, bool], target: Buffer, *buffers: Buffer) -> None:
        window, add = params
        if window.shape:
            target, key = views.apply_view(backend.library, target, window), ...
        else:
            key = views.plain_index(window)
        if add:
            target[key] += buffers[0]
        else:
            target[key] = buffers[0]

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: tuple[View, bool]) -> Value:
        window, add = params
        return self.bind(all_batched(inputs, batched), (window.batched(count_of(inputs, batched)), add))

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: tuple[View, bool]) -> Pullback:
        window, add = params
        if index == 1:
            return (view if add else _taken), (window,)
        return (unchanged, ()) if add else (cleared, (window,))

    def vjp_in_place(self, cotangent: Cell, function: Callable[..., Any], saved: tuple[Any, ...]) -> None:
        zero = constant(0, cotangent.value.dtype, cotangent.value.device)
        if function is cleared and not write_at_once(cotangent, zero, saved[0], False):
            rewrite(cotangent, cleared, *saved)


def _is_at_hand(part: Any, window: View) -> bool:
    """Whether a write is too small to be worth deferring, and has nothing to wait for."""
    size = math.prod(window.shape)
    return not part.height and size < MIN_FUSED_ELEMENTS and runs_at_once(size, part, part)


def write_at_once(holder: Cell, part: Any, window: View, add: bool) -> bool:
    """`rewrite` with an update, if that is a small write into a buffer that is the holder's alone."""
    if not _is_at_hand(part, window) or not is_sole_owner(holder):
        return False
    _UPDATE.write(CPU.backend, (window, add), holder.value.buffer, part.buffer)  # type: ignore[attr-defined]
    return True


def unchanged(value: Value) -> Value:
    return value


def _taken(cotangent: Value, window: View) -> Value:
    return materialize_slice(view(cotangent, window), cotangent)


def cleared(cotangent: Value, window: View) -> Value:
    return update(cotangent, full(0, window.shape, cotangent.dtype, cotangent.device), window)


VIEW, _RESHAPE, _UPDATE = ViewOp("view"), Reshape("reshape"), Update("update")


def reshape(x: Value, shape: Shape) -> Value:
    if x.shape == shape:
        return x
    index_map = views.reshaping(x.shape, shape)
    return view(x, index_map) if index_map else _RESHAPE.bind((x,), shape)


def permute(x: Value, order: Sequence[int]) -> Value:
    return view(x, views.permuting(x.shape, tuple(order)))


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(len(x.shape)) if axis != source]
    order.insert(destination, source)
    return permute(x, order)


def narrow(x: Value, axis: int, indices: range) -> Value:
    return view(x, views.slicing(x.shape, axis, indices))


def update(base: Value, part: Value, window: View) -> Value:
    """`base` with `part`, which has the window's shape, written into the window."""
    return _UPDATE.bind((base, part), (window, False)) if part.size else base


def add_into(base: Value, part: Value, window: View) -> Value:
    return _UPDATE.bind((base, part), (window, True)) if part.size else base
