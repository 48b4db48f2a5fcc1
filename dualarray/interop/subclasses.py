"""What the arrays that stand for a pandas Series and for a ``numpy.matrix`` have in common."""

from typing import Any, Self

import numpy as np

from dualarray.array.base import SCALAR
from dualarray.array.dualarray import DualArray
from dualarray.array.storage import Storage
from dualarray.array.view_chain import ViewChain
from dualarray.core.values import Value

#: The ufunc of each operator that has reflected and augmented forms, and of each that has none.
BINARY_OPERATORS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
OTHER_OPERATORS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "neg": np.negative,
    "pos": np.positive,
    "invert": np.invert,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


class Subclass(DualArray):
    """A kind of DualArray whose inherited methods give plain DualArrays."""

    __slots__ = ()

    @classmethod
    def viewing(cls, array: DualArray) -> Self:
        """An instance on the elements of `array`."""
        view = object.__new__(cls)
        view._storage, view._chain, view._kind = array._storage, array._chain, array._kind
        return view

    @classmethod
    def _of(cls, value: Value, kind: int = SCALAR) -> Any:
        return DualArray._of(value, kind)

    @classmethod
    def _on(cls, storage: Storage, chain: ViewChain | None) -> Any:
        return DualArray._on(storage, chain)
