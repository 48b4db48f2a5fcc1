"""The way from a call of NumPy's function to its implementation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import UnsupportedDataError, is_subclassed
from dualarray.array.operands import NUMBERS, device_among
from dualarray.core.settings import enter_device, settings
from dualarray.interop import matrix, ndarray_subclasses
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.numpy.functions.signatures import Implementation
from dualarray.interop.registry import ENTRIES, implementation_of

#: Functions whose results are constant between jumps, so that NumPy can be given the primal values.
_CONSTANT = frozenset(
    getattr(np, name)
    for name in (  # noqa: SIM905
        "allclose argsort array2string array_equal array_equiv array_repr array_str isclose isin min_scalar_type "
        "packbits ravel_multi_index unpackbits"
    ).split()
)


def find_implementation(function: Callable[..., Any]) -> Implementation | None:
    """The implementation of one of NumPy's functions, for which the modules that may have it are imported."""
    if function.__module__ == "numpy.fft":
        from dualarray.interop.numpy.functions import fft  # noqa: F401
    elif function.__module__ == "numpy.linalg":
        from dualarray.interop.numpy.functions import linalg  # noqa: F401
    else:
        from dualarray.interop.numpy.functions import attributes, creation, joining, moments, selection  # noqa: F401

        if implementation_of(function) is None:
            from dualarray.interop.numpy.functions import less_common  # noqa: F401
    return implementation_of(function)


def call_function(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call one of NumPy's functions on arguments that may be, or hold, DualArrays."""
    if kind := _subclass_among(args):
        if kind in matrix.KINDS:
            return matrix.call_function(function, args, kwargs)
        if ndarray_subclasses.is_involved(args):
            return ndarray_subclasses.call_function(function, args, kwargs)
    entry = ENTRIES.get(id(function))
    ours = (entry and entry.implementation) or find_implementation(function)
    device = device_among(args) or device_among(tuple(kwargs.values()))
    if ours and (device or ours.calls_back):
        leave = enter_device(device) if device and settings().device is not device else None
        try:
            result = ours.run(function.__name__, list(args), kwargs)
        except UnsupportedDataError:
            return _leave_to_numpy(function, args, kwargs)
        finally:
            if leave:
                leave()
        if result is not NotImplemented:
            return result
    return _leave_to_numpy(function, args, kwargs)


def _subclass_among(args: Any) -> type | None:
    """The class of a matrix or another subclass of ndarray. A sequence that starts with a number is not searched."""
    for arg in args:
        kind = type(arg)
        if kind is list or kind is tuple:
            if arg and type(arg[0]) not in NUMBERS and (found := _subclass_among(arg)):
                return found
        elif kind is not DualArray and (kind in matrix.KINDS or is_subclassed(arg)):
            return kind
    return None


def _leave_to_numpy(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    return through_numpy(name, function, args, kwargs, function in _CONSTANT)
