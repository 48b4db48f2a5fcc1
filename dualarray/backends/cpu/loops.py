"""Prints a kernel as an LLVM loop nest.

The box is cut into *items*: one point of the outer axes, a *band* of rows and a *tile* of lanes. Threads
claim items from a shared counter. Each instruction runs at the outermost place its axes allow::

    for item:
        what varies along neither rows nor lanes
        for lanes of the tile:              # only in kernels that also have work along the rows
            what varies along lanes alone, kept in scratch memory
        for row of the band:
            what varies along rows alone
            for lanes of the tile:
                the rest

Whole vectors in the interior of the box take the hasty body of Note [Haste], and all others the careful one.

A reduction leaves one partial result per item, which the launcher combines. Items depend on the shape
alone, so a sum is the same with any number of threads.
"""

import functools
from collections.abc import Callable, Sequence

from dualarray.backends.cpu import frame, vecmath
from dualarray.backends.cpu.accesses import Access, Lanes
from dualarray.backends.cpu.accumulators import Accumulator, ColumnAccumulator, LaneAccumulator
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.control import BodyPrinter
from dualarray.backends.cpu.ranges import Ranges
from dualarray.backends.cpu.speculation import Bodies, Sweep
from dualarray.backends.cpu.variants import Variant
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import BOOL, INT32, INT64
from dualarray.ir.kernel import Instruction, Pattern, needed_by, varying_axes

_LONGEST_TILE = 4096
_SHORTEST_TILE = 128
_SCRATCH_BYTES = 24 * 1024  # leaves room for the streams in a 32 KiB first-level cache
_VECTORS_PER_FLUSH = 16


class LoopNest:
    def __init__(self, variant: Variant) -> None:
        self.bodies = bodies = Bodies(vecmath.expand(variant.kernel), hurry=not variant.brief)
        self.kernel = kernel = bodies.kernel
        self.variant = variant
        self.frame = frame.Frame(kernel)
        self.code = Assembler("void @kernel(ptr %frame) nounwind")
        self.vectors = Vectors(self.code, variant.width)
        self.row_axis, self.lane_axis = kernel.rank - 2, kernel.rank - 1
        self.printer = BodyPrinter(self.vectors, kernel.body, self._address(frame.ABANDONED))
        self.uniform = BodyPrinter(Vectors(self.code, 1), kernel.body, self.printer.abandoned)
        self.names = self.printer.names

        varying = varying_axes(kernel.body, kernel.inputs)
        self.along_rows = [bool(mask >> self.row_axis & 1) for mask in varying]
        self.along_lanes = [bool(mask >> self.lane_axis & 1) for mask in varying]
        self.live = needed_by(kernel.body, [output.value for output in kernel.outputs])
        self.speculates = any(sweep.doubts or sweep.unchecked for sweep in (bodies.once, bodies.each_row))

        columns = [out.value for out in kernel.outputs if out.axes[-1:] == (self.row_axis,)]
        scratch = sum(kernel.body[position].dtype.itemsize for position in bodies.kept + columns)
        fitting = 1 << (_SCRATCH_BYTES // max(scratch, 1) + 1).bit_length() - 1
        #: The most lanes that an item may have.
        self.tile = variant.width if variant.single else max(_SHORTEST_TILE, min(_LONGEST_TILE, fitting))
        #: Whether some work is done once per band, however many rows it has.
        self.shares_rows = bool(scratch or bodies.per_tile)

    def source(self) -> str:
        """The function claims and runs items until none is left."""
        code, kernel = self.code, self.kernel
        self.inputs = [self._access(p, word) for p, word in zip(kernel.inputs, self.frame.inputs)]
        self.outputs = [self._access(o.pattern, word) for o, word in zip(kernel.outputs, self.frame.outputs)]
        for number, access in enumerate(self.inputs + self.outputs):
            access.alternates = number in self.variant.alternating
        for numbers in self.variant.woven:
            weave = [(self.inputs + self.outputs)[number] for number in numbers]
            for access in weave:
                access.weave = weave
        for number in self.variant.prefetched:
            self.inputs[number].streams = True
        for number in self.variant.uncached:
            self.outputs[number].streams = True
        items, grain = self._word(frame.ITEMS), self._word(frame.GRAIN)
        claim = code.label("claim")
        code.do(f"br label %{claim}")
        code.start(claim)
        first = code.let(f"atomicrmw add ptr {self._address(frame.NEXT)}, i64 {grain} monotonic")
        with code.when(code.let(f"icmp slt i64 {first}, {items}")):
            stop = code.least(code.let(f"add i64 {first}, {grain}"), items)
            self._items(first, stop)
            code.do(f"br label %{claim}")
            code.start(code.label("unreached"))
        if self.variant.uncached:
            code.do("fence seq_cst")
        code.do("ret void")
        return code.text()

    def _items(self, first: str, stop: str) -> None:
        """After one doubt, the rest of a claim is done with care, since its data are likely to be alike."""
        code = self.code
        tiles = "1" if self.variant.single else self._word(frame.TILES)
        outer = [self._word(frame.EXTENTS + axis) for axis in range(self.row_axis)]
        grid = [*outer, self._word(frame.BANDS), tiles]
        item, self.doubted = code.cell("i64", first), code.cell("i1", "false")
        place = [code.cell("i64", index) for index in self._unravel(first, grid)]
        with code.until(lambda: code.let(f"icmp sge i64 {item.get()}, {stop}")):
            self.trusting = code.let(f"xor i1 {self.doubted.get()}, true") if self.speculates else "true"
            self._item([index.get() for index in place])
            again = code.let(f"and i1 {self.trusting}, {self.doubted.get()}")
            step = code.let(f"select i1 {again}, i64 0, i64 1")
            item.set(code.let(f"add i64 {item.get()}, {step}"))
            # Counted like an odometer, since an item can take less time than a few divisions.
            for index, extent in zip(place[::-1], grid[::-1]):
                if extent != "1":
                    following = code.let(f"add i64 {index.get()}, {step}")
                    wraps = code.let(f"icmp eq i64 {following}, {extent}")
                    index.set(code.let(f"select i1 {wraps}, i64 0, i64 {following}"))
                    step = code.let(f"zext i1 {wraps} to i64")

    def _doubt(self, lanes: str) -> None:
        self.doubted.set(self.code.let(f"or i1 {self.doubted.get()}, {lanes}"))

    def _address(self, word: int) -> str:
        return self.code.let(f"getelementptr i64, ptr %frame, i64 {word}")

    def _word(self, word: int, kind: str = "i64") -> str:
        return self.code.let(f"load {kind}, ptr {self._address(word)}, !invariant.load !{{}}")

    def _access(self, pattern: Pattern, word: int) -> Access:
        strides = [self._word(word + 1 + axis) for axis in range(self.kernel.rank)]
        return Access(
            Vectors(self.code, self.variant.single or self.variant.width),
            pattern,
            self._word(word, "ptr"),
            strides,
        )

    def _item(self, place: Sequence[str]) -> None:
        code, kernel, bodies = self.code, self.kernel, self.bodies
        extents = [self._word(frame.EXTENTS + axis) for axis in range(kernel.rank)]
        first_row, rows = self._span(place[-2], self._word(frame.BAND_ROWS), extents[-2])
        first_lane, self.lanes = "0", str(self.variant.single)
        if not self.variant.single:
            first_lane, self.lanes = self._span(place[-1], self._word(frame.TILE_LANES), extents[-1])
        index = [*place[:-2], first_row, first_lane]

        bounds = {
            attr: [self._word(self.frame.parameters + attr[1] + end) for end in (0, 1)]
            for op, _, _, attr in kernel.body
            if op == "inside"
        }
        self.ranges = Ranges(code, bounds, index, self.lanes, self.variant.single or self.variant.width)
        for access in self.inputs:
            access.seek_item(place, index)
        for access, output in zip(self.outputs, kernel.outputs):
            access.seek_item(place, index, output.axes)
        self._hoist(along_rows=False)

        self.accumulators: dict[int, Accumulator] = {}
        for number, output in enumerate(kernel.outputs):
            if output.reduction and output.axes[-1] >= self.row_axis:
                dtype, few = kernel.body[output.value].dtype, self.row_axis not in output.axes
                self.accumulators[number] = (
                    LaneAccumulator(self.vectors, output.reduction, dtype, few and self.variant.single > 0)
                    if self.lane_axis in output.axes
                    else ColumnAccumulator(self.vectors, output.reduction, dtype, self.tile)
                )
        self.scratch = {
            position: code.variable(f"[{self.tile * kernel.body[position].dtype.itemsize} x i8]")
            for position in bodies.kept
        }

        over_band = [n for n in self.accumulators if self.row_axis in kernel.outputs[n].axes]
        for number in over_band:
            self.accumulators[number].reset(self.lanes)
        hasty = self.ranges.interior(range(self.row_axis), self.trusting)
        if bodies.once.values:
            self._sweep(bodies.once, bodies.per_tile, hasty)
        with code.loop("row", "0", rows) as row:
            index[-2] = code.let(f"add i64 {first_row}, {row}")
            for access in self.inputs + self.outputs:
                access.seek_row(row)
            self._hoist(along_rows=True)
            self._sweep(bodies.each_row, bodies.per_row, self.ranges.interior([self.row_axis], hasty))
        for number in over_band:
            self._finish(number)

    def _unravel(self, flat: str, extents: Sequence[str]) -> list[str]:
        place = []
        for extent in reversed(extents[1:]):
            place.append(self.code.let(f"urem i64 {flat}, {extent}"))
            flat = self.code.let(f"udiv i64 {flat}, {extent}")
        return [flat, *reversed(place)]

    def _span(self, number: str, length: str, extent: str) -> tuple[str, str]:
        first = self.code.let(f"mul i64 {number}, {length}")
        return first, self.code.least(length, self.code.let(f"sub i64 {extent}, {first}"))

    def _lanes_from(self, first: str) -> Lanes:
        code, vectors = self.code, self.vectors
        left = code.let(f"sub i64 {self.lanes}, {first}")
        mask = vectors.compute("lt", INT32, vectors.iota(INT32), vectors.counts(left))
        return Lanes(first, mask, code.let(f"icmp sge i64 {left}, {vectors.width}"))

    def _over_lanes(
        self,
        careful: Callable[[Lanes], None],
        hasty: Callable[[Lanes], None] | None = None,
        may: str = "true",
    ) -> None:
        """Each of the two is printed once. `hasty` gets whole vectors of the interior, if `may` holds."""
        code, width = self.code, self.vectors.width
        if self.variant.single:
            row = Lanes(mask=self.vectors.first(self.variant.single))
            if hasty:
                whole = code.let(f"icmp slt i64 {self.ranges.first}, {self.ranges.stop}")
                code.either(code.let(f"and i1 {may}, {whole}"), lambda: hasty(row), lambda: careful(row))
            else:
                careful(row)
            return
        lane, done = code.cell("i64", "0"), code.label("done")
        start = code.let(f"select i1 {may}, i64 {self.ranges.first}, i64 -1")
        with code.until(lambda: code.let(f"icmp sge i64 {lane.get()}, {self.lanes}")):
            if hasty:
                with code.when(code.let(f"icmp eq i64 {lane.get()}, {start}")):
                    with code.loop("vector", self.ranges.first, self.ranges.stop, width) as first:
                        hasty(Lanes(first))
                    lane.set(code.greatest(start, self.ranges.stop))
                    code.leave_if(code.let(f"icmp sge i64 {lane.get()}, {self.lanes}"), done)
            careful(self._lanes_from(lane.get()))
            lane.set(code.let(f"add i64 {lane.get()}, {width}"))
        code.do(f"br label %{done}")
        code.start(done)

    def _sweep(self, sweep: Sweep, numbers: Sequence[int], may_hurry: str) -> None:
        """One pass over the tile, for the outputs with these numbers."""
        sums = [each for n in numbers if isinstance(each := self.accumulators.get(n), LaneAccumulator)]
        own = [
            n for n in numbers if n in self.accumulators and self.row_axis not in self.kernel.outputs[n].axes
        ]
        for number in own:
            self.accumulators[number].reset(self.lanes)
        careful, hasty = (functools.partial(self._step, sweep, numbers, each) for each in (False, True))
        same = sweep.values == sweep.hasty and self.variant.single
        self._over_lanes(careful, None if same or self.variant.brief else hasty, may_hurry)
        for each in sums:
            each.flush()
        for number in own:
            self._finish(number)

    def _step(self, sweep: Sweep, numbers: Sequence[int], hasty: bool, lanes: Lanes) -> None:
        """Compute one vector. Each result is put away at once, which frees its registers."""
        code, vectors, body, once = self.code, self.vectors, self.kernel.body, self.bodies.once
        values, doubts = (sweep.hasty, sweep.doubts) if hasty else (sweep.values, [])
        slots = [code.advance(self.scratch[p], lanes.first, body[p].dtype.itemsize) for p in self.bodies.kept]
        before = dict(self.names)
        if sweep is not once:
            for position, slot in zip((once.hasty if hasty else once.values)[::-1], slots[::-1]):
                self.names[position] = vectors.read(slot, body[position].dtype)
        places: dict[int, list[int]] = {}
        for place, position in enumerate(values):
            places.setdefault(position, []).append(place)
        doubted: list[str] = []

        def put_away(position: int) -> None:
            value, dtype = self.names[position], body[position].dtype
            if position in doubts:
                doubted[:] = [vectors.compute("or", BOOL, *doubted, value) if doubted else value]
            for place in places.pop(position, ()):
                if place >= len(numbers):
                    vectors.write(slots[place - len(numbers)], value, dtype)
                elif numbers[place] in self.accumulators:
                    self.accumulators[numbers[place]].include(value, lanes.first, lanes.mask)
                else:
                    self.outputs[numbers[place]].store(vectors, value, dtype, lanes)

        roots = [*values, *doubts]
        known = [position for position in dict.fromkeys(roots) if position in self.names]
        self._compute(self.printer, needed_by(body, roots, self.names), lanes, roots, put_away)
        for position in known:
            put_away(position)
        for mask in doubted:
            self._doubt(vectors.any(vectors.compute("and", BOOL, mask, lanes.mask) if lanes.mask else mask))
        self.names.clear()
        self.names |= before

        sums = [each for n in numbers if isinstance(each := self.accumulators.get(n), LaneAccumulator)]
        if any(each.rounds for each in sums) and not self.variant.single:
            period = _VECTORS_PER_FLUSH * vectors.width
            phase = code.let(f"and i64 {lanes.first}, {period - 1}")
            with code.when(code.let(f"icmp eq i64 {phase}, {period - vectors.width}"), rarely=True):
                for each in sums:
                    each.flush()

    def _finish(self, number: int) -> None:
        accumulator, output = self.accumulators[number], self.outputs[number]
        dtype, unchecked = (
            accumulator.dtype,
            self.kernel.outputs[number].value in self.bodies.each_row.unchecked,
        )

        def check(vectors: Vectors, totals: str, mask: str | None) -> str:
            if unchecked:
                wrong = vectors.compute("unordered", dtype, totals, totals)
                self._doubt(vectors.any(vectors.compute("and", BOOL, wrong, mask) if mask else wrong))
            return totals

        if isinstance(accumulator, LaneAccumulator):
            one = Vectors(self.code, 1)
            one.write(output.at_row, check(one, accumulator.total(), None), dtype)
        else:
            self._over_lanes(
                lambda lanes: output.store(
                    self.vectors,
                    check(self.vectors, accumulator.totals(lanes.first), lanes.mask),
                    dtype,
                    lanes,
                )
            )

    def _hoist(self, along_rows: bool) -> None:
        """What is the same in all lanes is computed for one, and then copied."""
        body, sweeps = self.kernel.body, (self.bodies.once, self.bodies.each_row)
        positions = [p for p in self.live if self.along_rows[p] == along_rows and not self.along_lanes[p]]
        roots = [p for sweep in sweeps for p in (*sweep.values, *sweep.hasty, *sweep.doubts)]
        roots += [arg for p in set(needed_by(body, roots)).difference(positions) for arg in body[p].args]
        self._compute(self.uniform, positions, Lanes(), roots)
        for position in sorted(set(roots).intersection(positions)):
            if body[position].op != "const":
                self.names[position] = self.vectors.spread(self.uniform.names[position], body[position].dtype)

    def _compute(
        self,
        printer: BodyPrinter,
        positions: Sequence[int],
        lanes: Lanes,
        roots: Sequence[int],
        done: Callable[[int], None] | None = None,
    ) -> None:
        """Print instructions, of which later code reads `roots`."""
        vectors = printer.vectors

        def read(instruction: Instruction, args: Sequence[str]) -> str:
            op, dtype, _, attr = instruction
            if op == "scalar":
                return vectors.read_one(self._address(self.frame.scalars + attr), dtype)
            if op == "parameter":
                return vectors.splat(self._word(self.frame.parameters + attr), INT64)
            if op == "inside":
                return self.ranges.inside(vectors, attr, lanes.first)
            return self.inputs[attr].load(vectors, dtype, args, lanes)

        printer.run(positions, roots, lanes.mask, read, done)
