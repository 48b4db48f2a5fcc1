"""Finds what a function can come to read, and has it rebound. See Note [Adoption].

Two searches share this walk. That of `context` follows scripts and data anew in every call, so that nothing can be
stale. It hands the functions, classes and modules of packages to that of `packages`, whose result is kept.
"""

import builtins
import functools
import itertools
import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.capture.libraries import is_adopted, is_packaged, library_of, namespace_of
from dualarray.interop.adoption import decorators, exports, patches, proxy_lookup, substitutions
from dualarray.interop.adoption.captured import capture
from dualarray.interop.adoption.patches import UNBOUND, original_at
from dualarray.interop.adoption.type_tests import BUILTINS
from dualarray.loops.sites import hooked_code
from dualarray.pyinternals.code_usage import Usage, usage_of
from dualarray.pyinternals.lazy_imports import PLACEHOLDER, resolve_global
from dualarray.transforms.adoption import unadopted

#: Objects of these classes lead nowhere.
INERT = frozenset(
    {DualArray, NoneType, bool, bytes, complex, float, int, range, slice, str, *np.sctypeDict.values()}
    | {type(np.dtype(kind)) for kind in np.sctypeDict.values()}
)
_new_tuple: Any = tuple.__new__
#: How many items of one container are followed. What lies beyond is nearly always more of the same.
MAX_ITEMS = 256
#: Where the wrappers of Python, NumPy and their like keep the function that they call.
_CALLEES = ("__wrapped__", "__func__", "fget", "fset", "func", "pyfunc", "py_func")
_BOOKKEEPING = frozenset(
    {"__annotations__", "__dataclass_fields__", "__dict__", "__doc__", "__module__", "__weakref__"}
)

#: It leads nowhere either, and nearly every function names it.
_OURSELVES = sys.modules[__name__.partition(".")[0]]


class Body(NamedTuple):
    """The code of a function with its globals, which all closures of one definition share."""

    usage: Usage
    names: dict[str, Any]


def globals_of(obj: Any) -> dict[str, Any]:
    """The globals of a module, or of the module that defines a function or class."""
    return (
        obj.__globals__
        if type(obj) is FunctionType
        else namespace_of(obj)
        if isinstance(obj, type)
        else vars(obj)
    )


def is_lasting(obj: Any) -> bool:
    """Whether it is a module of a package, or a function or class that such a module defines once."""
    if not issubclass(kind := type(obj), (FunctionType, ModuleType, type)):
        return False
    name = (
        obj.__code__.co_qualname
        if kind is FunctionType
        else obj.__qualname__
        if issubclass(kind, type)
        else ""
    )
    return "<" not in name and is_packaged(globals_of(obj))


class Search:
    """A walk from some objects to all that their code names. A subclass says what becomes of the patches."""

    def __init__(self, packages: tuple[str, ...], room: int) -> None:
        self.packages = packages
        #: By id, what has been met. The objects are kept, so that the ids stay theirs.
        self.seen: dict[int, Any] = {}
        #: The attributes that the code reads, and the names that it assigns.
        self.attributes: set[str] = set()
        self.stores: set[str] = set()
        #: Whether any of the code has a handler for the errors of arithmetic, or an import statement.
        self.handles_errors = self.imports = False
        #: Whether any of the user's code computes names, and so may read any attribute of the user's.
        self.reflects = False
        #: Whether it has met a masked array, and a sparse matrix.
        self.has_masks = self.has_sparse = False
        #: The methods of other libraries that the code calls, among `exports.NAMES`.
        self.exports: set[str] = set()
        self._pending: list[Any] = []
        #: How many more containers and instances are looked into.
        self._room = room

    def patch(self, holder: Any, key: Any, original: Any, proxy: Any) -> None:
        """Have a name hold `proxy` while the transformed function runs, and `original` again afterwards."""
        raise NotImplementedError

    def _patch_function(self, function: Any, code: CodeType) -> None:
        """Patch the attributes of a function itself. Each adopted function that is reached comes here once."""
        if (hooked := hooked_code(code, function.__globals__)) is not None:
            self.patch(function, "__code__", code, hooked)

    def _open_body(self, body: Body) -> None:
        usage = body.usage
        self.attributes |= usage.attributes
        self.stores |= usage.stores
        self.exports |= usage.attributes & exports.NAMES
        self.handles_errors |= usage.handles_errors
        self.imports |= usage.imports
        self._read_names(body.names, usage.globals)

    def _open_module(self, names: dict[str, Any]) -> None:
        raise NotImplementedError

    def _open_members(self, kind: type) -> None:
        raise NotImplementedError

    def _meet(self, obj: Any) -> None:
        if id(obj) not in self.seen and type(obj) not in INERT:
            self.seen[id(obj)] = obj
            self._pending.append(obj)

    def _drain(self) -> None:
        for obj in self._pending:  # it grows, and what is nearest comes first
            self._open(obj)
        self._pending.clear()

    def _visit(self, holder: Any, key: Any, found: Any) -> None:
        """Rebind a name if it holds something with a proxy, and otherwise look into that."""
        if (
            type(found) not in INERT
            and found is not UNBOUND
            and (found is not _OURSELVES or substitutions.proxies)
        ):
            if type(found) is PLACEHOLDER and type(holder) is dict:
                found = resolve_global(holder, key)
            obj = original_at(holder, key, found)
            if (proxy := self._proxy(obj)) is not None:
                self.patch(holder, key, obj, proxy)

    def _visit_member(self, kind: type, name: str, found: Any) -> None:
        member = original_at(kind, name, found)
        if (
            type(member) in (staticmethod, classmethod)
            and (inner := self._proxy(member.__func__)) is not None
        ):
            self.patch(kind, name, member, type(member)(inner))
        elif (
            method := substitutions.proxy_for(member)
            or decorators.cached_method(member)
            or decorators.array_export(name, member)
        ) is not None:
            self.patch(kind, name, member, method)
            self._meet(member)
        elif hasattr(type(member), "__get__") or name.startswith("__"):
            self._meet(member)
        elif not name.startswith("_") or not name.endswith("_"):  # as an enum's own are
            self._visit(kind, name, found)

    def _proxy(self, obj: Any) -> Any:
        kind: Any = type(obj)
        if kind in INERT:
            return None
        if kind is np.ndarray:
            return self._captured(obj)
        if kind is list or kind is dict:
            return self._meet(obj)
        if kind is tuple:
            return self._tuple(obj)
        if issubclass(kind, tuple) and hasattr(kind, "_fields") and not kind.__dictoffset__:
            self._meet(kind)
            items = self._tuple(obj)
            return items and tuple.__new__(type(obj), items)
        if kind is functools.partial:
            parts = self._tuple((obj.func, *obj.args, *obj.keywords.values()))
            count = 1 + len(obj.args)
            return parts and functools.partial(
                parts[0], *parts[1:count], **dict(zip(obj.keywords, parts[count:]))
            )
        if substitutions.proxies and (proxy := substitutions.proxy_for(obj)) is not None:
            self._meet(obj)
            return proxy
        is_ours = (
            is_adopted(obj.__globals__, self.packages) if kind is FunctionType else _is_plain_class(kind)
        )
        is_ours = is_ours or (
            bool(self.packages) and is_adopted(globals_of(obj if is_lasting(obj) else kind), self.packages)
        )
        proxy = None if is_ours else proxy_lookup.proxy_for(obj)
        if proxy is None or proxy_lookup.is_wrapper(obj):
            self._meet(obj)
        return proxy

    def _captured(self, array: np.ndarray[Any, Any]) -> Any:
        if array.dtype.kind == "O":
            self._meet(array)
        return capture(array)

    def _tuple(self, items: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if INERT.issuperset(map(type, items[:MAX_ITEMS])):
            return None
        self._room -= 1
        found = [self._proxy(item) for item in items[:MAX_ITEMS]] if self._room >= 0 else []
        if all(each is None for each in found):
            return None
        return (*[item if new is None else new for item, new in zip(items, found)], *items[MAX_ITEMS:])

    def _read_names(self, names: dict[str, Any], read: Iterable[str]) -> None:
        for name in read:
            found = names.get(name, UNBOUND)
            if name in BUILTINS and original_at(names, name, found) is UNBOUND:
                self.patch(names, name, UNBOUND, BUILTINS[name])
            else:
                self._visit(names, name, found)

    def _open(self, obj: Any) -> None:
        kind: Any = type(obj)
        if kind is FunctionType:
            self._open_function(obj)
        elif kind is list or kind is dict:
            self._room -= 1
            if self._room >= 0:
                self._open_items(obj)
        elif kind is MethodType:
            self._meet(obj.__func__)
            self._meet(obj.__self__)
        elif issubclass(kind, ModuleType):
            if (plain := unadopted(obj)) is not obj:
                self._meet(plain)
            elif is_adopted(vars(obj), self.packages):
                self._open_module(vars(obj))
            elif substitutions.proxies:
                self._read_names(
                    vars(obj), [key for key, x in list(vars(obj).items()) if substitutions.proxy_for(x)]
                )
        elif issubclass(kind, type):
            self._open_class(obj)
        elif kind is functools.partial:
            self._proxy(obj)
        else:
            self._room -= 1
            if self._room >= 0:
                self._open_data(obj)
            if kind is not tuple:
                self._meet(kind)
                self.has_sparse |= str(kind.__module__).startswith("scipy.sparse")
                self.has_masks |= issubclass(kind, np.ndarray) and hasattr(kind, "harden_mask")

    def _open_function(self, function: Any) -> None:
        names = function.__globals__
        if not is_adopted(names, self.packages):
            self._open_wrapper(function)
            for case in function.registry.values() if decorators.is_dispatcher(function) else ():
                self._meet(case)
            if library_of(names) != "dualarray":  # a decorator that did not say what it wraps
                for cell in function.__closure__ or ():
                    if type(inner := patches.read(cell, "cell_contents")) is FunctionType:
                        self._meet(inner)
            return
        code = original_at(function, "__code__", function.__code__)
        self._patch_function(function, code)
        self._open_body(_new_tuple(Body, (usage_of(code), names)))
        for cell in function.__closure__ or ():
            self._visit(cell, "cell_contents", patches.read(cell, "cell_contents"))
        if function.__defaults__ and not INERT.issuperset(map(type, function.__defaults__)):
            self._visit(function, "__defaults__", function.__defaults__)
        for more in (function.__kwdefaults__, function.__dict__):
            if more:
                self._meet(more)

    def _open_class(self, kind: type) -> None:
        if is_adopted(namespace_of(kind), self.packages):
            self._open_members(kind)
            for base in (*kind.__bases__, type(kind)):
                if base is not object and base is not type:
                    self._meet(base)
        elif substitutions.proxies:
            for base in kind.__mro__:
                for name, member in list(vars(base).items()):
                    if substitutions.proxy_for(getattr(member, "__func__", member)):
                        self._visit_member(base, name, member)

    def _members(self, kind: type) -> list[str]:
        return [name for name in list(vars(kind)) if name not in _BOOKKEEPING]

    def _open_items(self, obj: Any) -> None:
        if obj is vars(builtins):  # the namespace of any exec holds it, and the proxies themselves read it
            return
        items = (
            enumerate(list(itertools.islice(obj, MAX_ITEMS)))
            if type(obj) in patches.SEQUENCES
            else list(itertools.islice(dict.items(obj), MAX_ITEMS))
        )
        self._visit_items(obj, items)

    def _visit_items(self, obj: Any, items: Iterable[tuple[Any, Any]]) -> None:
        for key, item in items:
            self._visit(obj, key, item)

    def _open_data(self, obj: Any) -> None:
        kind: Any = type(obj)
        if kind is np.ndarray:
            self._tuple(tuple(obj.flat[:MAX_ITEMS]) if obj.dtype.kind == "O" else ())
            return
        self._open_contents(obj)
        if kind is SimpleNamespace or (kind is not tuple and is_adopted(namespace_of(kind), self.packages)):
            self._meet(patches.read(obj, "__dict__") if kind.__dictoffset__ else None)
        elif kind is not tuple:
            self._open_wrapper(obj)

    def _open_contents(self, obj: Any) -> None:
        """Follow an instance's slots, and its items if it is a container."""
        kind: Any = type(obj)
        if issubclass(kind, defaultdict):
            self._meet(obj.default_factory)
        if issubclass(kind, dict) or kind is deque:
            self._open_items(obj)
        elif issubclass(kind, (tuple, list, set, frozenset)):
            base: Any = next(each for each in (tuple, list, set, frozenset) if issubclass(kind, each))
            self._tuple(tuple(itertools.islice(base.__iter__(obj), MAX_ITEMS)))
        for name in _slots(kind):
            self._visit(obj, name, patches.read(obj, name))

    def _open_wrapper(self, obj: Any) -> None:
        if (plain := unadopted(obj)) is not obj:
            self._meet(plain)
            return
        if type(obj).__dictoffset__ and type(obj) is not FunctionType:  # the callbacks that it was given
            members = patches.read(obj, "__dict__")
            for member in list(members.values())[:MAX_ITEMS] if type(members) is dict else ():
                if type(member) in (FunctionType, MethodType):
                    self._meet(member)
        if callable(obj) or issubclass(type(obj), (property, classmethod, functools.cached_property)):
            for name in _CALLEES:  # without the hook with which some objects make up attributes
                if (callee := patches.read(obj, name)) is not UNBOUND:
                    self._meet(callee)


@functools.lru_cache(maxsize=1024)
def _is_plain_class(kind: type) -> bool:
    """Whether no instance of the class has a proxy."""
    return not issubclass(kind, type) and is_adopted(namespace_of(kind))


@functools.lru_cache(maxsize=1024)
def _slots(kind: type) -> list[str]:
    members = [
        vars(base) for base in kind.__mro__ if vars(base).get("__slots__") and is_adopted(namespace_of(base))
    ]
    return [name for each in members for name, member in each.items() if type(member) is MemberDescriptorType]
