"""Tells which lines a call runs, each once and before it runs, by means of ``sys.settrace``.

A debugger or a coverage tool that was tracing the thread goes on getting its events.
"""

import dis
import sys
from collections.abc import Callable, Collection, Iterator
from types import FrameType
from typing import Any, TypeVar

from dualarray.pyinternals import self_test

T = TypeVar("T")


class LineWatcher:
    """Subclasses say which frames they want to hear of.

    Attributes:
        ignored: the ids of globals whose functions need no `enter`. Most calls end at this test.
        displaced: whether another trace function took over meanwhile, so that lines may have been missed.
    """

    def __init__(self) -> None:
        self.ignored: set[int] = set()
        self.displaced = False
        self._previous: Any = None
        self._installed: Any = None
        self._base: FrameType | None = None

    def enter(self, frame: FrameType) -> dict[int | None, Any] | None:
        """The entries for the lines of a frame that is starting. Each is removed as it is passed to `line`."""
        raise NotImplementedError

    def line(self, frame: FrameType, entry: Any) -> None:
        raise NotImplementedError

    def callers(self, frame: FrameType | None) -> Iterator[FrameType]:
        """A frame and its callers, as far as the function that is watched."""
        while frame is not None and frame is not self._base:
            yield frame
            frame = frame.f_back

    def watch(self, function: Callable[..., Any], args: Collection[Any], kwargs: dict[str, Any]) -> Any:
        """``function(*args, **kwargs)``, with its lines reported."""
        self._previous, self._base = sys.gettrace(), sys._getframe()
        self._installed = self._trace_function() if self._previous is None else self._chained(None, None)
        try:
            sys.settrace(self._installed)
            return function(*args, **kwargs)
        finally:
            current = sys.gettrace()
            self.displaced = current is not self._installed
            if current is self._installed or current is None:
                sys.settrace(self._previous)
            self._installed = self._base = None

    def _trace_function(self) -> Callable[[FrameType, str, Any], Any]:
        ignored = self.ignored

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            return None if id(frame.f_globals) in ignored else self._line_function(frame)

        on_call.may_pause = sys.version_info < (3, 12)  # type: ignore[attr-defined]
        return on_call

    def _line_function(self, frame: FrameType) -> Any:
        pending = self.enter(frame)
        if not pending:
            return None
        if None in pending:  # instructions that belong to no line
            self.line(frame, pending.pop(None))

        def on_line(frame: FrameType, event: str, argument: Any) -> None:
            if event == "line" and frame.f_lineno in pending:
                self.line(frame, pending.pop(frame.f_lineno))

        return on_line

    def _chained(self, ours: Any, theirs: Any) -> Callable[[FrameType, str, Any], Any]:
        """A trace function that serves both this watcher and the previous trace function."""

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            if event == "call":
                others = self._previous(frame, event, argument)
                if sys.gettrace() is self._previous:  # coverage.py installs itself again at each call
                    sys.settrace(self._installed)
                own = None if id(frame.f_globals) in self.ignored else self._line_function(frame)
                return self._chained(own, others) if own or others else None
            for function in (ours, theirs):
                if function is not None:
                    function(frame, event, argument)
            return None

        return on_event


def unwatched(function: Callable[..., T], *args: Any) -> T:
    """Call a function that runs none of the user's code, at the speed that it has when nothing is watched.

    From 3.12 on, each change of the trace function instruments all running code again, so there it is left on.
    """
    tracer = sys.gettrace()
    if not getattr(tracer, "may_pause", False):
        return function(*args)
    try:
        sys.settrace(None)
        return function(*args)
    finally:
        sys.settrace(tracer)


def keep_cell_writes(frame: FrameType) -> None:
    """Keep what a trace function wrote to cells. Before 3.13, an older copy of the locals could undo it."""
    if sys.version_info < (3, 13):
        frame.f_locals  # noqa: B018 (reading it brings the copy up to date)


def has_handlers(frame: FrameType) -> bool:
    """Whether the frame is inside a ``try`` or a ``with``, which an exception would run."""
    entries = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
    return any(entry.start <= frame.f_lasti < entry.end for entry in entries)


@self_test
def handlers_are_found() -> bool:
    outside = has_handlers(sys._getframe())
    try:
        return has_handlers(sys._getframe()) and not outside
    finally:
        del outside


@self_test
def lines_are_reported() -> bool:
    seen = []

    class Lines(LineWatcher):
        def enter(self, frame: FrameType) -> dict[int | None, Any]:
            return {line: line for line in range(9)}

        def line(self, frame: FrameType, entry: Any) -> None:
            seen.append(entry)

    names: dict[str, Any] = {}
    exec("def f(x):\n if x:\n  x = 1\n for _ in 'ab':\n  x = 2\n return x", names)
    return Lines().watch(names["f"], (0,), {}) == 2 and seen == [2, 4, 5, 6]
