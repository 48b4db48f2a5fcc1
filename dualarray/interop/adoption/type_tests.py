"""``isinstance``, ``hasattr`` and ``type``, which answer for a DualArray as for what NumPy had in its place."""

import functools
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import Boxed
from dualarray.interop.adoption import evaluation, math_module, proxy_lookup
from dualarray.interop.marshalling import Holder
from dualarray.interop.proxy import ClassProxy, Proxy, prototype
from dualarray.pyinternals.call_sites import caller_globals
from dualarray.transforms.adoption import adopter, register_proxy, unadopted


def _names_ours(kinds: Any) -> bool:
    members = kinds if isinstance(kinds, tuple) else getattr(kinds, "__args__", None)
    return kinds is DualArray or (isinstance(members, tuple) and any(map(_names_ours, members)))


def _isinstance(obj: Any, kinds: Any, /) -> bool:
    if not isinstance(obj, (DualArray, Holder)):
        return isinstance(obj, kinds)
    return isinstance(prototype(obj), kinds) or _names_ours(kinds)


def _hasattr(obj: Any, name: str, /) -> bool:
    """Scripts tell numbers from arrays by ``__len__`` or ``shape``, which all DualArrays have."""
    is_scalar = type(obj) is DualArray and obj._kind != ARRAY
    return hasattr(prototype(obj) if is_scalar and hasattr(np.ndarray, name) else obj, name)


@register_proxy
class _Type(ClassProxy):
    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        caller = caller_globals()
        if len(args) == 3:
            args = (*args[:2], {"__module__": caller.get("__name__"), **args[2]})
        elif len(args) == 1:
            args = (
                prototype(args[0]) if isinstance(args[0], DualArray) and adopter() else unadopted(args[0]),
            )
        kind = args[0].__class__ if len(args) == 1 and isinstance(args[0], Boxed) else type(*args, **kwargs)
        if (kind in (np.ndarray, np.matrix) or issubclass(kind, np.generic)) and adopter():
            return proxy_lookup.proxy_for(kind) or kind
        # In every thread, the class is what its name means in the caller's module.
        named = caller.get(kind.__name__)
        return named if isinstance(named, ClassProxy) and named.__wrapped__ is kind else kind


#: The built-in names that a module is given for a while.
BUILTINS: dict[str, Any] = {
    "complex": math_module.COMPLEX,
    "eval": Proxy(eval, evaluation.evaluate),
    "float": math_module.FLOAT,
    "hasattr": Proxy(hasattr, _hasattr),
    "isinstance": Proxy(isinstance, _isinstance),
    "sum": Proxy(sum, math_module.total),
    **{each.__name__: Proxy(each, functools.partial(math_module.extreme, each)) for each in (min, max)},
    "type": _Type("type", (type,), {"__wrapped__": type, "__module__": "builtins", "_always_active": False}),
}
