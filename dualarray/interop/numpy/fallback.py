"""Calls that have no implementation here go to NumPy itself, unless that would lose a derivative."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.conversions import require_unbatched
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import Boxed, copy_in, is_writable
from dualarray.array.storage import Storage, shared_storage
from dualarray.array.view_chain import ViewChain
from dualarray.autodiff.batching import detached
from dualarray.core.devices import CPU, Device
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.settings import default_device
from dualarray.core.values import is_active
from dualarray.ir.dtypes import CANONICAL
from dualarray.transforms.trees import mapped


def through_numpy(
    name: str, function: Callable[..., Any], args: Any, kwargs: Any, constant: bool = False
) -> Any:
    """Call `function` with ndarrays in place of DualArrays. A `constant` function has no derivative to lose."""
    originals: dict[int, Any] = {}
    devices: list[Device] = []
    arrays: list[np.ndarray[Any, Any]] = []
    downloads: list[tuple[DualArray, Any, bytes]] = []

    def unwrap(obj: Any) -> Any:
        array = obj = obj._array if isinstance(obj, Boxed) else obj
        if isinstance(obj, DualArray):
            if is_active(obj._stored()):
                require_unbatched(name, obj._read())
                if not constant:
                    raise DerivativeError(
                        f"{name} has no derivative in dualarray with these arguments, and one of them carries "
                        f"a derivative, at {user_line()}. Write it with functions that have one, give it a rule "
                        "with custom_vjp, or pass stop_gradient(x) if the result should count as a constant."
                    )
                obj = DualArray._of(detached(obj._read()), obj._kind)
            devices.append(obj.device)
            array = np.asarray(obj)[()] if obj._kind else np.asarray(obj)
            if obj.device is not CPU and not obj._kind:
                downloads.append((obj, array, array.tobytes()))
        originals[id(array)] = obj
        if isinstance(array, np.ndarray):
            arrays.append(array)
        return array

    def wrap(obj: Any) -> Any:
        if type(obj) is not np.ndarray or obj.dtype not in CANONICAL:
            return obj
        if id(obj) in originals:
            return originals[id(obj)]
        if obj.base is None or not any(np.may_share_memory(obj, array) for array in arrays):
            return DualArray._of(copy_in(obj, device), 0)
        # A view of an argument. On a GPU it is of a copy, where a write would be lost.
        storage = shared_storage(obj, CPU) if device is CPU else Storage(copy_in(obj, device))
        return DualArray._on(storage, ViewChain(obj.shape, (), obj.shape, device is CPU and is_writable(obj)))

    plain_args, plain_kwargs = mapped(unwrap, args), mapped(unwrap, kwargs)
    device = devices[0] if devices else default_device()
    result = function(*plain_args, **plain_kwargs)
    for target, array, before in downloads:  # NumPy may have written to its copy of a GPU array
        if array.tobytes() != before:
            target[...] = array
    return mapped(wrap, result)
