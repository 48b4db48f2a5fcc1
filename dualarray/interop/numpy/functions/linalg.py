"""``numpy.linalg``, with NumPy's signatures."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray import linalg
from dualarray.api import manipulation, searching
from dualarray.api.arguments import as_array, as_axes
from dualarray.array.dualarray import DualArray, wrap
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import somewhere
from dualarray.interop.scipy.host import host_call
from dualarray.linalg.decompositions import EigResult
from dualarray.linalg.primitives.inverses import inverse
from dualarray.linalg.primitives.stacks import adjoint, hermitian_from_lower
from dualarray.linalg.validation import as_matrices

for _name in (
    "cholesky",
    "cross",
    "matmul",
    "matrix_norm",
    "matrix_transpose",
    "outer",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
):
    implements(f"linalg.{_name}")(getattr(linalg, _name))

implements("linalg.diagonal")(lambda x, /, *, offset=0: as_array("diagonal", x).diagonal(offset, -2, -1))
implements("linalg.det")(lambda a: linalg.det(a))
implements("linalg.slogdet")(lambda a: linalg.slogdet(a))
implements("linalg.inv")(lambda a: linalg.inv(a))
implements("linalg.solve")(lambda a, b: linalg.solve(a, b))
implements("linalg.matrix_power")(lambda a, n: linalg.matrix_power(a, n))

# Decompositions


def _from_triangle(name: str, a: Any, triangle: str) -> Any:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', received {triangle!r}")
    return a if triangle.upper() == "L" else wrap(adjoint(as_matrices(name, a)))


def _signs_from_upper(vectors: Any, a: Any) -> Any:
    return np.where((vectors.conj() * np.linalg.eigh(a, "U")[1]).sum(axis=-2, keepdims=True).real < 0, -1, 1)


@implements("linalg.eigh")
def _eigh(a: Any, UPLO: str = "L") -> Any:
    """From the upper triangle LAPACK works backwards, which makes the last row of the vectors real, and other signs."""
    if _from_triangle("eigh", a, UPLO) is a:
        return linalg.eigh(a)
    a = wrap(as_matrices("eigh", a, square=True))
    found = linalg.eigh(a[..., ::-1, ::-1])
    vectors = found.eigenvectors[..., ::-1, :]
    signs = host_call(
        _signs_from_upper, [vectors, a], (), (*a.shape[:-2], 1, a.shape[-1]), vectors.real.dtype
    )
    return found._replace(eigenvectors=vectors * signs)


implements("linalg.eigvalsh")(lambda a, UPLO="L": linalg.eigvalsh(_from_triangle("eigvalsh", a, UPLO)))


_EIG_MAY_BE_REAL = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"


def _has_real_spectrum(a: DualArray, eigenvalues: DualArray) -> bool:
    """NumPy before 2.5 then gives real results, where the standard's are always complex."""
    return _EIG_MAY_BE_REAL and a.dtype.kind != "c" and not somewhere("eig", eigenvalues.imag != 0)


@implements("linalg.eig")
def _eig(a: DualArray) -> Any:
    values, vectors = linalg.eig(a)
    return (
        EigResult(values.real, vectors.real) if _has_real_spectrum(a, values) else EigResult(values, vectors)
    )


@implements("linalg.eigvals")
def _eigvals(a: DualArray) -> DualArray:
    values = linalg.eigvals(a)
    return values.real if _has_real_spectrum(a, values) else values


@implements("linalg.qr")
def _qr(a: Any, mode: Any = "reduced") -> Any:
    if mode == "r":
        return linalg.qr(a).R
    return linalg.qr(a, mode=mode) if mode in ("reduced", "complete") else NotImplemented


def _as_read(name: str, a: Any, hermitian: bool) -> Any:
    """With `hermitian`, NumPy reads only the lower triangle."""
    return wrap(hermitian_from_lower(as_matrices(name, a, square=True))) if hermitian else a


@implements("linalg.svd")
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    a = _as_read("svd", a, hermitian)
    return linalg.svd(a, full_matrices=full_matrices) if compute_uv else linalg.svdvals(a)


# Solving


@implements("linalg.pinv")
def _pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> DualArray:
    if rtol is ...:
        rtol = 1e-15 if rcond is None else rcond
    elif rcond is not None:
        raise ValueError("pinv: received both rcond and rtol, which mean the same; give one")
    return linalg.pinv(_as_read("pinv", a, hermitian), rtol=rtol)


@implements("linalg.matrix_rank")
def _matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> DualArray:
    a = as_array("matrix_rank", A)
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: received both tol and rtol; give one")
    if a.ndim < 2:
        return (a != 0).any().astype(np.int64)
    a = _as_read("matrix_rank", a, hermitian)
    if tol is None:
        return linalg.matrix_rank(a, rtol=rtol)
    return (linalg.svdvals(a) > np.expand_dims(tol, -1)).sum(axis=-1)


@implements("linalg.lstsq")
def _lstsq(a: DualArray, b: DualArray, rcond: Any = None) -> tuple[DualArray, ...]:
    if a.ndim != 2 or b.ndim > 2:
        raise linalg.LinAlgError(
            f"lstsq: NumPy's takes one matrix, received shapes {a.shape} and {b.shape}; "
            "dualarray.linalg.lstsq takes stacks"
        )
    if b.shape[:1] != a.shape[:1]:
        raise linalg.LinAlgError(f"lstsq: a has {len(a)} rows, and so must b; received shape {b.shape}")
    if rcond is not None and rcond < 0:  # LAPACK's way to ask for the unit roundoff
        rcond = np.finfo(np.float64).eps / 2
    x, residuals, rank, s = linalg.lstsq(a, b, rcond)
    height, width = a.shape
    return x, residuals if height > width and rank == width else residuals[:0], rank.astype(np.int32), s


@implements("linalg.tensorinv")
def _tensorinv(a: DualArray, ind: int = 2) -> DualArray:
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, received {ind}")
    flat = linalg.inv(a.reshape(math.prod(a.shape[ind:]), -1))
    return manipulation.reshape(flat, a.shape[ind:] + a.shape[:ind])


@implements("linalg.tensorsolve")
def _tensorsolve(a: DualArray, b: DualArray, axes: Any = None) -> DualArray:
    if axes is not None:
        a = manipulation.moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim :]
    if a.size != math.prod(shape) ** 2:
        raise linalg.LinAlgError(f"tensorsolve: shapes {a.shape} and {b.shape} do not make a square system")
    return manipulation.reshape(linalg.solve(a.reshape((math.prod(shape),) * 2), b.ravel()), shape)


# Norms


@implements("linalg.norm")
def _norm(x: DualArray, ord: Any = None, axis: Any = None, keepdims: bool = False) -> DualArray:
    axes = as_axes("norm", axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return linalg.vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(
            f"norm: needs one axis or two, received shape {x.shape} and axis={axis}; vector_norm takes any"
        )
    norms = linalg.matrix_norm(manipulation.moveaxis(x, axes, (-2, -1)), ord="fro" if ord == "f" else ord)
    return manipulation.expand_dims(norms, axes) if keepdims else norms


@implements("linalg.cond")
def _cond(x: DualArray, p: Any = None) -> DualArray:
    a = as_matrices("cond", x, square=p not in (None, 2, -2))
    if 0 in a.shape[-2:]:
        raise linalg.LinAlgError(f"cond: not defined for matrices without entries, received shape {a.shape}")
    with np.errstate(all="ignore"):
        if p in (None, 2, -2):
            s = linalg.svdvals(x)
            ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        else:
            ratio = linalg.matrix_norm(x, ord=p) * linalg.matrix_norm(wrap(inverse(a)), ord=p)
    singular = (ratio != ratio) & (x == x).all(axis=(-2, -1))
    return searching.where(singular, np.inf, ratio)


# Products


@implements("linalg.multi_dot")
def _multi_dot(arrays: Sequence[Any]) -> DualArray:
    """In the order that takes the fewest multiplications."""
    arrays = [operand("multi_dot", x) for x in arrays]
    shapes = [x.shape for x in arrays]
    if len(arrays) < 2:
        raise ValueError(f"multi_dot: needs at least two arrays, received {len(arrays)}")
    if len(arrays) == 2:
        return np.dot(*arrays)
    if any(len(shape) != 2 for shape in shapes[1:-1]) or not {len(shapes[0]), len(shapes[-1])} <= {1, 2}:
        raise linalg.LinAlgError(
            f"multi_dot: needs matrices, or vectors at the ends, received shapes {shapes}"
        )
    sizes = [math.prod(shapes[0][:-1]), *(shape[0] for shape in shapes[1:]), math.prod(shapes[-1][1:])]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The cost of ``arrays[start:stop]``, and where to split them."""
        outer = sizes[start] * sizes[stop]
        splits = range(start + 1, stop)
        costs = [(cheapest(start, at)[0] + cheapest(at, stop)[0] + outer * sizes[at], at) for at in splits]
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> Any:
        at = cheapest(start, stop)[1]
        return arrays[start] if at == start else linalg.matmul(product(start, at), product(at, stop))

    return product(0, len(arrays))
