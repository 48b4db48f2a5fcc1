"""Runs the outermost loop of a nest, forwards and in reverse, within the memory that its tape may take."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dualarray.core.devices import CPU, Device
from dualarray.core.settings import settings
from dualarray.core.values import Data, buffer_of, host_array
from dualarray.loops.interpreted import InterpretedLoop
from dualarray.loops.outcomes import Outcome, Runner, Status
from dualarray.loops.reversal import has_pushes, reverse_loop
from dualarray.loops.structure import Loop, Reversal, nested_programs
from dualarray.ops.broadcast import may_have_nan
from dualarray.ops.linear import full
from dualarray.ops.reductions import Reduction
from dualarray.program.equations import Program
from dualarray.pyinternals.line_events import unwatched

#: From this many elements on, an operation gains more from threads than it loses by being started from Python.
_MIN_THREADED_ELEMENTS = 1 << 19
#: The tape of a loop's first reverse pass, which shows how much it needs, and the largest that is cut to size.
_FIRST_TAPE_BYTES, _MAX_SMALL_TAPE_BYTES = 1 << 22, 1 << 25


def _sizes(program: Program) -> Iterator[int]:
    for position in program.schedule:
        op, params, args, shape, _ = program.equations[position]
        if getattr(op, "is_elementwise", False) or isinstance(op, Reduction):
            yield max(math.prod(shape), math.prod(program.equations[args[0]].shape))
        for inner in nested_programs(params):
            yield from _sizes(inner)


@functools.lru_cache(maxsize=256)
def largest_operation(loop: Loop) -> int:
    return max(_sizes(loop.body), default=0)


def _runner(loop: Loop, model: Loop, device: Device, **options: bool) -> Runner:
    """The runner of `loop`, which is `model` or one of the loops of its reverse pass."""
    is_large = largest_operation(model) >= _MIN_THREADED_ELEMENTS and settings().threads > 1
    if device is not CPU or is_large or settings().fusion == "off":
        return InterpretedLoop(loop, device)
    from dualarray.loops.native.runner import compiled  # it loads LLVM

    native = unwatched(functools.partial(compiled, loop._replace(tape_bytes=None), **options))
    return native or InterpretedLoop(loop, device)


def _bounds(inputs: Sequence[Data]) -> tuple[int, int]:
    start, stop = (int(host_array(bound, "the bounds of a loop")) for bound in inputs[:2])
    return start, stop


def _with_buffers(values: Sequence[Any], device: Device) -> list[Data]:
    return [Data(buffer_of(value, "the results of a loop"), device) for value in values]


def _completed(outcome: Outcome) -> Outcome:
    """The outcome of iterations that have been completed before."""
    if outcome.status is Status.FAILED:
        raise outcome.error or RuntimeError("a loop took another course when it was run again")
    return outcome


def run_loop(loop: Loop, inputs: Sequence[Data], device: Device) -> list[Data]:
    """The results of the ``loop`` primitive."""
    (start, stop), runner = _bounds(inputs), _runner(loop, loop, device)
    with np.errstate(all="ignore"):
        outcome = runner.run(start, stop, inputs[2:])
        failed = outcome.status is Status.FAILED
        if failed:  # the iteration has left its writes half done
            outcome = _completed(runner.run(start, outcome.end, inputs[2:]))
    flags = [Data(device.backend.from_host(np.array(x)), device) for x in (np.int64(outcome.end), failed)]
    return flags + _with_buffers(outcome.carries, device)


def run_reverse(reversal: Reversal, inputs: Sequence[Data], device: Device) -> list[Data]:
    """The results of the ``reverse_loop`` primitive.

    A zero must win over an infinity in the reverse pass. That matters only where plain products would give a NaN,
    so those are tried first.
    """
    loop, size = reversal.loop, reversal.operands()
    variables, types = inputs[2:size], loop.variables()
    zeros: list[Any] = [full(0, *types[n], device) for n in reversal.active if n >= loop.carried]
    with np.errstate(all="ignore"):
        for strong_zeros in (False, True):
            run = _ReversePass(reversal, variables[loop.carried :], device, strong_zeros)
            totals = run.span(*_bounds(inputs), variables[: loop.carried], [*inputs[size:], *zeros])
            results = _with_buffers(totals, device)
            if run.is_exact or not any(x.size and may_have_nan(np, np.asarray(x.buffer)) for x in results):
                break
    return results


@functools.lru_cache(maxsize=256)
def _tape_rate(reversal: Reversal) -> list[float]:
    """A cell with the bytes that an iteration pushed in the last reverse pass."""
    return [0.0]


class _ReversePass:
    """Tapes as many iterations as fit in ``tape_bytes``.

    A longer span is run once more to keep its carries at checkpoints, and is then reversed block by block, from the
    last. Blocks that are still too long are treated likewise, so memory grows with the logarithm of the length.
    """

    def __init__(
        self, reversal: Reversal, invariants: Sequence[Data], device: Device, strong_zeros: bool
    ) -> None:
        self._loop, self._invariants, self._device = reversal.loop, invariants, device
        forward, reverse, needs = reverse_loop(reversal.loop, frozenset(reversal.active))
        is_taped = has_pushes(forward.body) or has_pushes(reverse.body)
        self._forward = _runner(forward, self._loop, device, with_results=False) if is_taped else None
        self._reverse = _runner(reverse, self._loop, device, strong_zeros=strong_zeros)
        self._needed = [invariants[n - self._loop.carried] for n in needs]
        self._rate, self._limit = _tape_rate(reversal), reversal.loop.tape_bytes or settings().tape_bytes
        self.is_exact = type(self._reverse) is InterpretedLoop

    def span(self, start: int, stop: int, carries: Sequence[Data], totals: Sequence[Data]) -> Sequence[Data]:
        """The cotangents before iteration `start`, from those before `stop`."""
        count = stop - start
        while count > 0:
            if self._forward is None:  # as in a loop that is linear in its carries
                return _completed(self._reverse.run(start, stop, [*totals, *self._needed])).carries
            expected = self._rate[0] * count
            if expected > self._limit and count > 1:
                return self._in_blocks(start, stop, carries, totals)
            capacity = max(int(1.5 * expected), _FIRST_TAPE_BYTES)
            # Few sizes, since the pool keeps a block of each. Pages that are not touched cost nothing.
            fits = count > 1 or capacity <= self._limit
            is_large = capacity > min(_MAX_SMALL_TAPE_BYTES, self._limit // 2)
            capacity = 1 << (capacity - 1).bit_length()
            large = min(self._limit, max(capacity, 8 * _MAX_SMALL_TAPE_BYTES))
            tape = self._forward.new_tape(large if fits and is_large else capacity)
            outcome = _completed(self._forward.run(start, stop, [*carries, *self._invariants], tape))
            if outcome.status is Status.DONE:
                self._rate[0] = tape.used / count
                outcome = _completed(self._reverse.run(start, stop, [*totals, *self._needed], tape))
                if outcome.status is Status.DONE:
                    return outcome.carries
                outcome = outcome._replace(end=start)  # a reverse pass inside the body needs more room
            self._rate[0] = tape.capacity / max(outcome.end - start, 0.5)
            del tape
        return totals

    def _in_blocks(
        self, start: int, stop: int, carries: Sequence[Data], totals: Sequence[Data]
    ) -> Sequence[Data]:
        count, rate, half = stop - start, self._rate[0], self._limit / 2
        state = max(1, sum(value.size * value.dtype.itemsize for value in carries))
        # Blocks whose tape is as large as all the checkpoints take the least memory. Short ones cost calls.
        length = min(max(math.sqrt(count * state / rate), _FIRST_TAPE_BYTES / rate), half / rate)
        blocks = max(2, min(count, math.ceil(count / max(length, 1)), int(half // state)))
        edges = [start + count * block // blocks for block in range(blocks + 1)]
        plain, checkpoints = _runner(self._loop, self._loop, self._device), [carries]
        for first, last in itertools.pairwise(edges[:-1]):
            checkpoints.append(
                _completed(plain.run(first, last, [*checkpoints[-1], *self._invariants])).carries
            )
        for block in reversed(range(blocks)):
            totals = self.span(edges[block], edges[block + 1], checkpoints.pop(), totals)
        return totals
