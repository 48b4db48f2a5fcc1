"""Locks that survive ``fork``."""

import os
import threading
from contextlib import AbstractContextManager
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
    return lock
