"""Discrete Fourier transforms along one axis.

The matrix of a complex transform is symmetric, so under Note [Cotangents] it is its own transpose. Between
``n`` real numbers and half of their spectrum, with ``e = exp(-2 pi i k t / n)`` and up to the scale,

    rfft(x)[k] = sum_t x[t] e        irfft(z)[t] = Re sum_k m[k] conj(z[k]) e

where ``m[k]`` is 2 if frequency ``k`` also stands for ``-k``, and 1 if it is its own mirror image. So the
transpose of `rfft` is ``irfft(conj(c) / m)``, and that of `irfft` is ``m conj(rfft(c))``.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value, constant
from dualarray.ir.dtypes import COMPLEX64, DType, Shape, real_dtype
from dualarray.ops import ufuncs as ew
from dualarray.ops.indexed import iota
from dualarray.ops.joining import with_length
from dualarray.ops.linear import Broadcasting, Linear
from dualarray.ops.primitive import Pullback
from dualarray.ops.shaping import reshape

#: For each `norm`, the one that gives a transform of the opposite direction the same scale.
OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


class Line(NamedTuple):
    #: The length of the signal. The input has that length already, or that of its half spectrum.
    n: int
    #: Counted from the end, so that batching does not move it.
    axis: int
    norm: str

    def opposite(self) -> "Line":
        return self._replace(norm=OPPOSITE[self.norm])


class Transform(Broadcasting, Linear):
    """A Fourier transform along one axis, named as in ``numpy.fft``. ``params`` is a `Line`."""

    def __call__(self, x: Value, line: Line) -> Value:
        return self.bind((x,), line)

    def evaluate(self, backend: Backend, params: Line, *buffers: Buffer) -> Buffer:
        out = getattr(backend.library.fft, self.name)(buffers[0], *params)
        return out.astype(self.infer(buffers, params)[1], copy=False)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Line) -> Pullback:
        return self.transpose, (params,)

    def transpose(self, cotangent: Value, line: Line) -> Value:
        return self(cotangent, line)


class FromReal(Transform):
    def infer(self, inputs: Sequence[Any], params: Line) -> tuple[Shape, DType]:
        (x,) = inputs
        return with_length(x.shape, params.axis, params.n // 2 + 1), np.promote_types(x.dtype, COMPLEX64)

    def transpose(self, cotangent: Value, line: Line) -> Value:
        return irfft(ew.conjugate(_weighted(cotangent, line, 0.5)), line.opposite())


class ToReal(Transform):
    def infer(self, inputs: Sequence[Any], params: Line) -> tuple[Shape, DType]:
        return with_length(inputs[0].shape, params.axis, params.n), real_dtype(inputs[0].dtype)

    def evaluate(self, backend: Backend, params: Line, *buffers: Buffer) -> Buffer:
        library, (z,) = backend.library, buffers
        if (
            library is not np
        ):  # NumPy ignores the imaginary parts that a real signal cannot have; cuFFT may not
            k = library.arange(z.shape[params.axis]).reshape(-1, *(1,) * (-1 - params.axis))
            z = library.where(2 * k % params.n == 0, z.real, z)
        return super().evaluate(backend, params, z)

    def transpose(self, cotangent: Value, line: Line) -> Value:
        return _weighted(ew.conjugate(rfft(cotangent, line.opposite())), line, 2)


def _weighted(half: Value, line: Line, weight: float) -> Value:
    """A half spectrum, with the frequencies that stand for two multiplied by `weight`."""
    k = reshape(iota(half.shape[line.axis], half.device), (half.shape[line.axis], *(1,) * (-1 - line.axis)))
    alone = ew.equal(ew.remainder(ew.multiply(k, 2), line.n), 0)
    return ew.multiply(half, ew.where(alone, 1, constant(weight, half.dtype, half.device)))


fft, ifft, rfft, irfft = Transform("fft"), Transform("ifft"), FromReal("rfft"), ToReal("irfft")
