"""Concatenation, and stacking and rolling as cases of it."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core import views
from dualarray.core.devices import CPU
from dualarray.core.settings import settings
from dualarray.core.values import Value
from dualarray.core.views import FIXED, View, along
from dualarray.ir.dtypes import FUSED_DTYPES, DType, Shape
from dualarray.ops.linear import Linear, all_batched, full, view
from dualarray.ops.primitive import Pullback
from dualarray.ops.shaping import Piecewise, narrow, reshape

#: A kernel computes every piece at every point, so many pieces are better copied.
_MAX_FUSED_PIECES = 4


class Concatenate(Linear, Piecewise):
    """``params = (axis, edges)``, where input i fills ``edges[i]:edges[i + 1]``."""

    def infer(self, inputs: Sequence[Any], params: tuple[int, Shape]) -> tuple[Shape, DType]:
        return with_length(inputs[0].shape, params[0], params[1][-1]), inputs[0].dtype

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: Any) -> bool:
        return dtype in FUSED_DTYPES and len(inputs) <= _MAX_FUSED_PIECES

    def windows(self, shapes: Sequence[Shape], params: tuple[int, Shape]) -> list[View]:
        return [self._window(shape, index, params) for index, shape in enumerate(shapes)]

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def _window(piece: Shape, index: int, params: Any) -> View:
        axis, edges = params
        return views.slicing(with_length(piece, axis, edges[-1]), axis, range(edges[index], edges[index + 1]))

    def evaluate(self, backend: Backend, params: tuple[int, Shape], *buffers: Buffer) -> Buffer:
        return backend.library.concatenate(buffers, params[0])

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: tuple[int, Shape]) -> Value:
        return concatenate(all_batched(inputs, batched), params[0] + 1)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: tuple[int, Shape]) -> Pullback:
        return view, (self._window(inputs[index].shape, index, params),)


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    """The shape with another length along one axis, which may be counted from either end."""
    axis %= len(shape)
    return (*shape[:axis], length, *shape[axis + 1 :])


class Stack(Concatenate):
    """A concatenation along a new axis, which ``params`` is. It spares each of many pieces a reshape."""

    def infer(self, inputs: Sequence[Any], params: Any) -> tuple[Shape, DType]:
        shape = inputs[0].shape
        return (*shape[:params], len(inputs), *shape[params:]), inputs[0].dtype

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: Any) -> bool:
        return False

    def evaluate(self, backend: Backend, params: Any, *buffers: Buffer) -> Buffer:
        if backend.library is np and not params:
            return np.array(buffers)  # numpy.stack takes a microsecond for each piece
        key = (slice(None),) * params + (None,)
        return backend.library.concatenate([x[key] for x in buffers], params)

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Any) -> Value:
        return stack(all_batched(inputs, batched), params + 1)

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def _window(piece: Shape, index: int, params: Any) -> View:
        axes = [along(own, extent) for own, extent in enumerate(piece)]
        axes.insert(params, (index, 0, FIXED))
        return View(piece, tuple(axes))


_CONCATENATE, _STACK = Concatenate("concatenate"), Stack("stack")


def stack(pieces: Sequence[Value], axis: int = 0) -> Value:
    """The pieces have one shape and dtype."""
    first = pieces[0]
    if len(pieces) > _MAX_FUSED_PIECES or (first.size < settings().eager_below and first.device is CPU):
        return _STACK.bind(pieces, axis)
    shape = (*first.shape[:axis], 1, *first.shape[axis:])
    return concatenate([reshape(piece, shape) for piece in pieces], axis)


def concatenate(pieces: Sequence[Value], axis: int) -> Value:
    filled = [piece for piece in pieces if piece.shape[axis]] or pieces[:1]
    if len(filled) == 1:
        return filled[0]
    edges = [0]
    for piece in filled:
        edges.append(edges[-1] + piece.shape[axis])
    return _CONCATENATE.bind(filled, (axis, tuple(edges)))


def padded(x: Value, axis: int, before: int, after: int, number: Any = 0) -> Value:
    """`x` with so many copies of a number before and after it, along an axis counted from either end."""
    ends = [full(number, with_length(x.shape, axis, n), x.dtype, x.device) for n in (before, after)]
    return concatenate([ends[0], x, ends[1]], axis % len(x.shape))


def roll(x: Value, shift: int, axis: int) -> Value:
    extent = x.shape[axis]
    split = -shift % extent if extent else 0
    return concatenate([narrow(x, axis, range(split, extent)), narrow(x, axis, range(split))], axis)
