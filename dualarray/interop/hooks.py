"""Connects the lower layers to interoperation, most of which is imported on first use."""

import sys
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import plain_classes
from dualarray.array.hooks import hooks
from dualarray.array.operands import unboxed
from dualarray.interop import matplotlib, matrix, ndarray_subclasses, pandas, tensors, xarray
from dualarray.interop.numpy.functions.dispatch import call_function
from dualarray.interop.numpy.ufuncs.ufunc_dispatch import call_ufunc
from dualarray.pyinternals import scipy_sparse
from dualarray.transforms import adoption


def _adoption(packages: tuple[str, ...]) -> adoption.Context:
    from dualarray.interop.adoption.context import Adoption

    adoption.hooks.context = Adoption
    return Adoption(packages)


def _is_array_like(x: Any) -> bool:
    """Whether an ndarray's operator would convert it by its ``__array__``, rather than yield to it."""
    has_say = hasattr(x, "__array_ufunc__") or getattr(x, "__array_priority__", 0) > 0
    return hasattr(type(x), "__array__") and not has_say


def _operate(name: str, *operands: Any, **options: Any) -> Any:
    if np.matrix in map(type, operands):
        return matrix.operate(name, *operands, **options)
    if any(isinstance(x, np.ndarray) for x in operands):
        if ndarray_subclasses.is_involved(operands):
            return ndarray_subclasses.operate(name, *operands, **options)
        return call_ufunc(getattr(np, name), "__call__", operands, options)
    is_sparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    if is_sparse and not options and any(map(is_sparse, operands)):
        from dualarray.interop.scipy.sparse.matrix import operate

        return operate(name, *operands)
    if any(map(pandas.is_vector, operands)):
        return pandas.call_labelled(getattr(np, name), "__call__", operands, options)
    if any(map(tensors.is_tensor, operands)):
        return getattr(np, name)(
            *[tensors.as_ndarray(x) if tensors.is_tensor(x) else x for x in operands], **options
        )
    if any(map(_is_array_like, operands)):
        return getattr(np, name)(*map(unboxed, operands), **options)
    return NotImplemented


def _imitate(array: Any, kind: type, model: Any = None) -> Any:
    if kind in matrix.KINDS:
        return matrix.as_matrix(array)
    if issubclass(kind, np.ndarray) and kind not in plain_classes:
        return (
            ndarray_subclasses.view_as(array, kind)
            if model is None
            else ndarray_subclasses.as_shell(model, array)
        )
    return pandas.labelled(array, pandas.labels_of(model))


hooks.ufunc, hooks.function, hooks.operate = call_ufunc, call_function, _operate
hooks.is_foreign_vector = lambda obj: pandas.is_vector(obj) or tensors.is_tensor(obj)
hooks.unwrap = lambda obj: tensors.as_ndarray(obj) if tensors.is_tensor(obj) else xarray.unlabelled(obj)
hooks.imitate, hooks.container_of = _imitate, xarray.container_of
hooks.is_probing, hooks.is_plotting = scipy_sparse.is_probing, matplotlib.is_plotting
adoption.hooks.context = _adoption
DualArray.__array_namespace__ = xarray.HiddenFromXarray(DualArray.__array_namespace__)  # type: ignore[method-assign, assignment]
