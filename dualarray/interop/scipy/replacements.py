"""What takes the place of a SciPy function in an adopted module."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dualarray.api.arguments import as_array
from dualarray.array.formulas import as_one
from dualarray.array.operands import holds_arrays
from dualarray.core.errors import DerivativeError, user_line
from dualarray.interop.marshalling import Holder, any_active, has_arrays, writable
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.proxy import Replacement
from dualarray.interop.registry import F, register
from dualarray.transforms.adoption import adopter

_CALLBACKS = (FunctionType, MethodType, functools.partial)
#: How the names start of the options that change no result.
_HINTS = ("check_finite", "lapack_driver", "lwork", "overwrite_", "tol")


def without_derivative(package: ModuleType, name: str) -> Callable[..., Any]:
    """The implementation of a function whose results are constant between jumps, as indices are."""
    label = f"{package.__name__}.{name}"
    return lambda *args, **kwargs: through_numpy(label, getattr(package, name), args, kwargs, constant=True)


def by_name(package: ModuleType, prepare: Callable[[str, Any, dict[str, Any]], bool]) -> Callable[[F], F]:
    """A decorator for the implementation of the function of its name, which lists only the parameters that it uses.

    A call's arguments are named by SciPy's signature and given to ``prepare(name, function, arguments)``, which may
    change them. SciPy gets the call if that returns False, or if an option is set that could change the result.
    """

    def decorate(function: F) -> F:
        name, ours = function.__name__.lstrip("_"), inspect.signature(function).parameters
        theirs = inspect.signature(getattr(package, name)).parameters

        def call(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(theirs, args)) | kwargs
            if len(given) < len(args) + len(kwargs) or not prepare(name, function, given):
                return NotImplemented
            for key in given.keys() - ours:
                if key not in theirs or not (key.startswith(_HINTS) or given[key] is theirs[key].default):
                    return NotImplemented
            return function(**{key: given[key] for key in given.keys() & ours})

        register(package, {name: call})
        return function

    return decorate


def accepts(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


class Function(Replacement):
    """A SciPy function that goes to its implementation when it is given DualArrays.

    That may return NotImplemented, or lack a parameter. SciPy then gets the call.
    """

    def __init__(self, name: str, original: Any, implementation: Callable[..., Any] | None) -> None:
        super().__init__(original)
        self._name, self.implementation = name, implementation

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        original, ours = self.__wrapped__, self.implementation
        if not has_arrays((*args, *kwargs.values())):
            return self._through_scipy(True, args, kwargs)
        if type(original) is np.ufunc:  # NumPy dispatches it, but does not look into lists
            return original(*[as_array(self._name, x) if holds_arrays(x) else x for x in args], **kwargs)
        if ours is not None:
            try:
                result = as_one(self._name, ours, *args, **kwargs)
                if result is not NotImplemented:
                    return result
            except TypeError:
                if accepts(ours, args, kwargs):
                    raise
        return self._through_scipy(False, args, kwargs)

    def _through_scipy(self, plain: bool, args: Any, kwargs: Any) -> Any:
        if self.implementation is None and args and type(args[0]) in _CALLBACKS:
            args = (self._watched(args[0]), *args[1:])
        adoption: Any = adopter()
        if adoption is not None and self._name.startswith("scipy.sparse"):
            adoption.expect_sparse()
        if plain:
            return writable(self.__wrapped__(*args, **kwargs), *args, *kwargs.values())
        if any(isinstance(each, Holder) for each in (*args, *kwargs.values())):
            raise DerivativeError(
                f"{self._name} has no derivative in dualarray, and a sparse matrix or spline among its arguments "
                f"carries one, at {user_line()}. Give the derivative with custom_vjp."
            )
        if os.environ.get("SCIPY_ARRAY_API") and any_active((*args, *kwargs.values())):
            # SciPy's own code may keep the derivative. If it cannot, the refusal below names the function.
            with contextlib.suppress(TypeError):
                return self.__wrapped__(*args, **kwargs)
        return through_numpy(self._name, self.__wrapped__, args, kwargs)

    def _watched(self, callback: Callable[..., Any]) -> Callable[..., Any]:
        """A solver that is written in Python would differentiate its own steps, rather than the solution."""

        @functools.wraps(callback)
        def call(*args: Any, **kwargs: Any) -> Any:
            if any_active([result := callback(*args, **kwargs)]):
                raise DerivativeError(
                    f"{self._name} has no derivative in dualarray, and the function that it calls returns one, at "
                    f"{user_line()}. Give the derivative with custom_vjp."
                )
            return result

        return call


class Constructor(Function):
    """A function or class of SciPy's whose result may meet DualArrays only later.

    Where SciPy makes the result, `adapt` gets it and then the arguments, and gives what takes its place.
    """

    def __init__(self, adapt: Callable[..., Any], name: str, original: Any, implementation: Any) -> None:
        super().__init__(name, original, implementation)
        self._adapt = adapt

    def _through_scipy(self, plain: bool, args: Any, kwargs: Any) -> Any:
        return self._adapt(super()._through_scipy(plain, args, kwargs), *args, **kwargs)
