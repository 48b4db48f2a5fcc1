"""``y += x``, where `y` is a plain ndarray and `x` has a derivative.

The statement rebinds `y` to what the ufunc returns. So if nothing else leads to that ndarray, a DualArray can
take its place and no one can tell.
"""

import dis
import functools
import sys
from types import FrameType
from typing import Any

import numpy as np

from dualarray.ir.dtypes import is_supported

#: The bytes of the instructions for augmented assignments.
_AUGMENTED = frozenset(
    bytes((each.opcode, each.arg or 0))
    for each in dis.get_instructions(compile("a += b; a -= b; a *= b; a /= b; a **= b; a %= b", "", "exec"))
    if each.opname == "BINARY_OP"
)


def references(inputs: tuple[Any, ...]) -> int:
    """To the first operand. Call it straight from ``__array_ufunc__``, as `_Probe` does."""
    return sys.getrefcount(inputs[0])


class _Probe:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> int:
        return references(inputs)


@functools.cache
def _fewest_references() -> int:
    """How many the interpreter and NumPy hold depends on their versions."""
    target: Any = np.zeros(1)
    target += _Probe()
    return int(target)


def can_be_replaced(target: Any, count: int, frame: FrameType | None) -> bool:
    """Whether `frame` is running an augmented assignment to the only name of this ndarray and its memory."""
    if type(target) is not np.ndarray or frame is None or count > _fewest_references():
        return False
    instruction = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return (
        instruction in _AUGMENTED
        and target.flags.writeable
        and is_supported(target.dtype)
        and _is_alone(target)
    )


def _is_alone(target: np.ndarray[Any, Any]) -> bool:
    """Libraries often return a reshaped view of an array that they have just made."""
    if target.flags.owndata or type(target.base) is not np.ndarray:
        return bool(target.flags.owndata)
    sample = np.zeros(1)[:]
    return bool(target.base.flags.owndata) and sys.getrefcount(target.base) == sys.getrefcount(sample.base)
