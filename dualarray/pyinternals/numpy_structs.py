"""Reads NumPy's C structs: an array's data pointer, and a ufunc's compiled loops for native code to call."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.pyinternals import self_test

_word_at = ctypes.c_size_t.from_address
_HEAD = object.__basicsize__

#: The private ufuncs of `numpy.linalg` that may be called, and their signatures, which fix their loops' arguments.
_LINALG = dict.fromkeys(("inv", "cholesky_lo"), "(m,m)->(m,m)")
_LINALG |= {"solve": "(m,m),(m,n)->(m,n)", "det": "(m,m)->()", "slogdet": "(m,m)->(),()"}


def _data_pointer(array: Any) -> int:
    return _word_at(id(array) + _HEAD).value


@self_test
def data_pointer_comes_first() -> bool:
    sample = np.arange(3)[1:]
    return _data_pointer(sample) == sample.ctypes.data


#: The address of an ndarray's first element. ``.ctypes`` takes five times as long as the struct.
address: Callable[[Any], int] = _data_pointer if data_pointer_comes_first() else lambda x: x.ctypes.data


class _Ufunc(ctypes.Structure):
    """How NumPy's public struct starts."""

    _fields_ = (
        ("head", ctypes.c_byte * _HEAD),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
        ("ntypes", ctypes.c_int),
    )


def _find_loop(ufunc: Any, char: str) -> tuple[int, int] | None:
    signature = f"{char * ufunc.nin}->{char * ufunc.nout}"
    struct = _Ufunc.from_address(id(ufunc))
    if struct.counts[:3] != [ufunc.nin, ufunc.nout, ufunc.nargs] or struct.ntypes != ufunc.ntypes:
        return None
    if signature not in ufunc.types or not struct.functions:
        return None
    number = ufunc.types.index(signature)
    function = struct.functions[number]
    return (function, struct.data[number] if struct.data else 0) if function else None


def _linalg_ufunc(name: str) -> Any:
    ufunc = getattr(sys.modules.get("numpy.linalg._umath_linalg"), name, None)
    signature = ufunc.signature if isinstance(ufunc, np.ufunc) else None
    return ufunc if str(signature).replace(" ", "") == _LINALG[name] else None


@self_test
def loops_can_be_called() -> bool:
    a, out = np.array([[1.0, 2.0], [0.0, 4.0]]), np.zeros((2, 2))
    function, data = _find_loop(_linalg_ufunc("inv"), "d")  # type: ignore[misc]
    arguments = [np.array(x, np.intp) for x in ([address(a), address(out)], [1, 2], [0, 0, 16, 8, 16, 8])]
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(function)(*map(address, arguments), data)
    return out.tolist() == [[1, -0.5], [0, 0.25]]


def loop_of(name: str, char: str) -> tuple[int, int] | None:
    """The function and the data of a ufunc's loop on operands of one type, or None if they cannot be had."""
    ufunc = _linalg_ufunc(name) if name in _LINALG else getattr(np, name)
    return _find_loop(ufunc, char) if ufunc and loops_can_be_called() else None
