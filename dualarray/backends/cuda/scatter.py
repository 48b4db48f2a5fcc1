"""Writes and adds at integer-array indices, with the same result on every run.

Atomic additions would round differently each time, flush subnormals, and leave out most dtypes. So the
indices are sorted, and each element of the target has one writer.
"""

import math

from dualarray.backends.cuda import task_kernels
from dualarray.backends.cuda.c_expressions import header, literal, monoid, monoid_name
from dualarray.backends.cuda.kernel_source import Program
from dualarray.backends.cuda.parameter_struct import SOURCE, TARGET, Field
from dualarray.backends.cuda.toolchain import Toolchain
from dualarray.backends.protocol import Buffer
from dualarray.ir.dtypes import BOOL, FLOAT16, FLOAT32, INT64, DType, real_dtype, unsigned_dtype

_MIN_CHUNK = 256


def program(key: tuple[DType, bool, int]) -> Program:
    """The kernel for a dtype, for adding or writing, and for a number of axes that are not indexed."""
    dtype, add, rank = key
    fields: list[Field] = [("target", TARGET), ("sums", TARGET)]
    fields += [(name, SOURCE) for name in ("places", "order", "values")]
    fields += [(name, INT64) for name in ("count", "columns", "chunk")]
    block, offsets = task_kernels.arguments("Scatter", [*fields, ("prepares", BOOL)], rank, ("column",))
    settings = (
        f"typedef {monoid_name('add', dtype)} Add;\ntypedef Add::T T;\n"
        f"constexpr bool ADDS = {literal(add, BOOL)};\n"
    )
    definitions = [
        monoid("add", dtype),
        settings,
        task_kernels.LOOP,
        block.declaration(),
        offsets,
        header("scatter"),
    ]
    return Program("scatter", block, definitions)


def scatter(
    toolchain: Toolchain, target: Buffer, indices: tuple[Buffer, ...], values: Buffer, add: bool
) -> None:
    """See `Backend.scatter`. All memory is allocated before the target is touched."""
    cupy = toolchain.cupy
    if not values.size:
        return
    if add and target.dtype == FLOAT16:  # kernels have no arithmetic on halves
        wider = target.astype(FLOAT32)
        scatter(toolchain, wider, indices, values.astype(FLOAT32), add)
        target[...] = wider
        return

    part = real_dtype(target.dtype)
    axes = list(zip(target.shape, target.strides))[len(indices) :]
    axes = [axis for axis in (*axes, (target.itemsize // part.itemsize, part.itemsize)) if axis[0] > 1]
    extents, strides = [extent for extent, _ in axes], [stride for _, stride in axes]
    kernel = toolchain.load(program, (part if add else unsigned_dtype(part), add, len(axes)))

    places = indices[0] * target.strides[0]
    for index, stride in zip(indices[1:], target.strides[1:]):
        places += index * stride
    places = places.ravel()
    count, columns = places.size, math.prod(extents)
    order = cupy.argsort(places, kind="stable") if count > 1 else cupy.zeros(1, INT64)
    values = cupy.ascontiguousarray(values)
    # A thread walks one chunk and then the sums of the others, which is shortest with the square root.
    chunk = max(_MIN_CHUNK, math.isqrt(count))
    chunks = -(-count // chunk) if add else 1
    sums = cupy.empty(chunks * columns if chunks > 1 else 0, part)

    addresses = [buffer.data.ptr for buffer in (target, sums, places, order, values)]
    for tasks, prepares in ((sums.size, True), (count * columns, False)):
        task_kernels.run(kernel, tasks, *addresses, count, columns, chunk, prepares, *extents, *strides)
