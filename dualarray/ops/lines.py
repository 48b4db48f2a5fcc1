"""Operations on each line of an array along one axis, which may be counted from either end."""

from collections.abc import Sequence
from typing import Any

from dualarray.core.devices import Device
from dualarray.core.values import Value
from dualarray.ir.dtypes import DType, Shape
from dualarray.ops.indexed import gather, iota, scatter
from dualarray.ops.joining import concatenate
from dualarray.ops.linear import broadcast_to, full
from dualarray.ops.primitive import Primitive
from dualarray.ops.shaping import narrow, reshape


class AlongLines(Primitive):
    """Maps each line of one array. ``params`` names the axis from the end, so a batch is only more lines."""

    def infer(self, inputs: Sequence[Any], params: Any) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def batch(self, inputs: Sequence[Value], batched: Sequence[bool], params: Any) -> Value:
        return self.bind(inputs, params)


def from_end(x: Value, axis: int) -> int:
    return axis if axis < 0 else axis - len(x.shape)


def flattened(x: Value) -> Value:
    """All the elements as one line."""
    return reshape(x, (x.size,))


def sliced(x: Value, axis: int, part: slice) -> Value:
    return narrow(x, axis % len(x.shape), range(x.shape[axis])[part])


def flipped(x: Value, axis: int) -> Value:
    return sliced(x, axis, slice(None, None, -1))


def without_first(x: Value, axis: int) -> Value:
    return sliced(x, axis, slice(1, None))


def without_last(x: Value, axis: int) -> Value:
    return sliced(x, axis, slice(-1))


def prepended(number: Any, x: Value, axis: int) -> Value:
    axis %= len(x.shape)
    return concatenate([full(number, (*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.dtype, x.device), x], axis)


def positions(shape: Shape, axis: int, device: Device) -> Value:
    """Each element's index along one axis, in an array that broadcasts to `shape`."""
    return reshape(iota(shape[axis], device), (shape[axis],) + (1,) * (len(shape) - 1 - axis % len(shape)))


def _coordinates(indices: Value, axis: int) -> list[Value]:
    shape, rank = indices.shape, len(indices.shape)
    return [
        indices if each == axis % rank else broadcast_to(positions(shape, each, indices.device), shape)
        for each in range(rank)
    ]


def picked(x: Value, indices: Value, axis: int) -> Value:
    """From each line of `x`, the elements that the same line of `indices` names. They are in range."""
    return gather(x, _coordinates(indices, axis))


def placed(x: Value, permutation: Value, axis: int) -> Value:
    """The inverse of `picked`, for indices that permute each line."""
    return scatter(full(0, x.shape, x.dtype, x.device), x, _coordinates(permutation, axis))
