"""The way from a call of a ufunc, or of one of its methods, to its implementation."""

from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.operands import NUMBERS, holds_arrays
from dualarray.interop import matrix, ndarray_subclasses, pandas
from dualarray.interop.marshalling import as_objects, from_numpy
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.numpy.ufuncs import implementations  # noqa: F401
from dualarray.interop.registry import ENTRIES, implementation_of
from dualarray.ir.dtypes import is_supported
from dualarray.pyinternals.library_names import is_special_ufunc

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


def _special_implementation(ufunc: np.ufunc) -> Any:
    if is_special_ufunc(ufunc):
        import dualarray.interop.scipy.special  # noqa: F401
    return implementation_of(ufunc)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    entry = ENTRIES.get(id(ufunc))
    function = (entry and entry.implementation) or _special_implementation(ufunc)
    for operand in inputs:
        if type(operand) not in _FAMILIAR:
            if type(operand) in matrix.KINDS:
                return matrix.call_ufunc(ufunc, method, inputs, kwargs)
            if ndarray_subclasses.is_involved((operand,)):
                return ndarray_subclasses.call_ufunc(ufunc, method, inputs, kwargs)
            if _overrides(operand):
                is_labelled = any(map(pandas.is_vector, inputs))
                return pandas.call_labelled(ufunc, method, inputs, kwargs) if is_labelled else NotImplemented
            if _is_foreign(operand) and not (method == "at" and operand is None):
                function = None
    if function and method == "__call__" and not kwargs:
        return function(*inputs)

    name = (
        "scipy.special." if is_special_ufunc(ufunc) else "numpy." * hasattr(np, ufunc.__name__)
    ) + ufunc.__name__
    name += "" if method == "__call__" else f".{method}"
    dtype = kwargs.get("dtype")
    if function and (dtype is None or is_supported(np.dtype(dtype))):
        # What few programs use is loaded when one does.
        from dualarray.interop.numpy.ufuncs import methods

        result = methods.METHODS[method](methods.Operation(name, ufunc, function), *inputs, **kwargs)
        if result is not NotImplemented:
            return result
    elif (
        ufunc.types == ["O" * ufunc.nin + "->" + "O" * ufunc.nout] and method != "at" and "out" not in kwargs
    ):
        # It is a Python function of scalars, which ``numpy.frompyfunc`` has made a ufunc.
        options = {key: np.asarray(x) if key == "where" else x for key, x in kwargs.items()}
        operands = [
            np.asarray(x) if method == "reduceat" and i else as_objects(x) for i, x in enumerate(inputs)
        ]
        return from_numpy(getattr(ufunc, method)(*operands, **options))
    return through_numpy(name, getattr(ufunc, method), inputs, kwargs, ufunc in (np.equal, np.not_equal))
