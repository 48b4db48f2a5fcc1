"""NumPy's names and signatures over DualArrays: ``import dualarray.numpy as np``.

Numeric arrays that it returns are DualArrays, so that values with derivatives can be written into them.
Importing it also lets NumPy's own functions take DualArrays.
"""

import sys as _sys
import typing as _typing

from dualarray.array.dualarray import hooks as _hooks
from dualarray.interop.numpy import mirror as _mirror
from dualarray.interop.numpy.functions import call_function as _call_function
from dualarray.interop.numpy.ufuncs import call_ufunc as _call_ufunc

_hooks.ufunc = _call_ufunc
_hooks.function = _call_function

_sys.modules.update(_mirror.mirrors())
_sys.modules[__name__].__class__ = _mirror.Mirror

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...
