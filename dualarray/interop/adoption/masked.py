"""The functions of ``numpy.ma``, which is written in Python and is adopted once a derivative reaches it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import Boxed
from dualarray.interop import ndarray_subclasses
from dualarray.interop.adoption import patches
from dualarray.interop.proxy import Replacement
from dualarray.transforms.adoption import adopter

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "pow", "eq", "ne", "lt", "le", "gt", "ge")
_OPERATORS = ("dot", *(f"__{name}__" for name in _BINARY))


class _Function(Replacement):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        adoption: Any = adopter()
        adoption.expect(intercept)
        result = ndarray_subclasses.without_variables(self.__wrapped__, args, kwargs)
        if result is not NotImplemented:
            return result
        ndarray_subclasses.adopt(np.ma.MaskedArray, self.__wrapped__)
        args, kwargs = ndarray_subclasses.as_shells((args, kwargs))
        return self.__wrapped__(*args, **kwargs)


@functools.cache
def _adopting(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of ``MaskedArray`` that has ``numpy.ma`` adopted if its operand carries a derivative."""

    @functools.wraps(method)
    def call(self: Any, other: Any, /, *args: Any, **kwargs: Any) -> Any:
        if adopter() is not None and isinstance(other, (DualArray, Boxed)):
            return _Function(method)(self, other, *args, **kwargs)
        return method(self, other, *args, **kwargs)

    return call


def intercept(held: list[tuple[int, Any]]) -> None:
    """Patch the operators of ``MaskedArray``, which do not yield to a DualArray, until `held` is released."""
    kind = np.ma.MaskedArray
    for name in _OPERATORS:
        method = patches.original_at(kind, name, vars(kind)[name])
        patches.install(kind, name, method, _adopting(method), held)


def replacement_for(original: Any) -> Any:
    """The replacement for a function or the class of ``numpy.ma``, or None for its other objects."""
    is_other_class = isinstance(original, type) and original is not np.ma.MaskedArray
    return _Function(original) if callable(original) and not is_other_class else None
