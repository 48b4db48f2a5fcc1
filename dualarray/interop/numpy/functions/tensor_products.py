"""Products of vectors, matrices and tensors."""

from typing import Any

from dualarray.api import creation, elementwise, linear_algebra, manipulation
from dualarray.array.dualarray import DualArray, wrap
from dualarray.interop.numpy.functions.signatures import implements
from dualarray.interop.numpy.functions.support import flat, moved, with_rank
from dualarray.ops.joining import padded


@implements("tensordot")
def _tensordot(a: DualArray, b: DualArray, axes: Any = 2) -> DualArray:
    return creation.asarray(linear_algebra.tensordot(a, b, axes=axes))


@implements("dot", out=2)
def _dot(a: DualArray, b: DualArray) -> DualArray:
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else linear_algebra.tensordot(a, b, axes=((-1,), (-2,)))


@implements("inner")
def _inner(a: DualArray, b: DualArray, /) -> DualArray:
    return linear_algebra.tensordot(a, b, axes=((-1,), (-1,))) if a.ndim and b.ndim else a * b


@implements("vdot")
def _vdot(a: DualArray, b: DualArray, /) -> DualArray:
    if a.size != b.size:
        raise ValueError(
            f"vdot: the arrays must have equally many elements, received shapes {a.shape} and {b.shape}"
        )
    return flat(elementwise.conj(a) if a.dtype.kind == "c" else a) @ flat(b)


@implements("outer", out=2)
def _outer(a: DualArray, b: DualArray) -> DualArray:
    return flat(a)[:, None] * flat(b)


@implements("kron")
def _kron(a: DualArray, b: DualArray) -> DualArray:
    a, b = with_rank(a, b.ndim), with_rank(b, a.ndim)
    blocks = a[(slice(None), None) * a.ndim] * b[(None, slice(None)) * b.ndim]
    return manipulation.reshape(blocks, tuple(m * n for m, n in zip(a.shape, b.shape)))


@implements("cross")
def _cross(
    a: DualArray, b: DualArray, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> DualArray:
    """A vector of length two lies in the plane, and the product of two such is its one component."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moved(a, axisa, -1), moved(b, axisb, -1)
    if not {a.shape[-1], b.shape[-1]} <= {2, 3}:
        raise ValueError(
            f"cross: the vectors must have length 2 or 3, received {a.shape[-1]} and {b.shape[-1]}"
        )
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    from dualarray.linalg import cross  # on first use, like the rest of that package

    a, b = (wrap(padded(x._read(), -1, 0, 1)) if x.shape[-1] == 2 else x for x in (a, b))
    return moved(cross(a, b), -1, axisc)
