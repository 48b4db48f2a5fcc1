"""Sorting functions. NaN sorts as the greatest value, and complex numbers by their real parts first."""

from dualarray.api.arguments import ArrayLike, as_axis
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import to_value
from dualarray.ops import ordering
from dualarray.ops import ufuncs as ew
from dualarray.ops.lines import flipped

# A descending sort reverses before as well as after, so that equal elements end in their first order.


def sort(x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> DualArray:
    """A sorted copy. Each derivative moves with its element, and equal elements keep their order."""
    value = to_value("sort", x)
    axis = as_axis("sort", axis, len(value.shape))
    if descending:
        return wrap(flipped(ordering.sort(flipped(value, axis), axis, bool(stable)), axis))
    return wrap(ordering.sort(value, axis, bool(stable)))


def argsort(x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> DualArray:
    """The indices that sort each line along an axis."""
    value = to_value("argsort", x)
    axis = as_axis("argsort", axis, len(value.shape))
    if descending:
        order = ordering.argsort(flipped(value, axis), axis, bool(stable))
        return wrap(ew.subtract(value.shape[axis] - 1, flipped(order, axis)))
    return wrap(ordering.argsort(value, axis, bool(stable)))
