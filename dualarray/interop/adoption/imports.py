"""Import statements inside an adopted function, which bind local names and so cannot be patched beforehand."""

import builtins
import importlib
from typing import Any

from dualarray.interop.adoption import patches
from dualarray.pyinternals.call_sites import caller_globals, is_function_of
from dualarray.transforms.adoption import adopted, adopter

#: What ``__import__`` was when it was last replaced.
_original: list[Any] = [builtins.__import__]


def intercept(held: list[tuple[int, Any]]) -> None:
    """Replace ``__import__`` until `held` is released."""
    if builtins.__import__ is not _import:
        _original[0] = builtins.__import__
    patches.install(vars(builtins), "__import__", _original[0], _import, held)


def import_module(name: str, package: str | None = None) -> Any:
    """In place of importlib's, where a function is adopted."""
    adoption: Any = adopter()
    with adopted(None):
        module = importlib.import_module(name, package)
    return adoption.imported(module, caller_globals(1), ())


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    adoption: Any = adopter()
    if adoption is None:
        return _original[0](name, globals, locals, fromlist, level)
    with adopted(None):  # what a module computes as it loads is there to stay
        module = _original[0](name, globals, locals, fromlist, level)
    path = fromlist or name.split(".")[1:]
    return adoption.imported(module, globals, tuple(path)) if is_function_of(globals) else module
