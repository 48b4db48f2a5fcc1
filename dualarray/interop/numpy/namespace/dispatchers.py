"""Stand-ins for ufuncs and for the functions that NumPy dispatches.

NumPy's dispatch looks neither inside lists nor at every argument, and without a DualArray among the
arguments it gives an ndarray, which could not take a derivative later. These stand-ins close both gaps.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray, hooks, wrap_array
from dualarray.array.flat import Flat
from dualarray.array.foreign import copy_in, is_cupy_array, is_writable
from dualarray.array.nests import rebuilt
from dualarray.array.operands import holds_arrays
from dualarray.array.storage import shared_storage
from dualarray.array.view_chain import ViewChain
from dualarray.core.devices import CPU
from dualarray.core.settings import default_device
from dualarray.core.values import is_active
from dualarray.interop.numpy.namespace.table import named_after
from dualarray.interop.numpy.ufuncs.objects import from_objects
from dualarray.ir.dtypes import CANONICAL

DISPATCHER: Any = type(np.sum)


def is_numeric(obj: Any) -> bool:
    """Whether `obj` is an ndarray that a DualArray can stand for."""
    return type(obj) is np.ndarray and obj.dtype in CANONICAL


def adopted(result: Any, arguments: Sequence[Any] = ()) -> Any:
    """A result of NumPy's with DualArrays for its numeric arrays. A view of one of `arguments` stays one."""
    if isinstance(result, (list, tuple)):
        return rebuilt(result, [adopted(item, arguments) for item in result])
    if not is_numeric(result):
        return from_objects(result)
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
            lens = ViewChain(result.shape, (), result.shape, is_writable(result))
            return DualArray._on(shared_storage(result, CPU), lens)
    return wrap_array(copy_in(result, default_device()))


def carries_anything(obj: Any) -> bool:
    """Whether `obj` is an active DualArray, or a nested sequence with one in it."""
    if isinstance(obj, DualArray):
        return is_active(obj._stored())
    return holds_arrays(obj) and any(map(carries_anything, obj))


def gathered(name: str, obj: Any) -> Any:
    """A nested sequence with arrays of ours in it, or a CuPy array, as one DualArray. Anything else as it is."""
    if type(obj) is Flat:
        return obj.copy()
    return as_array(name, obj) if holds_arrays(obj) or is_cupy_array(obj) else obj


def _dispatches_itself(obj: Any) -> bool:
    """Whether `obj` is, or is a list that starts with, an array of some other library or of a subclass."""
    obj = obj[0] if type(obj) in (list, tuple) and obj else obj
    foreign = type(obj) is not DualArray and not isinstance(obj, np.ndarray) and not is_cupy_array(obj)
    return foreign and hasattr(type(obj), "__array_function__")


def dispatching(original: Any) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) is Flat:
            args = (args[0].copy(), *args[1:])
        for arg in args:
            if type(arg) is not DualArray and _dispatches_itself(arg):
                return original(*args, **kwargs)
        return hooks.function(original, args, kwargs)

    return named_after(original, function)


def adopting(original: Any) -> Callable[..., Any]:
    """NumPy's function itself, but for the class of the arrays that it returns."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return adopted(original(*args, **kwargs), (*args, *kwargs.values()))

    return named_after(original, function)


_NUMBERS = (float, int, np.float64)
#: The commonest classes of a ufunc's first and last operands, which need no search for lists and overrides.
_SCALARS = frozenset(itertools.product(_NUMBERS, _NUMBERS))
_OURS = frozenset(itertools.product((DualArray, *_NUMBERS), repeat=2)) - _SCALARS


class Ufunc:
    """A ufunc of NumPy's, with its attributes and methods."""

    def __init__(self, original: np.ufunc) -> None:
        self.__wrapped__ = original
        self.__doc__ = original.__doc__
        for method in ("accumulate", "at", "outer", "reduce", "reduceat"):
            setattr(
                self, method, named_after(getattr(original, method), functools.partial(self._call, method))
            )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        ufunc = self.__wrapped__
        if not kwargs and len(args) == ufunc.nin < 3:
            kinds = type(args[0]), type(args[-1])
            if kinds in _OURS:
                return hooks.ufunc(ufunc, "__call__", args, kwargs)
            if kinds in _SCALARS:
                return ufunc(*args)
        return self._call("__call__", *args, **kwargs)

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        ufunc = self.__wrapped__
        operands = {"__call__": range(ufunc.nin), "outer": (0, 1), "at": (2,)}.get(method, (0,))
        args = tuple([gathered(ufunc.__name__, x) if i in operands else x for i, x in enumerate(args)])
        if method == "reduce" and args and carries_anything(kwargs.get("initial")):
            args = (as_array(ufunc.__name__, args[0]), *args[1:])
        result = getattr(ufunc, method)(*args, **kwargs)
        if type(result) is DualArray:
            return result
        out = kwargs.get("out")
        return adopted(result, (*args, *(out if isinstance(out, tuple) else (out,))))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ is (other.__wrapped__ if isinstance(other, Ufunc) else other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ufunc, (self.__wrapped__,)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
