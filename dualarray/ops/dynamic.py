"""Primitives for the bodies of loops: views at offsets that are values, and the checks that Python would make."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core import views
from dualarray.core.values import Value
from dualarray.core.views import FIXED, View
from dualarray.ir.dtypes import BOOL, DType, Shape
from dualarray.ops import ufuncs as ew
from dualarray.ops.indexed import gather, iota, scatter, scatter_add
from dualarray.ops.linear import (
    Linear,
    Overwriting,
    aligned,
    broadcast_to,
    full,
    view,
    with_batch,
    zero_total,
)
from dualarray.ops.primitive import Addend, Primitive, Pullback, count_of
from dualarray.ops.shaping import reshape, unchanged


class RequirementFailed(Exception):
    """An iteration cannot run as it was recorded. Python runs it instead, and raises what it has to."""


class Window(NamedTuple):
    """A view without repeats, whose starts along `axes` of the source are moved by int64 scalars."""

    view: View
    axes: tuple[int, ...]

    def at(self, offsets: Sequence[Buffer]) -> View:
        moves = dict(zip(self.axes, map(int, offsets)))
        axes = ((start + moves.get(n, 0), step, axis) for n, (start, step, axis) in enumerate(self.view.axes))
        return View(self.view.shape, tuple(axes))

    def batched(self, count: int) -> "Window":
        return Window(self.view.batched(count), tuple(axis + 1 for axis in self.axes))

    def indices(self, offsets: Sequence[Value], count: int) -> list[Value]:
        """Integer arrays that pick the window from each of `count` stacked sources, each at its own offsets."""
        (shape, axes), device = self.view.batched(count), offsets[0].device
        moves, found = dict(zip(self.batched(count).axes, offsets)), []
        for n, (start, step, axis) in enumerate(axes):
            index = full(start, (), offsets[0].dtype, device)
            if axis != FIXED:
                along = reshape(iota(shape[axis], device), (shape[axis],) + (1,) * (len(shape) - 1 - axis))
                index = ew.add(index, ew.multiply(along, step))
            if n in moves:
                index = ew.add(index, aligned(moves[n], len(shape) - 1))
            found.append(broadcast_to(index, shape))
        return found


class DynamicView(Linear):
    """The `Window` that is ``params``, of the first input, at the offsets that follow. They are in range."""

    aliases = True

    def infer(self, inputs: Sequence[Any], params: Window) -> tuple[Shape, DType]:
        return params.view.shape, inputs[0].dtype

    def evaluate(self, backend: Backend, params: Window, *buffers: Buffer) -> Buffer:
        return views.apply_view(backend.library, buffers[0], params.at(buffers[1:])).copy()

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Window) -> Value:
        count = count_of(inputs, batched)
        if not any(batched[1:]):
            return self.bind(inputs, params.batched(count))
        source, *offsets = (with_batch(value, has, count) for value, has in zip(inputs, batched))
        return gather(source, params.indices(offsets, count))

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Window) -> Pullback:
        return (lambda cotangent, *offsets: Addend(_add_in_window, (cotangent, params, offsets))), (
            *inputs[1:],
        )


def _add_in_window(total: Any, model: Any, part: Value, window: Window, offsets: Sequence[Value]) -> Any:
    total = total or zero_total(model)
    total.value = dynamic_update(total.value, part, window, offsets, add=True)
    return total


class DynamicUpdate(Overwriting):
    """``base[window] = part``, or ``+=``, of ``(base, part, *offsets)`` with ``params = (window, add)``."""

    def write(self, backend: Backend, params: tuple[Window, bool], target: Buffer, *buffers: Buffer) -> None:
        place = views.apply_view(backend.library, target, params[0].at(buffers[1:]))
        place[...] = place + buffers[0] if params[1] else buffers[0]

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: tuple[Window, bool]) -> Value:
        count, (window, add) = count_of(inputs, batched), params
        base, part, *offsets = (with_batch(value, has, count) for value, has in zip(inputs, batched))
        if any(batched[2:]):
            return (scatter_add if add else scatter)(base, part, window.indices(offsets, count))
        return dynamic_update(base, part, window.batched(count), inputs[2:], add)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: tuple[Window, bool]) -> Pullback:
        window, add = params
        if index:
            return dynamic_view, (window, inputs[2:])
        return (unchanged, ()) if add else (_cleared, (window, inputs[2:]))


def _cleared(cotangent: Value, window: Window, offsets: Sequence[Value]) -> Value:
    zeros = full(0, window.view.shape, cotangent.dtype, cotangent.device)
    return dynamic_update(cotangent, zeros, window, offsets)


class Check(Primitive):
    """An operation that may raise `RequirementFailed`, and so runs even if its result is not used."""

    def infer(self, inputs: Sequence[Any], params: Any) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def must_run_now(self, inputs: Sequence[Any], params: Any) -> bool:
        return True

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Any) -> Value:
        return self.bind(inputs, params)


class CheckIndex(Check):
    """int64 indices, counted from the start of an axis whose length is ``params``."""

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        (indices,) = buffers
        if ((indices < -params) | (indices >= params)).any():
            raise RequirementFailed
        return indices % params


class Require(Check):
    """Its bools, which must all be true."""

    def evaluate(self, backend: Backend, params: None, *buffers: Buffer) -> Buffer:
        if not buffers[0].all():
            raise RequirementFailed
        return buffers[0].copy()


class Detach(Primitive):
    """The same value without a derivative."""

    aliases = True
    infer, batch = Check.infer, Check.batch

    def evaluate(self, backend: Backend, params: None, *buffers: Buffer) -> Buffer:
        return buffers[0]

    def jvp(self, *unused: Any) -> None:
        return None

    vjp = jvp  # type: ignore[assignment]


DYNAMIC_VIEW, DYNAMIC_UPDATE = DynamicView("dynamic_view"), DynamicUpdate("dynamic_update")
CHECK_INDEX, REQUIRE, DETACH = CheckIndex("check_index"), Require("require"), Detach("detach")


def dynamic_view(x: Value, window: Window, offsets: Sequence[Value]) -> Value:
    return DYNAMIC_VIEW.bind((x, *offsets), window) if offsets else view(x, window.view)


def dynamic_update(
    base: Value, part: Value, window: Window, offsets: Sequence[Value], add: bool = False
) -> Value:
    return DYNAMIC_UPDATE.bind((base, part, *offsets), (window, add)) if part.size else base


@functools.lru_cache(maxsize=256)
def row_window(shape: Shape) -> Window:
    """The window of one row, which is the array without its first axis."""
    rest = (views.along(axis, extent) for axis, extent in enumerate(shape[1:]))
    return Window(View(shape[1:], ((0, 0, FIXED), *rest)), (0,))


def require(condition: Value) -> None:
    assert condition.dtype == BOOL
    REQUIRE.bind((condition,))
