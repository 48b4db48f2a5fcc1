"""Refusals that the adopted code has caught, as ``except Exception: return 1e10`` does.

Without the transform that handler would not have run, so to go on would differentiate another function.
"""

from collections.abc import Iterable
from types import FrameType

from dualarray.capture.libraries import library_of
from dualarray.core.errors import UnsupportedError
from dualarray.pyinternals.code_usage import usage_of
from dualarray.transforms.adoption import call_adopted


def _has_handler(frame: FrameType) -> bool:
    if library_of(frame.f_globals) is not None:
        return False
    usage = usage_of(frame.f_code)
    return usage.handles_errors and "DerivativeError" not in (*usage.globals, *usage.attributes)


def _catcher(error: UnsupportedError) -> FrameType | None:
    frame = error.__traceback__.tb_frame if error.__traceback__ else None  # the last that it reached
    if frame and frame.f_code.co_name == "__float__":  # NumPy has passed on a ValueError in its place
        while frame := frame.f_back:
            if _has_handler(frame) or frame.f_code is call_adopted.__code__:
                break
    return frame if frame and _has_handler(frame) else None


def raise_swallowed(refusals: Iterable[UnsupportedError]) -> None:
    for error in refusals:
        if frame := _catcher(error):
            error.add_note(
                f"A handler in {frame.f_code.co_name} caught this error, which changed what the function "
                "computes. To handle it on purpose, catch DerivativeError by name."
            )
            raise error
