"""Runs the outermost loop of a nest, as native code or from Python."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dualarray.core.devices import CPU, Device
from dualarray.core.settings import settings
from dualarray.core.values import Data, buffer_of, host_array
from dualarray.loops.interpreted import InterpretedLoop
from dualarray.loops.outcomes import Outcome, Runner, Status
from dualarray.loops.structure import Loop, nested_programs
from dualarray.ops.reductions import Reduction
from dualarray.program.equations import Program
from dualarray.pyinternals.line_events import unwatched

#: From this many elements on, an operation gains more from threads than it loses by being started from Python.
_MIN_THREADED_ELEMENTS = 1 << 19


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


def runner_of(loop: Loop, model: Loop, device: Device, strong_zeros: bool = True) -> Runner:
    """The runner of `loop`, which is `model` or one of the loops of its reverse pass."""
    is_large = largest_operation(model) >= _MIN_THREADED_ELEMENTS and settings().threads > 1
    if device is not CPU or is_large or settings().fusion == "off":
        return InterpretedLoop(loop, device)
    from dualarray.loops.native.runner import compiled  # it loads LLVM

    return unwatched(compiled, loop._replace(tape_bytes=None), strong_zeros) or InterpretedLoop(loop, device)


def bounds_of(inputs: Sequence[Data]) -> tuple[int, int]:
    start, stop = (int(host_array(bound, "the bounds of a loop")) for bound in inputs[:2])
    return start, stop


def with_buffers(values: Sequence[Any], device: Device) -> list[Data]:
    return [Data(buffer_of(value, "the results of a loop"), device) for value in values]


def completed(outcome: Outcome) -> Outcome:
    """The outcome of iterations that have been completed before."""
    if outcome.status is Status.FAILED:
        raise outcome.error or RuntimeError("a loop took another course when it was run again")
    return outcome


def until_failure(runner: Runner, start: int, stop: int, variables: Sequence[Data]) -> tuple[Outcome, bool]:
    """The outcome of the iterations before the first that fails, and whether one does."""
    outcome = runner.run(start, stop, variables)
    if outcome.status is not Status.FAILED:
        return outcome, False
    return completed(
        runner.run(start, outcome.end, variables)
    ), True  # that one has left its writes half done


def results_of(outcome: Outcome, failed: bool, device: Device) -> list[Data]:
    flags = [Data(device.backend.from_host(np.array(x)), device) for x in (np.int64(outcome.end), failed)]
    return flags + with_buffers(outcome.carries, device)


def run_loop(loop: Loop, inputs: Sequence[Data], device: Device) -> list[Data]:
    """The results of the ``loop`` primitive."""
    with np.errstate(all="ignore"):
        outcome, failed = until_failure(runner_of(loop, loop, device), *bounds_of(inputs), inputs[2:])
    return results_of(outcome, failed, device)
