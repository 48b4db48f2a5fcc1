"""Operations on each line of an array along one axis, which may be counted from either end."""

from dualarray.core.devices import Device
from dualarray.core.values import Value
from dualarray.ir.dtypes import Shape
from dualarray.ops.indexed import gather, iota, scatter
from dualarray.ops.linear import broadcast_to, zeros_like
from dualarray.ops.shaping import narrow, reshape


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
    return scatter(zeros_like(x), x, _coordinates(permutation, axis))
