"""Takes dualarray's own frames out of the tracebacks that leave a transform."""

import functools
from collections.abc import Callable
from types import TracebackType
from typing import ParamSpec, TypeVar

from dualarray.core.errors import is_user_frame
from dualarray.core.settings import settings

P = ParamSpec("P")
R = TypeVar("R")

#: The package, and the modules through which only its context managers run.
_HIDDEN = ("dualarray", "contextlib")
#: What dualarray raises on purpose. Any other error that starts in its frames may be a fault of its own.
_EXPECTED = (TypeError, ValueError, IndexError, ArithmeticError, RuntimeError, MemoryError, Warning)
_NOTE = "dualarray's frames are hidden. To see them, set DUALARRAY_FULL_TRACEBACKS=1."


def _is_hidden(entry: TracebackType) -> bool:
    return str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0] in _HIDDEN


def _shorten_one(error: BaseException) -> None:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    starts_here = bool(entries) and _is_hidden(entries[-1])
    # The libraries between the user's line and a frame of ours only passed the call on.
    end = len(entries)
    while end and not is_user_frame(entries[end - 1].tb_frame) and not _is_hidden(entries[end - 1]):
        end -= 1
    if end and _is_hidden(entries[end - 1]) and any(is_user_frame(each.tb_frame) for each in entries):
        while not is_user_frame(entries[-1].tb_frame):
            entries.pop()
    for each in reversed(entries):
        if not _is_hidden(each):
            entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    error.__traceback__ = entry
    if starts_here and not isinstance(error, _EXPECTED) and _NOTE not in getattr(error, "__notes__", ()):
        error.add_note(_NOTE)


def shorten(error: BaseException) -> None:
    """Shorten the tracebacks of an error and its causes. A bare ``raise`` then adds no frame of ours."""
    seen: set[int] = set()
    waiting: list[BaseException | None] = [] if settings().full_tracebacks else [error]
    while waiting:
        if (each := waiting.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            _shorten_one(each)
            waiting += [each.__cause__, each.__context__]


def with_short_tracebacks(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            shorten(error)
            raise

    return call
