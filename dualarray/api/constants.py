"""Constants and dtypes."""

import math

from dualarray.ir import dtypes

e = math.e
inf = math.inf
nan = math.nan
pi = math.pi
newaxis = None

bool = dtypes.BOOL
int8, int16, int32, int64, uint8, uint16, uint32, uint64 = dtypes.INTEGERS
float32 = dtypes.FLOAT32
float64 = dtypes.FLOAT64
complex64 = dtypes.COMPLEX64
complex128 = dtypes.COMPLEX128
