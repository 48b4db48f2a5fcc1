"""Interprets expressions."""

from __future__ import annotations

import ast
import builtins
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from dualarray.frontend import python_operators, routines
from dualarray.frontend.flow import BOUND, Choice, Conflict, Flow, State, describe
from dualarray.frontend.python_operators import FLOAT, OPERATORS, operate
from dualarray.frontend.reads import LABELS, Captures, Outside, is_array, is_library
from dualarray.frontend.scalars import (
    converted,
    is_known,
    is_scalar,
    is_tuple,
    negation,
    rebuilt,
    truth,
    type_of,
)
from dualarray.frontend.source import Definition, Source
from dualarray.ops.scalar.symbols import Failure
from dualarray.pyinternals.lazy_imports import resolve_global

_METHODS: dict[str, Callable[..., Any]] = {
    "clip": np.clip,
    "item": operator.pos,
    "conj": np.conjugate,
    "conjugate": np.conjugate,
    "is_integer": routines.is_integer,
    "bit_length": routines.bit_length,
    "bit_count": routines.bit_count,
}


class UnsupportedCode(TypeError):
    """`elementwise` cannot compile a line of the function."""


class Scope(NamedTuple):
    """The function whose text is being read, the names that are its own, and the call that encloses it."""

    function: Any
    source: Source
    names: frozenset[str]
    outer: Expressions | None = None


class Closure(NamedTuple):
    """A ``lambda`` or ``def`` inside the function."""

    definition: Definition
    defaults: dict[str, Any]
    outer: Expressions


class Range(NamedTuple):
    start: Any
    stop: Any
    step: Any = 1


class Count(NamedTuple):
    start: Any = 0
    step: Any = 1


class Expressions:
    """Evaluates the expressions in one call of one function."""

    def __init__(self, flow: Flow, captures: Captures, scope: Scope) -> None:
        self.flow, self.captures, self.scope = flow, captures, scope
        self.node: Any = scope.source.definition
        #: Its variables while it is not the call in hand.
        self.suspended: State | None = None
        #: The user's line that messages show, if this function is not the user's.
        self.blamed = ""

    def where(self, node: Any) -> str:
        return self.blamed or self.scope.source.where(node)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.flow.state |= {target.id: value, BOUND + target.id: True}
        elif isinstance(target, (ast.Tuple, ast.List)):
            items = self.items(value)
            for place, each in enumerate(target.elts):
                if (
                    isinstance(each, ast.Starred)
                    and (end := place + len(items) - len(target.elts) + 1) >= place
                ):
                    items = (*items[:place], items[place:end], *items[end:])
            if len(items) != len(target.elts):
                raise TypeError(f"{len(items)} values cannot be unpacked into {len(target.elts)} names")
            for each, item in zip(target.elts, items):
                self.assign(each.value if isinstance(each, ast.Starred) else each, item)
        else:
            raise TypeError("only names can be assigned to; return what the function computes")

    @contextmanager
    def at(self, node: Any) -> Iterator[None]:
        """Whatever goes wrong inside is reported with this node's line."""
        enclosing, self.node = self.node, node
        try:
            yield
        except (UnsupportedCode, OSError):
            raise
        except Exception as error:
            reason = f"{type(error).__name__} {error}" if isinstance(error, LookupError) else error
            raise UnsupportedCode(f"elementwise: {reason}, {self.where(node)}") from None
        finally:
            self.node = enclosing

    def failure(self, error: type[BaseException], message: str) -> Failure:
        return Failure(error, f"elementwise: {message}, {self.where(self.node)}")

    def evaluate(self, node: ast.expr) -> Any:
        with self.at(node):
            method = getattr(self, f"_{type(node).__name__}", None)
            if method is None:
                raise TypeError(f"the expression `{ast.unparse(node)}` is not supported")
            return method(node)

    def scalar(self, obj: Any) -> Any:
        """A captured array that is used as a number broadcasts with the arguments."""
        if isinstance(obj, Outside) and is_array(obj.obj):
            return self.captures.symbol(obj)
        if isinstance(obj, Choice):
            return self.flow.each(obj, self.scalar)
        if not is_scalar(obj):
            raise TypeError(f"a number is needed, not {describe(obj)}")
        return obj

    def test(self, obj: Any) -> Any:
        if isinstance(obj, Choice):
            return self.flow.each(obj, self.test)
        if isinstance(obj, Outside) and not is_array(obj.obj):
            return self.captures.fixed(obj, bool)
        if isinstance(obj, Range):
            return bool(self.items(obj))
        return truth(self.scalar(obj) if isinstance(obj, (Outside, Conflict)) else obj)

    def items(self, obj: Any) -> tuple[Any, ...]:
        if isinstance(obj, Choice):
            obj = self.flow.each(obj, self.items)
        if isinstance(obj, Outside):
            return self.captures.fixed(obj, tuple) if isinstance(obj.obj, dict) else self.captures.items(obj)
        if isinstance(obj, Range) and all(map(is_known, obj)):
            return tuple(range(*obj))
        if not is_tuple(obj) and type(obj) not in (dict, np.ndarray):
            advice = "; arrays and lists that are passed in broadcast, so pass a tuple" * is_scalar(obj)
            raise TypeError(f"a tuple, a captured sequence or a range of known length is needed{advice}")
        return tuple(obj)

    def binary(self, op: ast.AST, a: Any, b: Any) -> Any:
        if type(op) not in OPERATORS:
            raise TypeError(f"the operator {type(op).__name__} is not supported")
        function = OPERATORS[type(op)]
        if isinstance(a, Choice):
            return self.flow.each(a, lambda each: self.binary(op, each, b))
        if isinstance(b, Choice):
            return self.flow.each(b, lambda each: self.binary(op, a, each))
        if (
            any((isinstance(each, LABELS) and not is_scalar(each)) or each is None for each in (a, b))
            or type(a) is type(b) is tuple
        ):
            if any(type(each) is tuple for each in (a, b)) and function is not operator.add:
                raise TypeError("tuples can only be joined with +")
            return function(a, b) if is_known(a) and is_known(b) else function(0, None)
        a, b = self.scalar(a), self.scalar(b)
        if function is operator.pow and _are_integers(a, b):
            if not is_known(b):
                advice = "an integer was raised to a negative integer power; make the base a float"
                self.flow.fail(b < 0, self.failure(ValueError, advice))
                b = python_operators.FUNCTIONS[max](b, 0)
            elif b < 0:
                a = converted(a, FLOAT)
        advice = "an integer outgrew 64 bits; start it as a float, or as np.int64 to have it wrap"
        self.flow.fail(python_operators.overflows(function, a, b), self.failure(OverflowError, advice))
        return operate(function, a, b)

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        name, call = node.id, self
        while name not in call.scope.names and call.scope.outer:
            call = call.scope.outer
        if name not in call.scope.names:
            return self._outside(name)
        state = self.flow.state if call.suspended is None else call.suspended
        if name not in state:
            raise TypeError(f"`{name}` is used before it is assigned")
        unbound = negation(state.get(BOUND + name, False))
        self.flow.fail(
            unbound, self.failure(UnboundLocalError, f"`{name}` was not assigned for some element")
        )
        if isinstance(state[name], Conflict):
            first, second = state[name]
            raise TypeError(
                f"`{name}` is {first} on one path and {second} on another; only numbers can differ"
            )
        return state[name]

    def _outside(self, name: str) -> Any:
        function = self.scope.function
        if name in function.__code__.co_freevars:
            cell = function.__closure__[function.__code__.co_freevars.index(name)]
            return self.captures.read(id(cell), lambda _: cell.cell_contents)
        names = function.__globals__
        if name not in names and not hasattr(builtins, name):
            raise TypeError(f"the name `{name}` is not defined")
        if name in names:
            resolve_global(names, name)
        return self.captures.read(
            (id(names), name), lambda _: names[name] if name in names else getattr(builtins, name)
        )

    def _Attribute(self, node: ast.Attribute) -> Any:
        return self._attribute(self.evaluate(node.value), node.attr)

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Choice):
            return self.flow.each(owner, lambda each: self._attribute(each, name))
        if isinstance(owner, Outside):
            if isinstance(owner.obj, dict) and name == "get":
                return functools.partial(routines.get, owner)
            if is_array(owner.obj) and name in ("shape", "size", "ndim", "dtype"):
                return self.captures.fixed(owner, operator.attrgetter(name))
            if is_array(owner.obj) and name in ("sum", "prod", "mean", "std", "var", "min", "max"):
                return functools.partial(getattr(np, name), owner)
            return self.captures.part(owner, getattr, name)
        if not is_known(owner):
            if name in ("real", "imag"):
                return python_operators.part(name, owner)
            if name not in (*_METHODS, "dtype", "astype"):
                raise TypeError(f"`.{name}` is not supported on a number that varies")
            return functools.partial(_METHODS[name], owner) if name in _METHODS else getattr(owner, name)
        if isinstance(owner, ModuleType) or is_scalar(owner) or is_library(owner):
            return getattr(owner, name)
        if is_tuple(owner) and name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        if is_tuple(owner):
            raise TypeError(f"`.{name}` is not supported on a tuple or list, which cannot be changed here")
        return self.captures.read((id(owner), name), lambda _: getattr(owner, name))

    def _Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        if type(index) is not tuple or all(map(_is_fixed, index)):
            return self._item(owner, index)
        if not all(map(is_scalar, index)):
            raise TypeError("a slice cannot be combined with an index that varies; write a[i][j:k]")
        return functools.reduce(self._item, index, owner)

    def _item(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, Choice):
            return self.flow.each(owner, lambda each: self._item(each, index))
        if isinstance(index, Choice):
            return self.flow.each(index, lambda each: self._item(owner, each))
        if type(owner) is dict or (type(owner) is np.ndarray and _is_fixed(index)):
            return owner[index]
        if isinstance(index, Outside):
            index = self.scalar(index)
        if isinstance(index, slice) and not _is_fixed(index):
            raise TypeError("the bounds of a slice must be written out; loop over a range")
        if isinstance(owner, Outside) and is_known(index):
            return self.captures.part(owner, operator.getitem, index)
        if isinstance(owner, Outside) and isinstance(owner.obj, dict):
            raise TypeError("the key of a dict cannot be a number that varies; use a tuple")
        items = self.items(owner)
        if is_known(index):
            return items[index]
        if index.dtype.kind not in "biu":
            raise TypeError(f"an index must be an integer, not {index.dtype}")
        count, index = len(items), converted(index, python_operators.INT)
        message = f"an index was out of range for a sequence of {count}"
        self.flow.fail((index < -count) | (index >= count), self.failure(IndexError, message))
        index = np.where(index < 0, index + count, index)

        def among(low: int, high: int) -> Any:
            middle = (low + high) // 2
            if middle == low:
                return items[low]
            return self.flow.choose(index < middle, among(low, middle), among(middle, high))

        return among(0, count)

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(each and self.evaluate(each) for each in (node.lower, node.upper, node.step)))

    def _Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return self._sequence(node.elts)

    _List = _Tuple

    def _sequence(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        parts = [
            self.items(self.evaluate(node.value)) if isinstance(node, ast.Starred) else (self.evaluate(node),)
            for node in nodes
        ]
        return sum(parts, ())

    def _GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp) -> tuple[Any, ...]:
        names = {
            each.id
            for loop in node.generators
            for each in ast.walk(loop.target)
            if isinstance(each, ast.Name)
        }
        keys, scope = names | {BOUND + name for name in names}, self.scope
        hidden = {key: value for key, value in self.flow.state.items() if key in keys}

        def expand(loops: Sequence[ast.comprehension]) -> Iterator[Any]:
            if not loops:
                yield self.evaluate(node.elt)
                return
            for item in self.items(self.evaluate(loops[0].iter)):
                self.scope = scope._replace(names=scope.names | names)
                self.assign(loops[0].target, item)
                tests = [self.test(self.evaluate(each)) for each in loops[0].ifs]
                if not all(map(is_known, tests)):
                    raise TypeError("the length of a comprehension cannot depend on the data; use a loop")
                if all(tests):
                    yield from expand(loops[1:])

        items = tuple(expand(node.generators))
        self.scope = scope
        self.flow.state = {key: value for key, value in self.flow.state.items() if key not in keys} | hidden
        return items

    _ListComp = _GeneratorExp

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.evaluate(node.value)
        self.assign(node.target, value)
        return value

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not):
            return negation(self.test(operand))
        return operate(OPERATORS[type(node.op)], self.scalar(operand))

    def _BinOp(self, node: ast.BinOp) -> Any:
        a, b = self.evaluate(node.left), self.evaluate(node.right)
        negated = isinstance(node.right, ast.UnaryOp) and isinstance(node.right.op, ast.USub)
        if isinstance(node.op, ast.Pow) and negated and _are_integers(a := self.scalar(a), b):
            a = converted(a, FLOAT)  # as in 10**-digits
        return self.binary(node.op, a, b)

    def _IfExp(self, node: ast.IfExp) -> Any:
        sides = [functools.partial(self.evaluate, side) for side in (node.body, node.orelse)]
        return self.flow.fork(self.test(self.evaluate(node.test)), *sides)

    def as_operand(self, obj: Any) -> Any:
        """`obj`, with captured arrays as numbers."""
        if is_tuple(obj):
            return rebuilt(obj, map(self.as_operand, obj))
        if isinstance(obj, Choice):
            return self.flow.each(obj, self.as_operand)
        return self.scalar(obj) if isinstance(obj, Outside) and is_array(obj.obj) else obj

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        def rest(operands: Sequence[ast.expr]) -> Any:
            first = self.evaluate(operands[0])
            if len(operands) == 1:
                return first
            sides = [lambda: rest(operands[1:]), lambda: first]
            return self.flow.fork(self.test(first), *sides[:: 1 if isinstance(node.op, ast.And) else -1])

        return rest(node.values)

    def _Compare(self, node: ast.Compare) -> Any:
        def rest(left: Any, place: int) -> Any:
            right = self.evaluate(node.comparators[place])
            holds = self._compare(node.ops[place], left, right)
            if place + 1 == len(node.ops):
                return holds
            return self.flow.fork(holds, lambda: rest(right, place + 1), lambda: False)

        return rest(self.evaluate(node.left), 0)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(left, Choice):
            return self.flow.each(left, lambda each: self._compare(op, each, right))
        if isinstance(right, Choice):
            return self.flow.each(right, lambda each: self._compare(op, left, each))
        if isinstance(op, (ast.Is, ast.IsNot)):
            if is_scalar(left) and is_scalar(right) and not (is_known(left) and is_known(right)):
                raise TypeError("`is` cannot compare numbers here; use ==")
            same = left is right
            if isinstance(left, Outside) and isinstance(right, Outside):
                same = self.captures.identical(left, right)
            return same == isinstance(op, ast.Is)
        if isinstance(op, (ast.In, ast.NotIn)) and isinstance(left, str) and isinstance(right, str):
            return (left in right) == isinstance(op, ast.In)
        if isinstance(op, (ast.In, ast.NotIn)):
            found = python_operators.FUNCTIONS[any](
                [self.binary(ast.Eq(), left, each) for each in self.items(right)]
            )
            return found if isinstance(op, ast.In) else negation(found)
        return truth(self.binary(op, left, right))

    def _Lambda(self, node: Definition) -> Closure:
        positional, spec = node.args.posonlyargs + node.args.args, node.args
        given = [*zip(positional[len(positional) - len(spec.defaults) :], spec.defaults)]
        given += [(arg, default) for arg, default in zip(spec.kwonlyargs, spec.kw_defaults) if default]
        return Closure(node, {arg.arg: self.evaluate(default) for arg, default in given}, self)


def _is_fixed(index: Any) -> bool:
    parts = (index.start, index.stop, index.step) if isinstance(index, slice) else (index,)
    return all(is_known(part) and not isinstance(part, Outside) for part in parts)


def _are_integers(*scalars: Any) -> bool:
    return all(type_of(each).dtype.kind in "bi" for each in scalars)
