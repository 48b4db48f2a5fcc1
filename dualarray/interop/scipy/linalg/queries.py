"""The functions that choose a routine of the BLAS or LAPACK by the dtypes of arrays, whose values they do not read."""

import scipy.linalg

from dualarray.interop.numpy.functions.attributes import on_outlines
from dualarray.interop.registry import register

for _name in ("find_best_blas_type", "get_blas_funcs", "get_lapack_funcs"):
    register(scipy.linalg, {_name: on_outlines(getattr(scipy.linalg, _name))})
