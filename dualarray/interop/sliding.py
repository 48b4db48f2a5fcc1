"""Convolution over the last axes of two arrays. Their other axes broadcast.

The primitive slides a kernel over a signal that is no smaller: ``out[i] = sum_j x[i + j] k[j]``. It is bilinear.
The kernel's cotangent is that of the result slid over the signal, and the signal's is the full convolution of
that of the result with the kernel.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value
from dualarray.ir.dtypes import DType, Shape
from dualarray.ops.broadcast import broadcast_shapes
from dualarray.ops.joining import padded
from dualarray.ops.linear import Broadcasting
from dualarray.ops.lines import flipped
from dualarray.ops.primitive import Pullback
from dualarray.ops.ufuncs import add


class Slide(Broadcasting):
    """``params`` is the number of axes to slide along. Both inputs have at least so many."""

    def infer(self, inputs: Sequence[Any], params: int) -> tuple[Shape, DType]:
        x, k = (each.shape for each in inputs)
        extents = tuple(n - m + 1 for n, m in zip(x[-params:], k[-params:]))
        return broadcast_shapes("convolve", x[:-params], k[:-params]) + extents, inputs[0].dtype

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        library, (x, k), (shape, dtype) = backend.library, buffers, self.infer(buffers, params)
        stack, extents, taps = shape[:-params], shape[-params:], k.shape[-params:]
        out = library.zeros(shape, dtype)

        def window(corner: Shape, lengths: Shape) -> Buffer:
            return x[(..., *[slice(at, at + n) for at, n in zip(corner, lengths)])]

        # Whichever takes the fewest calls: one for each line, for each tap, or for each place.
        if library is np and params == 1 and math.prod(stack) <= min(taps[0], extents[0]):
            x, k = (np.broadcast_to(each, stack + each.shape[-1:]) for each in (x, k.conj()))
            for line in np.ndindex(stack):
                out[line] = np.correlate(x[line], k[line])
        elif math.prod(taps) <= math.prod(extents):
            for tap in np.ndindex(taps):
                out += window(tap, extents) * k[(..., *[slice(at, at + 1) for at in tap])]
        else:
            for place in np.ndindex(extents):
                out[(..., *place)] = (window(place, taps) * k).sum(axis=tuple(range(-params, 0)))
        return out

    def jvp(self, out: Value, inputs: Sequence[Value], tangents: Sequence[Any], params: int) -> Value:
        (x, k), (dx, dk) = inputs, tangents
        by_signal = dx and self.batch((dx, k), (True, False), params)
        by_kernel = dk and self.batch((x, dk), (False, True), params)
        return add(by_signal, by_kernel) if dx and dk else by_signal or by_kernel

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return (_to_kernel, (inputs[0], params)) if index else (convolve, (inputs[1], params))


_SLIDE = Slide("slide")


def slide(x: Value, kernel: Value, count: int) -> Value:
    return _SLIDE.bind((x, kernel), count)


def _to_kernel(cotangent: Value, x: Value, count: int) -> Value:
    return slide(x, cotangent, count)


def convolve(x: Value, y: Value, count: int = 1) -> Value:
    """The full convolution over the last `count` axes."""
    if math.prod(x.shape[-count:]) < math.prod(y.shape[-count:]):
        x, y = y, x
    for axis in range(-count, 0):
        x, y = padded(x, axis, y.shape[axis] - 1, y.shape[axis] - 1), flipped(y, axis)
    return slide(x, y, count)
