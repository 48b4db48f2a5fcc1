"""Tells the user's code from that of Python and of installed packages, and says which code is adopted."""

import functools
import os
import site
import sys
import sysconfig
from types import ModuleType
from typing import Any

#: Python and the libraries that dualarray itself stands in for.
_FOUNDATIONS = sys.stdlib_module_names | {"cupy", "cupyx", "dualarray", "numpy", "scipy"}
_DISPLAYING = frozenset(
    {
        "IPython",
        "ipykernel",
        "logging",
        "matplotlib",
        "mpl_toolkits",
        "plotly",
        "rich",
        "seaborn",
        "tqdm",
        "warnings",
    }
)
#: Adopted only on request, like the foundations: they show data, hold it, compute with arrays or numbers of their own,
#: tell arrays apart by class, or run the program.
_LEFT_ALONE = (
    _FOUNDATIONS
    | _DISPLAYING
    | {"PIL", "h5py", "xarray", "netCDF4", "pandas", "polars", "pyarrow", "zarr"}
    | {
        "autograd",
        "dask",
        "distributed",
        "jax",
        "jaxlib",
        "llvmlite",
        "mpmath",
        "numba",
        "sympy",
        "tensorflow",
        "torch",
    }
    | {"array_api_compat", "array_api_extra", "array_api_strict", "narwhals", "optree"}
    | {"_pytest", "cloudpickle", "hypothesis", "joblib", "pluggy", "pytest", "setuptools", "threadpoolctl"}
)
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
    if (
        package in _LEFT_ALONE and package not in sys.stdlib_module_names
    ):  # wherever ``pip --target`` has put it
        return package
    path = os.path.realpath(file)
    installed = path.startswith(_library_folders()) or not {"site-packages", "dist-packages"}.isdisjoint(
        path.split(os.sep)
    )
    return package if installed and name != "__main__" else None


def library_of(namespace: dict[str, Any]) -> str | None:
    """The package that a module's globals belong to, or None if they are the user's own."""
    return _package(namespace.get("__name__"), namespace.get("__file__"))


def library_of_class(kind: type) -> str | None:
    """The package that a class belongs to, or None if it is the user's own."""
    return library_of(namespace_of(kind))


def is_foundation(package: str) -> bool:
    return package in _FOUNDATIONS


def only_displays(package: str | None) -> bool:
    """Whether the package only shows numbers, so that no result depends on what it does with them."""
    return package in _DISPLAYING


@functools.lru_cache(maxsize=8192)
def _is_adopted(name: Any, file: Any, asked: tuple[str, ...]) -> bool:
    package = _package(name, file)
    if package is None or any(f"{name}.".startswith(f"{each}.") for each in asked):
        return True
    return package not in _LEFT_ALONE and "array_api_" not in str(name)  # packages keep copies of those


def is_adopted(namespace: dict[str, Any], asked: tuple[str, ...] = ()) -> bool:
    """Whether a transform adopts the module with these globals. `asked` names packages to adopt whatever they are."""
    return _is_adopted(namespace.get("__name__"), namespace.get("__file__"), asked)


def is_packaged(namespace: dict[str, Any]) -> bool:
    """Whether the module is installed or part of a package, rather than a script."""
    return bool(namespace.get("__package__")) or library_of(namespace) is not None


def namespace_of(kind: type) -> dict[str, Any]:
    """The globals of the module that defines a class. For a class that is written in C, those of `builtins`."""
    name = "builtins" if kind.__flags__ & _IMMUTABLE else str(kind.__module__)
    module = sys.modules.get(name)
    return vars(module) if isinstance(module, ModuleType) else {"__name__": name}
