"""Convolution and correlation of vectors."""

import functools
from typing import Any

from dualarray.api.elementwise import conj, isfinite
from dualarray.api.manipulation import flip
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import promoted
from dualarray.core.settings import MIN_FUSED_ELEMENTS
from dualarray.core.values import Value
from dualarray.interop.numpy.functions.signatures import implements
from dualarray.interop.numpy.functions.support import somewhere, with_rank
from dualarray.interop.sliding import slide
from dualarray.ops.joining import padded
from dualarray.ops.lines import flattened, flipped, sliced
from dualarray.ops.reductions import sum_over
from dualarray.ops.shaping import reshape
from dualarray.ops.ufuncs import add, multiply

#: A filter this short is a sum of shifted copies of the signal, which fuses.
_MAX_TAPS = 16

# Each of the three ways gives `count` elements of the full convolution, from `start` on.


def _stretch(x: Value, start: int, stop: int) -> Value:
    """``x[..., start:stop]`` of lines that go on with zeros at both ends."""
    part = sliced(x, -1, slice(max(start, 0), stop))
    return padded(part, -1, max(-start, 0), max(stop - x.shape[-1], 0))


def _by_shearing(signal: Value, taps: Value, start: int, count: int) -> Value:
    """In few operations: all the products, cut into rows that each start one later, and summed."""
    width = signal.size + taps.size - 1
    products = flattened(_stretch(multiply(reshape(taps, (taps.size, 1)), signal), 0, width + 1))
    rows = reshape(sliced(products, 0, slice(taps.size * width)), (taps.size, width))
    return sum_over(sliced(rows, 1, slice(start, start + count)), (0,))


def _by_shifts(signal: Value, taps: Value, start: int, count: int) -> Value:
    terms = (
        _stretch(multiply(signal, sliced(taps, 0, slice(k, k + 1))), start - k, start - k + count)
        for k in range(taps.size)
    )
    return functools.reduce(add, terms)


def _by_sliding(signal: Value, taps: Value, start: int, count: int) -> Value:
    return slide(_stretch(signal, start - taps.size + 1, start + count), flipped(taps, 0), 1)


def _convolved(name: str, a: DualArray, v: DualArray, mode: Any, mirrored: bool = False) -> DualArray:
    if a.ndim != 1 or v.ndim != 1 or not a.size or not v.size:
        raise ValueError(
            f"{name}: needs two vectors that are not empty, received shapes {a.shape} and {v.shape}"
        )
    signal, taps = promoted(name, *((a, v) if a.size >= v.size else (v, a)))
    if mode in ("valid", 0):
        start, count = taps.size - 1, signal.size - taps.size + 1
    elif mode in ("same", 1):
        start, count = (taps.size - (not mirrored)) // 2, signal.size
    elif mode in ("full", 2):
        start, count = 0, signal.size + taps.size - 1
    else:
        raise ValueError(f"{name}: mode must be 'valid', 'same' or 'full', received {mode!r}")
    if signal.size * taps.size < MIN_FUSED_ELEMENTS // 2:
        way = _by_shearing
    elif taps.size <= _MAX_TAPS or somewhere(name, ~isfinite(wrap(taps)).all()):
        way = _by_shifts  # an infinity or NaN among the taps must not meet the zeros around the signal
    else:
        way = _by_sliding
    return wrap(way(signal, taps, start, count))


@implements("convolve")
def convolve(a: DualArray, v: DualArray, mode: Any = "full") -> DualArray:
    return _convolved("convolve", with_rank(a, 1), with_rank(v, 1), mode)


@implements("correlate")
def _correlate(a: DualArray, v: DualArray, mode: Any = "valid") -> DualArray:
    backwards = flip(conj(v) if v.dtype.kind == "c" else v)
    return _convolved("correlate", a, backwards, mode, mirrored=v.size > a.size)
