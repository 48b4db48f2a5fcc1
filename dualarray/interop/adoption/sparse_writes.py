"""The patches of SciPy's sparse classes through which adopted code can write derivatives into their instances."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from dualarray.capture.libraries import is_adopted
from dualarray.interop.adoption import exports, patches
from dualarray.interop.adoption.captured import capture
from dualarray.interop.scipy.sparse import takeover
from dualarray.pyinternals.call_sites import caller_globals
from dualarray.transforms.adoption import adopter

_WRITERS = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "setdiag")
_WITH_DATA = [getattr(scipy.sparse, f"{x}_{y}") for x in ("coo", "csc", "csr") for y in ("array", "matrix")]


def _captured(data: Any, on_write: Callable[[], None]) -> Any:
    is_open = adopter() is not None and type(data) is np.ndarray and is_adopted(caller_globals(1))
    view = capture(data) if is_open else None
    if view is None:
        return data
    view.on_write = on_write
    return view


_DATA = takeover.data_property(_captured)


def intercept(held: list[tuple[int, Any]]) -> None:
    """Patch the methods that change a matrix, or that would convert their operand, until `held` is released."""
    for name in _WRITERS:
        exports.patch_sparse(name, takeover.writing, held)
    exports.patch_sparse("multiply", takeover.reading, held)


def intercept_data(held: list[tuple[int, Any]]) -> None:
    """Patch the attribute ``data``, until `held` is released."""
    for kind in _WITH_DATA:
        patches.install(kind, "data", patches.UNBOUND, _DATA, held)
