"""Data type functions."""

from typing import Any

import numpy as np

from dualarray.api.arguments import ArrayLike, DTypeLike, as_array
from dualarray.array.assignment import lossy_cast
from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import supported_dtype
from dualarray.core.devices import Device, as_device
from dualarray.core.values import Value
from dualarray.ir.dtypes import DType
from dualarray.ops.transfer import to_device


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
