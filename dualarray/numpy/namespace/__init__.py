"""What `dualarray.numpy` holds under each of NumPy's names."""

import functools
import importlib
from types import ModuleType
from typing import Any

import numpy as np

from dualarray.numpy.mirror import Mirror
from dualarray.numpy.namespace import creation, types  # noqa: F401 (importing them fills the table)
from dualarray.numpy.namespace.calls import DISPATCHER, Ufunc, dispatching
from dualarray.numpy.namespace.table import REPLACEMENTS

#: The modules of NumPy's that are mirrored, and the module here that replaces some of their names, if any.
_MODULES: dict[str, str | None] = {
    "numpy.fft": None,
    "numpy.lib": None,
    "numpy.lib.scimath": None,
    "numpy.lib.stride_tricks": None,
    "numpy.linalg": None,
}


@functools.cache
def _mirror(original: ModuleType) -> ModuleType:
    if own := _MODULES[original.__name__]:
        importlib.import_module(f"{__name__}.{own}")
    return Mirror(f"dualarray.{original.__name__}", original.__doc__)


def stand_in(original: Any) -> Any:
    """What takes the place of one of NumPy's objects. That is the object itself if it has no use for arrays."""
    if id(original) not in REPLACEMENTS:
        if isinstance(original, np.ufunc):
            REPLACEMENTS.setdefault(id(original), (original, Ufunc(original)))
        elif isinstance(original, DISPATCHER):
            REPLACEMENTS.setdefault(id(original), (original, dispatching(original)))
        elif isinstance(original, ModuleType) and original.__name__ in _MODULES:
            return _mirror(original)
        else:
            return original
    return REPLACEMENTS[id(original)][1]
