"""``scipy.sparse``: its constructors, for entries that have derivatives. Other entries go to SciPy."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

from dualarray.api.arguments import as_array
from dualarray.interop.marshalling import any_active
from dualarray.interop.registry import register
from dualarray.interop.scipy.replacements import Constructor
from dualarray.interop.scipy.sparse.assembly import awaiting_derivatives
from dualarray.interop.scipy.sparse.matrix import SparseMatrix, as_matrix, is_matrix
from dualarray.interop.scipy.sparse.patterns import Pattern


def _constructed(
    kind: str, is_array: bool, arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False
) -> Any:
    if isinstance(arg1, SparseMatrix):
        return SparseMatrix(arg1._pattern, arg1._entries, is_array)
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
    return SparseMatrix(pattern, entries if dtype is None else entries.astype(dtype), is_array)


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
    return SparseMatrix(pattern, entries if dtype is None else entries.astype(dtype), is_array)


def _spdiags(data: Any, diags: Any, m: Any, n: Any = None, format: Any = None) -> Any:
    if not any_active([data]):
        return NotImplemented
    offsets, lines = np.atleast_1d(np.asarray(diags)), np.atleast_2d(as_array("spdiags", data))
    return _diags(
        False,
        [line[max(k, 0) :] for line, k in zip(lines, offsets.tolist())],
        offsets,
        m if n is None else (m, n),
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
    return SparseMatrix(pattern, (a._entries[:, None] * b._entries).ravel(), a._is_array or b._is_array)


for _kind in ("coo", "csc", "csr"):
    register(scipy.sparse, {f"{_kind}_array": functools.partial(_constructed, _kind, True)})
    register(scipy.sparse, {f"{_kind}_matrix": functools.partial(_constructed, _kind, False)})
register(
    scipy.sparse, {"diags": functools.partial(_diags, False), "diags_array": functools.partial(_diags, True)}
)
register(scipy.sparse, {"spdiags": _spdiags, "kron": _kron, "issparse": is_matrix})
_LISTS = dict.fromkeys(("lil_array", "lil_matrix"), lambda: NotImplemented)
register(scipy.sparse, _LISTS, functools.partial(Constructor, awaiting_derivatives))
