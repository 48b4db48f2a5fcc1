"""Prints the passes over the lanes of a strip.

Whole vectors in the interior of the box take the fast body of Note [Speculation]. All other lanes take the slow
one, under a mask. Its vectors may be narrower, which costs less at the edges and less to compile.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dualarray.backends.cpu.accumulators import Accumulator, ColumnAccumulator, LaneAccumulator
from dualarray.backends.cpu.assembler import Assembler, Variable
from dualarray.backends.cpu.control import BodyPrinter
from dualarray.backends.cpu.loads_and_stores import Access, Lanes
from dualarray.backends.cpu.ranges import Ranges
from dualarray.backends.cpu.specialization import Variant
from dualarray.backends.cpu.speculation import Bodies, LanePass
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import BOOL, INT32
from dualarray.ir.kernel import Instruction, needed_by, varying_axes

_VECTORS_PER_FLUSH = 16

#: Prints an instruction that reads the launch, given the names of its operands.
Source = Callable[[Vectors, Lanes, Instruction, Sequence[str]], str]


@dataclass
class ItemPrinter:
    """The computation of one item, for a loop nest that moves `outputs` and `ranges` along."""

    code: Assembler
    variant: Variant
    bodies: Bodies
    longest: int  #: the most lanes of a strip
    ranges: Ranges
    inputs: Sequence[Access]
    outputs: Sequence[Access]
    source: Source
    abandoned: str
    bailed_out: Variable

    def __post_init__(self) -> None:
        code, variant, bodies, longest = self.code, self.variant, self.bodies, self.longest
        kernel = self.kernel = bodies.kernel
        self._uniform, self._fast, self._slow = (
            BodyPrinter(Vectors(code, width), kernel.body, self.abandoned)
            for width in (1, variant.width, variant.slow_width(bodies.speculates))
        )
        self._fast.bail_out_if = self._bail_out_if
        self._row_axis, wide = kernel.rank - 2, self._fast.vectors
        self._accumulators: dict[int, Accumulator] = {}
        for number, (value, _, reduction, axes) in enumerate(kernel.outputs):
            if reduction and axes[-1] >= self._row_axis:
                dtype = kernel.body[value].dtype
                one_vector = variant.row_lanes > 0 and self._row_axis not in axes
                self._accumulators[number] = (
                    LaneAccumulator(wide, reduction, dtype, one_vector, variant.width // variant.registers)
                    if axes[-1] > self._row_axis
                    else ColumnAccumulator(wide, reduction, dtype, longest)
                )
        self._over_band = [n for n in self._accumulators if self._row_axis in kernel.outputs[n].axes]
        self._scratch = [
            code.alloca(f"[{longest * kernel.body[p].dtype.itemsize} x i8]") for p in bodies.kept
        ]

    def begin(self, may_speculate: str) -> None:
        self._hoist(along_rows=False)
        for number in self._over_band:
            self._accumulators[number].reset(self.ranges.lanes)
        if self.bodies.once.values:
            self._lane_pass(self.bodies.once, self.bodies.per_strip, may_speculate)

    def row(self, may_speculate: str) -> None:
        self._hoist(along_rows=True)
        self._lane_pass(self.bodies.each_row, self.bodies.per_row, may_speculate)

    def end(self) -> None:
        for number in self._over_band:
            self._finish(number)

    def _hoist(self, along_rows: bool) -> None:
        """Compute the values that are the same in all lanes for one lane, and broadcast them."""
        kernel, uniform, body = self.kernel, self._uniform, self.kernel.body
        varying = varying_axes(body, kernel.inputs)
        live = needed_by(body, [output.value for output in kernel.outputs])
        positions = [position for position in live if varying[position] >> self._row_axis == along_rows]
        lane_passes = (self.bodies.once, self.bodies.each_row)
        roots = [
            p for lane_pass in lane_passes for p in (*lane_pass.values, *lane_pass.fast, *lane_pass.bailouts)
        ]
        roots += [arg for p in set(needed_by(body, roots)).difference(positions) for arg in body[p].args]
        uniform.run(positions, roots, None, functools.partial(self.source, uniform.vectors, Lanes()))
        for position in sorted(set(roots).intersection(positions)):
            for printer in () if body[position].op == "const" else (self._fast, self._slow):
                printer.names[position] = printer.vectors.broadcast(
                    uniform.names[position], body[position].dtype
                )

    def _bail_out_if(self, vectors: Vectors, wrong: str, mask: str | None) -> None:
        found = vectors.any(vectors.compute("and", BOOL, wrong, mask) if mask else wrong)
        self.bailed_out.set(self.code.let(f"or i1 {self.bailed_out.get()}, {found}"))

    def _over_lanes(
        self, slow: Callable[[Lanes], None], fast: Callable[[Lanes], None] | None = None, may: str = "true"
    ) -> None:
        """Print the loop over a strip's lanes. `fast` gets whole vectors of the interior, if `may` holds."""
        code, ranges, narrow = self.code, self.ranges, self._slow.vectors
        if self.variant.row_lanes:
            row = Lanes(mask=narrow.first(self.variant.row_lanes))
            if fast:
                whole = code.let(f"icmp slt i64 {ranges.first}, {ranges.stop}")
                code.if_else(code.let(f"and i1 {may}, {whole}"), lambda: fast(row), lambda: slow(row))
            else:
                slow(row)
            return
        lane, done = code.variable("i64", "0"), code.label("done")
        start = code.let(f"select i1 {may}, i64 {ranges.first}, i64 -1")
        with code.until(lambda: code.let(f"icmp sge i64 {lane.get()}, {ranges.lanes}")):
            if fast:
                with code.when(code.let(f"icmp eq i64 {lane.get()}, {start}")):
                    with code.loop("vector", ranges.first, ranges.stop, self.variant.width) as first:
                        fast(Lanes(first))
                    lane.set(ranges.stop)
                    code.leave_if(code.let(f"icmp sge i64 {ranges.stop}, {ranges.lanes}"), done)
            left = code.let(f"sub i64 {ranges.lanes}, {lane.get()}")
            mask = narrow.compute("lt", INT32, narrow.iota(INT32), narrow.counts(left))
            slow(Lanes(lane.get(), mask, code.let(f"icmp sge i64 {left}, {narrow.width}")))
            lane.set(code.let(f"add i64 {lane.get()}, {narrow.width}"))
        code.do(f"br label %{done}")
        code.start(done)

    def _lane_pass(self, lane_pass: LanePass, numbers: Sequence[int], may_speculate: str) -> None:
        """One pass over the strip, for the outputs with these numbers."""
        code = self.code
        sums = [each for n in numbers if isinstance(each := self._accumulators.get(n), LaneAccumulator)]
        own = [n for n in numbers if n in self._accumulators and n not in self._over_band]

        def step(printer: BodyPrinter, lanes: Lanes) -> None:
            self._step(lane_pass, numbers, printer, lanes)
            if any(each.rounds for each in sums) and not self.variant.row_lanes:
                # At the same lanes whichever body runs, so that a sum does not depend on that.
                done = code.let(
                    f"sub i64 {code.let(f'add i64 {lanes.first}, {printer.vectors.width}')}, {self.ranges.first}"
                )
                phase = code.let(f"and i64 {done}, {_VECTORS_PER_FLUSH * self.variant.width - 1}")
                with code.when(code.let(f"icmp eq i64 {phase}, 0"), rarely=True):
                    for each in sums:
                        each.flush()

        for number in own:
            self._accumulators[number].reset(self.ranges.lanes)
        once = self.variant.small or (self.variant.row_lanes and lane_pass.values == lane_pass.fast)
        fast = None if once else functools.partial(step, self._fast)
        self._over_lanes(functools.partial(step, self._slow), fast, may_speculate)
        for each in sums:
            each.flush()
        for number in own:
            self._finish(number)

    def _step(self, lane_pass: LanePass, numbers: Sequence[int], printer: BodyPrinter, lanes: Lanes) -> None:
        """Compute one vector. Each result is stored at once, which frees its registers."""
        vectors, body, once, fast = (
            printer.vectors,
            self.kernel.body,
            self.bodies.once,
            printer is self._fast,
        )
        values, bailouts = (lane_pass.fast, lane_pass.bailouts) if fast else (lane_pass.values, [])
        slots = [
            self.code.advance(scratch, lanes.first, body[position].dtype.itemsize)
            for scratch, position in zip(self._scratch, self.bodies.kept)
        ]
        for number, itemsize in self.variant.fetched if fast and lane_pass is not once else ():
            vectors.prefetch(
                self.code.advance(self.inputs[number].at_row, lanes.first, itemsize), itemsize, soon=False
            )
        before = dict(printer.names)
        if lane_pass is not once:
            for position, slot in zip((once.fast if fast else once.values)[::-1], slots[::-1]):
                printer.names[position] = vectors.read(slot, body[position].dtype)
        places: dict[int, list[int]] = {}
        for place, position in enumerate(values):
            places.setdefault(position, []).append(place)
        wrong: list[str] = []

        def store_result(position: int) -> None:
            value, dtype = printer.names[position], body[position].dtype
            if position in bailouts:
                wrong[:] = [vectors.compute("or", BOOL, wrong[0], value) if wrong else value]
            for place in places.pop(position, ()):
                if place >= len(numbers):
                    vectors.write(slots[place - len(numbers)], value, dtype)
                elif numbers[place] in self._accumulators:
                    self._accumulators[numbers[place]].include(vectors, value, lanes)
                else:
                    self.outputs[numbers[place]].store(vectors, value, dtype, lanes)

        roots = [*values, *bailouts]
        for position in dict.fromkeys(roots):
            if position in printer.names:
                store_result(position)
        read = functools.partial(self.source, vectors, lanes)
        printer.run(needed_by(body, roots, printer.names), roots, lanes.mask, read, store_result)
        if wrong:
            self._bail_out_if(vectors, wrong[0], lanes.mask)
        printer.names = before

    def _finish(self, number: int) -> None:
        accumulator, output = self._accumulators[number], self.outputs[number]

        def deliver(vectors: Vectors, totals: str, lanes: Lanes) -> None:
            if self.kernel.outputs[number].value in self.bodies.each_row.unchecked:
                is_nan = vectors.compute("unordered", accumulator.dtype, totals, totals)
                self._bail_out_if(vectors, is_nan, lanes.mask)
            output.store(vectors, totals, accumulator.dtype, lanes)

        if isinstance(accumulator, LaneAccumulator):
            deliver(self._uniform.vectors, accumulator.total(), Lanes())
        else:
            narrow = self._slow.vectors
            self._over_lanes(lambda lanes: deliver(narrow, accumulator.totals(narrow, lanes), lanes))
