"""Which line of the user's an operation comes from. Lines are looked up only for `explain` and `profile`."""

import linecache
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from dualarray.core.errors import user_frame
from dualarray.pyinternals.thread_context import ThreadVar


class SourceLine(NamedTuple):
    """A line of the user's code. With `derivative`, it stands for the reverse pass of that line."""

    file: str
    number: int
    derivative: bool = False

    @property
    def text(self) -> str:
        """Empty if the source is lost, as it is after ``exec``."""
        return linecache.getline(self.file, self.number).rstrip()


#: Whether deferred values and tape nodes get a ``line``.
tracking = ThreadVar("dualarray_tracking", default=False)
#: The tape node whose rule is running, while lines are tracked.
reversing: ThreadVar[Any] = ThreadVar("dualarray_reversing", default=None)


class Statement(NamedTuple):
    """The user's line in the body of a loop that is being recorded, and about how often an iteration runs it."""

    line: SourceLine | None = None
    repeats: int = 1


#: While lines are tracked, the statement that is being recorded, which no frame runs.
recorded_statement: ThreadVar[Statement | None] = ThreadVar("dualarray_statement", default=None)


@contextmanager
def recording_statement(line: SourceLine | None = None, repeats: int = 1) -> Iterator[None]:
    """Attribute what the block records to `line`, or else to the line around it."""
    outer = recorded_statement.get() or Statement()
    token = recorded_statement.set(Statement(line or outer.line, repeats * outer.repeats))
    try:
        yield
    finally:
        recorded_statement.reset(token)


def current_line() -> SourceLine | None:
    """The user's line that is running, or the one whose reverse rule is."""
    if node := reversing.get():
        line = getattr(node, "line", None)
        return line and line._replace(derivative=True)
    frame = user_frame()
    return frame and SourceLine(frame.f_code.co_filename, frame.f_lineno)


def attribute_to_each(nodes: Iterable[Any]) -> Iterator[Any]:
    """The tape nodes, each of which gives its line to what is computed until the next is taken."""
    outer = reversing.get()
    try:
        for node in nodes:
            reversing.set(node)
            yield node
    finally:
        reversing.set(outer)
