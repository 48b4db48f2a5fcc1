"""Prints a kernel as an LLVM loop nest.

The box is cut into *items*: one point of the outer axes, a *band* of rows and a *strip* of lanes. Threads
claim items from a shared counter. Each instruction runs at the outermost place its axes allow::

    for item:
        what varies along neither rows nor lanes
        for lanes of the strip:              # only in kernels that also have work along the rows
            what varies along lanes alone, kept in scratch memory
        for row of the band:
            what varies along rows alone
            for lanes of the strip:
                the rest

A reduction leaves one partial result per item, which the launcher combines. Items depend on the shape
alone, so a sum is the same with any number of threads.
"""

from collections.abc import Sequence

from dualarray.backends.cpu import frame, vecmath
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.item_printer import ItemPrinter
from dualarray.backends.cpu.loads_and_stores import Access, Lanes
from dualarray.backends.cpu.ranges import Ranges
from dualarray.backends.cpu.specialization import Variant
from dualarray.backends.cpu.speculation import Bodies
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import INT64
from dualarray.ir.kernel import Instruction, Pattern

_MAX_STRIP_LANES = 4096
_MIN_STRIP_LANES = 128
_SCRATCH_BYTES = 24 * 1024  # leaves room for the streams in a 32 KiB first-level cache


class LoopNest:
    def __init__(self, variant: Variant) -> None:
        self.bodies = bodies = Bodies(vecmath.expand(variant.kernel), speculate=not variant.small)
        self.kernel = kernel = bodies.kernel
        self.variant = variant
        self.frame = frame.Frame(kernel)
        self.code = Assembler("void @kernel(ptr %frame) nounwind")
        self.row_axis = kernel.rank - 2

        columns = [out.value for out in kernel.outputs if out.axes[-1:] == (self.row_axis,)]
        scratch = sum(kernel.body[position].dtype.itemsize for position in bodies.kept + columns)
        fitting = 1 << (_SCRATCH_BYTES // max(scratch, 1) + 1).bit_length() - 1
        longest = max(_MIN_STRIP_LANES, min(_MAX_STRIP_LANES, fitting))
        #: The most lanes that an item may have.
        self.strip = variant.width if variant.row_lanes else longest
        #: Whether some work is done once per band, however many rows it has.
        self.shares_rows = bool(scratch or bodies.per_strip)

    def source(self) -> str:
        """The LLVM IR of a function that claims and runs items until none is left."""
        code, kernel = self.code, self.kernel
        self.inputs = [self._access(p, word) for p, word in zip(kernel.inputs, self.frame.inputs)]
        self.outputs = [self._access(o.pattern, word) for o, word in zip(kernel.outputs, self.frame.outputs)]
        for number, access in enumerate(self.inputs + self.outputs):
            access.stride_two = number in self.variant.stride_two
        for numbers in self.variant.interleaved:
            group = [(self.inputs + self.outputs)[number] for number in numbers]
            for access in group:
                access.group = group
        for number in self.variant.prefetched:
            self.inputs[number].streams = True
        for number in self.variant.uncached:
            self.outputs[number].streams, self.outputs[number].alignment = True, self.variant.alignment
        items, grain = self._word(frame.ITEMS), self._word(frame.GRAIN)
        claim = code.label("claim")
        code.do(f"br label %{claim}")
        code.start(claim)
        first = code.let(f"atomicrmw add ptr {self._address(frame.NEXT)}, i64 {grain} monotonic")
        with code.when(code.let(f"icmp slt i64 {first}, {items}")):
            stop = code.smin(code.let(f"add i64 {first}, {grain}"), items)
            self._items(first, stop)
            code.do(f"br label %{claim}")
            code.start(code.label("unreached"))
        if self.variant.uncached:
            code.do("fence seq_cst")
        code.do("ret void")
        return code.text()

    def _items(self, first: str, stop: str) -> None:
        """Print the loop over claimed items. After a bail-out the rest take the slow body: their data are alike."""
        code = self.code
        strips = "1" if self.variant.row_lanes else self._word(frame.STRIPS)
        outer = [self._word(frame.EXTENTS + axis) for axis in range(self.row_axis)]
        grid = [*outer, self._word(frame.BANDS), strips]
        item, self.bailed_out = code.variable("i64", first), code.variable("i1", "false")
        place = [code.variable("i64", index) for index in self._unravel(first, grid)]
        with code.until(lambda: code.let(f"icmp sge i64 {item.get()}, {stop}")):
            speculates = self.bodies.speculates
            self.speculating = code.let(f"xor i1 {self.bailed_out.get()}, true") if speculates else "true"
            self._item([index.get() for index in place])
            again = code.let(f"and i1 {self.speculating}, {self.bailed_out.get()}")
            step = code.let(f"select i1 {again}, i64 0, i64 1")
            item.set(code.let(f"add i64 {item.get()}, {step}"))
            # Counted like an odometer, since an item can take less time than a few divisions.
            for index, extent in zip(place[::-1], grid[::-1]):
                if extent != "1":
                    following = code.let(f"add i64 {index.get()}, {step}")
                    wraps = code.let(f"icmp eq i64 {following}, {extent}")
                    index.set(code.let(f"select i1 {wraps}, i64 0, i64 {following}"))
                    step = code.let(f"zext i1 {wraps} to i64")

    def _address(self, word: int) -> str:
        return self.code.let(f"getelementptr i64, ptr %frame, i64 {word}")

    def _word(self, word: int, kind: str = "i64") -> str:
        return self.code.let(f"load {kind}, ptr {self._address(word)}, !invariant.load !{{}}")

    def _access(self, pattern: Pattern, word: int) -> Access:
        strides = [self._word(word + 1 + axis) for axis in range(self.kernel.rank)]
        return Access(self.code, self.variant.row_lanes, pattern, self._word(word, "ptr"), strides)

    def _item(self, place: Sequence[str]) -> None:
        code, kernel, bodies = self.code, self.kernel, self.bodies
        extents = [self._word(frame.EXTENTS + axis) for axis in range(kernel.rank)]
        first_row, rows = self._span(place[-2], self._word(frame.BAND_ROWS), extents[-2])
        first_lane, lanes = "0", str(self.variant.row_lanes)
        if not self.variant.row_lanes:
            first_lane, lanes = self._span(place[-1], self._word(frame.STRIP_LANES), extents[-1])
        index = [*place[:-2], first_row, first_lane]

        bounds = {
            attr: [self._word(self.frame.parameters + attr[1] + end) for end in (0, 1)]
            for op, _, _, attr in kernel.body
            if op == "inside"
        }
        # Stores past the caches must start on a line.
        variant = self.variant
        narrowest = variant.width if variant.uncached else variant.slow_width(bodies.speculates)
        unit = variant.row_lanes or narrowest
        self.ranges = Ranges(code, bounds, index, lanes, unit, variant.row_lanes or variant.width)
        for access in self.inputs:
            access.seek_item(place, index)
        for access, output in zip(self.outputs, kernel.outputs):
            access.seek_item(place, index, output.axes)

        abandoned = self._address(frame.ABANDONED)
        state = self.ranges, self.inputs, self.outputs, self._read, abandoned, self.bailed_out
        strip = ItemPrinter(code, variant, bodies, self.strip, *state)
        may_speculate = self.ranges.interior(range(self.row_axis), self.speculating)
        strip.begin(may_speculate)
        with code.loop("row", "0", rows) as row:
            index[-2] = code.let(f"add i64 {first_row}, {row}")
            for access in self.inputs + self.outputs:
                access.seek_row(row)
            strip.row(self.ranges.interior([self.row_axis], may_speculate))
        strip.end()

    def _unravel(self, flat: str, extents: Sequence[str]) -> list[str]:
        place = []
        for extent in reversed(extents[1:]):
            place.append(self.code.let(f"urem i64 {flat}, {extent}"))
            flat = self.code.let(f"udiv i64 {flat}, {extent}")
        return [flat, *reversed(place)]

    def _span(self, number: str, length: str, extent: str) -> tuple[str, str]:
        first = self.code.let(f"mul i64 {number}, {length}")
        return first, self.code.smin(length, self.code.let(f"sub i64 {extent}, {first}"))

    def _read(self, vectors: Vectors, lanes: Lanes, instruction: Instruction, args: Sequence[str]) -> str:
        op, dtype, _, attr = instruction
        if op == "scalar":
            return vectors.read_one(self._address(self.frame.scalars + attr), dtype)
        if op == "parameter":
            return vectors.splat(self._word(self.frame.parameters + attr), INT64)
        if op == "inside":
            return self.ranges.inside(vectors, attr, lanes.first)
        return self.inputs[attr].load(vectors, dtype, args, lanes)
