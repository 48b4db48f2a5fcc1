"""Prints the ``inside`` instructions of a work item, and finds where they all have their usual values."""

from collections.abc import Iterable, Sequence

from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import BOOL, INT32
from dualarray.ir.kernel import AFTER, BEFORE, WITHIN

_Attr = tuple[int, int, int]


class Ranges:
    """The ``inside`` instructions of an item, with their `bounds`. `index` follows the loops.

    Attributes:
        lanes: how many the strip has.
        first, stop: those that vectors of `width` lanes cover within the interior, from a multiple of `unit`.
    """

    def __init__(
        self,
        code: Assembler,
        bounds: dict[_Attr, list[str]],
        index: Sequence[str],
        lanes: str,
        unit: int,
        width: int,
    ) -> None:
        self.code, self.index, self._lane_axis = code, index, len(index) - 1

        def in_strip(bound: str) -> str:
            return code.smax(code.smin(code.let(f"sub i64 {bound}, {index[-1]}"), lanes), "0")

        self._bounds = {
            attr: list(map(in_strip, pair)) if attr[0] == self._lane_axis else pair
            for attr, pair in bounds.items()
        }
        first, stop = "0", lanes
        for low, high in self._usual([self._lane_axis]).values():
            first = code.smax(first, low) if low else first
            stop = code.smin(stop, high) if high else stop
        self.lanes = lanes
        self.first = first if first == "0" else self._floor(code.let(f"add i64 {first}, {unit - 1}"), unit)
        count = code.smax(code.let(f"sub i64 {stop}, {self.first}"), "0")
        self.stop = code.let(f"add i64 {self.first}, {self._floor(count, width)}")

    def _floor(self, count: str, unit: int) -> str:
        return self.code.let(f"mul i64 {self.code.let(f'udiv i64 {count}, {unit}')}, {unit}")

    def _usual(self, axes: Iterable[int]) -> dict[_Attr, tuple[str | None, str | None]]:
        """The range of indices in which each instruction along these axes has its usual value."""
        return {
            attr: {WITHIN: (low, high), BEFORE: (None, low), AFTER: (high, None)}[attr[2]]
            for attr, (low, high) in self._bounds.items()
            if attr[0] in axes
        }

    def _between(self, axis: int, low: str | None, high: str | None, holds: str = "true") -> str:
        for relation, bound in (("sge", low), ("slt", high)):
            if bound:
                test = self.code.let(f"icmp {relation} i64 {self.index[axis]}, {bound}")
                holds = self.code.let(f"and i1 {holds}, {test}")
        return holds

    def interior(self, axes: Iterable[int], provided: str) -> str:
        """Whether `provided` holds and the current indices along `axes` are in the interior."""
        for (axis, _, _), (low, high) in self._usual(axes).items():
            provided = self._between(axis, low, high, provided)
        return provided

    def inside(self, vectors: Vectors, attr: _Attr, first: str) -> str:
        """The mask of an ``inside`` for the vector that starts at lane `first` of the strip."""
        low, high = self._bounds[attr]
        if attr[0] != self._lane_axis:
            return vectors.splat(self._between(attr[0], low, high), BOOL)
        lane = vectors.compute("add", INT32, vectors.iota(INT32), vectors.counts(first))
        above = vectors.compute("le", INT32, vectors.counts(low), lane)
        return vectors.compute("and", BOOL, above, vectors.compute("lt", INT32, lane, vectors.counts(high)))
