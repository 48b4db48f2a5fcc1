"""Running sums and products.

``params`` is the axis, counted from the end so that a batch axis in front leaves it as it is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value
from dualarray.ir.dtypes import FLOAT64, DType, Shape
from dualarray.ops.broadcast import scale, times
from dualarray.ops.elementwise import add
from dualarray.ops.linear import Linear, with_batch
from dualarray.ops.lines import AlongLines, flipped, from_end, prepended, without_first, without_last
from dualarray.ops.primitive import Primitive, Pullback, count_of


class CumulativeSum(AlongLines, Linear):
    """Reverse: the running sum of the cotangent, from the other end."""

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        return backend.library.cumsum(buffers[0], axis=params, dtype=buffers[0].dtype)

    def pull(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return _sums_from_the_end, (params,)


def _sums_from_the_end(cotangent: Value, axis: int) -> Value:
    return flipped(cumulative_sum(flipped(cotangent, axis), axis), axis)


class CumulativeProduct(AlongLines):
    """``y[i] = y[i-1] * x[i]``, with ``y[-1] = 1``.

    Forward: ``dy[i] = x[i] * dy[i-1] + y[i-1] * dx[i]``, which is a `Recurrence`. Reverse: its transpose.
    Nothing is divided, so zeros need no special case at any order.
    """

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        return backend.library.cumprod(buffers[0], axis=params, dtype=buffers[0].dtype)

    def push(self, out: Value, inputs: Sequence[Value], tangents: Sequence[Any], params: int) -> Value:
        terms = times(tangents[0], _products_before(out, params))
        factors = with_batch(without_first(inputs[0], params), False, terms.shape[0])
        return recurrence(factors, terms, params)

    def pull(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return _to_elements, (inputs[0], out, params)


def _products_before(products: Value, axis: int) -> Value:
    return prepended(1, without_last(products, axis), axis)


def _to_elements(cotangent: Value, x: Value, out: Value, axis: int) -> Value:
    return times(_to_terms(cotangent, without_first(x, axis), axis), _products_before(out, axis))


class Recurrence(Primitive):
    """``h[0] = b[0]`` and ``h[i] = a[i-1] * h[i-1] + b[i]``, where zero wins over infinity as in `scale`.

    The factors `a` are one fewer than the terms `b`. Its derivatives are recurrences with the same factors.
    Forward: the terms become ``db[i] + da[i-1] * h[i-1]``. Reverse: `b` gets ``g``, the recurrence run
    backwards over the cotangent, and `a` gets ``g[i+1] * h[i]``.
    """

    def infer(self, inputs: Sequence[Any], params: int) -> tuple[Shape, DType]:
        return inputs[1].shape, inputs[1].dtype

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        # In double precision: a product of many factors can leave a range that the results stay within.
        dtype = buffers[1].dtype
        factors, states = (x.swapaxes(0, params).astype(np.promote_types(dtype, FLOAT64)) for x in buffers)
        _solve(backend, factors, states)
        return states.swapaxes(0, params).astype(dtype, copy=False)

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: int) -> Value:
        count = count_of(inputs, batched)
        return self.bind([with_batch(value, has, count) for value, has in zip(inputs, batched)], params)

    def push(self, out: Value, inputs: Sequence[Value], tangents: Sequence[Any], params: int) -> Value:
        of_factors, terms = tangents
        if of_factors is not None:
            carried = prepended(0, times(of_factors, without_last(out, params)), params)
            terms = carried if terms is None else add(terms, carried)
        return self.batch((inputs[0], terms), (False, True), params)

    def pull(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return (_to_terms, (inputs[0], params)) if index else (_to_factors, (inputs[0], out, params))


def _solve(backend: Backend, factors: Buffer, states: Buffer) -> None:
    """Turn terms into states along axis 0, in linear work and logarithmically many calls.

    Two steps at a time are a recurrence of the even places alone, and each odd place is one step on.
    """
    if states.shape[0] < 2:
        return
    even, odd, into_odd, into_even = states[::2], states[1::2], factors[::2], factors[1::2]
    pairs = into_even.shape[0]
    even[1:] += scale.evaluate(backend, None, into_even, odd[:pairs])
    _solve(backend, scale.evaluate(backend, None, into_even, into_odd[:pairs]), even)
    odd += scale.evaluate(backend, None, into_odd, even[: odd.shape[0]])


def _to_terms(cotangent: Value, factors: Value, axis: int) -> Value:
    return flipped(recurrence(flipped(factors, axis), flipped(cotangent, axis), axis), axis)


def _to_factors(cotangent: Value, factors: Value, out: Value, axis: int) -> Value:
    return times(without_first(_to_terms(cotangent, factors, axis), axis), without_last(out, axis))


_SUM, _PRODUCT = CumulativeSum("cumulative_sum"), CumulativeProduct("cumulative_prod")
_RECURRENCE = Recurrence("recurrence")


def cumulative_sum(x: Value, axis: int) -> Value:
    return _SUM.bind((x,), from_end(x, axis)) if x.shape[axis] > 1 else x


def cumulative_prod(x: Value, axis: int) -> Value:
    return _PRODUCT.bind((x,), from_end(x, axis)) if x.shape[axis] > 1 else x


def recurrence(factors: Value, terms: Value, axis: int) -> Value:
    return _RECURRENCE.bind((factors, terms), from_end(terms, axis)) if terms.shape[axis] > 1 else terms
