"""Writing into an array."""

import warnings
from typing import Any

import numpy as np

from dualarray.array.base import ArrayBase
from dualarray.array.indexing import element_view, select
from dualarray.array.operands import holds_arrays, to_value
from dualarray.array.view_chain import ViewChain
from dualarray.backends.protocol import DeviceError
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Value, has_derivative
from dualarray.ir.dtypes import BOOL, DType, Shape
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, broadcast_shapes
from dualarray.ops.linear import broadcast_to
from dualarray.ops.shaping import reshape


def writable_chain(name: str, array: ArrayBase, scalars: bool = False) -> ViewChain:
    chain = array._whole()
    if array._kind and not scalars:
        raise TypeError(f"{name}: a scalar cannot be changed; make it an array with asarray")
    if not chain.writable:
        raise ValueError(f"{name}: the destination is read-only, as broadcasts are; write to a .copy() of it")
    return chain


def lossy_cast(name: str, value: Value, dtype: DType) -> Value:
    """`astype`, with NumPy's warning when it drops an imaginary part."""
    if value.dtype.kind == "c" and dtype.kind not in "bc":
        message = f"{name}: casting complex values to {dtype} discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=4)
    return astype(value, dtype)


def fitted(name: str, array: ArrayBase, value: Value, shape: Shape) -> Value:
    """The value with the array's dtype and the given shape."""
    if value.device is not array.device:
        raise DeviceError(
            f"{name}: the value is on {value.device} and the array on {array.device}; "
            f"move it with .to_device('{array.device}')"
        )
    if value.dtype != array.dtype:
        if array.dtype.kind not in "fc" and value.dtype.kind in "fc" and has_derivative(value):
            raise DerivativeError(
                f"{name}: an array of {array.dtype} cannot hold the derivative of the {value.dtype} value written "
                f"at {user_line()}. Make the array float, or round on purpose with astype."
            )
        value = lossy_cast(name, value, array.dtype)
    if value.shape == shape:
        return value
    extra = max(0, len(value.shape) - len(shape))
    stretched = (1,) * extra + shape
    if any(own not in (1, extent) for own, extent in zip(reversed(value.shape), reversed(stretched))):
        raise ValueError(f"{name}: could not broadcast a value of shape {value.shape} into shape {shape}")
    return broadcast_to(reshape(value, value.shape[extra:]), shape)


def _incoming(name: str, new: Any, array: ArrayBase) -> Value:
    """The value to write. Python numbers take the array's dtype; one with a derivative is left to `fitted`."""
    if hasattr(new, "dtype"):
        return to_value(name, new, array.device)
    if array.dtype.kind not in "fc" and holds_arrays(new) and has_derivative(value := to_value(name, new)):
        return value
    return to_value(name, new, array.device, array.dtype)


def assign(array: ArrayBase, key: Any, new: Any, add: bool = False) -> None:
    """``array[key] = new``. With `add`, ``numpy.add.at``."""
    storage, shape = array._storage, array.shape
    if array._chain is None and not (add or array._kind) and isinstance(new, ArrayBase):
        # One element from a scalar of the same dtype, which is what loops write.
        same = new._kind and new._chain is None and new.dtype is array.dtype and new.device is array.device
        if same and (window := element_view(shape, key)):
            storage.write(ViewChain(shape, (window,), ()), new._read())
            return
    name, device = "assignment", array.device
    # NumPy's scalars refuse, but the standard has only 0-d arrays, and SciPy masks its results this way.
    chain = writable_chain(name, array, scalars=True)
    value = _incoming(name, new, array)
    is_mask = shape != () and getattr(key, "shape", None) == shape and key.dtype == BOOL
    if is_mask and not add and not value.shape:
        # One number under a mask needs no indices, and so it fuses.
        array._storage.write_where(chain, to_value(name, key, device), fitted(name, array, value, ()))
        return
    selection = select(array.shape, key, device)
    part = selection.unarranged(fitted(name, array, value, selection.shape))
    chain = chain.then(selection.view)
    if add and not selection.indices:
        part, add = ew.add(array._storage.read(chain), part), False
    if part.size:
        array._storage.write(chain, part, selection.indices, add)


def overwrite(
    name: str, array: ArrayBase, result: Value, casting: Any = "same_kind", mask: Value | None = None
) -> None:
    """Store the result of a ufunc in its ``out`` argument, or of an augmented assignment in its target."""
    chain = writable_chain(name, array)
    if result.dtype != array.dtype and not np.can_cast(result.dtype, array.dtype, casting):
        raise TypeError(
            f"{name}: cannot store a result of dtype {result.dtype} in an array of {array.dtype}; "
            "write x = x + y rather than x += y, or convert the array with astype"
        )
    if len(result.shape) > array.ndim:
        raise ValueError(
            f"{name}: a result of shape {result.shape} does not fit an output of shape {array.shape}"
        )
    if mask is None:
        array._storage.write(chain, fitted(name, array, result, array.shape))
    elif broadcast_shapes(name, mask.shape, array.shape) == array.shape:
        array._storage.write_where(chain, mask, fitted(name, array, result, array.shape))
    else:
        raise ValueError(
            f"{name}: where has shape {mask.shape}, which does not fit an output of {array.shape}"
        )
