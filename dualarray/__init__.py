"""Differentiable arrays with fused kernels. The public interface is ``__all__``, and nothing else."""

import typing as _typing

from dualarray import _deferred, api, compiler, numpy  # noqa: F401 (importing them registers their hooks)
from dualarray._version import __version__
from dualarray.api.constants import *
from dualarray.api.creation import *
from dualarray.api.data_types import astype, can_cast, finfo, iinfo, isdtype, result_type
from dualarray.api.elementwise import *
from dualarray.api.indexing import take, take_along_axis
from dualarray.api.inspection import __array_api_version__, __array_namespace_info__
from dualarray.api.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from dualarray.api.manipulation import *
from dualarray.api.searching import argmax, argmin, count_nonzero, nonzero, searchsorted, where
from dualarray.api.sets import isin, unique_all, unique_counts, unique_inverse, unique_values
from dualarray.api.sorting import argsort, sort
from dualarray.api.statistical import cumulative_prod, cumulative_sum, max, mean, min, prod, std, sum, var
from dualarray.api.utility import all, any, diff
from dualarray.array.dualarray import DualArray
from dualarray.core.errors import DerivativeError, DeviceError, ReplayWarning
from dualarray.core.settings import config
from dualarray.transforms.elementwise import elementwise
from dualarray.transforms.explain import explain
from dualarray.transforms.forward import dual, jvp, stop_gradient
from dualarray.transforms.reverse import grad, value_and_grad, vjp

if _typing.TYPE_CHECKING:
    from dualarray import fft, linalg
    from dualarray.interop.bridges import to_jax, to_torch
    from dualarray.interop.substitute import substitute
    from dualarray.transforms.checking import check_grads
    from dualarray.transforms.checkpointing import checkpoint, scan
    from dualarray.transforms.custom import custom_jvp, custom_vjp
    from dualarray.transforms.custom.numerical import numerical
    from dualarray.transforms.implicit import implicit
    from dualarray.transforms.jacobians import hessian, hvp, jacfwd, jacobian, jacrev
    from dualarray.transforms.jit import jit
    from dualarray.transforms.mapping import vmap
    from dualarray.transforms.profiling import profile
    from dualarray.transforms.sparse_jacobians import sparse_jacobian
else:

    def __getattr__(name):
        return globals().setdefault(name, _deferred.load(name))

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "DerivativeError",
    "DeviceError",
    "DualArray",
    "ReplayWarning",
    "__array_api_version__",
    "__array_namespace_info__",
    "__version__",
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "astype",
    "can_cast",
    "check_grads",
    "checkpoint",
    "config",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "custom_jvp",
    "custom_vjp",
    "diff",
    "dual",
    "elementwise",
    "explain",
    "fft",
    "finfo",
    "grad",
    "hessian",
    "hvp",
    "iinfo",
    "implicit",
    "isdtype",
    "isin",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "linalg",
    "matmul",
    "matrix_transpose",
    "max",
    "mean",
    "min",
    "nonzero",
    "numerical",
    "prod",
    "profile",
    "result_type",
    "scan",
    "searchsorted",
    "sort",
    "sparse_jacobian",
    "std",
    "stop_gradient",
    "substitute",
    "sum",
    "take",
    "take_along_axis",
    "tensordot",
    "to_jax",
    "to_torch",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "value_and_grad",
    "var",
    "vecdot",
    "vjp",
    "vmap",
    "where",
]
__all__ += api.constants.__all__
__all__ += api.creation.__all__
__all__ += api.elementwise.__all__
__all__ += api.manipulation.__all__
