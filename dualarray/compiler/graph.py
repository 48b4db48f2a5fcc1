"""The structure of pending expressions, apart from their data, so that it can key the plan cache."""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from dualarray.core.devices import CPU
from dualarray.core.values import Borrowed, Constant, Data, Expression, Pending
from dualarray.program.equations import Equation
from dualarray.program.recorder import Recorder


class Leaf(NamedTuple):
    """How a buffer is laid out. Without strides it is a scalar on the host, which is passed by value.

    `literal` is the value of a constant that is one of `_LITERALS`.
    """

    strides: tuple[int, ...] | None
    borrowed: bool
    literal: float | None = None


class Graph(NamedTuple):
    """The equations that a plan is made for.

    `targets` must be stored. `kept` are worth storing if they are costly: they will be wanted again.
    """

    nodes: tuple[Equation, ...]
    targets: tuple[int, ...]
    kept: tuple[int, ...]


#: A value that has been computed this often without being stored is treated as if the user held it.
_PASSES_BEFORE_KEEPING = 2

_SCALAR = Leaf(None, False)
_LITERALS = {number: Leaf(None, False, number) for number in (0.0, 0.5, 1.0)}
_serial = attrgetter("serial")


def scalar_leaf(value: Data) -> Leaf:
    if type(value) is not Constant or value.dtype.kind != "f" or math.copysign(1, value.buffer) < 0:
        return _SCALAR
    return _LITERALS.get(float(value.buffer), _SCALAR)


def capture(targets: Sequence[Data]) -> tuple[Graph, list[Data]]:
    """The graph of all that `targets` wait for, in the order it was written, and each node's value.

    This runs on every evaluation, so its nodes are plain tuples, which equal `Equation`s.
    """
    # Each expression is read once: another thread may resolve the value at any moment.
    found: dict[Any, Expression] = {}
    stack = list(targets)
    while stack:
        value = stack.pop()
        expression = value.expression
        if expression is not None and value not in found:
            found[value] = expression
            stack.extend(expression[1])

    nodes: list[Any] = []
    values: list[Data] = []
    numbers: dict[Data, int] = {}
    kept = set()
    pending: Pending
    for pending in sorted(found, key=_serial):
        op, inputs, params = found[pending]
        args = []
        for value in inputs:
            number = numbers.get(value)
            if number is None:
                number = numbers[value] = len(nodes)
                by_value = not value.shape and (value.device is CPU or type(value) is Constant)
                leaf = (
                    scalar_leaf(value) if by_value else (value.buffer.strides, type(value) is Borrowed, None)
                )
                nodes.append((None, leaf, (), value.shape, value.dtype))
                values.append(value)
            elif value in found and pending.passes < _PASSES_BEFORE_KEEPING < value.passes:  # type: ignore[attr-defined]
                kept.add(number)
            args.append(number)
        if pending.claim is not None and pending.claim() is not None:
            kept.add(len(nodes))
        numbers[pending] = len(nodes)
        nodes.append((op, params, tuple(args), pending.shape, pending.dtype))
        values.append(pending)
        pending.passes += 1
    wanted = {numbers[value] for value in targets if value in found}
    return Graph(tuple(nodes), tuple(sorted(wanted)), tuple(sorted(kept - wanted))), values


class Rewriter(Recorder):
    """Builds a graph that has each distinct operation once, with a node in place of each of an old graph's."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(merge=True)
        self._old = graph
        self.nodes = self.equations
        self.renamed: list[int] = []

    def replace(self, number: int) -> None:
        """Let this node stand for the next old one."""
        self.renamed.append(number)

    def keep(self, node: Equation) -> None:
        op, params, args, shape, dtype = node
        args = tuple([self.renamed[arg] for arg in args])
        self.renamed.append(self.add(Equation(op, params if op else Leaf(*params), args, shape, dtype)))

    def finished(self) -> tuple[Graph, list[int]]:
        """The new graph, and the new number of each old node."""
        targets, kept = (tuple(sorted({self.renamed[n] for n in numbers})) for numbers in self._old[1:])
        return Graph(tuple(self.nodes), targets, kept), self.renamed


def simplified(graph: Graph) -> tuple[Graph, list[int]]:
    rewriter = Rewriter(graph)
    for node in graph.nodes:
        rewriter.keep(node)
    return rewriter.finished()
