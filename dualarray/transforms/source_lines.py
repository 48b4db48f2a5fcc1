"""Which line of the user's each deferred operation and each tape node comes from.

Ordinary calls must not pay for this, so nothing in the engine asks for it. Instead, the constructors of
`Pending` and `Node` are wrapped for as long as some `explain` runs, in any thread.
"""

import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from dualarray.autodiff import backward, regions, tape
from dualarray.core.errors import user_frame
from dualarray.core.values import Pending
from dualarray.pyinternals.locks import process_lock


class SourceLine(NamedTuple):
    """A line of the user's code. With `derivative`, it stands for the reverse pass of that line."""

    file: str
    number: int
    derivative: bool = False

    @property
    def text(self) -> str:
        """Empty if the source is lost, as it is after ``exec``."""
        return linecache.getline(self.file, self.number).rstrip()


#: The lines of objects, by id, so that no object lives longer. A new object overwrites the entry of a dead one.
Origins = dict[int, SourceLine]

#: The functions that apply the rule of their local variable ``node``.
_SWEEPS = (backward.propagate.__code__, regions.store.__code__)

_origins: ContextVar[Origins | None] = ContextVar("dualarray_origins", default=None)
_constructors: dict[Any, Callable[..., None]] = {kind: kind.__init__ for kind in (Pending, tape.Node)}
_running: list[Origins] = []
_lock = process_lock()


def _origin(origins: Origins) -> SourceLine | None:
    user, frame = user_frame(), sys._getframe().f_back
    while frame is not None and frame is not user:
        if frame.f_code in _SWEEPS:
            line = origins.get(id(frame.f_locals.get("node")))
            return line and line._replace(derivative=True)
        frame = frame.f_back
    return user and SourceLine(user.f_code.co_filename, user.f_lineno)


def _noting(construct: Callable[..., None]) -> Callable[..., None]:
    def __init__(self: object, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        if (origins := _origins.get()) is not None:
            origins.pop(id(self), None)
            if line := _origin(origins):
                origins[id(self)] = line

    return __init__


@contextmanager
def noting(origins: Origins) -> Iterator[None]:
    """Add to `origins` all that this thread or task makes inside the block."""
    with _lock:
        _running.append(origins)
        for kind, construct in _constructors.items():
            kind.__init__ = _noting(construct)
    token = _origins.set(origins)
    try:
        yield
    finally:
        _origins.reset(token)
        with _lock:
            _running.pop()
            if not _running:
                for kind, construct in _constructors.items():
                    kind.__init__ = construct
