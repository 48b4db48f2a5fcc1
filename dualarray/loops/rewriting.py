"""Makes the copy of a function that has a hook at the head of each loop. See Note [Rolling].

The loops stay in Python's frame, with their own lines, jumps and exceptions. ``for x in xs: body`` becomes::

    for item in (run := site.start(xs)):
        if item is run:
            new = run.roll(lambda: cells)
            if "<y>" in new: y = new.pop("<y>")
            if run.has_returned: return run.result
            if run.has_left: break
            continue
        x = item
        body

A comprehension becomes a nested function with such loops.
"""

import __future__

import ast
import copy
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from dualarray.frontend.source import exact_definition, rewritten
from dualarray.loops.syntax import LoopNode, Syntax, as_function, assigned_names, syntax_of, walk_scope
from dualarray.pyinternals.parsing import parse

_PREFIX = "__dualarray_"
#: The calls in a loop's header whose results can be indexed in place of being iterated.
_ITERATORS = frozenset(
    {
        "enumerate",
        "product",
        "combinations",
        "combinations_with_replacement",
        "permutations",
        "reversed",
        "zip",
    }
)
#: The functions that use up a generator at once, so that a list serves as well.
_CONSUMERS = frozenset({"fsum", "list", "max", "min", "prod", "sum", "tuple"})

_HOOK = """
if {is_hot}:
    {new} = {run}.roll(lambda: ())
    {assignments}
    if {run}.has_returned: return {run}.result
    if {run}.has_left: break
    continue
"""


def _callee(node: ast.AST) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", None)


def _is_plain(comprehension: Any) -> bool:
    """Whether a comprehension means the same as a function of its own."""
    special = (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)
    found = list(ast.walk(comprehension))
    return not any(
        isinstance(n, special) or getattr(n, "is_async", 0) or _callee(n) == "super" for n in found
    )


class _Rewriter(ast.NodeTransformer):
    """Rewrites one function. `make_site` gives the hook of a loop, for which a string stands in the tree."""

    def __init__(
        self, syntax: Syntax, hooks: dict[str, Any], make_site: Callable[[Syntax, Any], Any]
    ) -> None:
        self._syntax, self._hooks, self._make_site = syntax, hooks, make_site
        self._helpers: list[ast.stmt] = []

    def rewritten(self, name: str | None = None) -> ast.FunctionDef:
        definition = self._syntax.definition
        function: Any = ast.copy_location(parse("def f(): pass").body[0], definition)
        if isinstance(definition, ast.FunctionDef):
            function = copy.copy(definition)
        body = [self.visit(statement) for statement in self._syntax.body]
        marker = self._constant(self._syntax)  # by which the code object is found again
        first = int(ast.get_docstring(function) is not None)
        declared = ast.Assign([ast.Name(_PREFIX + "syntax", ast.Store())], marker)
        function.name, function.args = name or function.name, definition.args
        function.body = [*body[:first], declared, *self._helpers, *body[first:]]
        return ast.fix_missing_locations(function)

    def generic_visit(self, node: Any) -> Any:
        """A copy of the node with its children rewritten. The original stays as it is, for the interpreter."""
        node = copy.copy(node)
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, field, [self.visit(x) if isinstance(x, ast.AST) else x for x in value])
            elif isinstance(value, ast.AST):
                setattr(node, field, self.visit(value))
        return node

    def _constant(self, obj: Any) -> ast.Constant:
        self._hooks[name := f"{_PREFIX}{len(self._hooks)}"] = obj
        return ast.Constant(name)

    def _method(self, site: ast.Constant, name: str, *args: ast.expr) -> ast.Call:
        return ast.Call(ast.Attribute(site, name, ast.Load()), list(args), [])

    def _unchanged(self, node: Any) -> Any:
        return node

    visit_Lambda = visit_ClassDef = visit_AsyncFunctionDef = _unchanged
    visit_GeneratorExp = visit_SetComp = visit_DictComp = _unchanged

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        return _Rewriter(syntax_of(node, self._syntax.filename), self._hooks, self._make_site).rewritten()

    def _comprehension(self, node: Any, summed: bool) -> ast.expr:
        name = f"{_PREFIX}comprehension{len(self._hooks)}"
        syntax = syntax_of(as_function(node, summed), self._syntax.filename)
        self._helpers.append(_Rewriter(syntax, self._hooks, self._make_site).rewritten(name))
        source = self._indexable(self._constant(self._make_site(syntax, None)), node.generators[0].iter)
        return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [source], []), node)

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        return self._comprehension(node, False) if _is_plain(node) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        first, name = node.args[0] if len(node.args) == 1 else None, _callee(node)
        if (
            name not in _CONSUMERS
            or not isinstance(first, (ast.GeneratorExp, ast.ListComp))
            or not _is_plain(first)
        ):
            return self.generic_visit(node)
        listed = ast.Call(
            self.visit(node.func), [self._comprehension(first, False)], list(map(self.visit, node.keywords))
        )
        if name != "sum" or node.keywords or not isinstance(node.func, ast.Name):
            return ast.copy_location(listed, node)
        is_builtin = self._method(self._constant(self._make_site(self._syntax, None)), "is_sum", node.func)
        return ast.copy_location(ast.IfExp(is_builtin, self._comprehension(first, True), listed), node)

    def _indexable(self, site: ast.Constant, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.Call) or _callee(node) not in _ITERATORS:
            return self.visit(node)
        call = self._method(
            site, "iterator", self.visit(node.func), *(self._indexable(site, arg) for arg in node.args)
        )
        call.keywords = list(map(self.visit, node.keywords))
        return ast.copy_location(call, node)

    def _hook(self, node: LoopNode, run: str, is_hot: str) -> ast.stmt:
        new = _PREFIX + "new"
        names = sorted(assigned_names([node]) & self._syntax.local)
        assignments = "\n    ".join(
            f"if '<{name}>' in {new}: {name} = {new}.pop('<{name}>')" for name in names
        )
        return _placed(_HOOK.format(is_hot=is_hot, new=new, run=run, assignments=assignments), node)

    def _loop(self, node: LoopNode) -> Any:
        loop = self.generic_visit(node)
        if any(isinstance(each, (ast.Yield, ast.YieldFrom, ast.Await)) for each in walk_scope([node])):
            return loop
        site = self._constant(self._make_site(self._syntax, node))
        run, item = f"{_PREFIX}run{len(self._hooks)}", _PREFIX + "item"

        def bind_run(*args: ast.expr) -> ast.expr:
            return ast.NamedExpr(ast.Name(run, ast.Store()), self._method(site, "start", *args))

        if isinstance(node, ast.For):
            assign = ast.copy_location(ast.Assign([loop.target], ast.Name(item, ast.Load())), node.target)
            loop.body = [self._hook(node, run, f"{item} is {run}"), assign, *loop.body]
            loop.target, loop.iter = ast.Name(item, ast.Store()), bind_run(self._indexable(site, node.iter))
            return ast.fix_missing_locations(loop)
        test: Any = _placed(f"({item} := {run}.step()) is {run} or ({item} and test)", node).value  # type: ignore[attr-defined]
        test.values[1].values[1], loop.test = loop.test, test
        loop.body = [self._hook(node, run, f"{item} is {run}"), *loop.body]
        return ast.fix_missing_locations(
            ast.copy_location(ast.If(ast.Constant(True), [ast.Expr(bind_run()), loop], []), node)
        )

    visit_For = visit_While = _loop


def _placed(text: str, node: ast.stmt) -> ast.stmt:
    """The statement that is written in `text`, as if it stood on the first line of `node`."""
    statement = parse(text.strip()).body[0]
    for each in ast.walk(statement):
        vars(each).update(
            lineno=node.lineno,
            end_lineno=node.lineno,
            col_offset=node.col_offset,
            end_col_offset=node.col_offset,
        )
    return statement


def _compiled(function: ast.FunctionDef, code: CodeType) -> CodeType:
    """The code of a definition, with the free variables of `code`."""
    enclosure: Any = parse(f"def enclosure({', '.join(code.co_freevars)}): pass")
    enclosure.body[0].body = (
        [function] if function.name in code.co_freevars else [ast.Global([function.name]), function]
    )
    flags = code.co_flags & __future__.annotations.compiler_flag
    module = compile(ast.fix_missing_locations(enclosure), code.co_filename, "exec", flags, dont_inherit=True)
    return [each for each in _nested(_nested(module)[0]) if each.co_name == function.name][-1]


def _nested(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, CodeType)]


def _name_cells(function: ast.FunctionDef, code: CodeType) -> None:
    """Make the lambda of each hook name the cells of its function, which are known only once it is compiled."""
    cells = [ast.Name(name, ast.Load()) for name in (*code.co_cellvars, *code.co_freevars)]
    codes = {_marker(each): each for each in _nested(code)}
    for node in walk_scope(function.body):
        if (
            isinstance(node, ast.Call)
            and _callee(node) == "roll"
            and getattr(getattr(node.func, "value", None), "id", "").startswith(_PREFIX)
        ):
            node.args[0].body = ast.Tuple(list(cells), ast.Load())  # type: ignore[attr-defined]
        elif isinstance(node, ast.FunctionDef):
            marker = next(each for each in node.body if isinstance(each, ast.Assign)).value
            if inner := codes.get(marker.value):  # type: ignore[attr-defined]
                _name_cells(node, inner)


def _marker(code: CodeType) -> str | None:
    return next((each for each in code.co_consts if type(each) is str and each.startswith(_PREFIX)), None)


def _with_hooks(code: CodeType, hooks: dict[str, Any], **fields: Any) -> CodeType:
    """The code with the objects in place of the strings that stand for them."""
    constants: Sequence[Any] = [
        _with_hooks(each, hooks)
        if isinstance(each, CodeType)
        else hooks.get(each, each)
        if type(each) is str
        else each
        for each in code.co_consts
    ]
    if code.co_name.startswith(_PREFIX):
        fields = {"co_name": "<comprehension>"}
    syntax = next((each for each in constants if type(each) is Syntax), None)
    code = code.replace(co_consts=tuple(None if each is syntax else each for each in constants), **fields)
    if syntax is not None:
        rewritten[id(code)] = code, syntax.definition
    return code


def with_loop_hooks(
    code: CodeType, names: dict[str, Any], make_site: Callable[[Syntax, Any], Any]
) -> CodeType | None:
    """The rewritten copy of a function's code, or None if the text that it was compiled from is not to be had."""
    definition = exact_definition(code, names)
    if definition is None:
        return None
    hooks: dict[str, Any] = {}
    function = _Rewriter(syntax_of(definition, code.co_filename), hooks, make_site).rewritten()
    _name_cells(function, _compiled(function, code))
    made = _compiled(function, code)
    if made.co_freevars != code.co_freevars:
        return None

    return _with_hooks(made, hooks, co_name=code.co_name, co_qualname=code.co_qualname)
