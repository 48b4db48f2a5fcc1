"""Writes kernel bodies with Python's operators. Equal instructions are emitted once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from dualarray.ir.dtypes import BOOL, DType, complex_dtype, part_offsets, real_dtype
from dualarray.ir.kernel import Instruction

Operand: TypeAlias = "Term | float"


class Builder:
    def __init__(self) -> None:
        self.body: list[Instruction] = []
        self._terms: dict[Instruction, Term] = {}

    def emit(self, op: str, dtype: DType, *args: Term, attr: Any = None) -> Term:
        instruction = Instruction(op, dtype, tuple(arg.position for arg in args), attr)
        term = self._terms.get(instruction)
        if term is None:
            term = self._terms[instruction] = Term(self, len(self.body), dtype)
            self.body.append(instruction)
        return term

    def const(self, number: Any, dtype: DType) -> Term:
        if dtype.kind == "c":
            return joined([self.const(part, real_dtype(dtype)) for part in (number.real, number.imag)])
        bits = np.asarray(number, dtype).view(f"u{dtype.itemsize}")
        return self.emit("const", dtype, attr=int(bits))

    def scalar(self, number: int, dtype: DType) -> Term:
        """The launch's scalar with this number. A complex one also takes the next."""
        count = len(part_offsets(dtype))
        return joined([self.emit("scalar", real_dtype(dtype), attr=number + part) for part in range(count)])


def _operator(op: str) -> Callable[[Term, Operand], Term]:
    return lambda self, other: self.apply(op, other)


def _reflected_operator(op: str) -> Callable[[Term, float], Term]:
    return lambda self, other: self.like(other).apply(op, self)


class Term:
    """The result of an instruction. A Python number beside it takes its dtype."""

    __slots__ = ("builder", "dtype", "position")

    def __init__(self, builder: Builder, position: int, dtype: DType) -> None:
        self.builder = builder
        self.position = position
        self.dtype = dtype

    @property
    def parts(self) -> tuple[Term, ...]:
        """The real terms that it consists of."""
        return (self,)

    def like(self, other: Term | complex) -> Term:
        return other if isinstance(other, Term) else self.builder.const(other, self.dtype)

    def apply(self, op: str, *others: Operand) -> Term:
        return self.builder.emit(op, self.dtype, self, *map(self.like, others))

    def _compare(self, op: str, other: Operand) -> Term:
        return self.builder.emit(op, BOOL, self, self.like(other))

    def cast(self, dtype: DType) -> Term:
        if dtype.kind == "c":
            real = self.cast(real_dtype(dtype))
            return Pair(real, real.like(0))
        return self if dtype == self.dtype else self.builder.emit("cast", dtype, self)

    def bitcast(self, dtype: DType) -> Term:
        return self if dtype == self.dtype else self.builder.emit("bitcast", dtype, self)

    def select(self, if_true: Operand, if_false: Operand) -> Term:
        """Choose by this bool. At least one of the two must be a term."""
        model = if_true if isinstance(if_true, Term) else if_false
        assert isinstance(model, Term)
        choices = zip(model.like(if_true).parts, model.like(if_false).parts)
        return joined([self.builder.emit("select", x.dtype, self, x, y) for x, y in choices])

    def eq(self, other: Operand) -> Term:
        return self._compare("eq", other)

    def ne(self, other: Operand) -> Term:
        return self._compare("ne", other)

    def __lt__(self, other: Operand) -> Term:
        return self._compare("lt", other)

    def __le__(self, other: Operand) -> Term:
        return self._compare("le", other)

    def __gt__(self, other: Operand) -> Term:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Term:
        return self.like(other) <= self

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("add", "sub", "mul", "div"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = map(_reflected_operator, ("add", "sub", "mul", "div"))
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_operator, ("and", "or", "xor", "shl", "shr"))

    def __neg__(self) -> Term:
        return self.apply("neg")

    def __abs__(self) -> Term:
        return self.apply("abs")

    def __invert__(self) -> Term:
        return self.apply("not")


class Pair(Term):
    """A complex number, which no instruction holds: what is done to it is done with its two real parts.

    It has the arithmetic that sums and products need. `ops.complex_lowerings` has the other functions.
    """

    __slots__ = ("imag", "real")

    def __init__(self, real: Term, imag: Term) -> None:
        self.builder = real.builder
        self.dtype = complex_dtype(real.dtype)
        self.real = real
        self.imag = imag

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.real, self.imag

    def apply(self, op: str, *others: Operand) -> Term:
        rest = [self.like(other).parts for other in others]
        if op == "mul":
            (a, b), (c, d) = self.parts, *rest
            return Pair(a * c - b * d, a * d + b * c)
        if op not in ("add", "sub", "neg", "rint"):
            raise NotImplementedError(f"{op} is no instruction for complex numbers")
        return joined([part.apply(op, *operands) for part, *operands in zip(self.parts, *rest)])

    def _compare(self, op: str, other: Operand) -> Term:
        real, imag = (x._compare(op, y) for x, y in zip(self.parts, self.like(other).parts))
        return real.apply({"eq": "and", "ne": "or"}[op], imag)

    def cast(self, dtype: DType) -> Term:
        if dtype.kind == "c":
            return joined([part.cast(real_dtype(dtype)) for part in self.parts])
        return self.ne(0) if dtype == BOOL else self.real.cast(dtype)


def joined(parts: Sequence[Term]) -> Term:
    """The term that has these `parts`."""
    return Pair(*parts) if len(parts) == 2 else parts[0]
