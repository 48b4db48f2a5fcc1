"""Searching functions."""

from dualarray.api.arguments import ArrayLike
from dualarray.array import indexing
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import device_among, promoted, to_value
from dualarray.ir.dtypes import BOOL
from dualarray.ops import elementwise as ew


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """`x1` where the condition holds, else `x2`. The other adds nothing to the derivative, even NaN."""
    device = device_among((condition, x1, x2))
    choices = promoted("where", x1, x2, device=device)
    return wrap(ew.where.bind((to_value("where", condition, device, BOOL), *choices)))


def nonzero(x: ArrayLike, /) -> tuple[DualArray, ...]:
    """The indices of the nonzero elements, an array for each axis."""
    value = to_value("nonzero", x)
    if not value.shape:
        raise ValueError("nonzero: an array of shape () has no indices; reshape it to (1,)")
    return tuple(map(wrap, indexing.nonzero("nonzero", value)))
