"""Functions of an array's shape, dtype and place in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import data_types
from dualarray.api.arguments import as_array, as_axes
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import holds_arrays
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.numpy.functions.signatures import implements

implements("astype")(data_types.astype)
implements("result_type")(data_types.result_type)
implements("shape")(lambda a: as_array("shape", a).shape)
implements("ndim")(lambda a: as_array("ndim", a).ndim)
implements("real")(lambda val: as_array("real", val).real)
implements("imag")(lambda val: as_array("imag", val).imag)
implements("iscomplexobj")(lambda x: as_array("iscomplexobj", x).dtype.kind == "c")
implements("isrealobj")(lambda x: as_array("isrealobj", x).dtype.kind != "c")
implements("can_cast")(lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting))


@implements("size")
def _size(a: DualArray, axis: Any = None) -> int:
    return int(np.prod([a.shape[each] for each in as_axes("size", axis, a.ndim)]))


def _outline(x: Any) -> Any:
    """An ndarray with the shape and dtype of one of ours, which takes no memory."""
    if type(x) is tuple or (type(x) is list and any(np.ndim(each) for each in x)):
        return type(x)(map(_outline, x))
    if not isinstance(x, DualArray) and not holds_arrays(x):
        return x
    array = as_array("numpy", x)
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def on_outlines(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that needs only shapes and dtypes. Those of a sequence of arrays count one by one."""

    def call(*args: Any, **kwargs: Any) -> Any:
        options = {key: _outline(value) for key, value in kwargs.items()}
        return through_numpy(function.__name__, function, tuple(map(_outline, args)), options)

    return call


for _name in ("common_type", "diag_indices_from", "einsum_path", "tril_indices_from", "triu_indices_from"):
    implements(_name)(on_outlines(getattr(np, _name)))


def _overlap(test: Callable[..., bool]) -> Callable[..., Any]:
    def call(a: Any, b: Any, /, max_work: Any = None) -> Any:
        arrays = [x for x in (a, b) if isinstance(x, DualArray)]
        if len(arrays) == 2 and a._storage is b._storage:
            board = np.empty(a._storage.value.shape, np.bool_)  # never touched
            return test(a._whole().of_buffer(np, board), b._whole().of_buffer(np, board))
        # Other arrays can reach a storage's memory only while it is shared.
        return (
            NotImplemented
            if all(x._storage.sharer and x._storage.sharer() is not None for x in arrays)
            else False
        )

    return call


implements("shares_memory")(_overlap(np.shares_memory))
implements("may_share_memory")(_overlap(np.may_share_memory))
