"""Reports every call, and every line of chosen frames, by means of ``sys.settrace``.

A debugger or a coverage tool hears nothing meanwhile, and is put back afterwards.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from dualarray.pyinternals import self_test

TraceFunction = Callable[[FrameType, str, Any], Any]


def _traced(on_call: TraceFunction, function: Callable[[], Any]) -> Any:
    previous = sys.gettrace()
    try:
        sys.settrace(on_call)
        return function()
    finally:
        sys.settrace(previous)


@self_test
def _reports_events() -> bool:
    events: list[str] = []

    def note(frame: FrameType, event: str, argument: Any) -> Any:
        events.append(event)
        return note

    return _traced(note, lambda: 1) == 1 and events == ["call", "line", "return"]


def call_traced(on_call: TraceFunction, function: Callable[[], Any]) -> Any:
    """``function()``, with `on_call` as the trace function of this thread."""
    if not _reports_events():
        raise RuntimeError("profile: this interpreter does not report the lines that it runs; use explain")
    return _traced(on_call, function)
