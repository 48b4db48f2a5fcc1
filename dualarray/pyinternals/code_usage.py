"""What a function's bytecode says about the names that it reads and assigns."""

import dis
import re
from types import CodeType
from typing import NamedTuple

from dualarray.pyinternals import self_test

#: Through these, code can read any name.
_REFLECTIVE = frozenset({"eval", "exec", "getattr", "globals", "modules", "vars", "__dict__", "attrgetter"})
#: A handler that names one of these, or none at all, catches what `math` and Python's floats raise.
_ERRORS = frozenset(
    {"ArithmeticError", "BaseException", "Exception", "OverflowError", "ValueError", "ZeroDivisionError"}
)
_COMPUTED_GETATTR = re.compile(
    r"getattr (?!LOAD_\w+ (LOAD_ATTR )*LOAD_CONST (LOAD_\w+ (LOAD_ATTR )*|BUILD_(LIST|MAP) )?(PRE)?CALL)"
)
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_MAX_CODES = 1 << 15


class Usage(NamedTuple):
    """The names in a code object and in those nested in it."""

    code: CodeType
    globals: tuple[str, ...]
    #: The attributes, with the strings that could name one.
    attributes: frozenset[str]
    #: The globals, attributes, free variables and string keys that it assigns, unless it is a constructor.
    stores: frozenset[str]
    imports: bool
    #: Whether it may read any name; and whether it does compute one, unlike ``getattr(x, "a")`` or ``vars(x)``.
    reflects: bool
    computes_names: bool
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


def _nested(code: CodeType) -> list[CodeType]:
    codes = [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
    return codes


def _read(code: CodeType) -> Usage:
    """The bytes are decoded here, as `dis` would take seconds over a large package."""
    names: dict[str, None] = {}
    attributes: set[str] = set()
    stores: set[str] = set()
    #: A word for each instruction.
    words: list[str] = []
    for each in _nested(code):
        strings = [x for x in each.co_consts if type(x) is str and x.isidentifier()]
        strings += [x for items in each.co_consts if type(items) is tuple for x in items if type(x) is str]
        attributes.update(each.co_names, strings)
        raw, extension = each.co_code, 0
        for opcode, argument in zip(raw[::2], raw[1::2]):
            if not opcode:  # an inline cache
                continue
            opname, argument, extension = dis.opname[opcode], argument | extension, 0
            if opname == "EXTENDED_ARG":
                extension = argument << 8
                continue
            if opname == "LOAD_GLOBAL":
                names[name := each.co_names[argument >> 1]] = None
                opname = "getattr" if name == "getattr" else opname
            elif opname in ("LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                names[each.co_names[argument]] = None
            elif opname in ("STORE_ATTR", "STORE_GLOBAL"):
                stores.add(each.co_names[argument])
            elif opname == "STORE_SUBSCR":
                stores.update(strings)
            elif opname == "STORE_DEREF":
                stores.update(each.co_freevars)
            words.append(opname)
    text = " ".join(words)
    if "float" in names or "complex" in names:  # so that ``type(x) is float`` holds anywhere in the module
        names["type"] = None
    reflects = any(not _REFLECTIVE.isdisjoint(each.co_names) for each in _nested(code))
    computes = bool(_COMPUTED_GETATTR.search(text)) or not {"eval", "exec", "globals"}.isdisjoint(names)
    computes |= "attrgetter" in attributes or {"sys", "modules"} <= attributes
    handles = "PUSH_EXC_INFO POP_TOP" in text or ("CHECK_EXC_MATCH" in text and not _ERRORS.isdisjoint(names))
    assigned = frozenset(() if code.co_name in _CONSTRUCTORS else stores)
    return Usage(
        code,
        tuple(names),
        frozenset(attributes),
        assigned,
        "IMPORT_NAME" in text,
        reflects,
        computes,
        handles,
    )


def _worst_case(code: CodeType) -> Usage:
    names = frozenset(name for each in _nested(code) for name in each.co_names)
    return Usage(code, tuple(names), names, names, True, True, True, True)


@self_test
def bytecode_is_known() -> bool:
    source = "def f(x):\n import os\n try: x.b = [g(y).a for y in h]\n except: pass"
    usage = _read(compile(source, "", "exec").co_consts[0])
    return (set(usage.globals), set(usage.stores), *usage[4:]) == (
        {"g", "h"},
        {"b"},
        True,
        False,
        False,
        True,
    )
