"""Finds what a function can come to read, and has it rebound. See Note [Adoption].

Only what is known of a code object is cached. The names are followed anew in every call, and so nothing
can be stale. That costs less than running the code that was found.
"""

import builtins
import functools
import itertools
from collections import defaultdict, deque
from collections.abc import Iterable
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np

from dualarray.array import foreign, work_arrays
from dualarray.array.dualarray import DualArray
from dualarray.array.hooks import hooks
from dualarray.capture.libraries import is_foundation, library_of, library_of_class
from dualarray.core.errors import UnsupportedError
from dualarray.interop.adoption import decorators, exports, imports, patches, proxy_lookup
from dualarray.interop.adoption.captured import capture
from dualarray.interop.adoption.patches import UNBOUND, original_at
from dualarray.interop.adoption.swallowed import raise_swallowed
from dualarray.interop.adoption.type_tests import BUILTINS
from dualarray.pyinternals.code_usage import usage_of
from dualarray.transforms import trees
from dualarray.transforms.adoption import Context, adopter, unadopted

#: Objects of these classes lead nowhere.
_INERT = frozenset(
    {DualArray, NoneType, bool, bytes, complex, float, int, range, slice, str, *np.sctypeDict.values()}
)
#: How far data is followed: the items of one container, and the containers and instances in all. What lies
#: beyond is nearly always more of the same.
_MAX_ITEMS = 256
_MAX_OBJECTS = 512
#: Where the wrappers of Python, NumPy and their like keep the function that they call.
_CALLEES = ("__wrapped__", "__func__", "fget", "fset", "func", "pyfunc", "py_func")

#: By id, the modules that are never adopted and have no proxy.
_dead_ends: dict[int, Any] = {}


class Adoption(Context):
    """The patches of one call."""

    __slots__ = (
        "_attributes",
        "_captures",
        "_held",
        "_is_outermost",
        "_own",
        "_packages",
        "_pending",
        "_room",
        "_seen",
        "_waiting",
        "handles_errors",
        "refusals",
    )

    def __init__(self, packages: tuple[str, ...]) -> None:
        self._packages = packages
        self._held: list[tuple[int, Any]] = []
        #: By id, what has been met. The objects are kept, so that the ids stay theirs.
        self._seen: dict[int, Any] = {}
        self._pending: list[Any] = []
        #: The attributes that the code reads, or None for all.
        self._attributes: set[str] | None = set()
        #: For the user's modules, the names that nothing has read so far.
        self._waiting: list[tuple[dict[str, Any], set[str]]] = []
        self._room = _MAX_OBJECTS
        self._captures = False
        #: The function, if it is known to be the user's own.
        self._own: Any = None
        outer: Any = adopter()
        self._is_outermost = outer is None
        #: Whether any of the code has a handler for the errors of arithmetic.
        self.handles_errors: bool = outer is not None and outer.handles_errors
        self.refusals: list[UnsupportedError] = [] if outer is None else outer.refusals

    def begin(self, function: Any, others: Iterable[Any]) -> None:
        if type(function) is FunctionType and library_of(function.__globals__) is None:
            self._own = function
        else:
            self._ask_for_home(function)
        self.include((function, *others))

    def end(self) -> None:
        patches.release(self._held)
        if self._captures:  # the program may have stored some under other names
            for obj in self._seen.values():
                if type(obj) is dict or type(obj) in patches.SEQUENCES:
                    patches.sweep(obj)
        self._seen.clear()
        if self._is_outermost:
            self.refusals.clear()  # their frames lead back here
            if foreign.work_arrays:
                work_arrays.close_all()

    def returned(self, result: Any) -> Any:
        if self.refusals:
            raise_swallowed(self.refusals)
        if not foreign.work_arrays:
            return result
        leaves, structure = trees.flatten(result)
        return trees.unflatten(structure, list(map(work_arrays.as_result, leaves)))

    def include(self, roots: Iterable[Any]) -> None:
        pending = self._pending
        with patches.lock:
            for root in roots:
                self._meet(root)
            while pending:
                for obj in pending:  # it grows, and what is nearest comes first
                    if type(obj) is FunctionType:
                        self._open_function(obj)
                    else:
                        self._open(obj)
                pending.clear()
                for names, unread in self._waiting:
                    read = set(unread) if self._attributes is None else unread & self._attributes
                    unread -= read
                    self._read_names(names, read)

    def imported(self, module: Any, names: dict[str, Any]) -> Any:
        """What an import statement gives to a function with these globals."""
        if not self._adopts(library_of(names)):
            return module
        if (proxy := proxy_lookup.proxy_for(module)) is not None:
            return proxy
        self.include((module,))
        return module

    def expect_work_arrays(self) -> None:
        with patches.lock:
            exports.intercept_products(self._held)

    def _ask_for_home(self, function: Any) -> None:
        """To transform a function of an installed package is to ask for that package."""
        while type(function) in (MethodType, functools.partial):
            function = function.__func__ if type(function) is MethodType else function.func
        if type(function) is FunctionType:
            package = library_of(function.__globals__)
        else:
            package = library_of_class(type(function))
        if package is not None and not is_foundation(package):
            self._packages += (package,)

    def _adopts(self, library: str | None) -> bool:
        return library is None or library in self._packages

    def _meet(self, obj: Any) -> None:
        if id(obj) not in self._seen and type(obj) not in _INERT:
            self._seen[id(obj)] = obj
            self._pending.append(obj)

    def _visit(self, holder: Any, key: Any, found: Any) -> None:
        """Rebind a name if it holds something with a proxy, and otherwise look into that."""
        obj = original_at(holder, key, found)
        proxy = self._proxy(obj)
        if proxy is not None:
            patches.install(holder, key, obj, proxy, self._held)

    def _proxy(self, obj: Any) -> Any:
        kind = type(obj)
        if kind in _INERT or id(obj) in _dead_ends:
            return None
        if kind is np.ndarray:
            return self._captured(obj)
        if kind is tuple:
            return self._tuple(obj)
        if issubclass(kind, tuple) and hasattr(kind, "_fields") and not kind.__dictoffset__:
            self._meet(kind)
            items = self._tuple(obj)
            return items and tuple.__new__(kind, items)
        if kind is functools.partial:
            parts = self._tuple((obj.func, *obj.args, *obj.keywords.values()))
            if parts is None:
                return None
            count = 1 + len(obj.args)
            return kind(*parts[:count], **dict(zip(obj.keywords, parts[count:])))
        if (
            kind is list
            or kind is dict
            or (kind is FunctionType and self._adopts(library_of(obj.__globals__)))
        ):
            proxy = None
        else:
            proxy = proxy_lookup.proxy_for(obj)
        if proxy is None or proxy_lookup.is_wrapper(obj):
            self._meet(obj)
        return proxy

    def _captured(self, array: np.ndarray[Any, Any]) -> Any:
        """One for all of an array's names."""
        if id(array) not in self._seen:
            self._seen[id(array)], self._captures = capture(array), True
        found = self._seen[id(array)]
        return None if found is array else found

    def _tuple(self, items: tuple[Any, ...]) -> tuple[Any, ...] | None:
        self._room -= 1
        if self._room < 0 or _INERT.issuperset(map(type, items[:_MAX_ITEMS])):
            return None
        found = [self._proxy(item) for item in items[:_MAX_ITEMS]]
        if all(each is None for each in found):
            return None
        return (*[item if new is None else new for item, new in zip(items, found)], *items[_MAX_ITEMS:])

    def _read_names(self, names: dict[str, Any], read: Iterable[str]) -> None:
        for name in read:
            found = names.get(name, UNBOUND)
            if name in BUILTINS and original_at(names, name, found) is UNBOUND:
                patches.install(names, name, UNBOUND, BUILTINS[name], self._held)
            elif found is not UNBOUND and type(found) not in _INERT:
                self._visit(names, name, found)

    def _open_function(self, function: Any) -> None:
        names = function.__globals__
        library = None if function is self._own else library_of(names)
        if library is not None and library not in self._packages:
            self._open_wrapper(function)
            for case in function.registry.values() if decorators.is_dispatcher(function) else ():
                self._meet(case)
            if library != "dualarray":  # a decorator that did not say what it wraps
                for cell in function.__closure__ or ():
                    if type(inner := _contents(cell)) is FunctionType:
                        self._meet(inner)
            return
        usage = usage_of(function.__code__)
        self._read_names(names, usage.globals)
        self.handles_errors |= usage.handles_errors
        if usage.reflects:
            self._attributes = None
            self._meet(Whole(names))
        elif self._attributes is not None:
            self._attributes |= usage.attributes
        if methods := usage.attributes & exports.NAMES:
            exports.intercept(methods, self._held)
        if usage.imports:
            imports.intercept(self._held)
        for cell in function.__closure__ or ():
            self._visit(cell, "cell_contents", _contents(cell))
        if function.__defaults__:
            self._visit(function, "__defaults__", function.__defaults__)
        for more in (function.__kwdefaults__, function.__dict__):
            if more:
                self._meet(more)

    def _open(self, obj: Any) -> None:
        kind = type(obj)
        if kind is list or kind is dict:
            self._room -= 1
            if self._room >= 0:
                self._open_items(obj)
        elif kind is MethodType:
            self._meet(obj.__func__)
            self._meet(obj.__self__)
        elif kind is Whole:
            self._open_names(obj.names)
        elif issubclass(kind, ModuleType):
            if kind is ModuleType and self._adopts(library := library_of(vars(obj))):
                self._open_names(vars(obj))
            elif (
                kind is ModuleType
                and library is not None
                and is_foundation(library)
                and not proxy_lookup.proxy_for(obj)
            ):
                _dead_ends[id(obj)] = obj
        elif issubclass(kind, type):
            self._open_class(obj)
        elif kind is functools.partial:
            self._proxy(obj)
        elif kind is not np.ndarray:
            self._room -= 1
            if self._room >= 0:
                self._open_data(obj)
            if kind is not tuple:
                self._meet(kind)

    def _open_names(self, names: dict[str, Any]) -> None:
        if all(names is not other for other, _ in self._waiting):
            self._waiting.append((names, {name for name in list(names) if not name.startswith("__")}))

    def _open_class(self, kind: type) -> None:
        if self._adopts(library_of_class(kind)):
            for name, member in list(vars(kind).items()):
                member = original_at(kind, name, member)
                if type(member) is staticmethod and (inner := self._proxy(member.__func__)) is not None:
                    patches.install(kind, name, member, staticmethod(inner), self._held)
                elif (method := decorators.cached_method(member)) is not None:
                    patches.install(kind, name, member, method, self._held)
                    self._meet(member)
                elif hasattr(type(member), "__get__") or name.startswith("__"):  # a proxy would not bind
                    if name not in ("__annotations__", "__dataclass_fields__", "__dict__", "__weakref__"):
                        self._meet(member)
                elif not name.startswith("_") or not name.endswith("_"):
                    self._visit(kind, name, member)
            if self._attributes is None or "__subclasses__" in self._attributes:
                derived: list[type] = type.__subclasses__(kind)
                for each in derived:
                    self._meet(each)
            for base in kind.__bases__:
                if base is not object:
                    self._meet(base)

    def _open_items(self, obj: Any) -> None:
        if obj is vars(builtins):  # the namespace of any exec holds it, and the proxies themselves read it
            return
        items = (
            enumerate(list(itertools.islice(obj, _MAX_ITEMS)))
            if type(obj) in patches.SEQUENCES
            else list(itertools.islice(dict.items(obj), _MAX_ITEMS))
        )
        for key, item in items:
            if type(item) not in _INERT and item is not self._own:
                self._visit(obj, key, item)

    def _open_data(self, obj: Any) -> None:
        kind = type(obj)
        if issubclass(kind, defaultdict):
            self._meet(obj.default_factory)
        if issubclass(kind, dict) or kind is deque:
            self._open_items(obj)
        elif issubclass(kind, (tuple, list, set, frozenset)):
            self._tuple(tuple(itertools.islice(obj, _MAX_ITEMS)))
        if kind is tuple:
            return
        if kind is not SimpleNamespace and not self._adopts(library_of_class(kind)):
            self._open_wrapper(obj)
            return
        if kind.__dictoffset__:
            self._meet(object.__getattribute__(obj, "__dict__"))
        for base in kind.__mro__:
            for name, member in vars(base).items() if vars(base).get("__slots__") else ():
                if type(member) is MemberDescriptorType:
                    self._visit(obj, name, patches.read(obj, name))

    def _open_wrapper(self, obj: Any) -> None:
        if (plain := unadopted(obj)) is not obj:
            self._meet(plain)
            return
        if type(obj).__dictoffset__ and type(obj) is not FunctionType:  # the callbacks that it was given
            for member in list(object.__getattribute__(obj, "__dict__").values())[:_MAX_ITEMS]:
                if type(member) in (FunctionType, MethodType):
                    self._meet(member)
        if callable(obj) or isinstance(obj, (property, classmethod, functools.cached_property)):
            for name in _CALLEES:
                try:  # without the hook with which some objects make up attributes
                    self._meet(object.__getattribute__(obj, name))
                except AttributeError:
                    continue


def _note(refusal: UnsupportedError) -> None:
    if isinstance(adoption := adopter(), Adoption) and adoption.handles_errors:
        adoption.refusals.append(refusal)


UnsupportedError.observer = _note
hooks.handles_float_errors = lambda: getattr(adopter(), "handles_errors", False)


class Whole:
    """A module's globals, of which code may read any."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None
