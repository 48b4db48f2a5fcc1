"""Which stand-in takes the place of each of the libraries' objects."""

from importlib import import_module
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dualarray.interop import scipy
from dualarray.interop.adoption import draws, imports, numbers, sharing, wrappers
from dualarray.interop.adoption.standins import Operand, Proxy, class_like, module
from dualarray.interop.numpy import namespace
from dualarray.interop.numpy.namespace import dispatchers

_OF_NUMBERS = ("cmath", "math", "statistics")
_SUBMODULES = (
    "numpy.fft",
    "numpy.lib",
    "numpy.linalg",
    "numpy.polynomial",
    "numpy.random",
    "numpy.testing",
    "scipy.",
)
_FUNCTIONS = (BuiltinFunctionType, FunctionType, type(np.sum), type(np.random.default_rng))
_METHODS = (BuiltinFunctionType, MethodType)
_GENERATORS = (np.random.Generator, np.random.RandomState)
_SUBCLASSABLE = 1 << 10  # Py_TPFLAGS_BASETYPE

#: By id, the libraries' modules, classes and functions, with their stand-ins or None.
_known: dict[int, tuple[Any, Any]] = {
    id(float): (float, numbers.FLOAT),
    id(complex): (complex, numbers.COMPLEX),
    id(import_module): (import_module, Proxy(import_module, lambda _: imports.import_module)),
}


def stand_in(obj: Any) -> Any:
    """None for what stays as it is. It runs no code of an unknown object's, such as a ``__getattr__``."""
    entry = _known.get(id(obj))
    if entry is not None:
        return entry[1]
    kind = type(obj)
    if kind is ModuleType:
        name = vars(obj).get("__name__", "")
        served = name in (*_OF_NUMBERS, "importlib", "numpy", "scipy") or name.startswith(_SUBMODULES)
        return _remembered(obj, module(obj, stand_in)) if served else None
    if kind in _METHODS and obj.__self__ is not None and not isinstance(obj.__self__, ModuleType):
        owner = stand_in(obj.__self__)
        return None if owner is None else Proxy(obj, lambda _: getattr(owner, obj.__name__))
    is_definition = _is_function(obj) or issubclass(kind, type)
    home = str(getattr(obj if is_definition else kind, "__module__", ""))
    if home.partition(".")[0] not in (*_OF_NUMBERS, "numpy", "scipy"):
        return wrappers.stand_in(obj, home)
    if kind is np.ufunc and getattr(np, obj.__name__, None) is not obj:
        home = "scipy"
    found = _for_library(obj, home)
    # Programs make any number of instances, closures and ufuncs.
    lasts = is_definition and "<locals>" not in getattr(obj, "__qualname__", "")
    return _remembered(obj, found) if lasts or (kind is np.ufunc and found is not None) else found


def _is_function(obj: Any) -> bool:
    return type(obj) in _FUNCTIONS or type(obj).__module__ == "uarray"  # which wraps those of scipy.fft


def _remembered(obj: Any, found: Any) -> Any:
    return _known.setdefault(id(obj), (obj, found))[1]


def _for_library(obj: Any, home: str) -> Any:
    if home in _OF_NUMBERS:
        return Proxy(obj, numbers.on_arrays) if numbers.is_covered(obj) else None
    if home.startswith("numpy.random"):
        if isinstance(obj, _GENERATORS):
            return Proxy(obj, draws.Draws)
        if obj in _GENERATORS:
            return class_like(obj, draws.draw_function(obj))
        return Proxy(obj, draws.draw_function) if type(obj) in _FUNCTIONS else None
    if isinstance(obj, type) and issubclass(obj, np.generic) and obj not in np.sctypeDict.values():
        return None  # it is only tested against, which `classes` sees to
    ours = scipy.stand_in(obj) if home.startswith("scipy") else namespace.stand_in(obj)
    if ours is None or ours is obj:
        return None
    # `class_like` cannot derive from a final class, such as nditer, or from one with a metaclass.
    if type(obj) is type and obj.__flags__ & _SUBCLASSABLE:
        return class_like(obj, numbers.reading_text(ours) if issubclass(obj, np.floating) else ours)
    if home.startswith("scipy") and (_is_function(obj) or type(obj) is np.ufunc):
        ours = _WithWritableResults(ours)
    ours = sharing.adapted(obj, ours)
    if type(obj) is np.vectorize:
        ours.pyfunc = stand_in(ours.pyfunc) or ours.pyfunc
    is_series = home.startswith("numpy.polynomial") and not isinstance(obj, (type, FunctionType))
    return (Operand if is_series else Proxy)(obj, lambda _: ours)


class _WithWritableResults(wrappers.Wrapper):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._function(*args, **kwargs)
        kinds = set(map(type, result if type(result) is tuple else (result,)))
        return dispatchers.adopted(result, (*args, *kwargs.values())) if kinds == {np.ndarray} else result


def is_wrapper(obj: Any) -> bool:
    """Of the objects with stand-ins, whether this one calls a function of the user's."""
    return id(obj) not in _known and callable(obj)
