"""Conversions between SciPy's plain arrays and the DualArrays that a solver computes with."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.conversions import BatchedValueError, peek
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import to_value
from dualarray.core.values import Traced, has_derivative, is_active, primal_data
from dualarray.ir.dtypes import FLOAT64


def array(x: Any, dtype: Any = None) -> Any:
    """A new DualArray with the contents of `x`, which may be a list of them."""
    return wrap(to_value("a solver", x, None, dtype and np.dtype(dtype)))


def real(x: Any) -> Any:
    """`x` in double precision, in which SciPy's solvers work."""
    return array(x, FLOAT64)


def double(x: Any) -> Any:
    """`x` in double precision, real or complex."""
    x = array(x)
    return array(x, np.result_type(x.dtype, FLOAT64))


def carries_derivative(x: Any) -> bool:
    return isinstance(x, DualArray) and has_derivative(x._read())


def is_traced(x: DualArray) -> bool:
    """Whether it depends on the arguments of a function that `jit` is recording."""
    data = primal_data(x._read())
    return type(data) is Traced and data.trace.open


def is_variable(x: Any) -> bool:
    """Whether `x` is or holds an array that a transform follows, so that SciPy must not have it."""
    if isinstance(x, DualArray):
        return is_active(x._read()) or is_traced(x)
    if isinstance(x, dict):
        return any(map(is_variable, x.values()))
    return isinstance(x, (list, tuple)) and any(map(is_variable, x))


def plain(x: Any) -> Any:
    """`x` with ndarrays and NumPy's scalars in place of DualArrays, whose derivatives are dropped."""
    if isinstance(x, DualArray):
        return np.array(peek(x._read(), "a solver"))[()]
    return type(x)(map(plain, x)) if type(x) in (list, tuple) else x


def as_tuple(args: Any) -> tuple[Any, ...]:
    """The ``args`` of a solver, which may be one argument by itself."""
    return args if isinstance(args, tuple) else (args,)


class Variable(BaseException):
    """Ends SciPy's attempt at a problem. It is no `Exception`, so that no handler of SciPy's takes it."""


def for_scipy(callback: Callable[..., Any]) -> Callable[..., Any]:
    """`callback`, for an attempt by SciPy that must end if the result turns out to be variable."""

    def call(*args: Any) -> Any:
        try:
            result = callback(*args)
        except BatchedValueError:  # it compares its argument with a parameter that vmap maps
            raise Variable from None
        if is_variable(result):
            raise Variable
        return plain(result)

    return call
