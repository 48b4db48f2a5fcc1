"""The objects that take the place of modules, functions and classes. See Note [Adoption]."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import workspaces
from dualarray.array.matrices import Matrix
from dualarray.array.workspaces import Watched, all_current
from dualarray.interop.numpy.namespace.types import StandIn
from dualarray.transforms.adoption import adopter, register_stand_in


class Proxy:
    """`original`, except where a function is adopted: there it is what ``find(original)`` gives."""

    __slots__ = ("__wrapped__", "_find", "_replacement")

    def __init__(self, original: Any, find: Callable[[Any], Any]) -> None:
        _set_original(self, original)
        _set_find(self, find)
        _set_replacement(self, None)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if adopter() is None:
            return _get_original(self)(*args, **kwargs)
        if workspaces:
            args, kwargs = all_current((args, kwargs))
        replacement = _get_replacement(self)
        return (_acting(self) if replacement is None else replacement)(*args, **kwargs)

    def __getattribute__(self, name: str) -> Any:
        if name == "__wrapped__":
            return _get_original(self)
        return getattr(_get_original(self) if name.startswith("__") else _acting(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_get_original(self), name, value)

    def __getitem__(self, key: Any) -> Any:
        return _acting(self)[key]

    def __instancecheck__(self, obj: Any) -> bool:
        return isinstance(obj, _get_original(self))

    def __eq__(self, other: object) -> bool:
        return other is self or other == _get_original(self)

    def __hash__(self) -> int:
        return hash(_get_original(self))

    def __repr__(self) -> str:
        return repr(_get_original(self))


(_get_original, _set_original), (_get_find, _set_find), (_get_replacement, _set_replacement) = (
    (vars(Proxy)[name].__get__, vars(Proxy)[name].__set__) for name in Proxy.__slots__
)


def _acting(proxy: Proxy) -> Any:
    if adopter() is None:
        return _get_original(proxy)
    # On first use, since ``from numpy import *`` names far more than a program calls.
    if _get_replacement(proxy) is None:
        _set_replacement(proxy, _get_find(proxy)(_get_original(proxy)))
    return _get_replacement(proxy)


class Operand(Proxy):
    """A proxy that also has its original's operators, as a polynomial needs."""

    __slots__ = ()


def _forwarded(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(_acting(self), name)(*args)


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod")
for _name in (*_BINARY, *(f"r{each}" for each in _BINARY), "pow", "neg", "pos", "len", "iter", "str"):
    setattr(Operand, f"__{_name}__", _forwarded(f"__{_name}__"))


class Module(ModuleType):
    """The base of the classes that `module` makes."""

    __wrapped__: ModuleType


def module(original: ModuleType, stand_in: Callable[[Any], Any]) -> Module:
    """A module whose attributes go through `stand_in`, which gives None for those that stay."""
    known: dict[str, tuple[Any, Any]] = {}

    # A closure, because every ``np.`` of a script comes here and has no cheaper way to its state.
    def attribute(self: Module, name: str) -> Any:
        if name == "__wrapped__":
            return original
        found = getattr(original, name)
        if adopter() is None:
            return found
        entry = known.get(name)
        if entry is None or entry[0] is not found:
            replacement = None if name.startswith("__") else stand_in(found)
            entry = known[name] = found, found if replacement is None else replacement
        return entry[1]

    members = {
        "__getattribute__": attribute,
        "__setattr__": lambda self, name, value: setattr(original, name, value),
        "__delattr__": lambda self, name: delattr(original, name),
        "__eq__": lambda self, other: other is self or other is original,
        "__hash__": lambda self: hash(original),
        "__dir__": lambda self: dir(original),
        "__repr__": lambda self: repr(original),
    }
    kind = type("module", (Module,), members)
    register_stand_in(kind)
    return kind(original.__name__)


class Class(StandIn):
    """The class of a class that is equal to its original, has its instances, and is called in its place."""

    _replacement: Callable[..., Any]

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        if adopter() is None:
            return cls.__wrapped__(*args, **kwargs)
        if workspaces:
            args, kwargs = all_current((args, kwargs))
        return cls._replacement(*args, **kwargs)

    def __instancecheck__(cls, obj: Any) -> bool:
        return isinstance(exemplar(obj) if adopter() else obj, cls.__wrapped__)


def exemplar(x: Any) -> Any:
    """An object of the class that NumPy would have had in the place of a DualArray. Others stay."""
    if type(x) is Matrix:
        return np.zeros((1, 1)).view(np.matrix)
    if type(x) is not DualArray:
        return x
    zero = np.zeros((), x.dtype)
    return zero if x._kind == ARRAY else zero.item() if x._kind == WEAK else zero[()]


def class_like(original: type, replacement: Callable[..., Any], **members: Any) -> Any:
    """It derives from the original, which ``issubclass`` and ``case float(x)`` go by."""
    members |= {"__module__": original.__module__, "__wrapped__": original, "__slots__": ()}
    if original is np.ndarray:  # for calls such as ``np.ndarray.sum(x)``
        members |= {name: _either(original, name) for name in dir(original) if _is_method(name)}
    return Class(original.__name__, (original,), {**members, "_replacement": staticmethod(replacement)})


def _is_method(name: str) -> bool:
    return not name.startswith("_") and callable(getattr(DualArray, name, None))


def _either(original: type, name: str) -> Callable[..., Any]:
    def method(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(type(x) if isinstance(x, (DualArray, Watched)) else original, name)(x, *args, **kwargs)

    return method


register_stand_in(Proxy)
register_stand_in(Operand)
register_stand_in(Class)
