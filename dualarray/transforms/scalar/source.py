"""Finds the syntax tree of a function, and makes sure that it is the code that would run."""

import ast
import copy
import dis
import functools
import linecache
import sys
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

#: Instructions that differ with how the rest of the file was compiled, and carry no meaning of their own.
_INCIDENTAL = frozenset({"EXTENDED_ARG", "NOP", "PUSH_NULL", "RESUME"})


class Source(NamedTuple):
    definition: Definition
    filename: str
    lines: list[str]

    def where(self, node: Any) -> str:
        """The place of a node, and its line, for the end of a message."""
        return f"at {self.filename}:{node.lineno}:\n    {self.lines[node.lineno - 1].strip()}"


def _fingerprint(code: CodeType) -> list[Any]:
    marks: list[Any] = []
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            marks.append(_fingerprint(instruction.argval))
        elif instruction.opcode in dis.hasname:
            marks.append(instruction.argval)
        elif instruction.opname not in _INCIDENTAL:
            plain = instruction.opcode in dis.hasjrel or isinstance(instruction.argval, frozenset)
            marks.append((instruction.opname, None if plain else repr(instruction.argval)))
    return marks


def _compiles_to(definition: Definition, code: CodeType) -> bool:
    if any(name.startswith("@py") for name in code.co_varnames + code.co_names):
        return True  # pytest has rewritten its assertions, from the file as it is now
    enclosure: Any = ast.parse(f"def enclosure({', '.join(code.co_freevars)}): pass")
    alone = copy.copy(definition)
    enclosure.body[0].body = [ast.Expr(alone) if isinstance(alone, ast.Lambda) else alone]
    if isinstance(alone, ast.FunctionDef) and alone.name not in code.co_freevars:
        enclosure.body[0].body.insert(0, ast.Global([alone.name]))
    try:
        module = compile(ast.fix_missing_locations(enclosure), "", "exec", dont_inherit=True)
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
    if lines:
        raise OSError(
            f"elementwise: the text of {name} at {filename}:{code.co_firstlineno} is not what Python compiled. "
            "If the file has been edited since, import it again."
        )
    raise OSError(
        f"elementwise: needs the source text of {name}, and Python has kept none for {filename}, as happens with "
        "exec, standard input and the prompt before Python 3.13. Define it in a file, a notebook or IPython."
    )


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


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
