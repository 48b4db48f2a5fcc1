"""Views that no view chain can describe: overlapping windows and diagonals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.api import manipulation
from dualarray.api.arguments import as_axes, as_axis, as_integers, as_shape
from dualarray.array.derived import Derived, following
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.storage import Storage
from dualarray.array.view_chain import ViewChain
from dualarray.core import views
from dualarray.core.values import Value
from dualarray.interop.numpy.functions.signatures import implements
from dualarray.interop.numpy.functions.support import pick, positions

#: Up to this many shifted slices are stacked, which fuses.
_MAX_SHIFTS = 4


def windows(x: DualArray, width: int, axis: int) -> DualArray:
    """Every run of `width` neighbours along an axis, along a new last one. This is a copy."""
    lines = manipulation.moveaxis(x, axis, -1)
    *others, length = lines.shape
    few, many = sorted((width, length - width + 1))
    if not few:
        table = manipulation.broadcast_to(lines[..., None, :1], (*others, 0, many))
    elif few <= _MAX_SHIFTS:
        table = manipulation.stack([lines[..., shift : shift + many] for shift in range(few)], axis=-2)
    else:
        # Copies of a line, end to end and cut into rows that are longer by one, each start one element later.
        copies = manipulation.broadcast_to(lines[..., None, :], (*others, few + 1, length))
        joined = manipulation.reshape(copies, (*others, (few + 1) * length), copy=True)
        rows = manipulation.reshape(joined[..., : few * (length + 1)], (*others, few, length + 1), copy=True)
        table = rows[..., :many]
    return wrap(manipulation.moveaxis(table.mT if few == width else table, -2, axis)._read())


@implements("lib.stride_tricks.sliding_window_view")
def _sliding_window_view(
    x: DualArray, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    name = "sliding_window_view"
    if writeable:
        return NotImplemented
    widths = as_shape(name, window_shape)
    axes = (
        range(x.ndim) if axis is None else [as_axis(name, a, x.ndim) for a in as_integers(name, "axis", axis)]
    )
    if len(axes) != len(widths):
        raise ValueError(f"{name}: needs a length for each of the axes {list(axes)}, received {window_shape}")

    def derive(array: DualArray) -> DualArray:
        for width, each in zip(widths, axes):
            if width > array.shape[each]:
                raise ValueError(f"{name}: a window of shape {widths} does not fit into shape {x.shape}")
            array = windows(array, width, each)
        return array

    return following(x, derive)


class _Diagonals(Derived):
    """Diagonals that no view chain describes. A write to them is an assignment to all their places."""

    __slots__ = ("_places",)
    _places: tuple[Any, Any]

    @classmethod
    def of(cls, source: DualArray, derive: Any, places: tuple[Any, Any]) -> DualArray:
        storage = cls(source, derive)
        storage._places = places
        whole = source._on(storage, None)._whole()._replace(writable=source._whole().writable)
        return source._on(storage, whole.then(views.whole(whole.shape)))

    def write(self, chain: ViewChain, part: Value, indices: Sequence[Value] = (), add: bool = False) -> None:
        scratch = Storage(self.value)
        scratch.write(chain, part, indices, add)
        self._source[(..., *self._places)] = wrap(scratch.value)


def diagonals(a: DualArray, offset: int = 0) -> DualArray:
    """A view of the diagonals in the last two axes."""
    rows, columns = a.shape[-2:]
    top, left = max(-offset, 0), max(offset, 0)
    count = max(min(rows - top, columns - left), 0)
    for transposed in (False, True):
        matrix, row, column = (a.mT, left, top) if transposed else (a, top, left)
        if chain := matrix._whole().reshaped((*a.shape[:-2], rows * columns)):
            start, step = row * matrix.shape[-1] + column, matrix.shape[-1] + 1
            return matrix._through(chain)[..., start : start + count * step : step]

    def derive(array: DualArray) -> DualArray:
        places = positions(count) * (columns + 1) + (top * columns + left)
        return pick(manipulation.reshape(array, (*a.shape[:-2], rows * columns)), places, a.ndim - 2)

    return _Diagonals.of(a, derive, (np.arange(count) + top, np.arange(count) + left))


@implements("diagonal")
def _diagonal(a: DualArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> DualArray:
    if a.ndim < 2:
        raise ValueError(f"diagonal: needs at least two axes, received shape {a.shape}; diag makes a matrix")
    if (a.ndim, axis1, axis2) != (2, 0, 1):
        a = manipulation.moveaxis(a, as_axes("diagonal", (axis1, axis2), a.ndim), (-2, -1))
    view = diagonals(a, offset)
    return view._through(view._whole()._replace(writable=False))


@implements("trace", out=5)
def _trace(a: DualArray, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> DualArray:
    return _diagonal(a, offset, axis1, axis2).sum(-1, dtype)
