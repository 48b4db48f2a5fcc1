"""The cotangent of a matrix that a loop multiplies by thin ones, as a recurrent network does.

Each step's share is a product as large as the matrix, of factors that are far smaller. The sum of such
products is one product of the factors laid end to end, which takes a fraction of the time and the memory.
"""

from dualarray.core.ownership import Cell
from dualarray.core.values import Value
from dualarray.ops.joining import concatenate
from dualarray.ops.matmul import contracted
from dualarray.ops.ufuncs import add

#: Factors wait until they have this many times the elements of their product.
_WAITING = 8


class ProductSum(Cell):
    """A running total, some of whose terms are multiplied out only when it is read."""

    __slots__ = ("_axis", "_factors", "_size", "_total")

    def __init__(self, total: Value | None) -> None:
        self._total = total
        self._factors: list[tuple[Value, Value]] = []
        self._axis = self._size = 0

    def include(self, left: Value, right: Value, axis: int) -> None:
        if axis != self._axis or self._size > _WAITING * left.shape[1 - axis] * right.shape[1 - axis]:
            self._settle()
        self._factors.append((left, right))
        self._axis = axis
        self._size += left.size + right.size

    def _settle(self) -> None:
        if self._factors:
            left, right = (concatenate(pieces, self._axis) for pieces in zip(*self._factors))
            product = contracted(left, right, self._axis)
            self._total = product if self._total is None else add(self._total, product)
            self._factors, self._size = [], 0

    @property
    def value(self) -> Value:
        self._settle()
        assert self._total is not None
        return self._total

    @value.setter
    def value(self, total: Value) -> None:
        self._total = total
