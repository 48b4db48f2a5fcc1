"""NumPy's functions, with NumPy's signatures, in terms of the standard's."""

import contextlib
import importlib
import inspect
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dualarray.api import (
    creation,
    data_types,
    elementwise,
    indexing,
    linear_algebra,
    manipulation,
    searching,
    sets,
    sorting,
    statistical,
    utility,
)
from dualarray.api.arguments import as_array, as_axis, as_integers
from dualarray.array.dualarray import DualArray
from dualarray.numpy.fallback import through_numpy
from dualarray.numpy.ufuncs import store

F = TypeVar("F", bound=Callable[..., Any])


class _Entry(NamedTuple):
    """An implementation, which may return NotImplemented, and the arguments of NumPy's that it has."""

    function: Callable[..., Any]
    positional: float
    keywords: frozenset[str]


_TABLE: dict[Callable[..., Any], _Entry] = {}

#: Functions whose results are constant between jumps, so that they can be given the primal values.
_CONSTANT = frozenset(
    getattr(np, name)
    for name in "allclose argmax argmin argpartition argsort argwhere array_equal array_equiv array2string "  # noqa: SIM905
    "count_nonzero digitize flatnonzero isclose iscomplex isin isneginf isposinf isreal lexsort nanargmax "
    "nanargmin searchsorted".split()
)


def implements(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        code = function.__code__
        keywords = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
        positional = np.inf if code.co_flags & inspect.CO_VARARGS else code.co_argcount
        for name in names:
            with contextlib.suppress(AttributeError):  # not every version of NumPy has every name
                _TABLE[operator.attrgetter(name)(np)] = _Entry(function, positional, frozenset(keywords))
        return function

    return register


def _in_extensions(function: Callable[..., Any]) -> _Entry | None:
    """Importing these modules registers their functions. It waits for a miss, to keep the first import quick."""
    for module in ("fft", "linalg"):
        importlib.import_module(f"dualarray.numpy.{module}")
    return _TABLE.get(function)


def call_function(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    entry, name = (
        _TABLE.get(function) or _in_extensions(function),
        f"{function.__module__}.{function.__name__}",
    )
    options = {key: value for key, value in kwargs.items() if key != "out"} if "out" in kwargs else kwargs
    if entry and len(args) <= entry.positional and options.keys() <= entry.keywords:
        result = entry.function(*args, **options)
        if result is not NotImplemented:
            return (
                result
                if kwargs.get("out") is None
                else store(name, result, kwargs["out"], function is np.clip)
            )
    return through_numpy(name, function, args, kwargs, function in _CONSTANT)


# The same in NumPy and in the standard

for _module, _names in (
    (creation, "meshgrid"),
    (data_types, "astype result_type"),
    (linear_algebra, "matrix_transpose"),
    (manipulation, "broadcast_arrays broadcast_to expand_dims moveaxis tile unstack"),
    (searching, "nonzero"),
    (sets, "unique_all unique_counts unique_inverse unique_values"),
    (statistical, "cumulative_prod cumulative_sum"),
):
    for _name in _names.split():
        implements(_name)(getattr(_module, _name))

# Attributes

implements("shape")(lambda a: a.shape)
implements("real")(lambda val: val.real)
implements("imag")(lambda val: val.imag)
implements("ndim")(lambda a: a.ndim)
implements("size")(lambda a, axis=None: a.size if axis is None else a.shape[axis])
implements("can_cast")(lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting))
implements("iscomplexobj")(lambda x: x.dtype.kind == "c")
implements("isrealobj")(lambda x: x.dtype.kind != "c")

# Reductions

implements("max", "amax")(
    lambda a, axis=None, *, keepdims=False: statistical.max(a, axis=axis, keepdims=keepdims)
)
implements("min", "amin")(
    lambda a, axis=None, *, keepdims=False: statistical.min(a, axis=axis, keepdims=keepdims)
)
implements("all")(lambda a, axis=None, *, keepdims=False: utility.all(a, axis=axis, keepdims=keepdims))
implements("any")(lambda a, axis=None, *, keepdims=False: utility.any(a, axis=axis, keepdims=keepdims))


@implements("sum")
def _sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> DualArray:
    return statistical.sum(a, axis=axis, dtype=dtype, keepdims=keepdims)


@implements("prod")
def _prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> DualArray:
    return statistical.prod(a, axis=axis, dtype=dtype, keepdims=keepdims)


@implements("nansum")
def _nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> DualArray:
    return _sum(searching.where(elementwise.isnan(a), False, a), axis, dtype, keepdims=keepdims)


@implements("mean")
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> DualArray:
    mean = statistical.mean(creation.asarray(a, dtype=dtype), axis=axis, keepdims=keepdims)
    return mean if dtype is None else mean.astype(dtype)


@implements("var")
def _var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> DualArray:
    return statistical.var(a, axis=axis, correction=ddof, keepdims=keepdims)


@implements("std")
def _std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> DualArray:
    return statistical.std(a, axis=axis, correction=ddof, keepdims=keepdims)


# Running sums and products


def _flat_unless(name: str, a: Any, axis: int | None) -> DualArray:
    """NumPy flattens an array where no axis is given, and treats a scalar as a vector."""
    array = as_array(name, a)
    return array.reshape(-1) if axis is None or not array.ndim else array


@implements("cumsum")
def _cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> DualArray:
    return statistical.cumulative_sum(_flat_unless("cumsum", a, axis), axis=axis, dtype=dtype)


@implements("cumprod")
def _cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> DualArray:
    return statistical.cumulative_prod(_flat_unless("cumprod", a, axis), axis=axis, dtype=dtype)


# Sorting, searching and sets


def _is_stable(kind: Any, stable: bool | None) -> bool | None:
    """None for what NumPy should handle itself: a heapsort, whose ties are its own, or an error."""
    if kind is None:
        return bool(stable)
    return {"stable": True, "mergesort": True, "quicksort": False}.get(kind) if stable is None else None


@implements("sort")
def _sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: bool | None = None) -> Any:
    stable = _is_stable("quicksort" if kind == "heapsort" else kind, stable)
    if stable is None:
        return NotImplemented
    return sorting.sort(a.reshape(-1) if axis is None else a, axis=axis or 0, stable=stable)


@implements("argsort")
def _argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: bool | None = None) -> Any:
    stable = _is_stable(kind, stable)
    if stable is None:
        return NotImplemented
    return sorting.argsort(_flat_unless("argsort", a, axis), axis=axis or 0, stable=stable)


implements("argmax")(
    lambda a, axis=None, *, keepdims=False: searching.argmax(a, axis=axis, keepdims=keepdims)
)
implements("argmin")(
    lambda a, axis=None, *, keepdims=False: searching.argmin(a, axis=axis, keepdims=keepdims)
)


@implements("count_nonzero")
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> DualArray:
    return searching.count_nonzero(a, axis=axis, keepdims=keepdims)


@implements("searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> DualArray:
    """Unlike the standard's, NumPy's does not round a Python float to the array's precision."""
    queries = np.asarray(v) if isinstance(v, (float, complex)) else v
    return searching.searchsorted(a, queries, side=side, sorter=sorter)


@implements("isin")
def _isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> DualArray:
    return sets.isin(element, test_elements, invert=invert)


@implements("unique")
def _unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    if axis is not None:
        return NotImplemented
    runs = sets.Runs("unique", ar, equal_nan)
    wanted = zip(
        (return_index, return_inverse, return_counts), (runs.indices, runs.inverse_indices, runs.counts)
    )
    extras = [extra() for flag, extra in wanted if flag]
    return (runs.values(), *extras) if extras else runs.values()


# Elementwise


@implements("where")
def _where(condition: Any, /, *choices: Any) -> Any:
    return searching.where(condition, *choices) if choices else searching.nonzero(condition)


@implements("clip")
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> DualArray:
    """Unlike the standard's, NumPy's promotes."""
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    result = as_array("clip", a).copy() if low is None and high is None else a
    for side, bound, limit in (("min", low, elementwise.maximum), ("max", high, elementwise.minimum)):
        if type(bound) is int and isinstance(result, DualArray) and result.dtype.kind in "iu":
            result = elementwise.clip(result, **{side: bound})  # which allows one beyond the dtype's range
        elif bound is not None:
            result = limit(result, bound)
    return result


@implements("round", "around")
def _round(a: Any, decimals: int = 0) -> Any:
    if not decimals:
        return elementwise.round(a)
    if a.dtype.kind != "f":
        return NotImplemented
    unit = 10.0 ** abs(decimals)
    return elementwise.round(a * unit) / unit if decimals > 0 else elementwise.round(a / unit) * unit


# Creation


@implements("full_like")
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> DualArray:
    if shape is None:
        return creation.full_like(a, fill_value, dtype=dtype)
    return creation.full(shape, fill_value, dtype=a.dtype if dtype is None else dtype, device=a.device)


implements("copy")(lambda a: creation.asarray(a, copy=True))
implements("zeros_like")(lambda a, dtype=None, *, shape=None: _full_like(a, 0, dtype, shape=shape))
implements("ones_like")(lambda a, dtype=None, *, shape=None: _full_like(a, 1, dtype, shape=shape))
implements("empty_like")(
    lambda prototype, dtype=None, *, shape=None: _full_like(prototype, 0, dtype, shape=shape)
)
implements("tril")(lambda m, k=0: creation.tril(m, k=k))
implements("triu")(lambda m, k=0: creation.triu(m, k=k))


@implements("linspace")
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None) -> DualArray:
    return creation.linspace(start, stop, num, endpoint=endpoint, dtype=dtype)


# Shapes and indices

implements("concatenate")(lambda arrays, axis=0: manipulation.concat(arrays, axis=axis))
implements("stack")(lambda arrays, axis=0: manipulation.stack(arrays, axis=axis))
implements("flip")(lambda m, axis=None: manipulation.flip(m, axis=axis))
implements("roll")(lambda a, shift, axis=None: manipulation.roll(a, shift, axis=axis))
implements("repeat")(
    lambda a, repeats, axis=None: manipulation.repeat(_flat_unless("repeat", a, axis), repeats, axis=axis)
)
implements("take")(lambda a, indices, axis=None: indexing.take(a, indices, axis=axis))
implements("transpose")(lambda a, axes=None: manipulation.permute_dims(a, axes) if axes is not None else a.T)


@implements("reshape")
def _reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    if order == "F":
        return manipulation.reshape(a.T, as_integers("reshape", "shape", shape)[::-1], copy=copy).T
    return manipulation.reshape(a, shape, copy=copy) if order == "C" else NotImplemented


@implements("ravel")
def _ravel(a: Any, order: str = "C") -> Any:
    """Unlike `reshape`, it gives a view only of contiguous elements."""
    contiguous = (a.T if order == "F" else a)._whole().is_contiguous()
    return _reshape(a, -1, order, copy=None if contiguous else True)


@implements("squeeze")
def _squeeze(a: Any, axis: Any = None) -> DualArray:
    return manipulation.squeeze(
        a, tuple(i for i, n in enumerate(a.shape) if n == 1) if axis is None else axis
    )


@implements("swapaxes")
def _swapaxes(a: Any, axis1: int, axis2: int) -> DualArray:
    first, second = (as_axis("swapaxes", axis, a.ndim) for axis in (axis1, axis2))
    return manipulation.permute_dims(
        a, tuple({first: second, second: first}.get(i, i) for i in range(a.ndim))
    )


@implements("take_along_axis")
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> DualArray:
    if axis is None:
        return indexing.take(arr, indices)
    return indexing.take_along_axis(arr, indices, axis=axis)


def _with_rank(name: str, x: Any, rank: int) -> DualArray:
    array = as_array(name, x)
    return array if array.ndim >= rank else array.reshape((1,) * (rank - array.ndim) + array.shape)


implements("atleast_1d")(lambda x: _with_rank("atleast_1d", x, 1))
implements("atleast_2d")(lambda x: _with_rank("atleast_2d", x, 2))
implements("vstack")(lambda tup: manipulation.concat([_with_rank("vstack", x, 2) for x in tup]))


@implements("hstack")
def _hstack(tup: Any) -> DualArray:
    arrays = [_with_rank("hstack", x, 1) for x in tup]
    return manipulation.concat(arrays, axis=int(arrays[0].ndim > 1))


@implements("diff")
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> DualArray:
    return utility.diff(a, n=n, axis=axis, prepend=prepend, append=append) if n else as_array("diff", a)


# Products

implements("tensordot")(lambda a, b, axes=2: linear_algebra.tensordot(a, b, axes=axes))
implements("outer")(lambda a, b: elementwise.multiply(np.ravel(a)[:, None], np.ravel(b)))


@implements("dot")
def _dot(a: Any, b: Any) -> DualArray:
    if not np.ndim(a) or not np.ndim(b):
        return elementwise.multiply(a, b)
    if np.ndim(b) <= 2:
        return linear_algebra.matmul(a, b)
    return linear_algebra.tensordot(a, b, axes=((-1,), (-2,)))
