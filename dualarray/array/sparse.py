"""Operators between a `DualArray` and one of SciPy's sparse matrices."""

import sys
from collections.abc import Callable
from typing import Any


class _Hooks:
    #: ``(the ufunc's name, left, right)``. The layer that stands in for SciPy provides it.
    operate: Callable[[str, Any, Any], Any]


hooks = _Hooks()

_PROBES = ("_matmul_dispatch", "_mul_dispatch", "_multiply_2d_with_broadcasting", "_divide")
_OPERATORS = ("__matmul__", "__mul__", "__truediv__")


def is_sparse(obj: object) -> bool:
    issparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return issparse is not None and issparse(obj)


def is_probing() -> bool:
    """Whether the ``__array__`` that asks was called by a sparse matrix, to try out an operator's operand.

    Its operators know no protocol for yielding. They convert the operand, and leave the operation to it only if that
    gives an object array without axes.
    """
    frame = sys._getframe(1).f_back
    if frame is None or frame.f_code.co_name not in _PROBES:
        return False
    while frame is not None and frame.f_globals.get("__name__", "").startswith("scipy.sparse."):
        if frame.f_code.co_name in _OPERATORS:
            return True
        frame = frame.f_back
    return False
