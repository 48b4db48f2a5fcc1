"""``isinstance`` and ``type``, which answer for a DualArray as they would for what NumPy had in its place."""

import sys
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.numpy.adoption import catalogue, numbers
from dualarray.numpy.adoption.standins import Class, Proxy
from dualarray.transforms.adoption import adopter, register_stand_in, unadopted


def _exemplar(x: DualArray) -> Any:
    """An object of the class that NumPy would have had in the place of `x`."""
    zero = np.zeros((), x.dtype)
    return zero if x._kind == ARRAY else zero.item() if x._kind == WEAK else zero[()]


def _isinstance(obj: Any, kinds: Any, /) -> bool:
    return isinstance(obj, kinds) or (type(obj) is DualArray and isinstance(_exemplar(obj), kinds))


class _Type(Class):
    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals
        if len(args) == 3:
            args = (*args[:2], {"__module__": caller.get("__name__"), **args[2]})
        elif len(args) == 1:
            args = (_exemplar(args[0]) if type(args[0]) is DualArray and adopter() else unadopted(args[0]),)
        kind = type(*args, **kwargs)
        if issubclass(kind, np.generic) and adopter():
            return catalogue.stand_in(kind) or kind
        # In every thread, the class is what its name means in the caller's module.
        return caller.get(kind.__name__, kind) if kind is float or kind is complex or kind is type else kind


register_stand_in(_Type)

#: The built-in names that a module is given for a while.
BUILTINS: dict[str, Any] = {
    "complex": numbers.COMPLEX,
    "float": numbers.FLOAT,
    "isinstance": Proxy(isinstance, lambda _: _isinstance),
    "type": _Type("type", (type,), {"__wrapped__": type, "__module__": "builtins"}),
}
