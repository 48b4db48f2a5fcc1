"""NumPy's scalar types and `ndarray`, as classes that DualArrays are instances of and can be passed to."""

from typing import Any

import numpy as np

from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import holds_arrays, to_value
from dualarray.interop.numpy.namespace.dispatchers import Ufunc, adopted
from dualarray.interop.numpy.namespace.table import originals, replace, replaces
from dualarray.ir.dtypes import CANONICAL


class StandIn(type):
    """A subclass of one of NumPy's classes that passes for it, as a dtype too. It never has instances."""

    __wrapped__: Any

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any) -> Any:
        if "__wrapped__" in members:
            return super().__new__(cls, name, bases, members)
        # A user's subclass derives from NumPy's own class.
        bases = tuple(base.__wrapped__ if isinstance(base, StandIn) else base for base in bases)
        return type(name, bases, members, **options)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        original = cls.__wrapped__
        if len(args) == 1 and original in _HELD and (isinstance(args[0], DualArray) or holds_arrays(args[0])):
            return wrap(to_value(cls.__name__, args[0], None, _HELD[original]))
        return adopted(original(*args, **kwargs), args)

    def __instancecheck__(cls, obj: Any) -> bool:
        original = cls.__wrapped__
        if isinstance(obj, DualArray):
            return obj._kind != WEAK and issubclass(obj.dtype.type if obj._kind else np.ndarray, original)
        return isinstance(obj, original) or (original is np.ufunc and isinstance(obj, Ufunc))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(np.ndarray if subclass is DualArray else subclass, cls.__wrapped__)

    def __eq__(cls, other: object) -> bool:
        return other is cls or bool(cls.__wrapped__ == other)

    def __hash__(cls) -> int:
        return hash(cls.__wrapped__)

    def __repr__(cls) -> str:
        return repr(cls.__wrapped__)


_HELD = {kind: CANONICAL[np.dtype(kind)] for kind in np.sctypeDict.values() if np.dtype(kind) in CANONICAL}

for _original in {
    *_HELD,
    *originals(
        "complexfloating floating generic inexact integer ndarray number signedinteger unsignedinteger"
    ),
}:
    _members = {"__wrapped__": _original, "__doc__": _original.__doc__, "__module__": "dualarray.numpy"}
    replace(_original, StandIn(_original.__name__, (_original,), _members))


@replaces("isscalar")
def isscalar(element: Any) -> bool:
    return bool(element._kind) if isinstance(element, DualArray) else _isscalar(element)


_isscalar = np.isscalar
