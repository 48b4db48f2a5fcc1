"""Arrays made from others: fills, ranges, grids and structured matrices."""

import operator
import sys
from typing import Any

import numpy as np

from dualarray.api import creation, elementwise, manipulation, statistical
from dualarray.api.arguments import as_shape
from dualarray.api.searching import where
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.foreign import supported_dtype
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import cast, filled, flat, on_axis, positions, somewhere
from dualarray.ops.joining import padded

implements("copy")(lambda a, order="K", subok=False: creation.asarray(a, copy=True))
implements("tril")(lambda m, k=0: creation.tril(m, k=k))
implements("triu")(lambda m, k=0: creation.triu(m, k=k))


@implements("full_like")
def _full_like(
    a: DualArray,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> DualArray:
    shape = a.shape if shape is None else as_shape("full_like", shape)
    result = filled(shape, fill_value, a.dtype if dtype is None else supported_dtype("full_like", dtype))
    return result if device is None else result.to_device(device)


def _filled_like(fill: int) -> Any:
    return lambda a, *args, **options: _full_like(operand("full_like", a), fill, *args, **options)


implements("zeros_like", "empty_like")(_filled_like(0))
implements("ones_like")(_filled_like(1))

# Ranges and grids


def _finished(samples: DualArray, dtype: Any, axis: int) -> DualArray:
    return manipulation.moveaxis(cast(samples, dtype), 0, axis) if axis else cast(samples, dtype)


@implements("linspace")
def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    num = operator.index(num)
    samples = creation.linspace(start, stop, num, endpoint=endpoint, device=device)
    whole = dtype is not None and np.dtype(dtype).kind in "iu"
    result = _finished(elementwise.floor(samples) if whole else samples, dtype, axis)
    if not retstep:
        return result
    span = cast(operand("linspace", stop), samples.dtype) - cast(operand("linspace", start), samples.dtype)
    return result, span / (num - endpoint) if num > endpoint else np.nan


@implements("logspace")
def _logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> DualArray:
    if np.ndim(base := base if isinstance(base, (int, float)) else operand("logspace", base)):
        start, stop, base = manipulation.broadcast_arrays(start, stop, base)
    return _finished(elementwise.pow(base, _linspace(start, stop, num, endpoint)), dtype, axis)


@implements("geomspace")
def _geomspace(
    start: DualArray, stop: DualArray, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> DualArray:
    if somewhere("geomspace", (start == 0) | (stop == 0)):
        raise ValueError("geomspace: a geometric sequence cannot start or stop at zero; use linspace")
    working = np.result_type(start.dtype, stop.dtype, np.float64, np.float64 if dtype is None else dtype)
    start, stop = manipulation.broadcast_arrays(cast(start, working), cast(stop, working))
    sign = elementwise.sign(start)
    samples = sign * _logspace(elementwise.log10(start / sign), elementwise.log10(stop / sign), num, endpoint)
    if num:
        samples[0] = start
    if endpoint and num > 1:
        samples[-1] = stop
    return _finished(samples, dtype, axis)


@implements("meshgrid")
def _meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy"
) -> tuple[DualArray, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', received {indexing!r}")
    grids = _open_mesh([flat(operand("meshgrid", x)) for x in xi])
    if indexing == "xy" and len(xi) > 1:
        grids = tuple(grid.swapaxes(0, 1) for grid in grids)
    if not sparse:
        grids = manipulation.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


def _open_mesh(vectors: list[DualArray]) -> tuple[DualArray, ...]:
    return tuple(on_axis(vector, axis, len(vectors))[(None,) * axis] for axis, vector in enumerate(vectors))


@implements("ix_")
def _ix(*args: Any) -> tuple[DualArray, ...]:
    vectors = [operand("ix_", x) for x in args]
    if any(x.ndim != 1 for x in vectors):
        raise ValueError(f"ix_: needs vectors, received shapes {[x.shape for x in vectors]}")
    return _open_mesh(
        [x.nonzero()[0] if x.dtype.kind == "b" else x if x.size else x.astype(np.intp) for x in vectors]
    )


# Matrices


@implements("diag")
def _diag(v: DualArray, k: int = 0) -> DualArray:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: needs a vector or a matrix, received shape {v.shape}; diagonal takes any")
    return v.diagonal(k) if v.ndim == 2 else _diagflat(v, k)


@implements("diagflat")
def _diagflat(v: DualArray, k: int = 0) -> DualArray:
    by_column = wrap(padded(flat(v)._read(), 0, max(k, 0), max(-k, 0)))
    return where(creation.eye(by_column.size, k=k, dtype=bool), by_column, False)


@implements("vander")
def vander(x: DualArray, N: int | None = None, increasing: bool = False) -> DualArray:
    if x.ndim != 1:
        raise ValueError(f"vander: needs a vector, received shape {x.shape}; flatten it")
    count = x.size if N is None else operator.index(N)
    factors = where(positions(count) == 0, 1, cast(x, np.promote_types(x.dtype, int))[:, None])
    powers = statistical.cumulative_prod(factors, axis=1)
    return powers if increasing else powers[:, ::-1].copy()


def _with_like(name: str) -> None:
    """NumPy dispatches its creation functions only if they are given ``like=``."""

    @implements(name)
    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(sys.modules["dualarray.numpy"], name)(*args, **kwargs)


for _name in ("array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "fromiter", "full"):
    _with_like(_name)
