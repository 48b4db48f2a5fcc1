"""Modules whose names are those of one of NumPy's, each made on first use."""

import importlib
from types import ModuleType
from typing import Any

import numpy as np


class Mirror(ModuleType):
    """``dualarray.numpy.x`` answers for ``numpy.x``."""

    def _original(self) -> ModuleType:
        return importlib.import_module(self.__name__.removeprefix("dualarray."))

    def __getattr__(self, name: str) -> Any:
        original = self._original()
        if name == "__all__":
            return [each for each in getattr(original, name, dir(original)) if not each.startswith("_")]
        if name.startswith("__") and name not in ("__version__", "__array_api_version__"):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        found = getattr(original, name)
        found = vars(self)[name] = importlib.import_module("dualarray.numpy.namespace").stand_in(found)
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a module of this package binds it here, where it must not hide a name of NumPy's.
        if not (isinstance(value, ModuleType) and name in np.__all__):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        import pkgutil

        return pkgutil.resolve_name, (self.__name__,)

    def __dir__(self) -> list[str]:
        return sorted(self.__all__)
