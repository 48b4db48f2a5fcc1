"""Convolutions and correlations. The Fourier transform is used where SciPy would use it."""

from typing import Any

import numpy as np
import scipy.fft
import scipy.signal

from dualarray import fft
from dualarray.api.arguments import as_axes
from dualarray.array.dualarray import wrap
from dualarray.array.operands import promoted
from dualarray.interop import sliding
from dualarray.interop.marshalling import inexact
from dualarray.interop.registry import implements
from dualarray.interop.scipy.extension import extended

_BOUNDARIES = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_BOUNDARIES |= {"symm": "reflect", "symmetric": "reflect"}


def _pair(name: str, in1: Any, in2: Any, mode: str) -> list[Any]:
    x, y = map(wrap, promoted(name, in1, in2))
    if x.ndim != y.ndim or not x.size or not y.size:
        raise ValueError(
            f"{name}: needs arrays of one rank that are not empty, received {x.shape} and {y.shape}"
        )
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"{name}: mode must be 'full', 'same' or 'valid', received {mode!r}")
    return [x, y]


def _larger_first(name: str, x: Any, y: Any, axes: Any) -> tuple[Any, Any]:
    for first, second in ((x, y), (y, x)):
        if all(first.shape[axis] >= second.shape[axis] for axis in axes):
            return first, second
    raise ValueError(
        f"{name}: for mode='valid' one array must be at least as large as the other along every axis, received "
        f"shapes {x.shape} and {y.shape}"
    )


def _centre(x: Any, shape: Any) -> Any:
    return x[tuple(slice((have - n) // 2, (have - n) // 2 + n) for have, n in zip(x.shape, shape))]


def _valid(x: Any, kernel: Any) -> Any:
    return wrap(sliding.slide(x._read(), np.flip(kernel)._read(), x.ndim))


def _by_fft(name: str, x: Any, y: Any, mode: str, axes: Any = None) -> Any:
    x, y = inexact(name, x, y)
    axes = [axis for axis in as_axes(name, axes, x.ndim) if x.shape[axis] > 1 and y.shape[axis] > 1]
    if mode == "valid":
        x, y = _larger_first(name, x, y, axes)
    lengths = {axis: x.shape[axis] + y.shape[axis] - 1 for axis in axes}
    if not axes:
        out = x * y
    else:
        is_real = x.dtype.kind != "c"
        forward, back = (fft.rfftn, fft.irfftn) if is_real else (fft.fftn, fft.ifftn)
        s = [scipy.fft.next_fast_len(n, is_real) for n in lengths.values()]
        out = back(forward(x, s=s, axes=axes) * forward(y, s=s, axes=axes), s=s, axes=axes)
        out = out[tuple(slice(lengths.get(axis)) for axis in range(x.ndim))]
    inner = [x.shape[axis] - y.shape[axis] + 1 if axis in axes else n for axis, n in enumerate(out.shape)]
    return _centre(out, {"full": out.shape, "same": x.shape, "valid": inner}[mode])


def _convolved(name: str, x: Any, y: Any, mode: str, method: str) -> Any:
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"{name}: method must be 'auto', 'direct' or 'fft', received {method!r}")
    if x.dtype.kind not in "fc":
        method = "direct"
    elif method == "auto" and x.ndim:
        models = [np.broadcast_to(x.dtype.type(0), each.shape) for each in (x, y)]
        method = scipy.signal.choose_conv_method(*models, mode)
    if method == "fft" or not x.ndim:
        return _by_fft(name, x, y, mode)
    if mode == "valid":
        return _valid(*_larger_first(name, x, y, range(x.ndim)))
    out = wrap(sliding.convolve(x._read(), y._read(), x.ndim))
    return _centre(out, x.shape) if mode == "same" else out


@implements(scipy.signal, "convolve")
def _convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    x, y = _pair("convolve", in1, in2, mode)
    return _convolved("convolve", x, y, mode, method)


@implements(scipy.signal, "correlate")
def _correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    x, y = _pair("correlate", in1, in2, mode)
    return _convolved("correlate", x, np.flip(y).conj(), mode, method)


@implements(scipy.signal, "fftconvolve", "oaconvolve")
def _fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    x, y = _pair("fftconvolve", in1, in2, mode)
    return _by_fft("fftconvolve", x, y, mode, axes)


def _planar(name: str, in1: Any, in2: Any, mode: str, boundary: str, fill: Any) -> Any:
    x, y = _pair(name, in1, in2, mode)
    if x.ndim != 2 or boundary not in _BOUNDARIES:
        raise ValueError(
            f"{name}: needs two matrices and a boundary of 'fill', 'wrap' or 'symm', received shape {x.shape} "
            f"and {boundary!r}"
        )
    correlates = name == "correlate2d"
    y = np.flip(y).conj() if correlates else y
    if mode == "valid":
        return _valid(*_larger_first(name, x, y, (0, 1)))
    for axis, n in enumerate(y.shape):
        ends = (
            (n - 1, n - 1)
            if mode == "full"
            else ((n - 1) // 2, n // 2)
            if correlates
            else (n // 2, (n - 1) // 2)
        )
        x = extended(x, axis, *ends, _BOUNDARIES[boundary], fill)
    return _valid(*_pair(name, x, y, mode))


@implements(scipy.signal, "convolve2d")
def _convolve2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    return _planar("convolve2d", in1, in2, mode, boundary, fillvalue)


@implements(scipy.signal, "correlate2d")
def _correlate2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    return _planar("correlate2d", in1, in2, mode, boundary, fillvalue)
