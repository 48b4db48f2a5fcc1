"""The library's own exceptions, the user's line for their messages, and NumPy's error state."""

import functools
import os
import sys
from types import FrameType

import numpy as np

from dualarray.backends.protocol import DeviceError

__all__ = ["DerivativeError", "DeviceError", "traps_errors", "user_line"]

_LIBRARIES = tuple(
    folder + os.sep for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__))
)


class DerivativeError(TypeError):
    """A derivative cannot be computed, or would be lost."""

    __module__ = "dualarray"


def user_line() -> str:
    """``file:line`` of the innermost caller outside dualarray, NumPy, SciPy and CuPy."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        name = frame.f_code.co_filename
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if not name.startswith(_LIBRARIES) and package not in ("contextlib", "cupy", "scipy"):
            return f"{name}:{frame.f_lineno}"
        frame = frame.f_back
    return "an unknown line"


@functools.lru_cache(maxsize=16)
def _traps(state: object) -> bool:
    return not {"ignore", "warn"}.issuperset(np.geterr().values())


# numpy.geterr takes microseconds, so its answer is kept for as long as NumPy keeps the same state object.
_STATE = getattr(sys.modules.get("numpy._core._multiarray_umath"), "_extobj_contextvar", None)


def traps_errors() -> bool:
    """Whether ``numpy.errstate`` asks for more than a warning, which a kernel could not give."""
    return _traps(object() if _STATE is None else _STATE.get())
