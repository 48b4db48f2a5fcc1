"""Follows one call, and charges what a meter counts to the user's line that is responsible.

That is the line that is running, or the one whose reverse rule is, or the lines whose operations a step of a
plan computes. A kernel's cost is shared among these by their numbers of instructions.
"""

import math
import time
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

from dualarray.compiler.fusion.materialization import elementwise_cost
from dualarray.compiler.plans import Plan, Step
from dualarray.core.errors import is_user_frame
from dualarray.core.source_lines import SourceLine, reversing
from dualarray.core.values import Data
from dualarray.ops.broadcast import Elementwise
from dualarray.pyinternals.trace_events import call_traced


class Account(NamedTuple):
    """What a cost is charged to: lines with their fractions. With none, it is dualarray's own overhead."""

    shares: tuple[tuple[SourceLine, float], ...] = ()
    #: Whether it is a step of a plan, as opposed to Python or an operation that runs at once.
    is_step: bool = False
    #: Whether it is inside a jitted function.
    is_jitted: bool = False


def estimated_work(op: Any, params: Any, operands: Sequence[Any], result: Any) -> float:
    """About how many instructions an operation takes."""
    if isinstance(op, Elementwise):
        cost = elementwise_cost(op, tuple(each.dtype for each in operands), params)
        return max(cost, 1) * math.prod(result.shape)
    if op is None or op.aliases:
        return 0
    if op.overwrites:  # only the part that is written
        return math.prod(operands[1].shape)
    return max(math.prod(each.shape) for each in (result, *operands))


def _shares(plan: Plan, step: Step, lines: dict[int, SourceLine]) -> tuple[tuple[SourceLine, float], ...]:
    work: defaultdict[SourceLine, float] = defaultdict(float)
    for number in step.members or step.results:
        if number in lines:
            node = plan.nodes[number]
            operands = [plan.nodes[arg] for arg in node.args]
            work[lines[number]] += 1 + (
                estimated_work(node.op, node.params, operands, node) if step.launch else 0
            )
    return tuple((line, each / sum(work.values())) for line, each in work.items())


def _lines_of_nodes(plan: Plan, values: Sequence[Data]) -> dict[int, SourceLine]:
    """The line of each node. One that the planner made gets that of a node that uses it."""
    lines = {
        number: line for number, value in zip(plan.numbers, values) if (line := getattr(value, "line", None))
    }
    for number in reversed(range(len(plan.nodes))):
        for arg in plan.nodes[number].args if number in lines else ():
            lines.setdefault(arg, lines[number])
    return lines


class Timeline:
    """The seconds of each account, with the number of Python calls, which tracing has made slower."""

    def __init__(self) -> None:
        self.costs: defaultdict[Account, float] = defaultdict(float)
        self.calls: Counter[Account] = Counter()
        #: The user's lines that ran.
        self.visited: set[SourceLine] = set()
        self.is_jitted = False
        self._account, self._calls, self._since = Account(), 0, 0.0
        self._callers: list[Account] = []
        self._node: Any = None
        self._before_reversing = Account()
        self._is_users: dict[Any, bool] = {}

    def _charge(self) -> None:
        now = time.perf_counter()
        self.costs[self._account] += now - self._since
        self._since = now

    def switch(self, account: Account) -> Account:
        """Charge what follows to `account`, and return the one before."""
        self._charge()
        self.calls[self._account] += self._calls + 1
        previous, self._account, self._calls = self._account, account, 0
        return previous

    def _of_line(self, line: SourceLine | None) -> Account:
        return Account(((line, 1.0),) if line else (), False, self.is_jitted)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._calls += 1
        if (node := reversing.get()) is not self._node:
            line = getattr(node, "line", None)
            account = self._of_line(line and line._replace(derivative=True))
            previous = self.switch(self._before_reversing if node is None else account)
            self._before_reversing = previous if self._node is None else self._before_reversing
            self._node = node
        if (is_users := self._is_users.get(frame.f_code)) is None:
            is_users = self._is_users[frame.f_code] = is_user_frame(frame)
        if not is_users:
            return None
        self._callers.append(self._account)
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self.visited.add(line := SourceLine(frame.f_code.co_filename, frame.f_lineno))
            self.switch(self._of_line(line._replace(derivative=True) if self._node else line))
        elif event == "return" and self._callers:
            self.switch(self._callers.pop())
        return self._on_line

    def follow(self, function: Callable[[], Any]) -> None:
        self._since = time.perf_counter()
        call_traced(self._on_call, function)
        self.switch(Account())

    def steps(self, plan: Plan, values: Sequence[Data]) -> Iterator[Step]:
        """The steps of a plan, each of which is charged to its lines until the next is taken."""
        lines = _lines_of_nodes(plan, values)
        return self._charged(
            plan, [Account(_shares(plan, each, lines), True, self.is_jitted) for each in plan.steps]
        )

    def _charged(self, plan: Plan, accounts: Sequence[Account]) -> Iterator[Step]:
        outer = self._account
        try:
            for step, account in zip(plan.steps, accounts):
                self.switch(account)
                yield step
                self._made(plan, step)
        finally:
            self.switch(outer)

    def _made(self, plan: Plan, step: Step) -> None:
        """Called when a step has run."""


class MemoryTimeline(Timeline):
    """The most bytes that one visit to each account allocated."""

    def _charge(self) -> None:
        current, peak = tracemalloc.get_traced_memory()
        if not self._account.is_step:
            self._note(peak - self._since)
        tracemalloc.reset_peak()
        self._since = current

    def _note(self, count: float) -> None:
        self.costs[self._account] = max(self.costs[self._account], count)

    def _made(self, plan: Plan, step: Step) -> None:
        """Results come from a pool or a device, where tracemalloc would not see them."""
        made = [
            plan.nodes[number] for number in step.results if step.launch or not plan.nodes[number].op.aliases
        ]
        self._note(sum(math.prod(node.shape) * node.dtype.itemsize for node in made))

    def follow(self, function: Callable[[], Any]) -> None:
        was_tracing = tracemalloc.is_tracing()
        try:
            tracemalloc.start()
            self._since = math.inf
            call_traced(self._on_call, function)
        finally:
            if not was_tracing:
                tracemalloc.stop()
