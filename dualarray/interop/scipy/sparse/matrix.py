"""A sparse matrix whose entries are a DualArray."""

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
from dualarray.interop.marshalling import Holder
from dualarray.interop.scipy.sparse.patterns import Pattern, Sparse
from dualarray.pyinternals.scipy_sparse import is_probing


def _pairs(left: Any, right: Any) -> tuple[Any, Any]:
    """The places of all pairs of equal keys."""
    order = np.argsort(right, kind="stable")
    starts, stops = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    counts = stops - starts
    first = np.repeat(np.arange(len(left)), counts)
    return first, order[np.arange(len(first)) + (starts - (np.cumsum(counts) - counts))[first]]


class SparseMatrix(Holder):
    """It has SciPy's arithmetic, in every format at once. `is_array` says whether ``*`` is elementwise."""

    __array_ufunc__ = None
    __array_priority__ = 101.0
    ndim = 2

    def __init__(self, pattern: Pattern, entries: Any, is_array: bool) -> None:
        self._pattern, self._entries, self._is_array = pattern, entries, is_array
        self.shape, self.dtype = pattern.shape, entries.dtype

    def __repr__(self) -> str:
        return f"<sparse matrix of shape {self.shape}, with {self.dtype} entries in a DualArray>"

    def _refusal(self, what: str) -> str:
        return (
            f"{what} of a sparse matrix with derivatives is not supported, at {user_line()}. Use toarray(), or "
            "give the derivative with custom_vjp."
        )

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(self._refusal(f"The attribute {name}"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if is_probing():
            return np.empty((), object)
        raise DerivativeError(self._refusal("Conversion"))

    def __setitem__(self, key: Any, value: Any) -> None:
        raise DerivativeError(self._refusal("Changing an entry"))

    def _like(self, rows: Any, columns: Any, entries: Any, shape: Any = None) -> "SparseMatrix":
        return SparseMatrix(Pattern(rows, columns, shape or self.shape), entries, self._is_array)

    def _with(self, entries: Any) -> "SparseMatrix":
        return SparseMatrix(self._pattern, entries, self._is_array)

    def asformat(self, *unused: Any, **options: Any) -> "SparseMatrix":
        return self._with(self._entries)

    copy = tocoo = tocsc = tocsr = todia = tolil = asformat

    def transpose(self) -> "SparseMatrix":
        return SparseMatrix(self._pattern.transposed, self._entries, self._is_array)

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

    def diagonal(self) -> Any:
        (kept,) = np.nonzero(self._pattern.rows == self._pattern.columns)
        return self._summed(min(self.shape), self._pattern.rows[kept], kept)

    def sum(self, axis: int | None = None) -> Any:
        if axis is None:
            return self._entries.sum()
        totals = self._summed(
            self.shape[1 - axis % 2], self._pattern.rows if axis % 2 else self._pattern.columns
        )
        return totals if self._is_array else self._dense(np.expand_dims(totals, axis))

    def __getitem__(self, key: Any) -> Any:
        """One entry, or the rows and columns that slices, one vector of indices, or ``ix_`` select."""
        keys = [
            each if isinstance(each, slice) else np.asarray(each)
            for each in (key if type(key) is tuple else (key, slice(None)))
        ]
        ranks = [getattr(each, "ndim", None) for each in keys]
        pattern = self._pattern
        rows, columns = (np.arange(n)[each] for n, each in zip(self.shape, keys, strict=True))
        if ranks == [0, 0]:
            return self._entries[np.flatnonzero((pattern.rows == rows) & (pattern.columns == columns))].sum()
        is_mesh = ranks == [2, 2] and rows.shape[1] == columns.shape[0] == 1
        if not is_mesh and not (None in ranks and set(ranks) <= {None, 1}):
            raise DerivativeError(self._refusal("This kind of indexing"))
        kept, new_rows = _pairs(pattern.rows, rows.ravel())
        again, new_columns = _pairs(pattern.columns[kept], columns.ravel())
        return self._like(new_rows[again], new_columns, self._entries[kept[again]], (rows.size, columns.size))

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
            raise DerivativeError(self._refusal("The elementwise product with another"))
        other = as_array("multiply", other)
        if other.ndim:
            other = np.broadcast_to(other, self.shape)[self._pattern.rows, self._pattern.columns]
        return self._with(self._entries * other)

    def __mul__(self, other: Any) -> Any:
        return self.multiply(other) if self._is_array or not np.ndim(other) else self @ other

    def __rmul__(self, other: Any) -> Any:
        return self.multiply(other) if self._is_array or not np.ndim(other) else self.__rmatmul__(other)

    def _scale(self, factor: Any) -> None:
        self._entries = self._entries * factor

    def __imul__(self, other: Any) -> Any:
        if np.ndim(other):
            return NotImplemented
        self._scale(other)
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


def is_matrix(obj: object) -> bool:
    return isinstance(obj, SparseMatrix) or scipy.sparse.issparse(obj)


#: By the id of a live matrix of SciPy's: its arrays as they were, its pattern and its entries.
_converted: dict[int, tuple[list[Any], Pattern, Any]] = {}
_ARRAYS = ("data", "indices", "indptr", "offsets", "row", "col")


def as_matrix(obj: Any) -> SparseMatrix:
    """A matrix that a loop uses unchanged is converted once, so that its steps share a pattern and factors."""
    if isinstance(obj, SparseMatrix):
        return obj
    if obj.ndim != 2:
        raise ValueError(
            f"a sparse array that meets a DualArray must have two axes, received shape {obj.shape}"
        )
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
    return SparseMatrix(*known[1:], isinstance(obj, scipy.sparse.sparray))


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
