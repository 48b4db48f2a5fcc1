"""The objects that pass for another library's: replacements, and the proxies that adoption binds to names.

A proxy is its original, except in the context that has adopted a function, where it is the replacement. Python
needs a separate form of it for classes and for modules. See Note [Adoption].
"""

from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import plain_classes, redirected, work_arrays
from dualarray.array.work_arrays import Watched
from dualarray.interop.marshalling import Holder
from dualarray.interop.matrix import Matrix
from dualarray.interop.ndarray_subclasses import Shell
from dualarray.pyinternals.identity_tests import is_identity_test
from dualarray.transforms.adoption import adopter, register_proxy
from dualarray.transforms.trees import mapped


class Replacement:
    """An object that equals its original and has its attributes, apart from those that a subclass defines."""

    def __init__(self, original: Any) -> None:
        self.__wrapped__, self.__doc__ = original, original.__doc__

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ is getattr(other, "__wrapped__", other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class Proxy:
    """The proxy of a function or an instance."""

    __slots__ = ("__wrapped__", "_replacement")

    def __init__(self, original: Any, replacement: Any) -> None:
        _set_original(self, original)
        _set_replacement(self, replacement)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if adopter() is None:
            return _original(self)(*args, **kwargs)
        if work_arrays:
            args, kwargs = mapped(redirected, (args, kwargs))
        return _replacement(self)(*args, **kwargs)

    def __getattribute__(self, name: str) -> Any:
        if name == "__wrapped__":
            return _original(self)
        return getattr(_original(self) if name.startswith("__") else _target(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_original(self), name, value)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        binds = instance is not None and type(_original(self)) is not MethodType
        return MethodType(self, instance) if binds and hasattr(type(_original(self)), "__get__") else self

    def __getitem__(self, key: Any) -> Any:
        return _target(self)[key]

    def __instancecheck__(self, obj: Any) -> bool:
        return isinstance(obj, _original(self))

    def __eq__(self, other: object) -> bool:
        return other is self or other == _original(self)

    def __hash__(self) -> int:
        return hash(_original(self))

    def __repr__(self) -> str:
        return repr(_original(self))


(_original, _set_original), (_replacement, _set_replacement) = (
    (vars(Proxy)[name].__get__, vars(Proxy)[name].__set__) for name in Proxy.__slots__
)


def _target(proxy: Proxy) -> Any:
    return _original(proxy) if adopter() is None else _replacement(proxy)


class OperandProxy(Proxy):
    """A proxy that also has its original's operators, as a polynomial or a rotation needs."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return bool(_original(self))

    def __iter__(self) -> Any:
        return iter(_target(self))


def _forwarded(name: str) -> property:
    return property(lambda self: getattr(_target(self), name))


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod")
for _name in (*_BINARY, *(f"r{each}" for each in _BINARY), "pow", "neg", "pos", "len", "str"):
    setattr(OperandProxy, f"__{_name}__", _forwarded(f"__{_name}__"))


def module_proxy(
    original: ModuleType, proxy_for: Callable[[Any], Any], known: dict[str, tuple[Any, Any]]
) -> ModuleType:
    """The proxy of a module, whose attributes go through `proxy_for`. That gives None for those that stay.

    `known` keeps, by name, each attribute with what it gave.
    """

    # A closure, because every ``np.`` of a script comes here and has no cheaper way to its state.
    def attribute(self: ModuleType, name: str) -> Any:
        if name == "__wrapped__":
            return original
        found = getattr(original, name)
        if adopter() is None:
            return found
        entry = known.get(name)
        if entry is None or entry[0] is not found:
            proxy = None if name.startswith("__") else proxy_for(found)
            entry = known[name] = found, found if proxy is None else proxy
        return found if type(entry[1]) is ClassProxy and is_identity_test() else entry[1]

    members = {
        "__getattribute__": attribute,
        "__setattr__": lambda self, name, value: setattr(original, name, value),
        "__delattr__": lambda self, name: delattr(original, name),
        "__eq__": lambda self, other: other is self or other is original,
        "__hash__": lambda self: hash(original),
        "__dir__": lambda self: dir(original),
        "__repr__": lambda self: repr(original),
    }
    return register_proxy(type("module", (ModuleType,), members))(original.__name__)


class ClassProxy(type):
    """The metaclass of a class that passes for its original, as a dtype too, and never has instances of its own."""

    __wrapped__: Any
    _construct: Callable[..., Any]
    _always_active: bool

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any) -> Any:
        if "__wrapped__" in members:
            return super().__new__(cls, name, bases, members)
        # A user's subclass derives from the original.
        bases = tuple(base.__wrapped__ if isinstance(base, ClassProxy) else base for base in bases)
        return type(name, bases, members, **options)

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        if adopter() is None and not cls._always_active:
            return cls.__wrapped__(*args, **kwargs)
        if work_arrays:
            args, kwargs = mapped(redirected, (args, kwargs))
        return cls._construct(*args, **kwargs)

    def __instancecheck__(cls, obj: Any) -> bool:
        return isinstance(prototype(obj) if adopter() or cls._always_active else obj, cls.__wrapped__)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(np.ndarray if subclass is DualArray else subclass, cls.__wrapped__)

    def __eq__(cls, other: object) -> bool:
        return other is cls or bool(cls.__wrapped__ == other)

    def __hash__(cls) -> int:
        return hash(cls.__wrapped__)

    def __repr__(cls) -> str:
        return repr(cls.__wrapped__)


def class_proxy(original: type, construct: Callable[..., Any], public: bool = False, **members: Any) -> Any:
    """The proxy of a class. A `public` one belongs to `dualarray.numpy`, and needs no adoption to be active.

    It derives from the original, which ``issubclass`` and ``case float(x)`` go by.
    """
    construct = construct._construct if isinstance(construct, ClassProxy) else construct
    members |= {"__wrapped__": original, "_construct": staticmethod(construct), "_always_active": public}
    members |= {
        "__module__": "dualarray.numpy" if public else original.__module__,
        "__doc__": original.__doc__,
    }
    if original is np.ndarray:  # for calls such as ``np.ndarray.sum(x)``
        names = [
            name for name in dir(original) if name[0] != "_" and callable(getattr(DualArray, name, None))
        ]
        members |= {name: _array_method(name) for name in (*names, *_SPECIAL_METHODS)}
    proxy = (_PublicClass if public else ClassProxy)(
        original.__name__, (original,), {**members, "__slots__": ()}
    )
    if original is np.ndarray:  # ``x.view(np.ndarray)`` does make instances
        plain_classes.add(proxy)
    return proxy


class _PublicClass(ClassProxy):
    """Apart from adoption's proxies, since those are put back wherever a program has stored them."""


_SPECIAL_METHODS = ("__deepcopy__", "__getitem__", "__setitem__")


def _array_method(name: str) -> Callable[..., Any]:
    def method(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(
            type(x) if isinstance(x, (DualArray, Watched)) else Shell if isinstance(x, Shell) else np.ndarray,
            name,
        )(x, *args, **kwargs)

    return method


def prototype(x: Any) -> Any:
    """An object of the class that NumPy would have had in the place of a DualArray. Others stay."""
    if type(x) is Matrix:
        return np.zeros((1, 1)).view(np.matrix)
    if type(x) is not DualArray:
        return x.prototype() if isinstance(x, Holder) else x
    zero = np.zeros((), x.dtype)
    return zero if x._kind == ARRAY else zero.item() if x._kind == WEAK else zero[()]


for _kind in (Proxy, OperandProxy, ClassProxy):
    register_proxy(_kind)
