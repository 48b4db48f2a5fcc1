"""Recognises SciPy's sparse matrices as they try out the other operand of an operator.

Their operators know no protocol for yielding. They convert the operand, and leave the operation to it only if
that gives an object array without axes. If SciPy renames its methods, the conversion is an ordinary one, which
refuses to drop a derivative.
"""

import sys
from types import FrameType
from typing import Any

import numpy as np

from dualarray.pyinternals import self_test

_PROBES = ("_matmul_dispatch", "_mul_dispatch", "_multiply_2d_with_broadcasting", "_divide")
_OPERATORS = ("__matmul__", "__mul__", "__truediv__")


def is_probing() -> bool:
    """Whether the ``__array__`` that asks was called by an operator of a sparse matrix."""
    frame: FrameType | None = sys._getframe(1).f_back
    if frame is None or frame.f_code.co_name not in _PROBES:
        return False
    while frame is not None and frame.f_globals.get("__name__", "").startswith("scipy.sparse."):
        if frame.f_code.co_name in _OPERATORS:
            return True
        frame = frame.f_back
    return False


@self_test
def _sparse_operators_yield() -> bool:
    import scipy.sparse

    def convert(*args: Any, **kwargs: Any) -> Any:
        return np.empty((), object) if is_probing() else np.ones(1)

    operand = type("Operand", (), {"__array__": convert, "__rmatmul__": lambda *_: "yielded"})()
    return bool(scipy.sparse.csr_array(np.eye(1)) @ operand == "yielded")
