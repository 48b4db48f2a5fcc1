"""The globals, closure variables and attributes that each line of a code object loads and stores.

An instruction that is not known here counts as both a load and a store of the name that it carries, and as
any use of the value before it. So a new opcode costs precision and not safety.
"""

import dis
import enum
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from dualarray.pyinternals import self_test


class Scope(enum.Enum):
    GLOBAL = "global"
    CELL = "cell"
    ATTRIBUTE = "attribute"
    MODULE = "module"
    #: A string constant that is the last argument of a call.
    ARGUMENT = "argument"


class Item(NamedTuple):
    """A subscript by a constant."""

    key: Any
    is_store: bool = False


#: The attributes and items that are taken in turn from a loaded value. Anything may be done with the last.
Use: TypeAlias = tuple[str | Item, ...]

#: The use of a function such as ``getattr`` whose second argument is a constant, which has its own access.
WITH_CONSTANT_NAME: Use = ("<constant name>",)


class Access(NamedTuple):
    """A load with its use, or a store if that is None."""

    scope: Scope
    name: str
    use: Use | None


class _Step(NamedTuple):
    """An instruction in terms that do not depend on the version of Python."""

    kind: str
    value: Any
    line: int | None


_SKIPPED = frozenset({"CACHE", "EXTENDED_ARG", "KW_NAMES", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL"})
_KINDS = {
    "BINARY_SUBSCR": "subscript",
    "CALL": "call",
    "IMPORT_NAME": "import",
    "LOAD_ATTR": "load attribute",
    "LOAD_CONST": "constant",
    "LOAD_DEREF": "load cell",
    "LOAD_GLOBAL": "load global",
    "LOAD_METHOD": "load attribute",
    "LOAD_SMALL_INT": "constant",
    "MATCH_CLASS": "match",
    "STORE_ATTR": "store attribute",
    "STORE_DEREF": "store cell",
    "STORE_GLOBAL": "store global",
    "STORE_SUBSCR": "store item",
}
_OPERANDS = ("constant", "load cell", "load global", "load local")
_BY_NAME = frozenset({"__getattribute__", "__setattr__", "getattr", "hasattr", "setattr"})
_FORMAT_FIELD = re.compile(r"\{[^{}:!]*\.[^{}:!]*")


def _steps(code: CodeType) -> Iterator[_Step]:
    for each in dis.get_instructions(code):
        name, line = each.opname, each.positions and each.positions.lineno
        if name in _KINDS:
            yield _Step(_KINDS[name], each.argval, line)
        elif name == "BINARY_OP" and each.argrepr == "[]":
            yield _Step("subscript", None, line)
        elif name == "COPY" and each.arg == 2:
            yield _Step("copy", None, line)
        elif "_FAST" in name:  # one instruction may stand for two, as STORE_FAST_LOAD_FAST does
            variables = each.argval if type(each.argval) is tuple else (each.argval,)
            for verb, variable in zip(re.findall(r"([A-Z]+)_FAST", name), variables, strict=True):
                yield _Step("store local" if verb == "STORE" else "load local", variable, line)
        elif each.opcode in dis.hasname:
            scope = "global" if name.endswith(("_NAME", "_GLOBAL", "_GLOBALS")) else "attribute"
            yield from (_Step(f"{verb} {scope}", each.argval, line) for verb in ("load", "store"))
        elif each.opcode in dis.hasfree and name not in ("LOAD_CLOSURE", "MAKE_CELL"):
            yield from (_Step(f"{verb} cell", each.argval, line) for verb in ("load", "store"))
        elif name not in _SKIPPED:
            yield _Step("other", None, line)


class _Reader:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self.steps = [*_steps(code), *[_Step("other", None, None)] * 5]
        self._local_loads: dict[str, list[int]] = defaultdict(list)
        for position, step in enumerate(self.steps):
            if step.kind == "load local":
                self._local_loads[step.value].append(position)

    def _chain(self, position: int) -> tuple[Use, int]:
        """What is taken from the value that is loaded at `position`, and where the steps that follow begin."""
        use: list[str | Item] = []
        while True:
            step, *following = self.steps[position + 1 : position + 5]
            kinds = [each.kind for each in following]
            if step.kind == "load attribute":
                use.append(step.value)
                position += 1
            elif step.kind != "constant" or type(step.value) not in (int, str):
                return tuple(use), position + 1
            elif kinds[0] == "subscript":
                use.append(Item(step.value))
                position += 2
            elif kinds[0] == "store item" or kinds == ["copy", "copy", "subscript"]:  # the second is ``+=``
                return (*use, Item(step.value, kinds[0] == "store item")), position + 1
            else:
                return tuple(use), position + 1

    def local_uses(self, name: str) -> set[Use]:
        if name in self._code.co_cellvars:
            return {()}
        return {self._chain(position)[0] for position in self._local_loads[name]}

    def _uses(self, position: int) -> set[Use]:
        """The uses of a load. A value that goes straight into a local variable has those of the variable."""
        use, end = self._chain(position)
        if self.steps[end].kind != "store local":
            return {use}
        return {use + later for later in self.local_uses(self.steps[end].value)} or {use}

    def _after_operand(self, position: int) -> int:
        return self._chain(position)[1] if self.steps[position].kind in _OPERANDS else position

    def _constant_name(self, position: int) -> str | None:
        """The name in ``getattr(x, "name")`` or ``setattr(x, "name", y)``, where the operands are simple."""
        second = self._after_operand(position + 1)
        step = self.steps[second]
        if second == position + 1 or step.kind != "constant" or type(step.value) is not str:
            return None
        return step.value if self.steps[self._after_operand(second + 1)].kind == "call" else None

    def accesses(self, position: int) -> Iterator[Access]:
        kind, value, _ = self.steps[position]
        verb, _, scope = kind.partition(" ")
        if verb == "load" and scope != "local":
            if value in _BY_NAME and (name := self._constant_name(position)):
                yield Access(Scope(scope), value, WITH_CONSTANT_NAME)
                yield from (Access(Scope.ATTRIBUTE, name, use) for use in ((), None))
            else:
                yield from (Access(Scope(scope), value, use) for use in self._uses(position))
        elif verb == "store" and scope not in ("item", "local"):
            yield Access(Scope(scope), value, None)
        elif kind == "import":
            yield Access(Scope.MODULE, "." * self.steps[position - 2].value + value, ())
        elif kind == "match":  # a class pattern reads attributes that no instruction names
            yield Access(Scope.ATTRIBUTE, "__dict__", ())
        elif kind == "constant" and type(value) is str:
            for field in _FORMAT_FIELD.findall(value):
                yield from (Access(Scope.ATTRIBUTE, name, ()) for name in re.findall(r"\.(\w+)", field))
            if self.steps[position + 1].kind == "call":
                yield Access(Scope.ARGUMENT, value, ())


@functools.lru_cache(maxsize=4096)
def accesses_by_line(code: CodeType) -> dict[int | None, Sequence[Access]]:
    """The accesses of each line that has any, apart from those of nested functions. Do not change it."""
    reader = _Reader(code)
    lines: dict[int | None, dict[Access, None]] = defaultdict(dict)
    for position, step in enumerate(reader.steps):
        for access in reader.accesses(position):
            lines[step.line][access] = None
    return {line: tuple(accesses) for line, accesses in lines.items()}


def parameter_uses(code: CodeType, parameter: int | str) -> set[Use]:
    """The uses of the argument at this position, or with this keyword."""
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if isinstance(parameter, int):
        parameter = named[parameter] if parameter < code.co_argcount else ""
    return _Reader(code).local_uses(parameter) if parameter in named else {()}


def nested_codes(code: CodeType) -> list[CodeType]:
    """A code object and those of the functions that it defines, at any depth."""
    codes = [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
    return codes


def definition_of(code: CodeType) -> tuple[str, int, str]:
    """The place in the source that a code object comes from, which a rewritten copy of it shares."""
    return code.co_filename, code.co_firstlineno, code.co_name


@self_test
def accesses_are_found() -> bool:
    source = "def f(a):\n def g(p):\n  log['x'].append(a)\n  p.t += 1\n  q = p.s\n  q[0] = getattr(p, 'u')"
    inner = nested_codes(compile(source, "", "exec"))[-1]
    found = {line: set(accesses) for line, accesses in accesses_by_line(inner).items()}
    return (
        found[3] >= {Access(Scope.GLOBAL, "log", (Item("x"), "append")), Access(Scope.CELL, "a", ())}
        and found[4] == {Access(Scope.ATTRIBUTE, "t", ()), Access(Scope.ATTRIBUTE, "t", None)}
        and found[5] == {Access(Scope.ATTRIBUTE, "s", (Item(0, True),))}
        and found[6]
        >= {Access(Scope.GLOBAL, "getattr", WITH_CONSTANT_NAME), Access(Scope.ATTRIBUTE, "u", ())}
    )
