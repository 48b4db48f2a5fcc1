"""NumPy's ufuncs and their methods."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array import matrices
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.operands import NUMBERS, holds_arrays
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.numpy.ufuncs.implementations import CALLS
from dualarray.interop.numpy.ufuncs.outputs import store
from dualarray.interop.scipy import public_name, ufunc_call
from dualarray.ir.dtypes import is_supported

__all__ = ["CALLS", "call_ufunc", "store"]

_FAMILIAR = frozenset((DualArray, list, tuple, *NUMBERS))


def _is_foreign(operand: Any) -> bool:
    """Whether it holds what a DualArray cannot, such as dates or strings."""
    if isinstance(operand, (np.ndarray, np.generic)):
        return not (operand.dtype.kind in "biufc" and is_supported(operand.dtype)) and not holds_arrays(
            operand
        )
    return operand is None or isinstance(operand, (str, bytes))


def _overrides(operand: Any) -> bool:
    return (
        hasattr(operand, "__array_ufunc__")
        and not isinstance(operand, np.ndarray)
        and not is_cupy_array(operand)
    )


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    function: Callable[..., Any] | None = CALLS.get(ufunc) or ufunc_call(ufunc)
    for operand in inputs:
        if type(operand) not in _FAMILIAR:
            if type(operand) in matrices.KINDS:
                return matrices.call_ufunc(ufunc, method, inputs, kwargs)
            if _overrides(operand):
                return NotImplemented
            if _is_foreign(operand) and not (method == "at" and operand is None):
                function = None
    if function and method == "__call__" and not kwargs:
        return function(*inputs)

    name = public_name(ufunc) + ("" if method == "__call__" else f".{method}")
    dtype = kwargs.get("dtype")
    if function and (dtype is None or is_supported(np.dtype(dtype))):
        # What few programs use is loaded when one does.
        methods = importlib.import_module(f"{__name__}.methods")
        result = methods.METHODS[method](methods.Operation(name, ufunc, function), *inputs, **kwargs)
        if result is not NotImplemented:
            return result
    elif (
        ufunc.types == ["O" * ufunc.nin + "->" + "O" * ufunc.nout] and method != "at" and "out" not in kwargs
    ):
        return importlib.import_module(f"{__name__}.objects").call_on_elements(ufunc, method, inputs, kwargs)
    return through_numpy(name, getattr(ufunc, method), inputs, kwargs, ufunc in (np.equal, np.not_equal))
