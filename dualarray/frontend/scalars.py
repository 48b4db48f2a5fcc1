"""The numbers that a scalar function handles: Python's and NumPy's where known, and DualArrays otherwise."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.base import SCALAR, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import NUMBERS, to_value
from dualarray.core.devices import CPU
from dualarray.core.values import Value
from dualarray.ir.dtypes import BOOL, DType


class Type(NamedTuple):
    """A weak scalar is a Python number: it takes the precision of what it meets."""

    dtype: DType
    weak: bool = False

    def holding(self, value: Value) -> DualArray:
        return DualArray._of(value, WEAK if self.weak else SCALAR)

    def value_of(self, scalar: Any) -> Value:
        return to_value("elementwise", scalar, CPU, self.dtype)


def is_scalar(obj: object) -> bool:
    return isinstance(obj, (*NUMBERS, np.number, np.bool_)) or (isinstance(obj, DualArray) and not obj.shape)


def is_known(obj: object) -> bool:
    """Whether Python can compute with it as it is."""
    return not isinstance(obj, DualArray)


def type_of(scalar: Any) -> Type:
    if isinstance(scalar, DualArray):
        return Type(scalar.dtype, scalar._kind == WEAK)
    if hasattr(scalar, "dtype"):
        return Type(scalar.dtype.newbyteorder("="))
    kind = next(kind for kind in NUMBERS if isinstance(scalar, kind))
    return Type(np.dtype(kind), kind is not bool)


def common_type(*scalars: Any) -> Type:
    types = [type_of(scalar) for scalar in scalars]
    dtype = np.result_type(*(each.dtype.type(0).item() if each.weak else each.dtype for each in types))
    return Type(dtype, dtype != BOOL and all(each.weak or each.dtype == BOOL for each in types))


def converted(scalar: Any, to: Type) -> DualArray:
    return to.holding(to.value_of(scalar))


def truth(obj: Any) -> Any:
    """A Python bool if that is known, and otherwise a symbol."""
    if is_known(obj):
        return bool(obj)
    return obj if obj.dtype == BOOL else obj != 0


def negation(test: Any) -> Any:
    return not test if is_known(test) else ~test


def both(first: Any, second: Any) -> Any:
    if is_known(first):
        return second if first else False
    return both(second, first) if is_known(second) else first & second


def is_tuple(obj: object) -> bool:
    """Whether it is a tuple of the user's, plain or named. The front end's records are named tuples too."""
    return isinstance(obj, tuple) and not type(obj).__module__.startswith("dualarray.")


def rebuilt(model: Any, items: Iterable[Any]) -> Any:
    return getattr(model, "_make", tuple)(items)
