"""Eager evaluation where NumPy's is not the Array API standard's, or loses its digits.

Each function takes NumPy or CuPy, and buffers.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.backends.protocol import Buffer
from dualarray.ir.builder import Pair, Term
from dualarray.ops.unfused_lowerings import interpret

Evaluation = Callable[..., Buffer]


def as_kernels_do(lower: Callable[[Pair], Term]) -> Evaluation:
    """An evaluation of a complex function that follows its lowering, in place of the library's."""
    return lambda library, z: interpret(lower, library, z)


def where_not_finite(name: str, lower: Callable[[Pair], Term]) -> Evaluation:
    """An evaluation of a complex function: the library's at finite arguments, and the lowering's elsewhere."""

    def evaluate(library: Any, z: Buffer) -> Buffer:
        function, finite = getattr(library, name), library.isfinite(z)
        if library is np and finite.all():
            return function(z)
        return library.where(finite, function(library.where(finite, z, 0)), interpret(lower, library, z))[()]

    return evaluate


def floor_divide(library: Any, x: Buffer, y: Buffer) -> Buffer:
    """``x // y``, which with an infinite operand is ``x / y``. NumPy has NaN for inf // 2, and -1 for -2 // inf."""
    infinite = library.isinf(x) | library.isinf(y)
    if library is np and not np.count_nonzero(infinite):
        return np.floor_divide(x, y)
    ordinary = library.floor_divide(library.where(infinite, 1, x), y)
    return library.where(infinite, x / library.where(infinite, y, 1), ordinary)[()]


def power(library: Any, x: Buffer, y: Buffer) -> Buffer:
    """NumPy takes a square root for an exponent of 0.5 that repeats, which is wrong at -0 and -inf."""
    if library is np and (np.count_nonzero(y == 0.5) if y.shape else y == 0.5):
        suspect = (x == 0) | (x == -math.inf)
        if np.count_nonzero(suspect):
            x = np.where(suspect & (y == 0.5), abs(x), x)
    return library.power(x, y)
