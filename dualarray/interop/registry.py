"""The one table of what dualarray has in place of other libraries' objects.

An object's *implementation* computes it on DualArrays, and is what NumPy's dispatch arrives at. Its *replacement*
takes any arguments: `dualarray.numpy` offers that under NumPy's name, and adoption binds a proxy of it. Modules
add their entries as they are imported, and `lookup` knows which module to import for an object.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(slots=True)
class Entry:
    original: Any
    #: The public name, with its package.
    name: str = ""
    implementation: Any = None
    replacement: Any = None
    #: Makes the replacement from the name, the original and the implementation, if the package's usual one won't do.
    replace_with: Callable[[str, Any, Any], Any] | None = None
    #: For a class: makes the replacement of an instance, or gives None.
    replace_instance: Callable[[Any], Any] | None = None


#: By the id of the original, which its entry keeps alive. Hashing an unknown object could run its code.
ENTRIES: dict[int, Entry] = {}


def entry_of(original: Any) -> Entry:
    """The entry of an object, which is created if there is none."""
    return ENTRIES.get(id(original)) or ENTRIES.setdefault(id(original), Entry(original))


def implementation_of(original: Any) -> Any:
    """The implementation that has been registered for an object, or None."""
    entry = ENTRIES.get(id(original))
    return entry and entry.implementation


def originals(names: Iterable[str], package: ModuleType = np) -> Iterator[Any]:
    """The objects with these dotted names, among those that this version of the package has."""
    for name in names:
        try:
            yield operator.attrgetter(name)(package)
        except AttributeError:
            continue


def register(package: ModuleType, implementations: Mapping[str, Any], replace_with: Any = None) -> None:
    """Enter implementations under their dotted names in a package."""
    for name, implementation in implementations.items():
        for entry in map(entry_of, originals([name], package)):
            entry.name = f"{package.__name__}.{name}"
            entry.implementation, entry.replace_with = implementation, replace_with


def implements(package: ModuleType, *names: str, replace_with: Any = None) -> Callable[[F], F]:
    """A decorator that registers a function as the implementation of these names."""

    def decorate(function: F) -> F:
        register(package, dict.fromkeys(names, function), replace_with)
        return function

    return decorate


def replace(original: Any, replacement: Any) -> None:
    entry_of(original).replacement = replacement


def named_after(original: Any, function: F) -> F:
    """Give `function` the name, docstring and signature of NumPy's, under which it also pickles."""
    functools.update_wrapper(function, original, ("__name__", "__qualname__", "__doc__"), ())
    home = getattr(original, "__module__", None) or "numpy"
    function.__module__ = f"dualarray.{'numpy.random' if home.startswith('numpy.random') else home}"
    return function


def replaces(name: str) -> Callable[[F], F]:
    """A decorator that registers a function as the replacement of a name of NumPy's that dispatch does not reach."""

    def decorate(function: F) -> F:
        original = operator.attrgetter(name)(np)
        replace(original, named_after(original, function))
        return function

    return decorate
