"""Keeps small deferred results from holding large buffers for ever.

A loop that logs ``sum(x * x)`` or ``x[0]`` and does not look at the log would otherwise keep every step's
``x``. Such a small result is evaluated once the program has gone on through enough other memory.
"""

from collections import deque
from collections.abc import Callable

from dualarray.core.ownership import Cell
from dualarray.core.values import bytes_used, evaluate, primal_data
from dualarray.ops.primitive import MAX_HELD_BUFFERS, MAX_HELD_BYTES

#: A deferred value is a small result if its largest buffer has this many bytes for each of its own elements.
BYTES_PER_ELEMENT = 64

#: A weak reference to each small result's storage, and the reading of `bytes_used` at which it is due.
_waiting: deque[tuple[Callable[[], Cell | None], int]] = deque()


def watch(reference: Callable[[], Cell | None], widest: int) -> None:
    """Queue a small result, and check two others in turn, so that the queue empties faster than it fills."""
    now = bytes_used()
    for _ in range(2):
        try:
            earlier, due = _waiting.popleft()
        except IndexError:
            break
        storage = earlier()
        if storage is None or primal_data(storage.value).expression is None:
            continue
        if now > due:
            evaluate((storage.value,), "the memory that deferred operations held")
        else:
            _waiting.append((earlier, due))
    _waiting.append((reference, now + max(MAX_HELD_BYTES, MAX_HELD_BUFFERS * widest)))
