"""The frames of the running thread. An interpreter that does not show them has no callers."""

import sys
from collections.abc import Iterator
from types import FrameType

from dualarray.pyinternals import self_test


def caller(depth: int = 0) -> FrameType | None:
    """The frame that called the running function, or the one `depth` calls further out, if there is one."""
    try:
        return sys._getframe(depth + 2)
    except (AttributeError, ValueError):
        return None


def callers() -> Iterator[FrameType]:
    """The frame of the function that iterates, and then those of its callers, innermost first."""
    frame = caller()
    while frame is not None:
        yield frame
        frame = frame.f_back


@self_test
def frames_are_visible() -> bool:
    return next(callers()).f_code.co_name == "frames_are_visible"
