"""NumPy's creation functions. What is not numeric is left to NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import creation
from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.operands import holds_arrays
from dualarray.ir.dtypes import CANONICAL
from dualarray.numpy.namespace.calls import adopted, adopting, carries_anything, is_numeric
from dualarray.numpy.namespace.table import named_after, originals, replace, replaces


def _is_held(dtype: Any) -> bool:
    return dtype is None or np.dtype(dtype) in CANONICAL


def _is_ours(obj: Any) -> bool:
    return isinstance(obj, DualArray) or holds_arrays(obj) or is_cupy_array(obj)


def _ordered(x: DualArray, order: str | None) -> DualArray:
    """A new array in the memory order asked for, which decides what `ravel` and `reshape` can view."""
    return x.T.copy().T if order in ("F", "f") and x.ndim > 1 else x


def _array(
    obj: Any, dtype: Any, copy: bool | None, order: str | None, subok: bool, ndmin: int, device: Any = None
) -> Any:
    if _is_ours(obj) and _is_held(dtype):
        result = creation.asarray(obj, dtype=dtype, device=device, copy=copy)
    else:
        plain = np.array(obj, dtype, copy=False if copy is False else None, subok=subok)
        if not is_numeric(plain):
            return np.array(plain, copy=copy, order=order, subok=subok, ndmin=ndmin)  # type: ignore[call-overload]
        result = creation.asarray(plain, device=device, copy=copy)
    if order in ("F", "f") and copy is not False and not (result is obj and obj.T._whole().is_contiguous()):
        result = _ordered(result, order)
    elif order in ("C", "c") and result is obj and not obj._whole().is_contiguous():
        result = result.copy()
    return result if result.ndim >= ndmin else result.reshape((1,) * (ndmin - result.ndim) + result.shape)


@replaces("array")
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Any:
    return _array(object, dtype, copy, order, subok, ndmin)


def _converter(name: str, subok: bool) -> None:
    @replaces(name)
    def convert(
        a: Any,
        dtype: Any = None,
        order: str | None = None,
        *,
        device: Any = None,
        copy: bool | None = None,
        like: Any = None,
    ) -> Any:
        return _array(a, dtype, copy, order, subok, 0, device)


_converter("asarray", False)
_converter("asanyarray", True)
replaces("ascontiguousarray")(lambda a, dtype=None, *, like=None: _array(a, dtype, None, "C", False, 1))
replaces("asfortranarray")(lambda a, dtype=None, *, like=None: _array(a, dtype, None, "F", False, 1))


@replaces("asarray_chkfinite")
def asarray_chkfinite(a: Any, dtype: Any = None, order: str | None = None) -> Any:
    result = _array(a, dtype, None, order, False, 0)
    if result.dtype.kind in "fc" and not np.isfinite(result).all():
        raise ValueError("asarray_chkfinite: the array must not contain infs or NaNs; see nan_to_num")
    return result


def _filling(original: Any, ours: Callable[..., DualArray]) -> None:
    def fill(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None) -> Any:
        if not _is_held(dtype):
            return original(shape, dtype, order)
        return _ordered(ours(shape, dtype=dtype, device=device), order)

    replace(original, named_after(original, fill))


for _name in ("empty", "ones", "zeros"):
    _filling(getattr(np, _name), getattr(creation, _name))


@replaces("full")
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    if not _is_held(dtype) or (
        dtype is None and not _is_ours(fill_value) and not is_numeric(np.asarray(fill_value))
    ):
        return np.full(shape, fill_value, dtype, order)
    return _ordered(creation.full(shape, fill_value, dtype=dtype, device=device), order)


@replaces("fromiter")
def fromiter(iter: Any, dtype: Any, count: int = -1, *, like: Any = None) -> Any:
    items = list(iter) if count < 0 else [item for _, item in zip(range(count), iter)]
    if not carries_anything(items) or len(items) < count:
        return adopted(np.fromiter(items, dtype, count))
    return as_array("fromiter", items).astype(np.dtype(dtype).base)


@replaces("fromfunction")
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any) -> Any:
    return function(*adopted(list(np.indices(shape, dtype))), **kwargs)


for _original in originals(
    "arange bartlett blackman diag_indices eye fft.fftfreq fft.rfftfreq fromfile fromstring genfromtxt hamming "
    "hanning identity indices kaiser load loadtxt mask_indices tri tril_indices triu_indices"
):
    replace(_original, adopting(_original))
