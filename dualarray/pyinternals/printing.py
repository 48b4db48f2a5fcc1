"""Recognises a read that only feeds a ``print`` statement, and so needs no guard: a replay prints nothing."""

import builtins
import dis
import functools
import itertools
from types import CodeType, FrameType

from dualarray.pyinternals import self_test

#: From (line, column) to (line, column).
_Span = tuple[tuple[int, int], tuple[int, int]]


def _span(instruction: dis.Instruction) -> _Span | None:
    if instruction.positions is None or None in instruction.positions:
        return None
    first, last, start, end = instruction.positions
    return (first, start), (last, end)  # type: ignore[return-value]


@functools.lru_cache(maxsize=256)
def _printing(code: CodeType) -> frozenset[int]:
    """The offsets of the instructions in statements ``print(...)`` that assign nothing."""
    instructions = list(dis.get_instructions(code))
    names = {
        span[0]: each.offset
        for each in instructions
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME") and each.argval == "print" and (span := _span(each))
    }
    offsets: set[int] = set()
    for call, after in itertools.pairwise(instructions):
        span = _span(call)
        if call.opname.startswith("CALL") and after.opname == "POP_TOP" and span and span[0] in names:
            inside = [each for each in instructions if names[span[0]] <= each.offset <= call.offset]
            if not any(each.opname.startswith("STORE") for each in inside):
                offsets.update(range(names[span[0]], after.offset))
    return frozenset(offsets)


def is_printing(frame: FrameType | None) -> bool:
    return (
        frame is not None
        and print_is_found()
        and frame.f_lasti in _printing(frame.f_code)
        and frame.f_globals.get("print", builtins.print) is builtins.print
    )


@self_test
def print_is_found() -> bool:
    return not _printing(compile("y = print(x)", "", "exec")) and bool(
        _printing(compile("print(x)", "", "exec"))
    )
