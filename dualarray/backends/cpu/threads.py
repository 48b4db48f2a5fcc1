"""The worker threads, which live in native code (``runtime.ll``) and never need the GIL.

A launch dispatches its kernel to some workers and starts on it at once; all claim items from the frame's counter.
Its join withdraws the kernel from workers that have not begun, so it waits for items in progress, never for a sleeping
thread. A worker polls for a while before it sleeps, so the next kernel of a program finds it awake. One
launch has the team at a time, and any other runs alone.

The team is an array of words: a header, which starts with whether it is taken, and then a *slot* for each
worker, which starts with that worker's state.
"""

import ctypes
import os
import sys
from typing import Any, Final

import numpy as np

from dualarray.pyinternals.locks import process_lock

SPAWNED: Final = 1  #: in the header: how many workers there are
SLOT_WORDS: Final = 16  #: the words of the header and of each slot: two cache lines
KERNEL, FRAME = 1, 2
PARK_LOCK: Final = 3  #: the lock that the worker sleeps on
TIMER_LOCK: Final = 4  #: a lock that is never released, for short sleeps
ACQUIRE, RELEASE = 5, 6  #: CPython's portable lock functions
SHORT_WAIT: Final = 7  #: the function that a join calls on `TIMER_LOCK`

IDLE, DISPATCHED, WORKING, ASLEEP = range(4)

#: How often a thread polls before it sleeps: for 0.1 to 0.3 ms.
POLLS: Final = 1 << 12
#: Claims per thread: enough to even out late starts and uneven cores.
CLAIMS: Final = 16

_MAX_WORKERS = 255

_team = np.zeros((1 + _MAX_WORKERS, SLOT_WORDS), np.int64)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_team))  # workers outlive the module
TEAM: Final[int] = _team.ctypes.data

_spawning = process_lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _team.fill(0))


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _held_lock() -> int:
    lock = _function("PyThread_allocate_lock", ctypes.c_void_p)()
    if not lock:
        raise MemoryError("no memory for a worker thread")
    _function("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(lock, 0)
    return lock


def spawn(threads: int, worker_main: int) -> None:
    """Start workers in the function `worker_main`, until they and the caller are `threads`, or no more can start."""
    wanted = min(threads - 1, _MAX_WORKERS)
    if _team.item(SPAWNED) >= wanted:
        return
    with _spawning:
        start = _function("PyThread_start_new_thread", ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
        while (number := _team.item(SPAWNED) + 1) <= wanted:
            slot = _team[number]
            if slot[PARK_LOCK]:  # the system refused this one, or Ctrl-C came before it was counted
                return
            for word, name in ((ACQUIRE, "PyThread_acquire_lock_timed"), (RELEASE, "PyThread_release_lock")):
                slot[word] = ctypes.cast(_function(name, None), ctypes.c_void_p).value
            slot[SHORT_WAIT] = slot[ACQUIRE]
            if sys.platform == "win32":  # where the shortest timed wait is over a millisecond
                slot[SHORT_WAIT] = ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
            slot[TIMER_LOCK], slot[PARK_LOCK] = _held_lock(), _held_lock()
            if start(worker_main, slot.ctypes.data) != -1:
                _team[0, SPAWNED] = number
