"""Prints a kernel as an LLVM loop nest.

The box is cut into *items*: one point of the outer axes, a *band* of rows and a *tile* of lanes. Threads
claim items from a shared counter. Each instruction runs at the outermost place its axes allow::

    for item:
        what varies along neither rows nor lanes
        for lanes of the tile:              # only in kernels that also have work along the rows
            what varies along lanes alone, kept in scratch memory
        for row of the band:
            what varies along rows alone
            for lanes of the tile:          # whole vectors, then one masked vector
                the rest

A reduction leaves one partial result per item, which the launcher combines. Items depend on the shape
alone, so a sum is the same with any number of threads.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from dualarray.backends.cpu import frame, vecmath
from dualarray.backends.cpu.accumulators import Accumulator, ColumnAccumulator, LaneAccumulator
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.control import BodyPrinter
from dualarray.backends.cpu.vectors import ALTERNATE, Vectors
from dualarray.ir.dtypes import BOOL, INT32, INT64, DType
from dualarray.ir.kernel import UNIT, ZERO, Instruction, Kernel, Pattern, needed_by, varying_axes
from dualarray.ir.loops import with_outlined_loops

_LONGEST_TILE = 4096
_SHORTEST_TILE = 128
_SCRATCH_BYTES = 24 * 1024  # leaves room for the streams in a 32 KiB first-level cache
_VECTORS_PER_FLUSH = 16


class Variant(NamedTuple):
    """All that decides the machine code."""

    kernel: Kernel
    width: int
    #: The kernel moves more than the caches hold, so it prefetches its inputs.
    streaming: bool = False
    #: The outputs, all aligned to cache lines, that are written past the caches.
    uncached: frozenset[int] = frozenset()
    #: The accesses, counted through the inputs and then the outputs, that take every other element.
    alternating: frozenset[int] = frozenset()


class _Access:
    """A pointer that follows the loops. `lane_stride` is in bytes."""

    def __init__(self, pattern: Pattern, pointer: str, strides: list[str]) -> None:
        self.pattern = pattern
        self.base = self.at_item = self.at_row = pointer
        self.strides = strides
        self.lane_stride = strides[-1]
        self.alternates = False


class _Lanes(NamedTuple):
    """The vector in hand: its first lane within the tile, and which lanes exist (None if all do)."""

    first: str = "0"
    mask: str | None = None


class LoopNest:
    def __init__(self, variant: Variant) -> None:
        self.kernel = kernel = with_outlined_loops(vecmath.expand(variant.kernel))
        self.variant = variant
        self.frame = frame.Frame(kernel)
        self.code = Assembler("void @kernel(ptr %frame) nounwind")
        self.vectors = Vectors(self.code, variant.width)
        self.row_axis, self.lane_axis = kernel.rank - 2, kernel.rank - 1
        self.printer = BodyPrinter(self.vectors, kernel.body, self._address(frame.ABANDONED))
        self.names = self.printer.names

        varying = varying_axes(kernel.body, kernel.inputs)
        self.along_rows = [bool(mask >> self.row_axis & 1) for mask in varying]
        self.along_lanes = [bool(mask >> self.lane_axis & 1) for mask in varying]
        self.live = needed_by(kernel.body, [output.value for output in kernel.outputs])

        numbers = range(len(kernel.outputs))
        per_row = [
            n
            for n, out in zip(numbers, kernel.outputs)
            if out.pattern[-2] != ZERO or self.row_axis in out.axes
        ]
        self.per_row = per_row or list(numbers)
        self.per_tile = [n for n in numbers if n not in self.per_row]
        self.kept = self._worth_keeping() if per_row else []

        columns = [out.value for out in kernel.outputs if out.axes[-1:] == (self.row_axis,)]
        scratch = sum(kernel.body[position].dtype.itemsize for position in self.kept + columns)
        fitting = 1 << (_SCRATCH_BYTES // max(scratch, 1) + 1).bit_length() - 1
        #: The most lanes that an item may have.
        self.tile = max(_SHORTEST_TILE, min(_LONGEST_TILE, fitting))
        #: Whether some work is done once per band, however many rows it has.
        self.shares_rows = bool(scratch or self.per_tile)

    def _worth_keeping(self) -> list[int]:
        """The values that are the same in every row and cost more to make than to load."""
        body, values = self.kernel.body, [self.kernel.outputs[n].value for n in self.per_row]
        used = set(values)
        for position in needed_by(body, values):
            if self.along_rows[position]:
                used.update(body[position].args)

        def plain_load(position: int) -> bool:
            op, _, args, attr = body[position]
            return op == "load" and not args and self.kernel.inputs[attr][-1] == UNIT

        return [
            position
            for position in sorted(used)
            if self.along_lanes[position]
            and not self.along_rows[position]
            and not plain_load(position)
            and body[position].op != "inside"
        ]

    def source(self) -> str:
        """The function claims and runs items until none is left."""
        code, kernel = self.code, self.kernel
        self.inputs = [self._access(p, word) for p, word in zip(kernel.inputs, self.frame.inputs)]
        self.outputs = [self._access(o.pattern, word) for o, word in zip(kernel.outputs, self.frame.outputs)]
        for number in self.variant.alternating:
            (self.inputs + self.outputs)[number].alternates = True
        items, grain = self._word(frame.ITEMS), self._word(frame.GRAIN)
        claim = code.label("claim")
        code.do(f"br label %{claim}")
        code.start(claim)
        first = code.let(f"atomicrmw add ptr {self._address(frame.NEXT)}, i64 {grain} monotonic")
        with code.when(code.let(f"icmp slt i64 {first}, {items}")):
            stop = code.least(code.let(f"add i64 {first}, {grain}"), items)
            with code.loop("item", first, stop) as item:
                self._item(item)
            code.do(f"br label %{claim}")
            code.start(code.label("unreached"))
        if self.variant.uncached:
            code.do("fence seq_cst")
        code.do("ret void")
        return code.text()

    def _address(self, word: int) -> str:
        return self.code.let(f"getelementptr i64, ptr %frame, i64 {word}")

    def _word(self, word: int, kind: str = "i64") -> str:
        return self.code.let(f"load {kind}, ptr {self._address(word)}, !invariant.load !{{}}")

    def _access(self, pattern: Pattern, word: int) -> _Access:
        strides = [self._word(word + 1 + axis) for axis in range(self.kernel.rank)]
        return _Access(pattern, self._word(word, "ptr"), strides)

    def _item(self, item: str) -> None:
        code, kernel = self.code, self.kernel
        extents = [self._word(frame.EXTENTS + axis) for axis in range(kernel.rank)]
        place = self._unravel(item, [*extents[:-2], self._word(frame.BANDS), self._word(frame.TILES)])
        first_row, rows = self._span(place[-2], self._word(frame.BAND_ROWS), extents[-2])
        first_lane, self.lanes = self._span(place[-1], self._word(frame.TILE_LANES), extents[-1])
        self.index = [*place[:-2], first_row, first_lane]

        self.limits = {attr: self._limits(*attr) for op, _, _, attr in kernel.body if op == "inside"}
        for access in self.inputs:
            self._seek(access, place, ())
        for access, output in zip(self.outputs, kernel.outputs):
            self._seek(access, place, output.axes)
        self._compute([p for p in self.live if not self.along_rows[p] and not self.along_lanes[p]], _Lanes())

        self.accumulators: dict[int, Accumulator] = {}
        for number, output in enumerate(kernel.outputs):
            if output.reduction and output.axes[-1] >= self.row_axis:
                dtype = kernel.body[output.value].dtype
                self.accumulators[number] = (
                    LaneAccumulator(self.vectors, output.reduction, dtype)
                    if self.lane_axis in output.axes
                    else ColumnAccumulator(self.vectors, output.reduction, dtype, self.tile)
                )
        self.scratch = {
            position: code.variable(f"[{self.tile * kernel.body[position].dtype.itemsize} x i8]")
            for position in self.kept
        }

        over_band = [n for n in self.accumulators if self.row_axis in kernel.outputs[n].axes]
        for number in over_band:
            self.accumulators[number].reset(self.lanes)
        if self.per_tile or self.kept:
            self._sweep(self.per_tile, fill=self.kept)
        with code.loop("row", "0", rows) as row:
            self.index[-2] = code.let(f"add i64 {first_row}, {row}")
            for access in self.inputs + self.outputs:
                if access.pattern[-2] != ZERO:
                    access.at_row = code.advance(access.at_item, row, access.strides[-2])
            self._compute([p for p in self.live if self.along_rows[p] and not self.along_lanes[p]], _Lanes())
            self._sweep(self.per_row, reuse=self.kept)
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

    def _seek(self, access: _Access, place: Sequence[str], reduced: Sequence[int]) -> None:
        """Point at the item. Along a reduced axis, strides step from one item's partial result to the next."""
        pointer = access.base
        for axis, stride in enumerate(access.strides):
            if axis in reduced:
                pointer = self.code.advance(pointer, place[axis], stride)
            elif access.pattern[axis] != ZERO:
                pointer = self.code.advance(pointer, self.index[axis], stride)
        access.at_item = access.at_row = pointer

    def _over_lanes(self, step: Callable[[_Lanes], None]) -> None:
        code, vectors = self.code, self.vectors
        whole = code.let(f"and i64 {self.lanes}, {-vectors.width}")
        with code.loop("vector", "0", whole, vectors.width) as first:
            step(_Lanes(first))
        with code.when(code.let(f"icmp slt i64 {whole}, {self.lanes}")):
            left = self._lane_numbers(code.let(f"sub i64 {self.lanes}, {whole}"))
            step(_Lanes(whole, vectors.compute("lt", INT32, vectors.iota(INT32), left)))

    def _lane_numbers(self, number: str) -> str:
        return self.vectors.splat(self.code.let(f"trunc i64 {number} to i32"), INT32)

    def _sweep(self, numbers: Sequence[int], fill: Sequence[int] = (), reuse: Sequence[int] = ()) -> None:
        """One pass over the tile, for the outputs with these numbers."""
        code, vectors, body, outputs = self.code, self.vectors, self.kernel.body, self.kernel.outputs
        wanted = [*(outputs[n].value for n in numbers), *fill]
        order = [p for p in needed_by(body, wanted, reuse) if self.along_lanes[p]]
        sums = [each for n in numbers if isinstance(each := self.accumulators.get(n), LaneAccumulator)]
        own = [n for n in numbers if n in self.accumulators and self.row_axis not in outputs[n].axes]

        def in_scratch(position: int, lanes: _Lanes) -> str:
            return code.advance(self.scratch[position], lanes.first, body[position].dtype.itemsize)

        def step(lanes: _Lanes) -> None:
            for position in reuse:
                self.names[position] = vectors.read(in_scratch(position, lanes), body[position].dtype)
            self._compute(order, lanes, wanted)
            for position in fill:
                vectors.write(in_scratch(position, lanes), self.names[position], body[position].dtype)
            for number in numbers:
                value = self.names[outputs[number].value]
                if number in self.accumulators:
                    self.accumulators[number].include(value, *lanes)
                else:
                    self._store(number, value, lanes)
            if lanes.mask is None and any(each.rounds for each in sums):
                period = _VECTORS_PER_FLUSH * vectors.width
                phase = code.let(f"and i64 {lanes.first}, {period - 1}")
                with code.when(code.let(f"icmp eq i64 {phase}, {period - vectors.width}"), rarely=True):
                    for each in sums:
                        each.flush()

        for number in own:
            self.accumulators[number].reset(self.lanes)
        self._over_lanes(step)
        for each in sums:
            each.flush()
        for number in own:
            self._finish(number)

    def _finish(self, number: int) -> None:
        accumulator = self.accumulators[number]
        if isinstance(accumulator, LaneAccumulator):
            Vectors(self.code, 1).write(self.outputs[number].at_row, accumulator.total(), accumulator.dtype)
        else:
            self._over_lanes(lambda lanes: self._store(number, accumulator.totals(lanes.first), lanes))

    def _locate(self, access: _Access, dtype: DType, lanes: _Lanes) -> tuple[str, str | None]:
        """The address of the first lane, and the byte offsets of the lanes unless they are consecutive."""
        if access.pattern[-1] == UNIT:
            return self.code.advance(access.at_row, lanes.first, dtype.itemsize), None
        if access.pattern[-1] == ZERO:
            return access.at_row, "zeroinitializer"
        if access.alternates:
            return self.code.advance(access.at_row, lanes.first, 2 * dtype.itemsize), ALTERNATE
        stride = self.vectors.splat(access.lane_stride, INT64)
        offsets = self.vectors.compute("mul", INT64, self.vectors.iota(INT64), stride)
        return self.code.advance(access.at_row, lanes.first, access.lane_stride), offsets

    def _store(self, number: int, value: str, lanes: _Lanes) -> None:
        dtype = self.kernel.body[self.kernel.outputs[number].value].dtype
        pointer, offsets = self._locate(self.outputs[number], dtype, lanes)
        if number in self.variant.uncached and lanes.mask is None:
            self.vectors.write_uncached(pointer, value, dtype)
        else:
            self.vectors.write(pointer, value, dtype, lanes.mask, offsets)

    def _load(self, access: _Access, dtype: DType, args: Sequence[str], lanes: _Lanes) -> str:
        vectors = self.vectors
        if access.pattern[-1] == ZERO and not args:
            return vectors.read_one(access.at_row, dtype)
        pointer, offsets = self._locate(access, dtype, lanes)
        mask = lanes.mask
        if self.variant.streaming and access.pattern[-1] == UNIT and mask is None and len(args) < 2:
            vectors.prefetch(pointer, dtype)
        if args:
            mask = vectors.compute("and", BOOL, args[0], mask) if mask else args[0]
        if len(args) > 1:
            if offsets is None:
                offsets = vectors.compute(
                    "mul", INT64, vectors.iota(INT64), vectors.constant(dtype.itemsize, INT64)
                )
            offsets = vectors.compute("add", INT64, offsets, args[1])
        return vectors.read(pointer, dtype, mask, offsets)

    def _limits(self, axis: int, parameter: int) -> list[str]:
        """The bounds of an ``inside``. Those on lanes count from the start of the tile, and so fit in 32 bits."""
        code = self.code
        limits = [self._word(self.frame.parameters + parameter + end) for end in (0, 1)]
        if axis != self.lane_axis:
            return limits
        limits = [
            code.least(code.let(f"sub i64 {limit}, {self.index[axis]}"), self.lanes) for limit in limits
        ]
        return [self._lane_numbers(code.greatest(limit, "0")) for limit in limits]

    def _inside(self, axis: int, limits: Sequence[str], lanes: _Lanes) -> str:
        code, vectors, (low, high) = self.code, self.vectors, limits
        if axis != self.lane_axis:
            above = code.let(f"icmp sge i64 {self.index[axis]}, {low}")
            below = code.let(f"icmp slt i64 {self.index[axis]}, {high}")
            return vectors.splat(code.let(f"and i1 {above}, {below}"), BOOL)
        lane = vectors.compute("add", INT32, vectors.iota(INT32), self._lane_numbers(lanes.first))
        above, below = vectors.compute("le", INT32, low, lane), vectors.compute("lt", INT32, lane, high)
        return vectors.compute("and", BOOL, above, below)

    def _compute(self, positions: Sequence[int], lanes: _Lanes, roots: Sequence[int] | None = None) -> None:
        """Print instructions, of which later code reads `roots`: by default, whatever the rest of the body does."""

        def read(instruction: Instruction, args: Sequence[str]) -> str:
            op, dtype, _, attr = instruction
            if op == "scalar":
                return self.vectors.read_one(self._address(self.frame.scalars + attr), dtype)
            if op == "parameter":
                return self.vectors.splat(self._word(self.frame.parameters + attr), INT64)
            if op == "inside":
                return self._inside(attr[0], self.limits[attr], lanes)
            return self._load(self.inputs[attr], dtype, args, lanes)

        if roots is None:
            others = set(self.live).difference(positions)
            roots = [arg for p in others for arg in self.kernel.body[p].args]
            roots += [output.value for output in self.kernel.outputs]
        self.printer.run(positions, roots, lanes.mask, read)
