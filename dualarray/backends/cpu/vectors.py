"""Prints memory accesses on LLVM vectors of one width."""

from dualarray.backends.cpu.assembler import Variable, element_type, overload
from dualarray.backends.cpu.vector_arithmetic import Arithmetic
from dualarray.ir.dtypes import BOOL, INT64, UINT8, DType

LINE = 64  #: the bytes of a cache line
_PREFETCH_BYTES = 1024

#: The `offsets` of every other element, as the parts of complex numbers are. Such an access is a masked one
#: of twice the width and a shuffle, where any other stride takes a gather or a scatter.
STRIDE_TWO = "alternate"
ALL_LANES = "splat (i1 1)"


def stored(dtype: DType) -> DType:
    """The dtype that memory holds: a bool is a bit in a register and a byte in memory."""
    return UINT8 if dtype == BOOL else dtype


class Vectors(Arithmetic):
    def _spaced(self, value: str, dtype: DType) -> str:
        """A vector of twice the width, with a zero after each lane."""
        return self.shuffle(value, dtype, [each for lane in range(self.width) for each in (lane, self.width)])

    def read(self, pointer: str, dtype: DType, mask: str | None = None, offsets: str | None = None) -> str:
        """Load consecutive elements, or those at `offsets` bytes. Lanes outside `mask` touch no memory."""
        if offsets == STRIDE_TWO:
            wide = Vectors(self.code, 2 * self.width)
            value = wide.read(pointer, dtype, self._spaced(mask or ALL_LANES, BOOL))
            return wide.shuffle(value, dtype, range(0, wide.width, 2))
        memory = stored(dtype)
        kind, suffix = self.type(memory), overload(memory, self.width)
        if mask is None and offsets is None:
            value = self.code.let(f"load {kind}, ptr {pointer}, align 1")
        elif mask is not None and offsets is not None:
            slot = self.code.variable(kind, "zeroinitializer")
            self._lane_by_lane(pointer, offsets, mask, memory, slot, writes=False)
            value = slot.get()
        else:
            name = f"load.{suffix}.p0" if offsets is None else f"gather.{suffix}.v{self.width}p0"
            operands = self._masked_address(pointer, memory, mask, offsets)
            value = self.code.call(kind, f"llvm.masked.{name}", *operands, (kind, "zeroinitializer"))
        return self.cast(value, memory, BOOL) if dtype == BOOL else value

    def read_one(self, pointer: str, dtype: DType) -> str:
        """Load one element into every lane."""
        memory = stored(dtype)
        value = self.splat(self.code.let(f"load {element_type(memory)}, ptr {pointer}, align 1"), memory)
        return self.cast(value, memory, BOOL) if dtype == BOOL else value

    def write(
        self, pointer: str, value: str, dtype: DType, mask: str | None = None, offsets: str | None = None
    ) -> None:
        """Store consecutive elements, or those at `offsets` bytes. Lanes outside `mask` touch no memory."""
        if offsets == STRIDE_TWO:
            value, mask = self._spaced(value, dtype), self._spaced(mask or ALL_LANES, BOOL)
            Vectors(self.code, 2 * self.width).write(pointer, value, dtype, mask)
            return
        memory = stored(dtype)
        kind, suffix = self.type(memory), overload(memory, self.width)
        if dtype == BOOL:
            value = self.cast(value, BOOL, memory)
        if mask is None and offsets is None:
            self.code.do(f"store {kind} {value}, ptr {pointer}, align 1")
        elif mask is not None and offsets is not None:
            self._lane_by_lane(pointer, offsets, mask, memory, self.code.variable(kind, value), writes=True)
        else:
            name = f"store.{suffix}.p0" if offsets is None else f"scatter.{suffix}.v{self.width}p0"
            operands = self._masked_address(pointer, memory, mask, offsets)
            self.code.call("void", f"llvm.masked.{name}", (kind, value), *operands)

    def _lane_by_lane(
        self, pointer: str, offsets: str, mask: str, dtype: DType, values: Variable, writes: bool
    ) -> None:
        """A masked gather or scatter as a loop. LLVM would make a branch for each lane, and take long over them."""
        code, element = self.code, element_type(dtype)
        places, bits = (
            code.variable(self.type(INT64), offsets),
            code.variable(self.type(UINT8), self.cast(mask, BOOL, UINT8)),
        )
        with code.loop("lane", "0", str(self.width)) as lane:
            bit = code.let(f"load i8, ptr {code.advance(bits.slot, lane, 1)}")
            with code.when(code.let(f"icmp ne i8 {bit}, 0")):
                there = code.advance(
                    pointer, code.let(f"load i64, ptr {code.advance(places.slot, lane, 8)}"), 1
                )
                here = code.advance(values.slot, lane, dtype.itemsize)
                source, target = (here, there) if writes else (there, here)
                code.do(
                    f"store {element} {code.let(f'load {element}, ptr {source}, align 1')}, ptr {target}, align 1"
                )

    def read_strided(self, pointer: str, dtype: DType, stride: str) -> str:
        """Load elements that are `stride` bytes apart. Most processors gather no faster."""
        memory, value = stored(dtype), "poison"
        kind, element = self.type(memory), element_type(memory)
        for lane in range(self.width):
            scalar = self.code.let(f"load {element}, ptr {pointer}, align 1")
            value = self.code.let(f"insertelement {kind} {value}, {element} {scalar}, i32 {lane}")
            pointer = self.code.advance(pointer, stride, 1)
        return self.cast(value, memory, BOOL) if dtype == BOOL else value

    def write_strided(self, pointer: str, value: str, dtype: DType, stride: str) -> None:
        memory = stored(dtype)
        value = self.cast(value, dtype, memory)
        for lane in range(self.width):
            scalar = self.code.let(f"extractelement {self.type(memory)} {value}, i32 {lane}")
            self.code.do(f"store {element_type(memory)} {scalar}, ptr {pointer}, align 1")
            pointer = self.code.advance(pointer, stride, 1)

    def write_uncached(self, pointer: str, value: str, dtype: DType, alignment: int = LINE) -> None:
        """Store whole cache lines without reading them first, which saves a third of the traffic of a copy."""
        value = self.cast(value, dtype, stored(dtype))
        self.code.do(
            f"store {self.type(stored(dtype))} {value}, ptr {pointer}, align {alignment}, !nontemporal !{{i32 1}}"
        )

    def prefetch(self, pointer: str, itemsize: int, soon: bool = True) -> None:
        """Ask for what a `read` further on will need `soon`, or else for these elements in the second-level cache.

        The processor's own prefetcher stops at every page.
        """
        for line in range(0, self.width * itemsize, LINE):
            ahead = self.code.let(f"getelementptr i8, ptr {pointer}, i64 {_PREFETCH_BYTES * soon + line}")
            options = (("i32", str(option)) for option in (0, 3 if soon else 2, 1))
            self.code.call("void", "llvm.prefetch.p0", ("ptr", ahead), *options)

    def _masked_address(
        self, pointer: str, dtype: DType, mask: str | None, offsets: str | None
    ) -> list[tuple[str, str]]:
        address = ("ptr", pointer)
        if offsets is not None:
            pointers = self.code.let(f"getelementptr i8, ptr {pointer}, {self.type(INT64)} {offsets}")
            address = (f"<{self.width} x ptr>", pointers)
        return [address, ("i32", str(dtype.itemsize)), (self.type(BOOL), mask or ALL_LANES)]
