"""Interprets expressions."""

import ast
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dualarray.array.dualarray import DualArray
from dualarray.loops.symbols import NotRollable
from dualarray.loops.syntax import as_function, syntax_of
from dualarray.loops.tracing.calls import Calls
from dualarray.loops.tracing.flow import Flow
from dualarray.loops.tracing.frames import Frame, Function
from dualarray.loops.tracing.places import UNBOUND, DictPlace, Instance
from dualarray.ops import ufuncs as ew
from dualarray.transforms.adoption import unadopted

_NAMES: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{
        ast.BitAnd: "and",
        ast.BitOr: "or",
        ast.BitXor: "xor",
        ast.USub: "neg",
        ast.UAdd: "pos",
        ast.Invert: "invert",
    },
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}


def operator_of(node: ast.AST, in_place: bool = False) -> Any:
    return getattr(operator, f"__{'i' * in_place}{_NAMES[type(node)]}__")


class Expressions:
    """Evaluates expressions in one frame."""

    def __init__(self, flow: Flow, calls: Calls, frame: Frame) -> None:
        self.flow, self.calls, self.frame, self.containers = flow, calls, frame, calls.containers

    def evaluate(self, node: Any) -> Any:
        calls, containers, objects = self.calls, self.containers, self.flow.objects
        match node:
            case None:
                return None
            case ast.Constant():
                return node.value
            case ast.Name():
                place, key = self.frame.locate(node.id)
                value = place.get(key)
                is_builtin = value is UNBOUND and place.original is self.frame.names
                return containers.bound_value(self.frame.builtin(key) if is_builtin else value, node.id)
            case ast.BinOp():
                return calls.operate(
                    operator_of(node.op), self.evaluate(node.left), self.evaluate(node.right)
                )
            case ast.UnaryOp(op=ast.Not()):
                return self._negation(calls.truth(self.evaluate(node.operand)))
            case ast.UnaryOp():
                return calls.operate(operator_of(node.op), self.evaluate(node.operand))
            case ast.BoolOp():
                return self._short_circuit(
                    type(node.op) is ast.And, [lambda x=x: self.evaluate(x) for x in node.values]
                )
            case ast.Compare():
                return self._comparison(self.evaluate(node.left), node.ops, node.comparators)
            case ast.IfExp():
                return self.choose(
                    self.evaluate(node.test),
                    lambda: self.evaluate(node.body),
                    lambda: self.evaluate(node.orelse),
                )
            case ast.Attribute():
                return containers.get_attribute(self.evaluate(node.value), node.attr)
            case ast.Subscript():
                return containers.get_item(self.evaluate(node.value), self.evaluate(node.slice))
            case ast.Slice():
                return slice(*map(self.evaluate, (node.lower, node.upper, node.step)))
            case ast.Call():
                return self._call(node)
            case ast.Tuple():
                return tuple(self._unpacked(node.elts))
            case ast.List():
                return objects.new_list(self._unpacked(node.elts))
            case ast.Dict():
                return objects.new_dict(
                    self._mapping(zip((key and self.evaluate(key) for key in node.keys), node.values))
                )
            case ast.ListComp() | ast.GeneratorExp():
                return self._comprehension(node, summed=False)
            case ast.DictComp():
                return objects.new_dict(calls.builtins.mapping(self._comprehension(node, summed=False)))
            case ast.Lambda():
                return self.define(node)
            case ast.NamedExpr():
                self.assign(node.target, value := self.evaluate(node.value))
                return value
        raise NotRollable(
            "it formats text"
            if isinstance(node, ast.JoinedStr)
            else f"it has a {type(node).__name__} expression"
        )

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name():
                self.flow.journal.write(*self.frame.locate(target.id), value)
            case ast.Attribute():
                self.containers.set_attribute(self.evaluate(target.value), target.attr, value)
            case ast.Subscript():
                self.containers.set_item(
                    self.evaluate(target.value), self.evaluate(target.slice), value, self.calls.exported
                )
            case ast.Tuple() | ast.List():
                items = self.containers.items(value)
                for number, each in enumerate(target.elts):
                    if isinstance(each, ast.Starred):
                        end = max(number, len(items) - (len(target.elts) - 1 - number))
                        items[number:end] = [self.flow.objects.new_list(items[number:end])]
                for each, item in zip(target.elts, items, strict=True):
                    self.assign(each.value if isinstance(each, ast.Starred) else each, item)

    def define(self, node: ast.Lambda | ast.FunctionDef) -> Function:
        frame, spec = self.frame, node.args
        keywords = tuple(
            (arg.arg, self.evaluate(x)) for arg, x in zip(spec.kwonlyargs, spec.kw_defaults) if x
        )
        syntax = syntax_of(node, frame.syntax.filename)
        return Function(syntax, frame.names, {}, frame, tuple(map(self.evaluate, spec.defaults)), keywords)

    def choose(self, test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        truth = self.calls.truth(test)
        if type(truth) is bool:
            return if_true() if truth else if_false()
        return self.flow.branch(truth, (if_true, if_false))

    def _negation(self, truth: Any) -> Any:
        return not truth if type(truth) is bool else self.calls.builtins.boolean(ew.logical_not(truth))

    def _short_circuit(self, is_and: bool, operands: Sequence[Callable[[], Any]]) -> Any:
        first = operands[0]()
        if len(operands) == 1:
            return first
        sides = (lambda: self._short_circuit(is_and, operands[1:]), lambda: first)
        return self.choose(first, *(sides if is_and else sides[::-1]))

    def _comparison(self, left: Any, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Any:
        right = self.evaluate(others[0])
        first = self._compare(left, ops[0], right)
        if len(ops) == 1:
            return first
        return self._short_circuit(
            True, [lambda: first, lambda: self._comparison(right, ops[1:], others[1:])]
        )

    def _compare(self, left: Any, op: ast.cmpop, right: Any) -> Any:
        calls = self.calls
        if isinstance(op, (ast.Is, ast.IsNot)):
            if DualArray in (type(left), type(right)) and left is not None and right is not None:
                raise NotRollable("it tests the identity of an array")
            return (left is right) == isinstance(op, ast.Is)
        if not isinstance(op, (ast.In, ast.NotIn)):
            return calls.operate(operator_of(op), left, right)
        if type(left) is not DualArray and isinstance(right, (DictPlace, str, range, frozenset)):
            found = left in (right.get() if isinstance(right, DictPlace) else right)
        else:
            matches = [calls.operate(operator.eq, left, item) for item in self.containers.items(right)]
            found = calls.builtins.functions[any](tuple(matches))
        return found if isinstance(op, ast.In) else self._negation(calls.truth(found))

    def _unpacked(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            items += (
                self.containers.items(self.evaluate(node.value))
                if isinstance(node, ast.Starred)
                else [self.evaluate(node)]
            )
        return items

    def _mapping(self, pairs: Iterable[tuple[Any, ast.expr]]) -> dict[Any, Any]:
        """The items of a display or the keywords of a call, where the key None stands for ``**``."""
        items: dict[Any, Any] = {}
        for key, node in pairs:
            if type(key) is DualArray:
                raise NotRollable("the key of a dict changes between iterations")
            items |= (
                self.calls.builtins.mapping(self.evaluate(node))
                if key is None
                else {key: self.evaluate(node)}
            )
        return items

    def _comprehension(self, node: Any, summed: bool) -> Any:
        frame = self.frame
        function = Function(
            syntax_of(as_function(node, summed), frame.syntax.filename), frame.names, {}, frame
        )
        return self.calls.call(function, [self.evaluate(node.generators[0].iter)], {})

    def _call(self, node: ast.Call) -> Any:
        if (
            isinstance(node.func, ast.Attribute)
            and getattr(getattr(node.func.value, "func", None), "id", None) == "super"
        ):
            function = self._inherited(node.func.attr)
        else:
            function = self.evaluate(node.func)
        if (
            unadopted(function) is sum
            and len(node.args) == 1
            and isinstance(node.args[0], (ast.GeneratorExp, ast.ListComp))
            and not node.keywords
        ):
            return self._comprehension(node.args[0], summed=True)
        args = self._unpacked(node.args)
        return self.calls.call(
            function, args, self._mapping((each.arg, each.value) for each in node.keywords)
        )

    def _inherited(self, name: str) -> Any:
        """``super().name``."""
        instance = self.frame.get(self.frame.syntax.definition.args.args[0].arg)
        if type(instance) is not Instance:
            raise NotRollable("it calls super() outside a method")
        found = self.containers.class_attribute(
            instance.kind, name, self.frame.cells["__class__"].cell_contents
        )
        return dict if found is object.__init__ else self.containers.bind(found, instance, instance.kind)
