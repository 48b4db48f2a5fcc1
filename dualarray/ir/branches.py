"""Turns ``branch`` instructions into conditions under which code can be skipped.

The front end computes both sides of an ``if`` and chooses with ``branch``, so that what the two sides have
in common is computed once. Here each instruction gets a *guard*: the condition under which anything needs
it. Where a guard is false the instruction's value is never chosen, and so it may be anything.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from dualarray.ir import opcodes
from dualarray.ir.kernel import Instruction, needed_by

#: A conjunction of (position of a bool, the value that it must have).
Case: TypeAlias = frozenset[tuple[int, bool]]
#: A disjunction of cases.
Guard: TypeAlias = frozenset[Case]

_ALWAYS: Guard = frozenset({frozenset()})
_MAX_CASES = 4
#: Less work than this, in additions, is quicker to do than to test for.
_WORTH_SKIPPING = 16


class Block(NamedTuple):
    """Instructions to run if some case of `cases` holds, or always if there are none.

    `exports` are those that are read after the block. They must have some value even if it is skipped.
    """

    cases: list[list[tuple[int, bool]]]
    positions: list[int]
    exports: list[int]


@functools.lru_cache(maxsize=4096)
def _simplified(cases: Guard) -> Guard:
    """Drop a test from a case wherever another case covers its opposite. Cases that others imply go first."""
    while True:
        least = [case for case in cases if not any(other < case for other in cases)]
        shorter = {
            rest
            for case in least
            for test, holds in case
            for rest in (case - {(test, holds)},)
            if any(other - {(test, not holds)} <= rest for other in least)
        }
        if not shorter:
            return frozenset(least if len(least) <= _MAX_CASES else [frozenset.intersection(*least)])
        cases = frozenset(shorter.union(least))


def _guards(body: Sequence[Instruction], order: Sequence[int], roots: Iterable[int]) -> dict[int, Guard]:
    """The guard of each instruction. It tests only what comes earlier, and its users' guards imply it."""
    rank = {position: place for place, position in enumerate(order)}
    wanted: dict[int, set[Case]] = {root: set(_ALWAYS) for root in roots}
    guards: dict[int, Guard] = {}
    for position in reversed(order):
        known = (
            frozenset(test for test in case if rank.get(test[0], -1) < rank[position])
            for case in wanted.get(position, _ALWAYS)
        )
        guard = guards[position] = _simplified(frozenset(known))
        op, _, args, _ = body[position]
        for place, arg in enumerate(args):
            side = {(args[0], place == 1)} if op == "branch" and place else set()
            wanted.setdefault(arg, set()).update(case | side for case in guard)
    results = [p for p in order if body[p].op == "result" and body[p].args[0] in rank]
    return guards | {p: guards[body[p].args[0]] for p in results}


def blocks(body: Sequence[Instruction], order: Sequence[int], roots: Sequence[int]) -> list[Block]:
    """The instructions of `order`, rearranged into few blocks. `roots` are needed in any case."""
    tests = sorted({body[position].args[0] for position in order if body[position].op == "branch"})
    if not tests:
        return [Block([], list(order), [])]
    # The tests go first, so that work which two branches share can be guarded by both. A loop's results
    # stay with it.
    here = set(order)
    early = [position for test in tests for position in needed_by(body, [test]) if position in here]
    results: dict[int, list[int]] = {}
    for position in order:
        if body[position].op == "result":
            results.setdefault(body[position].args[0], []).append(position)
    waiting = list({each: None for p in (*early, *order) for each in (p, *results.get(p, ()))})
    guards = _guards(body, waiting, roots)

    runs: list[tuple[Guard, list[int]]] = []
    while waiting:
        guard, run = guards[waiting[0]], []
        later: dict[int, None] = {}
        for position in waiting:
            if guards[position] == guard and not any(arg in later for arg in body[position].args):
                run.append(position)
            else:
                later[position] = None
        worthwhile = sum(opcodes.cost(body[position].op) for position in run) >= _WORTH_SKIPPING
        runs.append((guard if worthwhile else _ALWAYS, run))
        waiting = list(later)

    found, read = [], set(roots)
    for guard, run in reversed(runs):
        cases = [] if guard == _ALWAYS else sorted(map(sorted, guard))
        found.append(Block(cases, run, [position for position in run if position in read] if cases else []))
        read.update(*(body[position].args for position in run), (test for case in cases for test, _ in case))
    return found[::-1]
