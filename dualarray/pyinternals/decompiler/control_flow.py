"""Recovers a syntax tree from bytecode, for a function whose text is lost.

The tree means what the code means, and need not look like the text. A conditional jump becomes an ``if``
whose sides run up to the first place that no jump between them passes; code that both reach before then
is written in both. A jump backwards makes a ``while True``, and ``FOR_ITER`` a ``for``.
"""

import ast
import dis
import inspect
import sys
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, TypeAlias

from dualarray.pyinternals.decompiler.stack_machine import (
    FOR_SLOTS,
    Machine,
    Unreadable,
    load,
    located,
    store,
)
from dualarray.pyinternals.parsing import parse

#: Statements, and the stack after them, which is None if control does not get there.
Region: TypeAlias = tuple[list[Any], list[Any] | None]


@dataclass(eq=False)
class _Loop:
    """Places are indices of instructions. `escapes` are those of outer loops that this one jumps to."""

    header: int
    follow: int
    outer: "_Loop | None"
    escapes: set[int] = field(default_factory=set)
    #: The stack at `follow`, once something gets there.
    left_with: list[Any] | None = None


def _is_exit(place: int, loop: _Loop | None) -> bool:
    return loop is not None and (place in (loop.header, loop.follow) or _is_exit(place, loop.outer))


def read_function(code: CodeType) -> ast.FunctionDef:
    if code.co_exceptiontable or code.co_flags & inspect.CO_GENERATOR or ".0" in code.co_varnames:
        raise Unreadable("a comprehension, a generator, `try` or `with`", code.co_firstlineno)
    names = iter(ast.arg(name) for name in code.co_varnames)
    counts = code.co_posonlyargcount, code.co_argcount - code.co_posonlyargcount, code.co_kwonlyargcount
    only, positional, by_name = ([next(names) for _ in range(count)] for count in counts)
    rest, others = (
        next(names) if code.co_flags & flag else None for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)
    )
    definition: Any = parse("def f(): pass").body[0]
    definition.args = ast.arguments(only, positional, rest, by_name, [None] * len(by_name), others, [])
    definition.body, definition.lineno = _Reader(code).region(0, None, [], None)[0], code.co_firstlineno
    return definition


class _Reader:
    def __init__(self, code: CodeType) -> None:
        self.code, self.instructions = code, list(dis.get_instructions(code))
        places = {each.offset: place for place, each in enumerate(self.instructions)}
        self.jumps: dict[int, int] = {}
        for place, each in enumerate(self.instructions):
            if each.opcode in dis.hasjrel:
                target = places[each.argval]
                while self.instructions[target].opname == "EXTENDED_ARG":
                    target += 1
                self.jumps[place] = target
        ends = {target: place + 1 for place, target in self.jumps.items() if target <= place}
        ends |= {p: target for p, target in self.jumps.items() if self.instructions[p].opname == "FOR_ITER"}
        # `continue` goes back to the first of the two copies of a while loop's test, which starts no loop.
        copies = {header for header, end in ends.items() for h, e in ends.items() if header < h < end < e}
        self.loops = {header: end for header, end in ends.items() if header not in copies}
        self.known: dict[Any, Region] = {}

    def _join(self, start: int, least: int, loop: _Loop | None) -> int:
        """The first place from `least` on that no jump from `start` on passes."""
        while start < least:
            target = self.jumps.get(start, 0)
            least = least if _is_exit(target, loop) else max(least, target)
            start += 1
        return least

    def region(
        self, place: int, stop: int | None, stack: list[Any], loop: _Loop | None, entering: bool = False
    ) -> Region:
        """The code from `place` to `stop`. It is `entering` if `place` is where a turn of `loop` starts."""
        key = place, stop, tuple(map(ast.dump, stack)), loop, entering
        if key not in self.known:
            self.known[key] = self._region(place, stop, Machine(stack, read_function), loop, entering)
        return self.known[key]

    def _region(
        self, place: int, stop: int | None, machine: Machine, loop: _Loop | None, entering: bool
    ) -> Region:
        while place != stop:
            instruction = self.instructions[place]
            op, positions = instruction.opname, instruction.positions
            machine.offset = place
            machine.line = (positions and positions.lineno) or machine.line or self.code.co_firstlineno
            after: Region
            if loop and _is_exit(place, loop) and not entering:
                after = self._leave(place, machine, loop), None
            elif place in self.loops and not entering:
                after, place = self._loop(place, machine, loop)
            elif op in ("RETURN_VALUE", "RETURN_CONST"):
                value = machine.stack.pop() if op == "RETURN_VALUE" else ast.Constant(instruction.argval)
                after = [ast.Return(value)], None
            elif op == "RAISE_VARARGS" and instruction.arg == 1:
                after = [ast.Raise(machine.stack.pop(), None)], None
            elif "_IF_" in op:
                after, place = self._branch(place, stop, machine, loop)
            elif op.startswith("JUMP") and self.jumps[place] <= place:
                after = self.region(self.jumps[place], None, machine.stack, loop)
            else:
                if op == "KW_NAMES":
                    instruction = instruction._replace(argval=self.code.co_consts[instruction.arg or 0])
                if op != "JUMP_FORWARD":
                    machine.step(instruction)
                after, place = ([], machine.stack), self.jumps.get(place, place + 1)
            machine.statements += [located(each, machine.line) for each in after[0]]
            if after[1] is None:
                return machine.statements, None
            machine.stack, entering = list(after[1]), False
        return machine.statements, machine.stack

    def _leave(self, place: int, machine: Machine, loop: _Loop) -> list[ast.stmt]:
        if place == loop.header:
            return [ast.Continue()]
        if place == loop.follow:
            loop.left_with = machine.stack
            return [ast.Break()]
        loop.escapes.add(place)
        return [store(f".{loop.header}.escape", ast.Constant(place)), ast.Break()]

    def _branch(
        self, place: int, stop: int | None, machine: Machine, loop: _Loop | None
    ) -> tuple[Region, int]:
        op, target = self.instructions[place].opname, self.jumps[place]
        if op.endswith("OR_POP"):
            machine.spill()
        test = machine.stack.pop()
        machine.spill()
        jumping = [*machine.stack, test] if op.endswith("OR_POP") else machine.stack
        if op.endswith("NONE"):
            test = ast.Compare(test, [ast.Is()], [ast.Constant(None)])
        if target <= place or _is_exit(target, loop):
            join, jumped = place + 1, self.region(target, None, jumping, loop)
        else:
            join = self._join(place, target, loop)
            jumped = self.region(target, join, jumping, loop)
        sides = [jumped, self.region(place + 1, join, machine.stack, loop)]
        (yes, first), (no, second) = sides[::-1] if "FALSE" in op or "NOT_NONE" in op else sides
        stack = second if first is None else list(first)
        for depth, (a, b) in enumerate(zip(first or (), second or ())):
            if stack and ast.dump(a) != ast.dump(b):
                name = f".{place}.joined{depth}"
                yes, no = [*yes, store(name, a)], [*no, store(name, b)]
                stack[depth] = located(load(name), machine.line)
        return ([_conditional(test, yes, no)], stack), join

    def _loop(self, header: int, machine: Machine, outer: _Loop | None) -> tuple[Region, int]:
        machine.spill()
        end, stack = self.loops[header], machine.stack
        if self.instructions[end:] and self.instructions[end].opname == "END_FOR":
            end += 1 + (sys.version_info >= (3, 13))  # what pops the iterator
        loop = _Loop(header, self._join(header, end, outer), outer)
        statement: Any
        if self.instructions[header].opname == "FOR_ITER":
            item = f".{header}.item"
            body = self.region(header + 1, None, [*stack, located(load(item), machine.line)], loop)[0]
            otherwise, left = self.region(end, loop.follow, stack[:-FOR_SLOTS], outer)
            statement = ast.For(ast.Name(item, ast.Store()), stack[-FOR_SLOTS], body, otherwise)
            loop.left_with = loop.left_with if left is None else left
            stack = stack[:-FOR_SLOTS]
        else:
            body = self.region(header, None, stack, loop, entering=True)[0]
            statement = ast.While(ast.Constant(True), body, [])
        escape = f".{header}.escape"
        statements = [store(escape, ast.Constant(-1)), statement] if loop.escapes else [statement]
        for place in sorted(loop.escapes):
            taken = ast.Compare(load(escape), [ast.Eq()], [ast.Constant(place)])
            statements.append(ast.If(taken, self.region(place, None, stack, outer)[0], []))
        return (statements, loop.left_with), loop.follow


def _as_test(statements: list[Any]) -> tuple[ast.expr, list[Any], list[Any]] | None:
    """The test and the sides, if they are an ``if`` with nothing but assignments before it."""
    *assignments, last = statements or [None]
    if not isinstance(last, ast.If) or not all(isinstance(each, ast.Assign) for each in assignments):
        return None
    steps = [ast.NamedExpr(each.targets[0], each.value) for each in assignments]
    test = ast.Subscript(ast.Tuple([*steps, last.test], ast.Load()), ast.Constant(-1), ast.Load())
    return test if steps else last.test, last.body, last.orelse


def _conditional(test: ast.expr, yes: list[Any], no: list[Any]) -> ast.If:
    """An ``if``. Sides that lead on to the same two pieces of code came from ``and`` or ``or``, and are merged."""

    def same(a: list[Any], b: list[Any]) -> bool:
        return len(a) == len(b) and all(x is y or ast.dump(x) == ast.dump(y) for x, y in zip(a, b))

    def leads_to(side: list[Any], first: list[Any], second: list[Any]) -> ast.expr | None:
        if same(side, first) or same(side, second):
            return ast.Constant(same(side, first))
        if inner := _as_test(side):
            if same(inner[1], first) and same(inner[2], second):
                return inner[0]
            if same(inner[1], second) and same(inner[2], first):
                return ast.UnaryOp(ast.Not(), inner[0])
        return None

    for _, first, second in filter(None, map(_as_test, (yes, no))):
        if (a := leads_to(yes, first, second)) and (b := leads_to(no, first, second)):
            return ast.If(ast.IfExp(test, a, b), first, second)
    return ast.If(test, yes, no)
