"""Concatenation, and rolling as a case of it."""

from collections.abc import Sequence
from typing import Any

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core import views
from dualarray.core.values import Value
from dualarray.core.views import View
from dualarray.ir.dtypes import FUSED_DTYPES, DType, Shape
from dualarray.ops.linear import Linear, view, with_batch
from dualarray.ops.primitive import Pullback, count_of
from dualarray.ops.shaping import Piecewise, narrow

#: A kernel computes every piece at every point, so many pieces are better copied.
_MOST_FUSED_PIECES = 4


class Concatenate(Linear, Piecewise):
    """``params = (axis, edges)``, where input i fills ``edges[i]:edges[i + 1]``."""

    def infer(self, inputs: Sequence[Any], params: tuple[int, Shape]) -> tuple[Shape, DType]:
        return _joined(inputs[0].shape, params), inputs[0].dtype

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: Any) -> bool:
        return dtype in FUSED_DTYPES and len(inputs) <= _MOST_FUSED_PIECES

    def windows(self, shapes: Sequence[Shape], params: tuple[int, Shape]) -> list[View]:
        return [_window(_joined(shapes[0], params), index, params) for index in range(len(shapes))]

    def evaluate(self, backend: Backend, params: tuple[int, Shape], *buffers: Buffer) -> Buffer:
        return backend.library.concatenate(buffers, params[0])

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: tuple[int, Shape]) -> Value:
        count = count_of(inputs, batched)
        return concatenate(
            [with_batch(value, has, count) for value, has in zip(inputs, batched)], params[0] + 1
        )

    def pull(self, index: int, out: Value, inputs: Sequence[Value], params: tuple[int, Shape]) -> Pullback:
        return view, (_window(out.shape, index, params),)


def _joined(shape: Shape, params: tuple[int, Shape]) -> Shape:
    axis, edges = params
    return (*shape[:axis], edges[-1], *shape[axis + 1 :])


def _window(shape: Shape, index: int, params: tuple[int, Shape]) -> View:
    axis, edges = params
    return views.slicing(shape, axis, range(edges[index], edges[index + 1]))


_CONCATENATE = Concatenate("concatenate")


def concatenate(pieces: Sequence[Value], axis: int) -> Value:
    filled = [piece for piece in pieces if piece.shape[axis]] or pieces[:1]
    if len(filled) == 1:
        return filled[0]
    edges = [0]
    for piece in filled:
        edges.append(edges[-1] + piece.shape[axis])
    return _CONCATENATE.bind(filled, (axis, tuple(edges)))


def roll(x: Value, shift: int, axis: int) -> Value:
    extent = x.shape[axis]
    split = -shift % extent if extent else 0
    return concatenate([narrow(x, axis, range(split, extent)), narrow(x, axis, range(split))], axis)
