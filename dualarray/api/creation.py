"""Creation functions."""

import operator
from typing import Any, Literal

import numpy as np

from dualarray.api.arguments import ArrayLike, DTypeLike, as_array, as_dtype, as_shape
from dualarray.api.data_types import converted
from dualarray.api.manipulation import broadcast_arrays, reshape
from dualarray.array.conversions import peek, require_constant
from dualarray.array.dlpack import DeviceType
from dualarray.array.dualarray import DualArray, wrap_array
from dualarray.array.foreign import (
    Boxed,
    as_ndarray,
    copy_in,
    device_of,
    is_cupy_array,
    is_writable,
    supported_dtype,
)
from dualarray.array.operands import device_among, holds_arrays, promoted, to_value
from dualarray.array.storage import shared_storage
from dualarray.core.devices import CPU, Device, as_device, gpu
from dualarray.core.settings import default_device, device_or_default
from dualarray.core.values import Data, Value, constant
from dualarray.ir.dtypes import FLOAT64, DType
from dualarray.ops import linear, shaping
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Elementwise, astype, broadcast_shapes
from dualarray.ops.indexed import iota
from dualarray.ops.joining import concatenate
from dualarray.ops.transfer import to_device

__all__ = [
    "arange",
    "asarray",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]

DeviceLike = Device | str | None
ShapeLike = int | tuple[int, ...]


def asarray(
    obj: ArrayLike, /, *, dtype: DTypeLike = None, device: DeviceLike = None, copy: bool | None = None
) -> DualArray:
    """Convert to a DualArray.

    A NumPy or CuPy array is copied unless ``copy=False``. Sharing its memory is the slower choice, since
    each use must then take a snapshot in case the owner writes to it.
    """
    dtype, target = as_dtype("asarray", dtype), None if device is None else as_device(device)
    if isinstance(obj, DualArray):
        same = (dtype is None or dtype == obj.dtype) and (target is None or target is obj.device)
        if same and not copy and not obj._kind:
            return obj if type(obj) is DualArray else DualArray._on(obj._storage, obj._chain)
        if copy is False and not same:
            raise _needs_copy(f"{obj.dtype} on {obj.device}", dtype, target)
        return wrap_array(converted("asarray", obj._read(), dtype, target))
    if copy is False:
        return _sharing(obj, dtype, target)
    if holds_arrays(obj) or isinstance(obj, Boxed):
        return wrap_array(converted("asarray", to_value("asarray", obj, None, dtype), dtype, target))
    if is_cupy_array(obj):
        supported_dtype("asarray", obj.dtype)
        return wrap_array(converted("asarray", copy_in(obj, target or device_of(obj)), dtype, None))
    return wrap_array(copy_in(as_ndarray("asarray", obj, dtype), target or default_device()))


def _needs_copy(source: str, dtype: DType | None, device: Device | None) -> ValueError:
    return ValueError(
        f"asarray: {source} cannot be used with dtype={dtype} and device={device} without a copy; "
        "leave out copy=False"
    )


def _sharing(obj: Any, dtype: DType | None, device: Device | None) -> DualArray:
    try:
        buffer = obj if is_cupy_array(obj) else np.asarray(obj, copy=False)
    except ValueError:
        raise _needs_copy(f"a {type(obj).__name__}", dtype, device) from None
    if isinstance(obj, np.ndarray):
        as_ndarray("asarray", obj)
    home, own = device_of(buffer), supported_dtype("asarray", buffer.dtype)
    needs_cast = own != buffer.dtype or (dtype is not None and dtype != own)
    if needs_cast or (device is not None and device is not home):
        raise _needs_copy(f"{buffer.dtype} on {home}", dtype, device)
    array = DualArray._on(shared_storage(buffer, home), None)
    if not is_writable(buffer):
        array._chain = array._whole()._replace(writable=False)
    return array


class _NeedsCopyError(BufferError, ValueError):
    """A copy was forbidden. The standard asks `from_dlpack` for both of these classes."""


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> DualArray:
    """An array on the memory of any library's array, unless `copy` is true or `device` is another one.

    Each use of shared memory takes a snapshot, so ``copy=True`` is quicker for an array that is used often.
    """
    if not hasattr(x, "__dlpack__") or not hasattr(x, "__dlpack_device__"):
        raise AttributeError(f"from_dlpack: a {type(x).__name__} has no __dlpack__ method; use asarray")
    kind, index = x.__dlpack_device__()
    kind, target = getattr(kind, "value", kind), None if device is None else as_device(device)
    is_cuda = kind in (DeviceType.CUDA, DeviceType.CUDA_MANAGED)
    if kind in (DeviceType.CPU, DeviceType.CPU_PINNED):
        home = CPU
    elif is_cuda and (target is not CPU or isinstance(x, DualArray)):
        home = gpu(index)
    elif target is CPU:
        home = None
    else:
        raise BufferError(
            f"from_dlpack: DLPack device type {kind} is not supported; pass device='cpu' to copy"
        )
    target = target or home
    if copy is False and target is not home:
        raise _NeedsCopyError(
            f"from_dlpack: an array on DLPack device {(kind, index)} must be copied to reach {target}; "
            "leave out copy=False"
        )
    if home is None:  # only its producer can read that memory
        return asarray(np.from_dlpack(x, device="cpu"), device=CPU)
    if isinstance(x, DualArray):  # without a capsule, which would lose its derivatives
        return asarray(x, device=target, copy=copy)[...]
    with home.backend.current():
        buffer = home.backend.library.from_dlpack(x)
    return asarray(buffer, device=target, copy=bool(copy) or target is not home)


def _filled(name: str, shape: Any, fill: Any, dtype: DTypeLike, device: DeviceLike) -> DualArray:
    shape = as_shape(name, shape)
    target = device_among((fill,)) or default_device() if device is None else as_device(device)
    value = to_device(to_value(name, fill, target, as_dtype(name, dtype)), target)
    if broadcast_shapes(name, value.shape, shape) != shape:
        raise ValueError(f"{name}: a fill value of shape {value.shape} does not fit shape {shape}")
    return wrap_array(linear.broadcast_to(value, shape))


def _filled_like(name: str, x: ArrayLike, fill: Any, dtype: DTypeLike, device: DeviceLike) -> DualArray:
    home = device_among((x,)) if device is None else device
    x = x if isinstance(x, np.ndarray) else as_array(name, x)
    return _filled(name, x.shape, fill, x.dtype if dtype is None else dtype, home)


def full(
    shape: ShapeLike, fill_value: ArrayLike, *, dtype: DTypeLike = None, device: DeviceLike = None
) -> DualArray:
    """An array of one value."""
    return _filled("full", shape, fill_value, dtype, device)


def zeros(shape: ShapeLike, *, dtype: DTypeLike = None, device: DeviceLike = None) -> DualArray:
    """An array of zeros."""
    return _filled("zeros", shape, 0.0, FLOAT64 if dtype is None else dtype, device)


def ones(shape: ShapeLike, *, dtype: DTypeLike = None, device: DeviceLike = None) -> DualArray:
    """An array of ones."""
    return _filled("ones", shape, 1.0, FLOAT64 if dtype is None else dtype, device)


def empty(shape: ShapeLike, *, dtype: DTypeLike = None, device: DeviceLike = None) -> DualArray:
    """An array to be filled in. It starts as zeros, which cost nothing until they are written to."""
    return _filled("empty", shape, 0.0, FLOAT64 if dtype is None else dtype, device)


def full_like(
    x: ArrayLike, /, fill_value: ArrayLike, *, dtype: DTypeLike = None, device: DeviceLike = None
) -> DualArray:
    """`full` with the shape of `x`, and by default its dtype and device."""
    return _filled_like("full_like", x, fill_value, dtype, device)


def zeros_like(x: ArrayLike, /, *, dtype: DTypeLike = None, device: DeviceLike = None) -> DualArray:
    """`zeros` with the shape of `x`, and by default its dtype and device."""
    return _filled_like("zeros_like", x, 0, dtype, device)


def ones_like(x: ArrayLike, /, *, dtype: DTypeLike = None, device: DeviceLike = None) -> DualArray:
    """`ones` with the shape of `x`, and by default its dtype and device."""
    return _filled_like("ones_like", x, 1, dtype, device)


def empty_like(x: ArrayLike, /, *, dtype: DTypeLike = None, device: DeviceLike = None) -> DualArray:
    """`empty` with the shape of `x`, and by default its dtype and device."""
    return _filled_like("empty_like", x, 0, dtype, device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> DualArray:
    """Numbers from `start` up to but not including `stop`, `step` apart."""
    ends: Any = [_fixed(end._read()) if isinstance(end, DualArray) else end for end in (start, stop, step)]
    array = as_ndarray("arange", np.arange(*ends, dtype=as_dtype("arange", dtype)))
    return wrap_array(_uploaded(array, device_or_default(device)))


def _fixed(end: Value) -> Any:
    require_constant("arange", end, "Use linspace, or start + step * arange(count).")
    return peek(end, "arange")[()]


def _uploaded(array: np.ndarray[Any, Any], device: Device) -> Value:
    """A new ndarray, which nobody else holds, as a value on `device`."""
    return Data(array if device_of(array) is device else device.backend.from_host(array), device)


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    /,
    num: int,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    endpoint: bool = True,
) -> DualArray:
    """`num` evenly spaced numbers from `start` to `stop`. The ends may carry derivatives."""
    dtype = as_dtype("linspace", dtype)
    if device_among((start, stop)) is None:
        array = as_ndarray("linspace", np.linspace(start, stop, num, endpoint, dtype=dtype))
        return wrap_array(_uploaded(array, device_or_default(device)))
    first, last, _ = promoted("linspace", start, stop, 0.0)
    span = ew.subtract(last, first)
    (num,) = as_shape("linspace", num)
    counts = shaping.reshape(astype(iota(num, span.device), span.dtype), (num,) + (1,) * len(span.shape))
    value = ew.add(ew.multiply(counts, ew.divide(span, max(num - endpoint, 1))), first)
    if endpoint and num > 1:
        value = concatenate(
            [shaping.narrow(value, 0, range(num - 1)), linear.broadcast_to(last, (1, *span.shape))], 0
        )
    return wrap_array(converted("linspace", value, dtype, None if device is None else as_device(device)))


def _against_diagonal(compare: Elementwise, rows: int, columns: int, k: int, device: Device) -> Value:
    """For each entry of a matrix, how its height above the main diagonal compares with any integer `k`."""
    heights = ew.subtract(iota(columns, device), shaping.reshape(iota(rows, device), (rows, 1)))
    return compare(heights, min(max(operator.index(k), -rows), columns))


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> DualArray:
    """A matrix with ones on the `k`-th diagonal above the main one, and zeros elsewhere."""
    rows, columns = as_shape("eye", (n_rows, n_rows if n_cols is None else n_cols))
    on_diagonal = _against_diagonal(ew.equal, rows, columns, k, device_or_default(device))
    return wrap_array(astype(on_diagonal, FLOAT64 if dtype is None else supported_dtype("eye", dtype)))


def _triangle(name: str, x: ArrayLike, keep: Elementwise, k: int) -> DualArray:
    value = to_value(name, x)
    if not value.shape:
        raise ValueError(f"{name}: needs a matrix or a stack of them, received shape ()")
    rows, columns = (value.shape * 2)[-2:]
    kept = _against_diagonal(keep, rows, columns, k, value.device)
    return wrap_array(ew.where(kept, value, constant(0, value.dtype, value.device)))


def tril(x: ArrayLike, /, *, k: int = 0) -> DualArray:
    """Each matrix with zeros above its `k`-th diagonal."""
    return _triangle("tril", x, ew.less_equal, k)


def triu(x: ArrayLike, /, *, k: int = 0) -> DualArray:
    """Each matrix with zeros below its `k`-th diagonal."""
    return _triangle("triu", x, ew.greater_equal, k)


def meshgrid(*arrays: ArrayLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[DualArray, ...]:
    """Coordinate arrays from coordinate vectors. With ``"xy"``, the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', received {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [
        reshape(x, tuple(-1 if axis == own else 1 for axis in range(len(axes))))
        for x, own in zip(arrays, axes)
    ]
    return tuple(grid.copy() for grid in broadcast_arrays(*lines))
