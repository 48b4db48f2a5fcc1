"""The calls that make a profile.

The total comes from plain calls, and its division among lines from a traced one. A replay of `jit` has no lines,
so its time is divided as the array work is when the function runs without `jit`.
"""

import contextvars
import functools
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dualarray.array.dualarray import DualArray
from dualarray.autodiff.levels import innermost
from dualarray.autodiff.regions import Region
from dualarray.compiler.evaluation import observer
from dualarray.compiler.plans import Plan, Step
from dualarray.core.devices import Device
from dualarray.core.source_lines import SourceLine, current_line, recorded_statement, tracking
from dualarray.core.tracebacks import with_short_tracebacks
from dualarray.core.values import Data, evaluate
from dualarray.transforms import trees
from dualarray.transforms.adoption import call_adopted
from dualarray.transforms.conversion import Boundary
from dualarray.transforms.jit import jit
from dualarray.transforms.profiling.results import LineProfile, Profile
from dualarray.transforms.profiling.timeline import Account, MemoryTimeline, Timeline, estimated_work
from dualarray.transforms.report import Reporter, bytes_saved
from dualarray.transforms.transformed import Transformed, interceptor

#: Plain calls are repeated until they have taken this many seconds, or have been this many.
_ENOUGH_SECONDS, _ENOUGH_CALLS = 0.3, 25
#: The part of the cost of a Python call that stands for the instruction which replaces it in a replay.
_REPLAYED_FRACTION = 0.01
_REPLAY = Account(is_jitted=True)


def _finish(result: Any) -> Any:
    evaluate(
        [leaf._read() for leaf in trees.flatten(result)[0] if isinstance(leaf, DualArray)], "the results"
    )
    return result


class _Run(Reporter):
    """One observed call, in which jitted functions replay, or with `bypasses_jit` are called as they are."""

    def __init__(self, timeline: Timeline, bypasses_jit: bool = False) -> None:
        super().__init__(lambda launch, device: "")
        self.timeline, self._bypasses_jit = timeline, bypasses_jit
        self.wants_tape = isinstance(timeline, MemoryTimeline)
        self.held: defaultdict[SourceLine, int] = defaultdict(int)
        #: For the line of each native loop, the work of the lines that it runs.
        self.bodies: defaultdict[SourceLine | None, Counter[SourceLine]] = defaultdict(Counter)

    def note_recorded(self, op: Any, params: Any, operands: Sequence[Any], result: Any) -> None:
        if self.wants_tape and (statement := recorded_statement.get()) and (loop := current_line()):
            work = statement.repeats * estimated_work(op, params, operands, result)
            self.bodies[loop][statement.line or loop] += round(work)

    def evaluating(self, plan: Plan, device: Device, reason: str, values: Sequence[Data]) -> Iterable[Step]:
        return self.timeline.steps(plan, values)

    def taped(self, regions: Sequence[Region], partials: str) -> None:
        counted: set[Data] = set()
        for node in (node for region in regions for node in reversed(region.members)):
            if line := getattr(node, "line", None):
                self.held[line] += bytes_saved([node], counted)

    def _intercept(self, function: Transformed, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if function.recipe.transform is not jit or innermost() is not None or self.timeline.is_jitted:
            return call(*args, **kwargs)
        outer, self.timeline.is_jitted = self.timeline.switch(_REPLAY), True
        try:
            if self._bypasses_jit:
                return _without_jit(function.recipe.function, args, kwargs)
            return _within({observer: None, tracking: False}, functools.partial(call, *args, **kwargs))
        finally:
            self.timeline.is_jitted = False
            self.timeline.switch(outer)

    def follow(self, call: Callable[[], Any]) -> "_Run":
        variables = {observer: self, tracking: True, interceptor: self._intercept}
        _within(variables, functools.partial(self.timeline.follow, call))
        return self


class _Recorded(Reporter):
    """The lines whose operations are in the recordings of `jit`. The others cost a replay nothing."""

    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__(lambda launch, device: "")
        self.wants_tape = False
        self.lines: set[SourceLine | None] = set()
        _within({observer: self, tracking: True}, call)

    def evaluating(self, plan: Plan, device: Device, reason: str, values: Sequence[Data]) -> None:
        if "jit" in reason:
            self.lines.update(getattr(value, "line", None) for value in values)


def _within(variables: dict[Any, Any], function: Callable[[], Any]) -> Any:
    context = contextvars.copy_context()
    for variable, value in variables.items():
        context.run(variable.set, value)
    return context.run(function)


def _without_jit(f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    leaves, structure = trees.flatten((args, kwargs))
    with Boundary("profile", f, leaves, None, borrow=True) as boundary:
        return _finish(call_adopted(f, *boundary.constant((args, kwargs), leaves, structure)))


def _seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _quickest(call: Callable[[], Any], bypasses_jit: bool) -> Timeline:
    """The least time of each account in a few traced calls, since other processes only ever add to it."""
    best = _Run(Timeline(), bypasses_jit).follow(call).timeline
    for _ in range(2 if sum(best.costs.values()) < 3 * _ENOUGH_SECONDS else 0):
        for account, cost in _Run(Timeline(), bypasses_jit).follow(call).timeline.costs.items():
            if account in best.costs:
                best.costs[account] = min(best.costs[account], cost)
    return best


def _untraced(timeline: Timeline, total: float) -> dict[Account, float]:
    """The accounts' seconds, less the excess over `total`, which tracing has added in proportion to Python's calls."""
    excess = max(sum(timeline.costs.values()) - total, 0) / timeline.calls.total()
    # A call cannot have been slowed by more than all that it took.
    each = min(excess, 0.95 * _seconds_per_call(timeline))
    return {key: max(cost - each * timeline.calls[key], 0.05 * cost) for key, cost in timeline.costs.items()}


def _seconds_per_call(timeline: Timeline) -> float:
    """The cost of a typical Python call: the median over all calls of their account's average."""
    rates = sorted((timeline.costs[key] / count, count) for key, count in timeline.calls.items())
    left = timeline.calls.total() / 2
    return next(rate for rate, count in rates if (left := left - count) <= 0)


def _array_work(timeline: Timeline, recorded: set[SourceLine | None]) -> dict[Account, float]:
    """The seconds inside jitted functions that were not Python's, for the lines that a replay computes."""
    each = _seconds_per_call(timeline)
    return {
        key: max(cost - each * timeline.calls[key], _REPLAYED_FRACTION * each * timeline.calls[key])
        for key, cost in timeline.costs.items()
        if key.is_jitted and any(line in recorded for line, _ in key.shares)
    }


def _by_line(costs: dict[Account, float], visited: set[SourceLine]) -> defaultdict[SourceLine, float]:
    lines: defaultdict[SourceLine, float] = defaultdict(float)
    for account, cost in costs.items():
        for line, share in account.shares:
            if line._replace(derivative=False) in visited:
                lines[line] += cost * share
    return lines


def _into_bodies(
    seconds: dict[SourceLine, float], bodies: dict[SourceLine | None, Counter[SourceLine]]
) -> defaultdict[SourceLine, float]:
    """The seconds, with those of each native loop shared among the lines that it runs."""
    shared: defaultdict[SourceLine, float] = defaultdict(float)
    for line, cost in seconds.items():
        body = +bodies.get(line._replace(derivative=False), Counter()) or Counter([line])
        for inner, work in body.items():
            shared[inner._replace(derivative=line.derivative)] += cost * work / body.total()
    return shared


@with_short_tracebacks
def profile(f: Callable[..., Any], *args: Any) -> Profile:
    """Call ``f(*args)`` several times, and report the time and memory of each of the user's lines.

    To see a gradient, pass ``grad(f)`` or ``jit(grad(f))``. The times add up to that of one call, without the
    compilation in the first. Print the report for a table; a notebook draws it as a picture.
    """
    if not callable(f):
        raise TypeError(f"profile: needs a function, received {type(f).__name__}; write profile(f, x)")

    def call() -> None:
        _finish(f(*args))

    first, times = _seconds(call), [_seconds(call)]
    while sum(times) < _ENOUGH_SECONDS and len(times) < _ENOUGH_CALLS:
        times.append(_seconds(call))
    total = statistics.median_low(times)

    memory = _Run(MemoryTimeline(), bypasses_jit=True).follow(call)
    timeline = _quickest(call, bypasses_jit=False)
    costs, visited = _untraced(timeline, total), timeline.visited | memory.timeline.visited
    seconds = _by_line(costs, visited)
    if replay := costs.get(_REPLAY):
        bypassed = _quickest(call, bypasses_jit=True)
        work = _by_line(_array_work(bypassed, _Recorded(call).lines), visited)
        for line, cost in work.items():
            seconds[line] += replay * cost / sum(work.values())

    seconds = _into_bodies(seconds, memory.bodies)
    on_lines = sum(seconds.values())
    scale, allocated = total / (on_lines or 1), _by_line(memory.timeline.costs, visited)
    lines = [
        LineProfile(
            line.file,
            line.number,
            scale * seconds[line],
            scale * seconds[reverse := line._replace(derivative=True)],
            round(allocated[line] + allocated[reverse]),
            memory.held[line],
        )
        for line in {each._replace(derivative=False) for each in (*seconds, *memory.bodies) if each}
    ]
    lines.sort(key=lambda line: (-line.seconds, line.filename, line.lineno))
    return Profile(lines, total, max(first - total, 0), total * (1 - on_lines / sum(costs.values())))
