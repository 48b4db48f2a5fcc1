"""The frequencies of a transform's entries, and their order."""

from dualarray.api import creation, data_types, manipulation
from dualarray.api.arguments import ArrayLike, Axes, DTypeLike, as_array, as_axis, as_dtype, as_integers
from dualarray.api.creation import DeviceLike
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import device_among
from dualarray.ir.dtypes import FLOAT64


def _frequencies(
    name: str, n: int, d: ArrayLike, dtype: DTypeLike, device: DeviceLike, half: bool
) -> DualArray:
    if not hasattr(n, "__index__") or n < 1:
        raise ValueError(f"{name}: n must be a positive integer, received {n!r}")
    n, dtype = int(n), FLOAT64 if dtype is None else as_dtype(name, dtype)
    if dtype.kind != "f":
        raise TypeError(f"{name}: dtype must be a real floating-point type, received {dtype}")
    first, stop = (0, n // 2 + 1) if half else (-(n // 2), (n + 1) // 2)
    cycles = creation.arange(
        first, stop, dtype=FLOAT64, device=device_among((d,)) if device is None else device
    )
    return data_types.astype(manipulation.roll(cycles, first) * (1.0 / (n * d)), dtype)


def fftfreq(n: int, /, *, d: float = 1.0, dtype: DTypeLike = None, device: DeviceLike = None) -> DualArray:
    """The frequency of each entry of `fft`, for `n` samples `d` apart. `d` may carry a derivative."""
    return _frequencies("fftfreq", n, d, dtype, device, half=False)


def rfftfreq(n: int, /, *, d: float = 1.0, dtype: DTypeLike = None, device: DeviceLike = None) -> DualArray:
    """The frequency of each entry of `rfft`, for `n` samples `d` apart. `d` may carry a derivative."""
    return _frequencies("rfftfreq", n, d, dtype, device, half=True)


def _shifted(name: str, x: ArrayLike, axes: Axes, direction: int) -> DualArray:
    x = as_array(name, x)
    given = range(x.ndim) if axes is None else as_integers(name, "axes", axes)
    places = tuple(as_axis(name, axis, x.ndim) for axis in given)
    return manipulation.roll(x, tuple(direction * (x.shape[axis] // 2) for axis in places), axis=places)


def fftshift(x: ArrayLike, /, *, axes: Axes = None) -> DualArray:
    """Move the frequency zero to the middle of these axes, by default all."""
    return _shifted("fftshift", x, axes, 1)


def ifftshift(x: ArrayLike, /, *, axes: Axes = None) -> DualArray:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)
