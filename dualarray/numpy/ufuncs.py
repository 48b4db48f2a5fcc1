"""NumPy's ufuncs and their methods."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import linear_algebra, statistical, utility
from dualarray.api.arguments import as_array
from dualarray.api.searching import where
from dualarray.array.assignment import assign, overwrite
from dualarray.array.conversions import require_constant
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.foreign import is_cupy_array, supported_dtype
from dualarray.array.operands import NUMBERS, call, to_value
from dualarray.core.values import buffer_of, host_array, primal_data
from dualarray.numpy.fallback import through_numpy
from dualarray.numpy.scipy import public_name, ufunc_call
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.primitive import TABLE


def _primitive(op: Elementwise, *inputs: Any) -> DualArray:
    return wrap(call(op, *inputs))


_CALLS: dict[np.ufunc, Callable[..., DualArray]] = {
    **{
        getattr(np, name): functools.partial(_primitive, op)
        for name, op in TABLE.items()
        if isinstance(op, Elementwise) and isinstance(getattr(np, name, None), np.ufunc)
    },
    np.fabs: lambda x: abs(x * 1.0),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.matmul: linear_algebra.matmul,
    np.vecdot: linear_algebra.vecdot,
}

_REDUCTIONS: dict[np.ufunc, Callable[..., DualArray]] = {
    np.add: statistical.sum,
    np.multiply: statistical.prod,
    np.maximum: statistical.max,
    np.minimum: statistical.min,
    np.logical_and: utility.all,
    np.logical_or: utility.any,
}

_SCANS: dict[np.ufunc, Callable[..., DualArray]] = {
    np.add: statistical.cumulative_sum,
    np.multiply: statistical.cumulative_prod,
}

_KNOWN = (DualArray, np.ndarray, np.generic, list, tuple, *NUMBERS)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for operand in inputs:
        if (
            not isinstance(operand, _KNOWN)
            and hasattr(operand, "__array_ufunc__")
            and not is_cupy_array(operand)
        ):
            return NotImplemented
    function = _CALLS.get(ufunc) or ufunc_call(ufunc)
    if function and method == "__call__" and not kwargs:
        return function(*inputs)

    name = public_name(ufunc) + ("" if method == "__call__" else f".{method}")
    options = {key: value for key, value in kwargs.items() if key != "out" and value is not None}
    (out,) = kwargs.get("out", (None,))[:1]
    result = None
    if function and method == "__call__" and options.keys() <= {"dtype", "where"}:
        result = _call(name, function, inputs, out, **options)
    elif function and method == "outer" and not options:
        left, right = (as_array(name, operand) for operand in inputs)
        result = function(left.reshape(left.shape + (1,) * right.ndim), right)
    elif ufunc in _REDUCTIONS and method == "reduce" and options.keys() <= {"axis", "keepdims"}:
        result = _REDUCTIONS[ufunc](
            inputs[0], axis=kwargs.get("axis", 0), keepdims=kwargs.get("keepdims", False)
        )
    elif ufunc in _SCANS and method == "accumulate" and options.keys() <= {"axis", "dtype"}:
        if np.ndim(inputs[0]):
            dtype = options.get("dtype", getattr(out, "dtype", None))
            result = _SCANS[ufunc](inputs[0], axis=kwargs.get("axis", 0), dtype=dtype)
    elif ufunc in (np.add, np.subtract) and method == "at" and isinstance(inputs[0], DualArray):
        target, key, terms = inputs
        terms = wrap(to_value(name, terms, target.device))
        # Into integers, NumPy rounds each sum of floats, which no rounding of the terms could match.
        if np.can_cast(terms.dtype, target.dtype, "same_kind") or {terms.dtype.kind, target.dtype.kind} == {
            "i",
            "u",
        }:
            terms = terms if ufunc is np.add else -terms.astype(target.dtype, copy=False)
            return assign(target, key, terms, add=True)
    if result is None:
        return through_numpy(name, getattr(ufunc, method), inputs, kwargs)
    return result if out is None else store(name, result, out, method == "__call__" and not ufunc.signature)


def _call(name: str, function: Callable[..., DualArray], inputs: Any, out: Any, **options: Any) -> DualArray:
    if "dtype" in options:
        dtype = supported_dtype(name, options["dtype"])
        for x in inputs if dtype.kind != "b" else ():
            if hasattr(x, "dtype") and not np.can_cast(x.dtype, dtype, "same_kind"):
                raise TypeError(f"{name}: cannot compute in {dtype} on {x.dtype}; convert with astype first")
        inputs = inputs if dtype.kind == "b" else [wrap(to_value(name, x, None, dtype)) for x in inputs]
    if options.get("where", True) is True:
        return function(*inputs)
    with np.errstate(all="ignore"):  # NumPy does not compute the elements that are left out
        result = function(*inputs)
    return where(options["where"], result, False if out is None else out)


def store(name: str, result: DualArray, out: Any, broadcasts: bool = False) -> Any:
    """Put a result into an ``out=`` argument, and return that. Only an elementwise result `broadcasts`."""
    value = result._read()
    if not broadcasts and value.shape != out.shape:
        raise ValueError(
            f"{name}: out must have the result's shape, {value.shape}, received shape {out.shape}"
        )
    if isinstance(out, DualArray):
        overwrite(name, out, value)
        return out
    remedy = "Write y = y + x rather than y += x, or make the target with dualarray's zeros or asarray."
    require_constant(f"{name}: writing into a plain array", value, remedy)
    read = buffer_of if is_cupy_array(out) else host_array
    np.copyto(out, read(primal_data(value), f"{name} with out="))
    return out
