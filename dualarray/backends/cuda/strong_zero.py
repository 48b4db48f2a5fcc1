"""Repairs a matrix product in which a zero has met an infinity or a NaN, as derivatives require.

A kernel looks for the NaNs, because asking from the host whether there are any would wait for the GPU at
every product of every gradient.
"""

from dualarray.backends.cuda import task_kernels
from dualarray.backends.cuda.c_expressions import c_type, header
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.parameter_struct import SOURCE, TARGET, Field
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.backends.protocol import Buffer
from dualarray.ir.dtypes import INT64, DType


def program(key: tuple[DType, int]) -> Program:
    """The kernel for a product of some dtype and number of axes."""
    dtype, rank = key
    fields: list[Field] = [("product", TARGET), ("left", SOURCE), ("right", SOURCE)]
    fields += [(name, INT64) for name in ("terms", "left_step", "right_step")]
    block, offsets = task_kernels.arguments("Product", fields, rank, ("left", "right"))
    settings = f"typedef {c_type(dtype)} T;\n"
    return Program(
        "redo_nans", block, [settings, task_kernels.LOOP, block.declaration(), offsets, header("products")]
    )


def _stack_strides(x: Buffer, rank: int) -> list[int]:
    own = [stride if extent > 1 else 0 for extent, stride in zip(x.shape[:-2], x.strides)]
    return [0] * (rank - x.ndim) + own


def redo_nans(toolchain: Toolchain, product: Buffer, a: Buffer, b: Buffer) -> None:
    """Recompute the NaNs of ``product = a @ b``, which is C-contiguous, and float32 or float64."""
    rank = product.ndim
    task_kernels.run(
        toolchain.load(program, (product.dtype, rank)),
        product.size,
        *(product.data.ptr, a.data.ptr, b.data.ptr),
        *(a.shape[-1], a.strides[-1], b.strides[-2]),
        *product.shape,
        *(*_stack_strides(a, rank), a.strides[-2], 0),
        *(*_stack_strides(b, rank), 0, b.strides[-1]),
    )
