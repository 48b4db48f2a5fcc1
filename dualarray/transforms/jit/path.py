"""One way through a function, ready to be replayed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dualarray.backends.protocol import Buffer, Replayer
from dualarray.compiler.replay.trace import Guard, Trace
from dualarray.core.devices import CPU
from dualarray.core.settings import settings
from dualarray.transforms.jit import host_draws, results

#: A path of which so many guards fail is far from the one that the function takes.
MAX_FAILED = 7


@dataclass(slots=True, eq=False)
class Path:
    """``replay(held, inputs)`` takes what `signature.sort` gives. It returns the result, or `MISSED`."""

    replay: Callable[[list[Any], list[Any]], Any]
    replayer: Replayer
    has_replayed: bool = False


def compiled(trace: Trace, symbols: Sequence[int]) -> Replayer:
    """The routine that computes these values of a trace, as a function of its inputs on any device."""
    return trace.device.backend.load(trace.routine(symbols), settings().threads)


class Deferred:
    """A routine that is compiled only once its guards have held in a second call, since they may never.

    `failed` has some of the guards that did not hold in the last call.
    """

    def __init__(self, trace: Trace, symbols: Sequence[int]) -> None:
        self._waiting: tuple[Trace, Sequence[int]] | None = trace, symbols
        self._replayer: Replayer
        self.failed: Sequence[Guard] = ()

    def __call__(self, inputs: Sequence[Any]) -> list[Buffer] | None:
        if (waiting := self._waiting) is not None:
            trace = waiting[0]
            given = inputs if trace.device is CPU else results.uploaded(inputs, trace.device)
            failed = host_draws.rehearse(lambda given: trace.failing_guards(given, MAX_FAILED), given)
            if failed is not None:
                self.failed = failed
                return None
            self._replayer = compiled(*waiting)
            self._waiting = None
        return self._replayer(inputs)
