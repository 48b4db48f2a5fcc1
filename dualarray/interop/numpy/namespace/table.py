"""The names of NumPy's that its dispatch does not reach, and what replaces each."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

#: By the identity of NumPy's object: that object, which this keeps alive, and its stand-in.
REPLACEMENTS: dict[int, tuple[Any, Any]] = {}
#: By class: what makes the stand-in for one of its instances.
CONVERSIONS: dict[type, Callable[[Any], Any]] = {}


def replace(original: Any, stand_in: Any) -> None:
    REPLACEMENTS[id(original)] = original, stand_in


def originals(names: str) -> list[Any]:
    """The objects with these dotted names, among those that this version of NumPy has."""
    found = []
    for name in names.split():
        try:
            found.append(operator.attrgetter(name)(np))
        except AttributeError:
            continue
    return found


def named_after(original: Any, function: F) -> F:
    """Give `function` the name, docstring and signature of NumPy's."""
    functools.update_wrapper(function, original, ("__name__", "__qualname__", "__doc__"), ())
    home = getattr(original, "__module__", None) or "numpy"
    function.__module__ = f"dualarray.{'numpy.random' if home.startswith('numpy.random') else home}"
    return function


def replaces(name: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        original = operator.attrgetter(name)(np)
        replace(original, named_after(original, function))
        return function

    return register
