"""Finds the kernels that can run tile by tile. See Note [Tiling]."""

import functools
import math
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from dualarray.backends.protocol import TileLimits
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


@dataclass(eq=False)
class TiledGroups:
    """The groups that become one tiled launch, along an axis of this `length`."""

    length: int
    axes: dict[Group, int] = field(default_factory=dict)  #: in order, with the tiled axis of each domain
    #: The tiled axis of each root, or None if the root is complete only after the last tile.
    cut: dict[int, int | None] = field(default_factory=dict)
    temporaries: set[int] = field(default_factory=set)  #: the roots that nothing else reads
    tile: int = 0


def find_tiled_groups(grouping: Grouping, limits: TileLimits) -> list[TiledGroups]:
    """The sets of groups to tile. Their groups are changed to share more work, which temporaries make cheap."""
    decisions, finder = grouping.decisions, _Finder(grouping, limits)
    # Calls come before the kernels of their stage, and nothing depends on a later segment.
    calls = [number for number, kind in enumerate(decisions.kinds) if kind is Kind.CALL]
    steps: list[tuple[int, int, Group | int]] = [(grouping.stages[number], 0, number) for number in calls]
    steps += [(group.stage, 1, group) for group in grouping.groups]
    steps.sort(key=lambda step: step[:2])

    def segment(step: Group | int) -> int:
        return decisions.segment[step if isinstance(step, int) else min(step.roots)]

    by_segment: dict[int, list[Group | int]] = {}
    for *_, step in steps:
        by_segment.setdefault(segment(step), []).append(step)
    return [nest for some in by_segment.values() for nest in finder.among(some)]


class _Finder:
    def __init__(self, grouping: Grouping, limits: TileLimits) -> None:
        self.limits = limits
        self.grouping, self.decisions, self.nodes = grouping, grouping.decisions, grouping.nodes
        self._accesses: dict[Group, Accesses] = {}
        #: What is needed whole by others than kernels, and the kernels that read each node.
        self.wanted = set(grouping.targets) | self.decisions.outliving
        for node, kind in zip(self.nodes, self.decisions.kinds):
            if kind is Kind.CALL:
                self.wanted.update(map(self.decisions.behind_views, node.args))
        self.readers = Counter(source for group in grouping.groups for source in group.sources)

    def among(self, steps: Sequence[Group | int]) -> list[TiledGroups]:
        nests: list[TiledGroups] = []
        taken: set[Group] = set()
        for place, seed in enumerate(steps):
            if isinstance(seed, int) or seed in taken or not self._is_large_reduction(seed):
                continue
            # What a tiled launch gives is ready only when it ends, and by then it may have read from this one.
            late = {
                root for nest in nests if max(g.stage for g in nest.axes) > seed.stage for root in nest.cut
            }
            options = [
                self._grown(seed, axis, steps[place + 1 :], set(late), taken)
                for axis in range(len(seed.domain))
                if self._can_be_cut(seed, axis, ())
            ]
            fit = [nest for nest in options if len(nest.axes) > 1 and self._size_tiles(nest)]
            if fit:
                nests.append(max(fit, key=lambda x: (sum(math.prod(g.domain) for g in x.axes), x.length)))
                taken.update(nests[-1].axes)
                self._share(nests[-1])
                self._size_tiles(nests[-1])
        return nests

    def _is_large_reduction(self, group: Group) -> bool:
        reduces = any(self.decisions.kinds[root] is Kind.REDUCE for root in group.roots)
        return reduces and math.prod(group.domain) >= 4 * MIN_FUSED_ELEMENTS

    def _can_be_cut(self, group: Group, axis: int, made: Container[int]) -> bool:
        """Whether an axis can be tiled. Pieces count from its start, a gather reads anywhere, a status is no array."""
        for op, params, args, _, _ in (self.nodes[number] for number in group.inner):
            gathers = op is GATHER and self.decisions.behind_views(args[0]) in made
            if gathers or (op is SCALAR and params.program.status is not None):
                return False
        return axis not in self.accesses(group).bounded_axes()

    def accesses(self, group: Group) -> Accesses:
        if group not in self._accesses:
            self._accesses[group] = Accesses(group, self.decisions)
        return self._accesses[group]

    def _follows(self, group: Group, number: int, cut: int | None) -> set[int]:
        """The axes of the group that walk this axis of a node, in step with it. FIXED stands for any other way."""
        if cut is None:
            return {FIXED}
        entries = {access.axes[cut] for access in self.accesses(group).wanted[number]}
        return {axis if (start, step) == (0, 1) else FIXED for start, step, axis in entries}

    def _cut_of(self, group: Group, root: int, axis: int) -> int | None:
        along = [entry[2] for entry in self.accesses(group).of_root(root)[0].axes]
        if self.decisions.kinds[root] is Kind.REDUCE:
            along = [each for place, each in enumerate(along) if place not in self.nodes[root].params]
        return along.index(axis) if axis in along else None

    def _join(self, nest: TiledGroups, group: Group, axis: int) -> None:
        nest.axes[group] = axis
        nest.cut |= {root: self._cut_of(group, root, axis) for root in group.roots}

    def _grown(
        self, seed: Group, axis: int, later: Sequence[Group | int], late: set[int], taken: set[Group]
    ) -> TiledGroups:
        """The seed and the later groups that can be tiled with it. `late` nodes may have to wait for the last tile."""
        nest = TiledGroups(seed.domain[axis])
        self._join(nest, seed, axis)
        for step in later:
            if isinstance(step, int):
                read = set(map(self.decisions.behind_views, self.nodes[step].args))
                if read & late or read & nest.cut.keys():
                    late.add(step)
            elif not late.isdisjoint(step.sources):
                late.update(step.roots)
            elif read := step.sources.intersection(nest.cut):
                axes = {each for number in read for each in self._follows(step, number, nest.cut[number])}
                axis = min(axes) if len(axes) == 1 and step not in taken else FIXED
                in_step = axis != FIXED and step.domain[axis] == nest.length
                if in_step and self._can_be_cut(step, axis, nest.cut):
                    self._join(nest, step, axis)
                else:
                    late.update(step.roots)
        # A kernel on a small array is better started once than for every tile.
        needed: set[int] = set()
        for group in reversed(list(nest.axes)):
            if math.prod(group.domain) < MIN_FUSED_ELEMENTS and needed.isdisjoint(group.roots):
                del nest.axes[group]
                nest.cut = {root: cut for root, cut in nest.cut.items() if root not in group.roots}
            else:
                needed |= group.sources
        return nest

    def _share(self, nest: TiledGroups) -> None:
        producers: dict[int, Group] = {}

        def cut_in_producer(number: int) -> int:
            axes = [axis for axis, extent in enumerate(self.nodes[number].shape) if extent != 1]
            return axes[nest.axes[producers[number]]]

        def can_read(group: Group, number: int) -> bool:
            # A node has one buffer, and one kernel that fills it.
            taken = number in self.grouping.stored_at and number not in producers[number].roots
            return not taken and self._follows(group, number, cut_in_producer(number)) == {nest.axes[group]}

        for group in nest.axes:
            allowed = functools.partial(can_read, group)
            chosen = self.grouping.worth_storing(group, producers, _THROUGH_CACHE, allowed)
            for number in chosen:
                if number not in nest.cut:
                    producers[number].roots[number], nest.cut[number] = 0, cut_in_producer(number)
                    self.grouping.stored_at[number] = producers[number].stage
            if chosen:
                self.readers.subtract(group.sources)
                group.inner, group.sources = self.grouping.within(group, group.roots, chosen)
                self.readers.update(group.sources)
                del self._accesses[group]
            for number in group.inner:
                producers.setdefault(number, group)

    def _size_tiles(self, nest: TiledGroups) -> bool:
        """Find the temporaries and the length of a tile, and say whether tiling pays."""
        within = Counter(source for group in nest.axes for source in group.sources)
        cuts = {root: cut for root, cut in nest.cut.items() if cut is not None}
        nest.temporaries = {root for root in cuts.keys() - self.wanted if within[root] == self.readers[root]}
        for group, axis in nest.axes.items():
            for source in group.sources:
                for access in self.accesses(group).wanted[source]:
                    if axis in (along := [entry[2] for entry in access.axes]):
                        cuts[source] = along.index(axis)

        revisited = self._most_in_use(nest, cuts)
        limits, length = self.limits, nest.length
        points = max(math.prod(group.domain) for group in nest.axes)
        partials = self._bytes(root for root, cut in nest.cut.items() if cut is None)
        least = [limits.partial_share * partials * length // max(self._bytes(cuts), points) + 1]
        least += [limits.min_points * length // points]
        least += [self._shortest(n, cut) for n, cut in cuts.items() if n not in nest.temporaries]
        least += [limits.min_lanes for group, axis in nest.axes.items() if 0 < axis == len(group.domain) - 1]
        tile = max(
            *least, min(limits.cached_bytes * length // (revisited + 1), length // limits.wanted_tiles)
        )
        nest.tile = tile if tile < 16 else tile // 16 * 16
        fits = (
            nest.tile * revisited <= limits.max_cached_bytes * length and len(nest.axes) <= limits.max_phases
        )
        return fits and nest.tile * limits.min_tiles <= length

    def _most_in_use(self, nest: TiledGroups, numbers: Container[int]) -> int:
        """The most bytes of these buffers that some kernel has touched and a later one will."""
        uses = Counter(n for group in nest.axes for n in (*group.sources, *group.roots) if n in numbers)
        in_use, most = set[int](), 0
        for group in nest.axes:
            touched = [number for number in (*group.sources, *group.roots) if number in numbers]
            uses.subtract(touched)
            in_use.update(number for number in touched if uses[number])
            most = max(most, self._bytes(in_use))
            in_use = {number for number in in_use if uses[number]}
        return most

    def _bytes(self, numbers: Iterable[int]) -> int:
        return sum(self.decisions.sizes[number] * self.nodes[number].dtype.itemsize for number in numbers)

    def _shortest(self, number: int, cut: int) -> int:
        """The shortest tile that does not break this buffer into small pieces."""
        op, params, _, shape, dtype = self.nodes[number]
        stride = abs((contiguous_strides(shape, dtype.itemsize) if op else params.strides)[cut])
        return self.limits.min_piece_bytes // stride if 0 < stride * shape[cut] < self._bytes([number]) else 1
