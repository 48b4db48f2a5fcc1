"""SciPy's functions on DualArrays. Nothing here imports a part of SciPy that the program has not.

Each module of this package serves the SciPy subpackage of its name, and is imported when one of that
subpackage's objects is first met. Its ``COVERED`` maps SciPy's names to implementations.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from dualarray.numpy.scipy.standins import Function

__all__ = ["public_name", "stand_in", "ufunc_call"]

#: By subpackage, the module in which SciPy exports the names that we cover.
_EXPORTERS = {"special": "scipy.special"}


@functools.cache
def _covered(package: str) -> dict[int, Any]:
    """The stand-ins, by the ids of the originals, which they keep alive."""
    exporter = sys.modules[_EXPORTERS[package]]
    found = {}
    for name, ours in importlib.import_module(f"{__name__}.{package}").COVERED.items():
        if (original := getattr(exporter, name, None)) is not None:
            kind = getattr(ours, "stand_in", None) or functools.partial(Function, implementation=ours)
            found[id(original)] = kind(f"{exporter.__name__}.{name}", original)
    return found


def _lookup(package: str, original: object) -> Any:
    return _covered(package).get(id(original)) if _EXPORTERS.get(package) in sys.modules else None


def _is_special(ufunc: np.ufunc) -> bool:
    return getattr(sys.modules.get("scipy.special._ufuncs"), ufunc.__name__, None) is ufunc


def public_name(ufunc: np.ufunc) -> str:
    """A ufunc's name with its package, for messages."""
    return f"{'scipy.special' if _is_special(ufunc) else 'numpy'}.{ufunc.__name__}"


def ufunc_call(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """What computes this ufunc of SciPy's on DualArrays, or None."""
    found = _lookup("special", ufunc) if _is_special(ufunc) else None
    return found and found.implementation


def stand_in(original: object) -> Any:
    """What to put in the place of a SciPy function, class or distribution, or None to leave the object alone.

    A stand-in that is called without DualArrays calls the original. That of a function which we do not cover
    refuses derivatives in the function's name.
    """
    kind = type(original)
    if type(original) is np.ufunc:
        return _lookup("special", original) if _is_special(original) else None
    module = original.__module__ if kind is FunctionType or issubclass(kind, type) else kind.__module__
    if type(module) is not str or not module.startswith("scipy."):
        return None
    package = module.split(".")[1]
    found = _lookup(package, original)
    if found is None and isinstance(original, FunctionType):
        return _uncovered(package, original)
    return found


@functools.cache
def _uncovered(package: str, original: FunctionType) -> Function:
    return Function(f"scipy.{package}.{original.__name__}", original, None)
