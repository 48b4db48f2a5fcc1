"""The adoption of one call: its search through scripts and data, its patches, and what it puts back."""

import functools
import weakref
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dualarray.array import foreign, work_arrays
from dualarray.array.dualarray import DualArray
from dualarray.array.hooks import hooks
from dualarray.capture.libraries import is_adopted, is_foundation, is_packaged, library_of, namespace_of
from dualarray.core.cleanup import register_cleanup
from dualarray.interop.adoption import (
    evaluation,
    exports,
    imports,
    leftovers,
    masked,
    packages,
    patches,
    proxy_lookup,
    substitutions,
    value_caches,
)
from dualarray.interop.adoption.packages import PackageSearch
from dualarray.interop.adoption.reachability import INERT, Body, Search, globals_of, is_lasting
from dualarray.transforms import refusals, trees
from dualarray.transforms.adoption import Context, adopter

#: How many containers and instances one call looks into.
_MAX_OBJECTS = 512

#: The adoptions of all threads that have begun and not ended.
_running: set["Adoption"] = set()


class Adoption(Search, Context):
    def __init__(self, packages: tuple[str, ...]) -> None:
        super().__init__(packages, _MAX_OBJECTS)
        self._held: list[tuple[int, Any]] = []
        self._globals: list[dict[str, Any]] = []
        self._intercepted: set[Any] = set()
        self._log: Any = None
        #: For the modules of scripts, the names that nothing has read so far.
        self._unread: dict[int, tuple[dict[str, Any], set[str]]] = {}
        #: The same for the objects of installed packages.
        self._attributes: list[tuple[dict[str, Any], set[str]]] = []
        self._captures = False
        #: By id, where the search enters packages; the search from there; and the modules that may be read whole.
        self._entries: dict[int, Any] = {}
        self.cached: PackageSearch | None = None
        self._modules: list[dict[str, Any]] = []
        #: The objects of installed packages, and the DualArrays that they held beforehand.
        self._owned: list[Any] = []
        self._kept: list[weakref.ref[DualArray]] = []
        #: By the id of a cached function, the results that last only as long as this adoption.
        self.memos: dict[int, dict[Any, Any]] = {}
        self.outer: Any = adopter()
        self.handles_errors = getattr(self.outer, "handles_errors", False)

    def begin(self, function: Any, others: Iterable[Any]) -> None:
        _running.add(self)
        self._log = refusals.log.get()
        self._ask_for_home(function)
        self._roots = (function, *others)
        self.include(*self._roots, *(substitutions.functions() if substitutions.proxies else ()))

    def end(self) -> None:
        patches.release(self._held)
        with patches.lock:
            _running.discard(self)
            if not _running:
                patches.restore_batches()
            if self._log and self.cached:
                packages.forget(self.cached)
        if self._captures:  # the program may have stored some under other names
            for obj in self.seen.values():
                if type(obj) is dict or type(obj) in patches.SEQUENCES:
                    patches.sweep(obj)
        if self.cached is not None:
            register_cleanup(functools.partial(leftovers.convert, self._owned, self.cached, self._kept))
        self.seen, self.memos, self._roots, self._log = {}, {}, (), None
        if self.outer is None and foreign.work_arrays:
            work_arrays.close_all()

    def returned(self, result: Any) -> Any:
        if not foreign.work_arrays:
            return result
        leaves, structure = trees.flatten(result)
        return trees.unflatten(structure, list(map(work_arrays.as_result, leaves)))

    def include(self, *roots: Any) -> None:
        """Adopt what these objects lead to as well."""
        with patches.lock:
            for root in roots:
                self._meet(root)
            self._search()
            if self._entries or self.cached:
                try:
                    self._search_packages()
                except BaseException:  # it may be half done
                    packages.forget(self.cached)
                    raise
            searches = (self, self.cached) if self.cached else (self,)
            for search in searches:
                self.handles_errors |= search.handles_errors
                if search.exports:
                    exports.intercept(search.exports, self._held)
                if search.imports:
                    self.expect(imports.intercept)
                if search.has_sparse:
                    self.expect_sparse()
                if search.has_masks:
                    self.expect(masked.intercept)

    def search_again(self) -> None:
        """Start afresh, as there is a new substitution."""
        self.seen, self._unread, self._attributes, self.cached, self._room = {}, {}, [], None, _MAX_OBJECTS
        self.include(*self._roots, *substitutions.functions())

    def ask_for(self, packages: tuple[str, ...], *roots: Any) -> None:
        """Adopt from now on what these objects lead to, even in these packages that are otherwise left alone."""
        if not set(packages) <= set(self.packages):
            self.packages += packages
            self._roots += roots
            self.search_again()
        elif any(
            id(root) not in self.seen and not (self.cached and id(root) in self.cached.seen) for root in roots
        ):
            self.include(*roots)

    def mentions(self, name: str) -> bool:
        """Whether any of the adopted code uses this name."""
        return name in self.attributes or (self.cached is not None and name in self.cached.attributes)

    def stored_values(self) -> dict[int, tuple[Any, str]]:
        """The `value_caches.stored_values` of the names that the code assigns."""
        if id(value_caches) not in self.memos:
            stores = self.stores | self.cached.stores if self.cached else self.stores
            holders = [*self._globals, *(obj for obj in self.seen.values() if type(obj) is dict)]
            places: list[Any] = [(names, name) for names in holders for name in names.keys() & stores]
            for function in [
                obj for obj in self.seen.values() if type(obj) is FunctionType and obj.__closure__
            ]:
                cells = zip(function.__code__.co_freevars, function.__closure__ or ())
                places += [(cell, name) for name, cell in cells if name in stores]
            places += self.cached.assigned_names() if self.cached else ()
            self.memos[id(value_caches)] = value_caches.stored_values(places)
        return self.memos[id(value_caches)]

    def _search(self) -> None:
        while True:
            self._drain()
            if not self._unread and not self._attributes:
                return
            for names, unread in list(self._unread.values()):
                searches = (self, self.cached) if self.cached else (self,)
                is_whole = any(each.reflects for each in searches)
                read = (
                    set(unread) if is_whole else set().union(*[unread & each.attributes for each in searches])
                )
                unread -= read
                self._read_names(names, read)
            for names, unread in self._attributes if self.cached else ():
                if read := unread if self.reflects else unread & self.cached.attributes:  # type: ignore[union-attr]
                    self._visit_items(names, [(name, names.get(name)) for name in read])
                    unread -= read
            if not self._pending:
                return

    def _search_packages(self) -> None:
        """Install the cached search, and go back and forth between the two until neither finds anything new."""
        cached = self.cached = self.cached or packages.search_from(self._entries, self.packages)
        visited: set[Any] = set()
        while True:
            new = [entry for key, entry in self._entries.items() if key not in cached.seen]
            whole = (
                [names for names in self._modules if id(names) not in cached.whole] if self.reflects else []
            )
            if new or whole or not self.attributes <= cached.attributes:
                cached.extend(new, self.attributes, whole)
            if not cached.install():
                packages.forget(cached)
                cached = self.cached = packages.search_from(self._entries, self.packages)
                continue
            count = len(self._entries), len(self.attributes)
            for place, (holder, key, _) in cached.volatile_names.items():
                if place not in visited:
                    visited.add(place)
                    visit = self._visit_member if isinstance(holder, type) else self._visit
                    visit(holder, key, patches.read(holder, key))
            for obj in cached.volatile_objects.values():
                self._meet(obj)
            self._search()
            if count == (len(self._entries), len(self.attributes)):
                return

    def imported(self, module: Any, names: dict[str, Any], path: tuple[str, ...]) -> Any:
        """What an import statement gives to a function with these globals, which takes `path` from the module."""
        if not is_adopted(names, self.packages):
            return module
        if (proxy := proxy_lookup.proxy_for(module)) is not None:
            return proxy
        if not isinstance(module, ModuleType) or not (
            substitutions.proxies or is_adopted(vars(module), self.packages)
        ):
            return module
        if not is_lasting(module) or not is_adopted(vars(module), self.packages):
            self.include(module)
        elif self.cached is None or (id(module), path) not in self.cached.imported:
            with patches.lock:
                if self.cached is None:
                    self._entries[id(module)] = module
                    self.cached = packages.search_from(self._entries, self.packages)
                if (id(module), path) not in self.cached.imported:
                    self.cached.follow_import(module, path)
                self.include()
        return module

    def expect(self, intercept: Callable[[list[tuple[int, Any]]], None]) -> None:
        """Install from now on the patches of another library's classes that `intercept` makes."""
        if intercept not in self._intercepted:
            self._intercepted.add(intercept)
            with patches.lock:
                intercept(self._held)

    def expect_sparse(self) -> None:
        """Let the code write derivatives into SciPy's sparse matrices."""
        from dualarray.interop.adoption import sparse_writes

        self.expect(sparse_writes.intercept)
        if self.mentions("data"):
            self.expect(sparse_writes.intercept_data)

    def expect_work_arrays(self) -> None:
        self.expect(exports.intercept_products)

    def _ask_for_home(self, function: Any) -> None:
        """To transform a function of a package that is left alone is to ask for that package."""
        while type(function) in (MethodType, functools.partial):
            function = function.__func__ if type(function) is MethodType else function.func
        names = function.__globals__ if type(function) is FunctionType else namespace_of(type(function))
        if not is_adopted(names) and not is_foundation(package := library_of(names) or ""):
            self.packages += (package,)

    def patch(self, holder: Any, key: Any, original: Any, proxy: Any) -> None:
        patches.install(holder, key, original, proxy, self._held)

    def _captured(self, array: np.ndarray[Any, Any]) -> Any:
        self._captures = True
        return super()._captured(array)

    def _open(self, obj: Any) -> None:
        kind: Any = type(obj)
        if kind is FunctionType and ("<" in obj.__code__.co_qualname or not is_packaged(obj.__globals__)):
            self._open_function(obj)
        elif kind is list or kind is dict:
            super()._open(obj)
        elif leftovers.is_library_class(kind):
            self._open_library_object(obj)
        elif is_lasting(obj) and is_adopted(names := globals_of(obj), self.packages):
            self._entries[id(obj)] = obj
            if issubclass(kind, ModuleType):
                self._modules.append(names)
        else:
            super()._open(obj)

    def _open_library_object(self, obj: Any) -> None:
        """Its attributes wait until some code mentions them, as those of its class do."""
        self._owned.append(obj)
        self._meet(type(obj))
        self._room -= 1
        if self._room >= 0:
            names = object.__getattribute__(obj, "__dict__")
            self._attributes.append((names, set(names)))
            self.seen[id(names)] = names
            self._kept += [weakref.ref(x) for x in names.values() if type(x) is DualArray]
            self._open_contents(obj)

    def _open_body(self, body: Body) -> None:
        if is_packaged(body.names):
            self._entries[id(body.usage)] = body
            return
        self._globals.append(body.names)
        super()._open_body(body)
        if body.usage.reflects:
            self.reflects = True
            self._open_module(body.names)

    def _open_module(self, names: dict[str, Any]) -> None:
        if id(names) not in self._unread:
            self._unread[id(names)] = names, {name for name in list(names) if not name.startswith("__")}

    def _open_members(self, kind: type) -> None:
        for name in self._members(kind):
            self._visit_member(kind, name, vars(kind)[name])
        if self.reflects or "__subclasses__" in self.attributes:
            for each in type.__subclasses__(kind):  # type: ignore[var-annotated]
                self._meet(each)

    def _visit_items(self, obj: Any, items: Iterable[tuple[Any, Any]]) -> None:
        for key, item in items:
            if type(item) is np.ndarray and item.dtype.kind != "O":
                if (view := self._captured(item)) is not None:
                    patches.install(obj, key, item, view, self._held)
            elif type(item) not in INERT:
                self._visit(obj, key, item)
            elif type(item) is DualArray:
                self._kept.append(weakref.ref(item))


hooks.handles_float_errors = lambda: getattr(adopter(), "handles_errors", False)
hooks.compared, hooks.note_repr = value_caches.compared, evaluation.note_repr
