"""The reverse pass over steps that were recorded and not taped.

With strides ``(s1, s2, ..., 1)``, the forward pass keeps the state at every s1-th step. To reverse one such
block, it is run again and keeps the state at every s2-th step, and so on down to single steps, each of
which is taped, swept and dropped. With k strides that fall by a factor of n^(1/k), that is k more runs of
each of the n steps, and at most about k n^(1/k) states at a time.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from dualarray.autodiff.backward import accumulate, propagate
from dualarray.autodiff.tape import Cotangents, Node, Tape, Taped
from dualarray.core.values import Value, evaluate
from dualarray.ops.barrier import barrier
from dualarray.program.equations import RESULT, Equation, Marker, Program
from dualarray.program.interpreter import bind, interpret

#: What is done to a tape other than by a primitive, as ``action(tape, operands, params)``. Its results equal
#: its first operands.
Action: TypeAlias = Callable[[Tape, Sequence[Value], Any], Sequence[Value]]
#: The equation of the `Action` that is its ``params``.
PERFORM = Marker("perform")


class LiveValue:
    """A value that passes into a step: from an earlier one, or from outside, and then `maker` is -1.

    Attributes:
        node: where its cotangent is collected, if it has one.
        value: its primal, if the forward pass kept that.
        reader: the last step that reads it.
    """

    __slots__ = ("maker", "node", "reader", "value")

    def __init__(self, maker: int, node: Node | None, value: Value | None) -> None:
        self.maker = self.reader = maker
        self.node = node
        self.value = value


class Step(NamedTuple):
    program: Program
    params: tuple[Any, ...]
    inputs: tuple[LiveValue, ...]
    outputs: tuple[LiveValue, ...]

    def run(self, inputs: Sequence[Value], tape: Tape | None) -> list[Value]:
        """The step's outputs, computed again. Without a tape, actions are skipped."""

        def apply(position: int, equation: Equation, operands: Sequence[Value]) -> Any:
            if equation.op is PERFORM:
                return equation.params(tape, operands, self.params[position]) if tape else operands
            if equation.op is RESULT:
                return bind(position, equation, operands)
            return equation.op.bind(operands, self.params[position])

        return interpret(self.program, inputs, apply)


def strides_for(count: int, levels: int) -> tuple[int, ...]:
    levels = max(1, min(levels, (count - 1).bit_length()))  # more would not divide the blocks further
    factor = math.ceil(count ** (1 / levels) - 1e-9)
    return tuple(factor**power for power in reversed(range(levels)))


def reverse_steps(steps: Sequence[Step], strides: Sequence[int], cotangents: Cotangents) -> None:
    """Move the cotangents from the steps' results to what they read from outside."""
    _Reversal(steps, cotangents).blocks(range(len(steps)), strides)


class _Reversal:
    def __init__(self, steps: Sequence[Step], cotangents: Cotangents) -> None:
        self._steps = steps
        self._cotangents = cotangents
        #: The values that have been computed again and are still needed.
        self._known: dict[LiveValue, Value] = {}

    def blocks(self, span: range, strides: Sequence[int]) -> None:
        """Reverse a span, in which the state at each multiple of the first stride is at hand."""
        stride, *finer = strides
        for start in reversed(span[::stride]):
            if not finer:
                self._reverse(self._steps[start])
                continue
            block = range(start, min(start + stride, span.stop))
            for number in range(start, block[:: finer[0]][-1]):
                self._advance(number, number - (number - start) % finer[0])
            self.blocks(block, finer)

    def _inputs(self, step: Step) -> list[Value]:
        return [barrier(port.value) if port.value else self._known[port] for port in step.inputs]

    def _advance(self, number: int, first: int) -> None:
        """Run a step of the block that starts at `first`, and keep what later blocks read."""
        step = self._steps[number]
        results = zip(step.outputs, step.run(self._inputs(step), None))
        wanted = {port: value for port, value in results if port.reader > number and not port.value}
        evaluate(wanted.values(), "running a step again")
        self._known.update(wanted)
        for port in step.inputs:
            if port.reader == number and port.maker >= first:
                self._known.pop(port, None)

    def _reverse(self, step: Step) -> None:
        cotangents = self._cotangents
        for port in step.outputs:
            self._known.pop(port, None)
        if any(port.node in cotangents for port in step.outputs):
            propagate(self._taped(step), cotangents, consume=True)
            # Left deferred, the cotangents would keep the values of every step.
            reached = [cotangents[port.node].value for port in step.inputs if port.node in cotangents]
            evaluate(reached, "the reverse pass of a step")

    def _taped(self, step: Step) -> list[Node]:
        """The tape of a step, with the cotangents of its results moved to their nodes."""
        with Tape() as tape:
            inputs = [
                Taped(tape, value, port.node) if port.node else value
                for port, value in zip(step.inputs, self._inputs(step))
            ]
            results, nodes = step.run(inputs, tape), tape.nodes
        for port, value in zip(step.outputs, results):
            if port.node in self._cotangents:
                cotangent, end = self._cotangents.pop(port.node).value, tape.split(value)[1]
                if end:
                    accumulate(self._cotangents, end, cotangent)
        return nodes
