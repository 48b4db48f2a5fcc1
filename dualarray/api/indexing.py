"""Indexing functions."""

from dualarray.api.arguments import ArrayLike, as_axis
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import device_among, to_value
from dualarray.ops.lines import positions


def _operands(name: str, x: ArrayLike, indices: ArrayLike) -> tuple[DualArray, DualArray]:
    device = device_among((x, indices))
    array = x if isinstance(x, DualArray) else wrap(to_value(name, x, device))
    index = wrap(to_value(name, indices, device))
    if index.dtype.kind not in "iu":
        if index.size:
            raise TypeError(
                f"{name}: indices must be integers, received {index.dtype}; convert them with astype"
            )
        index = index.astype(int)
    return array, index


def take(x: ArrayLike, indices: ArrayLike, /, *, axis: int | None = None) -> DualArray:
    """The slices at `indices` along an axis, or with None, those elements of the flattened array."""
    array, index = _operands("take", x, indices)
    if axis is None:
        array, axis = array.reshape(-1), 0
    return array[(slice(None),) * as_axis("take", axis, array.ndim) + (index,)].copy()


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, *, axis: int = -1) -> DualArray:
    """From each line of `x` along an axis, the elements that the matching line of `indices` names."""
    array, index = _operands("take_along_axis", x, indices)
    axis = as_axis("take_along_axis", axis, array.ndim)
    if index.ndim != array.ndim:
        raise ValueError(
            f"take_along_axis: shapes {array.shape} and {index.shape} must have equally many axes"
        )
    key = [
        index if own == axis else wrap(positions(array.shape, own, array.device)) for own in range(array.ndim)
    ]
    return array[tuple(key)]
