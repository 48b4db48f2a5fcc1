"""Tells from a function's bytecode whether it has loops, and how much arithmetic they hold."""

import dis
from types import CodeType

from dualarray.pyinternals import self_test

_BACKWARD = frozenset(
    op for name, op in dis.opmap.items() if "BACKWARD" in name and "NO_INTERRUPT" not in name
)


def _count(code: CodeType) -> int | None:
    ops, args = code.co_code[::2], code.co_code[1::2]
    counts = [_count(each) for each in code.co_consts if isinstance(each, CodeType)]
    for position in () if _BACKWARD.isdisjoint(ops) else (p for p, op in enumerate(ops) if op in _BACKWARD):
        distance = args[position] + (args[position - 1] << 8 if ops[position - 1] == dis.EXTENDED_ARG else 0)
        counts.append(ops.count(dis.opmap["BINARY_OP"], max(0, position - distance), position))
    return max((count for count in counts if count is not None), default=None)


@self_test
def loops_are_found() -> bool:
    looping, straight = (compile(text, "", "exec") for text in ("while a: a = a * 2 + b", "a = a * 2"))
    return (_count(looping), _count(straight)) == (2, None)


def operators_in_loop(code: CodeType) -> int | None:
    """The most binary operators in a loop of this code or of code nested in it. None if it has no loop."""
    return _count(code) if loops_are_found() else 1 << 30
