"""Locks that survive ``fork``."""

import os
import threading
from contextlib import AbstractContextManager
from typing import Any


def process_lock(wait_at_fork: bool = False) -> AbstractContextManager[Any]:
    """A module-level lock that a forked child finds free, although the thread that held it is gone.

    With `wait_at_fork`, forking waits for the lock, so that the child never sees its work half done.
    """
    lock: Any = threading.RLock()
    if hasattr(os, "register_at_fork"):
        waiting = {"before": lock.acquire, "after_in_parent": lock.release} if wait_at_fork else {}
        os.register_at_fork(after_in_child=lock._at_fork_reinit, **waiting)
    return lock
