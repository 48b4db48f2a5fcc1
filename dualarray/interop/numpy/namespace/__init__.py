"""What `dualarray.numpy` holds under each of NumPy's names. The modules fill a table as they are imported."""

import importlib
import sys
from types import ModuleType
from typing import Any

import numpy as np

from dualarray.interop.numpy.mirror import MIRRORED
from dualarray.interop.numpy.namespace import (
    constructors,  # noqa: F401
    grids,  # noqa: F401
    matrix_constructors,  # noqa: F401
    poly1d,  # noqa: F401
    types,  # noqa: F401
    vectorize,  # noqa: F401
    walks,  # noqa: F401
)
from dualarray.interop.numpy.namespace.dispatchers import DISPATCHER, Ufunc, dispatching
from dualarray.interop.numpy.namespace.table import CONVERSIONS, REPLACEMENTS

__all__ = ["is_replaced", "stand_in"]


def _load_for(original: Any) -> None:
    """The stand-ins for the parts that NumPy imports on first use wait as long."""
    home = getattr(original, "__module__", None) or type(getattr(original, "__self__", None)).__module__
    for part in ("polynomial", "random", "testing"):
        if str(home).startswith(f"numpy.{part}"):
            importlib.import_module(f"{__name__}.{part}")


def stand_in(original: Any) -> Any:
    """What takes the place of one of NumPy's objects. That is the object itself if it has no use for arrays."""
    if isinstance(original, ModuleType):
        return sys.modules[f"dualarray.{original.__name__}"] if original.__name__ in MIRRORED else original
    if id(original) not in REPLACEMENTS:
        _load_for(original)
        if isinstance(original, np.ufunc):
            REPLACEMENTS.setdefault(id(original), (original, Ufunc(original)))
        elif isinstance(original, DISPATCHER):
            REPLACEMENTS.setdefault(id(original), (original, dispatching(original)))
        elif convert := CONVERSIONS.get(type(original)):
            return convert(original)
    return REPLACEMENTS.get(id(original), (original, original))[1]


def is_replaced(original: Any) -> bool:
    """Whether `dualarray.numpy` has its own version of one of NumPy's objects."""
    return stand_in(original) is not original
