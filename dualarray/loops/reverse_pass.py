"""Runs the outermost loop of a nest on a tape and then in reverse, within the memory that the tape may take.

Note [Saved runs]. The run that gives a loop's value under `grad` also fills its tape, or if that would be too long,
keeps checkpoints. A tape has no static shape, so it cannot be a value. It waits in a table, and the reverse pass gets
its number. The table is only a cache: a reverse pass that finds nothing there runs the loop again.
"""

import functools
import itertools
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dualarray.core.devices import Device
from dualarray.core.settings import settings
from dualarray.core.values import Data
from dualarray.loops.execution import bounds_of, completed, results_of, runner_of, until_failure, with_buffers
from dualarray.loops.interpreted import InterpretedLoop
from dualarray.loops.outcomes import Outcome, Runner, Status
from dualarray.loops.reversal import has_pushes, reverse_loop
from dualarray.loops.structure import Reversal
from dualarray.loops.symbols import always_goes_on
from dualarray.ops.broadcast import may_have_nan
from dualarray.ops.linear import full

#: The smallest tape; that of a loop's first run, which shows how much it needs; and the largest that is cut to size.
_MIN_TAPE_BYTES, _FIRST_TAPE_BYTES, _MAX_SMALL_TAPE_BYTES = 1 << 16, 1 << 22, 1 << 25
_MAX_SAVED_RUNS = 64


@dataclass
class _History:
    """What the last run showed: the bytes that an iteration pushed, and the number of iterations."""

    rate: float = 0.0
    trips: int = 1


@functools.lru_cache(maxsize=256)
def _history(reversal: Reversal) -> _History:
    return _History()


class _Block(NamedTuple):
    """Some iterations, the carries before them, and their tape if they have one."""

    start: int
    stop: int
    carries: Sequence[Data]
    tape: Any = None


class _SavedRun(NamedTuple):
    """`origin` is the thread and the place in a program that made it."""

    blocks: list[_Block]
    size: int
    origin: tuple[int, int]


_saved: dict[int, _SavedRun] = {}
_numbers = itertools.count(1)


def forget(number: int) -> None:
    _saved.pop(number, None)


def _make_room(size: int, limit: int, origin: tuple[int, int]) -> None:
    """Drop the oldest runs, and one that an earlier replay has left, until so many more bytes fit."""
    for count, (number, run) in enumerate(reversed(_saved.copy().items()), 1):
        size += run.size if run.origin != origin else 0
        if size > limit or count >= _MAX_SAVED_RUNS or run.origin == origin:
            forget(number)


def run_and_save(reversal: Reversal, inputs: Sequence[Data], device: Device) -> tuple[list[Data], int]:
    """The results of the ``loop`` primitive, and the number under which the run is saved."""
    loop, number = reversal.loop, next(_numbers)
    passes, carries = _Passes(reversal, inputs[2 + loop.carried :], device), inputs[2 : 2 + loop.carried]
    with np.errstate(all="ignore"):
        outcome, blocks, failed = passes.forward(*bounds_of(inputs), carries)
    if size := sum(map(_bytes_of, blocks[1:])) or sum(x.tape.capacity for x in blocks if x.tape):
        passes.make_room(size)
        _saved[number] = _SavedRun(blocks, size, passes.origin)
    return results_of(outcome, failed, device), number


def run_reverse(reversal: Reversal, inputs: Sequence[Data], device: Device, number: int = 0) -> list[Data]:
    """The results of the ``reverse_loop`` primitive, from the saved run of this number if it is still there.

    A zero must win over an infinity in the reverse pass. That matters only where plain products would give a NaN,
    so those are tried first.
    """
    loop, size = reversal.loop, reversal.operands()
    variables, types = inputs[2:size], loop.variables()
    zeros: list[Any] = [full(0, *types[n], device) for n in reversal.active if n >= loop.carried]
    passes = _Passes(reversal, variables[loop.carried :], device)
    with np.errstate(all="ignore"):
        for strong_zeros in (False, True):
            reverse = passes.reverse_runner(strong_zeros)
            blocks = getattr(_saved.pop(number, None), "blocks", None)
            blocks = blocks or [_Block(*bounds_of(inputs), variables[: loop.carried])]
            results = with_buffers(passes.reverse(reverse, blocks, [*inputs[size:], *zeros]), device)
            if type(reverse) is InterpretedLoop or not any(
                x.size and may_have_nan(np, np.asarray(x.buffer)) for x in results
            ):
                break
    return results


def _bytes_of(block: _Block) -> int:
    return max(1, sum(value.size * value.dtype.itemsize for value in block.carries))


def _capacity(expected: float, limit: int) -> int:
    """The size of a tape. There are few, since the pool keeps a block of each. Untouched pages cost nothing."""
    wanted = max(int(1.5 * expected), _MIN_TAPE_BYTES) if expected else _FIRST_TAPE_BYTES
    capacity = 1 << (wanted - 1).bit_length()
    if wanted <= min(_MAX_SMALL_TAPE_BYTES, limit // 2) or expected >= limit:
        return capacity
    return min(limit, max(capacity, 8 * _MAX_SMALL_TAPE_BYTES))


class _Passes:
    """Tapes as many iterations as fit in ``tape_bytes``.

    Of a longer span it keeps the carries at checkpoints, and reverses it block by block, from the last. Blocks that
    are still too long are treated likewise, so memory grows with the logarithm of the length.
    """

    def __init__(self, reversal: Reversal, invariants: Sequence[Data], device: Device) -> None:
        self._loop, self._invariants, self._device = reversal.loop, invariants, device
        self._taping, self._reverse, needs = reverse_loop(reversal.loop, frozenset(reversal.active))
        self._needed = [invariants[n - self._loop.carried] for n in needs]
        #: False for a loop that is linear in its carries.
        self._has_tape = has_pushes(self._taping.body) or has_pushes(self._reverse.body)
        self._history, self._limit = _history(reversal), reversal.loop.tape_bytes or settings().tape_bytes
        self.origin = threading.get_ident(), id(reversal)

    def make_room(self, size: int) -> None:
        _make_room(size, self._limit, self.origin)

    def reverse_runner(self, strong_zeros: bool) -> Runner:
        return runner_of(self._reverse, self._loop, self._device, strong_zeros)

    def _plain(self, start: int, stop: int, carries: Sequence[Data]) -> tuple[Outcome, bool]:
        runner = runner_of(self._loop, self._loop, self._device)
        return until_failure(runner, start, stop, [*carries, *self._invariants])

    def forward(self, start: int, stop: int, carries: Sequence[Data]) -> tuple[Outcome, list[_Block], bool]:
        """The first run: how it ends, what it leaves for the reverse pass, and whether an iteration has failed."""
        is_counted, failed = always_goes_on(self._loop), False
        while self._has_tape and start < stop:
            trips = stop - start if is_counted or failed else min(self._history.trips, stop - start)
            outcome, tape = self._taped(start, stop, trips, carries)
            if outcome.status is Status.DONE:
                return outcome, [_Block(start, outcome.end, carries, tape)], failed
            del tape
            if outcome.status is Status.FAILED:  # the iteration has left its writes half done
                stop, failed = outcome.end, True
            elif is_counted:
                outcome, blocks, has_failed = self._checkpointed(self._edges(start, stop, carries), carries)
                return outcome, blocks, failed or has_failed
            else:
                break
        outcome, has_failed = self._plain(start, stop, carries)
        self._history.trips = max(outcome.end - start, 1)
        return outcome, [], failed or has_failed

    def _taped(self, start: int, stop: int, trips: int, carries: Sequence[Data]) -> tuple[Outcome, Any]:
        """A run of about so many iterations, and its tape. It is `TAPE_FULL` if that would pass the limit."""
        history, outcome = self._history, Outcome(Status.TAPE_FULL, start)
        while (expected := history.rate * trips) <= self._limit or stop - start == 1:
            runner, capacity = (
                runner_of(self._taping, self._loop, self._device),
                _capacity(expected, self._limit),
            )
            self.make_room(capacity)
            tape = runner.new_tape(capacity)
            outcome = runner.run(start, stop, [*carries, *self._invariants], tape)
            done = outcome.end - start
            if outcome.status is Status.DONE:
                history.rate, history.trips = tape.used / done or history.rate, done
            if outcome.status is not Status.TAPE_FULL:
                return outcome, tape
            history.rate, trips = capacity / max(done, 0.5), max(trips, min(stop - start, 8 * done + 1))
            del tape
        return outcome, None

    def _edges(self, start: int, stop: int, carries: Sequence[Data]) -> list[int]:
        count, rate, half = stop - start, self._history.rate, self._limit / 2
        state = _bytes_of(_Block(start, stop, carries))
        # Blocks whose tape is as large as all the checkpoints take the least memory. Short ones cost calls.
        length = min(max(math.sqrt(count * state / rate), _FIRST_TAPE_BYTES / rate), half / rate)
        blocks = max(2, min(count, math.ceil(count / max(length, 1)), int(half // state)))
        return [start + count * block // blocks for block in range(blocks + 1)]

    def _checkpointed(
        self, edges: Sequence[int], carries: Sequence[Data]
    ) -> tuple[Outcome, list[_Block], bool]:
        """A run from the first edge to the last, like `forward`, which keeps the carries at each."""
        blocks = []
        for start, stop in itertools.pairwise(edges):
            outcome, failed = self._plain(start, stop, carries)
            blocks.append(_Block(start, outcome.end, carries))
            carries = outcome.carries
            if failed:
                break
        return outcome, blocks, failed

    def reverse(self, runner: Runner, blocks: list[_Block], totals: Sequence[Data]) -> Sequence[Data]:
        """The cotangents before the first block, from those after the last. It empties the list."""
        while blocks:
            start, stop, carries, tape = blocks.pop()
            if start >= stop:
                continue
            if self._has_tape and tape is None:
                outcome, tape = self._taped(start, stop, stop - start, carries)
                if completed(outcome).status is Status.TAPE_FULL:
                    *edges, _ = self._edges(start, stop, carries)
                    outcome, earlier, _ = self._checkpointed(edges, carries)
                    blocks += [*earlier, _Block(edges[-1], stop, outcome.carries)]
                    continue
            outcome = completed(runner.run(start, stop, [*totals, *self._needed], tape))
            if outcome.status is Status.DONE:
                totals = outcome.carries
            else:  # a reverse pass inside the body needs more room
                self._history.rate = 2 * tape.capacity
                blocks.append(_Block(start, stop, carries))
        return totals
