"""Finds the proxy that adoption binds in the place of a library's object."""

import importlib
import random
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from dualarray.interop.adoption import (
    decorators,
    draws,
    imports,
    masked,
    math_module,
    python_random,
    sharing,
    substitutions,
)
from dualarray.interop.lookup import home_of, is_function, replacement_for
from dualarray.interop.proxy import OperandProxy, Proxy, Replacement, class_proxy, module_proxy

_OF_NUMBERS = ("cmath", "math", "statistics")
_SUBMODULES = (
    *(f"numpy.{x}" for x in ("fft", "lib", "linalg", "ma", "polynomial", "random", "testing")),
    "scipy.",
)
_GENERATORS = (np.random.Generator, np.random.RandomState)
_SUBCLASSABLE = 1 << 10  # Py_TPFLAGS_BASETYPE

#: By id, the libraries' modules, classes and functions that have been asked for, with their proxies or None.
_cache: dict[int, tuple[Any, Any]] = {
    id(float): (float, math_module.FLOAT),
    id(complex): (complex, math_module.COMPLEX),
    id(importlib.import_module): (
        importlib.import_module,
        Proxy(importlib.import_module, imports.import_module),
    ),
}
#: By the name of a module, the cache of its proxy.
_attributes: dict[str, dict[str, tuple[Any, Any]]] = {}


def forget_attributes() -> None:
    """Have the proxies of modules look their attributes up again."""
    for known in _attributes.values():
        known.clear()


def proxy_for(obj: Any) -> Any:
    """The proxy of an object, or None if it stays. No code of an unknown object runs, not even a ``__getattr__``."""
    if substitutions.proxies and (proxy := substitutions.proxy_for(obj)) is not None:
        return proxy
    if (entry := _cache.get(id(obj))) is not None:
        return entry[1]
    kind = type(obj)
    if kind is ModuleType:
        name = vars(obj).get("__name__", "")
        served = name in (*_OF_NUMBERS, "importlib", "numpy", "random", "scipy") or name.startswith(
            _SUBMODULES
        )
        return (
            _cached(obj, module_proxy(obj, proxy_for, _attributes.setdefault(name, {}))) if served else None
        )
    if kind in (BuiltinFunctionType, MethodType) and not isinstance(obj.__self__, ModuleType | None):
        owner = proxy_for(obj.__self__)
        return None if owner is None else Proxy(obj, getattr(owner, obj.__name__))
    if kind is random.Random:
        return Proxy(obj, python_random.Draws(obj))
    if kind in (WrapperDescriptorType, MethodDescriptorType) and obj.__objclass__ is float:
        method = math_module.float_method(obj)
        return _cached(obj, method and Proxy(obj, method))
    home = home_of(obj)
    if home.partition(".")[0] not in (*_OF_NUMBERS, "numpy", "scipy"):
        return decorators.proxy_for(obj, home)
    # Programs make any number of instances and closures.
    is_definition = is_function(obj) or kind is np.ufunc or issubclass(kind, type)
    is_lasting = is_definition and "<locals>" not in getattr(obj, "__qualname__", "")
    return _cached(obj, _make_proxy(obj, home)) if is_lasting else _make_proxy(obj, home)


def _cached(obj: Any, proxy: Any) -> Any:
    return _cache.setdefault(id(obj), (obj, proxy))[1]


def _make_proxy(obj: Any, home: str) -> Any:
    if home in _OF_NUMBERS:
        ours: Any = math_module.replacement_for(obj)
    elif home.startswith("numpy.ma"):
        ours = masked.replacement_for(obj)
    elif home.startswith("numpy.random"):
        draws_numbers = is_function(obj) or obj in _GENERATORS
        ours = (
            draws.Draws(obj)
            if isinstance(obj, _GENERATORS)
            else draws.drawing(obj)
            if draws_numbers
            else None
        )
    elif isinstance(obj, type) and issubclass(obj, np.generic) and obj not in np.sctypeDict.values():
        return None  # it is only tested against, which `type_tests` sees to
    else:
        ours = sharing.adapted(obj, replacement_for(obj))
    if ours is None:
        return None
    # `class_proxy` cannot derive from a final class, such as nditer, or from one with a metaclass.
    if type(obj) is type and obj.__flags__ & _SUBCLASSABLE:
        # Class methods that the replacement defines, such as other constructors, are replaced too.
        own = [name for name in vars(type(ours)) if name[0] != "_"] if isinstance(ours, Replacement) else []
        members: Any = {
            name: Proxy(getattr(obj, name), getattr(ours, name)) for name in own if hasattr(obj, name)
        }
        construct = math_module.reading_text(ours) if issubclass(obj, np.floating) else ours
        return class_proxy(obj, construct, **members)
    if type(obj) is np.vectorize:
        ours.pyfunc = proxy_for(ours.pyfunc) or ours.pyfunc
    has_operators = home.startswith(("numpy.polynomial", "scipy.spatial.transform")) and not isinstance(
        obj, (type, FunctionType)
    )
    return (OperandProxy if has_operators else Proxy)(obj, ours)


def is_wrapper(obj: Any) -> bool:
    """Whether an object that has a proxy may call a function of the user's."""
    return id(obj) not in _cache and callable(obj)
