"""Tells the user's code from that of Python and of installed packages."""

import functools
import os
import site
import sys
import sysconfig
from typing import Any

#: Not adopted even for being the home of the function that is transformed.
_FOUNDATIONS = sys.stdlib_module_names | {"cupy", "cupyx", "dualarray", "numpy", "scipy"}
#: The flag of a class that is written in C.
_IMMUTABLE = 1 << 8


@functools.cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    folders += [
        os.path.dirname(file)
        for name in ("dualarray", "numpy")
        if (file := sys.modules[name].__file__) is not None
    ]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


@functools.lru_cache(maxsize=4096)
def _package(name: Any, file: Any) -> str | None:
    package = str(name).partition(".")[0]
    if not isinstance(file, str):  # built in, or else a notebook or the text given to exec
        return package if package in _FOUNDATIONS else None
    path = os.path.realpath(file)
    installed = path.startswith(_library_folders()) or not {"site-packages", "dist-packages"}.isdisjoint(
        path.split(os.sep)
    )
    return package if installed and name != "__main__" else None


def library_of(namespace: dict[str, Any]) -> str | None:
    """The package that a module's globals belong to, or None if they are the user's own."""
    return _package(namespace.get("__name__"), namespace.get("__file__"))


def library_of_class(kind: type) -> str | None:
    name = str(kind.__module__)
    if kind.__flags__ & _IMMUTABLE:
        return "builtins"
    return _package(name, getattr(sys.modules.get(name), "__file__", None))


def is_foundation(package: str) -> bool:
    return package in _FOUNDATIONS
