"""The ndarrays that a function captures, whose copies and multiples must be able to take a derivative."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.base import ArrayBase
from dualarray.array.conversions import require_constant
from dualarray.array.dualarray import wrap_array
from dualarray.array.foreign import snapshot
from dualarray.core.devices import CPU
from dualarray.core.settings import default_device
from dualarray.core.values import is_active
from dualarray.ir.dtypes import CANONICAL
from dualarray.transforms.adoption import adopter, register_stand_in, unadopted

_Array = np.ndarray[Any, Any]
_view, _item = np.ndarray.view, np.ndarray.__getitem__


class Captured(np.ndarray[Any, Any]):
    """A view of all of an ndarray. New arrays that are computed from it are DualArrays where it is adopted."""

    _original: _Array

    @property
    def __wrapped__(self) -> _Array:
        try:
            return self._original
        except AttributeError:  # NumPy made this one, from another
            return _view(self, np.ndarray)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        if type(array) is Captured:
            if context is not None and any(array is each for each in context[1]):  # it was given as out
                return array
            array = _view(array, np.ndarray)
        return array[()] if return_scalar else _fresh(array)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, ArrayBase) for kind in types):
            return NotImplemented
        result = super().__array_function__(function, types, args, kwargs)
        return _derived(_view(result, np.ndarray), self) if type(result) is Captured else result

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not int and any(map(_is_out_of_reach, key if type(key) is tuple else (key,))):
            return wrap_array(snapshot(self.__wrapped__, default_device()))[key]
        part = _item(self, key)
        return _derived(_view(part, np.ndarray), self) if type(part) is Captured else part

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, ArrayBase):
            remedy = "The array was made before the transform: write into a .copy() of it, or make it inside."
            require_constant("Writing into a NumPy array", value._read(), remedy)
        super().__setitem__(key, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__wrapped__.__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def _is_out_of_reach(index: Any) -> bool:
    """Whether NumPy could not use it, or only after a look that `jit` would have to guard."""
    if not isinstance(index, ArrayBase):
        return False
    value: Any = index._read()
    return is_active(value) or (
        bool(value.shape) and (value.height or value.expression or value.device is not CPU)
    )


def _fresh(array: _Array) -> Any:
    """Integers and bools cannot hold a derivative, but their products with floats can."""
    if adopter() is None or array.dtype not in CANONICAL:
        return array
    return wrap_array(snapshot(array, CPU)) if array.dtype.kind in "fc" else _view(array, Captured)


def _derived(result: _Array, source: _Array) -> Any:
    if result is not source and (result.base is None or not np.may_share_memory(result, source)):
        return _fresh(result)
    return result if adopter() is None else _view(result, Captured)


def _method(name: str) -> Callable[..., Any]:
    def method(self: Captured, /, *args: Any, **kwargs: Any) -> Any:
        plain = self.__wrapped__
        if any(isinstance(each, ArrayBase) for each in (*args, *kwargs.values())):
            return getattr(wrap_array(snapshot(plain, default_device())), name)(*args, **kwargs)
        result = getattr(plain, name)(*args, **kwargs)
        return _derived(result, plain) if type(result) is np.ndarray else result

    return method


_METHODS = (
    "__copy__ __deepcopy__ all any argmax argmin argsort astype choose clip compress copy cumprod cumsum dot "
    "flatten max mean min prod ravel repeat reshape round searchsorted std sum take trace var"
)
for _name in _METHODS.split():
    setattr(Captured, _name, _method(_name))

register_stand_in(Captured)

#: NumPy's functions that may give back the array that they are given.
CONVERSIONS = (
    np.array,
    np.asanyarray,
    np.asarray,
    np.asarray_chkfinite,
    np.ascontiguousarray,
    np.asfortranarray,
)


def keeping_memory(original: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """A conversion that does not copy an ndarray where NumPy would not, or a write would miss that array."""

    def convert(*args: Any, **kwargs: Any) -> Any:
        copies = kwargs.get("copy", original is np.array) or "device" in kwargs
        if args and type(args[0]) in (Captured, np.ndarray) and not copies:
            result = original(plain := unadopted(args[0]), *args[1:], **kwargs)
            if result.dtype in CANONICAL and (result is plain or np.may_share_memory(result, plain)):
                return args[0] if result is plain and plain is not args[0] else _view(result, Captured)
        return ours(*args, **kwargs)

    return convert


def capture(array: _Array) -> Captured | None:
    if array.dtype not in CANONICAL or not array.shape:
        return None
    captured = _view(array, Captured)
    captured._original = array
    return captured
