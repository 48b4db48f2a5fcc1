"""What the rest of the library asks of a device."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

import numpy as np

from dualarray.ir.chain import Chain
from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.kernel import Launch
from dualarray.ir.routine import Routine

#: A NumPy array or scalar on the CPU; a CuPy array on a GPU.
Buffer: TypeAlias = Any

#: Runs a prepared launch: (operand buffers, NumPy scalars, CPU threads allowed) -> new result buffers.
Runner: TypeAlias = Callable[[Sequence[Buffer], Sequence[Any], int], list[Buffer]]

#: Runs a routine: input buffers -> new output buffers, or None if it misses.
Replayer: TypeAlias = Callable[[Sequence[Buffer]], list[Buffer] | None]


class DeviceError(RuntimeError):
    """A device is absent or unusable, or the operands of an operation are on different devices."""

    __module__ = "dualarray"


class Backend(Protocol):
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

    def scatter(self, target: Buffer, indices: tuple[Buffer, ...], values: Buffer, add: bool) -> None:
        """Do ``target[indices] = values`` with the last of repeated indices winning, or add them all.

        The int64 indices are in range and of one shape; `values` has the shape of ``target[indices]``.
        """

    def prepare(self, launch: Launch | Chain) -> Runner:
        """Compile the launch's kernel, unless a cache has it, and lay out its arguments. Only the CPU gets chains."""

    def load(self, routine: Routine, threads: int) -> Replayer:
        """Compile the routine's kernels and give its blocks their memory."""
