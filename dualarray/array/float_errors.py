"""The exceptions of Python's floats, for programs that handle them. Others get NumPy's infinities and NaNs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.array.base import ArrayBase
from dualarray.array.conversions import is_batched, peek
from dualarray.core.values import Value
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Elementwise

_REASON = "the check for an arithmetic error"


def raise_as_python(function: Callable[..., Any], operands: Any, result: Value) -> None:
    """Raise what `function` would for these numbers. While results are finite, `jit` guards only that."""
    if result.shape or is_batched(result) or peek(ew.isfinite(result), _REASON):
        return
    function(*[peek(x._read(), _REASON).item() if isinstance(x, ArrayBase) else x for x in operands])


def as_python(function: Callable[..., Any], op: Elementwise, values: tuple[Value, ...]) -> Value:
    """`op`, with the exceptions of `function` in place of NumPy's warnings."""
    with np.errstate(all="ignore"):
        result = op.bind(values)
    raise_as_python(function, map(ArrayBase._of, values), result)
    return result
