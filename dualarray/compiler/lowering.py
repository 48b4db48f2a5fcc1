"""Writes the body of one kernel, with each node at each of its `Accesses`.

A complex node is a `Pair` of real terms. Each part has its own load or store, half an element apart.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dualarray.compiler.fusion.grouping import Group
from dualarray.compiler.fusion.index_maps import Accesses, Bounds, bounds_of
from dualarray.compiler.fusion.materialization import MAX_UNROLLED, Kind, Materialization
from dualarray.compiler.layout import merges
from dualarray.compiler.loop_costs import Draft, Store
from dualarray.core.views import FIXED, View
from dualarray.ir.builder import Builder, Term, joined
from dualarray.ir.dtypes import BOOL, INT64, DType, contiguous_strides, part_offsets, real_dtype
from dualarray.ir.kernel import AFTER, BEFORE, WITHIN, Placement
from dualarray.ops.broadcast import Elementwise, strong_multiply
from dualarray.ops.indexed import GATHER
from dualarray.ops.reductions import Reduction
from dualarray.ops.scalar.scalar_primitive import SCALAR, lowered
from dualarray.ops.scalar.symbols import ScalarProgram
from dualarray.ops.shaping import VIEW
from dualarray.ops.ufuncs import divide, sqrt, where
from dualarray.program.equations import Equation


class Lowered(NamedTuple):
    """A kernel before its loops are chosen, and the nodes that are its operand buffers, scalars and results."""

    draft: Draft
    operands: list[int]
    scalars: list[int]
    results: list[int]
    #: The kernel has one more result for each of these: the highest status of any point.
    checked: list[ScalarProgram]


def lower(group: Group, decisions: Materialization, layouts: Mapping[int, tuple[int, ...]]) -> Lowered:
    """The kernel of a group. The buffers of the nodes in `layouts` have those strides."""
    domain = group.domain
    short = len(domain) > 1 and domain[-1] <= MAX_UNROLLED
    writer = _Writer(group, decisions, layouts, unroll=False)
    if short and not merges(writer.draft, len(domain) - 1):
        writer = _Writer(group, decisions, layouts, unroll=True)
    checked = [program for _, program in writer.statuses]
    return Lowered(writer.draft, list(writer.operands), list(writer.scalars), writer.roots, checked)


class _Writer:
    def __init__(
        self, group: Group, decisions: Materialization, layouts: Mapping[int, tuple[int, ...]], unroll: bool
    ) -> None:
        self.nodes, self.kinds, self.group = decisions.nodes, decisions.kinds, group
        self.behind_views = decisions.behind_views
        self.builder = Builder()
        self.accesses, self.layouts = Accesses(group, decisions, unroll), layouts
        self.box = self.accesses.box
        self.roots = sorted(group.roots)
        self.operands: dict[int, int] = {}
        self.scalars: dict[int, Term] = {}
        self.scalar_dtypes: list[DType] = []
        self.loads: dict[Placement, int] = {}
        self.ranges: dict[tuple[int, int, int], Term] = {}
        self.parameters: list[int] = []
        self.statuses: dict[tuple[Term, ScalarProgram], None] = {}
        self.terms: dict[tuple[int, View], Term] = {}

        for number in self.accesses.order:
            for access in self.accesses.wanted[number]:
                self.terms[number, access] = self._compute(self.nodes[number], access)

        stores = [store for result, root in enumerate(self.roots) for store in self._stores(result, root)]
        results = [(self.nodes[root].shape, self.nodes[root].dtype) for root in self.roots]
        everywhere = tuple(range(len(self.box)))
        for status, _ in self.statuses:
            place = Placement(len(results), 0, (0,) * len(self.box))
            stores.append(Store(status.position, place, "max" if everywhere else None, everywhere))
            results.append(((), status.dtype))
        body, loads = self.builder.body, list(self.loads)
        self.draft = Draft(self.box, body, loads, stores, results, self.scalar_dtypes, self.parameters)

    def _stores(self, result: int, root: int) -> list[Store]:
        node, reduces = self.nodes[root], self.kinds[root] is Kind.REDUCE
        reduced = node.params if reduces else ()
        strides = self._dense_strides(root)
        parts: dict[Placement, list[Term]] = {}
        for access in self.accesses.of_root(root):
            kept = View(self.box, tuple(x for axis, x in enumerate(access.axes) if axis not in reduced))
            offset, steps = kept.strides(strides)
            number = self.accesses.computed_for(root)
            for shift, part in zip(part_offsets(node.dtype), self._term(number, access).parts):
                parts.setdefault(Placement(result, offset + shift, tuple(steps)), []).append(part)
        axes = tuple(access.axes[axis][2] for axis in reduced if access.axes[axis][2] != FIXED)
        opcode = node.op.opcode if reduces else None
        return [
            Store(_combined(opcode, terms).position, place, opcode if axes else None, axes)
            for place, terms in parts.items()
        ]

    def _compute(self, node: Equation, access: View) -> Term:
        if (shorter := self._with_literals(node, access)) is not None:
            return shorter
        terms = [self._term(*read) for read in self.accesses.reads(node, access)]
        if node.op is VIEW:
            return terms[0]
        if node.op is SCALAR and (program := node.params.program).status is not None:
            self.statuses[lowered(program, tuple(terms))[program.status], program] = None
        if isinstance(node.op, Elementwise):
            return node.op.lower(terms, node.params)
        if node.op is GATHER:
            rest = access.axes[len(self.nodes[node.args[1]].shape) :]
            return self._gather(node.args[0], terms, rest)
        if isinstance(node.op, Reduction):
            # NumPy starts a sum from +0, which shows when every term is -0.
            start = [terms[0].like(0)] if node.op.opcode == "add" and node.dtype.kind in "fc" else []
            return _combined(node.op.opcode, start + terms)
        total = terms[0] if terms else self.builder.const(0, node.dtype)
        for term, (_, _, bounds) in zip(terms[1:], self.accesses.pieces(node, access)[1:]):
            merged = node.op.merge(total, term, node.params)
            total = self._inside(bounds).select(merged, total) if bounds else merged
        return total

    def _with_literals(self, node: Equation, access: View) -> Term | None:
        """The same bits for less work, where an operand is one of the numbers that derivatives are full of.

        Elsewhere these are scalars like any other, so that a parameter which passes through them compiles
        nothing new.
        """
        if node.op not in (strong_multiply, divide, where) or node.dtype.kind != "f":
            return None
        sources = [self.nodes[self.behind_views(arg)] for arg in node.args]
        literals = [None if source.op else source.params.literal for source in sources]
        reads = self.accesses.reads(node, access)
        if node.op is strong_multiply and 1 in literals:
            return self._term(*reads[1 - literals.index(1)])
        if node.op is divide and (literals[0] == 1 or (literals[0] == 0.5 and sources[1].op is sqrt)):
            inverse = 1 / self._term(*reads[1])  # that of a root neither overflows nor underflows
            return inverse if literals[0] == 1 else inverse * 0.5
        if node.op is where and 0 in literals[1:]:
            zero = self.builder.const(0, node.dtype)
            choices = [zero if x == 0 else self._term(*read) for x, read in zip(literals[1:], reads[1:])]
            return self._term(*reads[0]).select(*choices)
        return None

    def _term(self, number: int, access: View) -> Term:
        return self._load(number, access) if number in self.group.sources else self.terms[number, access]

    def _strides(self, number: int) -> tuple[int, ...] | None:
        node = self.nodes[number]
        return node.params.strides if node.op is None else self._dense_strides(number)

    def _dense_strides(self, number: int) -> tuple[int, ...]:
        node = self.nodes[number]
        return self.layouts.get(number) or contiguous_strides(node.shape, node.dtype.itemsize)

    def _load(self, number: int, access: View, offset: Term | None = None) -> Term:
        node, strides = self.nodes[number], self._strides(number)
        if strides is None:
            if number not in self.scalars:
                self.scalars[number] = self.builder.scalar(len(self.scalar_dtypes), node.dtype)
                self.scalar_dtypes += [part.dtype for part in self.scalars[number].parts]
            return self.scalars[number]
        ranges = [(0, extent) if stride else None for extent, stride in zip(node.shape, strides)]
        bounds = bounds_of(access, ranges)
        if bounds is None:
            return self.builder.const(0, node.dtype)
        start, steps = access.strides(strides)
        buffer = self.operands.setdefault(number, len(self.operands))
        places = [Placement(buffer, start + shift, tuple(steps)) for shift in part_offsets(node.dtype)]
        inputs = [self.loads.setdefault(place, len(self.loads)) for place in places]
        args = [self._inside(bounds)] if bounds or offset else []
        args += [offset] if offset else []
        return joined([self.builder.emit("load", real_dtype(node.dtype), *args, attr=n) for n in inputs])

    def _gather(self, number: int, indices: Sequence[Term], rest: Sequence[tuple[int, int, int]]) -> Term:
        # Give each index an axis of its own for the moment, and follow it through any views to the buffer.
        rank = len(self.box)
        own_axes = [(0, 1, rank + n) for n in range(len(indices))]
        access = View(self.box + (2,) * len(indices), (*own_axes, *rest))
        while self.kinds[number] is Kind.VIEW:
            number, access = self.nodes[number].args[0], self.nodes[number].params.then(access)
        _, strides = access.strides(self._strides(number) or ())
        offsets = [index * self._parameter(step) for index, step in zip(indices, strides[rank:]) if step]
        fixed = tuple(entry if entry[2] < rank else (entry[0], 0, FIXED) for entry in access.axes)
        return self._load(number, View(self.box, fixed), _combined("add", offsets) if offsets else None)

    def _parameter(self, number: int) -> Term:
        self.parameters.append(number)
        return self.builder.emit("parameter", INT64, attr=len(self.parameters) - 1)

    def _inside(self, bounds: Bounds) -> Term:
        for bound in bounds:
            if bound not in self.ranges:
                axis, low, high = bound
                middle = self.box[axis] // 2
                usual = BEFORE if middle < low else WITHIN if middle < high else AFTER
                attr = axis, len(self.parameters), usual
                self.ranges[bound] = self.builder.emit("inside", BOOL, attr=attr)
                self.parameters += bound[1:]
        return _combined("and", [self.ranges[bound] for bound in bounds] or [self.builder.const(True, BOOL)])


def _combined(opcode: str | None, terms: Sequence[Term]) -> Term:
    return functools.reduce(lambda total, term: total.apply(str(opcode), term), terms)
