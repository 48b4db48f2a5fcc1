"""Tests of the arguments that reach NumPy and SciPy, and conversions of the results that come back."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dualarray.api.arguments import as_array
from dualarray.array.conversions import is_batched
from dualarray.array.dualarray import DualArray, wrap, wrap_array
from dualarray.array.flat import Flat
from dualarray.array.foreign import Boxed, copy_in, is_cupy_array, is_writable
from dualarray.array.operands import NUMBERS, holds_arrays, promoted, unboxed
from dualarray.array.storage import shared_storage
from dualarray.array.view_chain import ViewChain
from dualarray.autodiff.batching import detached
from dualarray.core.devices import CPU
from dualarray.core.settings import default_device
from dualarray.core.values import is_active
from dualarray.ir.dtypes import CANONICAL
from dualarray.ops.broadcast import as_inexact
from dualarray.transforms.adoption import adopter
from dualarray.transforms.trees import rebuilt


class Holder:
    """An object of ours that holds derivatives, and so cannot be given to NumPy or SciPy."""

    def prototype(self) -> Any:
        """An object of the class that SciPy would have had in its place, for tests of types."""
        return self


def _holds_holder(obj: Any) -> bool:
    """Whether a `Holder` is in a sequence, as among the blocks of a sparse matrix. One of numbers is not searched."""
    is_searched = type(obj) in (list, tuple) and obj and type(obj[0]) not in NUMBERS
    return bool(is_searched) and any(isinstance(each, Holder) or _holds_holder(each) for each in obj)


def has_arrays(arguments: Iterable[Any]) -> bool:
    """Whether a DualArray is among the arguments, or in a list or tuple among them."""
    return any(
        isinstance(each, (DualArray, Holder, Boxed)) or holds_arrays(each) or _holds_holder(each)
        for each in arguments
    )


def holds_active(obj: Any) -> bool:
    """Whether `obj` is, or is a nested sequence with, an array that carries a derivative or a batch."""
    if isinstance(obj, DualArray):
        return is_active(obj._stored())
    if isinstance(obj, Boxed):
        return holds_active(obj._array)
    return isinstance(obj, Holder) or (holds_arrays(obj) and any_active(obj))


def any_active(arguments: Iterable[Any]) -> bool:
    return any(map(holds_active, arguments))


def is_unbatched(x: DualArray) -> bool:
    """Whether Python can read the array's values, which it cannot under vmap."""
    return not is_batched(x._read())


def constant_of(x: DualArray) -> Any:
    """The array without its derivative."""
    return wrap(detached(x._read()))


def inexact(name: str, *operands: Any) -> list[Any]:
    """The operands as DualArrays of one floating dtype, on one device."""
    return [wrap(as_inexact(x)) for x in promoted(name, *operands)]


def exported(obj: Any) -> Any:
    """An argument of NumPy's, with their arrays in the place of objects whose ``__array__`` adoption has patched."""
    if type(obj) in (list, tuple):
        return [exported(x) for x in obj] if obj and any(map(_is_exporter, obj[:1] + obj[-1:])) else obj
    return unboxed(obj) if _is_exporter(obj) else obj


def _is_exporter(obj: Any) -> bool:
    return hasattr(getattr(type(obj), "__array__", None), "unconverted")


def stack_nested(name: str, obj: Any) -> Any:
    """A nested sequence with arrays of ours in it, or a CuPy array, as one DualArray. Anything else as it is."""
    if type(obj) is Flat:
        return obj.copy()
    obj = obj if hasattr(obj, "__array_ufunc__") else exported(obj)
    return as_array(name, obj) if holds_arrays(obj) or is_cupy_array(obj) else obj


def as_objects(x: Any) -> Any:
    """An object array of the elements of `x`. Those that carry a derivative keep it."""
    if not isinstance(x, DualArray) and not holds_arrays(x):
        return x
    array = as_array("an object array", x)
    objects = np.empty(array.size, object)
    for place, element in enumerate(array.reshape(-1).tolist()):
        objects[place] = element
    return objects.reshape(array.shape)


def is_numeric(obj: Any) -> bool:
    """Whether `obj` is an ndarray that a DualArray can stand for."""
    return type(obj) is np.ndarray and obj.dtype in CANONICAL


def from_numpy(result: Any, arguments: Sequence[Any] = ()) -> Any:
    """A result of NumPy's with DualArrays for its numeric arrays. A view of one of `arguments` stays one."""
    if isinstance(result, (list, tuple)):
        return rebuilt(result, [from_numpy(item, arguments) for item in result])
    if not is_numeric(result):  # an object array would hide the derivatives of its elements
        return as_array("an object array", result) if holds_arrays(result) else result
    for argument in arguments:
        if argument is result:
            return result
        if (
            result.base is not None
            and isinstance(argument, np.ndarray)
            and np.may_share_memory(result, argument)
        ):
            if default_device() is not CPU:
                return result
            chain = ViewChain(result.shape, (), result.shape, is_writable(result))
            return DualArray._on(shared_storage(result, CPU), chain)
    return wrap_array(copy_in(result, default_device()))


def writable(result: Any, *arguments: Any) -> Any:
    """SciPy's result, as DualArrays in adopted code if it is all ndarrays, so that derivatives can be written there."""
    kinds = set(map(type, result if type(result) is tuple else (result,)))
    return from_numpy(result, arguments) if kinds == {np.ndarray} and adopter() is not None else result
