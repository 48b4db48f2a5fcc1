"""The transforms. Each crops its input or pads it with zeros, and takes one axis at a time.

`norm` says which direction is divided by the length; ``"ortho"`` divides both by its square root.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from dualarray.api.arguments import ArrayLike, as_axis, as_integers
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import to_value
from dualarray.core.values import Value
from dualarray.fft import dft
from dualarray.fft.dft import OPPOSITE, Line, Transform
from dualarray.ir.dtypes import COMPLEX64, FLOAT32
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import as_inexact, astype
from dualarray.ops.joining import padded
from dualarray.ops.shaping import narrow

Norm: TypeAlias = Literal["backward", "ortho", "forward"]
Integers: TypeAlias = Sequence[int] | None


def _signal(name: str, x: ArrayLike, real: bool) -> Value:
    value = as_inexact(to_value(name, x))
    if real and value.dtype.kind == "c":
        raise TypeError(f"{name}: needs real numbers, received {value.dtype}; take .real, or use fft")
    return astype(value, np.promote_types(value.dtype, FLOAT32 if real else COMPLEX64))


def _lines(name: str, x: Value, s: Any, axes: Any, norm: str, to_real: bool = False) -> list[Line]:
    """The axes with their lengths. With `to_real`, the last of them holds half of a spectrum."""
    if norm not in tuple(OPPOSITE):
        raise ValueError(f"{name}: norm must be 'backward', 'ortho' or 'forward', received {norm!r}")
    rank, lengths = len(x.shape), None if s is None else as_integers(name, "the length", s)
    if axes is None:
        axes = range(-(rank if lengths is None else len(lengths)), 0)
    places = [as_axis(name, axis, rank) - rank for axis in as_integers(name, "the axis", axes)]
    if lengths is None:
        lengths = tuple(x.shape[axis] for axis in places)
        if to_real and lengths:
            lengths = (*lengths[:-1], 2 * (lengths[-1] - 1))
    if len(lengths) != len(places):
        raise ValueError(f"{name}: s and axes must be equally many, received {s} and {tuple(axes)}")
    if np.ndim(s):  # -1 stands for the whole axis in `s`, but not as `n`
        lengths = tuple(x.shape[axis] if n == -1 else n for n, axis in zip(lengths, places))
    if min(lengths, default=1) < 1:
        raise ValueError(
            f"{name}: Invalid number of FFT data points, {lengths} for shape {x.shape}; ask for at least one"
        )
    return [Line(n, axis, norm) for n, axis in zip(lengths, places)]


def _along(transform: Transform, x: Value, *lines: Line) -> Value:
    for line in lines:
        axis = len(x.shape) + line.axis
        length = line.n // 2 + 1 if transform is dft.irfft else line.n
        kept = narrow(x, axis, range(min(length, x.shape[axis])))
        x = transform(padded(kept, axis, 0, length - kept.shape[axis]), line)
    return x


def _complex(name: str, transform: Transform, x: ArrayLike, s: Any, axes: Any, norm: str) -> DualArray:
    value = _signal(name, x, real=False)
    return wrap(_along(transform, value, *reversed(_lines(name, value, s, axes, norm))))


def _real_lines(name: str, x: Value, s: Any, axes: Any, norm: str) -> list[Line]:
    lines = _lines(name, x, s, axes, norm, to_real=x.dtype.kind == "c")
    if not lines:
        raise ValueError(f"{name}: needs an axis to transform, received shape {x.shape} and axes {axes}")
    return lines


def _from_real(name: str, x: ArrayLike, s: Any, axes: Any, norm: str) -> DualArray:
    value = _signal(name, x, real=True)
    *others, last = _real_lines(name, value, s, axes, norm)
    return wrap(_along(dft.fft, _along(dft.rfft, value, last), *reversed(others)))


def _to_real(name: str, x: ArrayLike, s: Any, axes: Any, norm: str) -> DualArray:
    value = _signal(name, x, real=False)
    *others, last = _real_lines(name, value, s, axes, norm)
    return wrap(_along(dft.irfft, _along(dft.ifft, value, *others), last))


def fft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> DualArray:
    """The discrete Fourier transform of length `n` along one axis."""
    return _complex("fft", dft.fft, x, n, (axis,), norm)


def ifft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> DualArray:
    """The inverse of `fft`."""
    return _complex("ifft", dft.ifft, x, n, (axis,), norm)


def fftn(x: ArrayLike, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward") -> DualArray:
    """`fft` with the lengths `s` along several axes, by default all."""
    return _complex("fftn", dft.fft, x, s, axes, norm)


def ifftn(
    x: ArrayLike, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> DualArray:
    """The inverse of `fftn`."""
    return _complex("ifftn", dft.ifft, x, s, axes, norm)


def rfft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> DualArray:
    """The ``n // 2 + 1`` frequencies of a real signal that are not negative."""
    return _from_real("rfft", x, n, (axis,), norm)


def irfft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> DualArray:
    """The inverse of `rfft`. The signal's length `n` is even unless it is given."""
    return _to_real("irfft", x, n, (axis,), norm)


def rfftn(
    x: ArrayLike, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> DualArray:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    return _from_real("rfftn", x, s, axes, norm)


def irfftn(
    x: ArrayLike, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> DualArray:
    """The inverse of `rfftn`."""
    return _to_real("irfftn", x, s, axes, norm)


def hfft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> DualArray:
    """The real spectrum of a signal with Hermitian symmetry, from the first half of that signal."""
    value = _signal("hfft", x, real=False)
    (line,) = _real_lines("hfft", value, n, (axis,), norm)
    return wrap(_along(dft.irfft, ew.conjugate(value), line.opposite()))


def ihfft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> DualArray:
    """The inverse of `hfft`."""
    value = _signal("ihfft", x, real=True)
    (line,) = _real_lines("ihfft", value, n, (axis,), norm)
    return wrap(ew.conjugate(_along(dft.rfft, value, line.opposite())))
