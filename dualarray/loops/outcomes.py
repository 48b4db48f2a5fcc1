"""How a run of a loop ends, whether it was native or interpreted."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from dualarray.core.values import Data


class Status(enum.IntEnum):
    DONE = 0
    #: A requirement failed, or a library call raised an error.
    FAILED = 1
    TAPE_FULL = 2


class Outcome(NamedTuple):
    """`end` is the counter of the first iteration that was not completed. Only a run that is done has `carries`."""

    status: Status
    end: int
    carries: Sequence[Data] = ()
    error: Exception | None = None


class Runner(Protocol):
    def new_tape(self, capacity: int) -> Any:
        """An empty tape for that many bytes. Its ``used`` says how many have been pushed."""

    def run(self, start: int, stop: int, variables: Sequence[Data], tape: Any = None) -> Outcome: ...
