"""Solves linear recurrences on buffers, along axis 0, in arithmetic whose products stay in range.

A run of factors can overflow or underflow although every result is an ordinary number, as in the partials of
``prod([1e200, 1e-200, 1e200, 1e-200])``. Everywhere here zero wins over infinity, as in `strong_multiply`.
"""

from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.ir.dtypes import FLOAT64
from dualarray.ops.broadcast import strong_multiply

#: While running products stay within this factor of one, that of any run is far from overflow.
_ROOM = 2.0**400


class Doubles:
    """Ordinary arithmetic in double precision."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._library: Any = backend.library

    def encoded(self, x: Buffer) -> Buffer:
        """A new array."""
        return x.astype(np.promote_types(x.dtype, FLOAT64))

    def decoded(self, x: Buffer) -> Buffer:
        return x

    def sum(self, x: Buffer, y: Buffer) -> Buffer:
        return x + y

    def product(self, x: Buffer, y: Buffer) -> Buffer:
        return strong_multiply.evaluate(self._backend, None, x, y)

    def products_before(self, x: Buffer) -> Buffer:
        products = self._library.empty_like(x)
        products[0] = 1
        products[1:] = self._library.cumprod(x[:-1], axis=0)
        return products

    def solved(self, factors: Buffer, states: Buffer) -> Buffer:
        """Turn terms into states in place, in linear work and logarithmically many calls.

        Two steps at a time are a recurrence of the even places alone, and each odd place is one step on.
        """
        if states.shape[0] > 1:
            even, odd, into_odd, into_even = states[::2], states[1::2], factors[::2], factors[1::2]
            pairs = into_even.shape[0]
            even[1:] = self.sum(even[1:], self.product(into_even, odd[:pairs]))
            self.solved(self.product(into_even, into_odd[:pairs]), even)
            odd[...] = self.sum(odd, self.product(into_odd, even[: odd.shape[0]]))
        return states


class Unbounded(Doubles):
    """A last axis holds each number's mantissa and its binary exponent, which has no bounds."""

    def encoded(self, x: Buffer) -> Buffer:
        return self._normalised(super().encoded(x), 0)

    def decoded(self, x: Buffer) -> Buffer:
        return self._shifted(x[..., 0], x[..., 1].real)

    def sum(self, x: Buffer, y: Buffer) -> Buffer:
        top = self._library.maximum(x[..., 1].real, y[..., 1].real)
        a, b = (self._shifted(each[..., 0], each[..., 1].real - top) for each in (x, y))
        return self._normalised(a + b, top)

    def product(self, x: Buffer, y: Buffer) -> Buffer:
        return self._normalised(super().product(x[..., 0], y[..., 0]), (x[..., 1] + y[..., 1]).real)

    def products_before(self, x: Buffer) -> Buffer:
        terms = self._library.zeros_like(x[..., 0])
        terms[0] = 1
        return self.solved(x[:-1], self.encoded(terms))

    def _normalised(self, x: Buffer, exponents: Any) -> Buffer:
        library = self._library
        excess = library.floor(library.log2(abs(x)))
        excess = library.where(library.isfinite(excess), excess, 0)
        out = library.empty((*x.shape, 2), x.dtype)
        out[..., 0] = self._shifted(x, -excess)
        out[..., 1] = library.where(x == 0, -(2.0**52), exponents + excess)  # zero is the lesser in any sum
        return out

    def _shifted(self, x: Buffer, exponents: Buffer) -> Buffer:
        """``x * 2**exponents``, in two steps because that power may be out of range."""
        library = self._library
        exponents = library.maximum(library.minimum(exponents, 2000), -2000)
        half = library.floor(exponents / 2)
        return x * library.exp2(half) * library.exp2(exponents - half)


def arithmetic_for(backend: Backend, factors: Buffer) -> Doubles:
    """The quicker one that is safe."""
    library, sizes = backend.library, abs(factors)
    if sizes.max() <= 1:  # what underflows then stays small
        return Doubles(backend)
    running = library.cumprod(library.where(sizes == 0, 1, sizes), axis=0, dtype=FLOAT64)
    return Doubles(backend) if running.min() > 1 / _ROOM and running.max() < _ROOM else Unbounded(backend)
