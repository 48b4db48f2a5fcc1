"""Leaves nothing behind when a transform is interrupted.

Ctrl-C can arrive at any call, even that of an ``__exit__`` method, which is then never run. So a transform
runs in a copy of the context, which takes its settings and levels with it, and what it changes beyond that
gets a second chance to be put back.
"""

import functools
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, ParamSpec, TypeVar

from dualarray.pyinternals.thread_context import ThreadVar

P = ParamSpec("P")
R = TypeVar("R")

_cleanups: ThreadVar[dict[Callable[[], object], None] | None] = ThreadVar("dualarray_owed", default=None)


def in_copied_context(transform: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(transform, updated=())
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return _run(transform, args, kwargs)

    return call


def _run(transform: Callable[..., R], args: Any, kwargs: Any) -> R:
    """Apart from `call`, which cloudpickle sends with its globals, as it cannot send a context variable."""
    if _cleanups.get() is not None:
        return transform(*args, **kwargs)
    context = copy_context()
    owed: dict[Callable[[], object], None] = {}
    context.run(_cleanups.set, owed)
    try:
        return context.run(transform, *args, **kwargs)
    finally:
        while owed:
            owed.popitem()[0]()


def register_cleanup(undo: Callable[[], object]) -> None:
    """Have `undo` called when the transform ends, unless it is `cancel_cleanup` by then. It may have run in part."""
    if (owed := _cleanups.get()) is not None:
        owed[undo] = None


def cancel_cleanup(undo: Callable[[], object]) -> None:
    if owed := _cleanups.get():
        owed.pop(undo, None)
