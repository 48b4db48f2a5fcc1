"""Linear algebra on small matrices as native instructions: the loops of `numpy.linalg`, without its Python.

A loop that fails fills its result with NaN. So the instructions stop at a result that is not finite, and the
primitive then does the work again in its own way.
"""

import functools
import math
from collections.abc import Sequence

from dualarray.backends.cpu.instructions import SCRATCH, Code
from dualarray.backends.cpu.runtime import runtime
from dualarray.ir.dtypes import DType, Layout, as_one_axis
from dualarray.ir.routine import Lapack
from dualarray.pyinternals.numpy_structs import loop_of

#: NumPy's ufunc for each routine, and how many axes the result for one matrix has.
_UFUNCS = {
    Lapack.INVERSE: ("inv", 2),
    Lapack.SOLVE: ("solve", 2),
    Lapack.CHOLESKY: ("cholesky_lo", 2),
    Lapack.DETERMINANT: ("det", 0),
    Lapack.LOG_DETERMINANT: ("slogdet", 1),
    Lapack.COFACTORS: ("inv", 2),
}
#: Beyond this many rows Python's share of the time is small, and LAPACK may start threads.
_MAX_ROWS = 64

#: The number of a buffer, an offset, the stride of the outer loop, and those of the other axes.
_Operand = tuple[int, int, int, tuple[int, ...]]


def _call(code: Code, ufunc: str, dtype: DType, extents: Sequence[int], *operands: _Operand) -> bool:
    """Append the runtime's ``apply``, if the ufunc has the loop."""
    loop = loop_of(ufunc, dtype.char)
    if loop is not None:
        offsets = [offset for _, offset, _, _ in operands]
        steps = [step for _, _, step, _ in operands] + [step for *_, inner in operands for step in inner]
        start = code.add(runtime().apply, (*loop, *[*offsets, 0][:3], *[*extents, 0, 0][:3], *steps))
        code.links += [(word, operand[0]) for word, operand in enumerate(operands, start + 2)]
    return loop is not None


def _require_finite(code: Code, buffer: int, offset: int, size: int) -> None:
    code.links.append((code.add(runtime().check_finite, (offset, size // 8)), buffer))


def _cofactors(code: Code, dtype: DType, rows: int, a: _Operand, out: _Operand) -> bool:
    """The transposed inverse times the determinant, which must not be so small that it has lost digits."""
    det, inverse = ((SCRATCH, code.reserve(dtype.itemsize), 0, ()) for _ in range(2))
    elements = (0, 0, dtype.itemsize, ())
    found = (
        _call(code, "inv", dtype, (1, rows), a, (*out[:3], out[3][::-1]))
        and _call(code, "det", dtype, (1, rows), a, det)
        and _call(code, "reciprocal", dtype, (1,), det, inverse)
        and _call(code, "multiply", dtype, (rows * rows,), elements, det, elements)
    )
    _require_finite(code, SCRATCH, inverse[1], dtype.itemsize)
    return found


@functools.lru_cache(maxsize=1024)
def code_of(routine: Lapack, dtype: DType, out: Layout, *inputs: Layout) -> Code | None:
    """The instructions of a routine on a contiguous result and the inputs, or None if NumPy must do it."""
    # NumPy computes in double precision whatever it is given.
    if dtype.char not in "dD" or not 0 < inputs[0][0][-1] <= _MAX_ROWS:
        return None
    ufunc, rank = _UFUNCS[routine]
    depth, rows = len(out[0]) - rank, inputs[0][0][-1]
    count, operands = math.prod(out[0][:depth]), []
    for buffer, (shape, strides) in enumerate(inputs, 1):
        stack = as_one_axis(shape[:-2], strides[:-2])
        if stack is None or stack[0] not in (1, count) or (buffer == 1 and stack[0] != count):
            return None  # the primitive factorizes a matrix that is shared only once
        operands.append((buffer, 0, stack[1], strides[-2:]))
    code, size = Code(), math.prod(out[0][depth:]) * dtype.itemsize
    result = (0, 0, size, out[1][depth:])
    if routine is Lapack.COFACTORS:
        found = count == len(inputs) == 1 and _cofactors(code, dtype, rows, operands[0], result)
    else:
        results = [(0, start, size, ()) for start in (0, dtype.itemsize)] if rank == 1 else [result]
        found = _call(code, ufunc, dtype, (count, rows, inputs[-1][0][-1]), *operands, *results)
    _require_finite(code, 0, 0, count * size)
    return code if found else None
