"""Proxies for the decorators that come between a caller and a function of the user's."""

import functools
from types import FunctionType
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.core.values import is_active
from dualarray.interop.adoption.captured import captured_if_possible
from dualarray.interop.marshalling import any_active, writable
from dualarray.interop.numpy.namespace.vectorize import vectorize
from dualarray.interop.proxy import Proxy, Replacement, prototype
from dualarray.transforms.adoption import adopted, adopter
from dualarray.transforms.trees import mapped

_CACHE = type(functools.cache(len))


def proxy_for(obj: Any, home: str) -> Any:
    """The proxy of such a decorator, or None for another object of the module `home`."""
    if type(obj) is _CACHE:
        return Proxy(obj, _Cache(obj))
    if is_dispatcher(obj):
        return Proxy(obj, _Dispatcher(obj))
    if home.startswith("numba.") and type(obj) is not FunctionType and hasattr(obj, "py_func"):
        return Proxy(obj, obj.py_func)  # its machine code can take no derivative
    if home.startswith("numba.") and type(obj).__name__ == "DUFunc":
        return Proxy(obj, _Vectorized(obj))
    return None


class _Vectorized(Replacement):
    """A ufunc that Numba has compiled. For derivatives, its Python is called on each element."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or not any_active(args):
            return writable(self.__wrapped__(*args, **kwargs))
        return vectorize(self.__wrapped__.__wrapped__)(*args)[()]


def is_dispatcher(obj: Any) -> bool:
    """Whether it is the result of ``functools.singledispatch``."""
    return type(obj) is FunctionType and obj.__globals__ is vars(functools) and "registry" in vars(obj)


class _Dispatcher(Replacement):
    def __call__(self, first: Any, /, *args: Any, **kwargs: Any) -> Any:
        kind = type(first if DualArray in self.__wrapped__.registry else prototype(first))
        return self.__wrapped__.dispatch(kind)(first, *args, **kwargs)


class _Cache(Replacement):
    """A cached function, which must go on giving ndarrays after the transform.

    Equal numbers can have different derivatives. So calls with those are remembered apart, by identity.
    """

    def _results(self) -> dict[Any, tuple[Any, list[Any]]]:
        adoption: Any = adopter()
        return adoption.memos.setdefault(id(self.__wrapped__), {})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        active: list[Any] = []
        key = _key((args, *kwargs.items()), active)
        return self._remembered(key, args, kwargs, active) if active else self._plainly(*args, **kwargs)

    def _remembered(self, key: Any, args: Any, kwargs: Any, active: list[Any]) -> Any:
        results = self._results()
        if key not in results:  # the values are kept, so that their ids stay theirs
            results[key] = self.__wrapped__.__wrapped__(*args, **kwargs), active
        return results[key][0]

    def _plainly(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = mapped(_constant, (args, kwargs))
        with adopted(None):
            result = self.__wrapped__(*args, **kwargs)
        return (
            tuple(map(captured_if_possible, result))
            if type(result) is tuple
            else captured_if_possible(result)
        )

    def cache_clear(self) -> None:
        self._results().clear()
        self.__wrapped__.cache_clear()


class _MethodCache(_Cache):
    def _plainly(self, *args: Any, **kwargs: Any) -> Any:
        """It stays adopted, since the instance may hold derivatives, and so is remembered apart too."""
        return self._remembered((args, *kwargs.items()), args, kwargs, [])


def _constant(x: Any) -> Any:
    return x.item() if type(x) is DualArray and x._kind else x


def cached_method(member: Any) -> Any:
    """The proxy for a member of a class, or None if that is not a cached function."""
    return Proxy(member, _MethodCache(member)) if type(member) is _CACHE else None


def array_export(name: str, member: Any) -> Any:
    """The proxy for an ``__array__`` in Python, from which NumPy takes only an ndarray. None for other members."""
    if name != "__array__" or type(member) is not FunctionType:
        return None

    @functools.wraps(member)
    def export(*args: Any, **kwargs: Any) -> Any:
        result = member(*args, **kwargs)
        return (
            np.asarray(result) if isinstance(result, DualArray) and not is_active(result._read()) else result
        )

    export.unconverted = member  # type: ignore[attr-defined]
    return export


def _key(obj: Any, active: list[Any]) -> Any:
    if isinstance(obj, tuple):
        return tuple([_key(item, active) for item in obj])
    if type(obj) is DualArray and obj._kind and is_active(value := obj._read()):
        active.append(value)
        return DualArray, id(value)
    return obj
