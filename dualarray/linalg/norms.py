"""Norms. Each has the gradient zero at zero."""

import math
import numbers
from typing import Any, Literal

from dualarray.api.arguments import ArrayLike, Axes
from dualarray.api.statistical import reduced_axes, reduction_result
from dualarray.array.conversions import peek, require_constant
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.core.values import Value
from dualarray.linalg.decompositions import singular_values
from dualarray.linalg.primitives.stacks import last_axes, real
from dualarray.linalg.validation import for_lapack, require_matrices
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import as_inexact, astype
from dualarray.ops.kinks import remembering
from dualarray.ops.reductions import max_over, min_over, sum_over


def squared_magnitudes(x: Value) -> Value:
    return ew.add(ew.square(real(x)), ew.square(ew.imag(x))) if x.dtype.kind == "c" else ew.square(x)


def _flat_at_zero(total: Value) -> Value:
    """`total`, without a derivative at zero, where a root's is infinite and powers may only have underflowed."""
    return ew.where(ew.equal(total, 0), 0, total)


def _norm(name: str, x: Value, axes: tuple[int, ...], order: float) -> Value:
    if order == 2:
        total = sum_over(squared_magnitudes(x), axes)
        return remembering(ew.sqrt(_flat_at_zero(total)), "sqrt", total)
    sizes = ew.absolute(x)
    empty = not all(x.shape[axis] for axis in axes)
    if order == -math.inf:
        if empty:
            raise ValueError(f"{name}: an array of shape {x.shape} has no least element; use a positive ord")
        return min_over(sizes, axes)
    if order == 1 or (order == math.inf and empty):
        return sum_over(sizes, axes)
    if order == math.inf:
        return max_over(sizes, axes)
    if order == 0:
        return sum_over(astype(ew.not_equal(x, 0), sizes.dtype), axes)
    return ew.power(_flat_at_zero(sum_over(ew.power(sizes, order), axes)), 1 / order)


def _as_number(name: str, order: Any) -> Any:
    """An order that is an array, as the float arguments of `jit` are, as a Python number."""
    if not isinstance(order, DualArray) or order.shape:
        return order
    require_constant(name, order._read(), "Write sum(abs(x)**p)**(1 / p) to differentiate in the order.")
    return peek(order._read(), name).item()


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: int | float = 2
) -> DualArray:
    """``sum(abs(x)**ord)**(1 / ord)`` or its limit. ``ord=0`` counts the elements that are not zero."""
    ord = _as_number("vector_norm", ord)
    if not isinstance(ord, numbers.Real):
        raise ValueError(
            f"vector_norm: ord must be a number, received {ord!r}; matrix_norm has the named norms"
        )
    value = as_inexact(to_value("vector_norm", x))
    axes = reduced_axes("vector_norm", value, axis)
    return reduction_result(_norm("vector_norm", value, axes, float(ord)), value, axes, keepdims)


def matrix_norm(
    x: ArrayLike, /, *, keepdims: bool = False, ord: int | float | Literal["fro", "nuc"] | None = "fro"
) -> DualArray:
    """The Frobenius or nuclear norm, or the greatest column sum (1), singular value (2) or row sum (inf).

    A negative `ord` takes the least instead.
    """
    a = as_inexact(require_matrices("matrix_norm", to_value("matrix_norm", x)))
    axes, ord = last_axes(a, 2), _as_number("matrix_norm", ord)
    if ord is None or ord == "fro":
        return reduction_result(_norm("matrix_norm", a, axes, 2), a, axes, keepdims)
    if ord in ("nuc", 2, -2):
        sizes = singular_values(for_lapack("matrix_norm", a))
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = sum_over(ew.absolute(a), axes[:1] if ord in (1, -1) else axes[1:])
    else:
        raise ValueError(
            f"matrix_norm: ord must be 'fro', 'nuc', 1, 2, inf or their negatives, received {ord!r}"
        )
    order = 1 if isinstance(ord, str) else math.copysign(math.inf, ord)
    return reduction_result(_norm("matrix_norm", sizes, axes[:1], order), a, axes, keepdims)
