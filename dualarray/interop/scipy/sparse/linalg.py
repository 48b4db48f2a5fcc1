"""``scipy.sparse.linalg``: direct solves, and the entries of the iterative solvers."""

import functools
from typing import Any

import numpy as np
import scipy.sparse.linalg

from dualarray.array.dualarray import wrap
from dualarray.interop.marshalling import has_arrays, inexact, writable
from dualarray.interop.registry import implements, register
from dualarray.interop.scipy import systems
from dualarray.interop.scipy.replacements import Constructor
from dualarray.interop.scipy.solvers.replacement import Solver
from dualarray.interop.scipy.solvers.sparse.eigenpairs import eigsh
from dualarray.interop.scipy.solvers.sparse.exponential import expm_multiply
from dualarray.interop.scipy.solvers.sparse.krylov import krylov
from dualarray.interop.scipy.solvers.sparse.operators import (
    IncompleteFactors,
    LinearOperator,
    as_linear_operator,
)
from dualarray.interop.scipy.sparse.matrix import SparseMatrix, as_matrix, is_matrix
from dualarray.interop.scipy.sparse.patterns import Sparse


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


@implements(scipy.sparse.linalg, "spsolve")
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


def _solver(original: Any, A: Any) -> Any:
    return Factors(A, original).solve if is_matrix(A) else original


@implements(scipy.sparse.linalg, "splu", replace_with=functools.partial(Constructor, _factors))
def _splu(A: Any, *args: Any, **options: Any) -> Any:
    return Factors(A) if is_matrix(A) else NotImplemented


@implements(scipy.sparse.linalg, "factorized", replace_with=functools.partial(Constructor, _solver))
def _factorized(A: Any) -> Any:
    return Factors(A).solve if is_matrix(A) else NotImplemented


def _iteration(name: str, original: Any, implementation: Any) -> Solver:
    return Solver(name, original, functools.partial(implementation, original))


_KRYLOV = ("bicgstab", "cg", "cgs", "gcrotmk", "gmres", "lgmres", "minres", "tfqmr")
register(
    scipy.sparse.linalg,
    {"eigsh": eigsh, "expm_multiply": expm_multiply, **dict.fromkeys(_KRYLOV, krylov)},
    _iteration,
)
register(
    scipy.sparse.linalg, {"aslinearoperator": as_linear_operator, "LinearOperator": LinearOperator}, Solver
)
register(scipy.sparse.linalg, {"spilu": IncompleteFactors})
