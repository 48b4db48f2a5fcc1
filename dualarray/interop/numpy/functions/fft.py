"""``numpy.fft``, with NumPy's signatures."""

from collections.abc import Callable
from typing import Any

from dualarray import fft
from dualarray.array.dualarray import DualArray
from dualarray.interop.numpy.functions.signatures import implements

Transform = Callable[..., DualArray]


def _along_one(transform: Transform) -> Transform:
    def call(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> DualArray:
        return transform(a, n=n, axis=axis, norm=norm or "backward")

    return call


def _along_several(transform: Transform, default_axes: tuple[int, int] | None) -> Transform:
    def call(a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None) -> DualArray:
        return transform(a, s=s, axes=axes, norm=norm or "backward")

    return call


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    implements(f"fft.{_name}", out=4)(_along_one(getattr(fft, _name)))

for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(f"fft.{_name}n", out=4)(_along_several(getattr(fft, f"{_name}n"), None))
    implements(f"fft.{_name}2", out=4)(_along_several(getattr(fft, f"{_name}n"), (-2, -1)))

implements("fft.fftshift")(lambda x, axes=None: fft.fftshift(x, axes=axes))
implements("fft.ifftshift")(lambda x, axes=None: fft.ifftshift(x, axes=axes))
