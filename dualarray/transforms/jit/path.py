"""One way through a function, ready to be replayed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dualarray.backends.protocol import Buffer, Replayer
from dualarray.compiler.replay.trace import Guard, Trace
from dualarray.core.devices import CPU
from dualarray.core.settings import settings
from dualarray.transforms.jit import host_draws, results


@dataclass(slots=True, eq=False)
class Path:
    """``replay(held, inputs)`` takes what `signature.sort` gives. It returns the result, or `MISSED`."""

    replay: Callable[[list[Any], list[Any]], Any]
    guards: Sequence[Guard]
    has_replayed: bool = False


def compiled(trace: Trace, symbols: Sequence[int]) -> Replayer:
    """The routine that computes these values of a trace, as a function of its inputs on any device."""
    return trace.device.backend.load(trace.routine(symbols), settings().threads)


class Deferred:
    """A routine that is compiled only once its guards have held in a second call, since they may never."""

    def __init__(self, trace: Trace, symbols: Sequence[int]) -> None:
        self._waiting: tuple[Trace, Sequence[int]] | None = trace, symbols
        self._replayer: Replayer

    def __call__(self, inputs: Sequence[Any]) -> list[Buffer] | None:
        if (waiting := self._waiting) is not None:
            trace = waiting[0]
            given = inputs if trace.device is CPU else results.uploaded(inputs, trace.device)
            if not host_draws.rehearse(trace.guards_hold, given):
                return None
            self._replayer = compiled(*waiting)
            self._waiting = None
        return self._replayer(inputs)
