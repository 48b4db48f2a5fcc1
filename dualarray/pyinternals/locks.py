"""Locks that survive ``fork`` and Ctrl-C."""

import os
import sys
import threading
from contextlib import AbstractContextManager, suppress
from typing import Any

from dualarray.pyinternals import self_test


@self_test
def locks_can_be_reset() -> bool:
    lock: Any = threading.RLock()
    lock.acquire()
    if hasattr(os, "register_at_fork"):
        lock._at_fork_reinit()
        return not lock._is_owned()
    return True


def _interruptible(lock: Any) -> AbstractContextManager[Any]:
    """`lock`, for a Python that looks for signals between a built-in ``__enter__`` and the block that it guards.

    It does not look after one written in Python, nor before a built-in ``__exit__``.
    """

    class Guard:
        __exit__ = lock.__exit__

        def __enter__(self) -> None:
            try:
                lock.acquire()
            except BaseException:
                with suppress(RuntimeError):  # it was still waiting
                    lock.release()
                raise

    return Guard()


def process_lock(wait_at_fork: bool = False) -> AbstractContextManager[Any]:
    """A module-level lock that a forked child finds free, although the thread that held it is gone.

    With `wait_at_fork`, forking waits for the lock, so that the child never sees its work half done.
    """
    lock: Any = threading.RLock()
    if hasattr(os, "register_at_fork"):
        reset = lock._at_fork_reinit if locks_can_be_reset() else None
        waits = wait_at_fork or reset is None
        waiting = {"before": lock.acquire, "after_in_parent": lock.release} if waits else {}
        os.register_at_fork(after_in_child=reset or lock.release, **waiting)
    return _interruptible(lock) if sys.version_info >= (3, 14) else lock
