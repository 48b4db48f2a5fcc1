"""A plan: the kernels and library calls that evaluate a graph, in order. Plans are cached by structure."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dualarray.backends.protocol import Buffer, Runner
from dualarray.compiler.fusion.axis_splitting import with_split_axes
from dualarray.compiler.fusion.contractions import with_fused_products
from dualarray.compiler.fusion.grouping import Group, Grouping
from dualarray.compiler.fusion.materialization import Boundaries, Kind
from dualarray.compiler.fusion.tiling import Run, find_runs
from dualarray.compiler.graph import Graph, Node, simplified
from dualarray.compiler.layout import arrange
from dualarray.compiler.linking import linked
from dualarray.compiler.lowering import lower
from dualarray.core.devices import CPU, Device
from dualarray.ir.chain import Chain
from dualarray.ir.kernel import Launch
from dualarray.ops.scalar.symbols import ScalarProgram

_CACHED_PLANS = 512


@dataclass(eq=False, slots=True)
class Step:
    """Reads the buffers of `operands` and `scalars` and gives those of `results`, all by node number.

    Attributes:
        launch: the kernel or the chain of kernels, or None for a call of the one result's primitive.
        operations: the names of what it computes.
        checked: the scalar programs whose statuses follow the kernel's results.
        members: the nodes that a kernel computes.
        dense: kernels will read the result of this call, and take it to be C-contiguous.
        finished: the buffers that no later step needs.
    """

    operands: Sequence[int]
    results: Sequence[int]
    operations: Sequence[str]
    scalars: Sequence[int] = ()
    launch: Launch | Chain | None = None
    runner: Runner | None = None
    checked: Sequence[ScalarProgram] = ()
    members: Sequence[int] = ()
    dense: bool = False
    finished: list[int] = field(default_factory=list)

    def scalars_from(self, buffers: Mapping[int, Buffer]) -> list[Buffer]:
        """The launch's scalars, among which a complex number is its two parts."""
        numbers = [buffers[number] for number in self.scalars]
        if any(x.dtype.kind == "c" for x in numbers):
            return [part for x in numbers for part in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]
        return numbers


@dataclass(frozen=True, slots=True)
class Plan:
    """Attributes:
    leaves: (node, position among the captured values) of each input.
    receivers: for each stored node, the positions of the captured values that get its buffer.
    detached: targets that are views of a borrowed buffer, and so must be copied.
    numbers: the node of each captured value.
    """

    nodes: Sequence[Node]
    steps: Sequence[Step]
    leaves: Sequence[tuple[int, int]]
    receivers: dict[int, list[int]]
    detached: frozenset[int]
    numbers: Sequence[int]


@functools.lru_cache(maxsize=_CACHED_PLANS)
def plan_for(captured: Graph, device: Device, calls_below: float, share: bool, chains: bool = True) -> Plan:
    """Operations on fewer than `calls_below` elements go to NumPy, and never wait for the compiler."""
    graph, renamed = simplified(captured)
    chains &= device is CPU
    for rewrite in (with_fused_products, with_split_axes) if chains else (with_split_axes,):
        graph, again = rewrite(graph)
        renamed = [again[number] for number in renamed]
    nodes, boundaries = graph.nodes, Boundaries(graph, calls_below)

    grouping = Grouping(boundaries, graph.targets, share)
    runs = find_runs(grouping) if chains else []
    chained = {group for run in runs for group in run.axes}
    steps = [_kernel(group, boundaries) for group in grouping.groups if group not in chained]
    steps += [_chain(run, boundaries) for run in runs]
    read_by_kernels: set[int] = set()
    for step in steps:
        step.operations = [nodes[number].op.name for number in step.members]
        step.runner = step.launch and device.backend.prepare(step.launch)
        read_by_kernels.update(step.operands)
    on_loan = set()
    for number, (node, kind) in enumerate(zip(nodes, boundaries.kinds)):
        if node.params.borrowed if kind is Kind.LEAF else node.op.aliases and node.args[0] in on_loan:
            on_loan.add(number)
        if kind is Kind.CALL or (kind is Kind.VIEW and boundaries.stored[number]):
            steps.append(Step(node.args, (number,), (node.op.name,), dense=number in read_by_kernels))

    steps = _in_order(steps)
    last_step = {number: step for step in steps for number in (*step.results, *step.operands, *step.scalars)}
    for number, step in last_step.items():
        step.finished.append(number)
    made = {number for step in steps for number in step.results}
    detached = frozenset(on_loan.intersection(graph.targets))
    receivers: dict[int, list[int]] = {number: [] for number in made - (on_loan - detached)}
    leaves = []
    for position, number in enumerate(renamed):
        if nodes[number].op is None:
            leaves.append((number, position))
        elif number in receivers and nodes[number].shape == captured.nodes[position][3]:
            receivers[number].append(position)
    return Plan(nodes, steps, leaves, receivers, detached, renamed)


def _kernel(group: Group, boundaries: Boundaries) -> Step:
    draft, operands, scalars, results, checked = lower(group, boundaries, {})
    return Step(operands, results, (), scalars, arrange(draft), checked=checked, members=sorted(group.inner))


def _chain(run: Run, boundaries: Boundaries) -> Step:
    chain, operands, scalars, results = linked(run, boundaries)
    members = [number for group in run.axes for number in sorted(group.inner)]
    return Step(operands, results, (), scalars, chain, members=members)


def _in_order(steps: Sequence[Step]) -> list[Step]:
    """Each step after those it reads, and otherwise as the program had them, which frees memory as it did."""
    makers = {number: step for step in steps for number in step.results}
    done: dict[Step, None] = {}
    stack = sorted(steps, key=lambda step: -min(step.results))
    while stack:
        waiting = [makers[n] for n in stack[-1].operands if n in makers and makers[n] not in done]
        if waiting:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return list(done)
