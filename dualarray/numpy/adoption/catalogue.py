"""Which stand-in takes the place of each of the libraries' objects."""

from collections.abc import Callable
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

import numpy as np

from dualarray.numpy import namespace, scipy
from dualarray.numpy.adoption import draws, numbers
from dualarray.numpy.adoption.standins import Proxy, class_like, module

_NUMPY_PARTS = ("numpy.fft", "numpy.lib", "numpy.linalg", "numpy.polynomial", "numpy.random")

#: By id, the libraries' objects and their stand-ins, or None for those that need none.
_known: dict[int, tuple[Any, Any]] = {
    id(float): (float, numbers.FLOAT),
    id(complex): (complex, numbers.COMPLEX),
}


def _is_served(name: str) -> bool:
    return name in ("cmath", "math", "numpy", "scipy") or name.startswith((*_NUMPY_PARTS, "scipy."))


def _finding(replacement: Any) -> Callable[[Any], Any]:
    return lambda _: replacement


def _made(obj: Any, home: str) -> Any:
    if isinstance(obj, ModuleType):
        return module(obj, stand_in) if _is_served(obj.__name__) else None
    if home in ("math", "cmath"):
        return Proxy(obj, numbers.math_function)
    if (replacement := scipy.stand_in(obj)) is not None:
        return Proxy(obj, _finding(replacement))
    if home.startswith("scipy") or (isinstance(obj, np.ufunc) and getattr(np, obj.__name__, None) is not obj):
        return None
    if home.startswith("numpy.random"):
        if obj is np.random.RandomState or obj is np.random.Generator:
            return class_like(obj, draws.draw_function(obj))
        return None if isinstance(obj, type) else Proxy(obj, draws.draw_function)
    if (
        isinstance(obj, type)
        and issubclass(obj, (np.generic, np.ndarray))
        and obj not in np.sctypeDict.values()
    ):
        return None  # it is only ever tested against, and `classes` sees to that
    replacement = namespace.stand_in(obj)
    if replacement is obj:
        return None
    return class_like(obj, replacement) if isinstance(obj, type) else Proxy(obj, _finding(replacement))


def _owner(obj: Any) -> Any:
    """What a method is bound to."""
    owner = obj.__self__ if type(obj) in (BuiltinMethodType, MethodType) else None
    return None if isinstance(owner, ModuleType) else owner


def _home(obj: Any) -> str:
    """The module that defines an object, or its class."""
    if isinstance(obj, ModuleType):
        return obj.__name__
    if isinstance(obj, np.ufunc):
        return "numpy"
    if (owner := _owner(obj)) is not None:
        obj = type(owner)
    return str(getattr(obj if hasattr(obj, "__name__") else type(obj), "__module__", ""))


def stand_in(obj: Any) -> Any:
    """For an object that is not the user's own. None if it stays as it is."""
    entry = _known.get(id(obj))
    if entry is not None:
        return entry[1]
    home = _home(obj)
    if not home.startswith(("numpy", "scipy")) and home not in ("math", "cmath"):
        return None
    owner = _owner(obj)
    if owner is None and hasattr(obj, "__name__"):
        return _known.setdefault(id(obj), (obj, _made(obj, home)))[1]
    return _for_instance(obj, home, owner)


def _for_instance(obj: Any, home: str, owner: Any) -> Any:
    """Programs make any number of these, so they are not remembered."""
    if home.startswith("numpy.random"):
        if isinstance(obj, (np.random.Generator, np.random.RandomState)):
            return Proxy(obj, draws.Draws)
        is_draw = isinstance(owner, (np.random.Generator, np.random.RandomState))
        return Proxy(obj, draws.draw_function) if is_draw else None
    if owner is not None:
        of_owner = stand_in(owner)
        return None if of_owner is None else Proxy(obj, lambda _: getattr(of_owner, obj.__name__))
    replacement = scipy.stand_in(obj) if home.startswith("scipy") else namespace.stand_in(obj)
    return None if replacement is None or replacement is obj else Proxy(obj, _finding(replacement))
