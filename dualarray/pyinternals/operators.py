"""Tells which operator a frame is running, from its current instruction."""

import dis
import sys
from types import FrameType
from typing import Any

from dualarray.pyinternals import self_test

_ARITHMETIC = "+ - * / // % ** @ << >> & | ^".split()  # noqa: SIM905
_CODE = compile("; ".join(f"a {symbol}= a {symbol} b" for symbol in _ARITHMETIC), "", "exec")
#: By opcode and argument. From Python 3.14 a subscript has the same opcode, with another argument.
_SYMBOLS = {
    (each.opcode, each.arg): each.argrepr
    for each in dis.get_instructions(_CODE)
    if each.opname == "BINARY_OP"
}


def _symbol(frame: FrameType) -> str:
    opcode, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return "compare" if dis.opname[opcode] == "COMPARE_OP" else _SYMBOLS.get((opcode, argument), "")


def running_operator(depth: int) -> str:
    """The operator, such as ``+=`` or ``compare``, that is running `depth` frames above the caller, if any."""
    frame = sys._getframe(depth).f_back
    return _symbol(frame) if frame is not None and _reads_operators() else ""


@self_test
def _reads_operators() -> bool:
    methods = dict.fromkeys(("__mod__", "__lt__", "__getitem__"), lambda *_: _symbol(sys._getframe(1)))
    probe: Any = type("Probe", (), methods)()
    found = [probe % 1, probe < 1, probe[1]]
    probe %= 1
    return [*found, probe] == ["%", "compare", "", "%="]
