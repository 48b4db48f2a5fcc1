"""The linear algebra functions of the main namespace."""

import math
from collections.abc import Sequence

from dualarray.api.arguments import ArrayLike, as_array, as_axes, as_axis
from dualarray.array import matmul_operator
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import promoted
from dualarray.ops import ufuncs as ew
from dualarray.ops.matmul import matmul as stacked_matmul
from dualarray.ops.reductions import sum_over
from dualarray.ops.shaping import move_axis, permute, reshape


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """``x1 @ x2``."""
    return wrap(matmul_operator.matmul(x1, x2))


def matrix_transpose(x: ArrayLike, /) -> DualArray:
    """A view with the last two axes swapped."""
    array = as_array("matrix_transpose", x)
    if array.ndim < 2:
        raise ValueError(f"matrix_transpose: needs a matrix or a stack of them, received shape {array.shape}")
    return array.mT


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> DualArray:
    """Sum products over pairs of axes: those given, or the last `axes` of `x1` with the first of `x2`."""
    a, b = promoted("tensordot", x1, x2)
    if isinstance(axes, int) and axes < 0:
        raise ValueError(
            f"tensordot: a count of axes cannot be negative, received axes={axes}; list the axes"
        )
    pairs = axes if isinstance(axes, (tuple, list)) else (range(-axes, 0), range(axes))
    left, right = (as_axes("tensordot", each, len(x.shape)) for each, x in zip(pairs, (a, b)))
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(
            f"tensordot: axes {left} of shape {a.shape} do not match axes {right} of shape {b.shape}"
        )
    a = permute(a, [*(axis for axis in range(len(a.shape)) if axis not in left), *left])
    b = permute(b, [*right, *(axis for axis in range(len(b.shape)) if axis not in right)])
    rows, inner, columns = a.shape[: len(a.shape) - len(left)], b.shape[: len(left)], b.shape[len(left) :]
    m, k, n = map(math.prod, (rows, inner, columns))
    return wrap(reshape(stacked_matmul(reshape(a, (m, k)), reshape(b, (k, n))), rows + columns))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> DualArray:
    """The sum of ``conj(x1) * x2`` along an axis. The other axes broadcast."""
    a, b = (
        move_axis(x, as_axis("vecdot", axis, len(x.shape)), len(x.shape) - 1)
        for x in promoted("vecdot", x1, x2)
    )
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have different lengths, {a.shape[-1]} and {b.shape[-1]}")
    terms = ew.multiply(ew.conjugated(a), b)
    return wrap(sum_over(terms, (len(terms.shape) - 1,)))
