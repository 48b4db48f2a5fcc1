"""The blocks of ``x.T @ x`` that must be computed, and the native instruction that mirrors them into the others.

NumPy's loop sees for itself that a block on the diagonal is symmetric, and computes half of it.
"""

import itertools
from collections.abc import Sequence

from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.instructions import Code, compile_instruction

_MIN_BLOCK = 64
#: The rows that are mirrored together, so that each cache line of the target is written once.
_TILE = 16


def upper_blocks(size: int, threads: int) -> list[tuple[range, range]]:
    """The rows and columns of each block, with the costlier ones, off the diagonal, first."""
    count = max(2, min(threads, size // _MIN_BLOCK))
    parts = list(itertools.starmap(range, itertools.pairwise(size * n // count for n in range(count + 1))))
    return [*itertools.combinations(parts, 2), *zip(parts, parts)]


def mirror(code: Code, blocks: Sequence[tuple[range, range]], strides: Sequence[int], itemsize: int) -> None:
    """Append the instructions that copy these blocks of buffer 0 across its diagonal."""
    down, across = strides
    for rows, columns in blocks:
        if rows != columns:
            places = (i.start * down + j.start * across for i, j in ((rows, columns), (columns, rows)))
            arguments = (*places, len(rows), len(columns), down, across)
            code.call(compile_instruction(_print_mirror, itemsize), arguments, [(0, 0), (1, 0)])


def _print_mirror(code: Assembler, itemsize: int) -> None:
    source, target = (code.word("%arguments", n, "ptr") for n in range(2))
    rows, columns, down, across = (code.word("%arguments", n) for n in range(2, 6))
    kind = f"<{itemsize // 4} x i32>"
    with code.loop("tile", "0", rows, _TILE) as first:
        last = code.smin(code.let(f"add i64 {first}, {_TILE}"), rows)
        with code.loop("column", "0", columns) as j, code.loop("row", first, last) as i:
            value = code.let(
                f"load {kind}, ptr {code.advance(code.advance(source, i, down), j, across)}, align 1"
            )
            code.do(
                f"store {kind} {value}, ptr {code.advance(code.advance(target, j, down), i, across)}, align 1"
            )
