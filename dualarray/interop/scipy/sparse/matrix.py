"""A sparse matrix whose entries are a DualArray."""

import functools
import operator
import weakref
from typing import Any

import numpy as np
import scipy.sparse

from dualarray.api.arguments import as_array
from dualarray.array.conversions import peek
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import promoted
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import is_active
from dualarray.interop import matrix
from dualarray.interop.marshalling import Holder, holds_active
from dualarray.interop.scipy.sparse.patterns import Pattern, Sparse
from dualarray.pyinternals.scipy_sparse import is_probing

#: While entries are being assigned, a selection up to this size is looked up entry by entry.
_MAX_LOOKED_UP = 4096


def _pairs(left: Any, right: Any) -> tuple[Any, Any]:
    """The places of all pairs of equal keys."""
    order = np.argsort(right, kind="stable")
    starts, stops = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    counts = stops - starts
    first = np.repeat(np.arange(len(left)), counts)
    return first, order[np.arange(len(first)) + (starts - (np.cumsum(counts) - counts))[first]]


class _AttributeRefusal(DerivativeError, AttributeError):
    """A lost derivative that is also an AttributeError, so that ``hasattr`` answers rather than fails."""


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
    if key.size and (key.dtype.kind not in "iu" or ((key < -count) | (key >= count)).any()):
        raise IndexError(f"index {key} is not an integer within an axis of length {count}")
    return np.asarray(key % count, np.int64)


class SparseMatrix(Holder):
    """It has SciPy's arithmetic, in every format at once. `is_array` says whether ``*`` is elementwise."""

    __array_ufunc__ = None
    __array_priority__ = 101.0
    ndim = 2

    def __init__(self, pattern: Pattern, entries: Any, is_array: bool, format: str = "csr") -> None:
        self._stored: tuple[Pattern, Any] = pattern, entries
        self._is_array, self.format = is_array, format
        self.shape, self.dtype = pattern.shape, entries.dtype
        #: By their places, the entries that have been assigned since the pattern was made. None is no entry.
        self._assigned: dict[tuple[int, int], Any] = {}
        #: The stored entries' positions by their places, and whether they are in the format's own order.
        self._positions: dict[tuple[int, int], int] | None = None
        self._is_canonical = False

    def prototype(self) -> Any:
        return getattr(scipy.sparse, f"{self.format}_{'array' if self._is_array else 'matrix'}")((1, 1))

    def _store(self, pattern: Pattern, entries: Any, is_canonical: bool = False) -> None:
        self._stored, self._assigned, self._positions = (pattern, entries), {}, None
        self._is_canonical, self.dtype = is_canonical, entries.dtype

    def _settled(self) -> tuple[Pattern, Any]:
        """The pattern and the entries, with those that have been assigned."""
        if self._assigned:
            (pattern, entries), width = self._stored, self.shape[1]
            new = {place: entry for place, entry in self._assigned.items() if entry is not None}
            replaced = [row * width + column for row, column in self._assigned]
            kept = np.flatnonzero(~np.isin(pattern.rows * width + pattern.columns, replaced))
            rows, columns = np.reshape(list(new), (-1, 2)).T
            values = as_array("sparse", list(new.values())).astype(self.dtype, copy=False)
            pattern = Pattern(
                np.r_[pattern.rows[kept], rows], np.r_[pattern.columns[kept], columns], self.shape
            )
            self._store(pattern, np.concatenate([entries[kept], values]))
        return self._stored

    _pattern = property(lambda self: self._settled()[0])
    _entries = property(lambda self: self._settled()[1])

    def _canonical(self) -> tuple[Pattern, Any]:
        """The pattern and the entries in the order in which SciPy's format keeps them, as an array of their own."""
        self._settled()
        if not self._is_canonical:
            if self.format != "coo":
                self.sum_duplicates()
            self._store(self._pattern, as_array("sparse", self._entries).copy(), True)
        return self._stored

    def sum_duplicates(self) -> None:
        merged = self.T._merged().T if self.format == "csc" else self._merged()
        self._store(merged._pattern, merged._entries, True)

    def eliminate_zeros(self) -> None:
        """Entries that are zero stay, since their derivatives need not be."""

    sort_indices = prune = eliminate_zeros
    has_sorted_indices = True

    @property
    def data(self) -> Any:
        self._require_format("data", "coo", "csc", "csr")
        return self._canonical()[1]

    @data.setter
    def data(self, data: Any) -> None:
        pattern, data = self._canonical()[0], as_array("sparse", data)
        if data.shape != pattern.rows.shape:
            raise ValueError(f"data: the matrix has {len(pattern.rows)} entries, received shape {data.shape}")
        self._store(pattern, data, True)

    def _require_format(self, name: str, *formats: str) -> Pattern:
        if self.format not in formats:
            raise _AttributeRefusal(self._refusal(f"In the format {self.format}, the attribute {name}"))
        return self._canonical()[0]

    row = property(lambda self: self._require_format("row", "coo").rows.copy())
    col = property(lambda self: self._require_format("col", "coo").columns.copy())
    coords = property(lambda self: (self.row, self.col))
    nnz = size = property(lambda self: len(self._canonical()[0].rows))

    @property
    def indices(self) -> Any:
        pattern = self._require_format("indices", "csc", "csr")
        return (pattern.rows if self.format == "csc" else pattern.columns).copy()

    @property
    def indptr(self) -> Any:
        pattern, axis = self._require_format("indptr", "csc", "csr"), self.format == "csc"
        return np.searchsorted(pattern.columns if axis else pattern.rows, np.arange(self.shape[axis] + 1))

    def nonzero(self) -> Any:
        pattern, entries = self._canonical()
        return tuple(
            places[peek((entries != 0)._read(), "nonzero")] for places in (pattern.rows, pattern.columns)
        )

    def __repr__(self) -> str:
        return f"<sparse matrix of shape {self.shape}, with {self.dtype} entries in a DualArray>"

    def _refusal(self, what: str) -> str:
        return (
            f"{what} of a sparse matrix with derivatives is not supported, at {user_line()}. Use toarray(), or "
            "give the derivative with custom_vjp."
        )

    def __getattr__(self, name: str) -> Any:
        is_scipys = name[0] != "_" and hasattr(self.prototype(), name)
        raise (_AttributeRefusal if is_scipys else AttributeError)(self._refusal(f"The attribute {name}"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if is_probing():
            return np.empty((), object)
        raise DerivativeError(self._refusal("Conversion"))

    def __setitem__(self, key: Any, value: Any) -> None:
        rows, columns = np.broadcast_arrays(*_places(key, self.shape))
        value = value.toarray() if is_matrix(value) else value
        values = (
            as_array("sparse", value).astype(self.dtype)
            if holds_active(value)
            else np.array(value, self.dtype)
        )
        values = (
            values.reshape(rows.shape) if values.size == rows.size else np.broadcast_to(values, rows.shape)
        )
        for at in np.ndindex(rows.shape):
            entry = values[at]
            self._assigned[rows.item(at), columns.item(at)] = (
                None if type(values) is np.ndarray and entry == 0 else entry
            )

    def setdiag(self, values: Any, k: int = 0) -> None:
        rows = np.arange(max(-k, 0), min(self.shape[0], self.shape[1] - k))
        if np.ndim(values):
            rows, values = rows[: len(values)], values[: len(rows)]
        self[rows, rows + k] = values

    def _entry(self, row: int, column: int) -> Any:
        """The entry at a place, or None. It costs nothing like the whole matrix, as assembly needs."""
        if (row, column) in self._assigned:
            return self._assigned[row, column]
        if self._positions is None:
            assigned, self._assigned = self._assigned, {}
            if not self._is_canonical or self.format == "coo":
                self.sum_duplicates()
            pattern, self._assigned = self._stored[0], assigned
            self._positions = {
                place: n for n, place in enumerate(zip(pattern.rows.tolist(), pattern.columns.tolist()))
            }
        position = self._positions.get((row, column))
        return None if position is None else self._stored[1][position]

    def _like(self, rows: Any, columns: Any, entries: Any, shape: Any = None) -> "SparseMatrix":
        kind = self.format if self.format in ("csc", "lil") else "csr"
        return SparseMatrix(Pattern(rows, columns, shape or self.shape), entries, self._is_array, kind)

    def _with(self, entries: Any) -> "SparseMatrix":
        return SparseMatrix(self._pattern, entries, self._is_array, self.format)

    def asformat(self, format: str | None, copy: bool = False) -> "SparseMatrix":
        if format in (None, self.format) and not copy:
            return self
        # SciPy's other formats have no duplicates to hand on.
        pattern, entries = self._canonical() if format == "coo" else self._settled()
        is_constant = isinstance(entries, np.ndarray) and not entries.flags.writeable
        return SparseMatrix(
            pattern, entries if is_constant else entries.copy(), self._is_array, format or self.format
        )

    def copy(self) -> "SparseMatrix":
        return self.asformat(None, copy=True)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> "SparseMatrix":
        return self.copy()

    def transpose(self) -> "SparseMatrix":
        kind = {"csc": "csr", "csr": "csc"}.get(self.format, self.format)
        return SparseMatrix(self._pattern.transposed, self._entries, self._is_array, kind)

    T = property(transpose)

    def conj(self) -> "SparseMatrix":
        return self._with(self._entries.conj())

    def astype(self, dtype: Any, **options: Any) -> "SparseMatrix":
        return self._with(self._entries.astype(dtype))

    def _summed(self, shape: Any, places: Any, kept: Any = slice(None)) -> Any:
        entries = as_array("sparse", self._entries)
        out = np.zeros_like(entries, shape=shape)
        np.add.at(out, places, entries[kept])
        return out

    def toarray(self) -> Any:
        return self._summed(self.shape, (self._pattern.rows, self._pattern.columns))

    def todense(self) -> Any:
        return self._dense(self.toarray())

    def _dense(self, array: Any) -> Any:
        """SciPy's matrices, unlike its arrays, give a ``numpy.matrix``."""
        return array if self._is_array else matrix.as_matrix(array)

    def diagonal(self, k: int = 0) -> Any:
        rows, columns = self._pattern.rows, self._pattern.columns
        (kept,) = np.nonzero(rows + k == columns)
        length = max(min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)), 0)
        return self._summed(length, (columns if k < 0 else rows)[kept], kept)

    def trace(self, offset: int = 0) -> Any:
        return self.diagonal(offset).sum()

    def sum(self, axis: int | None = None) -> Any:
        if axis is None:
            return self._entries.sum()
        totals = self._summed(
            self.shape[1 - axis % 2], self._pattern.rows if axis % 2 else self._pattern.columns
        )
        return totals if self._is_array else self._dense(np.expand_dims(totals, axis))

    def __getitem__(self, key: Any) -> Any:
        rows, columns = _places(key, self.shape)
        if not rows.ndim and not columns.ndim:
            entry = self._entry(int(rows), int(columns))
            return self.dtype.type(0) if entry is None else entry
        keys = key if type(key) is tuple else (key, slice(None))
        is_mesh = (
            rows.ndim == 2 and rows.shape[1] == 1 and columns.shape[:-1] in ((), (1,)) and columns.ndim > 0
        )
        if not is_mesh and (slice not in map(type, keys) and rows.ndim and columns.ndim):
            rows, columns = np.broadcast_arrays(rows, columns)
            values = as_array("sparse", [self[place] for place in zip(rows.flat, columns.flat)]).reshape(
                rows.shape
            )
            if self.format == "lil" or rows.ndim > 1:
                raise DerivativeError(self._refusal("This kind of indexing"))
            return self._dense(values)
        if self._is_array and not is_mesh:  # one row or column, which has one axis in SciPy's arrays
            raise DerivativeError(self._refusal("One row or column, unlike the slice i:i + 1,"))
        rows, columns, shape = rows.ravel(), columns.ravel(), (rows.size, columns.size)
        if self._assigned and rows.size * columns.size <= _MAX_LOOKED_UP:
            block = self._like([], [], np.zeros(0, self.dtype), shape)
            block._assigned = {
                (i, j): self._entry(rows.item(i), columns.item(j)) for i, j in np.ndindex(shape)
            }
            return block
        kept, new_rows = _pairs(self._pattern.rows, rows)
        again, new_columns = _pairs(self._pattern.columns[kept], columns)
        return self._like(new_rows[again], new_columns, self._entries[kept[again]], shape)

    def __neg__(self) -> "SparseMatrix":
        return self._with(-self._entries)

    def __add__(self, other: Any) -> Any:
        if not is_matrix(other):
            return self if type(other) in (int, float) and other == 0 else self.todense() + other
        other = as_matrix(other)
        if other.shape != self.shape:
            raise ValueError(
                f"add: sparse matrices must have one shape, received {self.shape} and {other.shape}"
            )
        ours, theirs = self._pattern, other._pattern
        entries = np.concatenate([self._entries, other._entries])
        return self._like(np.r_[ours.rows, theirs.rows], np.r_[ours.columns, theirs.columns], entries)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def multiply(self, other: Any) -> "SparseMatrix":
        if is_matrix(other):
            ours, theirs, width = self._pattern, as_matrix(other), self.shape[1]
            if theirs.shape != self.shape:
                raise DerivativeError(self._refusal("The elementwise product with one of another shape"))
            left, right = _pairs(*[each.rows * width + each.columns for each in (ours, theirs._pattern)])
            return self._like(
                ours.rows[left], ours.columns[left], self._entries[left] * theirs._entries[right]
            )
        other = as_array("multiply", other)
        if other.ndim:
            other = np.broadcast_to(other, self.shape)[self._pattern.rows, self._pattern.columns]
        return self._with(self._entries * other)

    def __mul__(self, other: Any) -> Any:
        return self.multiply(other) if self._is_array or not np.ndim(other) else self @ other

    def __rmul__(self, other: Any) -> Any:
        return self.multiply(other) if self._is_array or not np.ndim(other) else self.__rmatmul__(other)

    def power(self, n: Any) -> "SparseMatrix":
        merged = self._merged()
        return merged._with(merged._entries**n)

    def __abs__(self) -> "SparseMatrix":
        merged = self._merged()
        return merged._with(abs(merged._entries))

    def __iadd__(self, other: Any) -> Any:
        """As in SciPy, only ``lil`` adds in place. Other formats give a new matrix."""
        if self.format != "lil":
            return NotImplemented
        total = self + other
        if not is_matrix(total):
            self[:, :] = total
        else:
            self._store(total._pattern, total._entries)
        return self

    def __isub__(self, other: Any) -> Any:
        return self.__iadd__(-other)

    def __imul__(self, other: Any) -> Any:
        if np.ndim(other):
            return NotImplemented
        self._store(self._pattern, self._entries * other, self._is_canonical)
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(1 / other)

    def __truediv__(self, other: Any) -> Any:
        return self.multiply(1 / as_array("divide", other))

    def __matmul__(self, other: Any) -> Any:
        shape = np.shape(other)
        if len(shape) not in (1, 2) or shape[0] != self.shape[1]:
            raise ValueError(f"matmul: a sparse matrix of shape {self.shape} does not fit shape {shape}")
        if is_matrix(other):
            other = as_matrix(other)
            left, right = _pairs(self._pattern.columns, other._pattern.rows)
            places = self._pattern.rows[left], other._pattern.columns[right]
            return self._like(
                *places, self._entries[left] * other._entries[right], (self.shape[0], shape[1])
            )._merged()
        entries, x = map(wrap, promoted("matmul", self._entries, other))
        out = wrap(
            Sparse(self._pattern).times(entries[None]._read(), (x if x.ndim == 2 else x[:, None])._read())
        )
        return out if x.ndim == 2 else out[:, 0]

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> Any:
        return as_matrix(other) @ self if is_matrix(other) else (self.T @ as_array("matmul", other).T).T

    def _merged(self) -> "SparseMatrix":
        """With each place once, or repeated products would multiply the number of entries."""
        keys, places = np.unique(
            self._pattern.rows * self.shape[1] + self._pattern.columns, return_inverse=True
        )
        return self._like(*np.divmod(keys, self.shape[1]), self._summed(len(keys), places))


for _format in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil"):
    setattr(SparseMatrix, f"to{_format}", functools.partialmethod(SparseMatrix.asformat, _format))


def is_matrix(obj: object) -> bool:
    return isinstance(obj, SparseMatrix) or scipy.sparse.issparse(obj)


#: By the id of a live matrix of SciPy's: its arrays as they were, its pattern and its entries.
_converted: dict[int, tuple[list[Any], Pattern, Any]] = {}
_ARRAYS = ("data", "indices", "indptr", "offsets", "row", "col")


def as_matrix(obj: Any, data: Any = None) -> SparseMatrix:
    """One of SciPy's matrices as ours, with other `data` if that is given.

    A matrix that a loop uses unchanged is converted once, so that its steps share a pattern and factors.
    """
    if isinstance(obj, SparseMatrix):
        return obj
    if obj.ndim != 2:
        raise ValueError(
            f"a sparse array that meets a DualArray must have two axes, received shape {obj.shape}"
        )
    is_array = isinstance(obj, scipy.sparse.sparray)
    if data is not None:
        coo = obj.tocoo()
        ours = SparseMatrix(Pattern(coo.row, coo.col, obj.shape), obj.data, is_array, obj.format)
        ours._is_canonical = True
        ours.data = data
        return ours
    source = obj.tocoo() if obj.format in ("lil", "dok") else obj
    arrays = [obj.shape, *[getattr(source, name) for name in _ARRAYS if hasattr(source, name)]]
    known = _converted.get(id(obj))
    if known is None or known[2].dtype != obj.dtype or not all(map(np.array_equal, known[0], arrays)):
        if known is None:
            weakref.finalize(obj, _converted.pop, id(obj), None)
        coo = source.tocoo()
        entries = coo.data.copy()
        entries.flags.writeable = False
        known = _converted[id(obj)] = (
            [np.array(x) for x in arrays],
            Pattern(coo.row, coo.col, obj.shape),
            entries,
        )
    return SparseMatrix(*known[1:], is_array, obj.format)


_OPERATORS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "matmul": "matmul"}


def operate(name: str, left: Any, right: Any) -> Any:
    """An operator between a DualArray and one of SciPy's matrices. A plain factor leaves that SciPy's."""
    array = left if isinstance(left, DualArray) else right
    if name not in _OPERATORS or (name == "divide" and array is left):
        return NotImplemented
    if not array.ndim and not is_active(array._read()):
        number = peek(array._read(), "a factor of a sparse matrix")[()]
        return getattr(operator, _OPERATORS[name])(*((number, right) if array is left else (left, number)))
    if array is left:
        return getattr(as_matrix(right), f"__r{_OPERATORS[name]}__")(left)
    return getattr(operator, _OPERATORS[name])(as_matrix(left), right)
