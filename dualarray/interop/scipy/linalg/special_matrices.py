"""Matrices that are made from their entries."""

from typing import Any

import numpy as np
import scipy.linalg

from dualarray.array.dualarray import wrap
from dualarray.array.operands import promoted
from dualarray.interop.registry import implements
from dualarray.ops.indexed import iota
from dualarray.ops.joining import padded


def _arrays(name: str, *arrays: Any) -> list[Any]:
    return [wrap(x) if x.shape else wrap(x)[None] for x in promoted(name, *arrays)]


def _places(count: int, model: Any) -> Any:
    return wrap(iota(count, model.device))


@implements(scipy.linalg, "block_diag")
def _block_diag(*arrs: Any) -> Any:
    blocks = [x if x.ndim > 1 else x[None] for x in _arrays("block_diag", *arrs)]
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in blocks])
    width, start, bands = sum(x.shape[-1] for x in blocks), 0, []
    for block in blocks:
        stop = start + block.shape[-1]
        band = wrap(padded(block._read(), -1, start, width - stop))
        bands.append(np.broadcast_to(band, stack + band.shape[-2:]))
        start = stop
    return np.concatenate(bands, axis=-2)


@implements(scipy.linalg, "toeplitz")
def toeplitz(c: Any, r: Any = None) -> Any:
    c, r = (_arrays("toeplitz", c)[0], None) if r is None else _arrays("toeplitz", c, r)
    r = c.conj() if r is None else r
    if c.ndim > 1 or r.ndim > 1:  # versions of SciPy differ on whether these are a stack
        return NotImplemented
    return np.concatenate([r[:0:-1], c])[_places(len(c), c)[:, None] + _places(len(r), c)[::-1]]


@implements(scipy.linalg, "hankel")
def _hankel(c: Any, r: Any = None) -> Any:
    c, r = _arrays("hankel", c, np.zeros_like(*_arrays("hankel", c)) if r is None else r)
    if c.ndim > 1 or r.ndim > 1:
        return NotImplemented
    return np.concatenate([c, r[1:]])[_places(len(c), c)[:, None] + _places(len(r), c)]


@implements(scipy.linalg, "circulant")
def _circulant(c: Any) -> Any:
    (c,) = _arrays("circulant", c)
    return NotImplemented if c.ndim > 1 else c[_places(len(c), c)[:, None] - _places(len(c), c)]


@implements(scipy.linalg, "companion")
def _companion(a: Any) -> Any:
    (a,) = _arrays("companion", a)
    if a.ndim > 1 or len(a) < 2 or a[0] == 0:
        return NotImplemented
    first = -a[None, 1:] / a[0]
    return np.concatenate([first, np.eye(len(a) - 2, len(a) - 1, dtype=first.dtype)])


@implements(scipy.linalg, "khatri_rao")
def _khatri_rao(a: Any, b: Any) -> Any:
    a, b = _arrays("khatri_rao", a, b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError(f"khatri_rao: needs matrices of one width, received shapes {a.shape} and {b.shape}")
    return (a[:, None] * b).reshape(-1, a.shape[1])
