"""``@``, with NumPy's treatment of vectors."""

from typing import Any

from dualarray.array.operands import promoted
from dualarray.core.values import Value
from dualarray.ops import matmul as products
from dualarray.ops.shaping import reshape


def matmul(x1: Any, x2: Any) -> Value:
    a, b = promoted("matmul", x1, x2)
    if len(a.shape) == 2 == len(b.shape) and a.shape[1] == b.shape[0]:
        return products.matmul(a, b)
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
