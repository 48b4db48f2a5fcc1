"""The exceptions of Python's floats, for programs that handle them. Others get NumPy's infinities and NaNs.

The numbers that `jit` makes inputs always act as Python's do, since the function would have had those.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.base import ArrayBase
from dualarray.array.conversions import is_batched, is_being_recorded, peek
from dualarray.array.hooks import hooks
from dualarray.array.storage import recordings
from dualarray.core.values import Value, constant, live_value
from dualarray.ir.dtypes import FLOAT64
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Elementwise, astype

_REASON = "the check for an arithmetic error"

#: The operators whose results on Python's integers may not fit in 64 bits, or that may raise.
_ON_INTEGERS: dict[Elementwise, Callable[[Any, Any], Any]] = {
    ew.add: operator.add,
    ew.subtract: operator.sub,
    ew.multiply: operator.mul,
    ew.power: operator.pow,
    ew.left_shift: operator.lshift,
    ew.right_shift: operator.rshift,
    ew.divide: operator.truediv,
    ew.floor_divide: operator.floordiv,
    ew.remainder: operator.mod,
    ew.bitwise_and: operator.and_,
    ew.bitwise_or: operator.or_,
    ew.bitwise_xor: operator.xor,
}
_DIVISIONS = (ew.divide, ew.floor_divide, ew.remainder)
_LIMIT = 1 << 62


def _are_recorded(values: Sequence[Value]) -> bool:
    return any(map(is_being_recorded, values)) and not any(live_value(value).height for value in values)


def may_raise(op: Elementwise, values: Sequence[Value]) -> bool:
    """Whether an operator of Python's numbers has to be checked for its exceptions."""
    if hooks.handles_float_errors():
        return True
    if not recordings or not _are_recorded(values):
        return False
    return op not in _DIVISIONS or is_being_recorded(values[1]) or not peek(values[1], _REASON)


def _is_exact(op: Elementwise, x: Any, y: Any) -> bool:
    """Whether 64 bits give Python's result. One operand is an array of int64, and the other that or an int."""
    if any(type(each) is int and abs(each) >= _LIMIT for each in (x, y)):
        return False
    if op in (ew.add, ew.subtract) and any(type(each) is int and abs(each) < 1 << 31 for each in (x, y)):
        return (
            True  # no number of such steps that a recording could hold leads from below the limit to 2 ** 63
        )
    if op in (*_DIVISIONS, ew.right_shift):
        return bool(y >= 0 if op is ew.right_shift else y != 0)
    if op in (ew.bitwise_and, ew.bitwise_or, ew.bitwise_xor):
        return True
    device = (y if type(x) is int else x).device
    a, b = (constant(n, FLOAT64, device) if type(n) is int else astype(n._read(), FLOAT64) for n in (x, y))
    with np.errstate(all="ignore"):
        # The root makes NaN of a negative shift.
        rough = ew.add(ew.multiply(a, ew.exp2(b)), ew.sqrt(b)) if op is ew.left_shift else op(a, b)
        return bool(peek(ew.less(ew.absolute(rough), float(_LIMIT)), _REASON))


def exact_result(op: Elementwise, x: Any, y: Any) -> Any:
    """Python's own result for two weak numbers that `jit` records, where NumPy's would differ. Otherwise None."""
    arrays = [each for each in (x, y) if isinstance(each, ArrayBase)]
    if op not in _ON_INTEGERS or not _are_recorded([each._read() for each in arrays]):
        return None
    kinds = {each.dtype.kind if isinstance(each, ArrayBase) else np.dtype(type(each)).kind for each in (x, y)}
    x, y = (int(each) if type(each) is bool else each for each in (x, y))
    if (op not in _DIVISIONS or y != 0) if kinds - {"b", "i"} else _is_exact(op, x, y):
        return None
    numbers = [peek(each._read(), _REASON).item() if isinstance(each, ArrayBase) else each for each in (x, y)]
    return _ON_INTEGERS[op](*numbers)


def raise_as_python(function: Callable[..., Any], operands: Any, result: Value) -> None:
    """Raise what `function` would for these numbers. While results are finite, `jit` guards only that."""
    if result.shape or is_batched(result) or not peek(ew.logical_not(ew.isfinite(result)), _REASON):
        return
    function(*[peek(x._read(), _REASON).item() if isinstance(x, ArrayBase) else x for x in operands])


def as_python(function: Callable[..., Any], op: Elementwise, values: tuple[Value, ...]) -> Value:
    """`op`, with the exceptions of `function` in place of NumPy's warnings."""
    with np.errstate(all="ignore"):
        result = op.bind(values)
    raise_as_python(function, map(ArrayBase._of, values), result)
    return result
