"""NumPy's own functions on DualArrays, through ``__array_ufunc__`` and ``__array_function__``."""

from dualarray.array.dualarray import hooks
from dualarray.numpy.functions import call_function
from dualarray.numpy.ufuncs import call_ufunc

hooks.ufunc = call_ufunc
hooks.function = call_function

__all__: list[str] = []
