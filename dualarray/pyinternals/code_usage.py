"""What a function's bytecode says about the names that it reads."""

import dis
import itertools
from types import CodeType
from typing import NamedTuple

from dualarray.pyinternals import self_test

#: Through these, code can read any name.
_REFLECTIVE = frozenset({"eval", "exec", "getattr", "globals", "modules", "vars", "__dict__"})
#: A handler that names one of these, or none at all, catches what `math` and Python's floats raise.
_ERRORS = frozenset(
    {"ArithmeticError", "BaseException", "Exception", "OverflowError", "ValueError", "ZeroDivisionError"}
)
_MAX_CODES = 1 << 14


class Usage(NamedTuple):
    """Of a code object and those nested in it."""

    code: CodeType
    globals: tuple[str, ...]
    attributes: frozenset[str]
    imports: bool
    reflects: bool
    handles_errors: bool


#: By id, since hashing a code object reads all of it. An entry keeps its code alive.
_usages: dict[int, Usage] = {}


def usage_of(code: CodeType) -> Usage:
    usage = _usages.get(id(code))
    if usage is None:
        if len(_usages) >= _MAX_CODES:
            _usages.clear()
        usage = _usages[id(code)] = _read(code) if bytecode_is_known() else _worst_case(code)
    return usage


def _read(code: CodeType) -> Usage:
    names: dict[str, None] = {}
    attributes, imports, codes = set(), False, [code]
    opcodes: list[str] = []
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
        for instruction in dis.get_instructions(each):
            opcodes.append(instruction.opname)
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                names[instruction.argval] = None
            elif instruction.opname == "IMPORT_NAME":
                imports = True
            elif instruction.opcode in dis.hasname:
                attributes.add(instruction.argval)
    if "float" in names or "complex" in names:  # so that ``type(x) is float`` holds anywhere in the module
        names["type"] = None
    reflects = not _REFLECTIVE.isdisjoint((*names, *attributes))
    catches_all = ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(opcodes)
    handles_errors = catches_all or ("CHECK_EXC_MATCH" in opcodes and not _ERRORS.isdisjoint(names))
    return Usage(code, tuple(names), frozenset(attributes), imports, reflects, handles_errors)


def _worst_case(code: CodeType) -> Usage:
    names = [
        *code.co_names,
        *(x for c in code.co_consts if isinstance(c, CodeType) for x in usage_of(c).globals),
    ]
    return Usage(code, tuple(names), frozenset(names), True, True, True)


@self_test
def bytecode_is_known() -> bool:
    source = "def f(x):\n import os\n try: return [g(y).a for y in x]\n except: pass"
    return _read(compile(source, "", "exec").co_consts[0])[1:] == (("g",), frozenset("a"), True, False, True)
