"""``scipy.sparse``: its constructors, for entries that have derivatives. Other entries go to SciPy."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from dualarray.api.arguments import as_array
from dualarray.interop.marshalling import any_active
from dualarray.interop.registry import register
from dualarray.interop.scipy.sparse.matrix import SparseMatrix, as_matrix, is_matrix
from dualarray.interop.scipy.sparse.patterns import Pattern


def _constructed(
    kind: str, is_array: bool, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False
) -> Any:
    if isinstance(arg1, SparseMatrix):
        return SparseMatrix(*arg1.asformat(kind, copy=True)._settled(), is_array, kind)
    if not any_active([arg1]):
        return NotImplemented
    if type(arg1) is tuple:  # SciPy checks the indices, and says where each entry goes
        entries, *indices = arg1
        entries, indices = as_array("sparse", entries), [np.asarray(each) for each in indices]
        numbers = np.arange(entries.size)
        original = scipy.sparse.coo_array if len(indices) == 1 else getattr(scipy.sparse, f"{kind}_array")
        coo = original(
            (numbers, *[tuple(each) if each.ndim > 1 else each for each in indices]), shape
        ).tocoo()
        pattern, entries = Pattern(coo.row, coo.col, coo.shape), entries[coo.data]
    else:  # an entry that is zero still has a derivative, so all are kept
        entries = np.atleast_2d(as_array("sparse", arg1))
        rows, columns = np.indices(entries.shape).reshape(2, -1)
        pattern, entries = Pattern(rows, columns, entries.shape), entries.flatten()
    return SparseMatrix(pattern, entries if dtype is None else entries.astype(dtype), is_array, kind)


def _diags(
    is_array: bool, diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    if not any_active([diagonals]):
        return NotImplemented
    if not np.ndim(offsets):
        offsets, diagonals = [offsets], diagonals if np.ndim(diagonals) > 1 else [diagonals]
    lines, offsets = [np.atleast_1d(as_array("diags", line)) for line in diagonals], [int(k) for k in offsets]
    shape = (len(lines[0]) + abs(offsets[0]),) * 2 if shape is None else tuple(map(int, shape))
    rows = [np.arange(max(-k, 0), min(shape[0], shape[1] - k)) for k in offsets]
    if len(lines) != len(rows) or any(1 < len(line) < len(places) for line, places in zip(lines, rows)):
        raise ValueError(
            f"diags: offsets {offsets} of a matrix of shape {shape} need diagonals of lengths "
            f"{[len(places) for places in rows]}, received {[len(line) for line in lines]}"
        )
    entries = np.concatenate(
        [np.broadcast_to(line[: len(places)], len(places)) for line, places in zip(lines, rows)]
    )
    pattern = Pattern(
        np.concatenate(rows), np.concatenate([places + k for places, k in zip(rows, offsets)]), shape
    )
    return SparseMatrix(
        pattern, entries if dtype is None else entries.astype(dtype), is_array, format or "dia"
    )


def _spdiags(data: Any, diags: Any, m: Any, n: Any = None, format: Any = None) -> Any:
    if not any_active([data]):
        return NotImplemented
    offsets, lines = np.atleast_1d(np.asarray(diags)), np.atleast_2d(as_array("spdiags", data))
    return _diags(
        False,
        [line[max(k, 0) :] for line, k in zip(lines, offsets.tolist())],
        offsets,
        m if n is None else (m, n),
        format,
    )


def _as_sparse(block: Any) -> SparseMatrix:
    if is_matrix(block):
        return as_matrix(block)
    return (
        _constructed("coo", False, block)
        if any_active([block])
        else as_matrix(scipy.sparse.coo_matrix(np.asarray(block)))
    )


def _kron(A: Any, B: Any, format: Any = None) -> Any:
    if not any_active([A, B]):
        return NotImplemented
    a, b = _as_sparse(A), _as_sparse(B)
    rows = a._pattern.rows[:, None] * b.shape[0] + b._pattern.rows
    columns = a._pattern.columns[:, None] * b.shape[1] + b._pattern.columns
    pattern = Pattern(rows.ravel(), columns.ravel(), (a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]))
    entries = (a._entries[:, None] * b._entries).ravel()
    return SparseMatrix(pattern, entries, a._is_array or b._is_array, format or "bsr")


def _assembled(name: str, arrange: Any, format: Any = None, dtype: Any = None) -> Any:
    """The matrix that SciPy's function of this name makes of blocks, as it shows with their entries' numbers.

    ``arrange(convert)`` is its first argument, with each block converted.
    """
    entries: list[Any] = []

    def numbered(block: Any) -> Any:
        if block is None:
            return None
        ours = _as_sparse(block)._merged()
        start, pattern = 1 + sum(map(len, entries)), ours._pattern
        entries.append(ours._entries)
        kind = scipy.sparse.coo_array if ours._is_array else scipy.sparse.coo_matrix
        return kind(
            (np.arange(start, start + len(pattern.rows)), (pattern.rows, pattern.columns)), ours.shape
        )

    whole = getattr(scipy.sparse, name)(arrange(numbered), format="coo")
    values = np.concatenate(entries, dtype=dtype)[whole.data - 1]
    is_array = isinstance(whole, scipy.sparse.sparray)
    return SparseMatrix(Pattern(whole.row, whole.col, whole.shape), values, is_array, format or "coo")


def _joined(name: str, blocks: Any, *args: Any, **options: Any) -> Any:
    rows = list(blocks) if name in ("bmat", "block_array") else None
    if not any(map(any_active, rows or [blocks])):
        return NotImplemented
    if rows is None:
        return _assembled(name, lambda convert: list(map(convert, blocks)), *args, **options)
    return _assembled(name, lambda convert: [list(map(convert, row)) for row in rows], *args, **options)


def _triangle(upper: bool, A: Any, k: int = 0, format: Any = None) -> Any:
    if not any_active([A]):
        return NotImplemented
    a = _as_sparse(A)
    rows, columns = a._pattern.rows, a._pattern.columns
    (kept,) = np.nonzero(rows + k <= columns if upper else rows + k >= columns)
    return a._like(rows[kept], columns[kept], a._entries[kept]).asformat(format or "coo")


def _is_of_format(format: str | None, x: Any) -> bool:
    return isinstance(x, SparseMatrix) and not x._is_array and format in (None, x.format)


for _name in ("block_array", "block_diag", "bmat", "hstack", "vstack"):
    register(scipy.sparse, {_name: functools.partial(_joined, _name)})
register(
    scipy.sparse, {"tril": functools.partial(_triangle, False), "triu": functools.partial(_triangle, True)}
)
register(scipy.sparse, {"isspmatrix": functools.partial(_is_of_format, None)})
for _kind in ("coo", "csc", "csr", "dok", "lil"):
    register(scipy.sparse, {f"isspmatrix_{_kind}": functools.partial(_is_of_format, _kind)})
    register(scipy.sparse, {f"{_kind}_array": functools.partial(_constructed, _kind, True)})
    register(scipy.sparse, {f"{_kind}_matrix": functools.partial(_constructed, _kind, False)})
register(
    scipy.sparse, {"diags": functools.partial(_diags, False), "diags_array": functools.partial(_diags, True)}
)
register(scipy.sparse, {"spdiags": _spdiags, "kron": _kron, "issparse": is_matrix})
