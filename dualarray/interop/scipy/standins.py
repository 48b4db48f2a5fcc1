"""What takes the place of a SciPy function in an adopted module."""

import contextlib
import functools
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dualarray.api.arguments import as_array
from dualarray.array.conversions import is_batched
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.formulas import as_one
from dualarray.array.operands import holds_arrays, promoted
from dualarray.autodiff.batching import detached
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import is_active
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.ir.dtypes import FLOAT64
from dualarray.ops.broadcast import astype
from dualarray.transforms.adoption import adopter

F = TypeVar("F", bound=Callable[..., Any])

_CALLBACKS = (FunctionType, MethodType, functools.partial)


class Holder:
    """An object of ours that holds derivatives, and so is nothing for SciPy."""


def has_arrays(arguments: Iterable[Any]) -> bool:
    """Whether a DualArray is among them, or in a list or tuple among them."""
    return any(isinstance(each, (DualArray, Holder)) or holds_arrays(each) for each in arguments)


def any_active(arguments: Iterable[Any]) -> bool:
    """Whether such an array carries something that SciPy would lose."""
    return any(
        is_active(each._read())
        if isinstance(each, DualArray)
        else isinstance(each, Holder) or (holds_arrays(each) and any_active(each))
        for each in arguments
    )


def inexact(name: str, *operands: Any) -> list[Any]:
    """The operands as DualArrays of one floating dtype, on one device."""
    values = promoted(name, *operands)
    return [wrap(x if x.dtype.kind in "fc" else astype(x, FLOAT64)) for x in values]


def is_unbatched(x: DualArray) -> bool:
    """Whether Python can look at it, which it cannot under vmap."""
    return not is_batched(x._read())


def constant_of(x: DualArray) -> Any:
    return wrap(detached(x._read()))


def writable(result: Any, *arguments: Any) -> Any:
    """In adopted code an ndarray of SciPy's becomes a DualArray, so that a derivative can be written into it."""
    if type(result) is not np.ndarray or adopter() is None:
        return result
    return importlib.import_module("dualarray.interop.numpy.namespace.dispatchers").adopted(result, arguments)


def without_derivative(package: str, name: str) -> Callable[..., Any]:
    """The implementation of a function whose results are constant between jumps, as indices are."""

    def call(*args: Any, **kwargs: Any) -> Any:
        original = getattr(sys.modules[f"scipy.{package}"], name)
        return through_numpy(f"scipy.{package}.{name}", original, args, kwargs, constant=True)

    return call


def registry(covered: dict[str, Any]) -> Callable[..., Callable[[F], F]]:
    """A decorator that enters a function in `covered`, under the names given."""

    def covers(*names: str) -> Callable[[F], F]:
        def register(function: F) -> F:
            covered.update(dict.fromkeys(names, function))
            return function

        return register

    return covers


def accepts(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


class StandIn:
    """Has the attributes of the original, apart from those that a subclass replaces."""

    def __init__(self, name: str, original: Any) -> None:
        self._name = name
        self.__wrapped__ = original
        self.__doc__ = original.__doc__

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":  # not set yet, as when being copied
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class Function(StandIn):
    """An `implementation` may return NotImplemented, or lack a parameter. SciPy then gets the call."""

    def __init__(self, name: str, original: Any, implementation: Callable[..., Any] | None) -> None:
        super().__init__(name, original)
        self.implementation = implementation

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


class Constructor(NamedTuple):
    """An entry of ``COVERED`` for what makes an object that may meet DualArrays only later.

    Where SciPy makes it, `adapt` gets that object and then the arguments, and gives what takes its place.
    """

    implementation: Callable[..., Any]
    adapt: Callable[..., Any]

    def stand_in(self, name: str, original: Any) -> StandIn:
        return _Making(name, original, self)


class _Making(Function):
    def __init__(self, name: str, original: Any, entry: Constructor) -> None:
        super().__init__(name, original, entry.implementation)
        self._adapt = entry.adapt

    def _through_scipy(self, plain: bool, args: Any, kwargs: Any) -> Any:
        return self._adapt(super()._through_scipy(plain, args, kwargs), *args, **kwargs)
