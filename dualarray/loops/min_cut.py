"""Chooses which values to store, so that the others can be computed again from the fewest bytes."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_SOURCE, _SINK = "source", "sink"


def cheapest_cut(
    needed: Iterable[int], operands: Callable[[int], Sequence[int] | None], cost: Callable[[int], float]
) -> set[int]:
    """The values of least total `cost` from which all that are `needed` follow.

    `operands` gives None for a value that cannot be computed again. This is a minimum cut of the graph in which
    each value is an edge. Of equal cuts it takes the latest, which leaves the least to compute.
    """
    # Residual capacities. The flow runs from the needed values back to those that must be stored.
    capacity: dict[Any, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
    waiting, seen = list(needed), set()
    for value in waiting:
        capacity[_SOURCE][value, 0] = math.inf
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            capacity[value, 0][value, 1] = cost(value)
            args = operands(value)
            for target in [_SINK] if args is None else [(arg, 0) for arg in args]:
                capacity[value, 1][target] = math.inf
            waiting += args or ()
    while _SINK in (reached := _search(capacity)):
        path, node = [], _SINK
        while node != _SOURCE:
            path.append((reached[node], node))
            node = reached[node]
        flow = min(capacity[a][b] for a, b in path)
        for a, b in path:
            capacity[a][b] -= flow
            capacity[b][a] += flow
    return {value for value in seen if (value, 0) in reached and (value, 1) not in reached}


def _search(capacity: dict[Any, dict[Any, float]]) -> dict[Any, Any]:
    """The node from which each is first reached, breadth first, until the sink is."""
    reached, queue = {_SOURCE: _SOURCE}, deque([_SOURCE])
    while queue and _SINK not in reached:
        node = queue.popleft()
        for target, room in capacity[node].items():
            if room > 0 and target not in reached:
                reached[target] = node
                queue.append(target)
    return reached
