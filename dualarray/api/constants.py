"""Constants and dtypes."""

import math

import numpy as np

__all__ = [
    "bool",
    "complex64",
    "complex128",
    "e",
    "float32",
    "float64",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "nan",
    "newaxis",
    "pi",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

e = math.e
inf = math.inf
nan = math.nan
pi = math.pi
newaxis = None

# These are NumPy's scalar types, as in its own namespace, and each equals the ``.dtype`` of its arrays.
# The dtype objects would not do: float64's equals None, which array-agnostic code uses for "no dtype".
bool = np.bool_
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float32, float64 = np.float32, np.float64
complex64, complex128 = np.complex64, np.complex128
