"""A plan: the kernels and library calls that evaluate a graph, in order. Plans are cached by structure."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dualarray.backends.protocol import Buffer, Runner, Target
from dualarray.compiler.fusion.axis_splitting import with_split_axes
from dualarray.compiler.fusion.contractions import with_fused_products
from dualarray.compiler.fusion.grouping import Grouping
from dualarray.compiler.fusion.materialization import Kind, Materialization
from dualarray.compiler.fusion.tiling import find_tiled_groups
from dualarray.compiler.fusion.transposition import with_transposed_factors
from dualarray.compiler.graph import Graph, simplified
from dualarray.compiler.layout import arrange
from dualarray.compiler.lowering import lower
from dualarray.compiler.tile_lowering import lower_tiled
from dualarray.core.devices import Device
from dualarray.ir.tiled_launch import AnyLaunch
from dualarray.ops.scalar.symbols import ScalarProgram
from dualarray.program.equations import Equation

_CACHED_PLANS = 512


@dataclass(eq=False, slots=True)
class Step:
    """Reads the buffers of `operands` and `scalars` and gives those of `results`, all by node number."""

    operands: Sequence[int]
    results: Sequence[int]
    operations: Sequence[str]  #: the names of what it computes
    scalars: Sequence[int] = ()
    launch: AnyLaunch | None = None  #: None for a call of the one result's primitive
    runner: Runner | None = None
    checked: Sequence[ScalarProgram] = ()  #: the scalar programs whose statuses follow the kernel's results
    members: Sequence[int] = ()  #: the nodes that a kernel computes
    dense: bool = False  #: kernels will read the result of this call, and take it to be C-contiguous
    finished: list[int] = field(default_factory=list)  #: the buffers that no later step needs

    def scalars_from(self, buffers: Mapping[int, Buffer]) -> list[Buffer]:
        """The launch's scalars, among which a complex number is its two parts."""
        numbers = [buffers[number] for number in self.scalars]
        if any(x.dtype.kind == "c" for x in numbers):
            return [part for x in numbers for part in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]
        return numbers


@dataclass(frozen=True, slots=True)
class Plan:
    nodes: Sequence[Equation]
    steps: Sequence[Step]
    leaves: Sequence[tuple[int, int]]  #: (node, position among the captured values) of each input
    receivers: dict[int, list[int]]  #: for each stored node, the positions of the values that get its buffer
    detached: frozenset[int]  #: targets that are views of a borrowed buffer, and so must be copied
    numbers: Sequence[int]  #: the node of each captured value


@functools.lru_cache(maxsize=_CACHED_PLANS)
def plan_for(
    captured: Graph, device: Device, calls_below: float, share: bool, target: Target | None = None
) -> Plan:
    """The plan of a graph, for the device's own target unless another is given.

    On the host, operations on fewer than `calls_below` elements go to NumPy, and never wait for the compiler.
    """
    target = target or device.backend.target
    graph, renamed = simplified(captured)
    for rewrite in (with_transposed_factors, with_fused_products, with_split_axes):
        graph, again = rewrite(graph)
        renamed = [again[number] for number in renamed]
    nodes, decisions = graph.nodes, Materialization(graph, calls_below if target.is_host else 0)

    grouping = Grouping(decisions, graph.targets, share)
    steps = _kernels(grouping, target)
    read_by_kernels: set[int] = set()
    for step in steps:
        step.operations = [nodes[number].op.name for number in step.members]
        step.runner = step.launch and device.backend.prepare(step.launch)
        read_by_kernels.update(step.operands)
    borrowed = set()
    for number, (node, kind) in enumerate(zip(nodes, decisions.kinds)):
        if node.params.borrowed if kind is Kind.LEAF else node.op.aliases and node.args[0] in borrowed:
            borrowed.add(number)
        if kind is Kind.CALL or (kind is Kind.VIEW and decisions.stored[number]):
            steps.append(Step(node.args, (number,), (node.op.name,), dense=number in read_by_kernels))

    steps = _in_order(steps)
    last_step = {number: step for step in steps for number in (*step.results, *step.operands, *step.scalars)}
    for number, step in last_step.items():
        step.finished.append(number)
    made = {number for step in steps for number in step.results}
    detached = frozenset(borrowed.intersection(graph.targets))
    receivers: dict[int, list[int]] = {number: [] for number in made - (borrowed - detached)}
    leaves = []
    for position, number in enumerate(renamed):
        if nodes[number].op is None:
            leaves.append((number, position))
        elif number in receivers and nodes[number].shape == captured.nodes[position][3]:
            receivers[number].append(position)
    return Plan(nodes, steps, leaves, receivers, detached, renamed)


def _kernels(grouping: Grouping, target: Target) -> list[Step]:
    found = find_tiled_groups(grouping, target.tiles)
    taken, steps = {group for tiled in found for group in tiled.axes}, []
    for group in (group for group in grouping.groups if group not in taken):
        draft, operands, scalars, results, checked = lower(group, grouping.decisions, {})
        launch, members = arrange(draft, target).launch, sorted(group.inner)
        steps.append(Step(operands, results, (), scalars, launch, checked=checked, members=members))
    for tiled in found:
        whole, operands, scalars, results = lower_tiled(tiled, grouping.decisions, target)
        members = [number for group in tiled.axes for number in sorted(group.inner)]
        steps.append(Step(operands, results, (), scalars, whole, members=members))
    return steps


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
