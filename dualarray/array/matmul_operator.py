"""``@``, with NumPy's treatment of vectors."""

from typing import Any

from dualarray.array.base import ArrayBase
from dualarray.array.operands import promoted
from dualarray.core.values import Value
from dualarray.ops import matmul as products
from dualarray.ops.shaping import reshape

#: With a shorter inner axis, adding a cotangent to its transpose would cost more than the product that it saves.
_MIN_GRAM_ROWS = 64


def _is_transpose(x1: Any, x2: Any) -> bool:
    """Whether two matrices are the same memory, one as the transpose of the other."""
    if not (isinstance(x1, ArrayBase) and isinstance(x2, ArrayBase) and x1._storage is x2._storage):
        return False
    one, other = x1._whole(), x2._whole()
    (first, strides), (second, others) = one.layout(), other.layout()
    return (first, one.part, one.shape, [*strides]) == (
        second,
        other.part,
        other.shape[::-1],
        [*others][::-1],
    )


def matmul(x1: Any, x2: Any) -> Value:
    a, b = promoted("matmul", x1, x2)
    if len(a.shape) == 2 == len(b.shape) and a.shape[1] == b.shape[0]:
        is_gram = b.height and b.shape[0] >= _MIN_GRAM_ROWS and _is_transpose(x1, x2)
        return products.gram(b) if is_gram else products.matmul(a, b)
    if not a.shape or not b.shape:
        raise ValueError(f"matmul: received shapes {a.shape} and {b.shape}; to multiply by a scalar, use *")
    left = a if len(a.shape) > 1 else reshape(a, (1, *a.shape))
    right = b if len(b.shape) > 1 else reshape(b, (*b.shape, 1))
    if left.shape[-1] != right.shape[-2]:
        raise ValueError(
            f"matmul: shapes {a.shape} and {b.shape} do not match, {left.shape[-1]} columns against "
            f"{right.shape[-2]} rows; transpose an operand with .mT, or use * for an elementwise product"
        )
    out = products.matmul(left, right)
    return reshape(out, out.shape[:-2] + a.shape[-2:-1] + (b.shape[-1:] if len(b.shape) > 1 else ()))
