"""Prints the arithmetic opcodes as CUDA C expressions. `prelude.cuh` has the helpers that they call."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dualarray.ir.dtypes import BOOL, UINT32, UINT64, DType
from dualarray.ir.opcodes import LIBRARY_FUNCTIONS, identity

_WRAPPING = {"add": "+", "sub": "-", "mul": "*", "shl": "<<"}
_OPERATORS = {
    **_WRAPPING,
    **{"div": "/", "quot": "/", "rem": "%", "and": "&", "or": "|", "xor": "^", "shr": ">>"},
    **{"lt": "<", "le": "<=", "eq": "==", "ne": "!="},
}
_FLOAT_FUNCTIONS = {
    **{name: name for name in (*LIBRARY_FUNCTIONS, "sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    **{"abs": "fabs", "muladd": "fma", "sech2": "sech2"},
}


def header(name: str) -> str:
    """The text of one of this package's ``.cuh`` files."""
    return Path(__file__).with_name(f"{name}.cuh").read_text(encoding="utf-8")


def c_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "bool" if dtype == BOOL else dtype.name


def literal(number: object, dtype: DType) -> str:
    value = np.asarray(number, dtype)[()]
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype.kind == "f" and (value == 0 or np.finfo(dtype).tiny <= abs(value) < np.inf):
        return repr(float(value)) + ("f" if dtype.itemsize == 4 else "")
    bits = f"uint{8 * dtype.itemsize}({int(value.view(f'u{dtype.itemsize}')):#x}ull)"
    if dtype.kind == "f":
        return f"bitcast<{c_type(dtype)}>({bits})"
    return f"{c_type(dtype)}({int(value) if abs(int(value)) < 1 << 31 else bits})"


def expression(op: str, result: DType, operand: DType, args: Sequence[str]) -> str:
    """`op` of the named variables, of which the last has the dtype `operand`."""
    kind, x = c_type(result), args[0]
    # Signed overflow is undefined in C, and narrow operands would be promoted to a signed int.
    unsigned = c_type(UINT64 if operand.itemsize == 8 else UINT32)
    if operand.kind == "f" and op in _FLOAT_FUNCTIONS:
        return f"{_FLOAT_FUNCTIONS[op]}{'f' if operand.itemsize == 4 else ''}({', '.join(args)})"
    if operand.kind != "f" and op in _WRAPPING:
        return f"{kind}({unsigned}({x}) {_WRAPPING[op]} {unsigned}({args[1]}))"
    if op in _OPERATORS:
        return f"{x} {_OPERATORS[op]} {args[1]}"
    match op:
        case "neg":
            return f"-{x}" if operand.kind == "f" else f"{kind}(0 - {unsigned}({x}))"
        case "abs":
            return f"{x} < 0 ? {expression('neg', result, operand, args)} : {x}" if operand.kind == "i" else x
        case "not":
            return f"!{x}" if operand == BOOL else f"{kind}(~{x})"
        case "max" | "min":
            wins = f"{x} {'>' if op == 'max' else '<'} {args[1]}"
            return f"{wins}{f' || {x} != {x}' if operand.kind == 'f' else ''} ? {x} : {args[1]}"
        case "scale":
            return f"{x} == 0 || {args[1]} == 0 ? {kind}(0) : {x} * {args[1]}"
        case "select" | "branch":
            return f"{x} ? {args[1]} : {args[2]}"
        case "cast":
            return f"{kind}({x})"
        case "bitcast":
            return f"bitcast<{kind}>({x})"
    raise NotImplementedError(f"the CUDA back end has no instruction {op} for {operand}")


def monoid_name(reduction: str, dtype: DType) -> str:
    return f"{reduction}_{dtype.name}"


def monoid(reduction: str, dtype: DType) -> str:
    """The definition of a type that tells the templates how to reduce."""
    rounds = reduction == "add" and dtype.kind == "f"
    return (
        f"struct {monoid_name(reduction, dtype)} {{\n"
        f"  typedef {c_type(dtype)} T;\n"
        f"  static constexpr bool rounds = {literal(rounds, BOOL)};\n"
        f"  INLINE static T identity() {{ return {literal(identity(reduction, dtype), dtype)}; }}\n"
        f"  INLINE static T of(T x, T y) {{ return {expression(reduction, dtype, dtype, ('x', 'y'))}; }}\n"
        "};\n"
    )
