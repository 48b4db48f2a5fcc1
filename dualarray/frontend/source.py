"""Finds the syntax tree of a function: from its text if that is the code that would run, or else its bytecode."""

import __future__

import ast
import bisect
import copy
import dis
import functools
import linecache
import sys
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from dualarray.frontend.bytecode import decompiled
from dualarray.frontend.instructions import Unreadable

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

#: Instructions that differ with how the rest of the file was compiled, and carry no meaning of their own.
_INCIDENTAL = frozenset({"EXTENDED_ARG", "NOP", "PUSH_NULL", "RESUME"})


class Source(NamedTuple):
    definition: Definition
    filename: str
    lines: list[str]

    def where(self, node: Any) -> str:
        """The place of a node, and its line, for the end of a message."""
        text = self.lines[node.lineno - 1].strip() if self.lines else "(the text of this line is lost)"
        return f"at {self.filename}:{node.lineno}:\n    {text}"


def _fingerprint(code: CodeType) -> list[Any]:
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _INCIDENTAL]
    offsets = [each.offset for each in instructions]
    marks: list[Any] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for instruction in instructions:
        value = instruction.argval
        if isinstance(value, CodeType):
            marks.append(_fingerprint(value))
        elif instruction.opcode in dis.hasname:
            marks.append(value)
        elif instruction.opcode in dis.hasjrel:
            marks.append((instruction.opname, bisect.bisect_left(offsets, value)))
        else:
            marks.append((instruction.opname, value if isinstance(value, frozenset) else repr(value)))
    return marks


@functools.lru_cache(maxsize=256)
def _compiles_to(definition: Definition, code: CodeType) -> bool:
    if any(name.startswith("@py") for name in code.co_varnames + code.co_names):
        return True  # pytest has rewritten its assertions, from the file as it is now
    enclosure: Any = ast.parse(f"def enclosure({', '.join(code.co_freevars)}): pass")
    alone = copy.copy(definition)
    enclosure.body[0].body = [ast.Expr(alone) if isinstance(alone, ast.Lambda) else alone]
    if isinstance(alone, ast.FunctionDef) and alone.name not in code.co_freevars:
        enclosure.body[0].body.insert(0, ast.Global([alone.name]))
    try:
        flags = code.co_flags & __future__.annotations.compiler_flag
        module = compile(ast.fix_missing_locations(enclosure), "", "exec", flags, dont_inherit=True)
    except SyntaxError:
        return False
    outer = next(each for each in module.co_consts if isinstance(each, CodeType))
    mine = _fingerprint(code)
    return any(isinstance(each, CodeType) and _fingerprint(each) == mine for each in outer.co_consts)


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> list[Definition]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition)]
    except SyntaxError:
        return []


def _first_line(definition: Definition) -> int:
    return min(node.lineno for node in (definition, *getattr(definition, "decorator_list", ())))


def source_of(function: Any) -> Source:
    code: CodeType = function.__code__
    name, filename = function.__qualname__, code.co_filename
    lines = linecache.getlines(filename, function.__globals__)
    if not lines and filename == "<string>" and sys.argv[:1] == ["-c"]:
        lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    for attempt in range(2 if lines else 0):
        if attempt:  # the file may have been edited and imported again
            linecache.checkcache(filename)
            lines = linecache.getlines(filename, function.__globals__)
        for definition in _definitions("".join(lines)):
            if _first_line(definition) == code.co_firstlineno and _compiles_to(definition, code):
                return Source(definition, filename, lines)
    try:
        return Source(decompiled(code), filename, [])
    except Unreadable as error:
        what, line = error.args
    if lines:
        reason = "its text is not what Python compiled. If the file has been edited since, import it again"
    else:
        reason = (
            "Python has kept no text for it, as happens with exec, standard input and the prompt before "
            "Python 3.13. Define it in a file, a notebook or IPython"
        )
    raise OSError(
        f"elementwise: needs the source text of {name} to read {what} at {filename}:{line}, and {reason}."
    )


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


@functools.lru_cache(maxsize=256)
def local_names(definition: Definition) -> frozenset[str]:
    names = {arg.arg for arg in ast.walk(definition.args) if isinstance(arg, ast.arg)}
    stack: list[ast.AST] = list(definition.body) if isinstance(definition.body, list) else [definition.body]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(imported_name(node))
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, ast.Lambda):
            target = node.target if isinstance(node, ast.comprehension) else None
            stack += [child for child in ast.iter_child_nodes(node) if child is not target]
    return frozenset(names)
