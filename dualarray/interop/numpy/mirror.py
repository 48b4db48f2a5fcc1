"""Modules whose names are those of one of NumPy's, each made on first use."""

import importlib
from types import ModuleType
from typing import Any

import numpy as np

_OF_POLYNOMIALS = ("chebyshev", "hermite", "hermite_e", "laguerre", "legendre", "polynomial", "polyutils")
#: The modules of NumPy's that have mirrors. The others, such as ``numpy.ma``, are offered as they are.
MIRRORED = (
    *("numpy.fft", "numpy.lib", "numpy.lib.scimath", "numpy.lib.stride_tricks", "numpy.linalg"),
    *(
        "numpy.polynomial",
        *(f"numpy.polynomial.{name}" for name in _OF_POLYNOMIALS),
        "numpy.random",
        "numpy.testing",
    ),
)


class Mirror(ModuleType):
    """``dualarray.numpy.x`` answers for ``numpy.x``."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name not in ("__all__", "__array_api_version__", "__version__"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        original = importlib.import_module(self.__name__.removeprefix("dualarray."))
        if name == "__all__":
            return [each for each in getattr(original, name, dir(original)) if not each.startswith("_")]
        found = getattr(original, name)
        found = vars(self)[name] = importlib.import_module("dualarray.interop.numpy.namespace").stand_in(
            found
        )
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a module of this package binds it here, where it must not hide a name of NumPy's.
        if not (isinstance(value, ModuleType) and name in np.__all__):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.__name__,)

    def __dir__(self) -> list[str]:
        return sorted(self.__all__)


def mirrors() -> dict[str, Mirror]:
    """For ``sys.modules``, so that they can be imported by name."""
    return {
        f"dualarray.{name}": Mirror(f"dualarray.{name}", f"``{name}`` over DualArrays.") for name in MIRRORED
    }
