"""Interprets statements."""

import ast
import functools
import operator
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.core.settings import settings
from dualarray.frontend.expressions import Count, Range
from dualarray.frontend.flow import ALIVE, BOUND, LOOPING, RESULT, RUNNING, STATUS, Choice, Conflict
from dualarray.frontend.inlining import Calls
from dualarray.frontend.python_operators import INT, operate
from dualarray.frontend.scalars import both, converted, is_known, negation, truth
from dualarray.frontend.source import imported_name
from dualarray.ops.scalar.symbols import Failure

#: A ``for`` over a known range up to this long is unrolled, so that its variable is known too.
_UNROLLED = 16
#: The most copies that nested ranges may make of a body.
_MAX_COPIES = 64
#: What follows a jump runs in a branch. After this many they are closed, so that the stack stays shallow.
_NESTED_JUMPS = 24
#: The most statements and operations. The wait for the compiler grows faster than their number.
_MAX_STEPS = 10_000


class Call(Calls):
    def run(self, arguments: dict[str, Any]) -> Any:
        flow, body = self.flow, self.scope.source.definition.body
        callers = flow.state
        flow.state = {STATUS: callers[STATUS], RUNNING: True, LOOPING: True, ALIVE: True}
        flow.state |= arguments | {BOUND + name: True for name in arguments}
        self._block(body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)])
        result = flow.state.get(RESULT)
        if result is not None:
            flow.fail(
                flow.state[ALIVE], self.failure(TypeError, "the function returned nothing for some element")
            )
        if isinstance(result, Conflict):
            with self.at(self.node):
                raise TypeError(
                    f"the function returns {result.first} on one path and {result.second} on another"
                )
        self.suspended, flow.state = flow.state, callers | {STATUS: flow.state[STATUS]}
        return result

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        self._in_turn([functools.partial(self._execute, statement) for statement in statements], RUNNING)

    def _in_turn(self, steps: Sequence[Callable[[], None]], flag: str) -> None:
        """Run each step for the elements whose flag is still set."""
        flow, pending = self.flow, deque(steps)

        def run(room: int) -> None:
            while pending and flow.state[flag] is True:
                pending.popleft()()
            if flow.state[flag] is False:
                pending.clear()
            if pending and room:
                resume(room - 1)

        def resume(room: int) -> None:
            def rest() -> None:
                flow.state |= dict.fromkeys((RUNNING, LOOPING, ALIVE), True)
                run(room)

            flow.fork(flow.state[flag], rest, lambda: None)

        run(_NESTED_JUMPS)
        while pending:
            resume(_NESTED_JUMPS)

    def _execute(self, node: ast.stmt) -> None:
        flow = self.flow
        with self.at(node):
            flow.statements += 1
            if max(flow.statements, len(flow.recorder.recorder.equations)) > _MAX_STEPS:
                raise TypeError(
                    f"with its calls inlined and its loops unrolled the function has over {_MAX_STEPS:,} steps, "
                    "which is too large for one kernel; split it, or write the repetition as a while loop"
                )
            match node:
                case ast.Pass() | ast.AnnAssign(value=None) | ast.Expr(value=ast.Constant()):
                    pass
                case ast.Expr(value):
                    self.evaluate(value)
                case ast.Assign(targets, value):
                    result = self.evaluate(value)
                    for each in targets:
                        self.assign(each, result)
                case ast.AnnAssign(target, value=ast.expr() as value):
                    self.assign(target, self.evaluate(value))
                case ast.AugAssign(value=ast.List() | ast.ListComp()):
                    raise TypeError("a list cannot be changed in place here; write a = a + [...]")
                case ast.AugAssign(target, op, value):
                    self.assign(target, self.binary(op, self.evaluate(target), self.evaluate(value)))
                case ast.FunctionDef(name, decorator_list=[]):
                    self.assign(ast.Name(name), self._Lambda(node))
                case ast.If(test, body, orelse):
                    flow.fork(
                        self.test(self.evaluate(test)), lambda: self._block(body), lambda: self._block(orelse)
                    )
                case ast.While():
                    self._loop(node, self._while)
                case ast.For():
                    self._loop(node, self._for)
                case ast.Import() | ast.ImportFrom():
                    self._import(node)
                case ast.Global(names) | ast.Nonlocal(names) if self.scope.names.isdisjoint(names):
                    pass
                case ast.Continue():
                    flow.state[RUNNING] = False
                case ast.Break():
                    flow.state |= {RUNNING: False, LOOPING: False}
                case ast.Return(value):
                    result = self.evaluate(value) if value else None
                    flow.state |= {RESULT: result, RUNNING: False, LOOPING: False, ALIVE: False}
                case ast.Assert(test):
                    flow.fail(
                        negation(self.test(self.evaluate(test))),
                        self.failure(AssertionError, "an assertion failed"),
                    )
                case ast.Raise(exc=ast.expr() as exc):
                    flow.fail(True, self._raised(exc))
                    flow.state |= {RUNNING: False, LOOPING: False, ALIVE: False}
                case _:
                    raise TypeError(
                        f"the statement `{ast.unparse(node).split()[0].rstrip(':')}` is not supported"
                    )

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        names = self.scope.function.__globals__
        for alias in node.names:
            if isinstance(node, ast.Import):
                module = __import__(alias.name)
                path = alias.name.split(".")[1:] if alias.asname else []
            else:
                module = __import__(node.module or "", names, None, [alias.name], node.level)
                path = [alias.name]
            found = functools.reduce(self._attribute, path, self.captures.constant(module))
            self.assign(ast.Name(imported_name(alias)), found)

    def _raised(self, node: ast.expr) -> Failure:
        error, message = node, "an element reached a raise"
        if isinstance(node, ast.Call):
            error = node.func
            if node.args and isinstance(node.args[0], ast.Constant):
                message = str(node.args[0].value)
        kind = self.evaluate(error)
        if not isinstance(kind, type) or not issubclass(kind, BaseException):
            raise TypeError("raise needs an exception class, as in `raise ValueError(...)`")
        return self.failure(kind, message)

    def _loop(self, node: Any, run: Callable[[Any], None]) -> None:
        flow = self.flow
        run(node)
        # A `break` ends with this loop; a `return` goes on.
        finished = flow.state[LOOPING]
        flow.state |= dict.fromkeys((RUNNING, LOOPING), flow.state[ALIVE])
        if node.orelse:

            def otherwise() -> None:
                flow.state |= dict.fromkeys((RUNNING, LOOPING, ALIVE), True)
                self._block(node.orelse)

            flow.fork(finished, otherwise, lambda: None)

    def _turn(self, body: Sequence[ast.stmt]) -> None:
        """Record one iteration. Only the elements that have not left the loop take it, so their flags are known."""
        self.flow.state |= dict.fromkeys((RUNNING, LOOPING, ALIVE), True)
        self._block(body)
        self.flow.state[RUNNING] = True

    def _while(self, node: ast.While) -> None:
        self._limited(lambda: self.test(self.evaluate(node.test)), lambda: self._turn(node.body))

    def _limited(self, condition: Callable[[], Any], body: Callable[[], None]) -> None:
        """Record a loop that may never end, with a limit on its iterations."""
        flow, turns, more = self.flow, f"<turns {self.flow.depth}>", f"<more {self.flow.depth}>"
        limit = self.captures.read("limit", lambda _: np.int32(min(settings().max_iterations, 2**31 - 1)))

        def turn() -> Any:
            body()
            going = flow.fork(flow.state[LOOPING], condition, lambda: False)
            flow.state |= {more: going, turns: flow.state[turns] + np.int32(1)}
            return both(going, flow.state[turns] < limit)

        enter = condition()
        flow.state |= {turns: np.int32(0), more: False}
        flow.repeat(enter, turn, self.as_operand)
        advice = "a while loop reached the iteration limit; if it does end, raise config(max_iterations=...)"
        endless = both(flow.state.pop(more), flow.state.pop(turns) >= limit)
        flow.give_up(endless, self.failure(RuntimeError, advice))

    def _for(self, node: ast.For) -> None:
        self._over(node, self.evaluate(node.iter))

    def _over(self, node: ast.For, source: Any) -> None:
        flow = self.flow
        if isinstance(source, Choice):
            flow.each(source, functools.partial(self._over, node))
            return

        def turn_with(item: Any) -> None:
            self.assign(node.target, item)
            self._turn(node.body)

        counter = f"<counter {flow.depth}>"

        def counted_turn(step: Any) -> None:
            turn_with(flow.state[counter])
            flow.state[counter] = operate(operator.add, flow.state[counter], step)

        if isinstance(source, Count):
            flow.state[counter] = self.scalar(source.start)
            self._limited(lambda: True, lambda: counted_turn(self.scalar(source.step)))
            del flow.state[counter]
            return

        longest = min(_UNROLLED, _MAX_COPIES // flow.copies)
        if not isinstance(source, Range) or (all(map(is_known, source)) and not range(*source)[longest:]):
            items, copies = self.items(source), flow.copies
            flow.copies *= len(items)
            self._in_turn([functools.partial(turn_with, item) for item in items], LOOPING)
            flow.copies = copies
            return

        start, stop, step = (each if is_known(each) else converted(each, INT) for each in source)
        flow.fail(truth(step == 0), self.failure(ValueError, "the step of a range was zero"))

        def within() -> Any:
            index = flow.state[counter]
            return flow.choose(truth(step > 0), truth(index < stop), truth(index > stop))

        def turn() -> Any:
            counted_turn(step)
            return both(flow.state[LOOPING], within())

        flow.state[counter] = start
        flow.repeat(within(), turn, self.as_operand)
        del flow.state[counter]
