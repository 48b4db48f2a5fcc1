"""What takes the place of a SciPy function in an adopted module."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.formulas import as_one
from dualarray.array.operands import holds_arrays, promoted
from dualarray.autodiff.batching import detached
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import is_active, open_levels
from dualarray.ir.dtypes import FLOAT64
from dualarray.numpy.fallback import through_numpy
from dualarray.ops.broadcast import astype

F = TypeVar("F", bound=Callable[..., Any])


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
    return all(level.differentiates for level in open_levels(x._read()))


def constant_of(x: DualArray) -> Any:
    return wrap(detached(x._read()))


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
        if plain:
            return self.__wrapped__(*args, **kwargs)
        if any(isinstance(each, Holder) for each in (*args, *kwargs.values())):
            raise DerivativeError(
                f"{self._name} has no derivative in dualarray, and its sparse argument carries one, at {user_line()}. "
                "Use toarray(), or give the derivative with custom_vjp."
            )
        return through_numpy(self._name, self.__wrapped__, args, kwargs)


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
