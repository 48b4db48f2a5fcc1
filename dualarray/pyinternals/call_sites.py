"""Where a call came from. Without frames there is no caller, and so no names."""

import inspect
from types import FrameType
from typing import Any

from dualarray.pyinternals import self_test
from dualarray.pyinternals.frames import caller, callers


def caller_globals(depth: int = 0) -> dict[str, Any]:
    """The globals of the code that called the running function, or of the code `depth` calls further out."""
    frame = caller(depth + 1)
    return frame.f_globals if frame else {}


def is_function_of(names: Any) -> bool:
    """Whether the running function was called by a function with these globals, rather than by a module's body."""
    frame = caller(1)
    return bool(frame and frame.f_code.co_flags & inspect.CO_OPTIMIZED and frame.f_globals is names)


def outside_caller() -> FrameType | None:
    """The innermost frame that is not dualarray's."""
    return next((x for x in callers() if not x.f_globals.get("__name__", "").startswith("dualarray.")), None)


def outside_variables() -> tuple[Any, Any]:
    """The locals and the globals of the `outside_caller`."""
    frame = outside_caller()
    return (frame.f_locals, frame.f_globals) if frame else ({}, {})


@self_test
def callers_are_found() -> bool:
    return (lambda: is_function_of(globals()) and caller_globals() is globals())()
