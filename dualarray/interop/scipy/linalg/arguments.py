"""Matrix arguments, as SciPy reads them."""

from typing import Any

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.core.devices import CPU
from dualarray.interop.marshalling import inexact, is_unbatched
from dualarray.linalg.primitives.stacks import below_diagonal, hermitian_from_lower, on_diagonal


def operands(name: str, check_finite: bool, *arrays: Any) -> list[Any]:
    """DualArrays of one dtype that LAPACK has.

    Likelihoods catch the error of `check_finite`, so it is raised. Under vmap it cannot be, and on a GPU it
    would have to wait for the device.
    """
    found = [x.astype(np.float32) if x.dtype == np.float16 else x for x in inexact(name, *arrays)]
    for x in found if check_finite else ():
        if x.device is CPU and is_unbatched(x) and not np.isfinite(x).all():
            raise ValueError(f"{name}: array must not contain infs or NaNs, received one of shape {x.shape}")
    return found


def square(name: str, a: Any) -> Any:
    a = a.reshape(1, 1) if a.shape in ((), (1,)) else a
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"{name}: needs a square matrix or a stack of them, received shape {a.shape}")
    return a


def adjoint(a: Any) -> Any:
    return a.mT.conj() if a.dtype.kind == "c" else a.mT


def hermitian(a: Any, lower: bool) -> Any:
    """The matrix that one triangle stands for."""
    return wrap(hermitian_from_lower((a if lower else adjoint(a))._read()))


def symmetric(a: Any, lower: bool) -> Any:
    half = wrap(below_diagonal((a if lower else a.mT)._read()))
    return np.where(wrap(on_diagonal(a._read())), a, half + half.mT)


def with_unit_diagonal(a: Any) -> Any:
    return np.where(wrap(on_diagonal(a._read())), 1, a)
