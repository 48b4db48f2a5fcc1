"""A GPU behind the back-end protocol."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from dualarray.backends.cuda import discovery
from dualarray.backends.protocol import Backend, Buffer, DeviceError, Replayer, Runner, Target, TileLimits
from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.routine import Routine
from dualarray.ir.tiled_launch import AnyLaunch

# Choosing the default device imports this module on every machine, so the rest of the package is imported
# only once there is a GPU, or a call for source.

# A tile is the work of one block. It should fit in shared memory, or else stay in the second-level cache, and a
# GPU needs some hundreds of blocks. The phases' arguments must fit in the 32 KiB that a kernel can take.
TARGET = Target(
    is_host=False,
    tiles=TileLimits(
        1 << 15,
        1 << 20,
        1024,
        64,
        min_points=2048,
        min_lanes=32,
        min_piece_bytes=128,
        partial_share=4,
        max_phases=32,
    ),
)


class CudaBackend:
    """One GPU. Work goes to CuPy's current stream, and memory comes from its current allocator."""

    target = TARGET

    def __init__(self, cupy: Any, index: int) -> None:
        from dualarray.backends.cuda.library import Library
        from dualarray.backends.cuda.scatter import Scatterer
        from dualarray.backends.cuda.toolchain import Toolchain

        self._cupy, self._index = cupy, index
        self._toolchain = Toolchain(cupy, index)
        self._scatter = Scatterer(self._toolchain)
        self.library: Any = Library(self._toolchain)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        try:
            with self._cupy.cuda.Device(self._index):
                yield
        except self._cupy.cuda.memory.OutOfMemoryError as error:
            raise MemoryError(
                f"cuda:{self._index} is out of memory: {error} Existing arrays are intact. Delete those that "
                "are no longer needed, work in smaller pieces, or move some with .to_device('cpu')."
            ) from None

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        with self.current():
            return self._cupy.empty(shape, dtype)

    def is_lease(self, base: object) -> bool:
        return False

    def from_host(self, array: np.ndarray[Any, Any]) -> Buffer:
        with self.current():
            if not array.shape:  # CuPy would fill, not copy, and fills with +0 for -0
                return self._cupy.array(array.flatten()).reshape(())
            # Memory that NumPy did not allocate may be pinned, and then the GPU would read it later.
            return self._cupy.array(array, order="C", blocking=not array.flags.owndata)

    def to_host(self, buffer: Buffer) -> np.ndarray[Any, Any]:
        with self.current():
            return buffer.get()

    def freeze(self, indices: Buffer) -> Buffer:
        with self.current():
            return self._scatter.freeze(indices)

    def scatter(self, target: Buffer, indices: tuple[Buffer, ...], values: Buffer, add: bool) -> None:
        with self.current():
            self._scatter(target, indices, values, add)

    def prepare(self, launch: AnyLaunch) -> Runner:
        from dualarray.backends.cuda.launch import PreparedLaunch

        with self.current():
            return PreparedLaunch(self._toolchain, launch)

    def load(self, routine: Routine, threads: int) -> Replayer:
        from dualarray.backends.cuda.replay import Replay

        with self.current():
            return Replay(self, self._toolchain, routine)


def open_backend(index: int) -> Backend:
    """The back end of a GPU that runs kernels, or else a DeviceError with the reason and the remedy."""
    try:
        cupy = discovery.find_cupy()
        count = cupy.cuda.runtime.getDeviceCount()
        if index < count:
            return _tried(CudaBackend(cupy, index))
    except Exception as error:  # a partial installation fails with errors of many unrelated types
        reason = (
            str(error) if isinstance(error, DeviceError) else f"{type(error).__name__}: {str(error).strip()}"
        )
        raise DeviceError(
            f"cuda:{index} is not usable: {reason}. A GPU needs NVIDIA's driver and "
            f"`{discovery.install_command()}`; or use device='cpu'."
        ) from error
    names = ", ".join(["cpu", *(f"cuda:{each}" for each in range(count))])
    raise DeviceError(f"cuda:{index} does not exist; the devices are {names}. Check CUDA_VISIBLE_DEVICES.")


def _tried(backend: CudaBackend) -> CudaBackend:
    """The back end, after a trial scatter, which needs NVRTC, CuPy's own kernels and their headers."""
    target, index, value = (backend.from_host(np.array(x, np.int64)) for x in ([1, 2], [1], [3]))
    backend.scatter(target, (index,), value, True)
    if (found := backend.to_host(target).tolist()) != [1, 5]:
        raise DeviceError(f"a trial kernel gave {found} in place of [1, 5]")
    return backend


def source(launch: AnyLaunch) -> str:
    """The CUDA C that runs `launch` on aligned operands. It needs neither a GPU nor CuPy."""
    from dualarray.backends.cuda.dispatch import passes_of
    from dualarray.backends.cuda.kernel_source import text

    return text(*(each.printer(each.key) for each in passes_of(launch).passes))
