"""Decides where each block of a routine lies on a GPU, as an offset from one of a few base addresses.

Small blocks lie in an *arena* that is kept from call to call, so that CUDA graphs can name them; inputs and
outputs among them are copied there and back. Larger blocks are the caller's own, new outputs, or parts of a
*workspace* from CuPy's pool.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from dualarray.backends.protocol import Buffer
from dualarray.ir.routine import COPIED_BELOW, Block, BufferView, Routine, lay_out

#: The first bases. The inputs and outputs that are not copied follow them.
ABSOLUTE, ARENA, WORKSPACE = range(3)

#: A GPU copies this many bytes in about the time of one launch.
_KEPT_BELOW = 1 << 22
#: The fewest actions for which inputs up to that size are copied.
_MANY_ACTIONS = 16


class MemoryPlan:
    """The place of each block of a routine. `own` has the base of each input and output that is not copied."""

    def __init__(self, routine: Routine) -> None:
        limit = _KEPT_BELOW if len(routine.actions) >= _MANY_ACTIONS else COPIED_BELOW
        ends = [*routine.inputs, *routine.outputs]
        own = dict.fromkeys(
            p.block for p in ends if p.block.size >= (limit if p.is_dense() else COPIED_BELOW)
        )
        self.own = {block: base for base, block in enumerate(own, WORKSPACE + 1)}
        places = itertools.chain(ends, *(action.places for action in routine.actions))
        blocks = list(dict.fromkeys(place.block for place in places))
        temporaries = [block for block in blocks if block.buffer is None and block not in own]
        kept, self.arena_size = lay_out(block for block in temporaries if block.size < limit)
        passing, self.workspace_size = lay_out(block for block in temporaries if block.size >= limit)
        self._locations = {block: (base, 0) for block, base in self.own.items()}
        self._locations |= {
            each: (ABSOLUTE, each.buffer.data.ptr) for each in blocks if each.buffer is not None
        }
        self._locations |= {block: (ARENA, offset) for block, offset in kept.items()}
        self._locations |= {block: (WORKSPACE, offset) for block, offset in passing.items()}

    def reserve(self, size: int) -> Block:
        """A new block of the arena, whose contents last from call to call."""
        block, start = Block(size, -1), -(-self.arena_size // 16) * 16
        self._locations[block], self.arena_size = (ARENA, start), start + size
        return block

    def pointer(self, place: BufferView) -> tuple[int, int]:
        """The base and the offset of a place's first element."""
        base, offset = self._locations[place.block]
        return base, offset + place.offset

    def array(self, cupy: Any, bases: Sequence[Any], place: BufferView) -> Buffer:
        """A place as a CuPy array, given the memory pointer of each base."""
        if 0 in place.shape:
            return cupy.empty(place.shape, place.dtype)
        base, offset = self.pointer(place)
        memory, offset = (
            (place.block.buffer.data, place.offset) if base == ABSOLUTE else (bases[base], offset)
        )
        # CuPy is given strides that go forwards, and reverses the axes itself.
        offset += sum(min(0, stride) * (n - 1) for n, stride in zip(place.shape, place.strides))
        strides = None if place.is_dense() else tuple(map(abs, place.strides))
        array = cupy.ndarray(place.shape, place.dtype, memory + offset, strides)
        if min(place.strides, default=0) >= 0:
            return array
        return array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in place.strides)]
