"""The CPU behind the back-end protocol."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from dualarray.backends.cpu import pool
from dualarray.backends.protocol import Buffer, Replayer, Runner, Target, TileLimits
from dualarray.ir.dtypes import DType, Shape
from dualarray.ir.routine import Routine
from dualarray.ir.tiled_launch import AnyLaunch
from dualarray.pyinternals.numpy_structs import address

# A tile has a share of the second-level cache, or at most of the third. Short pieces of a large array waste the
# prefetcher, and can fall into the same few cache sets.
TARGET = Target(
    is_host=True,
    tiles=TileLimits(
        1 << 17, 1 << 21, 16, 8, min_points=0, min_lanes=64, min_piece_bytes=1024, partial_share=16
    ),
)

#: Elements for which a compiled scatter is worth its wait. NumPy's is quick only for single elements.
_MIN_COMPILED_SCATTER = 1 << 15


class CpuBackend:
    target = TARGET
    library: Any = np
    is_lease = staticmethod(pool.is_lease)

    def current(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        return pool.empty(shape, dtype)

    def from_host(self, array: np.ndarray[Any, Any]) -> Buffer:
        if array.nbytes < pool.MIN_POOLED_BYTES:
            return array.copy()
        buffer = pool.empty(array.shape, array.dtype)
        buffer[...] = array
        return buffer

    def to_host(self, buffer: Buffer) -> np.ndarray[Any, Any]:
        return np.asarray(buffer)

    def freeze(self, indices: Buffer) -> Buffer:
        return indices

    def scatter(self, target: Buffer, indices: tuple[Buffer, ...], values: Buffer, add: bool) -> None:
        if add and max(target.ndim, values.ndim) > 32:  # where numpy.add.at crashes
            target, indices, values = _with_fewer_axes(target, indices, values)
        if values.size >= _MIN_COMPILED_SCATTER and target.flags.carray:
            from dualarray.backends.cpu import scatter

            if code := scatter.code_of(target.shape, target.dtype, indices[0].size, len(indices), add):
                code.run([target, *(np.asarray(each, order="C") for each in (values, *indices))], (), 1)
                return
        if add:
            np.add.at(target, indices, values)
        else:
            # NumPy writes in the order of the indices' memory, which is C order only if they are contiguous.
            target[tuple(np.asarray(index, order="C") for index in indices)] = np.asarray(values, order="C")

    def prepare(self, launch: AnyLaunch) -> Runner:
        from dualarray.backends.cpu.dispatch import code_of

        code = functools.cache(lambda: code_of(launch))  # compiled on the first call, which `jit` never makes

        def run(operands: Sequence[Buffer], scalars: Sequence[Any], threads: int) -> list[Buffer]:
            results = [pool.empty(shape, dtype) for shape, dtype in launch.results]
            code().run([*results, *operands], scalars, threads)
            return results

        return run

    @staticmethod
    def multiply(out: Buffer, a: Buffer, b: Buffer, finite: bool, threads: int) -> bool:
        """``out = a @ b`` on the kernels' threads. False if NumPy must do it, as when one is not `finite`."""
        from dualarray.backends.cpu import blas, blas_threads

        layouts = [(each.shape, each.strides) for each in (out, a, b)]
        code = blas.code_of(*layouts, out.dtype, finite, threads, address(a) == address(b))
        if code is None or not (a.flags.aligned and b.flags.aligned):
            return False
        return blas_threads.serial_blas.call(code.run, (out, a, b), (), threads)

    def load(self, routine: Routine, threads: int) -> Replayer:
        from dualarray.backends.cpu.replay import Replay

        return Replay(routine, threads)


def _with_fewer_axes(
    target: Buffer, indices: tuple[Buffer, ...], values: Buffer
) -> tuple[Buffer, tuple[Buffer, ...], Buffer]:
    """The same scatter with flat indices, and without the axes of length one after the first."""
    dropped = tuple(axis for axis in range(1, target.ndim) if target.shape[axis] == 1)
    kept = tuple(np.ravel(index) for axis, index in enumerate(indices) if axis not in dropped)
    target = target.squeeze(dropped)
    return target, kept, values.reshape(-1, *target.shape[len(kept) :])


def source(launch: AnyLaunch) -> str:
    """The LLVM IR that runs `launch` on this processor."""
    from dualarray.backends.cpu import dispatch, kernel_printer

    nests = dispatch.loop_nests(launch, with_totals=False)
    return "\n".join(kernel_printer.LoopNest(variant).source() for _, variant in nests)
