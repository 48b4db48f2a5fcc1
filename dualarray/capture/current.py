"""How dualarray's own code declares what it reads of the user's state, since its lines are not watched."""

from typing import Any

from dualarray.pyinternals.thread_context import ThreadVar

#: The `watching.Watcher` of the call that this thread is recording.
watcher: ThreadVar[Any] = ThreadVar("dualarray_watcher", default=None)


def note_compiled(obj: Any) -> None:
    """Declare that a function or method is not run but compiled, which reads all that its lines name."""
    if (running := watcher.get()) is not None:
        running.note_compiled(obj)


def note_attributes_read(instance: Any) -> None:
    """Declare that all the attributes of an instance are about to be read."""
    if (running := watcher.get()) is not None:
        running.note_attributes_read(instance)
