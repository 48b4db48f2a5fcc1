"""Prints kernel instructions as they are written, on numbers or on vectors, and the loops over an array's elements."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.backends.cpu.assembler import Assembler, element_type
from dualarray.backends.cpu.vecmath import EXPANSIONS
from dualarray.backends.cpu.vectors import Vectors, stored
from dualarray.ir.builder import Builder, Term, joined
from dualarray.ir.dtypes import INT64, DType, Shape, part_offsets, real_dtype
from dualarray.ir.opcodes import LIBRARY_FUNCTIONS

#: An array of up to this many elements is kept in registers, and loops over it are written out.
MAX_UNROLLED = 6

Integer: TypeAlias = int | Term


class Index(NamedTuple):
    """A position along an axis: `base` in the first lane of a vector, and `step` further in each next one."""

    base: Integer
    step: int = 0

    def mapped(self, start: Integer, scale: int) -> "Index":
        return Index(plus(start, times(self.base, scale)), self.step * scale)


Indices: TypeAlias = Sequence[Index]
FIRST = Index(0)


def plus(a: Any, b: Any) -> Integer:
    return b if type(a) is int and not a else a if type(b) is int and not b else a + b


def times(a: Any, factor: int) -> Integer:
    return 0 if not factor else a if factor == 1 else a * factor


class _Scalars(Vectors):
    """Arithmetic on plain numbers, for which LLVM has far better loop optimisations than for vectors of one."""

    def type(self, dtype: DType) -> str:
        return element_type(dtype)

    def constant(self, number: object, dtype: DType) -> str:
        return super().constant(number, dtype).split()[-1].rstrip(")")

    def compute(self, op: str, dtype: DType, *args: str) -> str:
        kind, code = self.type(dtype), self.code
        if op == "not":
            return code.let(f"xor {kind} {args[0]}, -1")
        if op == "sech2":
            secant = code.let(f"fdiv {kind} 1.0, {self.compute('cosh', dtype, *args)}")
            return code.let(f"fmul {kind} {secant}, {secant}")
        if op not in LIBRARY_FUNCTIONS:
            return super().compute(op, dtype, *args)
        name = op + "f" * (dtype.itemsize == 4)
        code.globals[name] = (
            f"declare {kind} @{name}({', '.join([kind] * len(args))}) nounwind willreturn memory(none)"
        )
        return code.call(kind, name, *((kind, arg) for arg in args))

    def overload(self, dtype: DType) -> str:
        return super().overload(dtype).removeprefix("v1")


class Emitter(Builder):
    """A builder whose terms are LLVM's registers. A number that meets a vector is broadcast to it.

    `width` is the number of lanes of the innermost loop that is being printed.
    """

    def __init__(self, code: Assembler, vector_bytes: int, strong_zeros: bool) -> None:
        super().__init__()
        self.code, self.width, self._vector_bytes = code, 1, vector_bytes
        self.strong_zeros = strong_zeros
        self._registers: list[tuple[str, int]] = []

    def lanes(self, width: int) -> Vectors:
        return (_Scalars if width == 1 else Vectors)(self.code, width)

    def term(self, name: str, dtype: DType, width: int = 1) -> Term:
        self._registers.append((name, width))
        return Term(self, len(self._registers) - 1, dtype)

    def width_of(self, term: Term) -> int:
        return self._registers[term.position][1]

    def name(self, term: Integer, width: int = 1) -> str:
        """The register that holds a real term in this many lanes."""
        if isinstance(term, int):
            return self.lanes(width).constant(term, INT64)
        name, own = self._registers[term.position]
        return name if own == width else self.lanes(width).splat(name, term.dtype)

    def emit(self, op: str, dtype: DType, *args: Term, attr: Any = None) -> Term:
        width = max(map(self.width_of, args), default=1)
        if op in EXPANSIONS and width > 1:
            return EXPANSIONS[op](*(self.term(self.name(arg, width), arg.dtype, width) for arg in args))
        if op == "shortcut":
            return args[-1]
        lanes, names = self.lanes(width), [self.name(arg, width) for arg in args]
        match op:
            case "const":
                name = lanes.constant(np.array(attr, f"u{dtype.itemsize}").view(dtype), dtype)
            case "select" | "branch":
                name = lanes.select(names[0], names[1], names[2], dtype)
            case "cast":
                name = lanes.cast(names[0], args[0].dtype, dtype)
            case "bitcast":
                name = lanes.bitcast(names[0], args[0].dtype, dtype)
            case "patch":
                result = self.code.variable(lanes.type(dtype), names[2])
                with self.code.when(lanes.any(names[0]), rarely=True):
                    result.set(lanes.select(names[0], lanes.compute(attr, dtype, names[1]), names[2], dtype))
                name = result.get()
            case _:
                name = lanes.compute(
                    "mul" if op == "scale" and not self.strong_zeros else op, args[0].dtype, *names
                )
        return self.term(name, dtype, width)

    def any(self, mask: Term) -> str:
        width = self.width_of(mask)
        return self.name(mask) if width == 1 else self.lanes(width).any(self.name(mask, width))

    def _address(
        self, pointer: str, strides: Sequence[int], indices: Indices
    ) -> tuple[str, int, Term | None]:
        """The first lane's address, the bytes between lanes, and a vector of further offsets if there is one."""
        step, scattered = 0, None
        for (base, own), stride in zip(indices, strides):
            step += own * stride
            if isinstance(base, Term) and self.width_of(base) > 1:
                scattered = base * stride if scattered is None else scattered + base * stride
            elif stride:
                pointer = self.code.advance(pointer, self.name(base), stride)
        if scattered is not None and step:
            scattered = scattered + self.term(self.lanes(self.width).iota(INT64), INT64, self.width) * step
        return pointer, step, scattered

    def load(self, pointer: str, dtype: DType, strides: Sequence[int], indices: Indices) -> Term:
        first, step, scattered = self._address(pointer, strides, indices)
        width, real, parts = self.width if step or scattered else 1, real_dtype(dtype), []
        lanes = self.lanes(width)
        for offset in part_offsets(dtype):
            place = self.code.advance(first, str(offset), 1)
            if scattered:
                name = lanes.read(place, real, None, self.name(scattered, width))
            elif width == 1 or step == real.itemsize:
                name = lanes.read(place, real)
            else:
                name = lanes.read_strided(place, real, str(step))
            parts.append(self.term(name, real, width))
        return joined(parts)

    def store(self, pointer: str, strides: Sequence[int], indices: Indices, value: Term) -> None:
        first, step, _ = self._address(pointer, strides, indices)
        width = self.width if step else 1
        for offset, part in zip(part_offsets(value.dtype), value.parts):
            place, name = self.code.advance(first, str(offset), 1), self.name(part, width)
            if width == 1 or step == stored(part.dtype).itemsize:
                self.lanes(width).write(place, name, part.dtype)
            else:
                self.lanes(width).write_strided(place, name, part.dtype, str(step))

    def widths(self, extent: int, dtype: DType) -> list[int]:
        """The widths in which an axis is covered: whole registers, and then what is left."""
        full = self._vector_bytes // max(4, real_dtype(dtype).itemsize)
        return [width for width in (full if extent >= full else 0, extent % full) if width]

    def each(
        self,
        shape: Shape,
        body: Callable[[Indices], None],
        vectors_of: DType | None = None,
        unrolled: bool = True,
    ) -> None:
        """Print `body` for every index. With `vectors_of`, neighbours along the last long axis share a vector,
        unless they are so few that they may be `unrolled`."""
        if math.prod(shape) <= (MAX_UNROLLED if vectors_of is not None and unrolled else 1):
            for position in itertools.product(*map(range, shape)):
                body([Index(each) for each in position])
            return
        lane = (
            max(axis for axis, extent in enumerate(shape) if extent > 1) if vectors_of is not None else None
        )

        def along(axis: int, outer: list[Index]) -> None:
            if axis == len(shape):
                return body(outer)
            extent, before, start = shape[axis], self.width, 0
            for width in self.widths(extent, vectors_of) if axis == lane else [1]:  # type: ignore[arg-type]
                self.width = width if axis == lane else before
                stop, step = start + (extent - start) // width * width, int(width > 1)
                if stop - start == width:
                    along(axis + 1, [*outer, Index(start, step)])
                else:
                    with self.code.loop("axis", str(start), str(stop), width) as index:
                        along(axis + 1, [*outer, Index(self.term(index, INT64), step)])
                start = stop
            self.width = before

        along(0, [])

    def fold_lanes(self, term: Term, combine: Callable[[Term, Term], Term]) -> Term:
        """The lanes of a vector, combined pairwise into one number."""
        width = max(map(self.width_of, term.parts))
        if width == 1:
            return term
        names = [(self.name(part, width), part.dtype) for part in term.parts]

        def extract(name: str, dtype: DType, lane: int) -> str:
            return self.code.let(f"extractelement {self.lanes(width).type(dtype)} {name}, i32 {lane}")

        if width % 2 or width == 2:
            found = [
                joined([self.term(extract(*part, lane), part[1]) for part in names]) for lane in range(width)
            ]
            while len(found) > 1:
                found = [*found[2:], combine(*found[:2])]
            return found[0]
        half, lanes = width // 2, self.lanes(width)
        low, high = (
            joined(
                [self.term(lanes.shuffle(*part, range(first, first + half)), part[1], half) for part in names]
            )
            for first in (0, half)
        )
        return self.fold_lanes(combine(low, high), combine)


class Variable:
    """A term that changes along a loop or between branches."""

    def __init__(self, emitter: Emitter, dtype: DType, width: int = 1) -> None:
        self._emitter, self._dtype, self._width = emitter, real_dtype(dtype), width
        self._kind = emitter.lanes(width).type(self._dtype)
        self._slots = [emitter.code.alloca(self._kind) for _ in part_offsets(dtype)]

    def get(self) -> Term:
        names = [self._emitter.code.let(f"load {self._kind}, ptr {slot}") for slot in self._slots]
        return joined([self._emitter.term(name, self._dtype, self._width) for name in names])

    def set(self, value: Term) -> "Variable":
        for slot, part in zip(self._slots, value.parts, strict=True):
            self._emitter.code.do(f"store {self._kind} {self._emitter.name(part, self._width)}, ptr {slot}")
        return self
