"""The search through the code of packages, which is done once and then kept.

Note [Cached search]. A package has thousands of functions, of which a search follows only the methods and module
attributes whose names the code that it has reached mentions. Each later call installs the patches as one batch, after
checking that the names which it read are still bound as they were. A name or container that has changed, or that
belongs to a script, is *volatile*: from then on the search of each call follows it. Of an installed package, whose
code is taken to stay as it is, only the nearest names and those that it assigns itself are checked, and a refusal
drops the search.
"""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from dualarray.capture.libraries import is_adopted, library_of, namespace_of
from dualarray.interop.adoption import patches
from dualarray.interop.adoption.patches import UNBOUND, Batch, Patch, original_at
from dualarray.interop.adoption.reachability import INERT, MAX_ITEMS, Body, Search, globals_of

#: How many containers and instances are looked into, and how many ndarrays in them are captured.
_MAX_OBJECTS = 4096
_MAX_CAPTURED = 64
#: How many names and containers of installed packages are checked, beside those that are likely to change.
_MAX_CHECKED = 64
_MAX_SEARCHES = 32
_FOR_DISPLAY = frozenset({"__dir__", "__format__", "__init_subclass__", "__repr__", "__str__"})
_DEFINITIONS = (BuiltinFunctionType, FunctionType, ModuleType, np.ufunc, type, type(np.sum))


def _is_installed(names: dict[str, Any]) -> bool:
    """Whether these are the globals of an installed package, or of generated code, such as a named tuple's."""
    return library_of(names) is not None or not ("__file__" in names or "__spec__" in names)


class PackageSearch(Search):
    def __init__(self, packages: tuple[str, ...]) -> None:
        super().__init__(packages, _MAX_OBJECTS)
        #: What the search of each call has to follow: containers, and names with whether a library owns them.
        self.volatile_objects: dict[int, Any] = {}
        self.volatile_names: dict[tuple[int, Any], tuple[Any, Any, bool]] = {}
        #: The import statements that have run, by the id of the module and the names taken from it.
        self.imported: set[tuple[int, tuple[str, ...]]] = set()
        #: What `leftovers` found when it last had nothing to convert.
        self.clean_population: object = None
        self._patches: dict[tuple[int, Any], Patch] = {}
        #: The names that were read, each with whether it is an installed package's.
        self._reads: dict[tuple[int, Any], tuple[Patch, bool]] = {}
        self._containers: dict[int, tuple[Any, int]] = {}
        self._batches: tuple[Batch, Batch, Batch] | None = None
        #: By name, the modules and classes that have it, until some code mentions it.
        self._unread: defaultdict[str, list[Any]] = defaultdict(list)
        #: By the id of a module's globals: its classes, and whether its code computes names.
        self._classes: defaultdict[int, list[type]] = defaultdict(list)
        self._reflective: set[int] = set()
        self._subclassed: list[type] = []
        #: The modules and classes of the user's own packages.
        self._users: list[Any] = []
        #: The ids of the modules' globals that have been read whole, and of the nearest containers.
        self.whole: set[int] = set()
        self._near: set[int] = set()
        #: Whether the names that are being read belong to an installed package, and to its code rather than its data.
        self._is_library = self._is_direct = True
        self._captures = 0

    def extend(
        self, roots: Iterable[Any], attributes: Iterable[str] = (), modules: Iterable[Any] = ()
    ) -> None:
        """Go on from more objects, for code that mentions more attributes, or may read any name of some modules."""
        self.attributes.update(attributes)
        for root in roots:
            if type(root) is Body:
                self.seen[id(root.usage)] = root
                self._open_body(root)
            else:
                self._meet(root)
        for module in modules:
            self._read_whole(module)
        while True:
            self._drain()
            for name in self._unread.keys() & self.attributes:
                for holder in self._unread.pop(name):
                    self._read(holder, name)
            while self._subclassed and "__subclasses__" in self.attributes:
                for each in type.__subclasses__(self._subclassed.pop()):  # type: ignore[var-annotated]
                    self._meet(each)
            if not self._pending and self._unread.keys().isdisjoint(self.attributes):
                break
        self._batches = None

    def follow_import(self, module: Any, path: tuple[str, ...]) -> None:
        """Go on from the module of an import statement, and from these names in it or in each other."""
        self.imported.add((id(module), path))
        self._meet(inner := module)
        for name in path:
            self._read(vars(module), name)
            if isinstance(inner := vars(inner).get(name), ModuleType):
                self._open_module(vars(inner))  # it may have gained submodules
            else:
                inner = module
        self._open_module(vars(module))
        self.extend(())

    def install(self) -> bool:
        """Bind the proxies. False if a function has other code by now, so that the search is of no use."""
        batch, code, _ = self._compiled()
        if batch.is_installed():
            return True
        changed = code.changed()
        if any(patch.key == "__code__" for patch in changed):
            return False
        self._notice_growth(_MAX_CHECKED)
        self._make_volatile(changed)
        self._make_volatile(self._compiled()[0].install())
        return True

    def notice_changes(self) -> None:
        """Make volatile the names that the code has assigned, and the containers that have grown or shrunk."""
        changed = self._compiled()[2].changed()
        self._notice_growth(len(self._watched))
        self._make_volatile(changed)

    def _notice_growth(self, count: int) -> None:
        lengths = list(map(len, self._watched[:count]))
        if lengths == self._lengths[:count]:
            return
        for container in itertools.compress(self._watched, map(operator.ne, lengths, self._lengths)):
            self.volatile_objects[id(container)] = container
            del self._containers[id(container)]
            self._batches = None

    def assigned_names(self) -> list[tuple[Any, str]]:
        """The names in modules and classes that the code assigns."""
        self._compiled()
        return [
            *self._assigned,
            *((x, key) for x, key, _ in self.volatile_names.values() if key in self.stores),
        ]

    def _make_volatile(self, changed: list[Patch]) -> None:
        for holder, key, *_ in changed:
            place = id(holder), key
            self.volatile_names[place] = holder, key, self._reads.pop(place, (None, False))[1]
            self._patches.pop(place, None)
            self._batches = None

    def _compiled(self) -> tuple[Batch, Batch, Batch]:
        """The patches; the other names to check before a call; and those that a call itself may rebind."""
        if self._batches is None:
            fixed, assigned, room = [], [], _MAX_CHECKED
            for place, (read, is_library) in self._reads.items():
                if place in self._patches or not (
                    is_library or read.original is not UNBOUND or read.key in self.stores
                ):
                    continue
                if is_library and self._is_state(read):
                    assigned.append(read)
                elif not is_library or (read.original is not UNBOUND and (room := room - 1) >= 0):
                    fixed.append(read)
            reads = [read for read, _ in self._reads.values() if id(read.holder) not in self._containers]
            self._assigned = [
                (x.holder, x.key) for x in reads if x.key in self.stores and not callable(x.original)
            ]
            containers = list(self._containers.values())
            watched = [each for n, each in enumerate(containers) if n < _MAX_CHECKED or not each[1]]
            self._watched, self._lengths = [x for x, _ in watched], [length for _, length in watched]
            self._batches = Batch(self._patches.values()), Batch(fixed), Batch(assigned)
        return self._batches

    def _is_state(self, read: Patch) -> bool:
        """Whether a name is one that the code assigns, in a module, a class or one of the nearest containers."""
        if type(read.holder) in patches.SEQUENCES:
            return read.original is None and len(read.holder) <= 4
        is_data = read.original is UNBOUND or type(read.original) in INERT
        return is_data and type(read.key) is str and read.key in self.stores and self._is_near(read.holder)

    def _is_near(self, holder: Any) -> bool:
        return id(holder) not in self._containers or id(holder) in self._near

    def patch(self, holder: Any, key: Any, original: Any, proxy: Any) -> None:
        if (id(holder), key) not in self.volatile_names:
            self._patches[id(holder), key] = Patch(holder, key, original, proxy)

    def _visit(self, holder: Any, key: Any, found: Any) -> None:
        place, obj = (id(holder), key), original_at(holder, key, found)
        if place in self._reads or place in self.volatile_names:
            return
        if self._is_library or type(obj) in INERT or obj is UNBOUND or issubclass(type(obj), _DEFINITIONS):
            self._reads[place] = Patch(holder, key, obj), self._is_library
            super()._visit(holder, key, found)
        else:  # the data of the user's own package
            self.volatile_names[place] = holder, key, False

    def _read_names(self, names: dict[str, Any], read: Iterable[str]) -> None:
        self._is_library = _is_installed(names)
        super()._read_names(names, read)

    def _read(self, holder: Any, name: str) -> None:
        if type(holder) is dict:
            self._read_names(holder, (name,) if name in holder else ())
        elif name in vars(holder):
            self._is_library = _is_installed(namespace_of(holder))
            self._visit_member(holder, name, found := vars(holder)[name])
            if (id(holder), name) not in self.volatile_names:
                read = Patch(holder, name, original_at(holder, name, found))
                self._reads[id(holder), name] = read, self._is_library

    def _read_whole(self, holder: Any) -> None:
        if id(holder) in self.whole:
            return
        self.whole.add(id(holder))
        names = self._members(holder) if isinstance(holder, type) else list(holder)
        for name in names:
            if isinstance(holder, type) or not name.startswith("__"):
                self._read(holder, name)

    def _captured(self, array: np.ndarray[Any, Any]) -> Any:
        self._captures += not self._is_direct
        return super()._captured(array) if self._is_direct or self._captures <= _MAX_CAPTURED else None

    def _open(self, obj: Any) -> None:
        if issubclass(type(obj), (FunctionType, ModuleType, type)):
            is_function = type(obj) is FunctionType
            self._is_library = _is_installed(globals_of(obj))
            if is_function and not self._is_library:
                code = original_at(obj, "__code__", obj.__code__)
                self._reads[id(obj), "__code__"] = Patch(obj, "__code__", code), False
        else:
            self._is_library, self._is_direct = True, False
        super()._open(obj)
        self._is_direct = True

    def _open_items(self, obj: Any) -> None:
        self._containers[id(obj)] = obj, len(obj)
        if len(self._containers) <= _MAX_CHECKED:
            self._near.add(id(obj))
        super()._open_items(obj)

    def _open_body(self, body: Body) -> None:
        super()._open_body(body)
        self._read_names(
            body.names, [name for name in body.usage.stores if name in body.names or name.startswith("_")]
        )
        if not (body.usage.computes_names if _is_installed(body.names) else body.usage.reflects):
            return
        # Names are computed for the module's own classes and their subclasses, and for the modules that the code names.
        if id(body.names) not in self._reflective:
            self._reflective.add(id(body.names))
            for kind in self._classes[id(body.names)]:
                self._read_whole(kind)
        is_users = not _is_installed(body.names)
        if is_users and not self.reflects:
            self.reflects = True
            for holder in self._users:
                self._read_whole(holder)
        if is_users or not {"eval", "exec", "globals", "modules"}.isdisjoint(body.usage.attributes):
            self._read_whole(body.names)
        for name in body.usage.globals:
            module = original_at(body.names, name, body.names.get(name))
            if type(module) is ModuleType and id(module) in self.seen and self._has_few_names(module):
                self._read_whole(vars(module))

    def _has_few_names(self, module: ModuleType) -> bool:
        return is_adopted(vars(module), self.packages) and len(vars(module)) <= MAX_ITEMS

    def _note_owner(self, holder: Any, names: dict[str, Any]) -> None:
        if not _is_installed(names):
            self._users.append(holder)
            if self.reflects:
                self._read_whole(holder)

    def _open_module(self, names: dict[str, Any]) -> None:
        self._note_owner(names, names)
        self._read(names, "__getattr__")
        for name in list(names):
            if (id(names), name) not in self._reads and not name.startswith("__"):
                self._unread[name].append(names)

    def _open_members(self, kind: type) -> None:
        self._note_owner(kind, namespace_of(kind))
        homes = [id(namespace_of(base)) for base in kind.__mro__]
        for home in homes:
            self._classes[home].append(kind)
        self._subclassed.append(kind)
        is_whole = not self._reflective.isdisjoint(homes)
        for name in self._members(kind):
            if name in _FOR_DISPLAY:
                continue
            if is_whole or name.endswith("__"):
                self._read(kind, name)
            else:
                self._unread[name].append(kind)


_searches: dict[Any, PackageSearch] = {}


def search_from(roots: dict[int, Any], packages: tuple[str, ...]) -> PackageSearch:
    """The search that starts from these objects, which is a new one only if none is kept. Call it with the lock."""
    key = frozenset(roots), packages
    search = _searches.pop(key, None) or PackageSearch(packages)
    _searches[key] = search
    if len(_searches) > _MAX_SEARCHES:
        del _searches[next(iter(_searches))]
    return search


def forget(search: PackageSearch | None = None) -> None:
    """Drop one search, or all."""
    for key, each in list(_searches.items()):
        if search is None or each is search:
            del _searches[key]
