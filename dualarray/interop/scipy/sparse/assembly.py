"""Matrices that are filled entry by entry.

Such a matrix is SciPy's own until a derivative is written into it. It then changes its class, so that no method
of SciPy's is left to work on the entries without their derivatives.
"""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from dualarray.api.arguments import as_array
from dualarray.interop.marshalling import any_active
from dualarray.interop.scipy.sparse.matrix import SparseMatrix, as_matrix, is_matrix
from dualarray.interop.scipy.sparse.patterns import Pattern

#: A selection up to this size is looked up entry by entry, so that it costs nothing like the whole matrix.
_MAX_LOOKED_UP = 4096


def _places(key: Any, shape: tuple[int, int]) -> tuple[Any, Any]:
    """The rows and the columns that a key selects, as arrays that broadcast."""
    keys = key if type(key) is tuple else (key, slice(None))
    rows, columns = (
        np.arange(*each.indices(n)) if type(each) is slice else _indices(np.asarray(each), n)
        for each, n in zip(keys, shape, strict=True)
    )
    is_mesh = slice in map(type, keys) and rows.ndim == columns.ndim == 1
    return rows[:, None] if is_mesh else rows, columns


def _indices(key: Any, count: int) -> Any:
    if key.dtype == bool:
        return np.arange(count)[key]
    if key.dtype.kind not in "iu" or ((key < -count) | (key >= count)).any():
        raise IndexError(f"index {key} is not an integer within an axis of length {count}")
    return np.asarray(key % count)


class Assembly(SparseMatrix):
    """`_held` has the entries by their places."""

    _held: dict[tuple[int, int], Any]

    def _matrix_of(self, held: dict[tuple[int, int], Any], shape: tuple[int, int]) -> SparseMatrix:
        rows, columns = np.reshape(list(held), (-1, 2)).T
        entries = as_array("sparse", list(held.values())).astype(self.dtype, copy=False)
        return SparseMatrix(Pattern(rows, columns, shape), entries, self._is_array)

    @functools.cached_property
    def _whole(self) -> SparseMatrix:
        return self._matrix_of(self._held, self.shape)

    _pattern = property(lambda self: self._whole._pattern)
    _entries = property(lambda self: self._whole._entries)

    def asformat(self, *unused: Any, **options: Any) -> SparseMatrix:
        return self._whole.asformat()

    tocoo = tocsc = tocsr = todia = asformat

    def copy(self, *unused: Any, **options: Any) -> SparseMatrix:
        twin = object.__new__(Assembly)
        vars(twin).update(vars(self), _held=dict(self._held))
        return twin

    def tolil(self, copy: bool = False) -> SparseMatrix:
        return self.copy() if copy else self

    def __getitem__(self, key: Any) -> Any:
        rows, columns = _places(key, self.shape)
        if not rows.ndim and not columns.ndim:
            return self._held.get((int(rows), int(columns)), self.dtype.type(0))
        if rows.ndim < 2 or rows.size * columns.size > _MAX_LOOKED_UP:
            return self._whole[key]
        rows, columns = np.broadcast_arrays(rows, columns)
        found = {at: self._held.get((rows.item(at), columns.item(at))) for at in np.ndindex(rows.shape)}
        return self._matrix_of({at: x for at, x in found.items() if x is not None}, rows.shape)

    def __setitem__(self, key: Any, value: Any) -> None:
        rows, columns = np.broadcast_arrays(*_places(key, self.shape))
        value = value.toarray() if is_matrix(value) else value
        values = (
            as_array("sparse", value).astype(self.dtype)
            if any_active([value])
            else np.array(value, self.dtype)
        )
        values = (
            values.reshape(rows.shape) if values.size == rows.size else np.broadcast_to(values, rows.shape)
        )
        vars(self).pop("_whole", None)
        for at in np.ndindex(rows.shape):
            place, entry = (rows.item(at), columns.item(at)), values[at]
            if type(values) is np.ndarray and entry == 0:
                self._held.pop(place, None)
            else:
                self._held[place] = entry

    def __iadd__(self, other: Any) -> "Assembly":
        if not is_matrix(other):
            self[:, :] = self + other
            return self
        other = as_matrix(other)
        if other.shape != self.shape:
            raise ValueError(f"add: a sparse matrix of shape {self.shape} cannot take one of {other.shape}")
        for *place, entry in zip(other._pattern.rows, other._pattern.columns, other._entries):
            self[tuple(place)] += entry
        return self

    def __isub__(self, other: Any) -> "Assembly":
        return self.__iadd__(-other)

    def _scale(self, factor: Any) -> None:
        vars(self).pop("_whole", None)
        self._held = {place: entry * factor for place, entry in self._held.items()}


def _taken_over(matrix: Any) -> Any:
    coo, is_array = matrix.tocoo(), isinstance(matrix, scipy.sparse.sparray)
    matrix.__class__, matrix.__dict__ = (
        Assembly,
        {"shape": coo.shape, "dtype": coo.dtype, "_is_array": is_array},
    )
    matrix._held = dict(zip(zip(coo.row.tolist(), coo.col.tolist()), coo.data))
    return matrix


def _awaiting(kind: Any) -> type:
    def writing(name: str) -> Any:
        return lambda self, *args: (
            getattr(_taken_over(self), name)(*args)
            if any_active(args[-1:])
            else getattr(kind, name)(self, *args)
        )

    members = {
        name: writing(name) for name in ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")
    }
    members["__getitem__"] = lambda self, key: awaiting_derivatives(kind.__getitem__(self, key))
    members["copy"] = lambda self: awaiting_derivatives(kind.copy(self))
    members["__reduce_ex__"] = lambda self, protocol: (kind, (self.tocoo(),))
    return type(kind.__name__, (kind,), members)


_AWAITING = {kind: _awaiting(kind) for kind in (scipy.sparse.lil_array, scipy.sparse.lil_matrix)}


def awaiting_derivatives(original: Any, *args: Any, **kwargs: Any) -> Any:
    if type(original) in _AWAITING and original.dtype.kind in "fc":
        original.__class__ = _AWAITING[type(original)]
    return original
