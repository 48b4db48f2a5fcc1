"""Python's operators."""

import numbers
import operator
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from dualarray.array import float_errors
from dualarray.array.assignment import overwrite
from dualarray.array.base import SCALAR, WEAK, ArrayBase
from dualarray.array.conversions import peek
from dualarray.array.foreign import is_cupy_array, plain_classes
from dualarray.array.hooks import hooks
from dualarray.array.matmul_operator import matmul
from dualarray.array.operands import COMPARISONS, NUMBERS, TAKE_FLOATS, call, promoted
from dualarray.array.storage import recordings
from dualarray.core.values import Value, constant, is_active
from dualarray.ir.dtypes import BOOL, COMPLEX128, FLOAT32, FLOAT64, INT64, DType
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Elementwise, astype
from dualarray.ops.linear import full

A = TypeVar("A", bound=ArrayBase)

_ON_BOOLS = (*COMPARISONS, ew.bitwise_and, ew.bitwise_or, ew.bitwise_xor)
_OPERANDS = (ArrayBase, float, int, complex, np.generic, list, tuple, range)


#: The operators for which Python's floats raise where NumPy's give infinity or NaN.
_RAISING = {
    ew.divide: operator.truediv,
    ew.floor_divide: operator.floordiv,
    ew.remainder: operator.mod,
    ew.power: operator.pow,
}


def _is_operand(other: object) -> bool:
    """Whether `other` is a number or an array that needs no help from the layers above."""
    if isinstance(other, np.ndarray):
        return type(other) in plain_classes
    return isinstance(other, _OPERANDS) or is_cupy_array(other)


def _repeats(scalar: ArrayBase, other: object) -> bool:
    """Whether the product repeats a list or tuple, as that with one of NumPy's integers does."""
    return isinstance(other, (list, tuple)) and scalar.dtype.kind in "iu"


def _is_weak(other: Any) -> bool:
    return type(other) in NUMBERS or getattr(other, "_kind", None) == WEAK


def _bool_as_int(number: A) -> A:
    """A Python bool as the integer that it is in arithmetic, as in ``(x > 0) - (x < 0)``."""
    return number._of(astype(number._read(), INT64), WEAK) if number.dtype is BOOL else number


def _result(self: A, other: Any, value: Value) -> A:
    # Arithmetic on Python numbers gives a Python number.
    return self._of(value, WEAK if self._kind == WEAK and _is_weak(other) else SCALAR)


def _unary(op: Elementwise) -> Callable[[A], A]:
    def method(self: A, /) -> A:
        if self._kind != WEAK:
            return self._of(call(op, self))
        return self._of(call(op, self if op is ew.invert else _bool_as_int(self)), WEAK)

    return method


def _general(op: Elementwise, self: A, other: Any, reflected: bool) -> A:
    if not _is_operand(other):
        if isinstance(other, numbers.Rational):  # a Fraction, which is a float beside one
            return _general(op, self, float(other), reflected)
        if op in (ew.equal, ew.not_equal) and (other is None or isinstance(other, (str, bytes))):
            return self._of(full(op is ew.not_equal, self.shape, BOOL, self.device))
        return hooks.operate(op.name, *((other, self) if reflected else (self, other)))
    if self._kind == WEAK and op not in _ON_BOOLS and _is_weak(other):
        self = _bool_as_int(self)
    if recordings and self._kind == WEAK and _is_weak(other):
        exact = float_errors.exact_result(op, *((other, self) if reflected else (self, other)))
        if exact is not None:
            return exact
    if op is ew.multiply and self._kind and _repeats(self, other):
        return other * self.__index__()  # type: ignore[attr-defined]
    if op is ew.subtract and type(other) is not np.ndarray and isinstance(other, np.ndarray):
        hooks.compared(op.name, None, self, other)
    return _result(self, other, call(op, other, self) if reflected else call(op, self, other))


def _binary(op: Elementwise, reflected: bool = False) -> Callable[[A, Any], A]:
    takes_floats, raising = op in TAKE_FLOATS, _RAISING.get(op)

    def method(self: A, other: Any, /) -> A:
        dtype, kind = self._storage.value.dtype, type(other)
        # Most operations are on floats that need no promotion.
        if not takes_floats or (dtype is not FLOAT64 and dtype is not FLOAT32):
            return _general(op, self, other, reflected)
        if kind is type(self) and other._storage.value.dtype is dtype:
            x, y, is_weak = self._read(), other._read(), other._kind == WEAK
        elif kind is float or kind is int or (kind is np.float64 and dtype is FLOAT64):
            x, is_weak = self._read(), kind is not np.float64
            y = constant(other, dtype, x.device)
        else:
            return _general(op, self, other, reflected)
        values = (y, x) if reflected else (x, y)
        if not is_weak or self._kind != WEAK:
            return self._of(op.bind(values))
        if raising and float_errors.may_raise(op, values):
            return self._of(float_errors.as_python(raising, op, values), WEAK)
        return self._of(op.bind(values), WEAK)

    return method


def _equality(op: Elementwise) -> Callable[[A, Any], A]:
    plain: Callable[[A, Any], A] = _binary(op)

    def method(self: A, other: Any, /) -> A:
        result = plain(self, other)
        return (
            result
            if type(other) is int or result is NotImplemented
            else hooks.compared(op.name, result, self, other)
        )

    return method


def _dtype_of_python_power(base: Any, exponent: Any) -> DType | None:
    """The dtype of Python's power, if wider than NumPy's: ``2 ** -1`` is a float, ``(-2) ** 0.5`` complex."""
    if type(base) is float and base >= 0:
        return None
    x, y = promoted("power", base, exponent)
    if x.dtype.kind == "i":
        widens, dtype = ew.less(y, 0), FLOAT64
    elif x.dtype.kind == "f" and not (type(exponent) in NUMBERS and exponent % 1 == 0):
        widens, dtype = ew.less(x, 0), COMPLEX128
        widens = widens if type(exponent) is float else ew.logical_and(widens, ew.less(ew.floor(y), y))
    else:
        return None
    # The slices of a batch and the elements of a kernel must have one dtype.
    return dtype if not is_active(widens) and peek(widens, "a power of Python numbers") else None


def _power(reflected: bool = False) -> Callable[[A, Any], A]:
    plain: Callable[[A, Any], A] = _binary(ew.power, reflected)

    def method(self: A, other: Any, /) -> A:
        if type(other) is int and other == 2 and not reflected and self._storage.value.dtype.kind == "f":
            if self._kind == WEAK and float_errors.may_raise(ew.square, (self._read(),)):
                return self._of(float_errors.as_python(lambda x: x**2, ew.square, (self._read(),)), WEAK)
            return self._of(ew.square.bind((self._read(),)), self._kind or SCALAR)
        if self._kind == WEAK and (reflected or type(other) is not int or other < 0) and _is_weak(other):
            dtype = _dtype_of_python_power(*((other, self) if reflected else (self, other)))
            self = self if dtype is None else self._of(astype(self._read(), dtype), WEAK)
        return plain(self, other)

    return method


def _in_place(op: Elementwise) -> Callable[[A, Any], A]:
    rebinding: Callable[[A, Any], A] = _power() if op is ew.power else _binary(op)

    def method(self: A, other: Any, /) -> A:
        if self._kind:
            return rebinding(self, other)
        if not _is_operand(other):
            return hooks.operate(op.name, self, other, out=(self,))
        overwrite(op.name, self, call(op, self, other))
        return self

    return method


def _three_forms(
    op: Elementwise,
) -> tuple[Callable[[A, Any], A], Callable[[A, Any], A], Callable[[A, Any], A]]:
    """The methods for ``x op y``, for the reflected operator and for ``x op= y``."""
    return _binary(op), _binary(op, reflected=True), _in_place(op)


class Operators(ArrayBase):
    __slots__ = ()

    __neg__ = _unary(ew.negative)
    __pos__ = _unary(ew.positive)
    __abs__ = _unary(ew.absolute)
    __invert__ = _unary(ew.invert)

    __eq__ = _equality(ew.equal)  # type: ignore[assignment]
    __ne__ = _equality(ew.not_equal)  # type: ignore[assignment]
    __lt__ = _binary(ew.less)
    __le__ = _binary(ew.less_equal)
    __gt__ = _binary(ew.greater)
    __ge__ = _binary(ew.greater_equal)

    __add__, __radd__, __iadd__ = _three_forms(ew.add)
    __sub__, __rsub__, __isub__ = _three_forms(ew.subtract)
    __mul__, __rmul__, __imul__ = _three_forms(ew.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _three_forms(ew.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _three_forms(ew.floor_divide)
    __mod__, __rmod__, __imod__ = _three_forms(ew.remainder)
    __pow__, __rpow__, __ipow__ = _power(), _power(reflected=True), _in_place(ew.power)
    __lshift__, __rlshift__, __ilshift__ = _three_forms(ew.left_shift)
    __rshift__, __rrshift__, __irshift__ = _three_forms(ew.right_shift)
    __and__, __rand__, __iand__ = _three_forms(ew.bitwise_and)
    __or__, __ror__, __ior__ = _three_forms(ew.bitwise_or)
    __xor__, __rxor__, __ixor__ = _three_forms(ew.bitwise_xor)

    def __divmod__(self, other: Any, /) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any, /) -> tuple[Self, Self]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __matmul__(self, other: Any, /) -> Self:
        if not _is_operand(other):
            return hooks.operate("matmul", self, other)
        return self._of(matmul(self, other))

    def __rmatmul__(self, other: Any, /) -> Self:
        if not _is_operand(other):
            return hooks.operate("matmul", other, self)
        return self._of(matmul(other, self))

    def __imatmul__(self, other: Any, /) -> Self:
        product = matmul(self, other)
        if product.shape != self.shape:
            raise ValueError(
                f"matmul: a product of shape {product.shape} cannot replace an array of {self.shape}"
            )
        overwrite("matmul", self, product)
        return self
