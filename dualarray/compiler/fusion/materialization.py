"""Decides which values of a graph go to memory, and which are computed where they are used."""

import enum
import functools
import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

from dualarray.compiler.fusion.contractions import PACKED, TERMS
from dualarray.compiler.graph import Graph
from dualarray.core import views
from dualarray.core.views import View
from dualarray.ir import opcodes
from dualarray.ir.builder import Builder
from dualarray.ir.dtypes import DType
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.indexed import GATHER
from dualarray.ops.linear import WRITE, is_small_slice
from dualarray.ops.reductions import Reduction
from dualarray.ops.scalar.scalar_primitive import SCALAR
from dualarray.ops.shaping import VIEW, Piecewise
from dualarray.program.equations import Equation

#: Axes up to this long are unrolled: reductions over them fuse like sums of slices.
MAX_UNROLLED = 4
#: Along an axis this long, what is computed once costs next to nothing.
_MIN_HOISTING_LENGTH = 256
#: Work, in additions, that is too little to be worth a buffer.
MAX_CHEAP_WORK = 6
#: The most operations that are planned together, which bounds the size of a kernel.
_MAX_SEGMENT = 512
#: The most values that one kernel stores whole for the sake of a few of their elements.
_MAX_SAMPLED = 16
#: The most copies of an operation that unrolled reductions may make.
_MAX_COPIES = 16


class Kind(enum.Enum):
    LEAF = enum.auto()  # has a buffer already
    CALL = enum.auto()  # computed by NumPy or CuPy
    VIEW = enum.auto()  # index arithmetic in a kernel; a call where a buffer is needed
    POINTWISE = enum.auto()  # computed point by point in any kernel that needs it
    REDUCE = enum.auto()  # an output of a kernel


@functools.lru_cache(maxsize=4096)
def elementwise_cost(op: Elementwise, dtypes: tuple[DType, ...], params: Any) -> int:
    builder = Builder()
    op.lower([builder.scalar(2 * index, dtype) for index, dtype in enumerate(dtypes)], params)
    return sum(opcodes.cost(instruction.op) for instruction in builder.body)


class Materialization:
    """The decisions, as lists over the nodes.

    Attributes:
        stored: the node gets a buffer.
        barrier: no kernel computes the node along with its users, who all read its buffer.
        segment: nodes of different segments are never outputs of one kernel.
        outliving: the nodes that will be wanted again after this evaluation.
    """

    def __init__(self, graph: Graph, calls_below: float) -> None:
        self.nodes = nodes = graph.nodes
        self.sizes = [math.prod(node.shape) for node in nodes]
        self.kinds = [self._kind(node, calls_below) for node in nodes]
        if calls_below:
            self._fuse_after_reductions()
        self.costs = [self._cost(node, kind) for node, kind in zip(nodes, self.kinds)]
        self.barrier = [kind in (Kind.LEAF, Kind.CALL, Kind.REDUCE) for kind in self.kinds]
        self.barrier = [barrier or node.params is PACKED for barrier, node in zip(self.barrier, nodes)]
        self.stored = list(self.barrier)
        for target in graph.targets:
            self._need_buffer(target)
        for node, kind in zip(nodes, self.kinds):
            if kind is Kind.CALL:
                for arg in node.args:
                    self._need_buffer(arg)
            elif node.op is GATHER:
                # Its indices too: computed in the kernel, they could be out of range in unused lanes.
                for arg in node.args:
                    source = self.behind_views(arg)
                    self.barrier[source] = self.stored[source] = True
        self._read_before_writes()
        self._limit_repetition()
        self.segment = self._segments()
        self.outliving = set(graph.kept)
        self._store_what_is_wanted_later(self.outliving)

    def _kind(self, node: Equation, calls_below: float) -> Kind:
        if node.op is None:
            return Kind.LEAF
        inputs = [self.nodes[arg] for arg in node.args]
        if not node.op.fuses(inputs, node.dtype, node.params):
            return Kind.CALL
        if node.op is VIEW:
            return Kind.VIEW
        if node.op.work(inputs, node.shape, node.params) < calls_below:
            return Kind.CALL
        if not isinstance(node.op, Reduction) or self._terms(node) <= MAX_UNROLLED:
            return Kind.POINTWISE
        # The outputs of a kernel reduce each real part alone, which a complex product does not allow.
        return Kind.CALL if node.dtype.kind == "c" and node.op.opcode != "add" else Kind.REDUCE

    def _fuse_after_reductions(self) -> None:
        """Fuse the small operations between a reduction and a kernel that uses them, so that both can be tiled."""
        nodes, kinds = self.nodes, self.kinds
        follows = [kind is Kind.REDUCE for kind in kinds]
        for number, (node, kind) in enumerate(zip(nodes, kinds)):
            could_fuse = kind is Kind.VIEW or (kind is Kind.CALL and isinstance(node.op, Elementwise))
            if could_fuse and any(follows[arg] and self.sizes[arg] > 1 for arg in node.args):
                follows[number] = self._kind(node, 0) is not Kind.CALL
        fused_users = [False] * len(nodes)
        for number in range(len(nodes) - 1, -1, -1):
            if kinds[number] is Kind.CALL and follows[number] and fused_users[number]:
                kinds[number] = Kind.POINTWISE
            is_fused_view = kinds[number] is Kind.VIEW and fused_users[number]
            if is_fused_view or kinds[number] in (Kind.POINTWISE, Kind.REDUCE):
                for arg in nodes[number].args:
                    fused_users[arg] = True

    def _read_before_writes(self) -> None:
        """Put a barrier at each small read of an array that a replay writes in place.

        Fused into a kernel that runs after the write, the read would need a copy of the whole array.
        """
        written = {node.args[0] for node in self.nodes if node.op is WRITE}
        for number, (op, _, args, _, _) in enumerate(self.nodes if written else ()):
            is_read = (op is VIEW or op is GATHER) and args[0] in written
            if is_read and is_small_slice(self.sizes[number], self.nodes[args[0]].shape):
                self.kinds[number] = Kind.CALL if op is VIEW else self.kinds[number]
                self.barrier[number] = self.stored[number] = True

    def _terms(self, reduction: Equation) -> int:
        return math.prod(self.nodes[reduction.args[0]].shape[axis] for axis in reduction.params)

    def _cost(self, node: Equation, kind: Kind) -> int:
        if kind is not Kind.POINTWISE:
            return 0
        if isinstance(node.op, Elementwise):
            return elementwise_cost(node.op, tuple(self.nodes[arg].dtype for arg in node.args), node.params)
        return 16 if node.op is GATHER else 2

    def behind_views(self, number: int) -> int:
        while self.kinds[number] is Kind.VIEW:
            number = self.nodes[number].args[0]
        return number

    def _need_buffer(self, number: int) -> None:
        self.stored[number] = True
        while self.kinds[number] is Kind.VIEW:
            number = self.nodes[number].args[0]
            self.stored[number] = True

    def _is_buffer(self, number: int) -> bool:
        return self.stored[number] and self.kinds[number] is not Kind.VIEW

    def _cumulative_costs(self) -> list[int]:
        """The work behind each node, back to the barriers. Shared work counts twice, so it is capped."""
        work_behind: list[int] = []
        for node, cost, barrier in zip(self.nodes, self.costs, self.barrier):
            work = cost + sum(work_behind[arg] for arg in set(node.args))
            work_behind.append(0 if barrier else min(1000, work))
        return work_behind

    def _limit_repetition(self) -> None:
        """Put a barrier at each value that its users would compute many times over.

        That is a value read at several offsets (so that a stencil in a loop would grow exponentially), or
        broadcast along axes that a kernel cannot hoist it out of, or copied by many unrolled reductions.
        """
        nodes, work_behind = self.nodes, self._cumulative_costs()
        paths: list[set[Hashable]] = [set() for _ in nodes]
        names: dict[Hashable, int] = {}
        stretch, copies, feeds_cheap_unary = [0] * len(nodes), [1] * len(nodes), [False] * len(nodes)
        for number in range(len(nodes) - 1, -1, -1):
            node, kind = nodes[number], self.kinds[number]
            if kind in (Kind.LEAF, Kind.CALL):
                continue
            unrolled = self._terms(node) if kind is Kind.POINTWISE and isinstance(node.op, Reduction) else 1
            several = len(paths[number]) > 1
            # Behind one cheap step lies a value that its other users can read as well: store that one.
            store_operand = several and not feeds_cheap_unary[number] and self._is_cheap_unary(number)
            repeated = (several and not store_operand) or (stretch[number] > 1 and self.sizes[number] > 1)
            # Beside a piece of a concatenation, a kernel computes points that do not exist. They must not fail.
            risky = node.op is SCALAR and node.params.program.status is not None and any(paths[number])
            costly = repeated and work_behind[number] > MAX_CHEAP_WORK
            if kind is Kind.POINTWISE and (risky or costly or copies[number] * unrolled > _MAX_COPIES):
                self.barrier[number] = self.stored[number] = True
            if self.barrier[number]:
                paths[number], stretch[number], copies[number] = set(), 0, 1
            if self._is_buffer(number):
                paths[number].add(0)
            for arg, (step, index_map) in zip(node.args, self._reads(node)):
                stretched, divisor = _stretch(index_map) if index_map else (0, 1)
                paths[arg] |= {
                    names.setdefault((p, step), len(names) + 1) if step else p for p in paths[number]
                }
                stretch[arg] = max(stretch[arg], stretch[number] + stretched + (node.params is TERMS))
                copies[arg] = max(copies[arg], copies[number] * unrolled // divisor)
                feeds_cheap_unary[arg] |= store_operand

    def _is_cheap_unary(self, number: int) -> bool:
        node = self.nodes[number]
        arrays = sum(self.sizes[arg] > 1 for arg in set(node.args))
        return isinstance(node.op, Elementwise) and self.costs[number] <= 1 and arrays == 1

    def _reads(self, node: Equation) -> Sequence[tuple[Hashable, View | None]]:
        """For each input: what shifts its index, if anything does, and how it is broadcast."""
        shapes = [self.nodes[arg].shape for arg in node.args]
        if node.op is VIEW:
            return [(None if node.params.keeps_order(shapes[0]) else node.params, node.params)]
        if isinstance(node.op, Piecewise):
            windows = node.op.windows(shapes, node.params)
            return [(None if w == views.whole(node.shape) else ("into", w), None) for w in windows]
        if isinstance(node.op, Elementwise):
            return [(None, views.stretching(shape, node.shape)) for shape in shapes]
        return [(None, None)] * len(shapes)

    def _segments(self) -> list[int]:
        """Cut the program where few values are in flight, so that a loop is cut at the same step each time."""
        nodes, work_behind = self.nodes, self._cumulative_costs()
        last_use = list(range(len(nodes)))
        for number, node in enumerate(nodes):
            for arg in node.args:
                last_use[arg] = number
        change = [0] * (len(nodes) + 1)
        for number, work in enumerate(work_behind):
            if work > MAX_CHEAP_WORK:
                change[number] += 1
                change[last_use[number]] -= 1

        sampled = {
            source
            for number, kind in enumerate(self.kinds)
            if kind is Kind.VIEW
            and self.stored[number]
            and is_small_slice(self.sizes[number], nodes[source := self.behind_views(number)].shape)
        }
        segment = [0] * len(nodes)
        fused: list[tuple[int, int]] = []  # (values in flight, -node) after each operation of this segment
        programs: set[Hashable] = set()
        cuts, in_flight = set(), 0
        for number, kind in enumerate(self.kinds):
            in_flight += change[number]
            if kind in (Kind.POINTWISE, Kind.REDUCE):
                length = _MAX_SEGMENT // _MAX_SAMPLED if number in sampled else 0
                fused += [(in_flight, -number)] * max(length, self._length(number, programs))
                if len(fused) > _MAX_SEGMENT:
                    best = min(fused[_MAX_SEGMENT * 3 // 4 : _MAX_SEGMENT])
                    cuts.add(-best[1])
                    fused = [entry for entry in fused if entry[1] < best[1]]
        for number in range(1, len(nodes)):
            segment[number] = segment[number - 1] + (number - 1 in cuts)
        return segment

    def _length(self, number: int, programs: set[Hashable]) -> int:
        """How many operations a node counts for. The first output of a scalar program stands for all of it."""
        op, params, args, _, _ = self.nodes[number]
        if op is not SCALAR:  # an inlined function such as sin takes many times as long to compile
            return max(1, self.costs[number] // 2)
        if (params.program, args) in programs:
            return 1
        programs.add((params.program, args))
        return min(len(params.program.body), _MAX_SEGMENT // 2)

    def _store_what_is_wanted_later(self, kept: set[int]) -> None:
        """Store costly values that a later segment uses, or that the user still holds."""
        nodes = self.nodes
        crossing = {
            self.behind_views(arg)
            for number, node in enumerate(nodes)
            for arg in node.args
            if self.segment[self.behind_views(arg)] < self.segment[number]
        }
        work_behind: list[int] = []
        widest: list[int] = []
        for number, node in enumerate(nodes):
            work = min(1000, self.costs[number] + sum(work_behind[arg] for arg in set(node.args)))
            source = max((widest[arg] for arg in node.args), default=0)
            # A broadcast that is far larger than what it is made from is better made again.
            wanted = number in crossing or (number in kept and self.sizes[number] <= MAX_UNROLLED * source)
            if wanted and work > MAX_CHEAP_WORK and self.kinds[number] is Kind.POINTWISE:
                self.stored[number] = True
            buffer = self._is_buffer(number)
            work_behind.append(0 if buffer else work)
            widest.append(self.sizes[number] if buffer else source)


def _stretch(index_map: View) -> tuple[int, int]:
    """How bad a broadcast is, and the length of the short last axis that it spans, or 1.

    A short last axis is unrolled and costs nothing. The first axis can be the rows of a kernel and long last
    ones its lanes, out of which the value is hoisted, but not both: either counts 1. Any other counts 2.
    """
    repeats = index_map.repeats()
    if not repeats:
        return 0, 1
    axes = [axis for axis, extent in enumerate(index_map.shape) if extent != 1]
    last = index_map.shape[axes[-1]]
    short = last if axes[-1] in repeats and last <= MAX_UNROLLED else 1
    trailing = list(itertools.takewhile(repeats.__contains__, reversed(axes)))
    if math.prod(index_map.shape[axis] for axis in trailing) >= _MIN_HOISTING_LENGTH:
        return 1 + sum(1 if axis == axes[0] else 2 for axis in repeats if axis not in trailing), short
    return sum(1 if axis == axes[0] else 2 for axis in repeats if axis != axes[-1] or short == 1), short
