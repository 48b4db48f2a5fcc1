"""Products of a large matrix that have one short axis, as with a small batch, in one pass over that matrix.

The BLAS first copies its operands into panels and clears its result, which takes longer than so little arithmetic.
These kernels keep a block of the result in registers and read the operands where they are. There are two:

- `_print_rows` adds up multiples of the rows of ``b``, for a ``b`` and a result with contiguous rows.
- `_print_dots` takes dot products, for contiguous rows of ``a`` and columns of ``b``.

An item is a band of the result's rows by a strip of its columns. A block that reaches past the band or the strip
repeats the last row or column. Products use fused multiply-add, as the BLAS's do.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from dualarray.backends.cache import KERNELS_IN_MEMORY
from dualarray.backends.cpu import frame, llvm
from dualarray.backends.cpu.assembler import Assembler
from dualarray.backends.cpu.instructions import Code
from dualarray.backends.cpu.runtime import runtime
from dualarray.backends.cpu.vectors import LINE, Vectors
from dualarray.ir.dtypes import INT32, DType

#: Beyond this length of the short axis, the arithmetic pays for the BLAS's copies.
_MAX_SHORT = 16
#: A smaller matrix is in the caches, where those copies cost little.
_MIN_LARGE_BYTES = 1 << 20
#: The shortest run of contiguous bytes that streams well, and the run that an item takes.
_MIN_RUN_BYTES, _RUN_BYTES = 1024, 4096
#: A result of this size is written past the caches.
_UNCACHED_BYTES = 1 << 24
_BAND_ROWS, _DOTS_PER_ITEM = 64, 96


class Matrix(NamedTuple):
    """An operand: the number of its buffer, and the bytes between its rows and between its columns."""

    buffer: int
    row_step: int
    column_step: int

    def transposed(self) -> "Matrix":
        return Matrix(self.buffer, self.column_step, self.row_step)


def code_of(extents: Sequence[int], out: Matrix, a: Matrix, b: Matrix, dtype: DType) -> Code | None:
    """The instruction of a product with the extents (rows, inner, columns), or None if the BLAS does better."""
    (rows, inner, columns), size = extents, dtype.itemsize
    short, middle, long = sorted(extents)
    if (
        dtype.kind != "f"
        or short > _MAX_SHORT
        or middle <= _MAX_SHORT
        or middle * long * size < _MIN_LARGE_BYTES
    ):
        return None
    has_many_registers = llvm.toolchain().vector_bytes == 64
    if short != inner and a.column_step == size == b.row_step and inner * size >= _MIN_RUN_BYTES:
        if short == columns:
            rows, columns, out, a, b = columns, rows, out.transposed(), b.transposed(), a.transposed()
        band, strip = rows, _DOTS_PER_ITEM
        library = _kernel(_print_dots, dtype, _block_rows(rows, 8 if has_many_registers else 4))
    elif short != columns and b.column_step == size == out.column_step and columns * size >= _MIN_RUN_BYTES:
        band, strips = min(rows, _BAND_ROWS), -(-columns * size // _RUN_BYTES)
        strip = -(-columns // (strips * 2 * LINE)) * 2 * LINE
        streams = short == inner and rows * columns * size >= _UNCACHED_BYTES and out.row_step % LINE == 0
        library = _kernel(_print_rows, dtype, _block_rows(band, 8 if has_many_registers else 4), streams)
    else:
        return None
    words = [0] * frame.EXTENTS
    words[frame.BAND_ROWS], words[frame.STRIP_LANES], words[frame.STRIPS] = band, strip, -(-columns // strip)
    words[frame.ITEMS] = -(-rows // band) * words[frame.STRIPS]
    words += [rows, inner, columns, *itertools.chain.from_iterable((0, *x[1:]) for x in (out, a, b))]
    code = Code(pause=False)
    start = code.launch(runtime().launch, library["kernel"], words[frame.ITEMS], words, math.prod(extents))
    code.links = [(start + frame.EXTENTS + 3 * place, x.buffer) for place, x in enumerate((out, a, b), 1)]
    code.libraries.append(library)
    return code


def _block_rows(rows: int, most: int) -> int:
    """The height of the fewest blocks that cover these rows."""
    return -(-rows // -(-rows // most))


@functools.lru_cache(maxsize=KERNELS_IN_MEMORY)
def _kernel(print_item: Callable[..., None], dtype: DType, *options: Any) -> Any:
    code = Assembler("void @kernel(ptr %frame) nounwind")
    vectors = Vectors(code, llvm.toolchain().vector_bytes // dtype.itemsize)
    with _each_item(code) as item:
        print_item(vectors, dtype, item, *options)
    code.do("fence seq_cst")
    code.do("ret void")
    return llvm.toolchain().link(code.text())


class _Operand(NamedTuple):
    code: Assembler
    start: str
    row_step: str
    column_step: str

    def at(self, row: str, column: str) -> str:
        return self.code.advance(self.code.advance(self.start, row, self.row_step), column, self.column_step)


class _Item(NamedTuple):
    """The first and the stop of an item's rows and columns, the length of the inner axis, and the operands."""

    rows: tuple[str, str]
    columns: tuple[str, str]
    inner: str
    out: _Operand
    a: _Operand
    b: _Operand


@contextmanager
def _each_item(code: Assembler) -> Iterator[_Item]:
    word = functools.partial(code.word, "%frame")
    rows, inner, columns = (word(frame.EXTENTS + n) for n in range(3))
    operands = [
        _Operand(code, word(at, "ptr"), word(at + 1), word(at + 2))
        for at in range(frame.EXTENTS + 3, frame.EXTENTS + 12, 3)
    ]

    def span(number: str, length: str, extent: str) -> tuple[str, str]:
        start = code.let(f"mul i64 {number}, {length}")
        return start, code.smin(code.let(f"add i64 {start}, {length}"), extent)

    items, grain, strips = word(frame.ITEMS), word(frame.GRAIN), word(frame.STRIPS)
    with code.until(lambda: code.let(f"icmp sge i64 {first}, {items}")):
        first = code.let(
            f"atomicrmw add ptr {code.advance('%frame', str(frame.NEXT), 8)}, i64 {grain} monotonic"
        )
        with code.loop("item", first, code.smin(code.let(f"add i64 {first}, {grain}"), items)) as number:
            band = span(code.let(f"udiv i64 {number}, {strips}"), word(frame.BAND_ROWS), rows)
            strip = span(code.let(f"urem i64 {number}, {strips}"), word(frame.STRIP_LANES), columns)
            yield _Item(band, strip, inner, *operands)


def _clamped(code: Assembler, first: str, count: int, stop: str) -> list[str]:
    """So many indices from `first` on, with the last before `stop` in place of those beyond it."""
    last = code.let(f"sub i64 {stop}, 1")
    return [code.smin(code.let(f"add i64 {first}, {step}"), last) for step in range(count)]


def _in_vectors(
    vectors: Vectors, first: str, stop: str, count: int, body: Callable[[str, int, Any], None]
) -> None:
    """Print ``body(index, count, None)`` for so many vectors at a time, and ``body(index, 1, mask)`` for the rest."""
    code, step = vectors.code, count * vectors.width
    whole = code.let(f"sub i64 {stop}, {code.let(f'urem i64 {code.let(_difference(stop, first))}, {step}')}")
    with code.loop("vectors", first, whole, step) as index:
        body(index, count, None)
    with code.loop("rest", whole, stop, vectors.width) as index:
        body(
            index,
            1,
            vectors.compute(
                "lt", INT32, vectors.iota(INT32), vectors.counts(code.let(_difference(stop, index)))
            ),
        )


def _difference(a: str, b: str) -> str:
    return f"sub i64 {a}, {b}"


def _print_rows(vectors: Vectors, dtype: DType, item: _Item, height: int, streams: bool) -> None:
    code, kind, vector_bytes = vectors.code, vectors.type(dtype), vectors.width * dtype.itemsize

    def block(column: str, count: int, mask: str | None) -> None:
        sums = [[code.variable(kind, "zeroinitializer") for _ in range(count)] for _ in rows]
        with code.loop("term", first, stop) as term:
            places = [code.advance(item.b.at(term, column), str(n), vector_bytes) for n in range(count)]
            for place in () if streams else places:  # what the next group of terms will read
                vectors.prefetch(
                    code.advance(place, str(_MAX_SHORT), item.b.row_step), dtype.itemsize, soon=False
                )
            factors = [vectors.read(place, dtype, mask) for place in places]
            for row, totals in zip(rows, sums):
                weight = vectors.read_one(item.a.at(row, term), dtype)
                for total, factor in zip(totals, factors):
                    total.set(vectors.compute("muladd", dtype, weight, factor, total.get()))
        targets = [
            code.advance(item.out.at(row, column), str(n), vector_bytes) for row in rows for n in range(count)
        ]
        totals = list(itertools.chain.from_iterable(sums))
        with code.when(code.let(f"icmp ne i64 {first}, 0")):
            for total, target in zip(totals, targets):
                total.set(vectors.compute("add", dtype, total.get(), vectors.read(target, dtype, mask)))
        for total, target in zip(totals, targets):
            if streams and mask is None:
                vectors.write_uncached(target, total.get(), dtype, min(vector_bytes, LINE))
            else:
                vectors.write(target, total.get(), dtype, mask)

    with code.loop("terms", "0", item.inner, _MAX_SHORT) as first:
        stop = code.smin(code.let(f"add i64 {first}, {_MAX_SHORT}"), item.inner)
        with code.loop("rows", *item.rows, height) as top:
            rows = _clamped(code, top, height, item.rows[1])
            _in_vectors(vectors, *item.columns, 2, block)


def _print_dots(vectors: Vectors, dtype: DType, item: _Item, height: int) -> None:
    code, kind, width = vectors.code, vectors.type(dtype), 3 if vectors.width * dtype.itemsize == 64 else 2

    def step(term: str, count: int, mask: str | None) -> None:
        places = [code.advance(line, term, dtype.itemsize) for line in of_b]
        for place in places:
            vectors.prefetch(place, dtype.itemsize)
        factors = [vectors.read(place, dtype, mask) for place in places]
        for line, totals in zip(of_a, sums):
            weights = vectors.read(code.advance(line, term, dtype.itemsize), dtype, mask)
            for total, factor in zip(totals, factors):
                total.set(vectors.compute("muladd", dtype, weights, factor, total.get()))

    with code.loop("columns", *item.columns, width) as left, code.loop("rows", *item.rows, height) as top:
        rows, columns = (
            _clamped(code, top, height, item.rows[1]),
            _clamped(code, left, width, item.columns[1]),
        )
        of_a, of_b = [item.a.at(row, "0") for row in rows], [item.b.at("0", column) for column in columns]
        sums = [[code.variable(kind, "zeroinitializer") for _ in columns] for _ in rows]
        _in_vectors(vectors, "0", item.inner, 1, step)
        for row, totals in zip(rows, sums):
            for column, total in zip(columns, totals):
                Vectors(code, 1).write(
                    item.out.at(row, column), vectors.reduce_lanes("add", dtype, total.get()), dtype
                )
