"""Gathers the stored values of a graph into multi-output kernels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from dualarray.compiler.fusion.materialization import MAX_UNROLLED, Kind, Materialization
from dualarray.ir.dtypes import Shape

# The cost of reading and of writing one element, in additions. A write also reads its cache line.
_THROUGH_MEMORY = 16, 32
#: Reading this many costs as much as writing one value and reading it back.
_MANY_TEMPORARIES = 3
#: Outputs that share nothing are merged only up to this many; more streams defeat the prefetcher.
_MAX_UNRELATED = 8
#: A vector may belong to either axis of a square this large. Along the wrong one it would prevent tiling.
_MIN_AMBIGUOUS_LENGTH = 256


@dataclass(eq=False)
class Group:
    """The nodes of one kernel."""

    stage: int  #: it reads only the results of lower stages
    domain: Shape  #: its box, without axes of length one
    #: The nodes that it stores, each with the first axis of the domain that it spans.
    roots: dict[int, int] = field(default_factory=dict)
    inner: set[int] = field(default_factory=set)  #: the nodes that it computes
    sources: set[int] = field(default_factory=set)  #: the nodes whose buffers it reads


def squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def _embedding(box: Shape, domain: Shape) -> int | None:
    """The first axis of `domain` that `box` spans, if it lacks at most the first and a short last one.

    The first axis is how forward mode's partials differ from their value; the last gets unrolled.
    """
    if len(box) == 1 and domain == box * 2 and box[0] >= _MIN_AMBIGUOUS_LENGTH:
        return None
    for first in (0, 1):
        if box == domain[first:] or (box and box == domain[first:-1] and domain[-1] <= MAX_UNROLLED):
            return first
    return None


class Grouping:
    def __init__(self, decisions: Materialization, targets: Iterable[int], share: bool) -> None:
        self.decisions = decisions
        self.nodes = decisions.nodes
        self.targets = {decisions.behind_views(target) for target in targets}
        self.stages = self._stages()
        if share:
            self._store_running_totals()
        #: For each root, the stage at which it is stored.
        self.stored_at = {
            number: self.stages[number]
            for number, kind in enumerate(decisions.kinds)
            if decisions.stored[number] and kind in (Kind.POINTWISE, Kind.REDUCE)
        }
        by_stage: dict[int, list[int]] = {}
        for root, stage in self.stored_at.items():
            by_stage.setdefault(stage, []).append(root)
        self.groups: list[Group] = []
        self.producers: dict[int, Group] = {}  # the first kernel that computes a node
        for stage in sorted(by_stage):
            groups = self._gather(stage, by_stage[stage])
            for group in groups:
                if share:
                    self._share(group)
                group.inner, group.sources = self._cone(group.roots, stage)
            for group in groups:
                for number in group.inner:
                    self.producers.setdefault(number, group)
            self.groups += groups

    def _stages(self) -> list[int]:
        """The earliest stage at which each node can be computed."""
        decisions = self.decisions
        stages: list[int] = []
        buffered: list[int] = []  # the earliest stage that could read its buffer
        floor = highest = 0
        for number, node in enumerate(self.nodes):
            if number and decisions.segment[number] > decisions.segment[number - 1]:
                floor = highest = highest + 1
            kind = decisions.kinds[number]
            is_call = kind is Kind.CALL
            waits = [buffered[arg] if is_call or decisions.barrier[arg] else stages[arg] for arg in node.args]
            stage = max([floor, *waits]) if node.args else 0
            stages.append(stage)
            if kind is Kind.VIEW:
                buffered.append(buffered[node.args[0]])
            else:
                buffered.append(stage + (kind in (Kind.POINTWISE, Kind.REDUCE)))
            highest = max(highest, stage)
        return stages

    def _store_running_totals(self) -> None:
        """Store what a later stage would make from several temporaries, such as a sum over the steps of a loop.

        Otherwise they all stay alive, until one huge kernel reads them.
        """
        decisions, stages = self.decisions, self.stages
        kinds, sizes = self.decisions.kinds, self.decisions.sizes
        wanted_at = list(stages)
        for number in range(len(stages) - 1, -1, -1):
            stage = wanted_at[number] if decisions.kinds[number] is Kind.VIEW else stages[number]
            for arg in self.nodes[number].args:
                wanted_at[arg] = max(wanted_at[arg], stage)
        behind: list[set[int]] = []
        for number, node in enumerate(self.nodes):
            found: set[int] = set()
            for arg in () if decisions.barrier[number] else node.args:
                stored = decisions.stored[arg] and kinds[arg] is Kind.POINTWISE
                if decisions.barrier[arg] or (stored and stages[arg] < stages[number]):
                    found |= {arg} if decisions.kinds[arg] is not Kind.LEAF else set()
                else:
                    found |= behind[arg]
            found = set(sorted(n for n in found if sizes[n] >= sizes[number])[-_MANY_TEMPORARIES:])
            wanted_later = kinds[number] is Kind.POINTWISE and wanted_at[number] > stages[number]
            if wanted_later and len(found) == _MANY_TEMPORARIES:
                decisions.stored[number] = True
            behind.append(found)

    def box(self, root: int) -> Shape:
        """The shape that a root is computed over."""
        node = self.nodes[root]
        return self.nodes[node.args[0]].shape if self.decisions.kinds[root] is Kind.REDUCE else node.shape

    def _cone(self, roots: Iterable[int], stage: int) -> tuple[set[int], set[int]]:
        """What a kernel of this stage computes for `roots`, and what it reads."""
        barrier = self.decisions.barrier
        return self._back_to(roots, lambda arg: barrier[arg] or self.stored_at.get(arg, stage) < stage)

    def within(self, group: Group, roots: Iterable[int], given: Iterable[int]) -> tuple[set[int], set[int]]:
        """What a part of a kernel computes for `roots` and what it reads, if it could also read `given`."""
        return self._back_to(roots, group.sources.union(given).__contains__)

    def _back_to(self, roots: Iterable[int], is_read: Callable[[int], bool]) -> tuple[set[int], set[int]]:
        inner, sources = set(roots), set()
        stack = list(inner)
        while stack:
            for arg in self.nodes[stack.pop()].args:
                if is_read(arg):
                    sources.add(arg)
                elif arg not in inner:
                    inner.add(arg)
                    stack.append(arg)
        return inner, sources

    def _gather(self, stage: int, roots: list[int]) -> list[Group]:
        groups: list[Group] = []
        for root in sorted(roots, key=lambda root: -len(squeezed(self.box(root)))):
            group = Group(stage, squeezed(self.box(root)), {root: 0}, *self._cone((root,), stage))
            for other in list(groups):
                first = _embedding(group.domain, other.domain)
                if first is not None and self._belong_together(group, other, first):
                    other.roots |= {number: first + axis for number, axis in group.roots.items()}
                    other.inner |= group.inner
                    other.sources |= group.sources
                    groups.remove(other)
                    group = other
            groups.append(group)
        return groups

    def _belong_together(self, group: Group, other: Group, first: int) -> bool:
        if first and any(group.roots.values()):
            return False
        # Reductions that keep the last axis need the rows, and only one axis can be the rows.
        columns = [
            axes
            for each, shift in ((group, first), (other, 0))
            for root, start in each.roots.items()
            if (axes := self._column_axes(root, start + shift, other.domain))
        ]
        if columns and not set.intersection(*columns):
            return False
        shared = group.inner & other.inner
        if group.domain == other.domain:
            shared |= group.sources & other.sources
        if any(self.decisions.sizes[number] > 1 for number in shared):
            return True
        roots = group.roots.keys() | other.roots.keys()
        return roots <= self.targets and len(roots) <= _MAX_UNRELATED

    def _column_axes(self, root: int, first: int, domain: Shape) -> set[int]:
        if self.decisions.kinds[root] is not Kind.REDUCE:
            return set()
        spanned = [axis for axis, extent in enumerate(self.box(root)) if extent != 1]
        axes = {place for place, axis in enumerate(spanned, first) if axis in self.nodes[root].params}
        last = len(domain) - (2 if len(domain) > 1 and domain[-1] <= MAX_UNROLLED else 1)
        return set() if last in axes else axes

    def _share(self, group: Group) -> None:
        group.inner, group.sources = self._cone(group.roots, group.stage)
        for number in self.worth_storing(group, self.producers, _THROUGH_MEMORY, lambda number: True):
            producer = self.producers[number]
            producer.roots[number] = 0
            self.stored_at[number] = producer.stage

    def worth_storing(
        self,
        group: Group,
        producers: Mapping[int, Group],
        prices: tuple[int, int],
        allowed: Callable[[int], bool],
    ) -> list[int]:
        """What earlier kernels should store rather than have this one compute again, at these prices.

        The candidates are weighed as a set: each may be costly, and yet all follow from a few inputs.
        """
        (read, write), sizes = prices, self.decisions.sizes

        def work(roots: Iterable[int], given: Iterable[int]) -> float:
            """Operations and memory traffic per point of the largest root."""
            inner, sources = self.within(group, roots, given)
            points = max(sizes[number] for number in inner)
            total = sum(self.decisions.costs[number] * sizes[number] for number in inner)
            return (total + sum(read * min(sizes[number], points) for number in sources)) / points

        own = {number for number in group.inner if number not in producers}
        frontier = {arg for number in own for arg in self.nodes[number].args} - own
        chosen: list[int] = []
        for number in sorted({self.decisions.behind_views(number) for number in frontier} & group.inner):
            producer = producers.get(number)
            storable = producer is not None and squeezed(self.nodes[number].shape) == producer.domain
            if storable and allowed(number) and work((number,), chosen) > 1.5 * (read + write):
                chosen.append(number)
        pays = chosen and work(group.roots, chosen) + write * len(chosen) < work(group.roots, ())
        return chosen if pays else []
