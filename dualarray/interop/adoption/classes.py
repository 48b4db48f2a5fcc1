"""``isinstance``, ``hasattr`` and ``type``, which answer for a DualArray as for what NumPy had in its place."""

import sys
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY
from dualarray.array.dualarray import DualArray
from dualarray.interop.adoption import catalogue, numbers
from dualarray.interop.adoption.standins import Class, Proxy, exemplar
from dualarray.transforms.adoption import adopter, register_stand_in, unadopted


def _names_ours(kinds: Any) -> bool:
    members = kinds if isinstance(kinds, tuple) else getattr(kinds, "__args__", None)
    return kinds is DualArray or (isinstance(members, tuple) and any(map(_names_ours, members)))


def _isinstance(obj: Any, kinds: Any, /) -> bool:
    if not isinstance(obj, DualArray):
        return isinstance(obj, kinds)
    return isinstance(exemplar(obj), kinds) or _names_ours(kinds)


def _hasattr(obj: Any, name: str, /) -> bool:
    """Scripts tell numbers from arrays by ``__len__`` or ``shape``, which all DualArrays have."""
    is_scalar = type(obj) is DualArray and obj._kind != ARRAY
    return hasattr(exemplar(obj) if is_scalar and hasattr(np.ndarray, name) else obj, name)


class _Type(Class):
    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals
        if len(args) == 3:
            args = (*args[:2], {"__module__": caller.get("__name__"), **args[2]})
        elif len(args) == 1:
            args = (
                exemplar(args[0]) if isinstance(args[0], DualArray) and adopter() else unadopted(args[0]),
            )
        kind = type(*args, **kwargs)
        if (kind in (np.ndarray, np.matrix) or issubclass(kind, np.generic)) and adopter():
            return catalogue.stand_in(kind) or kind
        # In every thread, the class is what its name means in the caller's module.
        named = caller.get(kind.__name__)
        return named if isinstance(named, Class) and named.__wrapped__ is kind else kind


register_stand_in(_Type)

#: The built-in names that a module is given for a while.
BUILTINS: dict[str, Any] = {
    "complex": numbers.COMPLEX,
    "float": numbers.FLOAT,
    "hasattr": Proxy(hasattr, lambda _: _hasattr),
    "isinstance": Proxy(isinstance, lambda _: _isinstance),
    "type": _Type("type", (type,), {"__wrapped__": type, "__module__": "builtins"}),
}
