"""Utility functions."""

from dualarray.api.arguments import ArrayLike, Axes, as_array, as_axis
from dualarray.api.manipulation import broadcast_to, concat
from dualarray.api.statistical import reduced_axes, reduction_result
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.ir.dtypes import BOOL
from dualarray.ops.linear import full
from dualarray.ops.reductions import Reduction, max_over, min_over


def _quantified(name: str, op: Reduction, x: ArrayLike, axis: Axes, keepdims: bool) -> DualArray:
    value = to_value(name, x, None, BOOL)
    axes = reduced_axes(name, value, axis)
    result = op(value, axes) if value.size else full(op is min_over, *op.infer((value,), axes), value.device)
    return reduction_result(result, value, axes, keepdims)


def all(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> DualArray:
    """Whether every element is nonzero."""
    return _quantified("all", min_over, x, axis, keepdims)


def any(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> DualArray:
    """Whether some element is nonzero."""
    return _quantified("any", max_over, x, axis, keepdims)


def diff(
    x: ArrayLike,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> DualArray:
    """The `n`-th differences of neighbours along an axis, after joining `prepend` and `append` on."""
    array = as_array("diff", x)
    axis = as_axis("diff", axis, array.ndim)
    if n < 0:
        raise ValueError(f"diff: the order cannot be negative, received n={n}")
    edge = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
    pieces = [
        DualArray._of(to_value("diff", each, array.device))
        for each in (prepend, array, append)
        if each is not None
    ]
    array = concat([piece if piece.ndim else broadcast_to(piece, edge) for piece in pieces], axis=axis)
    before = (slice(None),) * axis
    for _ in range(n):
        later, earlier = array[*before, 1:], array[*before, :-1]
        array = later != earlier if array.dtype == BOOL else later - earlier
    return array
