"""Finds the syntax tree of a function: from its text if that is the code that would run, or else its bytecode."""

import __future__

import ast
import copy
import functools
import linecache
import sys
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from dualarray.pyinternals.decompiler import Unreadable, decompile, fingerprint
from dualarray.pyinternals.parsing import parse

Definition: TypeAlias = ast.FunctionDef | ast.Lambda


class Source(NamedTuple):
    definition: Definition
    filename: str
    lines: list[str]

    def where(self, node: Any) -> str:
        """The place of a node, and its line, for the end of a message."""
        text = self.lines[node.lineno - 1].strip() if self.lines else "(the text of this line is lost)"
        return f"at {self.filename}:{node.lineno}:\n    {text}"


@functools.lru_cache(maxsize=256)
def _compiles_to(definition: Definition, code: CodeType) -> bool:
    if any(name.startswith("@py") for name in code.co_varnames + code.co_names):
        return True  # pytest has rewritten its assertions, from the file as it is now
    enclosure: Any = parse(f"def enclosure({', '.join(code.co_freevars)}): pass")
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
    mine = fingerprint(code)
    return any(isinstance(each, CodeType) and fingerprint(each) == mine for each in outer.co_consts)


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> list[Definition]:
    try:
        return [node for node in ast.walk(parse(text)) if isinstance(node, Definition)]
    except SyntaxError:
        return []


def _first_line(definition: Definition) -> int:
    return min(node.lineno for node in (definition, *getattr(definition, "decorator_list", ())))


def _from_text(code: CodeType, names: dict[str, Any]) -> tuple[Definition | None, list[str]]:
    """The definition in the text of the code's file that compiles to it, if there is one, and that text."""
    filename = code.co_filename
    lines = linecache.getlines(filename, names)
    if not lines and filename == "<string>" and sys.argv[:1] == ["-c"]:
        lines = sys.orig_argv[-len(sys.argv)].splitlines(keepends=True)
    for attempt in range(2 if lines else 0):
        if attempt:  # the file may have been edited and imported again
            linecache.checkcache(filename)
            lines = linecache.getlines(filename, names)
        for definition in _definitions("".join(lines)):
            if _first_line(definition) == code.co_firstlineno and _compiles_to(definition, code):
                return definition, lines
    return None, lines


@functools.lru_cache(maxsize=1024)
def _decompiled(code: CodeType) -> Definition | None:
    try:
        definition = ast.fix_missing_locations(decompile(code))
        return definition if _compiles_to(definition, code) else None
    except (TypeError, Unreadable, ValueError):
        return None


#: By id, the copies of code that have hooks in their loops, with the definitions that they were made from.
rewritten: dict[int, tuple[CodeType, Definition]] = {}
#: By id, the code objects whose `exact_definition` has been found.
_exact: dict[int, tuple[CodeType, Definition | None]] = {}


def exact_definition(code: CodeType, names: dict[str, Any]) -> Definition | None:
    """A syntax tree that compiles to this very code, whose globals are `names`, or None if none is to be had."""
    if id(code) in rewritten:
        return rewritten[id(code)][1]
    if id(code) not in _exact:
        if len(_exact) >= 4096:
            _exact.clear()
        _exact[id(code)] = code, _from_text(code, names)[0] or _decompiled(code)
    return _exact[id(code)][1]


def source_of(function: Any) -> Source:
    code: CodeType = function.__code__
    name, filename = function.__qualname__, code.co_filename
    if id(code) in rewritten:
        return Source(rewritten[id(code)][1], filename, linecache.getlines(filename, function.__globals__))
    definition, lines = _from_text(code, function.__globals__)
    if definition is not None:
        return Source(definition, filename, lines)
    try:
        return Source(decompile(code), filename, [])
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
