"""The library's own exceptions, and how messages find the user's line."""

import os
import sys
from types import FrameType

import numpy as np

from dualarray.backends.protocol import DeviceError

__all__ = ["DerivativeError", "DeviceError", "user_line"]

_LIBRARIES = tuple(
    folder + os.sep for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__))
)


class DerivativeError(TypeError):
    """A derivative cannot be computed, or would be lost."""

    __module__ = "dualarray"


def user_line() -> str:
    """``file:line`` of the innermost caller outside dualarray and NumPy."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        name = frame.f_code.co_filename
        if not name.startswith(_LIBRARIES) and not name.endswith("contextlib.py"):
            return f"{name}:{frame.f_lineno}"
        frame = frame.f_back
    return "an unknown line"
