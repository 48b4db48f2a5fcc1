"""Turns whatever a user passes into values, with NumPy's promotion."""

import functools
import math
from collections import deque
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from dualarray.array.base import WEAK, ArrayBase
from dualarray.array.foreign import (
    Boxed,
    as_ndarray,
    device_of,
    is_cupy_array,
    redirected,
    require_unmasked,
    snapshot,
    supported_dtype,
    work_arrays,
)
from dualarray.array.hooks import hooks
from dualarray.array.rows import ends_in_rows, runs_of_rows
from dualarray.core.devices import Device
from dualarray.core.settings import default_device
from dualarray.core.values import Value, constant
from dualarray.ir.dtypes import BOOL, FLOAT64, INT64, DType, Shape
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import Elementwise, astype
from dualarray.ops.joining import concatenate, stack
from dualarray.ops.primitive import TABLE
from dualarray.ops.shaping import reshape

NUMBERS = (bool, int, float, complex)
_BARE = frozenset((*NUMBERS, np.float64, np.ndarray))
_PYTHON_TYPES: dict[str, Any] = {"b": BOOL, "i": int, "f": float, "c": complex}
TAKE_FLOATS = {
    op
    for name, op in TABLE.items()
    if any(loop.startswith("d") for loop in getattr(getattr(np, name, 0), "types", ()))
}
COMPARISONS = (ew.equal, ew.not_equal, ew.less, ew.less_equal, ew.greater, ew.greater_equal)


def unboxed(obj: Any) -> Any:
    """The array of a `Boxed`, or of an object whose ``__array__`` is in Python and so may give a DualArray."""
    if isinstance(obj, Boxed):
        return obj._array
    export = getattr(type(obj), "__array__", None)
    is_other = type(export) is FunctionType and not str(export.__module__).startswith("dualarray.")
    if not is_other:
        return obj
    inner = hooks.unwrap(obj)
    return getattr(export, "unconverted", export)(obj) if inner is obj else inner  # type: ignore[misc]


def holds_arrays(obj: object) -> bool:
    """Whether `obj` is a nested sequence or an object array with one of our arrays, or CuPy's, in it."""
    if not isinstance(obj, (list, tuple, deque)):
        if work_arrays and redirected(obj) is not obj:  # see Note [Work arrays]
            return True
        if type(obj) is not np.ndarray or obj.dtype.kind != "O" or not obj.ndim:
            return False
        items = obj.ravel().tolist()  # where they are arrays themselves, it is only their container
        return holds_arrays(items) and not any(getattr(each, "shape", ()) for each in items)
    if obj and isinstance(obj[0], ArrayBase):
        return True
    if set(map(type, obj)).issubset(NUMBERS):
        return False
    return any(
        isinstance(each, (ArrayBase, Boxed)) or is_cupy_array(each) or holds_arrays(each) for each in obj
    )


def device_among(operands: Sequence[object]) -> Device | None:
    """The device of the first operand that has one. ndarrays and numbers adopt it."""
    for operand in operands:
        if isinstance(operand, ArrayBase):
            return operand.device
        if isinstance(operand, Boxed):
            return device_among((operand._array,))
        if is_cupy_array(operand):
            return device_of(operand)
        if holds_arrays(operand):
            return device_among(operand)  # type: ignore[arg-type]
    return None


def to_value(name: str, obj: Any, device: Device | None = None, dtype: DType | None = None) -> Value:
    """`obj` as a value, cast to `dtype` if that is given. Only host data is placed on `device`."""
    if isinstance(obj, ArrayBase):
        value = obj._read()
    elif is_cupy_array(obj):
        supported_dtype(name, obj.dtype)
        value = snapshot(obj, device_of(obj))
    elif work_arrays and (moved := redirected(obj)) is not obj:
        value = moved._read()
    elif holds_arrays(obj):
        value = _stacked(name, obj, device_among(obj), dtype)
    elif type(obj) not in _BARE and (inner := unboxed(obj)) is not obj:
        require_unmasked(name, obj)
        return to_value(name, inner, device, dtype)
    else:
        device = device or default_device()
        if type(obj) in NUMBERS and dtype is not None:
            return constant(obj, dtype, device)
        array = as_ndarray(name, obj, None if isinstance(obj, (np.ndarray, np.generic)) else dtype)
        value = snapshot(array, device) if array.shape else constant(array.item(), array.dtype, device)
    return value if dtype is None else astype(value, dtype)


def _stacked(name: str, items: Sequence[Any], device: Device | None, dtype: DType | None) -> Value:
    """A nested sequence as one value. All its regular levels of nesting make a single stack."""
    if ends_in_rows(items):
        runs = [x if isinstance(x, Value) else to_value(name, x, device) for x in runs_of_rows(items)]
        if len({run.shape[1:] for run in runs}) == 1:
            common = dtype or np.result_type(*(run.dtype for run in runs))
            return concatenate([astype(run, common) for run in runs], 0)
    outer = [len(items)]
    while type(items[0]) in (list, tuple) and all(
        type(item) in (list, tuple) and len(item) == len(items[0]) > 0 for item in items
    ):
        outer.append(len(items[0]))
        items = [each for item in items for each in item]
    # Python's numbers wait until the common dtype is known, which spares each of them an ndarray and a cast.
    pieces, dtypes = [], set()
    shapes: dict[Shape, None] = {}
    for item in items:
        if type(item) is float or (type(item) is int and abs(item) < 2**63):
            shapes[()], own = None, FLOAT64 if type(item) is float else INT64
        else:
            item = to_value(name, item, device, dtype)
            shapes[item.shape], own = None, item.dtype
        pieces.append(item)
        dtypes.add(own)
    if len(shapes) > 1:
        raise ValueError(f"{name}: the items of a sequence must have one shape, received {list(shapes)}")
    if dtype is None:
        dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes)
    values = _converted(pieces, [dtype] * len(pieces), device or default_device())
    return reshape(stack(values), (*outer, *values[0].shape))


def _describe(
    name: str, operands: Sequence[Any], device: Device | None = None
) -> tuple[list[Any], list[Any], Device]:
    """The operands as values or Python numbers; their dtypes, or Python types if weak; their device."""
    items, kinds = [], []
    for operand in operands:
        kind: Any = type(operand)
        if kind is bool:
            kind = BOOL
        elif kind is not float and kind is not int and kind is not complex:
            if isinstance(operand, ArrayBase):
                weak, operand = operand._kind == WEAK, operand._read()
                kind = _PYTHON_TYPES[operand.dtype.kind] if weak else operand.dtype
            else:
                operand = to_value(name, operand, device or device_among(operands))
                kind = operand.dtype
            device = device or operand.device
        items.append(operand)
        kinds.append(kind)
    return items, kinds, device or default_device()


def _converted(items: Sequence[Any], dtypes: Sequence[DType], device: Device) -> list[Value]:
    return [
        (item if item.dtype is dtype else astype(item, dtype))
        if isinstance(item, Value)
        else constant(item, dtype, device)
        for item, dtype in zip(items, dtypes)
    ]


def promoted(name: str, *operands: Any, device: Device | None = None) -> list[Value]:
    """The operands as values of their common dtype. Host data goes to `device`, or that of the others."""
    if len(operands) == 2:
        x, y = operands
        if isinstance(x, ArrayBase) and isinstance(y, ArrayBase) and not x._kind and x.dtype is y.dtype:
            return [x._read(), y._read()]
    items, kinds, device = _describe(name, operands, device)
    dtype = supported_dtype(
        name, np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
    )
    return _converted(items, [dtype] * len(items), device)


@functools.cache
def _loop(name: str, *kinds: Any) -> tuple[DType, ...]:
    """The dtypes that NumPy's ufunc casts these operands to."""
    if all(isinstance(kind, type) for kind in kinds):
        kinds = tuple(map(np.dtype, kinds))
    try:
        dtypes = getattr(np, name).resolve_dtypes((*kinds, None))[:-1]
    except TypeError as error:
        received = " and ".join(
            f"Python {kind.__name__}" if isinstance(kind, type) else str(kind) for kind in kinds
        )
        raise TypeError(f"{name}: not defined for {received}; convert with astype first ({error})") from None
    return tuple(supported_dtype(name, dtype) for dtype in dtypes)


def resolved(
    name: str, ufunc: np.ufunc, operands: Sequence[Any], **options: Any
) -> tuple[list[Value], list[DType]]:
    """The operands as a ufunc would cast them, and the dtypes of its results.

    `options` are ``signature`` and ``casting``.
    """
    items, kinds, device = _describe(name, operands)
    if all(isinstance(kind, type) for kind in kinds) and "signature" not in options:
        kinds = list(map(np.dtype, kinds))
    try:
        found = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), **options)
    except TypeError as error:
        raise TypeError(f"{name}: {error}; convert with astype first") from None
    dtypes = [supported_dtype(name, dtype) for dtype in found]
    return _converted(items, dtypes, device), dtypes[ufunc.nin :]


def call(op: Elementwise, *operands: Any) -> Value:
    """Apply an elementwise primitive as the ufunc of its name would be."""
    x, y = operands[0], operands[-1]
    # The common cases need no promotion: floats of one dtype, perhaps beside a Python number.
    if op in TAKE_FLOATS:
        if isinstance(x, ArrayBase):
            if x._storage.value.dtype.kind == "f":
                if x is y:
                    return op.bind((x._read(),) * len(operands))
                if type(y) is float or type(y) is int:
                    x = x._read()
                    return op.bind((x, constant(y, x.dtype, x.device)))
                if isinstance(y, ArrayBase) and y._storage.value.dtype is x._storage.value.dtype:
                    return op.bind((x._read(), y._read()))
        elif (type(x) is float or type(x) is int) and isinstance(y, ArrayBase) and y.dtype.kind == "f":
            y = y._read()
            return op.bind((constant(x, y.dtype, y.device), y))
    items, kinds, device = _describe(op.name, operands)
    dtypes = _loop(op.name, *kinds)
    try:
        values = _converted(items, dtypes, device)
    except OverflowError:
        if op not in COMPARISONS:
            raise
        # An integer that the array's dtype cannot hold is beyond all of its elements.
        beyond = [item if isinstance(item, Value) else math.inf if item > 0 else -math.inf for item in items]
        values = _converted(beyond, (FLOAT64, FLOAT64), device)
    return op.bind(values)
