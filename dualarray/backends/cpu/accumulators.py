"""The running totals of reductions inside a CPU kernel."""

from typing import TypeAlias

from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import FLOAT64, DType
from dualarray.ir.opcodes import identity


class LaneAccumulator:
    """Reduces along the lanes, and along the rows too if it is not reset between them.

    A float sum has two levels, so that its error grows like that of pairwise summation: a few vectors
    are added in their own dtype, and then flushed into a float64 total.
    """

    def __init__(self, vectors: Vectors, op: str, dtype: DType) -> None:
        self.vectors, self.op, self.dtype = vectors, op, dtype
        self.rounds = op == "add" and dtype.kind == "f"
        self._recent = vectors.code.variable(vectors.type(dtype))
        self._flushed = vectors.code.variable(vectors.type(FLOAT64)) if self.rounds else self._recent

    def _get(self, slot: str, dtype: DType) -> str:
        return self.vectors.code.let(f"load {self.vectors.type(dtype)}, ptr {slot}")

    def _set(self, slot: str, dtype: DType, value: str) -> None:
        self.vectors.code.do(f"store {self.vectors.type(dtype)} {value}, ptr {slot}")

    def reset(self, lanes: str) -> None:
        self._set(self._recent, self.dtype, self.vectors.constant(identity(self.op, self.dtype), self.dtype))
        if self.rounds:
            self._set(self._flushed, FLOAT64, "zeroinitializer")

    def include(self, value: str, first: str, mask: str | None) -> None:
        before = self._get(self._recent, self.dtype)
        after = self.vectors.compute(self.op, self.dtype, before, value)
        self._set(
            self._recent, self.dtype, self.vectors.select(mask, after, before, self.dtype) if mask else after
        )

    def flush(self) -> None:
        if self.rounds:
            recent = self.vectors.cast(self._get(self._recent, self.dtype), self.dtype, FLOAT64)
            total = self.vectors.compute("add", FLOAT64, self._get(self._flushed, FLOAT64), recent)
            self._set(self._flushed, FLOAT64, total)
            self._set(self._recent, self.dtype, "zeroinitializer")

    def total(self) -> str:
        """The result, as a vector of one lane."""
        wide = FLOAT64 if self.rounds else self.dtype
        total = self.vectors.across(self.op, wide, self._get(self._flushed, wide))
        return Vectors(self.vectors.code, 1).cast(total, wide, self.dtype)


class ColumnAccumulator:
    """Reduces along the rows, with a total for each lane of the tile in scratch memory."""

    def __init__(self, vectors: Vectors, op: str, dtype: DType, tile: int) -> None:
        self.vectors, self.op, self.dtype = vectors, op, dtype
        self._scratch = vectors.code.variable(f"[{tile * dtype.itemsize} x i8]")

    def _at(self, first: str) -> str:
        return self.vectors.code.advance(self._scratch, first, self.dtype.itemsize)

    def reset(self, lanes: str) -> None:
        start = self.vectors.constant(identity(self.op, self.dtype), self.dtype)
        with self.vectors.code.loop("clear", "0", lanes, self.vectors.width) as first:
            self.vectors.write(self._at(first), start, self.dtype)

    def include(self, value: str, first: str, mask: str | None) -> None:
        # Lanes past the end of the tile gather nonsense, which is never stored.
        total = self.vectors.compute(self.op, self.dtype, self.totals(first), value)
        self.vectors.write(self._at(first), total, self.dtype)

    def totals(self, first: str) -> str:
        return self.vectors.read(self._at(first), self.dtype)


Accumulator: TypeAlias = LaneAccumulator | ColumnAccumulator
