"""ndarrays that were made before a transform, and into which the function writes derivatives.

Note [Work arrays]. An ndarray cannot hold a derivative. At the first such write its contents move into a
storage, which every view of that memory then stands for, and when the outermost adopted call returns, the
values move back. Meanwhile the memory holds a NaN of our own. Code that reaches it in a way that we cannot
see therefore reads no stale numbers, and what it writes is found and refused.
"""

import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from dualarray.array.conversions import is_batched
from dualarray.array.dualarray import DualArray, wrap_array
from dualarray.array.foreign import copy_in, owner_of, redirected, work_arrays
from dualarray.autodiff.levels import innermost
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Traced, Value, host_array, is_active, primal_data
from dualarray.core.views import FIXED, View, along
from dualarray.ir.dtypes import CANONICAL, Shape

_Array = np.ndarray[Any, Any]

#: A quiet NaN whose payload arithmetic and casts pass on, but do not make.
_POISON = np.uint16(0x7E5A).view(np.float16)


def _poisoned(array: _Array) -> _Array:
    """A mask of the array's real numbers, or parts of complex ones, that are `_POISON` of either sign."""
    parts = np.abs(np.ravel(array).view(array.real.dtype))
    bits = f"u{parts.itemsize}"
    return np.equal(parts.view(bits), _POISON.astype(parts.dtype).view(bits))


def _numbers(value: Value) -> _Array:
    """The value on the host, without a guard: what happens to an ndarray belongs to the call that `jit` records."""
    data = primal_data(value)
    return host_array(data.actual if type(data) is Traced else data, "a work array")


class Watched(np.ndarray[Any, Any]):
    """An ndarray whose methods follow its contents into a storage. Only these can become work arrays."""

    def _note_moved(self) -> None:
        """Called when a write to this array has moved its contents."""


class _WorkArray:
    def __init__(self, owner: _Array, value: Value) -> None:
        self.thread, self.line = threading.get_ident(), user_line()
        self.owner = owner
        self.memory = owner if owner.flags.c_contiguous else owner.T
        self.before = self.memory.copy()
        self.contents = wrap_array(copy_in(self.before, value.device))
        #: By id, the ndarrays that have been asked for, with their DualArrays.
        self.views: dict[int, tuple[_Array, DualArray]] = {}

    def view_like(self, array: _Array) -> DualArray:
        if self.thread != threading.get_ident():
            raise DerivativeError(
                f"the ndarray used at {user_line()} holds the derivative that another thread wrote into it at "
                f"{self.line}. Give each thread its own array."
            )
        known = self.views.get(id(array))
        if known is None or known[1].shape != array.shape:
            known = array, self._located(array)
            if isinstance(array, Watched):  # others are made for one use
                self.views[id(array)] = known
        return known[1]

    def _located(self, array: _Array) -> DualArray:
        if (view := view_at(self.contents, self.memory, array)) is not None:
            return view
        raise DerivativeError(
            f"the ndarray used at {user_line()} overlaps itself or has another dtype than the array that it views, "
            f"into which a derivative was written at {self.line}. Take that view after the write."
        )

    def close(self) -> bool:
        """Move the values back. False if something else has written to the memory."""
        untouched = bool(_poisoned(self.memory).all())
        self.memory[...] = self.before
        value = self.contents._read()
        if not is_batched(value):  # a batch has no one value
            self.memory[...] = _numbers(value)
        return untouched


def view_at(contents: DualArray, memory: _Array, array: _Array) -> DualArray | None:
    """The view of `contents` that `array` is of the C-contiguous `memory`, if an index map can describe it."""
    start = array.__array_interface__["data"][0] - memory.__array_interface__["data"][0]
    if array.dtype != memory.dtype == np.result_type(array.dtype, 1j):
        start, within = divmod(start, memory.itemsize)
        contents, start = contents.imag if within else contents.real, start * memory.itemsize
    offset, *strides = (count // memory.itemsize for count in (start, *array.strides))
    if array.dtype == contents.dtype and not any(count % memory.itemsize for count in array.strides):
        for first, source in _windows(memory.shape, offset, array.shape, strides):
            if index_map := _index_map(source, offset - first, array.shape, strides):
                if source != contents.shape:
                    contents = contents.reshape(-1)[first : first + math.prod(source)].reshape(source)
                return contents._view(index_map)
    return None


def _windows(whole: Shape, offset: int, shape: Shape, strides: list[int]) -> Iterator[tuple[int, Shape]]:
    """Starts and shapes of runs of the memory, of which a strided view may be a slice."""
    size = math.prod(whole)
    yield 0, whole
    yield 0, (size,)
    moving = sorted(((abs(step), n) for step, n in zip(strides, shape) if n > 1 and step), reverse=True)
    if moving:
        units = [step for step, _ in moving]
        source = (moving[0][1], *(outer // inner for outer, inner in zip(units, [*units[1:], 1])))
        lowest = offset + sum(min(step, 0) * (n - 1) for step, n in zip(strides, shape))
        if (first := min(lowest, size - math.prod(source))) >= 0:
            yield first, source


def _index_map(source: Shape, offset: int, shape: Shape, strides: list[int]) -> View | None:
    """The index map with this offset and these strides, if `source` has one."""
    if not 0 <= offset < math.prod(source):
        return None
    units = [math.prod(source[axis + 1 :]) for axis in range(len(source))]
    axes = [(offset // unit % n, 0, FIXED) for unit, n in zip(units, source)]
    for axis, (stride, extent) in enumerate(zip(strides, shape)):
        if extent == 1 or (extent and not stride):
            continue
        own = next((i for i, unit in enumerate(units) if source[i] > 1 and not stride % unit), None)
        if own is None or axes[own][2] != FIXED:
            return None
        start, step = axes[own][0], stride // units[own]
        if not 0 <= start + step * (extent - 1) < source[own]:
            return None
        axes[own] = along(axis, extent, start, step)
    return View(shape, tuple(axes))


def able_to_hold(target: Any, value: Value) -> Any:
    """What to write `value` into. That is `target` itself if it need not or cannot be a work array."""
    if not isinstance(target, Watched):
        return target
    owner = owner_of(target)
    if id(owner) not in work_arrays and is_active(value) and innermost() and _can_move(target, owner):
        work_array = work_arrays[id(owner)] = _WorkArray(owner, value)
        work_array.memory.reshape(-1).view(owner.real.dtype)[...] = _POISON
        target._note_moved()
    return redirected(target)


def _can_move(target: _Array, owner: _Array) -> bool:
    """Memory that NumPy does not own, as that of a mapped file, may have readers outside this process."""
    flags = owner.flags
    is_float = owner.dtype in CANONICAL and owner.dtype.kind in "fc"
    return is_float and flags.owndata and flags.forc and flags.writeable and target.flags.writeable


def as_result(leaf: Any) -> Any:
    """A function's result, `redirected`. It must not have come from the memory of a work array."""
    leaf = redirected(leaf)
    if isinstance(leaf, (np.ndarray, np.inexact, float)) or (
        isinstance(leaf, DualArray) and not is_batched(leaf._read())
    ):
        numbers = _numbers(leaf._read()) if isinstance(leaf, DualArray) else np.asarray(leaf)
        if numbers.dtype in CANONICAL and numbers.dtype.kind in "fc" and _poisoned(numbers).any():
            lines = ", ".join(sorted({work_array.line for work_array in work_arrays.values()}))
            raise DerivativeError(
                f"an ndarray into which a derivative was written at {lines} was then read by compiled code, or "
                "through a name that was not adopted. Make the array inside the function, or copy it there."
            )
    return leaf


def close_all() -> None:
    """Move the values of this thread's work arrays back into their memory."""
    overwritten = None
    for key, work_array in list(work_arrays.items()):
        if work_array.thread == threading.get_ident():
            try:
                overwritten = overwritten if work_array.close() else work_array
            finally:
                del work_arrays[key]
    if overwritten:
        raise DerivativeError(
            f"an ndarray into which a derivative was written at {overwritten.line} was then changed by compiled "
            "code, or through a name that was not adopted. Make the array inside the function, or copy it there."
        )
