"""Reductions. ``params`` is the sorted tuple of axes, which the result lacks."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core import views
from dualarray.core.devices import CPU
from dualarray.core.values import Data, Value
from dualarray.ir.dtypes import FUSED_DTYPES, DType, Shape
from dualarray.ops.broadcast import astype, times_partial
from dualarray.ops.joining import concatenate, padded
from dualarray.ops.linear import full, view
from dualarray.ops.primitive import Primitive, Pullback, runs_at_once
from dualarray.ops.scans import FirstDerivative
from dualarray.ops.shaping import narrow, permute, reshape
from dualarray.ops.ufuncs import equal, multiply, reciprocal


class Reduction(Primitive):
    """`weights(x, out, axes)` gives the partial of the result with respect to each element.

    Forward: ``sum(tangent * weights)``. Reverse: ``cotangent * weights``, with the cotangent broadcast.
    """

    def __init__(self, name: str, ufunc: np.ufunc, opcode: str, weights: Callable[..., Value] | None) -> None:
        super().__init__(name)
        self.opcode = opcode
        self._ufunc = ufunc
        self._weights = weights

    def __call__(self, x: Value, axes: tuple[int, ...]) -> Value:
        return self.bind((x,), axes) if axes else x

    def infer(self, inputs: Sequence[Any], params: tuple[int, ...]) -> tuple[Shape, DType]:
        return tuple([n for axis, n in enumerate(inputs[0].shape) if axis not in params]), inputs[0].dtype

    def work(self, inputs: Sequence[Any], shape: Shape, params: Any) -> int:
        return math.prod(inputs[0].shape)

    def fuses(self, inputs: Sequence[Any], dtype: DType, params: Any) -> bool:
        return dtype in FUSED_DTYPES and dtype.kind != ("c" if self.opcode in ("max", "min") else "b")

    def apply(self, inputs: Sequence[Data], params: tuple[int, ...]) -> Data:
        (x,) = inputs
        if x.size and runs_at_once(x.size, x, x):
            return Data(self.evaluate(CPU.backend, params, x.buffer), CPU)
        return super().apply(inputs, params)

    def evaluate(self, backend: Backend, params: tuple[int, ...], *buffers: Buffer) -> Buffer:
        (x,) = buffers
        if backend.library is np:
            return self._ufunc.reduce(x, params, x.dtype)
        return getattr(x, self.name)(params).astype(x.dtype, copy=False)

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: tuple[int, ...]) -> Value:
        return self(inputs[0], _after_batch(params))

    def jvp(
        self, out: Value, inputs: Sequence[Value], tangents: Sequence[Any], params: tuple[int, ...]
    ) -> Value:
        (tangent,) = tangents
        if self._weights:
            tangent = times_partial(tangent, self._weights(inputs[0], out, params))
        return sum_over(tangent, _after_batch(params))

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: tuple[int, ...]) -> Pullback:
        if self._weights is None:
            return view, (views.spreading(inputs[0].shape, params),)
        return self._weigh, (inputs[0], out, params)

    def _weigh(self, cotangent: Value, x: Value, out: Value, axes: tuple[int, ...]) -> Value:
        assert self._weights
        return times_partial(spread(cotangent, x.shape, axes), self._weights(x, out, axes))


def _after_batch(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)


def spread(reduced: Value, shape: Shape, axes: tuple[int, ...]) -> Value:
    """Broadcast the result of a reduction along `axes` back to `shape`."""
    return view(reduced, views.spreading(shape, axes))


def _tie_weights(x: Value, out: Value, axes: tuple[int, ...]) -> Value:
    """The partials of an extreme: equal among the elements that attain it, and NaN if it is NaN."""
    attains = astype(equal(x, spread(out, x.shape, axes)), x.dtype)
    return multiply(attains, spread(reciprocal(sum_over(attains, axes)), x.shape, axes))


def _cofactors(x: Value, out: Value, axes: tuple[int, ...]) -> Value:
    """The product of all other elements. It uses no division, so zeros are safe at every order."""
    order = [*axes, *(axis for axis in range(len(x.shape)) if axis not in axes)]
    moved = permute(x, order)
    lines = reshape(moved, (math.prod(moved.shape[: len(axes)]), *out.shape))
    # Among three, each is a single product, which fuses and has no intermediate result.
    others = _OTHERS.bind((lines,), -len(lines.shape)) if lines.shape[0] > 3 else _products_of_others(lines)
    return permute(reshape(others, moved.shape), [order.index(axis) for axis in range(len(order))])


def _products_of_others(x: Value) -> Value:
    """For each element, the product of the others along axis 0: its partner's times all the other pairs'."""
    count = x.shape[0]
    if count <= 1:
        return full(1, x.shape, x.dtype, x.device)
    half = (count + 1) // 2
    first = narrow(x, 0, range(half))
    second = padded(narrow(x, 0, range(half, count)), 0, 0, count % 2, 1)
    pairs = _products_of_others(multiply(first, second))
    return concatenate([multiply(pairs, second), narrow(multiply(pairs, first), 0, range(count - half))], 0)


_OTHERS = FirstDerivative(
    "products_of_others",
    lambda a, x: a.product(a.products_before(x), a.products_before(x[::-1])[::-1]),
    lambda x, axis: _products_of_others(x),  # a batch axis is added only below every derivative
)
sum_over = Reduction("sum", np.add, "add", None)
prod_over = Reduction("prod", np.multiply, "mul", _cofactors)
max_over = Reduction("max", np.maximum, "max", _tie_weights)
min_over = Reduction("min", np.minimum, "min", _tie_weights)


def sum_to(x: Value, shape: Shape) -> Value:
    """Undo a broadcast from `shape` by summing."""
    return reshape(sum_over(x, _stretched_axes(x.shape, shape)), shape)


@functools.lru_cache(maxsize=1024)
def _stretched_axes(result: Shape, shape: Shape) -> tuple[int, ...]:
    extra = len(result) - len(shape)
    return tuple(
        axis for axis, n in enumerate(result) if n != 1 and (axis < extra or shape[axis - extra] != n)
    )
