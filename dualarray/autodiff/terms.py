"""Sparse Jacobians as sums of terms.

A value that is computed by broadcasts, views and gathers has a few entries in each row of its Jacobian. A
term holds one entry for every row, as two arrays of the value's shape, so those operations act on it just as
they do on the value. Anything that sums many elements makes a SciPy matrix, whose rows later terms refer to.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.core.devices import CPU
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Value, evaluate, host_array, is_active, primal_data
from dualarray.ir.dtypes import Shape
from dualarray.ops.linear import full
from dualarray.ops.ufuncs import add

Array: TypeAlias = np.ndarray[Any, Any]
#: A ``scipy.sparse.csr_array`` with a column for each input of the function.
Matrix: TypeAlias = Any


class Term(NamedTuple):
    """Element i has the gradient ``weights[i] * base[rows[i]]``. A base is real, and None is the identity."""

    base: Matrix | None
    rows: Array
    weights: Value


def _index_type(count: int) -> Any:
    return np.int32 if count < 1 << 31 else np.int64


def numbered(shape: Shape, start: int = 0) -> Array:
    stop = start + math.prod(shape)
    return np.arange(start, stop, dtype=_index_type(stop)).reshape(shape)


def on_host(value: Value) -> Array:
    if is_active(value):
        raise DerivativeError(
            f"sparse_jacobian: a SciPy array cannot carry the derivative or the batch axis of an outer transform, at "
            f"{user_line()}. Use jacfwd or jacrev there, or apply stop_gradient to what the function reads."
        )
    return host_array(primal_data(value), "sparse_jacobian")


def _samples(rows: Array) -> tuple[int, ...]:
    return tuple(rows.item(place) for place in (rows.size // 2, 0, rows.size - 1))


def _same_rows(a: Array, b: Array) -> bool:
    return (a.strides == b.strides and a.ctypes.data == b.ctypes.data) or np.array_equal(a, b)


def merged(terms: Iterable[Term]) -> list[Term]:
    """Terms of one shape, with those added up that refer to the same rows."""
    groups: dict[Any, list[Term]] = {}
    for term in terms:
        group = groups.setdefault((id(term.base), _samples(term.rows)), [])
        for place, other in enumerate(group):
            if _same_rows(term.rows, other.rows):
                group[place] = other._replace(weights=add(other.weights, term.weights))
                break
        else:
            group.append(term)
    return [term for group in groups.values() for term in group]


def terms_of(matrix: Matrix, model: Value) -> list[Term]:
    """The terms of a value whose Jacobian is this matrix."""
    parts = [(matrix.real, 1), (matrix.imag, 1j)] if matrix.dtype.kind == "c" else [(matrix, 1)]
    rows = numbered(model.shape)
    return [Term(base, rows, full(unit, model.shape, model.dtype, model.device)) for base, unit in parts]


def assembled(terms: Sequence[Term], height: int, width: int, targets: Sequence[Array] = ()) -> Matrix:
    """The Jacobian. With `targets`, one for each term, element i of a term is added to row ``targets[i]``."""
    from scipy import sparse

    evaluate([term.weights for term in terms], "sparse_jacobian")
    total = None
    for direct in (True, False):
        chosen = [place for place, term in enumerate(terms) if (term.base is None) == direct]
        if not chosen:
            continue
        bases: list[Matrix] = list({id(terms[place].base): terms[place].base for place in chosen}.values())
        edges = [0, width] if direct else np.cumsum([0, *(base.shape[0] for base in bases)]).tolist()
        starts = dict(zip(map(id, bases), edges))
        entries = [
            (_shifted(terms[place].rows, starts[id(terms[place].base)]), on_host(terms[place].weights))
            for place in chosen
        ]
        shape = height, edges[-1]
        part = (
            _scattered(entries, [targets[p] for p in chosen], shape)
            if targets
            else _interleaved(entries, shape)
        )
        if not direct:
            part = part @ (sparse.vstack(bases, format="csr") if len(bases) > 1 else bases[0])
        total = part if total is None else total + part
    return sparse.csr_array((height, width)) if total is None else total


def _shifted(rows: Array, start: int) -> Array:
    return rows.astype(np.int64) + start if start else rows


def _storable(dtype: Any) -> Any:
    return np.promote_types(dtype, np.float32)  # SciPy has no float16


def _interleaved(entries: Sequence[tuple[Array, Array]], shape: tuple[int, int]) -> Matrix:
    """The matrix with one entry in each row for each pair of columns and weights."""
    from scipy import sparse

    count, (first, weights) = len(entries), entries[0]
    index = np.dtype(_index_type(max(shape[1], count * shape[0])))
    columns, data = (
        CPU.backend.empty((*first.shape, count), dtype) for dtype in (index, _storable(weights.dtype))
    )
    # In this order the rows of a stencil are sorted already.
    for place, (rows, weights) in enumerate(sorted(entries, key=lambda entry: _samples(entry[0]))):
        columns[..., place], data[..., place] = rows, weights
    starts = np.arange(0, count * shape[0] + 1, count, dtype=index)
    matrix = sparse.csr_array((data.reshape(-1), columns.reshape(-1), starts), shape=shape)
    matrix.eliminate_zeros()  # so that zero wins over an infinity in a base
    return matrix


def _scattered(
    entries: Sequence[tuple[Array, Array]], targets: Sequence[Array], shape: tuple[int, int]
) -> Matrix:
    from scipy import sparse

    pieces = []
    for (columns, weights), places in zip(entries, targets):
        arrays = np.broadcast_arrays(weights, places, columns)
        present = arrays[0] != 0
        pieces.append([array[present] for array in arrays])
    data, rows, columns = map(np.concatenate, zip(*pieces))
    return sparse.csr_array((data.astype(_storable(data.dtype), copy=False), (rows, columns)), shape=shape)
