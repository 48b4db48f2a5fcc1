"""Matrix arguments, as SciPy reads them."""

from typing import Annotated, Any

import numpy as np
import scipy.linalg

from dualarray.array.dualarray import wrap
from dualarray.core.devices import CPU
from dualarray.interop.marshalling import inexact, is_unbatched
from dualarray.interop.scipy.replacements import by_name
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


def _convert(name: str, function: Any, given: dict[str, Any]) -> bool:
    keys = [key for key, kind in function.__annotations__.items() if kind is Operand or kind is Square]
    keys = [key for key in keys if given.get(key) is not None]
    for key, x in zip(keys, operands(name, given.get("check_finite", True), *[given[key] for key in keys])):
        given[key] = x if function.__annotations__[key] is Operand else square(name, x)
    return bool(keys)


#: Annotations for the parameters that `routine` converts with `operands`, and checks with `square`.
Operand = Annotated[Any, "operand"]
Square = Annotated[Any, "square"]
routine = by_name(scipy.linalg, _convert)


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
