"""What a function's syntax tree says about its variables: their scopes, and where each will still be read."""

import ast
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from dualarray.pyinternals.parsing import parse

Names: TypeAlias = frozenset[str]
LoopNode: TypeAlias = ast.For | ast.While

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
#: The names through which code can read any local variable.
_REFLECTIVE = frozenset({"eval", "exec", "locals", "vars"})
#: How many operations a call of something unknown counts for.
_CALL_WEIGHT = 3
#: The variables of the function that a comprehension becomes.
SOURCE, COLLECTED = "__dualarray_source", "__dualarray_collected"

#: The methods of arrays and lists, and the functions of NumPy, that change their first operand.
_WRITING_METHODS = frozenset(
    [
        "at",
        "clear",
        "copyto",
        "extend",
        "fill",
        "fill_diagonal",
        "insert",
        "partition",
        "place",
        "pop",
        "put",
        "putmask",
        "remove",
        "reverse",
        "shuffle",
        "sort",
    ]
)


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of one scope, with nested functions and comprehensions but not what is inside them."""
    waiting = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, (*_SCOPES, *COMPREHENSIONS)):
            waiting += ast.iter_child_nodes(node)


def assigned_names(nodes: Iterable[ast.AST]) -> Names:
    names = set()
    for node in walk_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, COMPREHENSIONS):
            names.update(each.target.id for each in ast.walk(node) if isinstance(each, ast.NamedExpr))
        elif isinstance(name := getattr(node, "name", None), str):  # a definition, a handler or a pattern
            names.add(name)
    return frozenset(names)


def _read_names(*nodes: ast.AST | None) -> Names:
    found = (each for node in nodes if node for each in ast.walk(node))
    return frozenset(
        each.id for each in found if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Store)
    )


def _bound_by(target: ast.AST) -> Names:
    """The names that an assignment to `target` surely binds."""
    if isinstance(target, (ast.Tuple, ast.List)):
        return frozenset().union(*map(_bound_by, target.elts))
    return frozenset([target.id] if isinstance(target, ast.Name) else ())


def weight(nodes: Iterable[ast.AST]) -> int:
    """Roughly how many operations on arrays the code makes."""
    kinds = [type(each) for node in nodes for each in ast.walk(node)]
    operations = sum(
        kind in (ast.BinOp, ast.AugAssign, ast.Subscript, ast.Compare, ast.UnaryOp) for kind in kinds
    )
    return max(1, operations + _CALL_WEIGHT * kinds.count(ast.Call))


@functools.lru_cache(maxsize=4096)
def jumps_of(node: ast.stmt) -> frozenset[type]:
    """The classes of the jumps that can leave a statement."""
    if isinstance(node, (ast.Break, ast.Continue, ast.Return)):
        return frozenset([type(node)])
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return frozenset()
    body, *others = (
        frozenset[type]().union(*map(jumps_of, getattr(node, name, ())))
        for name in ("body", "orelse", "finalbody")
    )
    return (body & {ast.Return} if isinstance(node, LoopNode) else body).union(*others)


def jumps_in_body(node: LoopNode) -> frozenset[type]:
    return frozenset[type]().union(*map(jumps_of, node.body))


def written_in_place(nodes: Iterable[ast.AST], may_write: Callable[[str], bool]) -> list[ast.expr]:
    """The expressions whose objects these nodes may change."""
    targets = []
    for node in nodes:
        match node:
            case (
                ast.AugAssign(target=target)
                | ast.Subscript(value=target, ctx=ast.Store())
                | ast.keyword(arg="out", value=target)
            ):
                targets.append(target)
            case ast.Call(func=ast.Attribute(attr=name, value=owner)) if name in _WRITING_METHODS:
                targets += [owner, *node.args[:1]]
            case ast.Call(func=ast.Name(id=name)) if may_write(name):
                targets += [*node.args, *(each.value for each in node.keywords)]
    return targets


def always_jumps(statements: Sequence[ast.stmt]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, ast.If):
        return always_jumps(last.body) and always_jumps(last.orelse)
    return isinstance(last, (ast.Break, ast.Continue, ast.Return, ast.Raise))


class _Targets(NamedTuple):
    """What is live where ``continue`` and ``break`` lead."""

    head: Names = frozenset()
    exit: Names = frozenset()


class Syntax:
    """Attributes:
    local: the function's own variables.
    shared: those that may be read at any time: by closures, by handlers, or by reflection.
    read_by_handlers: those that may be read even after a ``return``.
    live_after: for each statement, the variables that may be read after it before they are assigned.
    live_at_head: the same for the start of each iteration of a loop.
    """

    def __init__(self, definition: Any, filename: str) -> None:
        self.definition, self.filename = definition, filename
        is_lambda = isinstance(definition, ast.Lambda)
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(definition.body), definition)] if is_lambda else definition.body
        )
        nodes = list(walk_scope(self.body))
        self.globals = frozenset(
            name for node in nodes if isinstance(node, ast.Global) for name in node.names
        )
        outer = self.globals.union(*(node.names for node in nodes if isinstance(node, ast.Nonlocal)))
        parameters = {each.arg for each in ast.walk(definition.args) if isinstance(each, ast.arg)}
        self.local = (assigned_names(self.body) | parameters) - outer
        self.is_generator = any(isinstance(node, (ast.Yield, ast.YieldFrom, ast.Await)) for node in nodes)

        consumed = {id(arg) for node in nodes if isinstance(node, ast.Call) for arg in node.args}
        lasting: list[ast.AST] = [node for node in nodes if isinstance(node, _SCOPES)]
        lasting += [node for node in nodes if isinstance(node, ast.GeneratorExp) and id(node) not in consumed]
        self.shared = _read_names(*lasting).union(
            *(each.names for node in lasting for each in ast.walk(node) if isinstance(each, ast.Nonlocal))
        )
        if _read_names(*self.body) & _REFLECTIVE:
            self.shared = self.local
        tries = [node for node in nodes if isinstance(node, ast.Try)]
        self.read_by_handlers = _read_names(*(each for node in tries for each in node.finalbody))
        self.live_after: dict[ast.stmt, Names] = {}
        self.live_at_head: dict[ast.stmt, Names] = {}
        self._block(self.body, frozenset(), _Targets(), frozenset())

    def may_write_outside(self, loop: ast.stmt, names: Names, may_write: Callable[[str], bool]) -> bool:
        """Whether a statement that may run after the loop changes in place what one of these names holds.

        `may_write` says whether the function of some name may change its arguments.
        """
        inside, statements = set(ast.walk(loop)), list(ast.walk(self.definition))
        inside.difference_update(*map(ast.walk, getattr(loop, "orelse", ())))
        around = [node for node in statements if isinstance(node, LoopNode) and loop in ast.walk(node)]
        later = [
            x
            for x in statements
            if x not in inside and (len(around) > 1 or getattr(x, "lineno", 0) > loop.lineno)
        ]
        for node in later:  # what is assigned from them may be a view
            if (
                isinstance(node, ast.Assign)
                and not isinstance(node.value, ast.BinOp)
                and _read_names(node.value) & names
            ):
                names |= assigned_names(node.targets)
        targets = written_in_place(later, may_write)
        return any(getattr(each, "id", None) in names for target in targets for each in ast.walk(target))

    def _block(self, statements: Sequence[ast.stmt], live: Names, targets: _Targets, always: Names) -> Names:
        """The variables that are live before the statements. `always` are those that a handler may read."""
        for statement in reversed(statements):
            self.live_after[statement] = live = live | always
            live = self._statement(statement, live, targets, always)
        return live | always

    def _statement(self, node: ast.stmt, live: Names, targets: _Targets, always: Names) -> Names:
        match node:
            case ast.Assign():
                return live.difference(*map(_bound_by, node.targets)) | _read_names(node)
            case ast.AugAssign():
                return live | _read_names(node) | _bound_by(node.target)
            case ast.AnnAssign() if node.value:
                return (live - _bound_by(node.target)) | _read_names(node.target, node.value)
            case ast.If():
                sides = (self._block(side, live, targets, always) for side in (node.body, node.orelse))
                return _read_names(node.test).union(*sides)
            case ast.For() | ast.While():
                return self._loop(node, live, targets, always)
            case ast.Break():
                return targets.exit
            case ast.Continue():
                return targets.head
            case ast.Return() | ast.Raise():
                return _read_names(node)
        blocks = [getattr(node, field, []) for field in ("body", "orelse", "finalbody")]
        blocks += [each.body for each in (*getattr(node, "handlers", ()), *getattr(node, "cases", ()))]
        if isinstance(node, _SCOPES) or not any(blocks):
            return live | _read_names(node)
        # Control may leave the statements of a try, a with or a match at any point.
        others = [child for child in ast.iter_child_nodes(node) if child not in blocks[0]]
        always |= live | targets.head | targets.exit | _read_names(*others)
        return always.union(*(self._block(block, always, targets, always) for block in blocks))

    def _loop(self, node: LoopNode, live: Names, targets: _Targets, always: Names) -> Names:
        head = self._block(node.orelse, live, targets, always) | _read_names(
            node.target if isinstance(node, ast.For) else node.test
        )
        bound = _bound_by(node.target) if isinstance(node, ast.For) else frozenset()
        while (more := head | (self._block(node.body, head, _Targets(head, live), always) - bound)) != head:
            head = more
        self.live_at_head[node] = head | live
        return head | _read_names(node.iter) if isinstance(node, ast.For) else head


@functools.lru_cache(maxsize=4096)
def syntax_of(definition: Any, filename: str) -> Syntax:
    return Syntax(definition, filename)


@functools.lru_cache(maxsize=4096)
def as_function(node: Any, summed: bool = False) -> ast.FunctionDef:
    """A comprehension as a function of its first iterable, with plain loops. It gives a list, or its sum."""
    item = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
    collected = ast.Name(COLLECTED, ast.Load())
    body: ast.stmt = ast.Expr(ast.Call(ast.Attribute(collected, "append", ast.Load()), [item], []))
    if summed:
        body = ast.Assign([ast.Name(COLLECTED, ast.Store())], ast.BinOp(collected, ast.Add(), item))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        source = ast.Name(SOURCE, ast.Load()) if clause is node.generators[0] else clause.iter
        body = ast.For(clause.target, source, [body], [])
    start = ast.Assign(
        [ast.Name(COLLECTED, ast.Store())], ast.Constant(0) if summed else ast.List([], ast.Load())
    )
    definition: Any = parse(f"def comprehension({SOURCE}): pass").body[0]
    for each in ast.walk(definition):
        ast.copy_location(each, node)
    definition.body = [start, body, ast.Return(collected)]
    return ast.fix_missing_locations(definition)
