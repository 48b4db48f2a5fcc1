"""SciPy's functions on DualArrays. Nothing here imports a part of SciPy that the program has not.

A module of this package serves the SciPy subpackage of its name, and is imported when one of that subpackage's
objects is first met. Its ``COVERED`` maps SciPy's names to implementations, or to entries whose ``stand_in``
makes something other than a function. It may have a ``for_instance``, for the objects that programs make.
"""

import functools
import importlib
import operator
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dualarray.array import sparse as _operators
from dualarray.interop.scipy.standins import Function

__all__ = ["public_name", "stand_in", "ufunc_call"]

_SERVED = (
    "fft",
    "integrate",
    "interpolate",
    "linalg",
    "ndimage",
    "optimize",
    "signal",
    "sparse",
    "sparse.linalg",
    "spatial",
    "special",
    "stats",
)


def _server(package: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{package}")


_operators.hooks.operate = lambda *args: _server("sparse.matrix").operate(*args)


@functools.cache
def _covered(package: str) -> dict[int, Any]:
    """The stand-ins, by the ids of the originals, which they keep alive."""
    found = {}
    for name, ours in _server(package).COVERED.items():
        try:
            original = operator.attrgetter(name)(sys.modules[f"scipy.{package}"])
        except AttributeError:  # not every version of SciPy has every name
            continue
        kind = getattr(ours, "stand_in", None) or functools.partial(Function, implementation=ours)
        found[id(original)] = kind(f"scipy.{package}.{name}", original)
    return found


def _is_special(ufunc: np.ufunc) -> bool:
    return getattr(sys.modules.get("scipy.special._ufuncs"), ufunc.__name__, None) is ufunc


def public_name(ufunc: np.ufunc) -> str:
    """A ufunc's name with its package, for messages."""
    return f"{'scipy.special' if _is_special(ufunc) else 'numpy'}.{ufunc.__name__}"


def ufunc_call(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """What computes this ufunc of SciPy's on DualArrays, or None."""
    found = _covered("special").get(id(ufunc)) if _is_special(ufunc) else None
    return found and found.implementation


def stand_in(original: object) -> Any:
    """What to put in the place of a SciPy function, class or distribution, or None to leave the object alone.

    A stand-in that is called without DualArrays calls the original. That of a function which we do not cover
    refuses derivatives in the function's name.
    """
    if type(original) is np.ufunc:
        return _covered("special").get(id(original)) if _is_special(original) else None
    if type(original) is MethodType:
        owner = stand_in(original.__self__)
        return None if owner is None else getattr(owner, original.__name__)
    is_function = (
        type(original) in (FunctionType, BuiltinFunctionType) or type(original).__module__ == "uarray"
    )
    is_named = is_function or issubclass(type(original), type)
    module = (original if is_named else type(original)).__module__
    if type(module) is not str or not module.startswith("scipy."):
        return None
    package = "sparse.linalg" if module.startswith("scipy.sparse.linalg") else module.split(".")[1]
    if package in _SERVED:
        if (found := _covered(package).get(id(original))) is not None:
            return found
        if not is_named and (for_instance := getattr(_server(package), "for_instance", None)):
            return for_instance(original)
    return _uncovered(package, original) if is_function else None


@functools.cache
def _uncovered(package: str, original: Any) -> Function:
    return Function(f"scipy.{package}.{original.__name__}", original, None)
