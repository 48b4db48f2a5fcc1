"""Elementwise primitives that Python's ``math`` has and NumPy lacks."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.backends.protocol import Buffer
from dualarray.core.values import Value
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.ufuncs import exp, multiply, negative, square


def _each(function: Callable[[float], float], library: Any, x: Buffer) -> Buffer:
    """Apply a function to one element at a time, on the host. A GPU comes here only with fusion off."""
    host = x if library is np else x.get()
    return library.asarray(np.asarray(np.frompyfunc(function, 1, 1)(host), x.dtype))


def _bell(x: Value, height: float) -> Value:
    return multiply(exp(negative(square(x))), height / math.sqrt(math.pi))


erf = Elementwise("erf", "erf", lambda x: _bell(x, 2), evaluate=functools.partial(_each, math.erf))
erfc = Elementwise("erfc", "erfc", lambda x: _bell(x, -2), evaluate=functools.partial(_each, math.erfc))
