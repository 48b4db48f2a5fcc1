"""Primitives on stacks of matrices, which get both modes from one tangent rule."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from dualarray.autodiff.backward import pull_back
from dualarray.autodiff.tape import Tape
from dualarray.backends.protocol import Backend, Buffer
from dualarray.core.values import Data, Value
from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.routine import Lapack
from dualarray.linalg.primitives.stacks import columns
from dualarray.ops.broadcast import astype, broadcast_shapes
from dualarray.ops.joining import concatenate
from dualarray.ops.linear import Broadcasting, aligned, broadcast_to, full, zeros_like
from dualarray.ops.primitive import Primitive, Pullback
from dualarray.ops.shaping import reshape

#: One per input. None is zero.
Tangents = Sequence[Any]


class _Unevaluated:
    """Stands in for a primitive that is applied to a zero tangent, and so gives zero."""

    def __init__(self, primitive: Primitive) -> None:
        self._infer = primitive.infer
        self.vjp = primitive.vjp
        self.overwrites = primitive.overwrites

    def bind(self, inputs: Sequence[Value], params: Any) -> Value:
        return full(0, *self._infer(inputs, params), inputs[0].device)


class _LinearTape(Tape):
    """Records a linear map in order to transpose it, which needs none of its results."""

    __slots__ = ()

    def process(self, primitive: Any, inputs: Sequence[Any], params: Any) -> Value:
        return super().process(_Unevaluated(primitive), inputs, params)


def transpose(linear: Callable[[Value], Value], seed: Value, model: Value) -> Value:
    """The transpose of a linear function of arrays like `model`, applied to `seed`."""
    return pull_back(lambda x: [linear(x)], [zeros_like(model)], [seed], _LinearTape())[0]


class MatrixFunction(Broadcasting):
    """A primitive whose inputs are stacks of matrices. The stacks broadcast.

    Forward mode runs `tangent` with the directions as one more axis of the stack. Reverse mode records it
    and sweeps back, which transposes it. A primitive that `tangent` applies to the tangent itself has to
    override `vjp` for that input, or this would never end.
    """

    def __init__(self, name: str, routine: Lapack | None = None) -> None:
        super().__init__(name)
        self._routine = routine

    def native(self, params: Any) -> Lapack | None:
        return self._routine

    def result(self, inputs: Sequence[Any], params: Any) -> Shape:
        """The shape of the result for one matrix of each input."""
        return inputs[0].shape[-2:]

    def tangent(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: Any) -> Value:
        """The result's tangent, by operations that are linear in `tangents`."""
        raise NotImplementedError

    def infer(self, inputs: Sequence[Any], params: Any) -> tuple[Shape, DType]:
        stack = broadcast_shapes(self.name, *[x.shape[:-2] for x in inputs])
        return stack + self.result(inputs, params), inputs[0].dtype

    def must_run_now(self, inputs: Sequence[Data], params: Any) -> bool:
        return True  # a LinAlgError belongs at the user's line, and there is nothing to fuse with

    def jvp(self, out: Value, inputs: Sequence[Value], tangents: Tangents, params: Any) -> Value:
        rank = max(len(x.shape) for x in inputs)
        pushed = self.tangent(out, inputs, [each and aligned(each, rank) for each in tangents], params)
        return broadcast_to(pushed, (pushed.shape[0], *out.shape))

    def vjp(self, index: int, out: Value, inputs: Sequence[Value], params: Any) -> Pullback | None:
        return self.cotangent, (index, out, inputs, params)

    def cotangent(self, seed: Value, index: int, out: Value, inputs: Sequence[Value], params: Any) -> Value:
        """The transpose of `tangent` with respect to one input, applied to `seed`."""

        def linear(tangent: Value) -> Value:
            tangents = [tangent if place == index else None for place in range(len(inputs))]
            return self.tangent(out, inputs, tangents, params)

        return transpose(linear, seed, inputs[index])


class Factorization(MatrixFunction):
    """A primitive that gives several factors of its first input, laid end to end in one result."""

    def shapes(self, height: int, width: int, params: Any) -> list[Shape]:
        """The shapes of one matrix's factors."""
        raise NotImplementedError

    def factorize(self, library: Any, params: Any, *buffers: Buffer) -> Sequence[Buffer]:
        raise NotImplementedError

    def result(self, inputs: Sequence[Any], params: Any) -> Shape:
        height, width = inputs[0].shape[-2:]
        return (sum(math.prod(shape) for shape in self.shapes(height, width, params)),)

    def evaluate(self, backend: Backend, params: Any, *buffers: Buffer) -> Buffer:
        shape, dtype = self.infer(buffers, params)
        packed, start = backend.empty(shape, dtype), 0
        for factor in self.factorize(backend.library, params, *buffers):
            flat = factor.reshape(*shape[:-1], -1)
            packed[..., start : start + flat.shape[-1]] = flat
            start += flat.shape[-1]
        return packed

    def unpack(self, packed: Value, x: Value, params: Any) -> list[Value]:
        """The factors of `x`, or their cotangents."""
        shapes = self.shapes(x.shape[-2], x.shape[-1], params)
        edges = itertools.accumulate(map(math.prod, shapes), initial=0)
        return [
            reshape(columns(packed, *span), packed.shape[:-1] + shape)
            for span, shape in zip(itertools.pairwise(edges), shapes)
        ]


def pack(stack: Shape, dtype: DType, *factors: Value) -> Value:
    """Lay factors end to end, as a `Factorization` does."""
    flat = [reshape(astype(x, dtype), (*stack, math.prod(x.shape[len(stack) :]))) for x in factors]
    return concatenate(flat, len(stack))
