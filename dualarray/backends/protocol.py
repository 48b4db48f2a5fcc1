"""What the rest of the library asks of a device."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.routine import Routine
from dualarray.ir.tiled_launch import AnyLaunch

#: A NumPy array or scalar on the CPU; a CuPy array on a GPU.
Buffer: TypeAlias = Any

#: Runs a prepared launch: (operand buffers, NumPy scalars, CPU threads allowed) -> new result buffers.
Runner: TypeAlias = Callable[[Sequence[Buffer], Sequence[Any], int], list[Buffer]]

#: Runs a routine: input buffers -> new output buffers, or None if it misses.
Replayer: TypeAlias = Callable[[Sequence[Buffer]], list[Buffer] | None]


class DeviceError(RuntimeError):
    """A device is absent or unusable, or the operands of an operation are on different devices."""

    __module__ = "dualarray"


class TileLimits(NamedTuple):
    """Bounds on the tiles of a `TiledLaunch`. See Note [Tiling]."""

    cached_bytes: int  #: how much memory a tile should come back to
    max_cached_bytes: int
    wanted_tiles: int
    min_tiles: int  #: more than the length of an unrolled axis, so that the tiled one is never unrolled
    min_points: int  #: of a tile of the largest box
    min_lanes: int
    min_piece_bytes: int  #: of a contiguous piece of a large array
    partial_share: int  #: the tiles' partial results may add one part in this many to the memory traffic
    max_phases: float = math.inf


class Target(NamedTuple):
    """What the planner knows of a device. Costs are in additions of two registers, and only ratios matter."""

    is_host: bool  #: scalars are passed by value, and small operations are left to NumPy
    tiles: TileLimits
    register_bytes: int = 32
    short_row: int = 8  #: a row of up to this many registers needs no loop, and keeps its totals in registers
    band_rows: int = 64
    access_costs: tuple[float, ...] = 1.5, 4, 3  #: contiguous, interleaved, and for each lane of any other
    loop_costs: tuple[float, float, float] = 100, 4, 30  #: of an item, a short row and a long row
    reduction_costs: tuple[float, float] = 16, 16  #: across the lanes, and through a partial result


class Backend(Protocol):
    target: Target
    #: NumPy or CuPy, for the operations that are not generated kernels.
    library: Any

    def current(self) -> AbstractContextManager[Any]:
        """Make this the device that `library` allocates and computes on."""

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        """A new C-contiguous buffer."""

    def is_lease(self, base: object) -> bool:
        """Whether a buffer with this ``base`` came from `empty`, and so is the only way to its memory."""

    def from_host(self, array: np.ndarray[Any, Any]) -> Buffer:
        """A C-contiguous copy of an ndarray on this device."""

    def to_host(self, buffer: Buffer) -> np.ndarray[Any, Any]:
        """The buffer's contents as an ndarray, which on the CPU is the buffer itself."""

    def freeze(self, indices: Buffer) -> Buffer:
        """The indices in a buffer that nothing will write to, so that `scatter` may remember their order."""

    def scatter(self, target: Buffer, indices: tuple[Buffer, ...], values: Buffer, add: bool) -> None:
        """Do ``target[indices] = values`` with the last of repeated indices winning, or add them all.

        The int64 indices are in range and of one shape; `values` has the shape of ``target[indices]``.
        """

    def prepare(self, launch: AnyLaunch) -> Runner:
        """Compile the launch's kernel, unless a cache has it, and lay out its arguments."""

    def load(self, routine: Routine, threads: int) -> Replayer:
        """Compile the routine's kernels and give its blocks their memory."""
