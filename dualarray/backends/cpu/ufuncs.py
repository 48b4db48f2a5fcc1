"""Finds the compiled loops inside NumPy's ufuncs, so that native code can call them."""

import ctypes
from typing import Any

from dualarray.ir.dtypes import Shape

#: An operand's shape and strides.
Layout = tuple[Shape, tuple[int, ...]]


class _Ufunc(ctypes.Structure):
    """How NumPy's public struct starts."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
        ("ntypes", ctypes.c_int),
    )


def loop_of(ufunc: Any, char: str) -> tuple[int, int] | None:
    """The function and its data, for operands and results that all have this type. None if it cannot be had."""
    signature = f"{char * ufunc.nin}->{char * ufunc.nout}"
    struct = _Ufunc.from_address(id(ufunc))
    if struct.counts[:3] != [ufunc.nin, ufunc.nout, ufunc.nargs] or struct.ntypes != ufunc.ntypes:
        return None
    if signature not in ufunc.types or not struct.functions:
        return None
    number = ufunc.types.index(signature)
    function = struct.functions[number]
    return (function, struct.data[number] if struct.data else 0) if function else None


def as_one_axis(shape: Shape, strides: tuple[int, ...]) -> tuple[int, int] | None:
    """The length and the stride of these axes taken together, if they have one stride."""
    length, step = 1, 0
    for extent, stride in zip(reversed(shape), reversed(strides)):
        if length == 1:
            step = stride
        elif extent != 1 and stride != length * step:
            return None
        length *= extent
    return length, step if length > 1 else 0
