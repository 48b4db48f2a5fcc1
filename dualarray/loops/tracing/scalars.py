"""Python's numbers as symbols: which are known, their operators with Python's errors, and sums of integers."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from dualarray.array.base import SCALAR, WEAK
from dualarray.array.conversions import number_at_hand
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import promoted, to_value
from dualarray.autodiff.batching import detached
from dualarray.core.values import Value
from dualarray.ir.dtypes import BOOL, FLOAT64, INT64
from dualarray.loops.symbols import NotRollable, holds_symbols
from dualarray.loops.tracing.flow import Flow
from dualarray.loops.tracing.objects import NUMBERS
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.shaping import reshape

#: The factor of each symbol, and under None the constant term.
LinearForm: TypeAlias = dict[Value | None, int]

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_INTEGER_LIMIT = 2.0**62
#: Adding a number below this to a counter cannot overflow in any time that a loop could run.
_SMALL_STEP = 1 << 20


def is_scalar(obj: Any) -> bool:
    return isinstance(obj, NUMBERS) or (type(obj) is DualArray and not obj.shape)


def is_integer(obj: Any) -> bool:
    return is_scalar(obj) and (obj.dtype.kind in "iu" if hasattr(obj, "dtype") else type(obj) is int)


def is_weak(obj: Any) -> bool:
    return type(obj) in (bool, int, float, complex) or (type(obj) is DualArray and obj._kind == WEAK)


class Numbers:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._forms: dict[Value, LinearForm] = {}

    def known(self, obj: Any) -> Any:
        """The Python number in an array of one element, if it is the same in all iterations and at hand."""
        if type(obj) is not DualArray or obj.size != 1:
            return obj
        value = self._flow.objects.read(obj)
        number = None if holds_symbols(value) else number_at_hand(value)
        return obj if number is None else number

    def value(self, obj: Any, dtype: Any = None) -> Value:
        """A number as a value without a derivative."""
        value = (
            self._flow.objects.read(obj)
            if type(obj) is DualArray
            else to_value("a loop", obj, self._flow.device, dtype)
        )
        return astype(reshape(detached(value), ()), dtype or value.dtype)

    def _after(self, step: Callable[[Value], Value], obj: DualArray) -> Value:
        """`value` of a function with steps. It is applied before the derivative goes, so that a solver sees it."""
        return reshape(detached(step(self._flow.objects.read(obj))), ())

    def truth(self, obj: Any) -> bool | Value:
        obj = self.known(obj)
        if type(obj) is not DualArray or obj.size != 1:
            return bool(obj)
        return self.value(obj) if obj.dtype == BOOL else self._after(lambda x: ew.not_equal(x, 0), obj)

    def select(self, test: bool | Value, a: Any, b: Any) -> Any:
        """``a if test else b``, of two numbers that have both been computed."""
        if type(test) is bool:
            return a if test else b
        values = promoted("a choice", a, b, device=self._flow.device)
        return DualArray._of(ew.where(test, *values), WEAK if is_weak(a) and is_weak(b) else SCALAR)

    def integer(self, obj: Any, rounding: Callable[[Value], Value] = ew.trunc) -> DualArray:
        """``int(obj)``, of an array that is not known."""
        value = self.value(obj)
        if value.dtype.kind == "f":
            self._flow.require(ew.less(ew.absolute(astype(value, FLOAT64)), _INTEGER_LIMIT))
            value = self._after(rounding, obj)
        elif value.dtype.kind == "c":
            raise NotRollable("it makes an integer of a complex number")
        return DualArray._of(astype(value, INT64), WEAK)

    def require_finite(self, result: Any, operands: Any) -> None:
        """Leave it to Python where finite numbers give a result that is not, for Python would raise."""
        if type(result) is DualArray and not result.shape and result.dtype.kind in "fc":
            holds = ew.isfinite(self.value(result))
            for operand in operands:
                if type(operand) is DualArray and not operand.shape and operand.dtype.kind in "fc":
                    holds = ew.logical_or(holds, ew.isnan(self.value(operand)))
            self._flow.require(holds)

    def operate(self, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
        """A binary operator on two scalars, of which at least one is an array."""
        result = function(a, b)
        if type(result) is not DualArray or not holds_symbols(result._read()):
            return result
        if result.dtype == INT64 and is_integer(a) and is_integer(b):
            self._note_linear(function, a, b, result)
        if not (is_weak(a) and is_weak(b)):
            return result
        if function in _DIVISIONS:
            self._flow.require(self.truth(b))
        elif result.dtype.kind != "i":
            if function is operator.pow and not (type(b) is int and 0 <= b <= 2):
                self.require_finite(result, (a, b))
        elif function in (
            operator.add,
            operator.sub,
            operator.mul,
            operator.pow,
            operator.lshift,
            operator.rshift,
        ):
            self._require_exact(function, a, b)
        return result

    def _require_exact(self, function: Callable[[Any, Any], Any], a: Any, b: Any) -> None:
        """Leave it to Python where its integers would not be those of 64 bits."""
        if function in (operator.add, operator.sub) and any(
            type(x) is int and abs(x) < _SMALL_STEP for x in (a, b)
        ):
            return
        if function not in (operator.add, operator.sub, operator.mul):
            self._flow.require(self.truth(b >= 0))
        if function is not operator.rshift:
            x, y = (DualArray._of(self.value(each, FLOAT64)) for each in (a, b))
            rough = x * np.exp2(y) if function is operator.lshift else function(x, y)
            self._flow.require(self.truth(abs(rough) < _INTEGER_LIMIT))

    def linear_form(self, obj: Any) -> LinearForm:
        obj = self.known(obj)
        if type(obj) is not DualArray:
            return {None: int(obj)}
        return self._forms.get(value := obj._read()) or {value: 1}

    def _note_linear(self, function: Callable[[Any, Any], Any], a: Any, b: Any, result: DualArray) -> None:
        x, y = self.linear_form(a), self.linear_form(b)
        if function is operator.add or function is operator.sub:
            self._forms[result._read()] = {key: function(x.get(key, 0), y.get(key, 0)) for key in {**x, **y}}
        elif function is operator.mul and [None] in (list(x), list(y)):
            factor, form = (x[None], y) if list(x) == [None] else (y[None], x)
            self._forms[result._read()] = {key: factor * own for key, own in form.items()}

    def constant_difference(self, a: Any, b: Any) -> int | None:
        """``a - b`` of two integers, if that is the same in every iteration."""
        x, y = self.linear_form(a), self.linear_form(b)
        differences = {key: x.get(key, 0) - y.get(key, 0) for key in {**x, **y}}
        return (
            None
            if any(own for key, own in differences.items() if key is not None)
            else differences.get(None, 0)
        )
