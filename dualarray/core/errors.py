"""The library's own exceptions, the user's line for their messages, and NumPy's error state."""

import functools
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import ClassVar

import numpy as np

from dualarray.backends.protocol import DeviceError

__all__ = ["DerivativeError", "DeviceError", "UnsupportedError", "traps_errors", "user_frame", "user_line"]

_LIBRARIES = tuple(
    folder + os.sep for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__))
)
#: Packages that call dualarray on the user's behalf.
_CLIENTS = sys.stdlib_module_names | frozenset(
    ("array_api_compat", "array_api_extra", "cupy", "matplotlib", "pandas", "scipy", "sklearn")
)


class UnsupportedError(TypeError):
    """An error that the program would not have met with NumPy's arrays."""

    #: It is told of each, so that none can be caught and go unnoticed. Adoption provides it.
    observer: ClassVar[Callable[["UnsupportedError"], None] | None] = None

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if UnsupportedError.observer is not None:
            UnsupportedError.observer(self)


class DerivativeError(UnsupportedError):
    """A derivative cannot be computed, or would be lost."""

    __module__ = "dualarray"


def user_frame() -> FrameType | None:
    """The innermost caller outside dualarray, NumPy and the libraries that are built on them."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if not frame.f_code.co_filename.startswith(_LIBRARIES) and package not in _CLIENTS:
            break
        frame = frame.f_back
    return frame


def user_line() -> str:
    """``file:line`` of the `user_frame`."""
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown line"


@functools.lru_cache(maxsize=16)
def _traps(state: object) -> bool:
    return not {"ignore", "warn"}.issuperset(np.geterr().values())


# numpy.geterr takes microseconds, so its answer is kept for as long as NumPy keeps the same state object.
_STATE = getattr(sys.modules.get("numpy._core._multiarray_umath"), "_extobj_contextvar", None)


def traps_errors() -> bool:
    """Whether ``numpy.errstate`` asks for more than a warning, which a kernel could not give."""
    return _traps(object() if _STATE is None else _STATE.get())
