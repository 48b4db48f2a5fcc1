"""The marks by which dualarray's own functions take part in rolling, and the recording that is running."""

from collections.abc import Callable
from typing import Any, TypeVar

from dualarray.pyinternals.thread_context import ThreadVar

F = TypeVar("F", bound=Callable[..., Any])

#: The reason of a loop that is not worth rolling, and how that of one starts which rolled only for a while.
SHORT, GAVE_UP = "it is short", "too many of its iterations need Python"

#: The `Calls` of the loop that this thread is recording, if any.
recording: ThreadVar[Any] = ThreadVar("dualarray_loop_recording", default=None)

#: The functions of ours that are interpreted like the user's, and the wrappers that stand for them.
rolled_functions: dict[Any, Any] = {}
#: The names of our modules all of whose functions are, and whose classes count as the user's.
interpreted_modules: set[str] = set()
#: The functions of those modules that are called for real all the same.
opaque_functions: set[Any] = set()


def opaque(function: F) -> F:
    """Mark a function that a recording calls for real, as it does NumPy's. It must not branch on its data."""
    opaque_functions.add(function)
    return function


def call_user(function: Any, /, *args: Any, **options: Any) -> Any:
    """Call a function of the user's. While a loop is being recorded, that means interpreting it."""
    calls = recording.get()
    return (
        function(*args, **options) if calls is None else calls.call_from_library(function, *args, **options)
    )
