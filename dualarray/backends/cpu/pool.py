"""Recycles large buffers.

The system allocator hands large blocks back to the operating system, and touching fresh pages costs
more than most kernels do. A block returns here when the last array on it dies.
"""

import ctypes
import functools
import math
import mmap
from collections import deque
from typing import Any

import numpy as np

from dualarray.ir.dtypes import DType, Shape

#: Below this many bytes the system allocator recycles well enough.
MIN_POOLED_BYTES = 1 << 16

#: Idle memory is capped, so that a program that has finished with its arrays gets their memory back.
_MAX_IDLE_BYTES = 1 << 30
_MAX_IDLE_BLOCKS = 1024

#: The address space that the largest library which is loaded on demand takes, which is LLVM.
_LIBRARY_BYTES = 192 << 20

_LINE = 64
_PAGE = 4096


class _Block:
    __slots__ = ("address", "memory", "serial", "size")

    def __init__(self, size: int, serial: int) -> None:
        self.size = size
        self.serial = serial
        self.memory = np.empty(size + _PAGE, np.uint8)
        start = self.memory.ctypes.data
        # Streams that start at one offset in their pages would compete for the same cache sets.
        self.address = start + (serial * 5 * _LINE - start) % _PAGE


class _Pool:
    """The idle blocks. It takes no lock: blocks come back from finalizers, at any moment and in any thread.

    A block changes hands only by one atomic operation on the deque, which is walked only as a copy.
    """

    def __init__(self) -> None:
        self.idle: deque[_Block] = deque()
        self.made = 0
        #: How many blocks had been made when memory last ran short. Those are not kept.
        self.dropped = 0

    def take(self, size: int) -> _Block:
        for block in reversed(self.idle.copy()):
            if block.size == size:
                try:
                    self.idle.remove(block)
                except ValueError:
                    continue
                return block
        self.made += 1
        try:
            return _Block(size, self.made)
        except MemoryError:
            note_shortage()
            return _Block(size, self.made)

    def give_back(self, block: _Block) -> None:
        if block.serial <= self.dropped:
            return
        self.idle.append(block)
        excess = self.idle_bytes() - _MAX_IDLE_BYTES
        while excess > 0 or len(self.idle) > _MAX_IDLE_BLOCKS:
            try:
                excess -= self.idle.popleft().size
            except IndexError:
                break

    def idle_bytes(self) -> int:
        return sum([block.size for block in self.idle.copy()])


_pool = _Pool()


class _Lease:
    """The base of a pooled array, which all of its views keep alive."""

    block: _Block

    def __del__(self, pool: _Pool = _pool) -> None:
        pool.give_back(self.block)


@functools.cache
def _lease_type(size: int) -> Any:
    """A lease that is a writable buffer, without which NumPy would not let an array become writable again."""
    return type("Lease", (_Lease, ctypes.c_char * size), {"__module__": __name__})


def empty(shape: Shape, dtype: DType) -> np.ndarray[Any, Any]:
    """A new C-contiguous array. From `MIN_POOLED_BYTES` bytes up it starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    if size < MIN_POOLED_BYTES:
        return np.empty(shape, dtype)
    # Sixteen sizes to each doubling, so that slowly changing lengths reuse blocks.
    unit = 1 << (size.bit_length() - 5)
    block = _pool.take(-(-size // unit) * unit)
    lease = _lease_type(block.size).from_address(block.address)
    lease.block = block
    return np.ndarray(shape, dtype, lease)


def is_lease(base: object) -> bool:
    """Whether an ndarray with this ``base`` is the only way to its memory."""
    return isinstance(base, _Lease)


def release() -> None:
    """Hand all idle blocks back to the system."""
    _pool.idle.clear()


def note_shortage() -> None:
    """After a MemoryError: hand back the idle blocks now, and those in use when their arrays die."""
    _pool.dropped = _pool.made
    release()


def require_room(size: int, purpose: str) -> None:
    """Raise MemoryError unless the process can have that many more bytes, for code that would abort instead."""
    for _ in range(2):
        try:
            return mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
        except OSError:
            note_shortage()
    raise MemoryError(
        f"{purpose} needs up to {size >> 20} MB, which the process cannot have; free some memory, raise its "
        "limit, or run under config(fusion='off')"
    )


def blame_memory(error: BaseException) -> None:
    """Raise MemoryError in place of a failure to load a library, if the process has no room for one."""
    if isinstance(error, (ImportError, OSError)):
        require_room(_LIBRARY_BYTES, "loading a library")
