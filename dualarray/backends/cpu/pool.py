"""Recycles large buffers.

The system allocator hands large blocks back to the operating system, and touching fresh pages costs
more than most kernels do. A block returns here when the last array on it dies.
"""

import math
from collections import deque
from typing import Any

import numpy as np

from dualarray.ir.dtypes import DType, Shape

#: Below this many bytes the system allocator recycles well enough.
MIN_POOLED_BYTES = 1 << 16

#: Idle memory is capped, so that a program that has finished with its arrays gets their memory back.
_MAX_IDLE_BYTES = 1 << 30
_MAX_IDLE_BLOCKS = 1024

_LINE = 64
_PAGE = 4096


class _Block:
    __slots__ = ("address", "memory", "size")

    def __init__(self, size: int, stagger: int) -> None:
        self.size = size
        self.memory = np.empty(size + _PAGE, np.uint8)
        start = self.memory.ctypes.data
        # Streams that start at one offset in their pages would compete for the same cache sets.
        self.address = start + (stagger * 5 * _LINE - start) % _PAGE


class _Pool:
    """The idle blocks. It takes no lock: blocks come back from finalizers, at any moment and in any thread.

    A block changes hands only by one atomic operation on the deque, which is walked only as a copy.
    """

    def __init__(self) -> None:
        self.idle: deque[_Block] = deque()
        self.made = 0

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
            self.idle.clear()
            return _Block(size, self.made)

    def give_back(self, block: _Block) -> None:
        self.idle.append(block)
        excess = self.idle_bytes() - _MAX_IDLE_BYTES
        while excess > 0 or len(self.idle) > _MAX_IDLE_BLOCKS:
            try:
                excess -= self.idle.popleft().size
            except IndexError:
                break

    def idle_bytes(self) -> int:
        return sum([block.size for block in self.idle.copy()])


class _Lease:
    """The base of a pooled array, which all of its views keep alive."""

    __slots__ = ("__array_interface__", "block", "pool")

    def __init__(self, pool: _Pool, block: _Block, shape: Shape, dtype: DType) -> None:
        self.pool = pool
        self.block = block
        self.__array_interface__ = {"shape": shape, "typestr": dtype.str, "data": (block.address, False)}

    def __del__(self) -> None:
        self.pool.give_back(self.block)


_pool = _Pool()


def empty(shape: Shape, dtype: DType) -> np.ndarray[Any, Any]:
    """A new C-contiguous array. From `MIN_POOLED_BYTES` bytes up it starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    if size < MIN_POOLED_BYTES:
        return np.empty(shape, dtype)
    # Sixteen sizes to each doubling, so that slowly changing lengths reuse blocks.
    unit = 1 << (size.bit_length() - 5)
    return np.asarray(_Lease(_pool, _pool.take(-(-size // unit) * unit), shape, dtype))


def is_lease(base: object) -> bool:
    """Whether an ndarray with this ``base`` is the only way to its memory."""
    return type(base) is _Lease


def release() -> None:
    """Hand all idle blocks back to the system."""
    _pool.idle.clear()
