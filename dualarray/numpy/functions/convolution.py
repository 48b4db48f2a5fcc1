"""Convolution and correlation of vectors."""

from typing import Any

import numpy as np

from dualarray.api import creation, elementwise, manipulation
from dualarray.array.dualarray import DualArray
from dualarray.numpy.functions.dispatch import implements
from dualarray.numpy.functions.support import cast, flat, somewhere, with_rank
from dualarray.numpy.functions.windows import windows

#: A filter this short is a sum of shifted copies of the signal, which fuses.
_MOST_TAPS = 8
#: The most results in one row of the matrix product that applies a longer filter.
_BLOCK = 64


def _stretch(x: DualArray, start: int, stop: int) -> DualArray:
    """``x[start:stop]`` of a vector that goes on with zeros at both ends."""
    before, after = (creation.zeros(max(count, 0), dtype=x.dtype) for count in (-start, stop - x.size))
    return manipulation.concat([before, x[max(start, 0) : stop], after])


def _by_shifts(signal: DualArray, taps: DualArray, start: int, count: int) -> DualArray:
    total = _stretch(signal * taps[0], start, start + count)
    for shift in range(1, taps.size):
        total = total + _stretch(signal * taps[shift], start - shift, start - shift + count)
    return total


def _by_blocks(signal: DualArray, taps: DualArray, start: int, count: int) -> DualArray:
    """Each block of results is a stretch of the signal times one banded matrix."""
    block = min(_BLOCK, count, taps.size)
    rows, spanned = -(-count // block), -(-(taps.size + block - 1) // block)
    first = start - taps.size + 1
    blocks = manipulation.reshape(_stretch(signal, first, first + (rows + spanned - 1) * block), (-1, block))
    stretches = manipulation.reshape(windows(blocks, spanned, 0).mT, (rows, spanned * block))
    band = windows(_stretch(taps[::-1], 1 - block, spanned * block), block, 0)[:, ::-1]
    return flat(stretches @ band)[:count].copy()


def _convolved(name: str, a: DualArray, v: DualArray, mode: Any, mirrored: bool = False) -> DualArray:
    if a.ndim != 1 or v.ndim != 1 or not a.size or not v.size:
        raise ValueError(
            f"{name}: needs two vectors that are not empty, received shapes {a.shape} and {v.shape}"
        )
    dtype = np.promote_types(a.dtype, v.dtype)
    signal, taps = (cast(x, dtype) for x in ((a, v) if a.size >= v.size else (v, a)))
    if mode in ("valid", 0):
        start, count = taps.size - 1, signal.size - taps.size + 1
    elif mode in ("same", 1):
        start, count = (taps.size - (not mirrored)) // 2, signal.size
    elif mode in ("full", 2):
        start, count = 0, signal.size + taps.size - 1
    else:
        raise ValueError(f"{name}: mode must be 'valid', 'same' or 'full', received {mode!r}")
    # The zeros around the band would spread an infinity or NaN to its whole block.
    if taps.size <= _MOST_TAPS or somewhere(
        name, ~(elementwise.isfinite(a).all() & elementwise.isfinite(v).all())
    ):
        return _by_shifts(signal, taps, start, count)
    return _by_blocks(signal, taps, start, count)


@implements("convolve")
def convolve(a: DualArray, v: DualArray, mode: Any = "full") -> DualArray:
    return _convolved("convolve", with_rank(a, 1), with_rank(v, 1), mode)


@implements("correlate")
def _correlate(a: DualArray, v: DualArray, mode: Any = "valid") -> DualArray:
    backwards = manipulation.flip(elementwise.conj(v) if v.dtype.kind == "c" else v)
    return _convolved("correlate", a, backwards, mode, mirrored=v.size > a.size)
