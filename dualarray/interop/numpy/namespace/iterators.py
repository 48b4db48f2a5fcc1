"""The objects that walk over arrays an element at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualarray.api import creation, manipulation
from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import holds_arrays
from dualarray.interop.marshalling import holds_active
from dualarray.interop.registry import replaces


@replaces("ndenumerate")
def ndenumerate(arr: Any) -> Iterator[tuple[tuple[int, ...], Any]]:
    if not isinstance(arr, DualArray) and not holds_arrays(arr):
        return np.ndenumerate(arr)
    array = as_array("ndenumerate", arr)
    return zip(np.ndindex(array.shape), array.flat)


class _Broadcast:
    """What ``numpy.broadcast`` tells of its arguments."""

    def __init__(self, arrays: tuple[DualArray, ...]) -> None:
        self.iters = tuple(x.flat for x in arrays)
        self.shape, self.size, self.numiter = arrays[0].shape, arrays[0].size, len(arrays)
        self.ndim = self.nd = len(self.shape)

    @property
    def index(self) -> int:
        return self.iters[0].index

    def reset(self) -> None:
        for each in self.iters:
            each.index = 0

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return zip(*self.iters)


@replaces("broadcast")
def broadcast(*arrays: Any) -> Any:
    return (
        _Broadcast(manipulation.broadcast_arrays(*arrays)) if holds_arrays(arrays) else np.broadcast(*arrays)
    )


class _Walk:
    """``nditer`` over DualArrays, an element at a time. Each is a view without axes, which can be written to."""

    def __init__(self, arrays: list[DualArray], fortran: bool, fortran_index: bool) -> None:
        self.operands = tuple(arrays)
        self._views = manipulation.broadcast_arrays(*arrays)
        self.shape, self.itersize, self.nop = self._views[0].shape, self._views[0].size, len(arrays)
        self._order: Any = "F" if fortran else "C"
        self._index_order: Any = "F" if fortran_index else "C"
        self.reset()

    def reset(self) -> None:
        self.iterindex, self._started = 0, False

    @property
    def finished(self) -> bool:
        return self.iterindex >= self.itersize

    @property
    def multi_index(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.iterindex, self.shape, self._order)))

    @property
    def index(self) -> int:
        return int(np.ravel_multi_index(self.multi_index, self.shape, order=self._index_order))

    @property
    def value(self) -> Any:
        return self[0] if self.nop == 1 else tuple(map(self.__getitem__, range(self.nop)))

    def iternext(self) -> bool:
        self.iterindex += 1
        return not self.finished

    def __getitem__(self, operand: int) -> DualArray:
        return self._views[operand][(*self.multi_index, ...)]

    def __setitem__(self, operand: int, value: Any) -> None:
        self[operand][...] = value

    def __iter__(self) -> "_Walk":
        return self

    def __next__(self) -> Any:
        self.iterindex, self._started = self.iterindex + self._started, True
        if self.finished:
            raise StopIteration
        return self.value

    def close(self) -> None:
        """Writes are not buffered, so there is nothing to finish."""

    def __enter__(self) -> "_Walk":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_WALKING_FLAGS = {"c_index", "f_index", "multi_index", "refs_ok", "zerosize_ok"}


@replaces("nditer")
def nditer(
    op: Any,
    flags: Any = None,
    op_flags: Any = None,
    op_dtypes: Any = None,
    order: Any = "K",
    *args: Any,
    **options: Any,
) -> Any:
    operands = list(op) if isinstance(op, (list, tuple)) else [op]
    simple = not (args or options or op_dtypes) and _WALKING_FLAGS.issuperset(flags or ())
    if not simple or any(x is None for x in operands) or not holds_arrays(operands):
        if holds_active(operands):
            raise TypeError(
                f"nditer: with derivatives it takes only the flags {sorted(_WALKING_FLAGS)}, op_flags and order, and "
                "allocates no operand; loop over np.ndindex(shape) instead"
            )
        return np.nditer(op, flags, op_flags, op_dtypes, order, *args, **options)
    arrays = [
        creation.asarray(x, copy=False) if isinstance(x, np.ndarray) else as_array("nditer", x)
        for x in operands
    ]
    fortran = order == "F" or (order in ("A", "K") and all(x.flags.f_contiguous for x in arrays))
    return _Walk(arrays, fortran, "f_index" in (flags or ()))
