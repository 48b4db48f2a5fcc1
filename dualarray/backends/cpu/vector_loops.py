"""Prints the passes over the lanes of a tile.

Whole vectors in the interior of the box take the hasty body of Note [Haste]. All other lanes take the careful
one, under a mask. Its vectors may be narrower, which costs less at the edges and less to compile.
"""

import functools
from collections.abc import Callable, Sequence

from dualarray.backends.cpu.accumulators import Accumulator, ColumnAccumulator, LaneAccumulator
from dualarray.backends.cpu.assembler import Assembler, Cell
from dualarray.backends.cpu.control import BodyPrinter
from dualarray.backends.cpu.loads_and_stores import Access, Lanes
from dualarray.backends.cpu.ranges import Ranges
from dualarray.backends.cpu.specialization import Variant
from dualarray.backends.cpu.speculation import Bodies, Sweep
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import BOOL, INT32
from dualarray.ir.kernel import Instruction, needed_by, varying_axes

_VECTORS_PER_FLUSH = 16

#: Prints an instruction that reads the launch, given the names of its operands.
Source = Callable[[Vectors, Lanes, Instruction, Sequence[str]], str]


class Tile:
    """The computation of one item, for a loop nest that moves `outputs` and `ranges` along."""

    def __init__(
        self,
        code: Assembler,
        variant: Variant,
        bodies: Bodies,
        longest: int,
        ranges: Ranges,
        inputs: Sequence[Access],
        outputs: Sequence[Access],
        source: Source,
        abandoned: str,
        doubted: Cell,
    ) -> None:
        self.code, self.variant, self.bodies, self.ranges = code, variant, bodies, ranges
        self.inputs, self.outputs, self._source, self._doubted = inputs, outputs, source, doubted
        kernel = self.kernel = bodies.kernel
        self._uniform, self._hasty, self._careful = (
            BodyPrinter(Vectors(code, width), kernel.body, abandoned)
            for width in (1, variant.width, variant.careful_width(bodies.speculates))
        )
        self._hasty.doubt = self._doubt
        self._row_axis, wide = kernel.rank - 2, self._hasty.vectors
        self._accumulators: dict[int, Accumulator] = {}
        for number, (value, _, reduction, axes) in enumerate(kernel.outputs):
            if reduction and axes[-1] >= self._row_axis:
                dtype, lone = kernel.body[value].dtype, variant.single > 0 and self._row_axis not in axes
                self._accumulators[number] = (
                    LaneAccumulator(wide, reduction, dtype, lone, variant.width // variant.registers)
                    if axes[-1] > self._row_axis
                    else ColumnAccumulator(wide, reduction, dtype, longest)
                )
        self._over_band = [n for n in self._accumulators if self._row_axis in kernel.outputs[n].axes]
        self._scratch = [
            code.variable(f"[{longest * kernel.body[position].dtype.itemsize} x i8]")
            for position in bodies.kept
        ]

    def begin(self, may_hurry: str) -> None:
        self._hoist(along_rows=False)
        for number in self._over_band:
            self._accumulators[number].reset(self.ranges.lanes)
        if self.bodies.once.values:
            self._sweep(self.bodies.once, self.bodies.per_tile, may_hurry)

    def row(self, may_hurry: str) -> None:
        self._hoist(along_rows=True)
        self._sweep(self.bodies.each_row, self.bodies.per_row, may_hurry)

    def end(self) -> None:
        for number in self._over_band:
            self._finish(number)

    def _hoist(self, along_rows: bool) -> None:
        """What is the same in all lanes is computed for one, and then copied."""
        kernel, uniform, body = self.kernel, self._uniform, self.kernel.body
        varying = varying_axes(body, kernel.inputs)
        live = needed_by(body, [output.value for output in kernel.outputs])
        positions = [position for position in live if varying[position] >> self._row_axis == along_rows]
        sweeps = (self.bodies.once, self.bodies.each_row)
        roots = [p for sweep in sweeps for p in (*sweep.values, *sweep.hasty, *sweep.doubts)]
        roots += [arg for p in set(needed_by(body, roots)).difference(positions) for arg in body[p].args]
        uniform.run(positions, roots, None, functools.partial(self._source, uniform.vectors, Lanes()))
        for position in sorted(set(roots).intersection(positions)):
            for printer in () if body[position].op == "const" else (self._hasty, self._careful):
                printer.names[position] = printer.vectors.spread(
                    uniform.names[position], body[position].dtype
                )

    def _doubt(self, vectors: Vectors, wrong: str, mask: str | None) -> None:
        found = vectors.any(vectors.compute("and", BOOL, wrong, mask) if mask else wrong)
        self._doubted.set(self.code.let(f"or i1 {self._doubted.get()}, {found}"))

    def _over_lanes(
        self,
        careful: Callable[[Lanes], None],
        hasty: Callable[[Lanes], None] | None = None,
        may: str = "true",
    ) -> None:
        """Each of the two is printed once. `hasty` gets whole vectors of the interior, if `may` holds."""
        code, ranges, narrow = self.code, self.ranges, self._careful.vectors
        if self.variant.single:
            row = Lanes(mask=narrow.first(self.variant.single))
            if hasty:
                whole = code.let(f"icmp slt i64 {ranges.first}, {ranges.stop}")
                code.either(code.let(f"and i1 {may}, {whole}"), lambda: hasty(row), lambda: careful(row))
            else:
                careful(row)
            return
        lane, done = code.cell("i64", "0"), code.label("done")
        start = code.let(f"select i1 {may}, i64 {ranges.first}, i64 -1")
        with code.until(lambda: code.let(f"icmp sge i64 {lane.get()}, {ranges.lanes}")):
            if hasty:
                with code.when(code.let(f"icmp eq i64 {lane.get()}, {start}")):
                    with code.loop("vector", ranges.first, ranges.stop, self.variant.width) as first:
                        hasty(Lanes(first))
                    lane.set(ranges.stop)
                    code.leave_if(code.let(f"icmp sge i64 {ranges.stop}, {ranges.lanes}"), done)
            left = code.let(f"sub i64 {ranges.lanes}, {lane.get()}")
            mask = narrow.compute("lt", INT32, narrow.iota(INT32), narrow.counts(left))
            careful(Lanes(lane.get(), mask, code.let(f"icmp sge i64 {left}, {narrow.width}")))
            lane.set(code.let(f"add i64 {lane.get()}, {narrow.width}"))
        code.do(f"br label %{done}")
        code.start(done)

    def _sweep(self, sweep: Sweep, numbers: Sequence[int], may_hurry: str) -> None:
        """One pass over the tile, for the outputs with these numbers."""
        code = self.code
        sums = [each for n in numbers if isinstance(each := self._accumulators.get(n), LaneAccumulator)]
        own = [n for n in numbers if n in self._accumulators and n not in self._over_band]

        def step(printer: BodyPrinter, lanes: Lanes) -> None:
            self._step(sweep, numbers, printer, lanes)
            if any(each.rounds for each in sums) and not self.variant.single:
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
        once = self.variant.brief or (self.variant.single and sweep.values == sweep.hasty)
        hasty = None if once else functools.partial(step, self._hasty)
        self._over_lanes(functools.partial(step, self._careful), hasty, may_hurry)
        for each in sums:
            each.flush()
        for number in own:
            self._finish(number)

    def _step(self, sweep: Sweep, numbers: Sequence[int], printer: BodyPrinter, lanes: Lanes) -> None:
        """Compute one vector. Each result is put away at once, which frees its registers."""
        vectors, body, once, hasty = (
            printer.vectors,
            self.kernel.body,
            self.bodies.once,
            printer is self._hasty,
        )
        values, doubts = (sweep.hasty, sweep.doubts) if hasty else (sweep.values, [])
        slots = [
            self.code.advance(scratch, lanes.first, body[position].dtype.itemsize)
            for scratch, position in zip(self._scratch, self.bodies.kept)
        ]
        for number, itemsize in self.variant.fetched if hasty and sweep is not once else ():
            vectors.prefetch(
                self.code.advance(self.inputs[number].at_row, lanes.first, itemsize), itemsize, soon=False
            )
        before = dict(printer.names)
        if sweep is not once:
            for position, slot in zip((once.hasty if hasty else once.values)[::-1], slots[::-1]):
                printer.names[position] = vectors.read(slot, body[position].dtype)
        places: dict[int, list[int]] = {}
        for place, position in enumerate(values):
            places.setdefault(position, []).append(place)
        wrong: list[str] = []

        def put_away(position: int) -> None:
            value, dtype = printer.names[position], body[position].dtype
            if position in doubts:
                wrong[:] = [vectors.compute("or", BOOL, wrong[0], value) if wrong else value]
            for place in places.pop(position, ()):
                if place >= len(numbers):
                    vectors.write(slots[place - len(numbers)], value, dtype)
                elif numbers[place] in self._accumulators:
                    self._accumulators[numbers[place]].include(vectors, value, lanes)
                else:
                    self.outputs[numbers[place]].store(vectors, value, dtype, lanes)

        roots = [*values, *doubts]
        for position in dict.fromkeys(roots):
            if position in printer.names:
                put_away(position)
        read = functools.partial(self._source, vectors, lanes)
        printer.run(needed_by(body, roots, printer.names), roots, lanes.mask, read, put_away)
        if wrong:
            self._doubt(vectors, wrong[0], lanes.mask)
        printer.names = before

    def _finish(self, number: int) -> None:
        accumulator, output = self._accumulators[number], self.outputs[number]

        def deliver(vectors: Vectors, totals: str, lanes: Lanes) -> None:
            if self.kernel.outputs[number].value in self.bodies.each_row.unchecked:
                self._doubt(
                    vectors, vectors.compute("unordered", accumulator.dtype, totals, totals), lanes.mask
                )
            output.store(vectors, totals, accumulator.dtype, lanes)

        if isinstance(accumulator, LaneAccumulator):
            deliver(self._uniform.vectors, accumulator.total(), Lanes())
        else:
            narrow = self._careful.vectors
            self._over_lanes(lambda lanes: deliver(narrow, accumulator.totals(narrow, lanes), lanes))
