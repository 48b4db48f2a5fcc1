"""What CuPy's functions compute where that is not what NumPy's do, as functions of host arrays."""

import numpy as np


def flushed(x):
    """CuPy's own kernels treat float32 subnormals as zeros."""
    if getattr(x, "dtype", None) != np.float32:
        return x
    return np.where(abs(x) < np.finfo(np.float32).tiny, np.copysign(np.float32(0), x), x)


def _floor_divide(x, y, **options):
    if np.result_type(x, y).kind != "f":
        return np.floor_divide(x, y, **options)
    return np.floor(np.divide(x, y), **options)


def _remainder(x, y, **options):
    if np.result_type(x, y).kind != "f":
        return np.remainder(x, y, **options)
    return np.subtract(x, _floor_divide(x, y) * y, **options)


def _power(x, y, **options):
    unchecked = np.result_type(x, y).kind == "i" and isinstance(y, np.ndarray)
    return np.power(x, np.maximum(y, 0) if unchecked else y, **options)


def _always_stable(function):
    def stable(a, axis=-1, kind=None):
        if kind not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        return function(a, axis, kind="stable")

    return stable


def _never_raising(function):
    """A matrix that has no answer gives NaNs, and the others in its stack are not affected."""

    def quiet(*arrays):
        try:
            return function(*arrays)
        except np.linalg.LinAlgError:
            if arrays[0].ndim > 2:
                return np.stack([quiet(*each) for each in zip(*arrays)])
            return np.full(arrays[-1].shape, np.nan, np.result_type(*arrays))

    return quiet


def _solve(a, b):
    if b.ndim > 1 and a.shape[:-1] != b.shape[:-1]:
        raise ValueError("the stacks of a and b are not broadcast")
    return _never_raising(np.linalg.solve)(a, b)


def _complex(x):
    return x.astype(np.promote_types(x.dtype, np.complex64))


DEPARTURES = {
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "power": _power,
    "sort": _always_stable(np.sort),
    "argsort": _always_stable(np.argsort),
    "solve": _solve,
    "inv": _never_raising(np.linalg.inv),
    "cholesky": _never_raising(np.linalg.cholesky),
    "eig": lambda a: tuple(map(_complex, np.linalg.eig(a))),
    "eigvals": lambda a: _complex(np.linalg.eigvals(a)),
}
