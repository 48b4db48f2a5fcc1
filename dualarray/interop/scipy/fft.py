"""``scipy.fft``. A cosine or sine transform is part of the Fourier transform of a symmetric extension."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from dualarray import fft
from dualarray.api.arguments import as_array, as_axes, as_integers
from dualarray.array.dualarray import wrap
from dualarray.fft.dft import OPPOSITE
from dualarray.interop.marshalling import inexact
from dualarray.interop.registry import implements, register
from dualarray.ops.joining import padded

Transform = Callable[..., Any]


def _as_numpy(name: str) -> Transform:
    """SciPy's has NumPy's first four parameters, and then some that only concern its speed."""

    def transform(x: Any, *args: Any, overwrite_x: bool = False, workers: Any = None, **options: Any) -> Any:
        return getattr(np.fft, name)(as_array(name, x), *args[:3], **options)

    return transform


def _spectrum(x: Any, length: int, start: int, shift: float, offset: float) -> Any:
    """``2 sum_j x[j] exp(-2 pi i (k + shift) (j + offset) / length)`` for as many ``k`` from `start` on."""
    count, dtype = x.shape[-1], np.result_type(x.dtype, np.complex64)
    places = np.arange(count)
    if shift:
        spectrum = fft.fft(x * np.exp(-2j * np.pi * shift * places / length).astype(dtype), n=length)
    else:
        spectrum = fft.rfft(x, n=length)
    turns = 2 * np.exp(-2j * np.pi * (places + start + shift) * offset / length)
    return spectrum[..., start : start + count] * turns.astype(dtype)


def _with_ends(x: Any, factor: float, *ends: int) -> Any:
    weights = np.ones(x.shape[-1], x.dtype)
    weights[list(ends)] = factor
    return x * weights if ends else x


def _trigonometric(sine: bool, kind: int, x: Any, norm: str, orthogonalize: bool) -> Any:
    """Along the last axis of real numbers."""
    count, end = x.shape[-1], -1 if sine else 0
    length = 2 * (count if kind != 1 else count + 1 if sine else count - 1)
    if not length:
        raise ValueError("dct: type 1 needs at least two points, received one")
    # The samples, and the frequencies, that are their own mirror images count half.
    single_inputs = (end,) if kind == 3 else (0, -1) if kind == 1 and not sine else ()
    single_outputs = (end,) if kind == 2 else single_inputs if kind == 1 else ()
    x = _with_ends(x, math.sqrt(0.5) if orthogonalize else 0.5, *single_inputs)
    start, shift = (0, 0.5) if kind > 2 else (int(sine), 0)
    spectrum = _spectrum(x, length, start, shift, int(sine) if kind % 2 else 0.5)
    out = -spectrum.imag if sine else spectrum.real
    if orthogonalize:
        out = _with_ends(out, math.sqrt(0.5), *single_outputs)
    return out * {"backward": 1, "ortho": length**-0.5, "forward": 1 / length}[norm]


def _real_transform(name: str, x: Any, kind: int, s: Any, axes: Any, norm: Any, orthogonalize: Any) -> Any:
    (x,), norm = inexact(name, x), norm or "backward"
    if kind not in (1, 2, 3, 4) or norm not in OPPOSITE:
        raise ValueError(
            f"{name}: type must be 1 to 4 and norm one of {[*OPPOSITE]}, received {kind} and {norm!r}"
        )
    if x.dtype.kind == "c":
        real, imag = (
            _real_transform(name, part, kind, s, axes, norm, orthogonalize) for part in (x.real, x.imag)
        )
        return real + 1j * imag
    if name.startswith("i"):
        kind, norm = {2: 3, 3: 2}.get(kind, kind), OPPOSITE[norm]
    lengths = None if s is None else as_integers(name, "the length", s)
    places = as_axes(name, range(-len(lengths), 0) if axes is None and lengths else axes, x.ndim)
    for axis, n in zip(places, lengths or [-1] * len(places), strict=True):
        line = np.moveaxis(x, axis, -1)
        n = line.shape[-1] if n == -1 else n
        if n < 1:
            raise ValueError(f"{name}: needs at least one point along each axis, received {n}")
        line = wrap(padded(line[..., :n]._read(), -1, 0, max(n - line.shape[-1], 0)))
        balanced = norm == "ortho" if orthogonalize is None else orthogonalize
        x = np.moveaxis(_trigonometric("dst" in name, kind, line, norm, balanced), -1, axis)
    return x


def _real_along_one(name: str) -> Transform:
    return lambda x, type=2, n=None, axis=-1, norm=None, overwrite_x=False, workers=None, orthogonalize=None: (
        _real_transform(name, x, type, n, axis, norm, orthogonalize)
    )


def _real_along_several(name: str) -> Transform:
    return (
        lambda x, type=2, s=None, axes=None, norm=None, overwrite_x=False, workers=None, orthogonalize=None: (
            _real_transform(name, x, type, s, axes, norm, orthogonalize)
        )
    )


_FOURIER = [base + rank for base in ("fft", "ifft", "rfft", "irfft") for rank in ("", "2", "n")]
register(scipy.fft, {name: _as_numpy(name) for name in (*_FOURIER, "hfft", "ihfft", "fftshift", "ifftshift")})
for _name in ("dct", "idct", "dst", "idst"):
    register(scipy.fft, {_name: _real_along_one(_name), f"{_name}n": _real_along_several(f"{_name}n")})
implements(scipy.fft, "fftfreq")(lambda n, d=1.0: np.fft.fftfreq(n) / d)
implements(scipy.fft, "rfftfreq")(lambda n, d=1.0: np.fft.rfftfreq(n) / d)
