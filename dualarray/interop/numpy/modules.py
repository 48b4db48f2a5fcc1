"""Modules whose names are those of one of NumPy's, each made on first use."""

import functools
import importlib
import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_OF_POLYNOMIALS = ("chebyshev", "hermite", "hermite_e", "laguerre", "legendre", "polynomial", "polyutils")
#: The modules of NumPy's that `dualarray.numpy` has too. The others, such as ``numpy.ma``, are offered as they are.
SUBMODULES = (
    *("numpy.fft", "numpy.lib", "numpy.lib.scimath", "numpy.lib.stride_tricks", "numpy.linalg"),
    *(
        "numpy.polynomial",
        *(f"numpy.polynomial.{name}" for name in _OF_POLYNOMIALS),
        "numpy.random",
        "numpy.testing",
    ),
)


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """A function that, like NumPy's compiled ones, does not become a method as the attribute of a class."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self

    def __reduce__(self) -> str:
        return str(self.__wrapped__.__qualname__)


class Namespace(ModuleType):
    """``dualarray.numpy.x`` answers for ``numpy.x``."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in ("__all__", "__array_api_version__", "__version__"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        from dualarray.interop.lookup import replacement_for

        original = functools.reduce(getattr, self.__name__.split(".")[2:], np)
        if name == "__all__":
            return [each for each in getattr(original, name, dir(original)) if not each.startswith("_")]
        found = getattr(original, name)
        if isinstance(found, ModuleType):
            ours: Any = sys.modules[f"dualarray.{found.__name__}"] if found.__name__ in SUBMODULES else None
        else:
            ours = replacement_for(found)
            ours = (
                _Builtin(ours) if type(ours) is FunctionType and not hasattr(type(found), "__get__") else ours
            )
        return vars(self).setdefault(name, found if ours is None else ours)

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.__name__,)

    def __dir__(self) -> list[str]:
        return sorted(self.__all__)


def _pickled(name: str) -> Any:
    """The function or class of this name, which pickles of version 0.1 look for in modules that have moved."""
    if name == "Ufunc":
        from dualarray.interop.numpy.namespace.dispatchers import Ufunc

        return Ufunc
    if name == "_of_our_class":
        from dualarray.interop.numpy.namespace.random import _of_our_class

        return _of_our_class
    if name == "_itself":
        return lambda x: x
    raise AttributeError(name)


def submodules() -> dict[str, ModuleType]:
    """The entries of ``sys.modules`` under `dualarray.numpy`, by which imports and pickles find them."""
    modules: list[ModuleType] = [Namespace(f"dualarray.{x}", f"``{x}`` over DualArrays.") for x in SUBMODULES]
    for name in ("namespace.calls", "namespace.random", "scipy.stats.distributions"):
        modules.append(ModuleType(f"dualarray.numpy.{name}"))
        vars(modules[-1])["__getattr__"] = _pickled
    return {module.__name__: module for module in modules}
