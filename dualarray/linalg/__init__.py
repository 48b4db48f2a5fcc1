"""The standard's linear algebra extension, and `lstsq`. Every function takes stacks of matrices."""

from numpy.linalg import LinAlgError

from dualarray.api.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from dualarray.linalg.decompositions import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    slogdet,
    svd,
    svdvals,
)
from dualarray.linalg.norms import matrix_norm, vector_norm
from dualarray.linalg.products import cross, diagonal, matrix_power, outer, trace
from dualarray.linalg.solving import inv, lstsq, matrix_rank, pinv, solve

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
