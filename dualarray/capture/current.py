"""How dualarray's own code declares what it reads of the user's state, since its lines are not watched."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dualarray.pyinternals.frames import caller
from dualarray.pyinternals.thread_context import ThreadVar

#: The `watching.Watcher` of the call that this thread is recording.
watcher: ThreadVar[Any] = ThreadVar("dualarray_watcher", default=None)
is_seeding: ThreadVar[bool] = ThreadVar("dualarray_seeding", default=False)


def note_compiled(obj: Any) -> None:
    """Declare that a function or method is not run but compiled, which reads all that its lines name."""
    if (running := watcher.get()) is not None:
        running.note_compiled(obj)


def note_attributes_read(instance: Any) -> None:
    """Declare that all the attributes of an instance are about to be read."""
    if (running := watcher.get()) is not None:
        running.note_attributes_read(instance)


def note_unreplayable(reason: str) -> None:
    """Declare that the call is not worth recording. If it can be undone, this ends it and it runs again."""
    if (running := watcher.get()) is not None:
        running.refuse(reason, caller())


@contextmanager
def seeded() -> Iterator[None]:
    """Declare that generators are made from a seed. ``RandomState`` asks the system for another, and drops it."""
    token = is_seeding.set(True)
    try:
        yield
    finally:
        is_seeding.reset(token)
