"""The dtypes an array can have, which are NumPy's own dtype objects, and their layout in memory."""

import functools
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
#: An array's shape and strides.
Layout: TypeAlias = tuple[Shape, tuple[int, ...]]

BOOL: DType = np.dtype("bool")
INTEGERS: tuple[DType, ...] = tuple(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))
INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64 = INTEGERS
_INEXACT: tuple[DType, ...] = tuple(map(np.dtype, ("f2", "f4", "f8", "c8", "c16")))
FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128 = _INEXACT

#: What a kernel instruction can hold.
KERNEL_DTYPES = frozenset({BOOL, *INTEGERS, FLOAT32, FLOAT64})

#: What the compiler can put in a kernel, where a complex number is two floats.
FUSED_DTYPES = KERNEL_DTYPES | {COMPLEX64, COMPLEX128}

#: What can carry a derivative.
INEXACT = frozenset(_INEXACT)

#: Each supported dtype, mapped to the one object that stands for it (``longlong`` equals ``int64``).
CANONICAL = {dtype: dtype for dtype in KERNEL_DTYPES | INEXACT}


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def complex_dtype(dtype: DType) -> DType:
    """The narrowest complex dtype whose parts hold this float."""
    return np.promote_types(dtype, COMPLEX64)


def part_offsets(dtype: DType) -> range:
    """The byte at which each part of an element starts: the real one, and the imaginary one if there is."""
    return range(0, dtype.itemsize, real_dtype(dtype).itemsize)


def signed_dtype(dtype: DType) -> DType:
    """The signed integer as wide as `dtype`."""
    return np.dtype(f"i{dtype.itemsize}")


def unsigned_dtype(dtype: DType) -> DType:
    """The unsigned integer as wide as `dtype`."""
    return np.dtype(f"u{dtype.itemsize}")


@functools.lru_cache(maxsize=2048)
def contiguous_strides(shape: Shape, itemsize: int) -> tuple[int, ...]:
    """The strides of C order, but zero along axes of length one."""
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize if extent != 1 else 0)
        itemsize *= extent
    return tuple(reversed(strides))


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


def is_supported(dtype: DType) -> bool:
    """Whether arrays can hold this dtype of NumPy's, in either byte order."""
    return dtype in CANONICAL or (not dtype.isnative and dtype.newbyteorder() in CANONICAL)
