"""``scipy.sparse.linalg``: direct solves, differentiable in the entries and in the right-hand side."""

from typing import Any

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.interop.scipy import systems
from dualarray.interop.scipy.sparse.matrix import SparseMatrix, as_matrix, is_matrix
from dualarray.interop.scipy.sparse.patterns import Sparse
from dualarray.interop.scipy.standins import Constructor, has_arrays, inexact, writable


def _solved(name: str, matrix: SparseMatrix, b: Any, transpose: bool = False) -> Any:
    entries, b = inexact(name, matrix._entries, b)
    if b.ndim not in (1, 2) or matrix.shape != (len(b),) * 2:
        raise ValueError(
            f"{name}: needs a square matrix and as many rows of b, received {matrix.shape} and {b.shape}"
        )
    x = systems.solve(
        Sparse(matrix._pattern, transpose), entries[None]._read(), b.reshape(len(b), -1)._read()
    )
    return wrap(x).reshape(b.shape)


def _spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    if not is_matrix(A) or is_matrix(b):
        return NotImplemented
    x = _solved("spsolve", as_matrix(A), b)
    return x.ravel() if x.size == len(x) else x


class Factors:
    """What ``splu`` gives. `original` is SciPy's, if the matrix has no derivative."""

    def __init__(self, matrix: Any, original: Any = None) -> None:
        self._matrix, self._original, self.shape = as_matrix(matrix), original, matrix.shape

    def __getattr__(self, name: str) -> Any:
        return getattr(self._matrix if self._original is None else self._original, name)

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        if self._original is not None and not has_arrays([rhs]):
            return writable(
                getattr(self._original, "solve", self._original)(rhs, *([] if trans == "N" else [trans]))
            )
        if trans == "H":
            return np.conj(_solved("solve", self._matrix, np.conj(rhs), True))
        return _solved("solve", self._matrix, rhs, trans == "T")


def _factors(original: Any, A: Any, *args: Any, **options: Any) -> Any:
    return Factors(A, original) if is_matrix(A) else original


COVERED = {
    "spsolve": _spsolve,
    "splu": Constructor(lambda A, *args, **options: Factors(A) if is_matrix(A) else NotImplemented, _factors),
    "factorized": Constructor(
        lambda A: Factors(A).solve if is_matrix(A) else NotImplemented,
        lambda original, A: Factors(A, original).solve if is_matrix(A) else original,
    ),
}
