"""Interprets calls. Python functions are inlined; those of the libraries run on the symbols."""

import ast
import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from dualarray.frontend import python_operators, routines
from dualarray.frontend.expressions import Closure, Count, Expressions, Range, Scope
from dualarray.frontend.flow import Choice, describe
from dualarray.frontend.python_operators import INT
from dualarray.frontend.reads import LIBRARIES, Outside, is_array, is_library, original
from dualarray.frontend.scalars import Type, converted, is_known, is_scalar, type_of
from dualarray.frontend.source import local_names, source_of
from dualarray.pyinternals.parsing import parse
from dualarray.transforms.forward import stop_gradient

_DEEPEST_CALL = 24

#: Built-in functions that only rearrange tuples.
_ON_TUPLES = (enumerate, list, reversed, tuple, zip)
_TO_INTEGER = (int, round, math.floor, math.ceil, math.trunc)

#: These accept a scalar, and so would quietly do nothing to ``weights * x``.
_COMBINING = (
    "all amax amin any argmax argmin average count_nonzero cumprod cumsum cumulative_prod cumulative_sum dot inner "
    "max mean median min nanmax nanmean nanmin nansum prod ptp reduce shape size sort std sum tensordot var vdot"
)

#: For the functions that consume a generator: the result for no items, and what is done with each.
_FOLDS: dict[Any, tuple[Any, str]] = {
    sum: (0, "_0total = _0total + _0item"),
    math.prod: (1, "_0total = _0total * _0item"),
    any: (False, "if _0item: return True"),
    all: (True, "if not _0item: return False"),
}


class Calls(Expressions):
    depth = 0

    def run(self, arguments: dict[str, Any]) -> Any:
        """Interpret the function's body, in a state of its own, and give its result."""
        raise NotImplementedError

    def _Call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)
        assigns = any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))
        if (
            node.args
            and isinstance(node.args[0], (ast.GeneratorExp, ast.ListComp))
            and not node.keywords
            and not assigns
        ):
            fold = next((text for each, text in _FOLDS.items() if function is each), None)
            if fold:
                return self._fold(fold, node.args[0], self._sequence(node.args[1:]))
        args = self._sequence(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs |= {keyword.arg: value} if keyword.arg else self._entries(value)
        return self.call(function, args, kwargs)

    def _fold(
        self, fold: tuple[Any, str], items: ast.GeneratorExp | ast.ListComp, start: Sequence[Any]
    ) -> Any:
        """Fold items in a loop in a function of its own, so that the data may decide how many there are."""
        definition: Any = parse("def fold(_0source, _0total): return _0total").body[0]
        body: list[Any] = [ast.Assign([ast.Name("_0item", ast.Store())], items.elt), *parse(fold[1]).body]
        for node in (*ast.walk(definition), body[0], *body[0].targets, *ast.walk(body[1])):
            ast.copy_location(node, items)
        for loop in reversed(items.generators):
            for test in reversed(loop.ifs):
                body = [ast.copy_location(ast.If(test, body, []), items)]
            body = [ast.copy_location(ast.For(loop.target, loop.iter, body, []), items)]
        # The outermost sequence belongs to the enclosing scope.
        body[0].iter = ast.copy_location(ast.Name("_0source", ast.Load()), items)
        definition.body[:0] = body
        source = self.evaluate(items.generators[0].iter)
        return self._inline(Closure(definition, {"_0total": fold[0]}, self), [source, *start], {})

    def _entries(self, mapping: Any) -> dict[str, Any]:
        if type(mapping) is dict:
            return mapping
        if not isinstance(mapping, Outside):
            raise TypeError(f"** needs a dict, not {describe(mapping)}")
        keys = self.captures.fixed(mapping, list)
        return {key: self.captures.part(mapping, operator.getitem, key) for key in keys}

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        function = original(function)
        if isinstance(function, Choice):
            return self.flow.each(function, lambda each: self.call(each, args, kwargs))
        if isinstance(function, Outside):
            return self._call_object(function, args, kwargs)
        if isinstance(function, functools.partial):
            return self.call(function.func, (*function.args, *args), function.keywords | kwargs)
        if isinstance(function, np.vectorize):
            return self.call(function.pyfunc, args, kwargs)
        if hasattr(function, "cache_info"):
            return self.call(function.__wrapped__, args, kwargs)
        if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_make"):
            return function(*args, **kwargs)
        if function is itertools.count:
            return Count(*args, **kwargs)
        if is_library(function):
            return self._call_library(function, args, kwargs)
        return self._inline(function, args, kwargs)

    def _inline(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, Closure):
            outer, definition, default = function.outer, function.definition, function.defaults.__getitem__
            source = outer.scope.source._replace(definition=definition)
            scope = Scope(outer.scope.function, source, local_names(definition), outer)
        elif isinstance(function, FunctionType):
            source, default = source_of(function), functools.partial(self._default, function)
            scope = Scope(function, source, local_names(source.definition))
        else:
            name = getattr(function, "__name__", describe(function))
            raise TypeError(
                f"{name} cannot be called: only Python functions and those of math, NumPy and dualarray can"
            )
        if self.depth == _DEEPEST_CALL:
            raise TypeError(
                f"calls are nested over {_DEEPEST_CALL} deep; write recursion on the data as a loop"
            )
        callee = type(self)(self.flow, self.captures, scope)
        callee.depth = self.depth + 1
        if scope.function.__module__ == routines.__name__:
            callee.blamed = self.where(self.node)
        arguments = _bound(scope.source.definition.args, args, kwargs, default)
        self.suspended = self.flow.state
        result = callee.run(arguments)
        self.suspended = None
        return result

    def _call_object(self, outside: Outside, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        part = functools.partial(self.captures.part, outside, getattr)
        if isinstance(outside.obj, MethodType):
            return self.call(outside.obj.__func__, (self.captures.instance(outside), *args), kwargs)
        if isinstance(outside.obj, functools.partial):
            return self.call(part("func"), (*part("args"), *args), self._entries(part("keywords")) | kwargs)
        method = inspect.getattr_static(outside.obj, "__call__", None)
        if not isinstance(method, FunctionType):
            raise TypeError(f"{outside.obj!r} cannot be called: it is not a Python function")
        return self.call(method, (outside, *args), kwargs)

    def _default(self, function: Any, name: str) -> Any:
        default = inspect.signature(function, follow_wrapped=False).parameters[name].default
        if default is inspect.Parameter.empty:
            raise TypeError(f"{function.__name__} needs the argument `{name}`")
        return self.captures.read((id(function), "default", name), lambda _: default)

    def _call_library(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if function is range:
            bounds = [self.scalar(each) for each in ((0, *args) if len(args) == 1 else args)]
            if any(type_of(each).dtype.kind not in "biu" for each in bounds):
                raise TypeError("range needs integers; convert with int()")
            return Range(*bounds)
        if function is stop_gradient:
            return self._detached(self.as_operand(*args, **kwargs))
        if function is pow and len(args) == 2:
            return self.binary(ast.Pow(), *args)
        if function is isinstance:
            return self._is_instance(*args)
        if function is math.fsum:
            return self._inline(routines.fsum, [self.items(*args)], {})
        if function is math.dist:
            sides = zip(*map(self.items, args), strict=True)
            return self.call(math.hypot, [self.binary(ast.Sub(), *pair) for pair in sides], {})
        if function is map:
            return tuple(self.call(args[0], each, {}) for each in zip(*map(self.items, args[1:])))
        if function in routines.OF_INTEGERS:
            return self._call_routine(function, [self.scalar(each) for each in args])
        if function is len:
            return (
                self.captures.fixed(args[0], len)
                if isinstance(args[0], Outside)
                else len(self.items(args[0]))
            )
        if function is reversed and isinstance(args[0], Range):
            start, stop, step = (each if is_known(each) else converted(each, INT) for each in args[0])
            count = python_operators.operate(operator.floordiv, start - stop, step)  # negated, and rounded up
            return Range(start - (count + 1) * step, start - step, -step)
        if function in _ON_TUPLES:
            return tuple(
                function(*(each if is_scalar(each) else self.items(each) for each in args), **kwargs)
            )
        if function in (sum, math.prod, all, any) or (function in (min, max) and len(args) == 1):
            args = (self.items(args[0]), *args[1:])
        module = getattr(function, "__module__", None) or "numpy"
        name = f"{module}.{getattr(function, '__name__', function)}".removeprefix("builtins.")
        replacement = python_operators.FUNCTIONS.get(function)
        # A function of the user's would run once, and what it captures would go stale.
        if module.partition(".")[0] not in LIBRARIES or any(
            isinstance(each, (FunctionType, Closure)) for each in (*args, *kwargs.values())
        ):
            raise TypeError(
                f"{name} takes or wraps a function, which a kernel cannot do; apply it to the result of elementwise"
            )
        if "random" in module or (module == "builtins" and not replacement):
            raise TypeError(f"{name} cannot be called in a kernel")
        if (
            not replacement
            and not _is_pointwise(function)
            and any(map(_has_array, (*args, *kwargs.values())))
        ):
            return self._of_whole_arrays(name, function, args, kwargs)
        args, kwargs = self.as_operand(tuple(args)), {k: self.as_operand(v) for k, v in kwargs.items()}
        known = _all_known((*args, *kwargs.values()))
        if (
            not known
            and not replacement
            and (name.rpartition(".")[2] in _COMBINING.split() or "linalg" in module)
        ):
            raise TypeError(
                f"{name} combines the items of an array, and here there is only one element at a time; "
                "loop over the array, or call it outside the function"
            )
        if replacement:
            try:
                if known:
                    return function(*args, **kwargs)
            except (ArithmeticError, ValueError):
                pass  # out of the domain, which in a kernel gives NaN or infinity
            if function in _TO_INTEGER and len(args) == 1 and not kwargs:
                self._check_integer(name, args[0])
            return replacement(*args, **kwargs)
        if isinstance(function, type) and issubclass(function, np.generic):
            return converted(args[0], Type(np.dtype(function)))
        if module in ("math", "cmath") and not known:
            raise TypeError(f"{name} cannot be called in a kernel")
        return function(*args, **kwargs)

    def _call_routine(self, function: Any, args: Sequence[Any]) -> Any:
        if _all_known(tuple(args)):
            return function(*args)
        if any(type_of(each).dtype.kind not in "biu" for each in args):
            raise TypeError(f"{function.__name__} needs integers; convert with int()")
        return self._inline(routines.OF_INTEGERS[function], args, {})

    def _is_instance(self, obj: Any, classes: Any) -> Any:
        """An element counts both as Python's number and as NumPy's."""
        if isinstance(obj, Choice):
            return self.flow.each(obj, lambda each: self._is_instance(each, classes))
        if is_known(obj):
            return isinstance(obj.obj if isinstance(obj, Outside) else obj, classes)
        zero = obj.dtype.type(0)
        return isinstance(zero.item(), classes) or (not type_of(obj).weak and isinstance(zero, classes))

    def _check_integer(self, name: str, x: Any) -> None:
        if type_of(x).dtype.kind == "f":
            advice = "np.floor, np.trunc and np.rint give floats"
            x = converted(x, type_of(x))
            self.flow.fail(np.isnan(x), self.failure(ValueError, f"{name} was given NaN; {advice}"))
            failure = self.failure(OverflowError, f"the result of {name} outgrew 64 bits; {advice}")
            self.flow.fail(abs(x) >= 2.0**63, failure)

    def _detached(self, obj: Any) -> Any:
        if type(obj) is tuple:
            return tuple(map(self._detached, obj))
        kind = type_of(self.scalar(obj))
        return kind.holding(self.flow.recorder.emit("detach", kind.dtype, kind.value_of(obj)))

    def _of_whole_arrays(self, name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Such as ``np.sum(weights)``. It is computed before the kernel, at each call."""
        if not _all_known((*args, *kwargs.values())):
            raise TypeError(
                f"{name} is given both a captured array and a number that varies; "
                "call it outside the function and pass the result in, or loop over the array"
            )

        def fetch(arguments: Any) -> Any:
            def get(obj: Any) -> Any:
                if type(obj) is tuple:
                    return tuple(map(get, obj))
                return obj.fetch(arguments) if isinstance(obj, Outside) else obj

            return function(*map(get, args), **{key: get(value) for key, value in kwargs.items()})

        return self.captures.read(fetch, fetch)


def _is_pointwise(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    return name in ("where", "clip", "round", "real", "imag") or (
        isinstance(getattr(np, name, function), np.ufunc) and not getattr(np, name, function).signature
    )


def _has_array(obj: Any) -> bool:
    if type(obj) in (tuple, Choice):
        return any(map(_has_array, obj))
    return isinstance(obj, Outside) and is_array(obj.obj)


def _all_known(obj: Any) -> bool:
    return all(map(_all_known, obj)) if type(obj) in (tuple, Choice) else is_known(obj)


def _bound(
    spec: ast.arguments, args: Sequence[Any], kwargs: dict[str, Any], default: Callable[[str], Any]
) -> dict[str, Any]:
    positional = [arg.arg for arg in spec.posonlyargs + spec.args]
    by_name = [arg.arg for arg in spec.args + spec.kwonlyargs]
    given = dict(zip(positional, args))
    named = {key: value for key, value in kwargs.items() if key in by_name}
    others = {key: value for key, value in kwargs.items() if key not in by_name}
    if (
        (others and not spec.kwarg)
        or (len(args) > len(positional) and not spec.vararg)
        or given.keys() & named
    ):
        raise TypeError(f"the arguments do not fit the parameters ({ast.unparse(spec)})")
    given |= named
    given |= {spec.vararg.arg: tuple(args[len(positional) :])} if spec.vararg else {}
    given |= {spec.kwarg.arg: others} if spec.kwarg else {}
    return given | {name: default(name) for name in positional + by_name if name not in given}
