"""Runs one kernel on several threads.

The calling thread starts on the work at once and the workers join in as they wake, all claiming items
from the frame's counter. A worker that comes late finds none left and touches nothing but the frame, so
the caller waits only for items in progress, never for a sleeping thread.
"""

import os
import queue
import threading
import time
from array import array
from typing import Any

from dualarray.backends.cpu import frame

#: How often the caller polls for the last items in native code before it starts to yield its core.
_SPINS = 1 << 17


class _Job:
    __slots__ = ("buffers", "function", "words")

    def __init__(self, function: Any, words: "array[int]", buffers: object) -> None:
        self.function = function
        self.words = words
        self.buffers = buffers  # if the caller is interrupted, workers still need the memory

    def run(self, spins: int) -> None:
        self.function(self.words.buffer_info()[0], spins)


class _Workers:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self.count = 0

    def hire(self, wanted: int) -> int:
        """Start threads up to `wanted`, and say how many there are to use."""
        while self.count < wanted:
            try:
                threading.Thread(target=self._work, name="dualarray-worker", daemon=True).start()
            except RuntimeError:  # out of threads, or the interpreter is shutting down
                break
            self.count += 1
        return min(wanted, self.count)

    def _work(self) -> None:
        while True:
            self.jobs.get().run(0)


_workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.__init__)  # type: ignore[misc]


def run(function: Any, words: "array[int]", buffers: object, threads: int) -> None:
    job = _Job(function, words, buffers)
    if threads > 1:
        for _ in range(_workers.hire(threads - 1)):
            _workers.jobs.put(job)
    job.run(_SPINS)
    while words[frame.DONE] < words[frame.ITEMS]:
        time.sleep(0)
        job.run(_SPINS)
    job.buffers = None
