"""Fits the arguments of NumPy's functions to their implementations."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray, wrap, wrap_array
from dualarray.array.operands import to_value
from dualarray.interop.numpy.ufuncs.outputs import store
from dualarray.interop.registry import F, register
from dualarray.pyinternals.library_names import NO_VALUE


class Implementation:
    """A function, with what its signature says of the calls that it takes."""

    def __init__(self, function: Callable[..., Any], out: int | None, calls_back: bool) -> None:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.function, self.out, self.calls_back = function, out, calls_back
        #: How many positional arguments it takes, and which keywords, or None for any.
        self.positional = sys.maxsize if code.co_flags & inspect.CO_VARARGS else code.co_argcount
        self.keywords = (
            None if code.co_flags & inspect.CO_VARKEYWORDS else set(names[code.co_posonlyargcount :])
        )
        #: The positions and names of the parameters that it wants as DualArrays.
        self.arrays = [
            (place if place < code.co_argcount else sys.maxsize, name)
            for place, name in enumerate(names)
            if function.__annotations__.get(name) in (DualArray, DualArray | None)
        ]

    def run(self, name: str, args: list[Any], options: dict[str, Any]) -> Any:
        out = None
        while args and args[-1] is NO_VALUE:
            args.pop()
        if self.out is not None and len(args) > self.out:
            out = args.pop(self.out)
        if options:
            options = {key: value for key, value in options.items() if value is not NO_VALUE}
            out = out if self.calls_back else options.pop("out", out)
            if self.keywords is not None and not options.keys() <= self.keywords:
                return NotImplemented
        if len(args) > self.positional:
            return NotImplemented
        for place, key in self.arrays:
            if place < len(args):
                args[place] = operand(name, args[place])
            elif key in options:
                options[key] = operand(name, options[key])
        result = self.function(*args, **options)
        if out is None or result is NotImplemented:
            return result
        return store(
            f"numpy.{name}",
            result,
            out[0] if isinstance(out, tuple) else out,
            name == "clip",
            options.get("casting", "same_kind"),
        )


def implements(*names: str, out: int | None = None, calls_back: bool = False) -> Callable[[F], F]:
    """Register a function as NumPy's of these names. It may return NotImplemented, to leave a call to NumPy.

    While it runs, the default device is that of its operands, and the parameters that are annotated
    ``DualArray`` or ``DualArray | None`` have been converted.

    Args:
        out: the position of ``out`` in NumPy's signature. The function's own leaves that parameter out.
        calls_back: whether it calls the user's functions, which may bring in derivatives of their own.
    """

    def decorate(function: F) -> F:
        register(np, dict.fromkeys(names, Implementation(function, out, calls_back)))
        return function

    return decorate


def operand(name: str, x: Any) -> Any:
    """`x` as ``numpy.asarray`` sees it: a Python number is not weak. None stays None."""
    if isinstance(x, DualArray):
        return wrap(x._read()) if x._kind == WEAK else x
    return None if x is None else wrap_array(to_value(name, x))
