"""NumPy's names and signatures over DualArrays: ``import dualarray.numpy as np``.

Numeric arrays that it returns are DualArrays, so that values with derivatives can be written into them.
Importing it also lets NumPy's own functions take DualArrays.
"""

import sys as _sys
import typing as _typing

from dualarray.array.dualarray import hooks as _hooks
from dualarray.numpy.functions import call_function as _call_function
from dualarray.numpy.mirror import Mirror as _Mirror
from dualarray.numpy.ufuncs import call_ufunc as _call_ufunc

if _typing.TYPE_CHECKING:  # the names are made on first use, so editors are shown NumPy's signatures
    from numpy import *  # noqa: F403

_hooks.ufunc = _call_ufunc
_hooks.function = _call_function

_sys.modules[__name__].__class__ = _Mirror
