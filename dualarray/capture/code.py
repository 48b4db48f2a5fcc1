"""Guards what holds code: modules, classes, functions and their wrappers. See Note [Captures]."""

import functools
import sys
from collections.abc import Iterable
from enum import Enum
from types import (
    BuiltinFunctionType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    UnionType,
)
from typing import Any

import numpy as np

from dualarray.capture import kinds
from dualarray.capture.data import guard_by_summary, open_attributes
from dualarray.capture.holders import Cell, ClassNamespace, Defaults
from dualarray.capture.reads import Node, Reads, Way
from dualarray.pyinternals.accesses import WITH_CONSTANT_NAME, Use, definition_of
from dualarray.pyinternals.lru_caches import CACHED_FUNCTION, cached_objects, caches_are_visible

#: Where the wrappers of Python, NumPy and their like keep the function that they call.
_CALLEES = ("__wrapped__", "fget", "fset", "fdel", "func", "py_func", "default_factory")


_DESCRIPTORS = (classmethod, functools.cached_property, property, staticmethod)
_ONLY_AN_IDENTITY = (object, GenericAlias, GetSetDescriptorType, MemberDescriptorType, UnionType)


PARTS: dict[type, tuple[str, ...]] = {
    BuiltinFunctionType: ("__name__", "__self__"),
    MethodType: ("__func__", "__self__"),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
}


def is_bound(function: BuiltinFunctionType) -> bool:
    return (
        type(function.__self__) not in (type(None), ModuleType)
        and type(function.__self__).__name__ != "PyCapsule"
    )


def is_fixed(obj: Any) -> bool:
    kind = type(obj)
    package = kinds.package_of(kind.__module__)
    if kind in (FunctionType, BuiltinFunctionType, *_ONLY_AN_IDENTITY) or issubclass(kind, _DESCRIPTORS):
        return True
    if issubclass(kind, Enum) or package in ("dualarray", "typing") or kind.__name__ == "_tuplegetter":
        return True
    if package == "numba":
        return hasattr(obj, "py_func")  # which adoption runs in its place
    if package == "scipy" and "_random_state" in getattr(obj, "__dict__", ()):  # a family of distributions
        return True
    return callable(obj) and kinds.is_compiled(kind) and kind not in kinds.STATEFUL_CALLABLES


def _is_standard(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in sys.stdlib_module_names


def guard_module(state: Reads, module: Any, way: Way) -> Node:
    node, names = state.constant_node(module, way), vars(module)

    def expand(use: Use) -> None:
        holder = state.module_namespace(names)
        if use and type(use[0]) is str and not use[0].startswith("__"):
            # What a trusted package loads on first use is trusted too.
            if use[0] in names or not kinds.is_trusted(names) or _is_standard(module):
                state.access(holder, use[0], use[1:])
        elif not kinds.is_trusted(names) or _is_standard(module):
            state.add_namespace(holder)
        else:  # even by reflection, nothing else of NumPy's and its like could matter
            for name in kinds.impure_names(module.__name__):
                if name in state.attribute_uses:
                    state.access(holder, name, ())

    node.expand = expand
    return node


def guard_class(state: Reads, kind: type, way: Way) -> Node:
    node = state.constant_node(kind, way)
    if kinds.is_trusted_definition(kind):
        node.expand = functools.partial(_use_trusted, state, kind)
        return node
    if kinds.is_compiled(kind):
        node.expand = lambda use: state.refuse(f"it uses {kinds.describe(kind)}, which is compiled code")
        return node
    holder = state.add_holder(ClassNamespace, kind, node.name, Way(None, kind.__name__, True))
    state.add_namespace(holder, is_whole=kinds.has_trusted_methods(kind))
    for name, member in holder.before.items():  # Python calls these, though no code names them
        if name.startswith("__") and type(state.original(member)) in (
            FunctionType,
            classmethod,
            staticmethod,
        ):
            state.access(holder, name, ())
    for other in (*kind.__bases__, type(kind)):
        state.reach(other, Way(None, other.__name__))
    return node


def _use_trusted(state: Reads, definition: Any, use: Use) -> None:
    reads_clock = use and use[0] in kinds.CLOCK_WORDS
    if reads_clock or not kinds.is_pure(definition):
        state.refuse(f"it uses {kinds.describe(definition)}{f'.{use[0]}' if reads_clock else ''}")
    if kinds.package_of(kinds.module_of(definition)) == "heapq" and state.logs:  # it bypasses their methods
        state.history.lists_read.update(node.way.route for node in state.logs.values())
        state.refuse("it uses heapq beside a list that grows")
    if definition is np.seterr:  # harmless if the function puts the setting back
        guard_by_summary(
            state, np.geterr, Way(None, "NumPy's error state"), lambda get: tuple(get().values())
        )
    if kinds.is_reflective(definition) and use != WITH_CONSTANT_NAME:
        state.copies |= kinds.is_copying(definition)
        state.reflect()


def guard_function(state: Reads, function: FunctionType, way: Way) -> Node:
    """A function that may be made anew for each call is known by its code, which `functions` is for."""
    node = (state.shared_node if "<" in function.__qualname__ else state.constant_node)(function, way)
    code, name = function.__code__, node.name
    state.functions.append(node)
    state.definitions.add(definition_of(code))
    if node.way.expression is not None:
        state.observe(way.route, definition_of(code))
        state.source.require(f"{name}.__globals__ is {state.source.constant(function.__globals__)}")
    if function.__defaults__ is not None or function.__kwdefaults__ is not None:
        state.read_whole(state.add_holder(Defaults, function, name, Way(None, code.co_name, True)))
    open_attributes(state, node, route=code.co_name)
    for position, variable in enumerate(code.co_freevars):
        state.closures[variable].append((node, position))
        for use in tuple(state.cell_uses[variable]):
            state.access_closure(node, position, variable, use)
    return node


def guard_composite(state: Reads, obj: Any, way: Way) -> Node:
    """An object that is no more than its immutable parts, such as a bound method."""
    node = state.node(obj, way)
    for attribute in PARTS[type(obj)]:
        part = getattr(obj, attribute)
        route = f"{way.route}.{attribute}".replace(".__self__", "")
        found = state.reach(part, Way(way.expression and f"{node.name}.{attribute}", route))
        if attribute == "__self__" and type(obj) is BuiltinFunctionType:
            state.access_attribute(obj.__name__, ())
            state.use(found, (obj.__name__,))
        else:
            state.use(found, ())
    return node


def guard_fixed(state: Reads, obj: Any, way: Way) -> Node:
    """An object that is known by its identity, and leads at most to other functions."""
    node, kind = state.constant_node(obj, way), type(obj)
    if isinstance(obj, Enum):
        state.reach(kind, Way(None, kind.__name__))
    elif issubclass(kind, _DESCRIPTORS):
        if not kinds.is_trusted_definition(kind):
            open_attributes(state, node)
    elif kind is CACHED_FUNCTION:
        _guard_cache(state, node)
    elif callable(obj) and kind not in _ONLY_AN_IDENTITY and kinds.package_of(kind.__module__) != "numba":
        # The routines that f2py makes name no module, and are known only by where they are found.
        if not (kinds.is_trusted_definition(obj) or way.route.startswith("scipy.linalg.")):
            node.expand = lambda use: state.refuse(f"it uses {kinds.describe(obj)}, which is compiled code")
            return node
        node.expand = functools.partial(_use_trusted, state, obj)
    for expression, callee in _callees(state, node):
        state.use(state.reach(callee, Way(expression, way.route)), ())
    return node


def _callees(state: Reads, node: Node) -> Iterable[tuple[str | None, Any]]:
    """What a trusted wrapper may call or draw from, with the source of those that can be replaced."""
    obj, source = node.obj, state.source
    attributes = object.__getattribute__(obj, "__dict__") if type(obj).__dictoffset__ else {}
    if type(obj) is FunctionType:
        held = [Cell(source, cell, "", "").get(Cell.KEY) for cell in obj.__closure__ or ()]
        held += attributes.get("registry", {}).values()  # of singledispatch
        yield from ((None, each) for each in held if callable(each) or isinstance(each, np.ndarray))
    elif issubclass(type(obj), (classmethod, staticmethod)):
        yield None, obj.__func__
    elif issubclass(type(obj), property):
        yield from ((None, each) for each in (obj.fget, obj.fset, obj.fdel))
    is_ours = kinds.package_of(type(obj).__module__) == "dualarray"
    for name, member in tuple(attributes.items()):
        if name in _CALLEES or name in ("_original", "_random_state") or (is_ours and callable(member)):
            may_be_replaced = is_ours or name == "_random_state"
            yield (
                f"{source.constant(attributes)}[{source.constant(name)}]" if may_be_replaced else None,
                member,
            )


def _guard_cache(state: Reads, node: Node) -> None:
    """A cached function may not run at all. It gives the same for as long as its cache keeps the results."""
    if not caches_are_visible():
        state.refuse(f"it uses the cached function {node.way.route}")
        return
    cached = cached_objects(node.obj)
    state.source.require(state.source.call(_still_caches, node.name, state.source.constant(cached)))
    state.summaries.append((node, _misses, _misses(node.obj)))
    for each in cached if not kinds.VALUES.issuperset(map(type, cached)) else ():
        state.use(state.reach(each, Way(None, f"a result of {node.way.route}")), ())


def _still_caches(function: Any, results: list[Any]) -> bool:
    return set(map(id, cached_objects(function))).issuperset(map(id, results))


def _misses(function: Any) -> tuple[int]:
    return (function.cache_info().misses,)
