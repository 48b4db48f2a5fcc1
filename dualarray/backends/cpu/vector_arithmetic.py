"""Prints arithmetic and shuffles on LLVM vectors of one width."""

import itertools
from collections.abc import Sequence

import numpy as np

from dualarray.backends.cpu.assembler import Assembler, element_type, overload, vector_type
from dualarray.ir.dtypes import BOOL, INT32, DType, signed_dtype
from dualarray.ir.opcodes import LIBRARY_FUNCTIONS

# Instruction names for (floats, signed integers, unsigned integers and bools).
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "", ""),
    "quot": ("", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    "unordered": ("fcmp uno", "", ""),
}
_INTRINSICS = {
    "abs": ("fabs", "", ""),
    "max": ("", "smax", "umax"),
    "min": ("", "smin", "umin"),
    "muladd": ("fmuladd", "", ""),
    **{name: (name, "", "") for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
}


def _type_class(dtype: DType) -> int:
    return {"f": 0, "i": 1}.get(dtype.kind, 2)


class Arithmetic:
    def __init__(self, code: Assembler, width: int) -> None:
        self.code = code
        self.width = width

    def type(self, dtype: DType) -> str:
        return vector_type(dtype, self.width)

    def overload(self, dtype: DType) -> str:
        return overload(dtype, self.width)

    def constant(self, number: object, dtype: DType) -> str:
        scalar = np.asarray(number, dtype)
        if dtype.kind != "f":
            return f"splat ({element_type(dtype)} {int(scalar)})"
        return f"splat ({element_type(dtype)} 0x{int(scalar.astype(np.float64).view(np.uint64)):016X})"

    def iota(self, dtype: DType) -> str:
        return "<" + ", ".join(f"{element_type(dtype)} {lane}" for lane in range(self.width)) + ">"

    def splat(self, scalar: str, dtype: DType) -> str:
        kind = self.type(dtype)
        first = self.code.let(f"insertelement {kind} poison, {element_type(dtype)} {scalar}, i32 0")
        return self.code.let(
            f"shufflevector {kind} {first}, {kind} poison, <{self.width} x i32> zeroinitializer"
        )

    def broadcast(self, value: str, dtype: DType) -> str:
        """A vector with the one lane of `value` in every lane."""
        return Arithmetic(self.code, 1).shuffle(value, dtype, [0] * self.width)

    def resize(self, value: str, dtype: DType, width: int) -> str:
        """The vector cut to this width, or padded to it with zeros."""
        return (
            value
            if width == self.width
            else self.shuffle(value, dtype, [min(lane, self.width) for lane in range(width)])
        )

    def first(self, count: int) -> str | None:
        """The mask of that many lanes."""
        bits = (f"i1 {int(lane < count)}" for lane in range(self.width))
        return f"<{', '.join(bits)}>" if count < self.width else None

    def counts(self, number: str) -> str:
        """An int64 count of lanes, as an int32 in each lane."""
        return self.splat(self.code.let(f"trunc i64 {number} to i32"), INT32)

    def select(self, condition: str, if_true: str, if_false: str, dtype: DType) -> str:
        kind = self.type(dtype)
        return self.code.let(f"select {self.type(BOOL)} {condition}, {kind} {if_true}, {kind} {if_false}")

    def any(self, mask: str) -> str:
        bits = self.code.let(f"bitcast {self.type(BOOL)} {mask} to i{self.width}")
        return self.code.let(f"icmp ne i{self.width} {bits}, 0")

    def compute(self, op: str, dtype: DType, *args: str) -> str:
        """Apply an opcode to operands of `dtype`."""
        let, kind, type_class = self.code.let, self.type(dtype), _type_class(dtype)
        if op in _BINARY:
            return let(f"{_BINARY[op][type_class]} {kind} {args[0]}, {args[1]}")
        if op in _INTRINSICS and _INTRINSICS[op][type_class]:
            name = f"llvm.{_INTRINSICS[op][type_class]}.{self.overload(dtype)}"
            return self.code.call(kind, name, *((kind, arg) for arg in args))
        if op in LIBRARY_FUNCTIONS:
            return self._each_lane(op, dtype, args)
        match op, args:
            case "neg", (x,):
                return let(f"fneg {kind} {x}" if dtype.kind == "f" else f"sub {kind} zeroinitializer, {x}")
            case "abs", (x,):
                return (
                    self.compute("max", dtype, x, self.compute("neg", dtype, x)) if dtype.kind == "i" else x
                )
            case "not", (x,):
                return let(f"xor {kind} {x}, splat ({element_type(dtype)} -1)")
            case "scale", (x, y):
                # In this way zero keeps the sign that a plain product gives it. Two selects beat joined masks.
                product, zero = self.compute("mul", dtype, x, y), "zeroinitializer"
                repaired = product
                for factor in (x, y):
                    repaired = self.select(self.compute("eq", dtype, factor, zero), zero, repaired, dtype)
                return self.select(
                    self.compute("unordered", dtype, product, product), repaired, product, dtype
                )
            case (("max" | "min"), (x, y)):
                # Written so, the first select is the processor's own max or min, which gives y for a NaN.
                wins = let(f"fcmp {'ogt' if op == 'max' else 'olt'} {kind} {x}, {y}")
                return self.select(let(f"fcmp uno {kind} {x}, {x}"), x, self.select(wins, x, y, dtype), dtype)
        raise NotImplementedError(f"the CPU back end has no instruction {op} for {dtype}")

    def cast(self, value: str, source: DType, target: DType) -> str:
        if element_type(source) == element_type(target):
            return value
        if target == BOOL:
            return self.compute("ne", source, value, "zeroinitializer")
        wider = target.itemsize >= source.itemsize
        if source.kind == "f" and target.kind == "f":
            name = "fpext" if wider else "fptrunc"
        elif source.kind == "f":
            name = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if wider else "trunc"
        result = self.code.let(f"{name} {self.type(source)} {value} to {self.type(target)}")
        return self.code.let(f"freeze {self.type(target)} {result}") if name.startswith("fpto") else result

    def bitcast(self, value: str, source: DType, target: DType) -> str:
        return self.code.let(f"bitcast {self.type(source)} {value} to {self.type(target)}")

    def combine(self, op: str, dtype: DType, total: str, value: str) -> str:
        """A step of a reduction. For max and min that has less latency than `compute`, and gives just any NaN."""
        if op not in ("max", "min") or dtype.kind != "f":
            return self.compute(op, dtype, total, value)
        wins = self.compute("lt", dtype, *((total, value) if op == "max" else (value, total)))
        bits, best = signed_dtype(dtype), self.select(wins, value, total, dtype)
        nan = self.code.let(
            f"sext {self.type(BOOL)} {self.compute('unordered', dtype, value, value)} to {self.type(bits)}"
        )
        return self.bitcast(self.compute("or", bits, self.bitcast(best, dtype, bits), nan), bits, dtype)

    def reduce_lanes(self, op: str, dtype: DType, value: str, width: int = 1) -> str:
        """Combine the lanes of a vector pairwise, into a vector of this width."""
        vectors = self
        while vectors.width > width:
            half = vectors.width // 2
            halves = [vectors.shuffle(value, dtype, range(first, first + half)) for first in (0, half)]
            vectors = Arithmetic(self.code, half)
            value = vectors.combine(op, dtype, *halves)
        return value

    def shuffle(self, value: str, dtype: DType, lanes: Sequence[int], rest: str = "zeroinitializer") -> str:
        """A vector of these lanes. Those from `width` on are taken from `rest`."""
        kind, order = self.type(dtype), ", ".join(f"i32 {lane}" for lane in lanes)
        return self.code.let(f"shufflevector {kind} {value}, {kind} {rest}, <{len(lanes)} x i32> <{order}>")

    def interleave(self, values: Sequence[str], dtype: DType) -> str:
        """One vector in which the lanes of these vectors are interleaved."""
        vectors, count, parts = self, len(values), list(values)
        while len(parts) > 1:
            pairs = itertools.zip_longest(parts[::2], parts[1::2], fillvalue="poison")
            parts = [vectors.shuffle(a, dtype, range(2 * vectors.width), b) for a, b in pairs]
            vectors = Arithmetic(self.code, 2 * vectors.width)
        order = [part * self.width + lane for lane in range(self.width) for part in range(count)]
        return vectors.shuffle(parts[0], dtype, order)

    def _each_lane(self, function: str, dtype: DType, args: Sequence[str]) -> str:
        code, kind, element = self.code, self.type(dtype), element_type(dtype)
        result, *operands = (code.alloca(f"[{self.width} x {element}]") for _ in range(len(args) + 1))
        for arg, operand in zip(args, operands):
            code.do(f"store {kind} {arg}, ptr {operand}, align 64")
        with code.loop("libm", "0", str(self.width)) as lane:
            pointers = [code.advance(operand, lane, dtype.itemsize) for operand in operands]
            scalars = [(element, code.let(f"load {element}, ptr {pointer}")) for pointer in pointers]
            value = code.call(element, function + ("f" if dtype.itemsize == 4 else ""), *scalars)
            code.do(f"store {element} {value}, ptr {code.advance(result, lane, dtype.itemsize)}")
        return code.let(f"load {kind}, ptr {result}, align 64")
