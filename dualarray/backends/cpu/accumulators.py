"""The running totals of reductions inside a CPU kernel."""

from typing import TypeAlias

from dualarray.backends.cpu.assembler import Variable
from dualarray.backends.cpu.loads_and_stores import Lanes
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import FLOAT64, DType
from dualarray.ir.opcodes import identity


class LaneAccumulator:
    """Reduces along the lanes, and along the rows too if it is not reset between them.

    A float sum has two levels, so that its error grows like that of pairwise summation: a few vectors
    are added in their own dtype, and then flushed into a float64 total. A `one_vector` vector needs neither.
    That total has `register` lanes.
    """

    def __init__(self, vectors: Vectors, op: str, dtype: DType, one_vector: bool, register: int) -> None:
        self.vectors, self.op, self.dtype, self.one_vector = vectors, op, dtype, one_vector
        self.rounds = op == "add" and dtype.kind == "f" and not one_vector
        self._recent = Variable(vectors.code, vectors.type(dtype))
        self._kept = Vectors(vectors.code, register) if self.rounds else vectors
        self._flushed = Variable(vectors.code, self._kept.type(FLOAT64)) if self.rounds else self._recent

    def reset(self, lanes: str) -> None:
        self._recent.set(self.vectors.constant(identity(self.op, self.dtype), self.dtype))
        if self.rounds:
            self._flushed.set("zeroinitializer")

    def include(self, vectors: Vectors, value: str, lanes: Lanes) -> None:
        """Add a vector to the totals. A narrower one joins the first, which then rotate to the end."""
        wide, dtype, totals = self.vectors, self.dtype, self._recent.get()
        before = wide.resize(totals, dtype, vectors.width)
        after = value if self.one_vector else vectors.combine(self.op, dtype, before, value)
        after = vectors.select(lanes.mask, after, before, dtype) if lanes.mask else after
        turned = range(vectors.width, vectors.width + wide.width)
        self._recent.set(wide.shuffle(totals, dtype, turned, vectors.resize(after, dtype, wide.width)))

    def flush(self) -> None:
        if self.rounds:
            recent = self.vectors.reduce_lanes(self.op, self.dtype, self._recent.get(), self._kept.width)
            recent = self._kept.cast(recent, self.dtype, FLOAT64)
            self._flushed.set(self._kept.compute("add", FLOAT64, self._flushed.get(), recent))
            self._recent.set("zeroinitializer")

    def total(self) -> str:
        """The result, as a vector of one lane."""
        wide, one = FLOAT64 if self.rounds else self.dtype, Vectors(self.vectors.code, 1)
        total = one.cast(self._kept.reduce_lanes(self.op, wide, self._flushed.get()), wide, self.dtype)
        # NumPy starts a sum from +0, which shows when every term is -0.
        from_zero = self.one_vector and self.op == "add"
        return one.compute("add", wide, total, "zeroinitializer") if from_zero else total


class ColumnAccumulator:
    """Reduces along the rows, with a total for each lane of the strip in scratch memory."""

    def __init__(self, vectors: Vectors, op: str, dtype: DType, strip: int) -> None:
        self.vectors, self.op, self.dtype = vectors, op, dtype
        self._one_vector = strip == vectors.width
        self._scratch = vectors.code.alloca(f"[{strip * dtype.itemsize} x i8]")

    def _at(self, first: str) -> str:
        return self.vectors.code.advance(self._scratch, first, self.dtype.itemsize)

    def reset(self, lanes: str) -> None:
        start = self.vectors.constant(identity(self.op, self.dtype), self.dtype)
        if self._one_vector:
            return self.vectors.write(self._scratch, start, self.dtype)
        with self.vectors.code.loop("clear", "0", lanes, self.vectors.width) as first:
            self.vectors.write(self._at(first), start, self.dtype)

    def include(self, vectors: Vectors, value: str, lanes: Lanes) -> None:
        # Lanes past the end of the strip gather nonsense, which is never stored. Where it is known which they
        # are, saying so spares their registers.
        total = vectors.combine(self.op, self.dtype, self.totals(vectors, lanes), value)
        if lanes.mask and self._one_vector:
            total = vectors.select(lanes.mask, total, "zeroinitializer", self.dtype)
        vectors.write(self._at(lanes.first), total, self.dtype)

    def totals(self, vectors: Vectors, lanes: Lanes) -> str:
        return vectors.read(self._at(lanes.first), self.dtype)


Accumulator: TypeAlias = LaneAccumulator | ColumnAccumulator
