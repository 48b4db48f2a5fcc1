"""Reads bytecode: recovers a function's syntax tree, and tells whether two code objects do the same."""

import ast
import bisect
import dis
import sys
from types import CodeType
from typing import Any

from dualarray.pyinternals import self_test
from dualarray.pyinternals.decompiler.control_flow import read_function
from dualarray.pyinternals.decompiler.stack_machine import Unreadable

__all__ = ["Unreadable", "decompile", "fingerprint"]

#: Instructions that differ with how the rest of the file was compiled, and carry no meaning of their own.
_INCIDENTAL = frozenset({"EXTENDED_ARG", "NOP", "NOT_TAKEN", "PUSH_NULL", "RESUME"})

_SAMPLE = """def f(x, y):
    for i in range(3):
        x, y = (y, -x) if 0 < i < 2 or x is None else (max(x, y, key=abs), (x, 2.5)[1:][0] * y.real)
        while x > 4 and not y == 1:
            x /= 3
        if x == -1:
            break
    return x - y"""


@self_test
def sample_survives_decompiling() -> bool:
    original: dict[str, Any] = {}
    exec(_SAMPLE, original)
    recovered: dict[str, Any] = {}
    tree = ast.Module([read_function(original["f"].__code__)], [])
    for node in ast.walk(tree):
        vars(node).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
        if isinstance(node, ast.If):
            node.body = node.body or [ast.Pass(lineno=1, col_offset=0)]
    exec(compile(tree, "", "exec"), recovered)
    agrees = all(original["f"](x, y) == recovered["f"](x, y) for x in (-7, 1, 50) for y in (1, 9))
    return agrees and sys.version_info < (3, 16)


def decompile(code: CodeType) -> ast.FunctionDef:
    """The definition of a function that does what `code` does. Raises `Unreadable` if it is not certain."""
    if not sample_survives_decompiling():
        raise Unreadable(f"the bytecode of Python {sys.version.split()[0]}", code.co_firstlineno)
    return read_function(code)


def fingerprint(code: CodeType) -> list[Any]:
    """The arguments and instructions of `code`, in a form that does not depend on the rest of its file."""
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _INCIDENTAL]
    offsets = [each.offset for each in instructions]
    marks: list[Any] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for instruction in instructions:
        value = instruction.argval
        if isinstance(value, CodeType):
            marks.append(fingerprint(value))
        elif instruction.opcode in dis.hasname:
            marks.append(value)
        elif instruction.opcode in dis.hasjrel:
            marks.append((instruction.opname, bisect.bisect_left(offsets, value)))
        else:
            name = instruction.opname.replace("_BORROW", "")
            marks.append((name, value if isinstance(value, frozenset) else repr(value)))
    return marks
