"""Data type functions."""

from typing import Any, NamedTuple

import numpy as np

from dualarray.api.arguments import ArrayLike, DTypeLike, as_array
from dualarray.array.assignment import lossy_cast
from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array, supported_dtype
from dualarray.core.devices import Device, as_device
from dualarray.core.values import Value
from dualarray.ir.dtypes import DType
from dualarray.ops.transfer import to_device

#: The standard's kinds of dtype, in NumPy's letters.
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def converted(name: str, value: Value, dtype: DType | None, device: Device | None) -> Value:
    value = value if device is None else to_device(value, device)
    return value if dtype is None else lossy_cast(name, value, dtype)


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: Device | str | None = None
) -> DualArray:
    """Convert to another dtype. Integers and bools carry no derivative."""
    x, dtype = as_array("astype", x), supported_dtype("astype", dtype)
    device = x.device if device is None else as_device(device)
    if not copy and dtype == x.dtype and device is x.device:
        return x
    return DualArray._of(converted("astype", x._read(), dtype, device), bool(x._kind))


def _for_numpy(x: Any) -> Any:
    """What NumPy's promotion should see in place of one of our arrays."""
    if not isinstance(x, DualArray):
        return x
    return x.dtype.type(0).item() if x._kind == WEAK else x.dtype


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that these promote to. Python numbers are weak: they do not widen an array."""
    return np.result_type(*map(_for_numpy, arrays_and_dtypes))


def _dtype_of(name: str, x: Any) -> DType:
    is_array = isinstance(x, (DualArray, np.ndarray, np.generic)) or is_cupy_array(x)
    return supported_dtype(name, x.dtype if is_array else x)


def can_cast(from_: Any, to: DTypeLike, /) -> bool:
    """Whether promotion leads from a dtype, or an array's, to another."""
    return bool(np.can_cast(_dtype_of("can_cast", from_), supported_dtype("can_cast", to)))


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating-point dtype, or an array's. Those of a complex dtype are its parts'."""
    dtype = _dtype_of("finfo", type)
    if dtype.kind not in "fc":
        raise ValueError(f"finfo: needs a floating-point dtype, received {dtype}; for integers use iinfo")
    info = np.finfo(dtype)
    limits = (info.eps, info.max, info.min, info.smallest_normal)
    eps, most, least, smallest = map(float, limits)
    return FloatInfo(info.bits, eps, most, least, smallest, info.dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype, or an array's."""
    dtype = _dtype_of("iinfo", type)
    if dtype.kind not in "iu":
        raise ValueError(f"iinfo: needs an integer dtype, received {dtype}; for floats use finfo")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def _is_of_kind(dtype: DType, kind: Any) -> bool:
    if not isinstance(kind, str):
        return dtype == _dtype_alone(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: a kind is a dtype or one of {list(_KINDS)}, received {kind!r}")
    return dtype.kind in _KINDS[kind]


def _dtype_alone(dtype: Any) -> DType:
    if not isinstance(dtype, (np.dtype, type)):
        raise TypeError(
            f"isdtype: needs a dtype, received a {type(dtype).__name__}; for an array pass .dtype"
        )
    return np.dtype(dtype)


def isdtype(dtype: DTypeLike, kind: Any) -> bool:
    """Whether a dtype is a given one, of a kind such as ``"real floating"``, or any in a tuple of these."""
    own = _dtype_alone(dtype)
    return True in [_is_of_kind(own, each) for each in (kind if isinstance(kind, tuple) else (kind,))]
