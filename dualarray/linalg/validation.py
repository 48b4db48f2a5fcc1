"""Checks and conversions for matrix arguments."""

from numpy.linalg import LinAlgError

from dualarray.api.arguments import ArrayLike
from dualarray.array.operands import to_value
from dualarray.core.values import Value
from dualarray.ir.dtypes import FLOAT16
from dualarray.ops.broadcast import as_inexact


def require_matrices(name: str, x: Value, square: bool = False) -> Value:
    if len(x.shape) < 2:
        raise LinAlgError(
            f"{name}: needs a matrix or a stack of them, received shape {x.shape}; add an axis with x[None]"
        )
    if square and x.shape[-1] != x.shape[-2]:
        raise LinAlgError(
            f"{name}: the last two axes must be of one length, received shape {x.shape}; "
            "svd, qr, pinv and lstsq take matrices that are not square"
        )
    return x


def for_lapack(name: str, x: Value, square: bool = False) -> Value:
    if x.dtype == FLOAT16:
        raise TypeError(f"{name}: not defined for float16; convert with astype(x, float32) first")
    return as_inexact(require_matrices(name, x, square))


def as_matrices(name: str, x: ArrayLike, square: bool = False) -> Value:
    """`x` as a stack of matrices in a dtype that LAPACK has."""
    return for_lapack(name, to_value(name, x), square)
