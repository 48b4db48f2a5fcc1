"""Finds the replacement for an object of NumPy's or SciPy's, importing on first need the module that has it.

No part of NumPy or SciPy is imported that the program has not imported itself.
"""

from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from dualarray.interop.numpy.namespace import (  # noqa: F401
    constructors,
    grids,
    iterators,
    matrix_constructors,
    poly1d,
    scalar_types,
    vectorize,
)
from dualarray.interop.numpy.namespace.dispatchers import DISPATCHER, Ufunc, dispatching
from dualarray.interop.registry import ENTRIES, entry_of
from dualarray.interop.scipy.replacements import Function
from dualarray.pyinternals.library_names import is_special_ufunc

_FUNCTIONS = (BuiltinFunctionType, FunctionType, DISPATCHER)


def is_function(obj: Any) -> bool:
    """Whether it is a function of Python's, Cython's or a dispatcher's, such as uarray's for ``scipy.fft``."""
    kind = type(obj)
    return kind in _FUNCTIONS or kind.__module__ == "uarray" or kind.__name__ == "cython_function_or_method"


def home_of(obj: Any) -> str:
    """The name of the module that defines a function or class, or the class of any other object."""
    if type(obj) is np.ufunc:
        return "scipy.special" if is_special_ufunc(obj) else "numpy" if hasattr(np, obj.__name__) else ""
    is_definition = is_function(obj) or issubclass(type(obj), type)
    return str(getattr(obj if is_definition else type(obj), "__module__", ""))


def _load(home: str) -> None:
    """Import the module that registers the entries for the objects of this one."""
    match home.split("."):
        case ["numpy", "polynomial", *_]:
            import dualarray.interop.numpy.namespace.polynomial
        case ["numpy", "random", *_]:
            import dualarray.interop.numpy.namespace.random
        case ["numpy", "testing", *_]:
            import dualarray.interop.numpy.namespace.testing
        case ["scipy", "fft", *_]:
            import dualarray.interop.scipy.fft
        case ["scipy", "integrate", *_]:
            import dualarray.interop.scipy.integrate
        case ["scipy", "interpolate", *_]:
            import dualarray.interop.scipy.interpolate
        case ["scipy", "linalg", *_]:
            import dualarray.interop.scipy.linalg
        case ["scipy", "ndimage", *_]:
            import dualarray.interop.scipy.ndimage
        case ["scipy", "optimize", "_elementwise"]:
            import dualarray.interop.scipy.solvers.optimization.elementwise
        case ["scipy", "optimize", *_]:
            import dualarray.interop.scipy.optimize
        case ["scipy", "signal", *_]:
            import dualarray.interop.scipy.signal
        case ["scipy", "sparse", "linalg", *_]:
            import dualarray.interop.scipy.sparse.linalg
        case ["scipy", "sparse", *_] | ["scipy", "_lib", "_sparse"]:
            import dualarray.interop.scipy.sparse
        case ["scipy", "spatial", "transform", *_]:
            import dualarray.interop.scipy.rotations
        case ["scipy", "spatial", *_]:
            import dualarray.interop.scipy.neighbours
            import dualarray.interop.scipy.spatial
        case ["scipy", "special", *_]:
            import dualarray.interop.scipy.special
        case ["scipy", "stats", *_]:
            import dualarray.interop.scipy.stats  # noqa: F401


def replacement_for(original: Any) -> Any:
    """What to use in place of a library's function, class or instance, or None if it has no use for arrays.

    The replacement of a SciPy function that has no implementation refuses derivatives in that function's name.
    """
    is_method = (
        type(original) in (MethodType, BuiltinFunctionType) and home_of(original.__self__) != "builtins"
    )
    _load(home := home_of(original.__self__ if is_method else original))
    entry = ENTRIES.get(id(original))
    if entry and entry.replacement is not None:
        return entry.replacement
    if is_method:
        owner = replacement_for(original.__self__)
        return None if owner is None else getattr(owner, original.__name__)
    if home.startswith("scipy.") and ((entry and entry.name) or is_function(original)):
        entry = entry_of(original)
        name = entry.name or ".".join([*home.split(".")[:2], original.__name__])
        entry.replacement = (entry.replace_with or Function)(name, original, entry.implementation)
        return entry.replacement
    if isinstance(original, (np.ufunc, DISPATCHER)) and home.startswith("numpy"):
        entry = entry_of(original)
        entry.replacement = Ufunc(original) if type(original) is np.ufunc else dispatching(original)
        return entry.replacement
    for kind in type(original).__mro__:
        if (entry := ENTRIES.get(id(kind))) and entry.replace_instance:
            return entry.replace_instance(original)
    return None
