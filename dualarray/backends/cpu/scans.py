"""A running sum or product as one native instruction. It goes in order, as NumPy does.

Its arguments are the addresses of the result and the input, and then a length and the input's stride for the
axes before the one that it runs along, for that one, and for those after it.
"""

import functools

from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.instructions import Code, compile_instruction
from dualarray.backends.cpu.vectors import Vectors
from dualarray.ir.dtypes import FUSED_DTYPES, DType, Layout, as_one_axis
from dualarray.ir.routine import Scan


@functools.lru_cache(maxsize=1024)
def code_of(scan: Scan, dtype: DType, source: Layout) -> Code | None:
    """The instruction of a scan on a contiguous result and the input, or None if NumPy must do it."""
    shape, strides = source
    axis = scan.axis % len(shape)
    parts = (slice(axis), slice(axis, axis + 1), slice(axis + 1, None))
    axes = [found for part in parts if (found := as_one_axis(shape[part], strides[part]))]
    if dtype not in FUSED_DTYPES or dtype.kind not in "fiu" or len(axes) < len(parts):
        return None
    code, arguments = Code(), (0, 0, *(word for each in axes for word in each))
    code.call(compile_instruction(_print, scan.opcode, dtype), arguments, [(0, 0), (1, 1)])
    return code


def _print(code: Assembler, opcode: str, dtype: DType) -> None:
    vectors = Vectors(code, 1)
    out, source = (code.word("%arguments", n, "ptr") for n in range(2))
    planes, plane_step, rows, row_step, lanes, lane_step = (code.word("%arguments", n) for n in range(2, 8))
    row_bytes = code.let(f"mul i64 {lanes}, {dtype.itemsize}")

    def fill(target: str, values: str, adds: bool) -> None:
        with code.loop("lane", "0", lanes) as lane:
            here = code.advance(target, lane, dtype.itemsize)
            value = vectors.read(code.advance(values, lane, lane_step), dtype)
            if adds:
                before = vectors.read(code.advance(here, "-1", row_bytes), dtype)
                value = vectors.compute(opcode, dtype, before, value)
            vectors.write(here, value, dtype)

    with code.loop("plane", "0", planes) as plane:
        target = code.advance(out, plane, code.let(f"mul i64 {rows}, {row_bytes}"))
        values = code.advance(source, plane, plane_step)
        fill(target, values, False)
        with code.loop("row", "1", rows) as row:
            fill(code.advance(target, row, row_bytes), code.advance(values, row, row_step), True)
