"""NumPy's names and signatures over DualArrays: ``import dualarray.numpy as np``.

Numeric arrays that it returns are DualArrays, so that values with derivatives can be written into them.
Importing it also lets NumPy's own functions take DualArrays.
"""

import sys as _sys
import typing as _typing

from dualarray.interop import hooks as _hooks  # noqa: F401
from dualarray.interop.numpy import modules as _modules

_sys.modules.update(_modules.submodules())
_sys.modules[__name__].__class__ = _modules.Namespace

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...
