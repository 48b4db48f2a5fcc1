"""Brings in arrays whose memory someone else can change.

Note [Foreign memory]. Evaluation is deferred, so a value must never look at memory that a user can still
write to. An ndarray or CuPy array is therefore copied when it becomes a value. The two exceptions keep
that rule by other means: a `storage.Storage` that shares its memory hands out only copies, and a
`borrowing.Borrower` write-protects an argument for the length of one call.
"""

import sys
import weakref
from typing import Any

import numpy as np

from dualarray.backends.protocol import Buffer
from dualarray.core.devices import CPU, Device, gpu
from dualarray.core.errors import UnsupportedError
from dualarray.core.settings import MIN_FUSED_ELEMENTS
from dualarray.core.values import Data, Value
from dualarray.ir.dtypes import CANONICAL, DType
from dualarray.ops.linear import broadcast_to
from dualarray.ops.primitive import copied


class UnsupportedDataError(UnsupportedError):
    """Strings, dates, objects, masks and the like, which NumPy's arrays can hold and ours cannot."""


class _Snapshot(Data):
    __slots__ = ("__weakref__",)
    overwritable = False


#: The live copies of large ndarrays, by address and layout.
_snapshots: weakref.WeakValueDictionary[Any, _Snapshot] = weakref.WeakValueDictionary()


#: The work arrays, by the id of the ndarray that owns the memory. See Note [Work arrays].
work_arrays: dict[int, Any] = {}


def owner_of(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    while isinstance(base := array.base, np.ndarray):
        array = base
    return array


def redirected(obj: Any) -> Any:
    """The DualArray that holds the contents of a work array, and anything else as it is."""
    if (
        work_arrays
        and isinstance(obj, np.ndarray)
        and obj.size
        and (found := work_arrays.get(id(owner_of(obj))))
    ):
        return found.view_like(obj)
    return obj


class Boxed(np.ndarray[Any, Any]):
    """An ndarray whose elements are those of the DualArray that it holds. See Note [Shells]."""

    __slots__ = ("_array",)
    _array: Any


#: The classes of ndarrays that mean no more than their elements. Adoption adds its own.
plain_classes: set[type] = {np.ndarray, np.memmap}


def is_subclassed(obj: object) -> bool:
    """Whether it is an instance of a subclass of ndarray with a meaning of its own, other than ``numpy.matrix``."""
    return isinstance(obj, np.ndarray) and type(obj) not in plain_classes and not isinstance(obj, np.matrix)


def is_cupy_array(obj: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(obj, cupy.ndarray)


def is_writable(buffer: Buffer) -> bool:
    """Whether the buffer can be written to. It avoids the flag, which warns for results of ``broadcast_arrays``."""
    return is_cupy_array(buffer) or not buffer.__array_interface__["data"][1]


def device_of(buffer: Buffer) -> Device:
    return gpu(buffer.device.id) if is_cupy_array(buffer) else CPU


def supported_dtype(name: str, dtype: Any) -> DType:
    """The dtype as arrays hold it, in this machine's byte order."""
    dtype = np.dtype(dtype)
    found = CANONICAL.get(dtype if dtype.isnative else dtype.newbyteorder())
    if found is None:
        raise UnsupportedDataError(
            f"{name}: dtype {dtype} is not supported; arrays hold bools, integers, float16 to float64, "
            "complex64 or complex128. Convert with .astype first."
        )
    return found


def _is_masked(obj: object) -> bool:
    if isinstance(obj, (list, tuple)):
        return not {float, int}.issuperset(map(type, obj)) and any(map(_is_masked, obj))
    return isinstance(obj, np.ma.MaskedArray) and bool(np.any(obj.mask))


def require_unmasked(name: str, obj: object) -> None:
    if "numpy.ma" in sys.modules and _is_masked(obj):
        raise UnsupportedDataError(
            f"{name}: a masked array would lose its mask; pass .filled(value) or .compressed()"
        )


def as_ndarray(name: str, obj: object, dtype: DType | None = None) -> np.ndarray[Any, Any]:
    """`obj` as a plain ndarray of a supported dtype, without a copy if it is one."""
    if type(obj) is not np.ndarray:
        require_unmasked(name, obj)
        obj = obj._array if isinstance(obj, Boxed) else obj
    array = np.asarray(obj, dtype)
    return array.astype(supported_dtype(name, array.dtype), copy=False)


def copy_in(buffer: Buffer, device: Device) -> Value:
    """A private copy of an ndarray or CuPy array on `device`. A broadcast stays a broadcast."""
    if work_arrays and (array := redirected(buffer)) is not buffer:
        return array.to_device(device)._read()
    shape = buffer.shape
    if 0 in buffer.strides and buffer.size:
        buffer = buffer[tuple(slice(None) if stride else slice(1) for stride in buffer.strides)]
    home = device_of(buffer)
    if home is device is not CPU:
        copy = copied(device.backend, buffer)
    else:
        copy = device.backend.from_host(home.backend.to_host(buffer))
    return broadcast_to(Data(copy, device), shape)


def snapshot(buffer: Buffer, device: Device) -> Value:
    """Like `copy_in`, but a large ndarray that is used again unchanged gives the same value."""
    is_large = buffer.size >= MIN_FUSED_ELEMENTS and device is CPU and type(buffer) is np.ndarray
    if not is_large or 0 in buffer.strides or (work_arrays and redirected(buffer) is not buffer):
        return copy_in(buffer, device)
    key = (buffer.ctypes.data, buffer.shape, buffer.strides, buffer.dtype)
    known = _snapshots.get(key)
    if known is None or not _same_bits(known.buffer, buffer):
        known = _snapshots[key] = _Snapshot(CPU.backend.from_host(buffer), CPU)
    return known


def _same_bits(a: Buffer, b: Buffer) -> bool:
    if a.dtype.kind == "c":
        return _same_bits(a.real, b.real) and _same_bits(a.imag, b.imag)
    bits = f"u{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())
