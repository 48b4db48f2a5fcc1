"""Functions that give the same elements in another arrangement, as views where NumPy's do."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import linear_algebra, manipulation
from dualarray.api.arguments import as_axes, as_axis, as_integers
from dualarray.array.dualarray import DualArray
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import along, on_host, with_rank

implements("matrix_transpose")(linear_algebra.matrix_transpose)
implements("unstack")(manipulation.unstack)
implements("expand_dims")(lambda a, axis: manipulation.expand_dims(a, axis))
implements("moveaxis")(lambda a, source, destination: manipulation.moveaxis(a, source, destination))
implements("broadcast_to")(lambda array, shape, subok=False: manipulation.broadcast_to(array, shape))
implements("broadcast_arrays")(lambda *args, subok=False: manipulation.broadcast_arrays(*args))
implements("flip")(lambda m, axis=None: manipulation.flip(m, axis=axis))
implements("flipud")(lambda m: manipulation.flip(m, axis=0))
implements("fliplr")(lambda m: manipulation.flip(m, axis=1))

# Reshaping


def _is_fortran(name: str, a: DualArray, order: str | None) -> bool:
    letter = (order or "C").upper()
    if letter not in ("C", "F", "A"):
        raise ValueError(f"{name}: order must be 'C', 'F' or 'A', received {order!r}")
    return letter == "F" or (
        letter == "A" and not a._whole().is_contiguous() and a.T._whole().is_contiguous()
    )


@implements("reshape")
def _reshape(
    a: DualArray, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None
) -> DualArray:
    shape = newshape if shape is None else shape
    if order != "C" and _is_fortran("reshape", a, order):
        return manipulation.reshape(a.T, as_integers("reshape", "shape", shape)[::-1], copy=copy).T
    return manipulation.reshape(a, shape, copy=copy)


@implements("ravel")
def _ravel(a: DualArray, order: str = "C") -> DualArray:
    """Unlike `reshape`, it gives a view only of contiguous elements."""
    if order in ("K", "k"):
        strides = a._whole().layout()[1]
        if all(stride or extent == 1 for stride, extent in zip(strides, a.shape)):
            a = manipulation.permute_dims(a, tuple(sorted(range(a.ndim), key=lambda i: -abs(strides[i]))))
    elif order != "C" and _is_fortran("ravel", a, order):
        a = a.T
    return manipulation.reshape(a, (a.size,), copy=None if a._whole().is_contiguous() else True)


@implements("squeeze")
def _squeeze(a: DualArray, axis: Any = None) -> DualArray:
    return manipulation.squeeze(
        a, tuple(i for i, n in enumerate(a.shape) if n == 1) if axis is None else axis
    )


def with_depth(a: DualArray) -> DualArray:
    """As ``numpy.atleast_3d``."""
    return a if a.ndim > 2 else with_rank(a, 2)[..., None]


def _at_least(name: str, widen: Callable[[DualArray], DualArray]) -> None:
    @implements(name)
    def call(*arys: Any) -> Any:
        results = tuple(widen(operand(name, x)) for x in arys)
        return results[0] if len(results) == 1 else results


_at_least("atleast_1d", lambda a: with_rank(a, 1))
_at_least("atleast_2d", lambda a: with_rank(a, 2))
_at_least("atleast_3d", with_depth)

# Moving axes


@implements("transpose")
def _transpose(a: DualArray, axes: Any = None) -> DualArray:
    return a.T if axes is None else manipulation.permute_dims(a, axes)


@implements("swapaxes")
def _swapaxes(a: DualArray, axis1: int, axis2: int) -> DualArray:
    first, second = (as_axis("swapaxes", axis, a.ndim) for axis in (axis1, axis2))
    return manipulation.permute_dims(
        a, tuple({first: second, second: first}.get(i, i) for i in range(a.ndim))
    )


@implements("rollaxis")
def _rollaxis(a: DualArray, axis: int, start: int = 0) -> DualArray:
    axis = as_axis("rollaxis", axis, a.ndim)
    start = a.ndim if start == a.ndim else as_axis("rollaxis", start, a.ndim)
    return manipulation.moveaxis(a, axis, start - (axis < start))


@implements("rot90")
def _rot90(m: DualArray, k: int = 1, axes: Any = (0, 1)) -> DualArray:
    plane = as_axes("rot90", axes, m.ndim)
    if len(plane) != 2:
        raise ValueError(f"rot90: needs two axes, received {axes}")
    flipped = manipulation.flip(m, axis=((), plane[1:], plane, plane[:1])[k % 4])
    return _swapaxes(flipped, *plane) if k % 2 else flipped


# Splitting


def _pieces(name: str, ary: DualArray, sections: Any, axis: int, equal: bool = True) -> list[DualArray]:
    axis, sections = as_axis(name, axis, ary.ndim), on_host(name, sections)
    if np.ndim(sections):
        edges = [0, *as_integers(name, "the indices", list(sections)), None]
    else:
        count = int(sections)
        if count <= 0:
            raise ValueError(f"{name}: the number of sections must be positive, received {sections}")
        length, longer = divmod(ary.shape[axis], count)
        if equal and longer:
            raise ValueError(
                f"{name}: axis {axis} of shape {ary.shape} does not divide into {count} equal parts; "
                "array_split allows unequal ones"
            )
        edges = [part * length + min(part, longer) for part in range(count + 1)]
    return [along(ary, axis, start, stop) for start, stop in itertools.pairwise(edges)]


@implements("split")
def _split(ary: DualArray, indices_or_sections: Any, axis: int = 0) -> list[DualArray]:
    return _pieces("split", ary, indices_or_sections, axis)


@implements("array_split")
def _array_split(ary: DualArray, indices_or_sections: Any, axis: int = 0) -> list[DualArray]:
    return _pieces("array_split", ary, indices_or_sections, axis, equal=False)


def _split_along(name: str, axis: int, least_rank: int) -> None:
    @implements(name)
    def call(ary: DualArray, indices_or_sections: Any) -> list[DualArray]:
        if ary.ndim < least_rank:
            raise ValueError(
                f"{name}: needs at least {least_rank} axes, received shape {ary.shape}; use split"
            )
        return _pieces(name, ary, indices_or_sections, min(axis, ary.ndim - 1))


_split_along("vsplit", 0, 2)
_split_along("hsplit", 1, 1)
_split_along("dsplit", 2, 3)
