"""Stand-ins for ufuncs and for the functions that NumPy dispatches.

NumPy's dispatch looks neither inside lists nor at every argument, and without a DualArray among the
arguments it gives an ndarray, which could not take a derivative later. These stand-ins close both gaps.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray, hooks, wrap_array
from dualarray.array.foreign import copy_in, is_cupy_array, is_writable
from dualarray.array.lens import Lens
from dualarray.array.operands import holds_arrays
from dualarray.array.storage import shared_storage
from dualarray.core.devices import CPU
from dualarray.core.settings import default_device
from dualarray.core.values import is_active
from dualarray.ir.dtypes import CANONICAL
from dualarray.numpy.namespace.table import named_after, originals

DISPATCHER: Any = type(np.sum)

#: Functions whose list arguments are sequences of arrays, which need not have one shape.
_TAKE_SEQUENCES = frozenset(
    originals(
        "block choose column_stack concatenate dstack histogramdd hstack lexsort linalg.multi_dot piecewise "
        "ravel_multi_index select stack vstack"
    )
)
#: Functions whose first argument must stay the object that it is.
_KEEP_FIRST = _TAKE_SEQUENCES | frozenset(
    originals("copyto fill_diagonal may_share_memory place put put_along_axis putmask shares_memory")
)


def is_numeric(obj: Any) -> bool:
    """Whether `obj` is an ndarray that a DualArray can stand for."""
    return type(obj) is np.ndarray and obj.dtype in CANONICAL


def adopted(result: Any, arguments: Sequence[Any] = ()) -> Any:
    """A result of NumPy's with DualArrays for its numeric arrays. A view of one of `arguments` stays one."""
    if isinstance(result, (list, tuple)):
        items = [adopted(item, arguments) for item in result]
        return result._make(items) if hasattr(result, "_make") else type(result)(items)
    if not is_numeric(result):
        return result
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
            lens = Lens(result.shape, (), result.shape, is_writable(result))
            return DualArray._on(shared_storage(result, CPU), lens)
    return wrap_array(copy_in(result, default_device()))


def carries_anything(obj: Any) -> bool:
    """Whether `obj` is an active DualArray, or a nested sequence with one in it."""
    if isinstance(obj, DualArray):
        return is_active(obj._storage.value)
    return holds_arrays(obj) and any(map(carries_anything, obj))


def gathered(name: str, obj: Any) -> Any:
    """A nested sequence with arrays of ours in it, or a CuPy array, as one DualArray. Anything else as it is."""
    return as_array(name, obj) if holds_arrays(obj) or is_cupy_array(obj) else obj


def _gathered_if_inexact(name: str, obj: Any) -> Any:
    """Sequences of integers are often shapes or axes, and ragged ones are no arrays."""
    if not holds_arrays(obj):
        return obj
    try:
        array = as_array(name, obj)
    except (TypeError, ValueError):
        return obj
    return array if array.dtype.kind in "fc" else obj


def dispatching(original: Any) -> Callable[..., Any]:
    name, gathers = original.__name__, original not in _TAKE_SEQUENCES
    converts_first = original not in _KEEP_FIRST

    def function(*args: Any, **kwargs: Any) -> Any:
        if gathers and args:
            args = (gathered(name, args[0]), *[_gathered_if_inexact(name, arg) for arg in args[1:]])
        if gathers and kwargs:
            kwargs = {key: _gathered_if_inexact(name, value) for key, value in kwargs.items()}
        if args and type(args[0]) is DualArray:
            return hooks.function(original, args, kwargs)
        if args and isinstance(args[0], DualArray):  # a subclass, which dispatches for itself
            return args[0].__array_function__(original, (), args, kwargs)
        given = (*args, *kwargs.values())
        if not any(carries_anything(arg) or _calls_back(arg) for arg in given):
            return adopted(original(*args, **kwargs), given)
        if converts_first and args and (is_numeric(args[0]) or isinstance(args[0], (list, tuple))):
            args = (as_array(name, args[0]), *args[1:])
        return hooks.function(original, args, kwargs)

    return named_after(original, function)


def _calls_back(obj: Any) -> bool:
    """A function that is passed in may return active values."""
    if type(obj) in (list, tuple) and obj:
        return callable(obj[0]) or callable(obj[-1])
    return callable(obj) and not isinstance(obj, (type, np.poly1d))


def adopting(original: Any) -> Callable[..., Any]:
    """NumPy's function itself, but for the class of the arrays that it returns."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return adopted(original(*args, **kwargs), (*args, *kwargs.values()))

    return named_after(original, function)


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
        if not kwargs and len(args) == ufunc.nin and type(args[0]) is DualArray is type(args[-1]):
            return hooks.ufunc(ufunc, "__call__", args, kwargs)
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
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ufunc, (self.__wrapped__,)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
