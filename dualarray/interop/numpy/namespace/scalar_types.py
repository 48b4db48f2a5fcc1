"""NumPy's scalar types and `ndarray`, as classes that DualArrays are instances of and can be passed to."""

import functools
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import holds_arrays, to_value
from dualarray.interop.marshalling import from_numpy
from dualarray.interop.proxy import class_proxy
from dualarray.interop.registry import originals, replace, replaces
from dualarray.ir.dtypes import CANONICAL


def _construct(original: type, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and original in _HELD and (isinstance(args[0], DualArray) or holds_arrays(args[0])):
        return wrap(to_value(original.__name__, args[0], None, _HELD[original]))
    return from_numpy(original(*args, **kwargs), args)


_HELD = {kind: CANONICAL[np.dtype(kind)] for kind in np.sctypeDict.values() if np.dtype(kind) in CANONICAL}
_ABSTRACT = "complexfloating floating generic inexact integer number signedinteger unsignedinteger"

for _original in {*_HELD, np.ndarray, *originals(_ABSTRACT.split())}:
    replace(_original, class_proxy(_original, functools.partial(_construct, _original), public=True))


@replaces("isscalar")
def isscalar(element: Any) -> bool:
    return bool(element._kind) if isinstance(element, DualArray) else np.isscalar(element)
