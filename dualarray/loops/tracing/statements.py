"""Interprets statements.

A jump is a variable of the frame. The statements after one that may have jumped run in a branch on that variable.
"""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.core.errors import is_ours
from dualarray.core.source_lines import SourceLine, recording_statement, tracking
from dualarray.loops import syntax
from dualarray.loops.symbols import NotRollable
from dualarray.loops.syntax import LoopNode, always_jumps, assigned_names, walk_scope, weight
from dualarray.loops.tracing.calls import Calls
from dualarray.loops.tracing.containers import MAX_UNROLLED_ITEMS
from dualarray.loops.tracing.expressions import Expressions, operator_of
from dualarray.loops.tracing.flow import Flow, Liveness, RecordedLoop
from dualarray.loops.tracing.frames import BREAK, CONTINUE, FINISHED, JUMP, RESULT, RETURN, RUNNING, Frame
from dualarray.loops.tracing.joins import Mismatch
from dualarray.loops.tracing.objects import Ragged
from dualarray.loops.tracing.places import UNBOUND, ArrayPlace, DictPlace, Location
from dualarray.loops.tracing.scalars import is_scalar
from dualarray.transforms.adoption import unadopted

#: The bound of a loop that has none.
ENDLESS = (1 << 62) - 1
#: An inner loop is written out if its iterations have no more than this many operations in all.
_MAX_UNROLLED_WEIGHT, _MAX_UNROLLED_COUNT = 48, 4
#: How many iterations a loop of unknown length is given room for in the lists that it appends to, at first.
_FIRST_TRIPS = (1024, 32)
#: For `profile`, which does not know how long an inner loop will run.
_TYPICAL_TRIPS = 8
_MAX_WORK = 1 << 14
_JUMPS: dict[type, int] = {ast.Continue: CONTINUE, ast.Break: BREAK, ast.Return: RETURN}


def jumps_of(node: ast.stmt) -> frozenset[int]:
    """The jumps that can leave a statement."""
    return frozenset(map(_JUMPS.__getitem__, syntax.jumps_of(node)))


def jumps_in_body(node: LoopNode) -> frozenset[int]:
    return frozenset(map(_JUMPS.__getitem__, syntax.jumps_in_body(node)))


class Interpreter:
    """The state of one recording.

    Args:
        growth: multiplies the room that lists and slices of unknown length are given.
        skips_printing: whether ``print`` and logging statements are left out, as they are from a replay of `jit`.
    """

    def __init__(self, flow: Flow, growth: int, skips_printing: bool) -> None:
        self.flow, self.growth, self.skips_printing = flow, growth, skips_printing
        self.calls = Calls(flow, growth, self._run)
        self.statements = 0
        #: With the older arrays that each last wrote. Finding those anew would double the passes at each level.
        self.rolled_loops: dict[tuple[Any, LoopNode], list[Location]] = {}

    def _run(self, frame: Frame) -> Any:
        body = Statements(self, frame)
        body.block(frame.syntax.body)
        body.unless_jumped(lambda: body.jump(RETURN, None), frozenset([RETURN]), frozenset())
        return frame.get(RESULT)


def _nest_weight(loop: LoopNode) -> int:
    """The operations of an iteration. Each loop inside it may be written out too, and so doubles them."""
    return weight(loop.body) << sum(isinstance(each, LoopNode) for each in walk_scope(loop.body))


class Statements(Expressions):
    def __init__(self, interpreter: Interpreter, frame: Frame) -> None:
        super().__init__(interpreter.flow, interpreter.calls, frame)
        self._interpreter = interpreter

    def jump(self, kind: int, result: Any = None) -> None:
        self.flow.journal.write(self.frame, JUMP, kind)
        if kind == RETURN:
            self.flow.journal.write(self.frame, RESULT, result)

    def _is_jump(self, kind: int) -> Any:
        return self.calls.truth(self.frame.get(JUMP) == kind)

    def _liveness(self, after: frozenset[str]) -> Callable[[], Liveness]:
        """What is live at the end of a side of a branch, which depends on the jump that it takes."""
        frame = self.frame

        def at_end() -> Liveness:
            jump, in_loop = frame.get(JUMP), frame.loop_names[-1] if frame.loop_names else frozenset[str]()
            if type(jump) is int:
                names = (
                    after if jump == RUNNING else frame.syntax.read_by_handlers if jump == RETURN else in_loop
                )
                return frame.liveness({*names, JUMP, RESULT})
            return frame.liveness({*after, *in_loop, JUMP, RESULT})

        return at_end

    def _branch(
        self, test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any], after: frozenset[str]
    ) -> None:
        if type(test) is bool:
            (if_true if test else if_false)()
        else:
            self.flow.branch(
                test,
                [lambda side=side: side() and None for side in (if_true, if_false)],
                self._liveness(after),
            )

    def unless_jumped(self, action: Callable[[], Any], jumps: frozenset[int], after: frozenset[str]) -> None:
        """Do something where none of these jumps, which are all that may have been, has been taken."""

        def running() -> None:
            self.jump(RUNNING)
            action()

        def jumped() -> None:
            if len(jumps) == 1:
                self.flow.journal.write(self.frame, JUMP, *jumps)

        test = self._is_jump(RUNNING)
        self._branch(test, running, (lambda: None) if type(test) is bool else jumped, after)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for number, statement in enumerate(statements):
            rest, after = statements[number + 1 :], self.frame.syntax.live_after[statements[-1]]
            self._interpreter.statements += 1
            if self._interpreter.statements > _MAX_WORK:
                raise NotRollable("its body is too long, with its calls and short loops written out")
            try:
                if isinstance(statement, ast.If) and (
                    always_jumps(statement.body) or always_jumps(statement.orelse)
                ):
                    sides = [
                        side if always_jumps(side) else [*side, *rest]
                        for side in (statement.body, statement.orelse)
                    ]
                    return self._if(statement.test, sides[0], sides[1], after)
                if tracking.get():
                    self._tracked(statement)
                else:
                    self._statement(statement)
            except (Exception, NotRollable) as error:
                vars(error).setdefault("line", (self.frame.syntax.filename, statement.lineno))
                raise
            if rest and (jumps := jumps_of(statement)) and self._is_jump(RUNNING) is not True:
                return self.unless_jumped(lambda rest=rest: self.block(rest), jumps, after)  # type: ignore[misc]
        return None

    def _tracked(self, statement: ast.stmt) -> None:
        filename = self.frame.syntax.filename
        line = None if is_ours(filename) else SourceLine(filename, statement.lineno)
        with recording_statement(line, _TYPICAL_TRIPS if isinstance(statement, (ast.For, ast.While)) else 1):
            self._statement(statement)

    def _if(
        self, test: ast.expr, body: Sequence[ast.stmt], orelse: Sequence[ast.stmt], after: frozenset[str]
    ) -> None:
        self._branch(
            self.calls.truth(self.evaluate(test)), lambda: self.block(body), lambda: self.block(orelse), after
        )

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AnnAssign(value=ast.expr()):
                self.assign(node.target, self.evaluate(node.value))
            case ast.AugAssign():
                self._augmented(node)
            case ast.Expr(value=ast.Call() as call) if self._interpreter.skips_printing and self._only_prints(
                call
            ):
                pass
            case ast.Expr():
                self.evaluate(node.value)
            case ast.If():
                self._if(node.test, node.body, node.orelse, self.frame.syntax.live_after[node])
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Return() | ast.Break() | ast.Continue():
                self.jump(_JUMPS[type(node)], self.evaluate(getattr(node, "value", None)))
            case ast.Assert():
                self.flow.require(self.calls.truth(self.evaluate(node.test)))
            case ast.FunctionDef(decorator_list=[]):
                self.assign(ast.Name(node.name), self.define(node))
            case ast.Delete() if all(isinstance(target, ast.Name) for target in node.targets):
                for target in node.targets:
                    self.assign(target, UNBOUND)
            case ast.Try() if not (
                node.finalbody and jumps_of(node)
            ):  # Python runs the iterations that raise
                self.block([*node.body, *node.orelse, *node.finalbody])
            case ast.With() if all(map(self._ignores_errors, node.items)):
                self.block(node.body)
            case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign():
                pass
            case _:
                raise NotRollable(
                    "it raises an error"
                    if isinstance(node, ast.Raise)
                    else f"it has a {type(node).__name__.lower()} statement"
                )

    def _only_prints(self, call: ast.Call) -> bool:
        inner = [each for each in ast.walk(call) if each is not call]

        def is_plain(call: ast.Call) -> bool:
            return getattr(call.func, "id", None) in (
                "abs",
                "float",
                "int",
                "len",
                "max",
                "min",
                "round",
                "str",
            )

        has_effects = any(
            isinstance(x, ast.NamedExpr)
            or (isinstance(x, ast.Call) and not is_plain(x) and not self._is_pure(x))
            for x in inner
        )
        to_file = any(each.arg == "file" for each in call.keywords)
        return (
            not has_effects
            and not to_file
            and isinstance(call.func, (ast.Name, ast.Attribute))
            and self.calls.is_printing(self.evaluate(call.func))
        )

    def _is_pure(self, call: ast.Call) -> bool:
        """Whether a call in a message is of a function or a method that only computes a number or a text."""
        return getattr(call.func, "attr", None) in (
            "abs",
            "format",
            "item",
            "max",
            "mean",
            "min",
            "norm",
            "sqrt",
            "std",
            "sum",
        )

    def _ignores_errors(self, item: ast.withitem) -> bool:
        call = item.context_expr
        if (
            item.optional_vars
            or not isinstance(call, ast.Call)
            or unadopted(self.evaluate(call.func)) is not np.errstate
        ):
            return False
        return all(self.evaluate(each.value) in ("ignore", "warn") for each in call.keywords)

    def _augmented(self, node: ast.AugAssign) -> None:
        target, containers, function = node.target, self.containers, operator_of(node.op, in_place=True)
        if isinstance(target, ast.Name):
            return self.assign(
                target, self.calls.operate(function, self.evaluate(target), self.evaluate(node.value))
            )
        owner = self.evaluate(target.value)
        if isinstance(target, ast.Attribute):
            old = containers.get_attribute(owner, target.attr)
            return containers.set_attribute(
                owner, target.attr, self.calls.operate(function, old, self.evaluate(node.value))
            )
        key = self.evaluate(target.slice)
        old = containers.get_item(owner, key)
        if type(owner) in (DualArray, Ragged) and not (type(old) is DualArray and old.dtype.kind in "biu"):
            function = operator_of(node.op)  # the assignment alone writes it
        return containers.set_item(
            owner, key, self.calls.operate(function, old, self.evaluate(node.value)), self.calls.exported
        )

    def iteration(self, node: LoopNode, source: Any, index: Any) -> Any:
        """Run the body once. Gives whether the loop goes on."""
        frame, head = self.frame, self.frame.syntax.live_at_head[node]
        self.jump(RUNNING)
        frame.loop_names.append(head)
        try:
            if isinstance(node, ast.For):
                self.assign(node.target, self.containers.item_at(source, index))
                self.block(node.body)
            else:
                test = self.calls.truth(self.evaluate(node.test))
                self._branch(test, lambda: self.block(node.body), lambda: self.jump(FINISHED), head)
        finally:
            frame.loop_names.pop()
        if CONTINUE in (jumps := jumps_in_body(node)):
            is_over = len(jumps) == 1 and isinstance(node, ast.For)
            jump = (
                RUNNING
                if is_over
                else self.calls.numbers.select(self._is_jump(CONTINUE), RUNNING, frame.get(JUMP))
            )
            self.flow.journal.write(frame, JUMP, jump)
        return frame.get(JUMP) == RUNNING

    def record_loop(self, node: LoopNode, source: Any, trips: int | None, keeps_jump: bool) -> RecordedLoop:
        """The loop, which runs for `trips` iterations if that is known."""
        frame, live = self.frame, self.frame.syntax.live_at_head[node]
        assigned = [frame.locate(name) for name in sorted(assigned_names([node]) & live)]
        numbers = [
            (place, key)
            for place, key in assigned
            if is_scalar(x := place.get(key)) and getattr(x, "_kind", True)
        ]
        is_live = frame.liveness({*live, RESULT, *([JUMP] if keeps_jump else [])})
        is_certain = trips is not None and not jumps_in_body(node) & {BREAK, RETURN}
        bound = (
            _FIRST_TRIPS[self.flow.journal.depth > 0] * self._interpreter.growth if trips is None else trips
        )
        written = self._interpreter.rolled_loops.setdefault((frame.syntax, node), [])
        recorded = self.flow.record_loop(
            lambda index: self.iteration(node, source, index), (bound, is_certain), is_live, numbers + written
        )
        written[:] = [at for at in recorded.forms if type(at[0]) is ArrayPlace and not at[0].depth]
        return recorded

    def _loop(self, node: LoopNode) -> None:
        source = self.evaluate(node.iter) if isinstance(node, ast.For) else None
        source = tuple(source.get()) if type(source) is DictPlace else source
        count = ENDLESS if source is None else self.calls.numbers.known(self.containers.length(source))
        is_known = type(count) is int and count < ENDLESS
        if is_known and (
            count <= 1
            or (count <= _MAX_UNROLLED_COUNT and count * _nest_weight(node) <= _MAX_UNROLLED_WEIGHT)
        ):
            self._unrolled(node, source, range(count))
        else:
            try:
                self._rolled(node, source, 0, count)
            except NotRollable as error:
                if is_known and count <= MAX_UNROLLED_ITEMS and not (type(error) is Mismatch and count > 16):
                    self._unrolled(node, source, range(count))
                elif (
                    type(error) is Mismatch
                ):  # the first iteration may give the variables their lasting types
                    self.flow.require(self.calls.truth(count > 0))
                    self._unrolled(node, source, range(1))
                    self.unless_jumped(
                        lambda: self._rolled(node, source, 1, count),
                        frozenset(),
                        self.frame.syntax.live_at_head[node],
                    )
                else:
                    raise
        self._after_loop(node)

    def _unrolled(self, node: LoopNode, source: Any, indices: range) -> None:
        jumps = (jumps_in_body(node) - {CONTINUE}) | ({FINISHED} if source is None else set())
        self.frame.loop_names.append(head := self.frame.syntax.live_at_head[node])
        try:
            for index in indices:
                self.unless_jumped(functools.partial(self.iteration, node, source, index), jumps, head)
        finally:
            self.frame.loop_names.pop()

    def _rolled(self, node: LoopNode, source: Any, start: int, count: Any) -> None:
        trips = count - start if type(count) is int and count < ENDLESS else None
        recorded = self.record_loop(node, source, trips, bool(node.orelse) or RETURN in jumps_in_body(node))
        for (place, key), value in self.flow.run_loop(recorded, start, count)[2].items():
            self.flow.journal.write(place, key, value)

    def _after_loop(self, node: LoopNode) -> None:
        """Run the ``else`` clause, and end the jumps that belong to the loop."""
        frame, numbers = self.frame, self.calls.numbers
        completed = node.orelse and self.calls.truth(
            (frame.get(JUMP) == RUNNING) | (frame.get(JUMP) == FINISHED)
        )
        has_returned = RETURN in jumps_in_body(node) and self._is_jump(RETURN)
        self.flow.journal.write(frame, JUMP, numbers.select(has_returned, RETURN, RUNNING))
        if node.orelse:
            otherwise = lambda: self.jump(RUNNING) or self.block(node.orelse)  # type: ignore[func-returns-value]
            self._branch(completed, otherwise, lambda: None, frame.syntax.live_after[node])
