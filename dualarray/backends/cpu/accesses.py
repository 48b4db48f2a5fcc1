"""Prints a kernel's loads and stores, through pointers that follow its loops."""

from collections.abc import Sequence
from typing import NamedTuple

from dualarray.backends.cpu.vectors import ALTERNATE, Vectors
from dualarray.ir.dtypes import BOOL, INT64, DType
from dualarray.ir.kernel import UNIT, ZERO, Pattern


class Lanes(NamedTuple):
    """The vector in hand: its first lane within the tile, and which lanes exist (None if all do).

    With a mask, `full` says whether all do this time.
    """

    first: str = "0"
    mask: str | None = None
    full: str = "false"


class Access:
    """`strides` are in bytes.

    Attributes:
        alternates: it takes every other element.
        streams: a load is prefetched, and a store goes past the caches.
    """

    def __init__(self, vectors: Vectors, pattern: Pattern, pointer: str, strides: list[str]) -> None:
        self.vectors, self.code = vectors, vectors.code
        self.pattern = pattern
        self.base = self.at_item = self.at_row = pointer
        self.strides = strides
        self.alternates = self.streams = False

    def seek_item(self, place: Sequence[str], index: Sequence[str], reduced: Sequence[int] = ()) -> None:
        """Along a reduced axis, strides step from one item's partial result to the next."""
        pointer = self.base
        for axis, stride in enumerate(self.strides):
            if axis in reduced:
                pointer = self.code.advance(pointer, place[axis], stride)
            elif self.pattern[axis] != ZERO:
                pointer = self.code.advance(pointer, index[axis], stride)
        self.at_item = self.at_row = pointer

    def seek_row(self, row: str) -> None:
        if self.pattern[-2] != ZERO:
            self.at_row = self.code.advance(self.at_item, row, self.strides[-2])

    def _locate(self, dtype: DType, lanes: Lanes) -> tuple[str, str | None]:
        """The address of the first lane, and the byte offsets of the lanes unless they are consecutive."""
        if self.pattern[-1] == UNIT:
            return self.code.advance(self.at_row, lanes.first, dtype.itemsize), None
        if self.pattern[-1] == ZERO:
            return self.at_row, "zeroinitializer"
        if self.alternates:
            return self.code.advance(self.at_row, lanes.first, 2 * dtype.itemsize), ALTERNATE
        stride = self.vectors.splat(self.strides[-1], INT64)
        offsets = self.vectors.compute("mul", INT64, self.vectors.iota(INT64), stride)
        return self.code.advance(self.at_row, lanes.first, self.strides[-1]), offsets

    def store(self, value: str, dtype: DType, lanes: Lanes) -> None:
        vectors, (pointer, offsets) = self.vectors, self._locate(dtype, lanes)
        if self.streams and lanes.mask is None:
            vectors.write_uncached(pointer, value, dtype)
        elif lanes.mask is None or offsets is not None or lanes.full == "false":
            vectors.write(pointer, value, dtype, lanes.mask, offsets)
        else:  # on AMD processors a masked store takes twenty times as long as a plain one
            self.code.either(
                lanes.full,
                lambda: vectors.write(pointer, value, dtype),
                lambda: vectors.write(pointer, value, dtype, lanes.mask),
            )

    def load(self, vectors: Vectors, dtype: DType, args: Sequence[str], lanes: Lanes) -> str:
        """`args` are those of the instruction. `vectors` may have one lane if all would load the same."""
        mask = lanes.mask
        if self.pattern[-1] == ZERO and not args:
            return vectors.read_one(self.at_row, dtype)
        if args:
            mask = vectors.compute("and", BOOL, args[0], mask) if mask else args[0]
        if self.pattern[-1] == ZERO and len(args) == 1:
            spare = self.code.variable("i64")
            pointer = self.code.let(f"select i1 {vectors.any(str(mask))}, ptr {self.at_row}, ptr {spare}")
            return vectors.select(args[0], vectors.read_one(pointer, dtype), "zeroinitializer", dtype)
        pointer, offsets = self._locate(dtype, lanes)
        if self.streams and mask is None:
            vectors.prefetch(pointer, dtype)
        if len(args) > 1:
            if offsets is None:
                size = vectors.constant(dtype.itemsize, INT64)
                offsets = vectors.compute("mul", INT64, vectors.iota(INT64), size)
            offsets = vectors.compute("add", INT64, offsets, args[1])
        return vectors.read(pointer, dtype, mask, offsets)
