"""Results that go into an ``out`` argument."""

from typing import Any

import numpy as np

from dualarray.array.assignment import overwrite
from dualarray.array.conversions import require_constant
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import is_cupy_array
from dualarray.array.operands import to_value
from dualarray.array.work_arrays import able_to_hold
from dualarray.core.values import Value, buffer_of, host_array, primal_data


def require_plain_target(name: str, value: Value) -> None:
    remedy = "Write y = y + x rather than y += x, or make the target with dualarray's zeros or asarray."
    require_constant(f"{name}: writing into a plain array", value, remedy)


def store(
    name: str,
    result: DualArray,
    out: Any,
    broadcasts: bool = False,
    casting: Any = "same_kind",
    mask: Any = True,
) -> Any:
    """Put a result into `out` where `mask` is true, and return `out`. Only an elementwise result `broadcasts`."""
    if not (
        isinstance(out, np.ndarray) or is_cupy_array(out) or (isinstance(out, DualArray) and not out._kind)
    ):
        received = "scalar" if isinstance(out, DualArray) else type(out).__name__
        raise TypeError(
            f"{name}: out must be an array, received a {received}; use the returned value instead"
        )
    value = result._read()
    if not broadcasts and value.shape != out.shape:
        raise ValueError(
            f"{name}: out must have the result's shape, {value.shape}, received shape {out.shape}"
        )
    if isinstance(target := able_to_hold(out, value), DualArray):
        overwrite(name, target, value, casting, None if mask is True else to_value(name, mask, target.device))
        return out
    require_plain_target(name, value)
    read = buffer_of if is_cupy_array(out) else host_array
    options = {} if mask is True else {"where": read(primal_data(to_value(name, mask, value.device)), name)}
    np.copyto(out, read(primal_data(value), f"{name} with out="), casting, **options)
    return out
