"""What a function's bytecode says about the names that it reads."""

import dis
from types import CodeType
from typing import NamedTuple

#: Through these, code can read any name.
_REFLECTIVE = frozenset({"eval", "exec", "getattr", "globals", "vars", "__dict__"})
_MOST_CODES = 1 << 14


class Usage(NamedTuple):
    """Of a code object and those nested in it."""

    code: CodeType
    globals: tuple[str, ...]
    attributes: frozenset[str]
    imports: bool
    reflects: bool


#: By id, since hashing a code object reads all of it. An entry keeps its code alive.
_usages: dict[int, Usage] = {}


def usage_of(code: CodeType) -> Usage:
    usage = _usages.get(id(code))
    if usage is None:
        if len(_usages) >= _MOST_CODES:
            _usages.clear()
        usage = _usages[id(code)] = _read(code)
    return usage


def _read(code: CodeType) -> Usage:
    names: dict[str, None] = {}
    attributes, imports, codes = set(), False, [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
        for instruction in dis.get_instructions(each):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                names[instruction.argval] = None
            elif instruction.opname == "IMPORT_NAME":
                imports = True
            elif instruction.opcode in dis.hasname:
                attributes.add(instruction.argval)
    if "float" in names or "complex" in names:  # so that ``type(x) is float`` holds anywhere in the module
        names["type"] = None
    reflects = not _REFLECTIVE.isdisjoint((*names, *attributes))
    return Usage(code, tuple(names), frozenset(attributes), imports, reflects)
