"""Interprets calls and operators. The user's functions are run here, and those of NumPy and SciPy for real."""

import ast
import dataclasses
import functools
import logging
import operator
import random
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.base import WEAK
from dualarray.array.dualarray import DualArray
from dualarray.capture.current import note_compiled
from dualarray.capture.libraries import is_foundation, library_of
from dualarray.frontend.source import exact_definition
from dualarray.loops.marks import interpreted_modules, opaque_functions, rolled_functions
from dualarray.loops.sequences import Composite
from dualarray.loops.symbols import NotRollable
from dualarray.loops.syntax import Syntax, syntax_of
from dualarray.loops.tracing.builtin_functions import PURE, Builtins
from dualarray.loops.tracing.containers import MAX_UNROLLED_ITEMS, Containers
from dualarray.loops.tracing.flow import Flow
from dualarray.loops.tracing.frames import Bound, Frame, Function, Method, Range
from dualarray.loops.tracing.joins import Leaf, Rows
from dualarray.loops.tracing.objects import NUMBERS, Ragged, Unread, is_users_class, rebuilt
from dualarray.loops.tracing.places import CONTENTS, DictPlace, Instance, ListPlace, Place
from dualarray.loops.tracing.scalars import is_integer, is_scalar
from dualarray.transforms.adoption import unadopted

_MAX_DEPTH = 24
#: The packages whose functions depend on their arguments alone, and change nothing else.
_LIBRARIES = frozenset(
    {
        "_operator",
        "array_api_compat",
        "array_api_extra",
        "cmath",
        "dualarray",
        "math",
        "numpy",
        "operator",
        "scipy",
        "statistics",
    }
)
#: The beginnings of the names of those that do not, or that change the object which they belong to.
_IMPURE = (
    "config",
    "dump",
    "from",
    "genfromtxt",
    "load",
    "memmap",
    "nditer",
    "save",
    "set",
    "tofile",
    "resize",
    "__set",
    "substitute",
)
_IN_PLACE = {
    getattr(operator, f"i{name}"): getattr(operator, name, None) or getattr(operator, f"{name}_")
    for name in (
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "matmul",
        "and",
        "or",
        "xor",
        "lshift",
        "rshift",
    )
}
_REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def _syntax(function: types.FunctionType) -> Syntax:
    code = function.__code__
    if (definition := exact_definition(code, function.__globals__)) is None:
        raise NotRollable(f"the source of {function.__qualname__} is not to be had")
    return syntax_of(definition, code.co_filename)


def _home(function: Any) -> str:
    """The top-level package that a callable comes from."""
    function = function.func if type(function) is functools.partial else function
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return type(unadopted(owner)).__module__.partition(".")[0]
    if type(function) is types.FunctionType:  # its own name may be that of the user's function which it wraps
        module = function.__globals__.get("__name__")
    else:
        module = (
            function if isinstance(function, (type, types.BuiltinFunctionType)) else type(function)
        ).__module__
    return str(module).partition(".")[0]


def _of_numpy(function: Any) -> Any:
    """NumPy's own function, for the one of `dualarray.numpy` that has its name."""
    is_ours = _home(function) == "dualarray" and hasattr(function, "__wrapped__")
    return function.__wrapped__ if is_ours else function


class Calls:
    """`run` interprets the body of a function in its new frame, and gives its result."""

    def __init__(self, flow: Flow, growth: int, run: Callable[[Frame], Any]) -> None:
        self._flow, self._objects, self._run, self._depth = flow, flow.objects, run, 0
        self.containers = Containers(flow, growth, self.call)
        self.numbers = self.containers.numbers
        self.builtins = Builtins(flow, self.containers, self.call, self.operate, self.truth)

    def truth(self, obj: Any) -> Any:
        """A bool if it is known, and otherwise a value."""
        if method := self.containers.special(obj, "__bool__"):
            return self.truth(self.call(method, (), {}))
        if type(obj) in (ListPlace, DictPlace, Range) or self.containers.special(obj, "__len__"):
            return self.truth(self.containers.length(obj))
        if type(obj) is Ragged:
            raise NotRollable("it tests a slice whose length changes")
        return self.numbers.truth(obj)

    def exported(self, obj: Any, arrays: list[DualArray]) -> Any:
        """A copy of an argument for a library. `arrays` gets the arrays in it."""
        kind = type(obj)
        if kind is DualArray:
            arrays.append(obj)
        elif isinstance(obj, tuple):
            return rebuilt(obj, (self.exported(item, arrays) for item in obj))
        elif kind is DictPlace:
            return {key: self.exported(item, arrays) for key, item in obj.get().items()}
        elif kind is ListPlace:
            return self._exported_list(obj, arrays)
        elif kind in (Composite, Range):
            return [self.exported(item, arrays) for item in self.containers.items(obj)]
        elif kind in (Function, Bound, Method) or (kind is types.FunctionType and self._is_interpreted(obj)):
            return functools.partial(self.call_from_library, obj)
        elif isinstance(obj, (Place, Ragged)):
            raise NotRollable(f"it passes a {getattr(obj, 'kind', kind).__name__.lower()} to a library")
        return obj

    def _exported_list(self, place: ListPlace, arrays: list[DualArray]) -> Any:
        contents = self._flow.lists.contents(place)
        if type(contents) is Unread and set(map(type, contents.items)) <= {float, int}:
            return list(contents.items)
        if type(contents) is not Rows:
            return [self.exported(item, arrays) for item in self.containers.items(place)]
        room = contents.columns[0].shape[0]
        if type(contents.item) is not Leaf:
            raise NotRollable("it passes a growing list of tuples to a library")
        self._flow.require(self.truth(contents.length == room))  # as it is, if every iteration appends
        return DualArray._of(contents.columns[0])

    def call_from_library(self, function: Any, /, *args: Any, **options: Any) -> Any:
        """Interpret a function of the user's that a library calls."""
        adopt = self._objects.adopt
        result = self.call(
            self._objects.load(function), adopt(args), {key: adopt(x) for key, x in options.items()}
        )
        return self.exported(result, [])

    def _is_interpreted(self, function: types.FunctionType) -> bool:
        library = library_of(function.__globals__)
        if function.__globals__.get("__name__") in interpreted_modules:
            return function not in opaque_functions
        return (
            library is None
            or function in rolled_functions
            or not (is_foundation(library) or library in _LIBRARIES)
        )

    def call(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        kind, original = type(function), unadopted(function)
        if kind is Function:
            return self._enter(function, args, options)
        if kind is Bound:
            return self.call(
                function.function, (*function.args, *args), {**dict(function.options), **options}
            )
        if kind is Method:
            return self._call_method(function, args, options)
        if kind is Instance and (method := self.containers.special(function, "__call__")):
            return self.call(method, args, options)
        load = self._objects.load
        if kind is functools.partial and (
            type(function.func) is not types.FunctionType or self._is_interpreted(function.func)
        ):
            more = {key: load(value) for key, value in function.keywords.items()}
            return self.call(load(function.func), (*map(load, function.args), *args), {**more, **options})
        if (
            kind is types.MethodType
            and type(function.__func__) is types.FunctionType
            and self._is_interpreted(function.__func__)
        ):
            return self.call(function.__func__, (load(function.__self__), *args), options)
        if kind is types.FunctionType and self._is_interpreted(function):
            return self._enter(self.function_of(rolled_functions.get(function, function)), args, options)
        if isinstance(original, (type, types.BuiltinFunctionType)) and original in self.builtins.functions:
            return self.builtins.functions[original](*args, **options)
        if isinstance(original, type) and issubclass(original, tuple) and hasattr(original, "_fields"):
            return original(*args, **options)
        if (
            isinstance(original, type)
            and is_users_class(original)
            and not issubclass(original, BaseException)
        ):
            return self._construct(original, args, options)
        return self._call_library(function, original, args, options)

    def function_of(self, function: types.FunctionType) -> Function:
        note_compiled(function)
        load, cells = self._objects.load, dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        keywords = tuple((name, load(value)) for name, value in (function.__kwdefaults__ or {}).items())
        return Function(
            _syntax(function), function.__globals__, cells, None, load(function.__defaults__ or ()), keywords
        )

    def _enter(self, function: Function, args: Sequence[Any], options: dict[str, Any]) -> Any:
        if function.syntax.is_generator or self._depth >= _MAX_DEPTH:
            raise NotRollable(
                "it calls a generator function" if function.syntax.is_generator else "it recurses"
            )
        frame = Frame(self._objects, function.syntax, function.names, function.cells, function.parent)
        for name, value in self._arguments(function, args, dict(options)).items():
            frame.set(name, value)
        self._depth += 1
        try:
            return self._run(frame)
        finally:
            self._depth -= 1

    def _arguments(self, function: Function, args: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
        spec: ast.arguments = function.syntax.definition.args
        names = [each.arg for each in (*spec.posonlyargs, *spec.args)]
        defaults = {
            **dict(zip(reversed(names), reversed(function.defaults))),
            **dict(function.keyword_defaults),
        }
        bound = dict(zip(names, args))
        for name in [*names[len(args) :], *(each.arg for each in spec.kwonlyargs)]:
            bound[name] = options.pop(name) if name in options else defaults[name]
        if spec.vararg:
            bound[spec.vararg.arg] = tuple(args[len(names) :])
        if spec.kwarg:
            bound[spec.kwarg.arg] = self._objects.new_dict(options)
        if (len(args) > len(names) and not spec.vararg) or (options and not spec.kwarg):
            raise TypeError("a function is called with arguments that it does not take")
        return bound

    def _construct(self, kind: type, args: Sequence[Any], options: dict[str, Any]) -> Instance:
        if type(kind).__call__ is not type.__call__ or any("__new__" in vars(x) for x in kind.__mro__[:-1]):
            raise NotRollable(f"it makes a {kind.__name__}")
        instance = Instance(self._flow.journal.depth)
        instance.kind, initialise = kind, self.containers.special
        method = initialise(instance, "__init__")
        if method and dataclasses.is_dataclass(kind) and method.function.__code__.co_filename.startswith("<"):
            fields = dataclasses.fields(kind)
            given = {**dict(zip((field.name for field in fields if field.init), args)), **options}
            for field in fields:
                if field.name in given or field.default is not dataclasses.MISSING:
                    instance.set(
                        field.name,
                        given[field.name] if field.name in given else self._objects.load(field.default),
                    )
                elif field.default_factory is not dataclasses.MISSING:
                    instance.set(field.name, self.call(field.default_factory, (), {}))
            method, args, options = initialise(instance, "__post_init__"), (), {}
        if method:
            self.call(method, args, options)
        return instance

    def _call_method(self, method: Method, args: Sequence[Any], options: dict[str, Any]) -> Any:
        owner, name = method.owner, method.name
        if type(owner) in (ListPlace, DictPlace):
            return self.builtins.call_method(method, args, options)
        if Ragged in map(type, (owner, *args)):
            return self._call_ragged(getattr(np, name, None), (owner, *args), options)
        if name.startswith(_IMPURE):
            raise NotRollable(f"it calls the method {name} of an array")
        return self._native(
            lambda owner, *args, **options: getattr(owner, name)(*args, **options), (owner, *args), options
        )

    def _call_ragged(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        arrays = [x.array if type(x) is Ragged else x for x in args if type(x) in (Ragged, DualArray)]
        result = self._objects.call(lambda: self.containers.ragged.call(function, args, options), arrays)
        return self._adopt_ragged(result)

    def _adopt_ragged(self, result: Any) -> Any:
        self._objects.adopt(getattr(result, "array", None))
        return result

    def _call_library(
        self, function: Any, original: Any, args: Sequence[Any], options: dict[str, Any]
    ) -> Any:
        name, home = getattr(original, "__name__", type(original).__name__), _home(original)
        owner = getattr(original, "__self__", None)
        is_pure = (
            home in _LIBRARIES
            or isinstance(owner, (*NUMBERS, str, tuple))
            or (isinstance(original, (type, types.BuiltinFunctionType)) and original in PURE)
        )
        draws = isinstance(unadopted(owner), (np.random.Generator, np.random.RandomState, random.Random))
        if draws and function is original and type(original) is not types.FunctionType:
            raise NotRollable(f"it draws from a generator that is not adopted, with {name}")
        if not (is_pure or draws) or name.startswith(_IMPURE) or name == "default_rng":
            raise NotRollable(
                "it prints" if original is print else f"it calls {name}, which may have effects"
            )
        if Ragged in map(type, args):
            return self._call_ragged(np.abs if original is abs else _of_numpy(original), args, options)
        if _of_numpy(original) is np.arange and args and not options and all(map(is_integer, args)):
            bounds = self.builtins.functions[range](*args)
            if type(bounds) is Range:
                return self._adopt_ragged(
                    self.containers.ragged.arange(bounds.start, bounds.stop, bounds.step)
                )
        if original is pow and len(args) == 2:
            return self.operate(operator.pow, *args)
        result = self._native(function, args, options)
        if home in ("math", "cmath") and name not in (
            "fabs",
            "isfinite",
            "isinf",
            "isnan",
            "copysign",
            "tanh",
            "atan",
            "atan2",
            "erf",
            "erfc",
        ):
            self.numbers.require_finite(result, args)
        return result

    def _native(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
        arrays: list[DualArray] = []
        given = [self.exported(arg, arrays) for arg in args]
        named = {key: self.exported(value, arrays) for key, value in options.items()}
        self._flow.count(None, 1)
        return self._objects.call(lambda: function(*given, **named), arrays)

    def is_printing(self, function: Any) -> bool:
        """Whether a call of this only shows its arguments."""
        owner = getattr(function, "__self__", None)
        is_logging = isinstance(owner, logging.Logger) or getattr(function, "__module__", None) == "logging"
        return function is print or (is_logging and getattr(function, "__name__", "") in ("debug", "info"))

    def operate(self, function: Any, *operands: Any) -> Any:
        """An operator, as a function of the `operator` module."""
        kinds, plain = set(map(type, operands)), _IN_PLACE.get(function, function)
        if Instance in kinds:
            return self._operate_on_instance(function, plain, operands)
        if Ragged in kinds:
            arrays = [x.array if type(x) is Ragged else x for x in operands if type(x) in (Ragged, DualArray)]
            ragged = self.containers.ragged
            apply = (
                ragged.matmul if plain is operator.matmul else functools.partial(ragged.elementwise, plain)
            )
            result = self._adopt_ragged(self._objects.call(lambda: apply(*operands), arrays))
            if plain is function or is_scalar(operands[0]):
                return result
            self.containers.set_item(operands[0], ..., result, self.exported)
            return operands[0]
        if (
            kinds <= {ListPlace, int, tuple}
            and kinds & {ListPlace, tuple}
            and plain in (operator.add, operator.mul)
        ):
            return self._operate_on_sequences(function, plain, operands)
        if (
            len(operands) == 2
            and DualArray in kinds
            and all(is_scalar(x) and getattr(x, "_kind", WEAK) for x in operands)
        ):
            self._flow.count(None, 1)
            return self.numbers.operate(plain, *operands)
        if not all(
            isinstance(x, (*NUMBERS, DualArray, ListPlace, tuple, str, type, types.NoneType))
            or _home(type(unadopted(x))) in _LIBRARIES | {"fractions"}
            for x in operands
        ):
            raise NotRollable(
                f"it computes with a {type(operands[0]).__name__} and a {type(operands[-1]).__name__}"
            )
        return self._native(function if type(operands[0]) is DualArray else plain, operands, {})

    def _operate_on_sequences(self, function: Any, plain: Any, operands: Sequence[Any]) -> Any:
        first = operands[0]
        if function is operator.iadd and type(first) is ListPlace:
            self.builtins.call_method(Method(first, "extend"), operands[1:], {})
            return first
        items = plain(*(tuple(self.containers.items(x)) if type(x) is ListPlace else x for x in operands))
        if ListPlace not in map(type, operands):
            return items
        place = self._objects.new_list(items)
        if len(items) > MAX_UNROLLED_ITEMS:
            place.set(CONTENTS, self._flow.lists.as_rows(items))
        return place

    def _operate_on_instance(self, function: Any, plain: Any, operands: Sequence[Any]) -> Any:
        name, special = plain.__name__.rstrip("_"), self.containers.special
        attempts = [(f"__{function.__name__.rstrip('_')}__", operands), (f"__{name}__", operands)]
        attempts.append((f"__{_REFLECTED.get(name, 'r' + name)}__", operands[::-1]))
        for method, (first, *rest) in attempts:
            if (bound := special(first, method)) and (
                result := self.call(bound, rest, {})
            ) is not NotImplemented:
                return result
        raise NotRollable(f"it applies {name} to an object that does not define it")
