"""NumPy's creation functions. What is not numeric is left to NumPy."""

import contextlib
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from dualarray.api import creation
from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray
from dualarray.array.flat import Flat
from dualarray.array.foreign import Boxed, UnsupportedDataError, is_cupy_array
from dualarray.array.operands import holds_arrays, unboxed
from dualarray.core.errors import DerivativeError, user_line
from dualarray.interop.marshalling import as_objects, exported, from_numpy, holds_active, is_numeric
from dualarray.interop.matrix import Matrix, as_matrix
from dualarray.interop.ndarray_subclasses import view_as
from dualarray.interop.numpy.functions.support import on_host
from dualarray.interop.numpy.namespace.dispatchers import adopting
from dualarray.interop.registry import named_after, originals, replace, replaces
from dualarray.ir.dtypes import CANONICAL


def _is_held(dtype: Any) -> bool:
    return dtype is None or np.dtype(dtype) in CANONICAL


def _is_ours(obj: Any) -> bool:
    return isinstance(obj, DualArray) or holds_arrays(obj) or is_cupy_array(obj)


def _ordered(x: DualArray, order: str) -> DualArray:
    """The memory order decides what `ravel` and `reshape` can view."""
    return x if order == "C" else x.copy(order)


def _refuse(obj: Any) -> NoReturn:
    raise DerivativeError(
        f"array: only an array of numbers can keep the derivative that this {type(obj).__name__} carries, at "
        f"{user_line()}. Keep the numbers apart, as float64, or pass stop_gradient(x)."
    )


def _array(
    obj: Any, dtype: Any, copy: bool | None, order: Any, subok: bool, ndmin: int, device: Any = None
) -> Any:
    if isinstance(obj, Boxed):
        inner = _array(obj._array, dtype, copy, order, False, ndmin, device)
        return inner if not subok else obj if inner is obj._array else view_as(inner, type(obj), obj)
    obj = obj if type(obj) is DualArray else exported(obj) if type(obj) in (list, tuple) else unboxed(obj)
    if isinstance(obj, Flat):
        obj = obj.copy()
    elif type(obj) is not DualArray and isinstance(obj, DualArray):  # a column or a matrix
        if subok and type(obj) is Matrix:
            return as_matrix(_array(obj.A, dtype, copy, order, subok, ndmin, device))
        obj = DualArray._on(obj._storage, obj._chain)
    result = None
    if _is_held(dtype) and _is_ours(obj):
        with contextlib.suppress(UnsupportedDataError):  # a list that also holds strings, say
            result = creation.asarray(obj, dtype=dtype, device=device, copy=copy)
    if result is None:
        if not holds_active(obj):
            obj = on_host("array", obj)
        elif dtype is not None and np.dtype(dtype).kind == "O":
            obj = as_objects(obj)
        else:
            _refuse(obj)
        plain = np.array(obj, dtype, copy=False if copy is False else None, subok=subok)
        if not is_numeric(plain):
            return np.array(plain, copy=copy, order=order, subok=subok, ndmin=ndmin)
        result = creation.asarray(plain, device=device, copy=copy)
    if order in ("C", "F") and not result.flags[order]:
        if copy is False:
            raise ValueError(
                f"asarray: this array must be copied to be in order {order!r}; leave out copy=False"
            )
        result = result.copy(order)
    return result if result.ndim >= ndmin else result.reshape((1,) * (ndmin - result.ndim) + result.shape)


@replaces("array")
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
    like: Any = None,
) -> Any:
    if ndmax and not (holds_active(object) and _is_held(dtype) and np.ndim(array(object)) <= ndmax):
        limit: dict[str, Any] = {"ndmax": ndmax}
        object = np.array(object, dtype, copy=None, subok=subok, **limit)
    return _array(object, dtype, copy, order, subok, ndmin)


def _converter(name: str, subok: bool) -> None:
    @replaces(name)
    def convert(
        a: Any,
        dtype: Any = None,
        order: Any = None,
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
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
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
    if not holds_active(items) or len(items) < count:
        return from_numpy(np.fromiter(items, dtype, count))
    return as_array("fromiter", items).astype(np.dtype(dtype).base)


@replaces("fromfunction")
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any) -> Any:
    return function(*from_numpy(list(np.indices(shape, dtype))), **kwargs)


def _of_a_number(original: Any) -> Callable[..., Any]:
    """Text has no derivative to lose."""
    name = original.__name__
    return named_after(original, lambda x, *args, **kwargs: original(on_host(name, x), *args, **kwargs))


@replaces("kaiser")
def kaiser(M: Any, beta: Any) -> Any:
    if not holds_active(beta) or M < 2:
        return from_numpy(np.kaiser(M, on_host("kaiser", beta)))
    return np.i0(beta * np.sqrt(1 - np.linspace(-1, 1, int(M)) ** 2)) / np.i0(beta)


@replaces("require")
def require(a: Any, dtype: Any = None, requirements: Any = None, *, like: Any = None) -> Any:
    if not _is_ours(a) or not _is_held(dtype):
        return _array(np.require(a, dtype, requirements), None, None, None, True, 0)
    np.require(0, None, requirements)  # its errors
    wanted = {requirement[0].upper() for requirement in requirements or ()}
    order = "F" if "F" in wanted else "C" if "C" in wanted else "A"
    result = _array(a, dtype, None, order, False, 0)
    return result if all(result.flags[flag] for flag in wanted & {"O", "W"}) else result.copy(order)


@replaces("from_dlpack")
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> DualArray:
    return creation.from_dlpack(x, device=device, copy=copy)


@replaces("frombuffer")
def frombuffer(*args: Any, **kwargs: Any) -> Any:
    shared = np.frombuffer(*args, **kwargs)
    return from_numpy(shared[...], (shared,))


for _original in (np.base_repr, np.binary_repr, np.format_float_positional, np.format_float_scientific):
    replace(_original, _of_a_number(_original))

_WITHOUT_ARRAY_ARGUMENTS = (
    "bartlett blackman diag_indices eye fft.fftfreq fft.rfftfreq fromfile fromstring genfromtxt hamming "
    "hanning identity indices load loadtxt mask_indices row_stack tri tril_indices triu_indices"
)
for _original in originals(_WITHOUT_ARRAY_ARGUMENTS.split()):
    replace(_original, adopting(_original))
