"""Running sums and products.

``params`` is the axis, counted from the end so that a batch axis in front leaves it as it is.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Value, has_derivative
from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.routine import Scan
from dualarray.ops.broadcast import times_partial
from dualarray.ops.joining import padded
from dualarray.ops.linear import Broadcasting, Linear, all_batched, with_batch
from dualarray.ops.lines import flipped, from_end, without_first, without_last
from dualarray.ops.primitive import Primitive, Pullback
from dualarray.ops.recurrences import Doubles, arithmetic_for
from dualarray.ops.ufuncs import add


class CumulativeSum(Broadcasting, Linear):
    """Running sums. Reverse: the running sum of the cotangent, from the other end."""

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        return backend.library.cumsum(buffers[0], axis=params, dtype=buffers[0].dtype)

    def native(self, params: int) -> Scan:
        return Scan("add", params)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return _sums_from_the_end, (params,)


def _sums_from_the_end(cotangent: Value, axis: int) -> Value:
    return flipped(cumulative_sum(flipped(cotangent, axis), axis), axis)


class CumulativeProduct(Broadcasting):
    """``y[i] = y[i-1] * x[i]``, with ``y[-1] = 1``.

    Forward: ``dy[i] = x[i] * dy[i-1] + y[i-1] * dx[i]``, which is a `Recurrence`. Reverse: its transpose.
    Nothing is divided, so zeros need no special case at any order.
    """

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        return backend.library.cumprod(buffers[0], axis=params, dtype=buffers[0].dtype)

    def native(self, params: int) -> Scan:
        return Scan("mul", params)

    def jvp(self, out: Value, inputs: Sequence[Value], tangents: Sequence[Any], params: int) -> Value:
        return _PUSHED.bind((with_batch(inputs[0], False, tangents[0].shape[0]), tangents[0]), params)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return _to_elements, (inputs[0], params)


def _to_elements(cotangent: Value, x: Value, axis: int) -> Value:
    return _PULLED.bind((x, cotangent), axis)


class OfRuns(Primitive):
    """A function of the products of runs of its first operand, along lines. It has the last one's shape."""

    def infer(self, inputs: Sequence[Any], params: int) -> tuple[Shape, DType]:
        return inputs[-1].shape, inputs[-1].dtype

    def formula(self, arithmetic: Doubles, *lines: Buffer) -> Buffer:
        """The result for lines along axis 0. It may overwrite its operands."""
        raise NotImplementedError

    def evaluate(self, backend: Backend, params: int, *buffers: Buffer) -> Buffer:
        lines = [x.swapaxes(0, params) for x in buffers]
        with np.errstate(all="ignore"):
            arithmetic = arithmetic_for(backend, lines[0])
            out = arithmetic.decoded(self.formula(arithmetic, *map(arithmetic.encoded, lines)))
            return out.swapaxes(0, params).astype(buffers[-1].dtype, copy=False)

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: int) -> Value:
        return self.bind(all_batched(inputs, batched), params)


class FirstDerivative(OfRuns):
    """The first derivative of a product, in one step so that no intermediate result can overflow.

    To be differentiated again it becomes `composed(*operands, axis)`, the same in other primitives.
    """

    def __init__(self, name: str, formula: Callable[..., Buffer], composed: Callable[..., Value]) -> None:
        super().__init__(name)
        self._formula, self._composed = formula, composed

    def formula(self, arithmetic: Doubles, *lines: Buffer) -> Buffer:
        return self._formula(arithmetic, *lines)

    def bind(self, inputs: Sequence[Value], params: Any = None) -> Value:
        if any(map(has_derivative, inputs)):
            return self._composed(*inputs, params)
        return super().bind(inputs, params)


def _products_before(x: Value, axis: int) -> Value:
    return padded(cumulative_prod(without_last(x, axis), axis), axis, 1, 0, number=1)


class Recurrence(OfRuns):
    """``h[0] = b[0]`` and ``h[i] = a[i-1] * h[i-1] + b[i]``, where zero wins over infinity as in `scale`.

    The factors `a` are one fewer than the terms `b`. Its derivatives are recurrences with the same factors.
    Forward: the terms become ``db[i] + da[i-1] * h[i-1]``. Reverse: `b` gets ``g``, the recurrence run
    backwards over the cotangent, and `a` gets ``g[i+1] * h[i]``.
    """

    def formula(self, arithmetic: Doubles, *lines: Buffer) -> Buffer:
        return arithmetic.solved(*lines)

    def jvp(self, out: Value, inputs: Sequence[Value], tangents: Sequence[Any], params: int) -> Value:
        of_factors, terms = tangents
        if of_factors is not None:
            carried = padded(times_partial(of_factors, without_last(out, params)), params, 1, 0)
            terms = carried if terms is None else add(terms, carried)
        return self.batch((inputs[0], terms), (False, True), params)

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: int) -> Pullback:
        return (_to_terms, (inputs[0], params)) if index else (_to_factors, (inputs[0], out, params))


def _to_terms(cotangent: Value, factors: Value, axis: int) -> Value:
    return flipped(recurrence(flipped(factors, axis), flipped(cotangent, axis), axis), axis)


def _to_factors(cotangent: Value, factors: Value, out: Value, axis: int) -> Value:
    return times_partial(without_first(_to_terms(cotangent, factors, axis), axis), without_last(out, axis))


_SUM, _PRODUCT = CumulativeSum("cumulative_sum"), CumulativeProduct("cumulative_prod")
_RECURRENCE = Recurrence("recurrence")
_PUSHED = FirstDerivative(
    "cumulative_prod_tangent",
    lambda a, x, t: a.solved(x[1:], a.product(t, a.products_before(x))),
    lambda x, t, axis: recurrence(without_first(x, axis), times_partial(t, _products_before(x, axis)), axis),
)
_PULLED = FirstDerivative(
    "cumulative_prod_cotangent",
    lambda a, x, t: a.product(a.solved(x[:0:-1], t[::-1])[::-1], a.products_before(x)),
    lambda x, t, axis: times_partial(_to_terms(t, without_first(x, axis), axis), _products_before(x, axis)),
)


def cumulative_sum(x: Value, axis: int) -> Value:
    return _SUM.bind((x,), from_end(x, axis)) if x.shape[axis] > 1 else x


def cumulative_prod(x: Value, axis: int) -> Value:
    return _PRODUCT.bind((x,), from_end(x, axis)) if x.shape[axis] > 1 else x


def recurrence(factors: Value, terms: Value, axis: int) -> Value:
    return _RECURRENCE.bind((factors, terms), from_end(terms, axis)) if terms.shape[axis] > 1 else terms
