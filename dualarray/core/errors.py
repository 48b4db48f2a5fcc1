"""The library's own exceptions, the user's line for their messages, and NumPy's error state."""

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import ClassVar

import numpy as np

from dualarray.backends.protocol import DeviceError
from dualarray.pyinternals.frames import callers
from dualarray.pyinternals.numpy_errstate import traps_errors

__all__ = [
    "DerivativeError",
    "DeviceError",
    "ReplayWarning",
    "UnsupportedError",
    "is_ours",
    "is_user_frame",
    "traps_errors",
    "user_frame",
    "user_line",
]

_LIBRARIES = tuple(
    folder + os.sep for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__))
)
#: Packages that call dualarray on the user's behalf, and those that it calls itself.
_CLIENTS = sys.stdlib_module_names | frozenset(
    """array_api_compat array_api_extra cupy jax matplotlib opt_einsum pandas scipy sklearn torch xarray
    dualarray llvmlite optree platformdirs threadpoolctl""".split()  # noqa: SIM905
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


class ReplayWarning(UserWarning):
    """`jit` or a long loop runs in Python and not natively. The message gives the line and the reason."""

    __module__ = "dualarray"


def is_ours(filename: str) -> bool:
    """Whether a source file is dualarray's or NumPy's."""
    return filename.startswith(_LIBRARIES)


def is_user_frame(frame: FrameType) -> bool:
    """Whether the frame is outside dualarray, NumPy and the libraries that are built on them."""
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    is_library = package in _CLIENTS or package.startswith("namedtuple_")
    return not is_library and not frame.f_code.co_filename.startswith(_LIBRARIES)


def user_frame() -> FrameType | None:
    """The innermost caller that is the user's."""
    return next(filter(is_user_frame, callers()), None)


def user_line() -> str:
    """``file:line`` of the `user_frame`."""
    frame = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown line"
