"""A ufunc's call with options, and its ``outer``. Each method may return NotImplemented, for NumPy to try."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import manipulation
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import device_among, resolved, to_value
from dualarray.core import nans
from dualarray.interop.numpy.ufuncs import reduce_methods, scattering
from dualarray.interop.numpy.ufuncs.folds import Operation
from dualarray.interop.numpy.ufuncs.outputs import store
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype

__all__ = ["METHODS", "Operation"]


def _call(
    op: Operation,
    *inputs: Any,
    out: tuple[Any, ...] | None = None,
    where: Any = True,
    dtype: Any = None,
    signature: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
    subok: bool = True,
    **core: Any,
) -> Any:
    name, ufunc, dtypes = op.name, op.ufunc, None
    if dtype is not None:
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    if signature is not None or casting != "same_kind":
        options = {} if signature is None else {"signature": signature}
        values, dtypes = resolved(name, ufunc, inputs, casting=casting, **options)
        inputs = tuple(map(wrap, values))
    mask = reduce_methods.where_mask(name, where, device_among((*inputs, *(out or ()))))
    # NumPy does not compute the elements that are left out, and so does not warn of them.
    with contextlib.nullcontext() if mask is None else nans.discarded():
        computed = _along_axes(op, inputs, **core) if core else op.function(*inputs)

    results = []
    for place, result in enumerate(computed if ufunc.nout > 1 else (computed,)):
        if dtypes:
            result = wrap(astype(result._read(), dtypes[place]))
        if out and out[place] is not None:
            chosen = True if mask is None else wrap(mask)
            result = store(name, result, out[place], not ufunc.signature, casting, chosen)
        elif mask is not None:
            result = wrap(ew.where(mask, result._read(), 0))
        results.append(result)
    return tuple(results) if ufunc.nout > 1 else results[0]


def _last(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(range(-len(axes), 0))


def _along_axes(
    op: Operation, inputs: tuple[Any, ...], axes: Any = None, axis: Any = None, keepdims: bool = False
) -> DualArray:
    """A product of vectors or matrices that lie along other axes than the last."""
    arrays = [wrap(to_value(op.name, x, device_among(inputs))) for x in inputs]
    given = {key: value for key, value in (("axes", axes), ("axis", axis)) if value is not None}
    op.ufunc(
        *map(reduce_methods.sample, arrays), **given, **({"keepdims": True} if keepdims else {})
    )  # its errors
    if axes is None:
        axes = [-1 if axis is None else axis] * 2
    places = [(each,) if np.ndim(each) == 0 else tuple(each) for each in axes]
    result = op.function(*[manipulation.moveaxis(x, own, _last(own)) for x, own in zip(arrays, places)])
    if keepdims:
        return manipulation.expand_dims(
            result, places[2] if len(places) > 2 else -1 if axis is None else axis
        )
    return manipulation.moveaxis(result, _last(places[2]), places[2]) if places[2:] and places[2] else result


def _outer(op: Operation, x1: Any, x2: Any, **options: Any) -> Any:
    if op.ufunc.signature:
        return NotImplemented
    left, right = (wrap(to_value(op.name, x, device_among((x1, x2)))) for x in (x1, x2))
    return _call(op, left.reshape(left.shape + (1,) * right.ndim), right, **options)


METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _call,
    "accumulate": reduce_methods.accumulate,
    "at": scattering.at,
    "outer": _outer,
    "reduce": reduce_methods.reduce,
    "reduceat": reduce_methods.reduceat,
}
