"""Giving a value a derivative other than the one that computing it would.

A user's rule serves the highest level that differentiates an argument. It runs on the arguments without that
level, so lower levels differentiate the rule itself. Batch levels above are left in place: only the taking
off and putting on of the derivative has to reach beneath them.
"""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, TypeAlias

from dualarray.autodiff.backward import accumulate
from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.autodiff.duals import Dual, ForwardLevel
from dualarray.autodiff.step_recording import StepRecorder
from dualarray.autodiff.tape import Cotangents, MultiOutputNode, Node, Tape, Taped
from dualarray.core.values import Level, Tracer, Value, live_value
from dualarray.ops.linear import zeros_like
from dualarray.ops.shaping import move_axis

#: From the residuals and the results' cotangents to the inputs' cotangents. None is zero.
Backward: TypeAlias = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value | None]]


def highest_derivative(values: Iterable[Value]) -> Level | None:
    highest = None
    for value in values:
        while isinstance(value, Tracer) and (value.passive or not value.level.open or type(value) is Batched):
            value = value.primal
        if isinstance(value, Tracer):
            if value.level.symbolic and value.level.differentiates:
                raise TypeError("a function with a custom derivative cannot be part of a rolled loop")
            level = value.level.tape if isinstance(value.level, StepRecorder) else value.level
            if highest is None or level.height > highest.height:
                highest = level
    return highest


def carries(level: Level, value: Value) -> bool:
    """Whether a value that no higher level differentiates has this level's derivative."""
    return highest_derivative([value]) is level


def _under_batch_levels(
    level: Level,
    values: Sequence[Value],
    change: Callable[[Sequence[Value], tuple[int, ...]], Sequence[Value]],
    counts: tuple[int, ...] = (),
) -> Sequence[Value]:
    """Apply `change` to the stacks of the batch levels above `level`. It is also told their lengths."""
    ceiling = (getattr(level, "recorder", None) or level).height
    exposed = []
    for value in map(live_value, values):
        while isinstance(value, Tracer) and value.passive and value.height > ceiling:
            value = live_value(value.primal)
        exposed.append(value)
    top = max(exposed, key=lambda value: value.height)
    if not isinstance(top, Tracer) or top.height <= ceiling:
        return change(exposed, counts)
    batch = top.level
    assert isinstance(batch, BatchLevel)
    stacks = _under_batch_levels(
        level, [batch.stack(value) for value in exposed], change, (batch.count, *counts)
    )
    return [Batched(batch, stack) for stack in stacks]


def _link(tape: Tape, operands: Sequence[Value], params: tuple[int, Any]) -> Sequence[Value]:
    """The first `count` operands at the nodes that ``connect(tape, primals, nodes)`` gives, or off the tape."""
    count, connect = params
    if isinstance(tape.recorder, StepRecorder):
        return tape.recorder.perform(_link, operands, params, count, passive=connect is None)
    primals, nodes = zip(*map(tape.split, operands))
    ends = connect(tape, primals, nodes) if connect else [None] * count
    return [Taped(tape, primal, end) if end else primal for primal, end in zip(primals, ends)]


def without_derivative(level: Level, value: Value) -> Value:
    """The value without this level's derivative."""

    def strip(values: Sequence[Any], counts: tuple[int, ...]) -> Sequence[Value]:
        return _link(level, values, (1, None)) if isinstance(level, Tape) else [values[0].primal]

    return _under_batch_levels(level, [value], strip)[0] if carries(level, value) else value


def _of_second(tape: Tape, primals: Sequence[Value], nodes: Sequence[Node | None]) -> Sequence[Node | None]:
    return nodes[1:]


def with_derivative_of(level: Level, value: Value, donor: Value) -> Value:
    """`value` with the derivative that `donor`, which has its shape and dtype, has at this level."""

    def graft(values: Sequence[Any], counts: tuple[int, ...]) -> Sequence[Value]:
        if isinstance(level, Tape):
            return _link(level, values, (1, _of_second))
        tracer = copy.copy(values[1])
        tracer.primal = values[0]
        return [tracer]

    return _under_batch_levels(level, [value, donor], graft)[0] if carries(level, donor) else value


def partials_of(level: ForwardLevel, value: Value) -> Value | None:
    def take(values: Sequence[Value], counts: tuple[int, ...]) -> Sequence[Value]:
        partials = level.split(values[0])[1]
        assert partials
        return [move_axis(partials, 0, len(counts))]

    return _under_batch_levels(level, [value], take)[0] if carries(level, value) else None


def with_partials(level: ForwardLevel, value: Value, partials: Value) -> Value:
    def join(values: Sequence[Value], counts: tuple[int, ...]) -> Sequence[Value]:
        return [Dual(level, values[0], move_axis(values[1], len(counts), 0))]

    return _under_batch_levels(level, [value, partials], join)[0]


def with_backward_rule(
    tape: Tape,
    results: Sequence[Value],
    inputs: Sequence[Value],
    residuals: Sequence[Value],
    backward: Backward,
) -> Sequence[Value]:
    """The results, which are not on the tape, on a node that leads back to the inputs through `backward`."""
    sizes = len(results), len(inputs)

    def attach(values: Sequence[Value], counts: tuple[int, ...]) -> Sequence[Value]:
        return _link(tape, values, (sizes[0], functools.partial(_join, backward, counts, *sizes)))

    return _under_batch_levels(tape, [*results, *inputs, *residuals], attach)


def _join(
    backward: Backward,
    counts: tuple[int, ...],
    results: int,
    inputs: int,
    tape: Tape,
    primals: Sequence[Value],
    nodes: Sequence[Node | None],
) -> Sequence[Node]:
    ends = [Node(None, (), value, False) for value in primals[:results]]
    sources, residuals = nodes[results : results + inputs], primals[results + inputs :]

    def reverse(cotangents: Cotangents) -> None:
        seeds = [cotangents.pop(end).value if end in cotangents else zeros_like(end) for end in ends]
        for source, contribution in zip(sources, _mapped(backward, counts, residuals, seeds)):
            if source and contribution:
                accumulate(cotangents, source, contribution)

    parents = [source for source in sources if source]
    tape.nodes.append(MultiOutputNode("custom_vjp", parents, ends, residuals, reverse, custom=True))
    return ends


def _mapped(
    backward: Backward, counts: tuple[int, ...], residuals: Sequence[Value], cotangents: Sequence[Value]
) -> Sequence[Value | None]:
    """`backward` of each slice of stacks whose leading axes have these lengths."""
    with ExitStack() as stack:
        levels = [stack.enter_context(BatchLevel(count)) for count in counts]
        for level in levels:
            residuals = [Batched(level, value) for value in residuals]
            cotangents = [Batched(level, value) for value in cotangents]
        contributions = backward(residuals, cotangents)
        for level in reversed(levels):
            contributions = [each and level.stack(each) for each in contributions]
    return contributions
