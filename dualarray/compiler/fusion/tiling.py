"""Finds the kernels that can run slab by slab. See Note [Chains]."""

import functools
import math
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from dualarray.compiler.fusion.grouping import Group, Grouping
from dualarray.compiler.fusion.index_maps import Accesses
from dualarray.compiler.fusion.materialization import Kind
from dualarray.core.settings import MIN_FUSED_ELEMENTS
from dualarray.core.views import FIXED
from dualarray.ir.dtypes import contiguous_strides
from dualarray.ops.indexed import GATHER
from dualarray.ops.scalar.scalar_primitive import SCALAR

#: The cost of reading and of writing one element of a temporary, in additions.
_THROUGH_CACHE = 2, 4
#: What a slab should come back to, and at most may: a share of the second-level cache, and of the third.
_SLAB_BYTES, _MAX_SLAB_BYTES = 1 << 17, 1 << 21
#: Shorter pieces of a large array waste the prefetcher, and can fall into the same few cache sets.
_SHORTEST_PIECE = 1024
#: A partial result for each slab may add this share to the memory traffic.
_PARTIAL_SHARE = 16
#: More than `SHORT`, so the axis that is cut is never unrolled.
_MIN_SLABS = 8
_MIN_LANES = 64


@dataclass(eq=False)
class Run:
    """The groups of a chain, in order, with the axis of each one's domain that is cut.

    Attributes:
        cut: for each of their roots, the axis that is cut; None if it is whole only when the chain ends.
        temporaries: the roots that nothing else reads.
    """

    length: int
    axes: dict[Group, int] = field(default_factory=dict)
    cut: dict[int, int | None] = field(default_factory=dict)
    temporaries: set[int] = field(default_factory=set)
    slab: int = 0


def find_runs(grouping: Grouping) -> list[Run]:
    """The groups of each are changed to share more of their work, which a temporary makes cheap."""
    b, finder = grouping.b, _Finder(grouping)
    # Calls come before the kernels of their stage, and nothing depends on a later segment.
    steps: list[tuple[int, int, Group | int]] = [
        (grouping.stages[number], 0, number) for number, kind in enumerate(b.kinds) if kind is Kind.CALL
    ]
    steps += [(group.stage, 1, group) for group in grouping.groups]
    steps.sort(key=lambda step: step[:2])

    def segment(step: Group | int) -> int:
        return b.segment[step if isinstance(step, int) else min(step.roots)]

    by_segment: dict[int, list[Group | int]] = {}
    for *_, step in steps:
        by_segment.setdefault(segment(step), []).append(step)
    return [run for some in by_segment.values() for run in finder.among(some)]


class _Finder:
    def __init__(self, grouping: Grouping) -> None:
        self.grouping, self.b, self.nodes = grouping, grouping.b, grouping.nodes
        self._accesses: dict[Group, Accesses] = {}
        #: What is needed whole by others than kernels, and the kernels that read each node.
        self.wanted = set(grouping.targets) | self.b.outliving
        for node, kind in zip(self.nodes, self.b.kinds):
            if kind is Kind.CALL:
                self.wanted.update(map(self.b.behind_views, node.args))
        self.readers = Counter(source for group in grouping.groups for source in group.sources)

    def among(self, steps: Sequence[Group | int]) -> list[Run]:
        runs: list[Run] = []
        taken: set[Group] = set()
        for place, seed in enumerate(steps):
            if (
                isinstance(seed, int)
                or seed in taken
                or math.prod(seed.domain) < 4 * MIN_FUSED_ELEMENTS
                or not any(self.b.kinds[root] is Kind.REDUCE for root in seed.roots)
            ):
                continue
            # What a chain gives is ready only when it ends, and by then it may have read from this one.
            late = {root for run in runs if max(g.stage for g in run.axes) > seed.stage for root in run.cut}
            options = [
                self._grown(seed, axis, steps[place + 1 :], set(late), taken)
                for axis in range(len(seed.domain))
                if self._can_be_cut(seed, axis, ())
            ]
            fit = [run for run in options if len(run.axes) > 1 and self._size_slabs(run)]
            if fit:
                runs.append(
                    max(fit, key=lambda run: (sum(math.prod(g.domain) for g in run.axes), run.length))
                )
                taken.update(runs[-1].axes)
                self._share(runs[-1])
                self._size_slabs(runs[-1])
        return runs

    def _can_be_cut(self, group: Group, axis: int, made: Container[int]) -> bool:
        """Pieces count from the start of the box, a gather reads anywhere, and a status is no array."""
        for op, params, args, _, _ in (self.nodes[number] for number in group.inner):
            if (op is GATHER and self.b.behind_views(args[0]) in made) or (
                op is SCALAR and params.program.status is not None
            ):
                return False
        return axis not in self.accesses(group).bounded_axes()

    def accesses(self, group: Group) -> Accesses:
        if group not in self._accesses:
            self._accesses[group] = Accesses(group, self.b)
        return self._accesses[group]

    def _follows(self, group: Group, number: int, cut: int | None) -> set[int]:
        """The axes of the group that walk this axis of a node, in step with it. FIXED stands for any other way."""
        if cut is None:
            return {FIXED}
        entries = {access.axes[cut] for access in self.accesses(group).wanted[number]}
        return {axis if (start, step) == (0, 1) else FIXED for start, step, axis in entries}

    def _cut_of(self, group: Group, root: int, axis: int) -> int | None:
        along = [entry[2] for entry in self.accesses(group).of_root(root)[0].axes]
        if self.b.kinds[root] is Kind.REDUCE:
            along = [each for place, each in enumerate(along) if place not in self.nodes[root].params]
        return along.index(axis) if axis in along else None

    def _join(self, run: Run, group: Group, axis: int) -> None:
        run.axes[group] = axis
        run.cut |= {root: self._cut_of(group, root, axis) for root in group.roots}

    def _grown(
        self, seed: Group, axis: int, later: Sequence[Group | int], late: set[int], taken: set[Group]
    ) -> Run:
        """`late` are the nodes that may have to wait for the end of the chain."""
        run = Run(seed.domain[axis])
        self._join(run, seed, axis)
        for step in later:
            if isinstance(step, int):
                if any(
                    arg in late or arg in run.cut for arg in map(self.b.behind_views, self.nodes[step].args)
                ):
                    late.add(step)
            elif not late.isdisjoint(step.sources):
                late.update(step.roots)
            elif read := step.sources.intersection(run.cut):
                axes = {each for number in read for each in self._follows(step, number, run.cut[number])}
                axis = min(axes) if len(axes) == 1 and step not in taken else FIXED
                if (
                    axis != FIXED
                    and step.domain[axis] == run.length
                    and self._can_be_cut(step, axis, run.cut)
                ):
                    self._join(run, step, axis)
                else:
                    late.update(step.roots)
        # A kernel on a small array is better started once than for every slab.
        needed: set[int] = set()
        for group in reversed(list(run.axes)):
            if math.prod(group.domain) < MIN_FUSED_ELEMENTS and needed.isdisjoint(group.roots):
                del run.axes[group]
                run.cut = {root: cut for root, cut in run.cut.items() if root not in group.roots}
            else:
                needed |= group.sources
        return run

    def _share(self, run: Run) -> None:
        homes: dict[int, Group] = {}

        def cut_at_home(number: int) -> int:
            axes = [axis for axis, extent in enumerate(self.nodes[number].shape) if extent != 1]
            return axes[run.axes[homes[number]]]

        def can_read(group: Group, number: int) -> bool:
            # A node has one buffer, and one kernel that fills it.
            taken = number in self.grouping.stored_at and number not in homes[number].roots
            return not taken and self._follows(group, number, cut_at_home(number)) == {run.axes[group]}

        for group in run.axes:
            chosen = self.grouping.worth_storing(
                group, homes, _THROUGH_CACHE, functools.partial(can_read, group)
            )
            for number in chosen:
                if number not in run.cut:
                    homes[number].roots[number], run.cut[number] = 0, cut_at_home(number)
                    self.grouping.stored_at[number] = homes[number].stage
            if chosen:
                self.readers.subtract(group.sources)
                group.inner, group.sources = self.grouping.within(group, group.roots, chosen)
                self.readers.update(group.sources)
                del self._accesses[group]
            for number in group.inner:
                homes.setdefault(number, group)

    def _size_slabs(self, run: Run) -> bool:
        """Find the temporaries and the length of a slab, and say whether the chain is worth having."""
        within = Counter(source for group in run.axes for source in group.sources)
        cuts = {root: cut for root, cut in run.cut.items() if cut is not None}
        run.temporaries = {root for root in cuts.keys() - self.wanted if within[root] == self.readers[root]}
        for group, axis in run.axes.items():
            for source in group.sources:
                for access in self.accesses(group).wanted[source]:
                    if axis in (along := [entry[2] for entry in access.axes]):
                        cuts[source] = along.index(axis)

        revisited = self._most_in_use(run, cuts)
        moved = max(self._bytes(cuts), *(math.prod(group.domain) for group in run.axes))
        partials = self._bytes(root for root, cut in run.cut.items() if cut is None)
        least = [_PARTIAL_SHARE * partials * run.length // moved + 1]
        least += [
            self._shortest(number, cut) for number, cut in cuts.items() if number not in run.temporaries
        ]
        least += [_MIN_LANES for group, axis in run.axes.items() if 0 < axis == len(group.domain) - 1]
        slab = max(*least, min(_SLAB_BYTES * run.length // (revisited + 1), run.length // (2 * _MIN_SLABS)))
        run.slab = slab if slab < 16 else slab // 16 * 16
        return run.slab * revisited <= _MAX_SLAB_BYTES * run.length and run.slab * _MIN_SLABS <= run.length

    def _most_in_use(self, run: Run, numbers: Container[int]) -> int:
        """The most bytes of these buffers that some kernel has touched and a later one will."""
        uses = Counter(n for group in run.axes for n in (*group.sources, *group.roots) if n in numbers)
        in_use, most = set[int](), 0
        for group in run.axes:
            touched = [number for number in (*group.sources, *group.roots) if number in numbers]
            uses.subtract(touched)
            in_use.update(number for number in touched if uses[number])
            most = max(most, self._bytes(in_use))
            in_use = {number for number in in_use if uses[number]}
        return most

    def _bytes(self, numbers: Iterable[int]) -> int:
        return sum(self.b.sizes[number] * self.nodes[number].dtype.itemsize for number in numbers)

    def _shortest(self, number: int, cut: int) -> int:
        """The shortest slab that does not break this buffer into small pieces."""
        op, params, _, shape, dtype = self.nodes[number]
        stride = abs((contiguous_strides(shape, dtype.itemsize) if op else params.strides)[cut])
        return _SHORTEST_PIECE // stride if 0 < stride * shape[cut] < self._bytes([number]) else 1
