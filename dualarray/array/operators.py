"""Python's operators."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from dualarray.array.assignment import overwrite
from dualarray.array.base import SCALAR, WEAK, ArrayBase
from dualarray.array.foreign import is_cupy_array
from dualarray.array.operands import NUMBERS, call, is_pandas_vector
from dualarray.array.products import matmul
from dualarray.core.values import Value
from dualarray.ir.dtypes import BOOL
from dualarray.ops import elementwise as ew
from dualarray.ops.broadcast import Elementwise
from dualarray.ops.linear import full

A = TypeVar("A", bound=ArrayBase)

_OPERANDS = (ArrayBase, float, int, complex, np.ndarray, np.generic, list, tuple, range)


def _is_operand(other: object) -> bool:
    """Anything else gets the chance to handle the operator itself."""
    return isinstance(other, _OPERANDS) or is_cupy_array(other)


def _with_stranger(array: Any, name: str, *operands: Any, **options: Any) -> Any:
    """Of other libraries' operands, only pandas's are ours to handle, as the ufunc of this name does."""
    if not any(map(is_pandas_vector, operands)):
        return NotImplemented
    return array.__array_ufunc__(getattr(np, name), "__call__", *operands, **options)


def _repeats(scalar: ArrayBase, other: object) -> bool:
    """As with NumPy's scalars, an integer times a list or tuple repeats it."""
    return isinstance(other, (list, tuple)) and scalar.dtype.kind in "iu"


def _result(self: A, other: Any, value: Value) -> A:
    # Arithmetic on Python numbers gives a Python number.
    weak = self._kind == WEAK and (type(other) in NUMBERS or getattr(other, "_kind", None) == WEAK)
    return self._of(value, WEAK if weak and value.dtype.kind in "fc" else SCALAR)


def _unary(op: Elementwise) -> Callable[[A], A]:
    def method(self: A, /) -> A:
        return _result(self, 0, call(op, self))

    return method


def _binary(op: Elementwise) -> Callable[[A, Any], A]:
    def method(self: A, other: Any, /) -> A:
        if not _is_operand(other):
            if op in (ew.equal, ew.not_equal) and (other is None or isinstance(other, (str, bytes))):
                return self._of(full(op is ew.not_equal, self.shape, BOOL, self.device))
            return _with_stranger(self, op.name, self, other)
        if not self._kind:
            return self._of(call(op, self, other))
        if op is ew.multiply and _repeats(self, other):
            return other * self.__index__()  # type: ignore[attr-defined]
        return _result(self, other, call(op, self, other))

    return method


def _reflected(op: Elementwise) -> Callable[[A, Any], A]:
    def method(self: A, other: Any, /) -> A:
        if op is ew.multiply and self._kind and _repeats(self, other):
            return other * self.__index__()  # type: ignore[attr-defined]
        if not _is_operand(other):
            return _with_stranger(self, op.name, other, self)
        return _result(self, other, call(op, other, self))

    return method


def _in_place(op: Elementwise) -> Callable[[A, Any], A]:
    def method(self: A, other: Any, /) -> A:
        if not _is_operand(other):
            return NotImplemented if self._kind else _with_stranger(self, op.name, self, other, out=(self,))
        if self._kind:
            return _result(self, other, call(op, self, other))
        overwrite(op.name, self, call(op, self, other))
        return self

    return method


class Operators(ArrayBase):
    __slots__ = ()

    __neg__ = _unary(ew.negative)
    __pos__ = _unary(ew.positive)
    __abs__ = _unary(ew.absolute)
    __invert__ = _unary(ew.invert)

    __eq__ = _binary(ew.equal)  # type: ignore[assignment]
    __ne__ = _binary(ew.not_equal)  # type: ignore[assignment]
    __lt__ = _binary(ew.less)
    __le__ = _binary(ew.less_equal)
    __gt__ = _binary(ew.greater)
    __ge__ = _binary(ew.greater_equal)

    __add__ = _binary(ew.add)
    __radd__ = _reflected(ew.add)
    __iadd__ = _in_place(ew.add)

    __sub__ = _binary(ew.subtract)
    __rsub__ = _reflected(ew.subtract)
    __isub__ = _in_place(ew.subtract)

    __mul__ = _binary(ew.multiply)
    __rmul__ = _reflected(ew.multiply)
    __imul__ = _in_place(ew.multiply)

    __truediv__ = _binary(ew.divide)
    __rtruediv__ = _reflected(ew.divide)
    __itruediv__ = _in_place(ew.divide)

    __floordiv__ = _binary(ew.floor_divide)
    __rfloordiv__ = _reflected(ew.floor_divide)
    __ifloordiv__ = _in_place(ew.floor_divide)

    __mod__ = _binary(ew.remainder)
    __rmod__ = _reflected(ew.remainder)
    __imod__ = _in_place(ew.remainder)

    __pow__ = _binary(ew.power)
    __rpow__ = _reflected(ew.power)
    __ipow__ = _in_place(ew.power)

    __lshift__ = _binary(ew.left_shift)
    __rlshift__ = _reflected(ew.left_shift)
    __ilshift__ = _in_place(ew.left_shift)

    __rshift__ = _binary(ew.right_shift)
    __rrshift__ = _reflected(ew.right_shift)
    __irshift__ = _in_place(ew.right_shift)

    __and__ = _binary(ew.bitwise_and)
    __rand__ = _reflected(ew.bitwise_and)
    __iand__ = _in_place(ew.bitwise_and)

    __or__ = _binary(ew.bitwise_or)
    __ror__ = _reflected(ew.bitwise_or)
    __ior__ = _in_place(ew.bitwise_or)

    __xor__ = _binary(ew.bitwise_xor)
    __rxor__ = _reflected(ew.bitwise_xor)
    __ixor__ = _in_place(ew.bitwise_xor)

    def __divmod__(self, other: Any, /) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any, /) -> tuple[Self, Self]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __matmul__(self, other: Any, /) -> Self:
        if not _is_operand(other):
            return _with_stranger(self, "matmul", self, other)
        return self._of(matmul(self, other))

    def __rmatmul__(self, other: Any, /) -> Self:
        return self._of(matmul(other, self)) if _is_operand(other) else NotImplemented

    def __imatmul__(self, other: Any, /) -> Self:
        product = matmul(self, other)
        if product.shape != self.shape:
            raise ValueError(
                f"matmul: a product of shape {product.shape} cannot replace an array of {self.shape}"
            )
        overwrite("matmul", self, product)
        return self
