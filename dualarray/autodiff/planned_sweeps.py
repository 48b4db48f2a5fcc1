"""Runs a reverse pass that keeps recurring as native code.

Note [Planned sweeps]. A tape is a *structure*, which is its nodes, their rules and the rules' parameters, and
the arrays that those rules saved. Over small arrays, Python takes longer to follow it than NumPy takes to do the
arithmetic. So once a structure has come up often enough to pay for compiling, its sweep is traced and planned
as `jit` would, with the saved arrays as inputs. The forward pass runs in every call and each tape is compared
with the plan's structure in full, so nothing can be stale.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.autodiff.backward import sweep
from dualarray.autodiff.tape import MultiOutputNode, Node
from dualarray.backends.protocol import Replayer
from dualarray.core.devices import CPU
from dualarray.core.settings import MIN_FUSED_ELEMENTS, settings
from dualarray.core.source_lines import tracking
from dualarray.core.values import Constant, Data, Value

Seeds: TypeAlias = Sequence[tuple[Node, Value]]

#: Before it is planned, a tape must have been swept this often, and once more for each `_NODES_PER_REPEAT` nodes.
MIN_REPEATS, _NODES_PER_REPEAT = 8, 128
#: The sweeps must also have passed this many nodes in all, some tenth of a second, so that short runs never compile.
MIN_SWEPT_NODES = 1 << 14
#: Planning takes a third of a millisecond for each node, and a plan keeps a copy of the saved arrays.
_MAX_NODES, _MAX_SAVED_BYTES = 1 << 13, 1 << 24
_MAX_HISTORIES, _MAX_MISSES = 16, 8

_buffer = operator.attrgetter("buffer")
_layout = operator.attrgetter("shape", "dtype", "buffer.strides")
_node_type = operator.attrgetter("shape", "dtype", "overwrites")


class _Plan(NamedTuple):
    """`reached` says which sources have a cotangent, and so an output of `replay`."""

    structure: list[Any]
    replay: Replayer
    reached: Sequence[bool]


class _History:
    """What is known of the tapes of one length. Until `countdown` is over, they are not even looked at."""

    def __init__(self, length: int) -> None:
        self.countdown = max(MIN_REPEATS + length // _NODES_PER_REPEAT, MIN_SWEPT_NODES // length)
        self.patience = self.countdown
        self.last_hash: int | None = None
        self.plan: _Plan | None = None
        self.misses = 0

    def give_up(self) -> None:
        """Look again later, and each time twice as much later."""
        self.patience *= 2
        self.countdown, self.last_hash, self.plan, self.misses = self.patience, None, None, 0


_histories: dict[int, _History] = {}


def recurring_sweep(
    nodes: Sequence[Node], seeds: Seeds, sources: Sequence[Node], consume: bool
) -> list[Value | None]:
    """What `sweep` gives, from a plan if this tape's structure has one."""
    history = _histories.get(len(nodes))
    if history is None and 0 < len(nodes) <= _MAX_NODES:
        if len(_histories) >= _MAX_HISTORIES:
            _histories.pop(min(list(_histories.items()), key=lambda item: item[1].plan is not None)[0], None)
        history = _histories[len(nodes)] = _History(len(nodes))
    if history is not None:
        history.countdown -= 1
        if history.countdown <= 0 and (found := _replayed(history, nodes, seeds, sources)) is not None:
            return found
    return sweep(nodes, seeds, sources, consume)


def _replayed(history: _History, nodes: Sequence[Node], seeds: Seeds, sources: Sequence[Node]) -> Any:
    """The cotangents by the history's plan, which this makes if it is due. None if no plan serves."""
    if settings().eager_below != MIN_FUSED_ELEMENTS or tracking.get():
        return None
    if MultiOutputNode in map(type, nodes):  # its rule is Python, perhaps the user's
        history.give_up()
        return None
    structure, arrays = _taken_apart(nodes, seeds, sources)
    plan = history.plan
    if plan is None:
        if not _is_plannable(structure, arrays, nodes) or history.last_hash not in (
            None,
            hash(tuple(structure)),
        ):
            history.give_up()
            return None
        if history.last_hash is None:
            history.last_hash = hash(tuple(structure))
            return None
        history.give_up()  # for now, so that a failure or another thread does not plan it again at once
        plan = _planned(structure, arrays, nodes, seeds, sources)
        if plan is None:
            return None
        history.plan, history.countdown = plan, 0
    outputs = plan.replay(list(map(_buffer, arrays))) if structure == plan.structure else None
    if outputs is None:
        history.misses += 1
        if history.misses >= _MAX_MISSES:
            history.give_up()
        return None
    history.misses = 0
    outputs.reverse()
    return [Data(outputs.pop(), CPU) if has else None for has in plan.reached]


def _taken_apart(
    nodes: Sequence[Node], seeds: Seeds, sources: Sequence[Node]
) -> tuple[list[Any], list[Data]]:
    """A tape's structure as a flat list, and its arrays in the order in which the structure numbers them."""
    everyone = [*sources, *nodes]
    numbers = dict(zip(everyone, range(len(everyone))))
    arrays: dict[Data, int] = {}
    structure: list[Any] = [len(sources)]
    note, number_of = structure.append, arrays.setdefault
    for edges in [[(node, None, (seed,)) for node, seed in seeds], *[node.edges for node in nodes]]:
        for parent, function, saved in edges:
            note(function)
            note(numbers.get(parent))
            for item in saved:
                if type(item) is Data:
                    note(number_of(item, -1 - len(arrays)))
                elif type(item) is list:
                    structure += [number_of(x, -1 - len(arrays)) if type(x) is Data else x for x in item]
                else:
                    note(item)
        note(...)
    structure += map(_node_type, everyone)
    structure += map(_layout, arrays)
    return structure, list(arrays)


def _is_static(item: Any) -> bool:
    """Whether it is a rule or a parameter, which is the same whenever it compares equal."""
    if isinstance(item, tuple):
        return all(map(_is_static, item))
    if isinstance(item, Value):
        return type(item) is Constant
    return item is None or item is ... or isinstance(item, (int, float, str, np.dtype)) or callable(item)


def _is_plannable(structure: Sequence[Any], arrays: Sequence[Data], nodes: Sequence[Node]) -> bool:
    """Whether all that the tape saved is at hand on the CPU, and small. Large arrays fuse with the forward pass."""
    return (
        all(node.device is CPU and math.prod(node.shape) < MIN_FUSED_ELEMENTS for node in nodes)
        and all(x.device is CPU and x.size < MIN_FUSED_ELEMENTS for x in arrays)
        and sum(x.buffer.nbytes for x in arrays) <= _MAX_SAVED_BYTES
        and all(map(_is_static, structure))
    )


def _planned(
    structure: list[Any], arrays: Sequence[Data], nodes: Sequence[Node], seeds: Seeds, sources: Sequence[Node]
) -> _Plan | None:
    """The plan of a sweep, or None if one of its rules reads values or may do something else another time."""
    from dualarray.compiler.replay.trace import Trace

    trace = Trace(CPU)
    traced = {x: trace.input(x, x.buffer.strides) for x in arrays}

    def substitute(item: Any) -> Any:
        return (
            list(map(substitute, item))
            if type(item) is list
            else traced[item]
            if type(item) is Data
            else item
        )

    twins = _copied(nodes, substitute)
    try:
        started = [(twins.get(node, node), substitute(seed)) for node, seed in seeds]
        found: Any = sweep([twins[node] for node in nodes], started, sources, consume=True)
        outputs = [trace.symbol_of(cotangent) for cotangent in found if cotangent]
    finally:
        trace.close()
    if trace.guards or trace.abort_reason or not outputs:
        return None
    return _Plan(structure, CPU.backend.load(trace.routine(outputs), 1), [bool(each) for each in found])


def _copied(nodes: Sequence[Node], substitute: Callable[[Any], Any]) -> dict[Node, Node]:
    """For each node, a copy whose rules have other saved values."""
    twins: dict[Node, Node] = {}
    for node in nodes:
        edges = [
            (twins.get(parent, parent), rule, tuple(map(substitute, saved)))
            for parent, rule, saved in node.edges
        ]
        twins[node] = Node(node.primitive, edges, node, node.overwrites)
    return twins
