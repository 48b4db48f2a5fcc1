"""Matrix products as native instructions: NumPy's own loop, and so its BLAS, on our threads.

The BLAS's threads spin for a long time after each call, on the cores that the next kernel needs. So a large
product is cut into blocks for our threads, and the BLAS is held to one thread meanwhile.

After the usual words, the frame has the loop, its data, the mask and the offset of an element's exponent,
and the loop's nine strides. Then each item has three addresses and the loop's four extents.

An infinity or a NaN in either factor reaches a whole row or column of the product. To learn whether there was
one, it is therefore enough to look at the first row and the first column.
"""

import functools
import itertools
import math
import operator
import sys
from collections.abc import Sequence

from dualarray.backends.cpu import blas_threads, frame, symmetric, thin_products
from dualarray.backends.cpu.instructions import Code
from dualarray.backends.cpu.runtime import runtime
from dualarray.ir.dtypes import DType, Layout, Shape
from dualarray.pyinternals.numpy_structs import loop_of

#: Multiplications that pay for one more thread: some 20 microseconds.
_WORK_PER_THREAD = 400_000
#: Multiplications below which no BLAS starts its threads.
_NEVER_THREADED = 8192
_MAX_ITEMS = 4096


def may_thread(a: Shape, b: Shape) -> bool:
    """Whether the code for these factors must run within `serial_blas`."""
    return a[-2] * a[-1] * b[-1] >= _NEVER_THREADED or math.prod(a) * math.prod(b) >= _WORK_PER_THREAD * a[-1]


def _cut(extents: Sequence[int], parts: int) -> list[list[range]]:
    """Cut (stack, rows, columns) into at least that many blocks: between matrices if it can, else near squares."""
    counts = [1, 1, 1]
    if extents[0] >= 2 * parts or extents[0] % parts == 0:
        counts[0] = min(extents[0], 8 * parts)
    else:
        grids = [(rows, parts // rows) for rows in range(parts, 0, -1) if parts % rows == 0]
        counts[1:] = min(grids, key=lambda grid: extents[1] / grid[0] + extents[2] / grid[1])
    sizes = [-(-extent // count) for extent, count in zip(extents, counts)]
    return [[range(i, min(i + size, n)) for i in range(0, n, size)] for n, size in zip(extents, sizes)]


def _stack_stride(layout: Layout, axis: int) -> int:
    return layout[1][axis] if len(layout[0]) >= -axis and layout[0][axis] > 1 else 0


@functools.lru_cache(maxsize=1024)
def code_of(
    out: Layout, a: Layout, b: Layout, dtype: DType, strong_zero: bool, threads: int, coincide: bool
) -> Code | None:
    """The instructions of a product on the buffers (out, a, b), or None if NumPy must do it.

    With `strong_zero`, they stop if a factor is not finite. The factors `coincide` if they start at one address.
    """
    *stack, rows, columns = out[0]
    inner, loop = a[0][-1], loop_of("matmul", dtype.char) if dtype.char in "fdFD" else None
    # For each axis of the stack: its length, and the strides of a, b and out.
    axes = [
        (extent, *(_stack_stride(each, axis) for each in (a, b, out)))
        for axis, extent in enumerate(stack, -len(out[0]))
        if extent > 1
    ]
    if rows == 1 and axes and not axes[-1][2]:  # a stack of rows is a matrix
        rows, a_step, _, out_step = axes.pop()
        a, out = (
            (shape, (*steps[:-2], step, steps[-1])) for (shape, steps), step in ((a, a_step), (out, out_step))
        )
    while axes and rows > 1 and axes[-1][1:] == (rows * a[1][-2], 0, rows * out[1][-2]):
        rows *= axes.pop()[0]  # one tall product beats many short
    *others, (matrices, *between) = sorted(axes) or [(1, 0, 0, 0)]
    repeats = math.prod(axis[0] for axis in others)
    if loop is None or not inner or repeats > _MAX_ITEMS:
        return None

    part = dtype.itemsize // (2 if dtype.kind == "c" else 1)
    mask = strong_zero and (0x7F800000 if part == 4 else 0x7FF00000)
    exponent = part - 4 if sys.byteorder == "little" else 0
    of_out, of_a, of_b = [thin_products.Matrix(number, *x[1][-2:]) for number, x in enumerate((out, a, b))]
    if not axes and (thin := thin_products.code_of((rows, inner, columns), of_out, of_a, of_b, dtype)):
        for count, step in zip((rows, columns), out[1][-2:]) if strong_zero else ():
            thin.links.append((thin.add(runtime().check_exponents, (exponent, count, step, mask)), 0))
        return thin

    work = repeats * matrices * rows * inner * columns
    useful = min(threads, work // _WORK_PER_THREAD)
    useful = useful if useful > 1 and blas_threads.libraries() else 1
    words = [0] * frame.EXTENTS
    words += [*loop, mask, exponent]
    words += [*between, *a[1][-2:], *b[1][-2:], *out[1][-2:]]
    moves = ((between[0], a[1][-2], 0), (between[1], 0, b[1][-1]), (between[2], *out[1][-2:]))
    is_symmetric = (
        coincide and useful > 1 and not axes and rows == columns > 1 and a[1][-2:] == b[1][-2:][::-1]
    )
    halves, links = symmetric.upper_blocks(rows, useful) if is_symmetric else [], []
    blocks: Sequence[Sequence[range]] = [(range(1), *half) for half in halves] or list(
        itertools.product(*_cut((matrices, rows, columns), -(-useful // repeats)))
    )
    for index in itertools.product(*(range(axis[0]) for axis in others)):
        for spans in blocks:
            for number, (buffer, strides) in enumerate(zip((1, 2, 0), moves), 1):
                links.append((len(words), buffer))
                offset = sum(i * axis[number] for i, axis in zip(index, others))
                words.append(offset + sum(map(operator.mul, strides, (span.start for span in spans))))
            words += [len(spans[0]), len(spans[1]), inner, len(spans[2])]
    words[frame.ITEMS] = len(links) // 3
    code = Code()
    start = code.launch(runtime().attempt, runtime().products, useful, words, work)
    code.links = [(start + word, buffer) for word, buffer in links]
    symmetric.mirror(code, halves, out[1][-2:], dtype.itemsize)
    return code
