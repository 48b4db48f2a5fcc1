"""Prints a kernel's loads and stores, through pointers that follow its loops."""

from collections.abc import Sequence
from typing import NamedTuple

from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.vectors import ALL_LANES, STRIDE_TWO, Vectors
from dualarray.ir.dtypes import BOOL, INT64, DType
from dualarray.ir.kernel import ANY, UNIT, ZERO, Pattern


class Lanes(NamedTuple):
    """The vector in hand: its first lane within the strip, and which lanes exist (None if all do).

    With a mask, `full` says whether all do this time.
    """

    first: str = "0"
    mask: str | None = None
    full: str = "false"


class Access:
    """One input or output, with `strides` in bytes. With `row_lanes`, it touches just that many lanes.

    Attributes:
        stride_two: it takes every other element.
        streams: a load is prefetched, and a store goes past the caches.
        group: the accesses that it is interleaved with, itself among them.
    """

    def __init__(
        self, code: Assembler, row_lanes: int, pattern: Pattern, pointer: str, strides: list[str]
    ) -> None:
        self.code, self.row_lanes = code, row_lanes
        self.pattern = pattern
        self.base = self.at_item = self.at_row = pointer
        self.strides = strides
        self.stride_two = self.streams = False
        self.alignment = 0  #: that of its vectors, if it is a store that streams
        self.group: Sequence[Access] = ()
        self._waiting: str | None = None

    def seek_item(self, place: Sequence[str], index: Sequence[str], reduced: Sequence[int] = ()) -> None:
        """Move the pointer to an item. Along a reduced axis, strides step between items' partial results."""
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

    def _locate(self, vectors: Vectors, dtype: DType, lanes: Lanes) -> tuple[str, str | None]:
        """The address of the first lane, and the byte offsets of the lanes unless they are consecutive."""
        if self.pattern[-1] == UNIT:
            return self.code.advance(self.at_row, lanes.first, dtype.itemsize), None
        if self.pattern[-1] == ZERO:
            return self.at_row, "zeroinitializer"
        if self.stride_two:
            return self.code.advance(self.at_row, lanes.first, 2 * dtype.itemsize), STRIDE_TWO
        stride = vectors.splat(self.strides[-1], INT64)
        offsets = vectors.compute("mul", INT64, vectors.iota(INT64), stride)
        return self.code.advance(self.at_row, lanes.first, self.strides[-1]), offsets

    def _interleaved(self, vectors: Vectors, dtype: DType, lanes: Lanes) -> tuple[Vectors, str, Lanes]:
        """The whole group as one access of consecutive elements."""
        count = len(self.group)
        pointer = self.code.advance(self.group[0].at_row, lanes.first, count * dtype.itemsize)
        mask = lanes.mask and vectors.interleave([lanes.mask] * count, BOOL)
        return Vectors(self.code, count * vectors.width), pointer, lanes._replace(mask=mask)

    def store(self, vectors: Vectors, value: str, dtype: DType, lanes: Lanes) -> None:
        if self.pattern[-1] == ZERO:
            return Vectors(self.code, 1).write(self.at_row, vectors.resize(value, dtype, 1), dtype)
        if self.row_lanes:
            value, vectors, lanes = (
                vectors.resize(value, dtype, self.row_lanes),
                Vectors(self.code, self.row_lanes),
                Lanes(),
            )
        self._store(vectors, value, dtype, lanes)

    def load(self, vectors: Vectors, dtype: DType, args: Sequence[str], lanes: Lanes) -> str:
        """Print a ``load`` with its `args`. `vectors` may have one lane if all would load the same."""
        own = Vectors(self.code, self.row_lanes)
        if not 0 < own.width < vectors.width:
            return self._load(vectors, dtype, args, lanes)
        args = [
            arg if arg == ALL_LANES else vectors.resize(arg, kind, own.width)
            for arg, kind in zip(args, (BOOL, INT64))
        ]
        return own.resize(self._load(own, dtype, args, Lanes()), dtype, vectors.width)

    def _store(self, vectors: Vectors, value: str, dtype: DType, lanes: Lanes) -> None:
        """Print a store. Interleaved stores are printed together, when the last of the group is reached."""
        pointer, offsets = self._locate(vectors, dtype, lanes)
        if self.group:
            self._waiting = value
            values = [each._waiting for each in self.group if each._waiting]
            if len(values) < len(self.group):
                return
            for each in self.group:
                each._waiting = None
            value, offsets = vectors.interleave(values, dtype), None
            vectors, pointer, lanes = self._interleaved(vectors, dtype, lanes)
        if self.streams and lanes.mask is None:
            vectors.write_uncached(pointer, value, dtype, self.alignment)
        elif lanes.mask is None and offsets is not None and self.pattern[-1] == ANY:
            vectors.write_strided(pointer, value, dtype, self.strides[-1])
        elif lanes.mask is None or offsets is not None or lanes.full == "false":
            vectors.write(pointer, value, dtype, lanes.mask, offsets)
        else:  # on AMD processors a masked store takes twenty times as long as a plain one
            self.code.if_else(
                lanes.full,
                lambda: vectors.write(pointer, value, dtype),
                lambda: vectors.write(pointer, value, dtype, lanes.mask),
            )

    def _load(self, vectors: Vectors, dtype: DType, args: Sequence[str], lanes: Lanes) -> str:
        mask = lanes.mask
        if self.group:
            wide, pointer, lanes = self._interleaved(vectors, dtype, lanes)
            own = range(self.group.index(self), wide.width, len(self.group))
            return wide.shuffle(wide.read(pointer, dtype, lanes.mask), dtype, own)
        if self.pattern[-1] == ZERO and not args:
            return vectors.read_one(self.at_row, dtype)
        if args and args[0] != ALL_LANES:
            mask = vectors.compute("and", BOOL, args[0], mask) if mask else args[0]
        if self.pattern[-1] == ZERO and len(args) == 1:
            spare = self.code.alloca("i64")
            pointer = self.code.let(
                f"select i1 {vectors.any(mask or ALL_LANES)}, ptr {self.at_row}, ptr {spare}"
            )
            return vectors.select(args[0], vectors.read_one(pointer, dtype), "zeroinitializer", dtype)
        pointer, offsets = self._locate(vectors, dtype, lanes)
        if self.pattern[-1] == ANY and not (mask or args or self.stride_two):
            return vectors.read_strided(pointer, dtype, self.strides[-1])
        if self.streams and mask is None:
            vectors.prefetch(pointer, dtype.itemsize)
        if len(args) > 1:
            if offsets is None:
                size = vectors.constant(dtype.itemsize, INT64)
                offsets = vectors.compute("mul", INT64, vectors.iota(INT64), size)
            offsets = vectors.compute("add", INT64, offsets, args[1])
        return vectors.read(pointer, dtype, mask, offsets)
