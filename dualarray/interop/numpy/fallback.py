"""Calls that have no implementation here go to NumPy itself, unless that would lose a derivative."""

import contextlib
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
from dualarray.transforms.solver_support import locating_order
from dualarray.transforms.trees import mapped


def _is_discrete(x: Any) -> bool:
    if isinstance(x, (list, tuple)):
        return all(each is None or _is_discrete(each) for each in x)
    if isinstance(x, (np.ndarray, np.generic)):
        return x.dtype.kind in "biuSU"
    return (
        isinstance(x, (bool, int, np.dtype, type))
        or type(x).__name__ == "fortran"
        or (type(x) is str and len(x) == 1)
    )


def _discrete_answer(name: str, function: Any, args: Any, kwargs: Any, arrays: list[Any]) -> Any:
    """The function's result, if that has no floats and the call changes nothing. Otherwise it is refused."""
    has_effects = any(map(callable, (*args, *kwargs.values()))) or "out" in kwargs or ".random." in name
    if not has_effects and name.startswith("scipy.") and not name.endswith((".rvs", ".fit")):
        before = [array.tobytes() for array in arrays]
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            result = function(*args, **kwargs)
            if _is_discrete(result) and before == [array.tobytes() for array in arrays]:
                return result
    raise DerivativeError(
        f"{name} has no derivative in dualarray with these arguments, and one of them carries a derivative, at "
        f"{user_line()}. For finite differences, call xp.substitute(f, xp.numerical(f)) first, with that function as "
        "f. Or give it a rule with custom_vjp, or pass stop_gradient(x) if the result should count as a constant."
    )


def _require_no_hidden_jump(name: str, result: Any) -> None:
    if isinstance(result, np.ndarray) and locating_order():
        raise DerivativeError(
            f"a solver's callback uses {name} on values that move with the parameters, at {user_line()}. Its result "
            "may jump, and the movement of the jump would be missing from the derivative. Write it with comparisons."
        )


def through_numpy(
    name: str, function: Callable[..., Any], args: Any, kwargs: Any, constant: bool = False
) -> Any:
    """Call `function` with ndarrays in place of DualArrays. A `constant` function has no derivative to lose.

    Nor has one that turns out to answer with no floats, such as a predicate or a query of dtypes.
    """
    originals: dict[int, Any] = {}
    devices: list[Device] = []
    arrays: list[np.ndarray[Any, Any]] = []
    active: list[Any] = []
    downloads: list[tuple[DualArray, Any, bytes]] = []

    def unwrap(obj: Any) -> Any:
        array = obj = obj._array if isinstance(obj, Boxed) else obj
        if isinstance(obj, DualArray):
            if is_active(obj._stored()):
                require_unbatched(name, obj._read())
                active.append(obj)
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
    if active and not constant:
        result = _discrete_answer(name, function, plain_args, plain_kwargs, arrays)
    else:
        result = function(*plain_args, **plain_kwargs)
    if active:
        _require_no_hidden_jump(name, result)
    for target, array, before in downloads:  # NumPy may have written to its copy of a GPU array
        if array.tobytes() != before:
            target[...] = array
    return mapped(wrap, result)
