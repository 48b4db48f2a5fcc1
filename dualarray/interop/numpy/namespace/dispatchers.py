"""Replacements for ufuncs and for the functions that NumPy dispatches.

NumPy's dispatch looks neither inside lists nor at every argument, and without a DualArray among the
arguments it gives an ndarray, which could not take a derivative later. These replacements close both gaps.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray
from dualarray.array.flat import Flat
from dualarray.array.foreign import is_cupy_array
from dualarray.interop.marshalling import exported, from_numpy, holds_active, stack_nested
from dualarray.interop.numpy.functions.dispatch import call_function
from dualarray.interop.proxy import Replacement
from dualarray.interop.registry import implementation_of, named_after

DISPATCHER: Any = type(np.sum)


_BARE = frozenset((DualArray, float, int, np.ndarray, str, type(None)))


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
            if type(arg) not in _BARE:
                if any(map(_dispatches_itself, args)):
                    return original(*args, **kwargs)
                args = tuple(map(exported, args))
                break
        return call_function(original, args, kwargs)

    return named_after(original, function)


def adopting(original: Any) -> Callable[..., Any]:
    """NumPy's function itself, but for the class of the arrays that it returns."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return from_numpy(original(*args, **kwargs), (*args, *kwargs.values()))

    return named_after(original, function)


_NUMBERS = (float, int, np.float64)
#: The commonest classes of a ufunc's first and last operands, which need no search for lists and overrides.
_SCALARS = frozenset(itertools.product(_NUMBERS, _NUMBERS))
_OURS = frozenset(itertools.product((DualArray, *_NUMBERS), repeat=2)) - _SCALARS


class Ufunc(Replacement):
    """A ufunc of NumPy's, with its attributes and methods."""

    def __init__(self, original: np.ufunc) -> None:
        super().__init__(original)
        self._implementation = implementation_of(original) or original
        for method in ("accumulate", "at", "outer", "reduce", "reduceat"):
            setattr(
                self, method, named_after(getattr(original, method), functools.partial(self._call, method))
            )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        ufunc = self.__wrapped__
        if not kwargs and len(args) == ufunc.nin < 3:
            kinds = type(args[0]), type(args[-1])
            if kinds in _OURS:
                return self._implementation(*args)
            if kinds in _SCALARS:
                return ufunc(*args)
        return self._call("__call__", *args, **kwargs)

    def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        ufunc = self.__wrapped__
        operands = {"__call__": range(ufunc.nin), "outer": (0, 1), "at": (2,)}.get(method, (0,))
        args = tuple([stack_nested(ufunc.__name__, x) if i in operands else x for i, x in enumerate(args)])
        if method == "reduce" and args and holds_active(kwargs.get("initial")):
            args = (as_array(ufunc.__name__, args[0]), *args[1:])
        result = getattr(ufunc, method)(*args, **kwargs)
        if type(result) is DualArray:
            return result
        out = kwargs.get("out")
        return from_numpy(result, (*args, *(out if isinstance(out, tuple) else (out,))))

    def __reduce__(self) -> tuple[Any, ...]:
        return Ufunc, (self.__wrapped__,)
