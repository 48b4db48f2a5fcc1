"""Context variables that a new thread does not inherit.

Free-threaded Python starts a thread in a copy of its parent's context. A thread that a transform started would
then stay in that transform for life. So there each context knows its thread, and any other thread that meets it
first sets these variables back to their defaults. Elsewhere they are plain context variables.
"""

import sys
import threading
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dualarray.pyinternals import self_test

T = TypeVar("T")

_this_thread = threading.local()
#: The `_this_thread.__dict__` of the context's thread. Unlike a thread's number, it is never reused.
_owner: ContextVar[object] = ContextVar("dualarray_thread", default=None)
_defaults: list[tuple[ContextVar[Any], Any]] = []


def _claim_context() -> None:
    if _owner.get() is not _this_thread.__dict__:
        _owner.set(_this_thread.__dict__)
        for variable, default in _defaults:
            if variable.get() is not default:
                variable.set(default)


class _Uninherited(Generic[T]):
    def __init__(self, name: str, *, default: T) -> None:
        self._variable = ContextVar(name, default=default)
        self.reset = self._variable.reset
        _defaults.append((self._variable, default))

    def get(self) -> T:
        _claim_context()
        return self._variable.get()

    def set(self, value: T) -> Token[T]:
        _claim_context()
        return self._variable.set(value)


if TYPE_CHECKING:
    ThreadVar = ContextVar
else:
    ThreadVar = _Uninherited if getattr(sys.flags, "thread_inherit_context", False) else ContextVar


@self_test
def new_threads_see_the_default() -> bool:
    variable, seen = ThreadVar("dualarray_sample", default=0), []
    token = variable.set(1)
    thread = threading.Thread(target=lambda: seen.append(variable.get()))
    thread.start()
    thread.join()
    seen.append(variable.get())
    variable.reset(token)
    return seen == [0, 1]
