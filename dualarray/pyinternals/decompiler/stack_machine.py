"""Turns the instructions of Python's stack machine that do not jump back into expressions and statements."""

import ast
import dis
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from dualarray.pyinternals.parsing import parse

#: The placeholder that the machine keeps beside a function that is about to be called.
_NULL = ast.Constant(None)

#: How many entries of the stack a ``for`` loop holds. From 3.15 on, an index lies above the iterator.
FOR_SLOTS = 1 + (sys.version_info >= (3, 15))

_IDLE = "CACHE COPY_FREE_VARS EXTENDED_ARG MAKE_CELL NOP NOT_TAKEN PRECALL RESUME TO_BOOL CONVERT_VALUE FORMAT_SIMPLE"
_UNARY = {"UNARY_NEGATIVE": "-", "UNARY_NOT": "not ", "UNARY_INVERT": "~", "UNARY_POSITIVE": "+"}


class Unreadable(Exception):
    """The code has something that cannot be recovered from bytecode. The arguments are what, and its line."""


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def store(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def located(node: Any, line: int) -> Any:
    """The node, with this line for those of its parts that have none."""
    if not hasattr(node, "lineno"):
        node.lineno, node.col_offset = line, 0
        for child in ast.iter_child_nodes(node):
            located(child, line)
    return node


def _operation(text: str, *operands: ast.expr) -> ast.expr:
    """The one operator in `text`, applied to the operands."""
    match parse(text, mode="eval").body:
        case ast.UnaryOp(op):
            return ast.UnaryOp(op, *operands)
        case ast.BinOp(op=op):
            return ast.BinOp(operands[0], op, operands[1])
        case ast.Compare(ops=ops):
            return ast.Compare(operands[0], ops, [operands[1]])
    raise AssertionError(text)


class Machine:
    """A stack of expressions, and the statements that come before them."""

    def __init__(self, stack: list[Any], define: Callable[[CodeType], ast.FunctionDef]) -> None:
        self.stack, self.define = list(stack), define
        self.statements: list[ast.stmt] = []
        self.keywords: tuple[str, ...] = ()
        self.line = self.offset = 0

    def pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def push(self, *nodes: Any) -> None:
        self.stack += [located(node, self.line) for node in nodes]

    def spill(self) -> None:
        """Evaluate what is on the stack now, before something can change its meaning."""
        for place, node in enumerate(self.stack):
            if not isinstance(node, ast.Constant) and not getattr(node, "id", "").startswith("."):
                name = f".{self.offset}.{place}"
                self.statements.append(located(store(name, node), self.line))
                self.stack[place] = located(load(name), self.line)

    def emit(self, statement: ast.stmt) -> None:
        self.spill()
        self.statements.append(located(statement, self.line))

    def step(self, instruction: dis.Instruction) -> None:
        op, value, arg = instruction.opname.replace("_BORROW", ""), instruction.argval, instruction.arg or 0
        stack, pop, push = self.stack, self.pop, self.push
        match op:
            case "LOAD_CONST" if isinstance(value, slice):
                push(ast.Slice(*map(ast.Constant, (value.start, value.stop, value.step))))
            case "LOAD_COMMON_CONSTANT" if not instruction.argrepr.startswith("<"):
                push(parse("\n" * (self.line - 1) + instruction.argrepr, mode="eval").body)
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                constant: Any = tuple(value) if isinstance(value, frozenset) else value
                push(ast.Constant(constant))
            case "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_DEREF" | "LOAD_CLOSURE":
                push(load(value))
            case "LOAD_FAST_LOAD_FAST":
                push(*map(load, value))
            case "LOAD_GLOBAL":
                push(*[_NULL] * (arg & 1), load(value))
            case "LOAD_ASSERTION_ERROR":
                push(load("AssertionError"))
            case "LOAD_ATTR" | "LOAD_METHOD":
                method = op == "LOAD_METHOD" or (sys.version_info >= (3, 12) and arg & 1)
                push(*[_NULL] * method, ast.Attribute(stack.pop(), value, ast.Load()))
            case "PUSH_NULL" | "GET_ITER":
                push(*[_NULL] * (FOR_SLOTS - 1 if op == "GET_ITER" else 1))
            case "STORE_FAST" | "STORE_DEREF":
                self.emit(store(value, stack.pop()))
            case "STORE_FAST_STORE_FAST":
                for name in value:
                    self.emit(store(name, stack.pop()))
            case "STORE_FAST_LOAD_FAST":
                self.emit(store(value[0], stack.pop()))
                push(load(value[1]))
            case "POP_TOP":
                if not isinstance(top := stack.pop(), (ast.Constant, ast.Name)):
                    self.emit(ast.Expr(top))
            case "COPY":
                self.spill()
                push(stack[-arg])
            case "SWAP":
                self.spill()
                stack[-1], stack[-arg] = stack[-arg], stack[-1]
            case "UNPACK_SEQUENCE":
                names = [f".{self.offset}.item{place}" for place in range(arg)]
                target = ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store())
                self.emit(ast.Assign([target], stack.pop()))
                push(*map(load, reversed(names)))
            case "BINARY_SUBSCR" | "BINARY_OP" if op == "BINARY_SUBSCR" or instruction.argrepr == "[]":
                owner, index = pop(2)
                push(ast.Subscript(owner, index, ast.Load()))
            case "BINARY_OP":
                push(_operation(f"a {instruction.argrepr.rstrip('=')} b", *pop(2)))
            case "COMPARE_OP":
                push(_operation(f"a {value} b", *pop(2)))
            case "IS_OP":
                push(_operation("a is not b" if arg else "a is b", *pop(2)))
            case "CONTAINS_OP":
                push(_operation("a not in b" if arg else "a in b", *pop(2)))
            case _ if op in _UNARY:
                push(_operation(f"{_UNARY[op]}a", stack.pop()))
            case "BINARY_SLICE":
                owner, lower, upper = pop(3)
                push(ast.Subscript(owner, ast.Slice(lower, upper, None), ast.Load()))
            case "BUILD_SLICE":
                push(ast.Slice(*pop(arg), *[None] * (3 - arg)))
            case "BUILD_TUPLE" | "BUILD_LIST":
                push(ast.Tuple(pop(arg), ast.Load()))
            case "LIST_EXTEND" | "LIST_APPEND" if arg == 1:
                first, more = pop(2)
                more = ast.Starred(more, ast.Load()) if op == "LIST_EXTEND" else more
                push(ast.Tuple([ast.Starred(first, ast.Load()), more], ast.Load()))
            case "LIST_TO_TUPLE" | "CALL_INTRINSIC_1" if (
                op == "LIST_TO_TUPLE" or instruction.argrepr.endswith(("TUPLE", "POSITIVE"))
            ):
                pass
            case "FORMAT_VALUE" | "FORMAT_WITH_SPEC" | "BUILD_STRING":
                count = arg if op == "BUILD_STRING" else 1 + bool(arg & 4 or op == "FORMAT_WITH_SPEC")
                push(ast.JoinedStr(pop(count)))
            case "KW_NAMES":
                self.keywords = value
            case "CALL" | "CALL_KW":
                self._call(arg, stack.pop().value if op == "CALL_KW" else self.keywords)
            case "CALL_FUNCTION_EX" if not arg and (sys.version_info < (3, 14) or stack.pop() is _NULL):
                push(ast.Starred(stack.pop(), ast.Load()))
                self._call(1, ())
            case "MAKE_FUNCTION":
                definition = self.define(stack.pop().value)
                definition.name = f".{self.offset}.function"
                for flag in (8, 4, 2, 1):
                    if arg & flag:
                        self._set_defaults(definition, flag, stack.pop())
                self.statements.append(definition)
                push(load(definition.name))
            case "SET_FUNCTION_ATTRIBUTE":
                self._set_defaults(self.statements[-1], arg, stack.pop(-2))
            case "IMPORT_NAME":
                level, names = (each.value for each in pop(2))
                self._import(value, level, names)
            case "IMPORT_FROM":
                push(ast.Attribute(stack[-1], value, ast.Load()))
            case _ if op not in _IDLE.split():
                raise Unreadable(f"the instruction {op}", self.line)

    def _call(self, count: int, keywords: tuple[str, ...]) -> None:
        function, *args = (each for each in self.pop(count + 2) if each is not _NULL)
        split, self.keywords = len(args) - len(keywords), ()
        self.push(ast.Call(function, args[:split], list(map(ast.keyword, keywords, args[split:]))))

    def _set_defaults(self, definition: Any, flag: int, value: Any) -> None:
        """Give a local function its defaults. Its closure goes by name, and annotations do not matter."""
        if flag == 1:
            constants = getattr(value, "value", ())
            definition.args.defaults = [
                located(ast.Constant(each), self.line) for each in constants
            ] or value.elts

    def _import(self, module: str, level: int, names: tuple[str, ...] | None) -> None:
        if level:
            raise Unreadable("a relative import", self.line)
        name = f".{self.offset}.module"
        self.emit(ast.Import([ast.alias(module, name)]))
        if not names:
            self.emit(ast.Import([ast.alias(module.partition(".")[0], name)]))
        self.push(load(name))
