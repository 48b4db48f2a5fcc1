"""Linear systems, inverses and rank."""

from typing import NamedTuple

from dualarray.api.arguments import ArrayLike
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import promoted, to_value
from dualarray.autodiff.batching import detached
from dualarray.core.values import Value
from dualarray.ir.dtypes import INT64, real_dtype
from dualarray.linalg.decompositions import singular_values
from dualarray.linalg.norms import squared_magnitudes
from dualarray.linalg.primitives import inverses, pseudoinverse
from dualarray.linalg.primitives.stacks import as_column, as_matrix, total
from dualarray.linalg.validation import as_matrices, for_lapack
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, broadcast_shapes
from dualarray.ops.linear import full
from dualarray.ops.matmul import matmul, transposed
from dualarray.ops.reductions import sum_over
from dualarray.ops.shaping import reshape


class LstsqResult(NamedTuple):
    solution: DualArray
    residuals: DualArray
    rank: DualArray
    singular_values: DualArray


def _system(name: str, x1: ArrayLike, x2: ArrayLike, square: bool) -> tuple[Value, Value, bool]:
    """The matrices, the right-hand sides as matrices, and whether those were one vector."""
    a, b = promoted(name, x1, x2)
    a, single = for_lapack(name, a, square), len(b.shape) == 1
    sides = astype(as_column(b) if single else b, a.dtype)
    if sides.shape[-2:-1] != a.shape[-2:-1]:
        raise ValueError(
            f"{name}: matrices of shape {a.shape} need a right-hand side of shape ({a.shape[-2]},) or "
            f"(..., {a.shape[-2]}, K), received {b.shape}; for a stack of vectors, pass b[..., None]"
        )
    broadcast_shapes(name, a.shape[:-2], sides.shape[:-2])
    return a, sides, single


def solve(x1: ArrayLike, x2: ArrayLike, /) -> DualArray:
    """The solution of ``x1 @ x = x2``, where `x2` is one vector or a stack of matrices."""
    a, b, single = _system("solve", x1, x2, square=True)
    x = inverses.solve(a, b, "solve")
    return wrap(reshape(x, x.shape[:-1]) if single else x)


def inv(x: ArrayLike, /) -> DualArray:
    """The inverse."""
    return wrap(inverses.inverse(as_matrices("inv", x, square=True), "inv"))


def _as_cutoff(name: str, rtol: ArrayLike, a: Value) -> Value | None:
    if rtol is None:
        return None
    value = to_value(name, rtol, a.device, real_dtype(a.dtype))
    broadcast_shapes(name, a.shape[:-2], value.shape)
    return as_matrix(value)


def _pseudoinverse(a: Value, rtol: Value | None) -> Value:
    return pseudoinverse.pinv(a, rtol) if a.size else transposed(a)


def pinv(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> DualArray:
    """The pseudo-inverse, without the singular values up to `rtol` times the largest.

    By default `rtol` is ``max(M, N) * eps``. The derivative is that at constant rank.
    """
    a = as_matrices("pinv", x)
    return wrap(_pseudoinverse(a, _as_cutoff("pinv", rtol, a)))


def _rank(a: Value, s: Value, rtol: Value | None) -> Value:
    if not a.size:
        return full(0, a.shape[:-2], INT64, a.device)
    return total(astype(pseudoinverse.is_kept(s, pseudoinverse.cutoff(a, rtol)), INT64))


def matrix_rank(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> DualArray:
    """How many singular values exceed `rtol` times the largest. By default `rtol` is ``max(M, N) * eps``."""
    a = detached(as_matrices("matrix_rank", x))
    return wrap(_rank(a, singular_values(a), _as_cutoff("matrix_rank", rtol, a)))


def lstsq(x1: ArrayLike, x2: ArrayLike, /, rcond: ArrayLike | None = None) -> LstsqResult:
    """The shortest ``x`` that minimises the norm of ``x1 @ x - x2``, with `rcond` as the `rtol` of `pinv`.

    Unlike NumPy's, it takes stacks, and gives the squared residual of each column whatever the rank.
    """
    a, b, single = _system("lstsq", x1, x2, square=False)
    rtol = _as_cutoff("lstsq", rcond, a)
    undo, s = _pseudoinverse(a, rtol), singular_values(a)
    x = matmul(undo, b)
    # A product with an explicit inverse leaves a residual that grows with the condition number. This step,
    # which adds zero in exact arithmetic, removes it.
    x = ew.add(x, matmul(undo, ew.subtract(b, matmul(a, x))))
    residuals = sum_over(squared_magnitudes(ew.subtract(b, matmul(a, x))), (len(x.shape) - 2,))
    solution = reshape(x, x.shape[:-1]) if single else x
    return LstsqResult(wrap(solution), wrap(residuals), wrap(_rank(a, s, rtol)), wrap(s))
