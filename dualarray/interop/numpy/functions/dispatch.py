"""The table of implementations, and the way from a call of NumPy's function to one of them."""

import contextlib
import importlib
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dualarray.array import matrices
from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray, wrap, wrap_array
from dualarray.array.foreign import UnsupportedDataError
from dualarray.array.operands import NUMBERS, device_among, to_value
from dualarray.core.settings import enter_device, settings
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.numpy.ufuncs import store

F = TypeVar("F", bound=Callable[..., Any])

#: The modules that fill the table, the most used first.
_TOPICS = (  # noqa: SIM905
    "shapes attributes reductions moments creation joining selection tensor_products pointwise ordering writing "
    "calculus strided_views padding einsum convolution quantiles sets applying histograms polynomials"
).split()

#: Functions whose results are constant between jumps, so that NumPy can be given the primal values.
_CONSTANT = frozenset(
    getattr(np, name)
    for name in (  # noqa: SIM905
        "allclose argsort array2string array_equal array_equiv array_repr array_str isclose isin min_scalar_type "
        "packbits ravel_multi_index unpackbits"
    ).split()
)


class _Entry(NamedTuple):
    function: Callable[..., Any]
    #: How many positional arguments it takes, and which keywords, or None for any.
    positional: int
    keywords: frozenset[str] | None
    #: The positions and names of the parameters that it wants as DualArrays.
    arrays: tuple[tuple[int, str], ...]
    out: int | None
    calls_back: bool


_NOT_GIVEN = getattr(np, "_NoValue", object())

_TABLE: dict[Callable[..., Any], _Entry] = {}


def implements(*names: str, out: int | None = None, calls_back: bool = False) -> Callable[[F], F]:
    """Register a function as NumPy's of these names. It may return NotImplemented, to leave a call to NumPy.

    While it runs, the default device is that of its operands, and the parameters that are annotated
    ``DualArray`` or ``DualArray | None`` have been converted.

    Args:
        out: the position of ``out`` in NumPy's signature. The function's own leaves that parameter out.
        calls_back: whether it calls the user's functions, which may bring in derivatives of their own.
    """

    def register(function: F) -> F:
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        entry = _Entry(
            function,
            sys.maxsize if code.co_flags & inspect.CO_VARARGS else code.co_argcount,
            None
            if code.co_flags & inspect.CO_VARKEYWORDS
            else frozenset(parameters[code.co_posonlyargcount :]),
            tuple(
                (place if place < code.co_argcount else sys.maxsize, name)
                for place, name in enumerate(parameters)
                if function.__annotations__.get(name) in (DualArray, DualArray | None)
            ),
            out,
            calls_back,
        )
        for name in names:
            with contextlib.suppress(AttributeError):  # not every version of NumPy has every name
                _TABLE[operator.attrgetter(name)(np)] = entry
        return function

    return register


_loaded: set[str] = set()


def _find(function: Callable[..., Any]) -> _Entry | None:
    package = (function.__module__ or "").removeprefix("numpy.")
    for topic in (package,) if package in ("fft", "linalg") else _TOPICS:
        if function in _TABLE:
            break
        if topic not in _loaded:
            importlib.import_module(f"{__package__}.{topic}")
            _loaded.add(topic)
    return _TABLE.get(function)


def is_implemented(function: Callable[..., Any]) -> bool:
    """Whether this function of NumPy's takes arguments that carry derivatives."""
    return _find(function) is not None or function in _CONSTANT


def call_function(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call one of NumPy's functions on arguments that may be, or hold, DualArrays."""
    if _has_matrix(args):
        return matrices.call_function(function, args, kwargs)
    entry = _TABLE.get(function) or _find(function)
    device = device_among(args) or device_among(tuple(kwargs.values()))
    if entry and (device or entry.calls_back):
        leave = enter_device(device) if device and settings().device is not device else None
        try:
            result = _run(entry, function.__name__, list(args), kwargs)
        except UnsupportedDataError:
            return _leave_to_numpy(function, args, kwargs)
        finally:
            if leave:
                leave()
        if result is not NotImplemented:
            return result
    return _leave_to_numpy(function, args, kwargs)


def _has_matrix(args: Any) -> bool:
    for arg in args:
        kind = type(arg)
        if kind in matrices.KINDS or ((kind is list or kind is tuple) and _leads_to_matrix(arg)):
            return True
    return False


def _leads_to_matrix(items: Any) -> bool:
    """A sequence that starts with a number is not searched."""
    return bool(items) and type(items[0]) not in NUMBERS and _has_matrix(items)


def _leave_to_numpy(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    return through_numpy(name, function, args, kwargs, function in _CONSTANT)


def _run(entry: _Entry, name: str, args: list[Any], options: dict[str, Any]) -> Any:
    out = None
    if entry.out is not None and len(args) > entry.out:
        out = args.pop(entry.out)
    if options:
        options = {key: value for key, value in options.items() if value is not _NOT_GIVEN}
        out = out if entry.calls_back else options.pop("out", out)
        if entry.keywords is not None and not options.keys() <= entry.keywords:
            return NotImplemented
    if len(args) > entry.positional:
        return NotImplemented
    for place, key in entry.arrays:
        if place < len(args):
            args[place] = operand(name, args[place])
        elif key in options:
            options[key] = operand(name, options[key])
    result = entry.function(*args, **options)
    if out is None or result is NotImplemented:
        return result
    return store(f"numpy.{name}", result, out[0] if isinstance(out, tuple) else out, name == "clip")


def operand(name: str, x: Any) -> Any:
    """`x` as ``numpy.asarray`` sees it: a Python number is not weak. None stays None."""
    if isinstance(x, DualArray):
        return wrap(x._read()) if x._kind == WEAK else x
    return None if x is None else wrap_array(to_value(name, x))
