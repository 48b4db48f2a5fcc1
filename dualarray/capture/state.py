"""The state that a call can reach, with a guard for each part that it may have read.

Note [Captures]. Python reads state only through names, so the state is found as the code runs. Just before a line
runs for the first time, `access` is told what it loads and stores. Globals are looked up in that function's module.
An attribute or a closure variable is looked up in *every* object that has been reached, now or later, since the
bytecode does not say which one the line will use. So all that a line can touch has been copied before it runs,
and comparing afterwards gives the writes.

A replay fetches each object again by the same way, and checks it by its structure and not by its identity:
so a list, an instance or an array may be replaced by another like it. Whatever is of no known kind makes the
call `unguardable`.
"""

import contextlib
import functools
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    UnionType,
)
from typing import Any, NamedTuple, Protocol

import numpy as np

from dualarray.capture import contents, kinds
from dualarray.capture.history import History
from dualarray.capture.holders import MISSING, Cell, ClassNamespace, Holder, Items, Mapping, Slots, slot_names
from dualarray.capture.source import Source
from dualarray.pyinternals.accesses import WITH_CONSTANT_NAME, Item, Use, definition_of
from dualarray.pyinternals.lru_caches import CACHED_FUNCTION, cached_objects, caches_are_visible

#: Beyond so many objects, the guards would take longer than most functions.
MAX_OBJECTS = 20_000
#: A longer sequence of plain values is guarded as one, and none of its items becomes an input.
_MAX_SEPARATE_ITEMS = 64
#: An array of so many bytes is an input from the first, since comparing it would slow a replay down.
_INPUT_FROM_BYTES = 1 << 17

_FLOATS = frozenset({float, complex, np.float32, np.float64, np.complex64, np.complex128})
INTEGERS = frozenset({int, np.int32, np.int64})
_NUMBERS = _FLOATS | INTEGERS
#: Where the wrappers of Python, NumPy and their like keep the function that they call.
_CALLEES = ("__wrapped__", "fget", "fset", "fdel", "func", "py_func", "default_factory")
_THREADING = ("concurrent", "multiprocessing", "threading")
_ONLY_AN_IDENTITY = (object, GenericAlias, GetSetDescriptorType, MemberDescriptorType, UnionType)


class Way(NamedTuple):
    """How a replay gets to an object.

    Attributes:
        expression: its source, or None if the object is a constant of the replay.
        is_replaceable: whether another object can be put there while the function is recorded.
        varies: whether floats and arrays that are found this way are inputs from the first.
        is_sealed: whether it leads through an object that trusted code reads, and that can take no inputs at all.
    """

    expression: str | None
    route: str
    is_replaceable: bool = False
    varies: bool = False
    is_sealed: bool = False


class Node:
    """An object that has been reached.

    Attributes:
        name: its variable in a replay.
        replacement: what the function sees in its place, if it is an input or a tuple that holds one.
        expand: reaches what a use of the object leads to.
    """

    __slots__ = ("expand", "name", "obj", "replacement", "uses", "way")

    def __init__(self, obj: Any, name: str, way: Way) -> None:
        self.obj, self.name, self.way = obj, name, way
        self.replacement: Any = None
        self.expand: Callable[[Use], None] | None = None
        self.uses: set[Use] = set()


class Inputs(Protocol):
    """The arrays and numbers that a replay takes anew in each call."""

    def replacement_for(self, node: Node) -> Any:
        """Make a number or an ndarray an input, and give what stands for it. None if it cannot be one."""

    def is_tracked(self, obj: Any) -> bool:
        """Whether it is of a class that `track` guards."""

    def track(self, node: Node) -> None: ...


def describe(obj: Any) -> str:
    if kinds.package_of(kinds.module_of(obj) if callable(obj) else type(obj).__module__) in _THREADING:
        return "other threads or processes"
    if callable(obj) and isinstance(name := getattr(obj, "__qualname__", None), str):
        return f"{kinds.package_of(kinds.module_of(obj))}.{name}".removeprefix("builtins.")
    return f"an object of class {type(obj).__name__}"


class State:
    """The objects that one call has reached so far.

    Attributes:
        line: where the function is, for messages.
        unguardable: why no recording of this call can be replayed.
        unsettled: why this recording cannot be, though a later one may. With a `lasting_reason`, none will.
        difference: the first guard that the previous recording would have failed.
        has_printed: whether a means of printing has been reached.
        copies: whether the function may copy or pickle any object.
    """

    def __init__(
        self, source: Source, history: History, inputs: Inputs, original: Callable[[Any], Any]
    ) -> None:
        self.source, self.history, self.original = source, history, original
        self._inputs = inputs
        self.line = "its start"
        self.unguardable: str | None = None
        self.unsettled: str | None = None
        self.lasting_reason: str | None = None
        self.difference: str | None = None
        self.has_printed = self.copies = self.has_replaced_cell = False
        self.nodes: dict[int, Node] = {}
        self.holders: dict[int, Holder] = {}
        self.functions: list[Node] = []
        self.definitions: set[Hashable] = set()
        #: The arrays that are constants, with their bytes; and other objects with the means to compare them.
        self.arrays: list[tuple[Node, bytearray]] = []
        self.summaries: list[tuple[Node, Callable[[Any], Any], Any]] = []
        #: The inputs that the function can also reach where they could not be replaced.
        self.exposed: list[Node] = []
        self.attribute_uses: dict[str, set[Use | None]] = defaultdict(set)
        self.namespaces: list[Holder] = []
        self._cell_uses: dict[str, set[Use | None]] = defaultdict(set)
        self._closures: dict[str, list[tuple[Node, int]]] = defaultdict(list)
        self._ways: dict[Holder, Way] = {}
        self._pending: deque[tuple[Node, Use]] = deque()
        self._observed: Counter[str] = Counter()
        #: Counts the times that the function has gone on running, after `expand_pending`.
        self._turn = self._count = 0
        self._reflects = False

    def refuse(self, reason: str) -> None:
        self.unguardable = self.unguardable or f"{reason}, at {self.line}"

    def postpone(self, reason: str, is_lasting: bool = False) -> None:
        self.unsettled = self.unsettled or reason
        if is_lasting:
            self.lasting_reason = self.lasting_reason or reason

    @contextlib.contextmanager
    def failing_closed(self) -> Iterator[None]:
        """Have an error in inspecting the user's objects prevent a replay, and not stop the function."""
        try:
            yield
        except Exception as error:
            self.refuse(f"its state cannot be inspected ({type(error).__name__}: {error})")

    def close(self) -> None:
        """Let go of the call's objects now, and not when the collector finds the cycles among them."""
        for node in self.nodes.values():
            node.expand = node.replacement = None
        vars(self).clear()
        self.holders = {}

    # What the running code does.

    def add_root(self, obj: Any, way: Way, uses: Iterable[Use] = ((),)) -> Any:
        """Reach an object from which the function starts. Gives what must be passed in its place, or None."""
        node = None
        with self.failing_closed():
            node = self.reach(obj, way)
            for use in uses:
                self._use(node, use)
            self.expand_pending()
        return node and node.replacement

    def access_global(
        self, names: dict[str, Any], builtins: dict[str, Any], name: str, use: Use | None
    ) -> None:
        holder = self._module_namespace(names)
        # Adoption gives a module proxies for some of the built-in names.
        is_builtin = self.original(holder.before.get(name, builtins.get(name))) is builtins.get(name)
        if use is None or (name in holder.before and not (is_builtin and name in builtins)):
            self._access(holder, name, use)
        elif name not in names or is_builtin:
            if name not in holder.reached:
                found = builtins.get(name, MISSING)
                lookup = f"{holder.name}.get({self.source.constant(name)}, {self.source.constant(found)})"
                holder.reached[name] = self.reach(found, Way(lookup, name))
            self._use(holder.reached[name], use)

    def access_attribute(self, name: str, use: Use | None) -> None:
        if use not in self.attribute_uses[name]:
            self.attribute_uses[name].add(use)
            if name in kinds.IMPURE_ATTRIBUTES:
                self.refuse(f"it uses .{name}")
            if name in kinds.REFLECTIVE_ATTRIBUTES and use != WITH_CONSTANT_NAME:
                self._reflect()
            for holder in tuple(self.namespaces):
                self._access_attribute(holder, name, use)

    def access_cell(self, name: str, use: Use | None) -> None:
        if use not in self._cell_uses[name]:
            self._cell_uses[name].add(use)
            for function, position in tuple(self._closures[name]):
                self._access_closure(function, position, name, use)

    def read_all_of(self, obj: Any) -> None:
        """Note that trusted code reads every attribute of an instance."""
        for holder in tuple(self.namespaces):
            if holder.target is obj or holder.target is getattr(obj, "__dict__", None):
                self._read_whole(holder)
        self.expand_pending()

    def expand_pending(self) -> None:
        while self._pending and self._count <= MAX_OBJECTS:
            node, use = self._pending.popleft()
            assert node.expand
            node.expand(use)
        self._turn += 1

    # Reading from holders.

    def _use(self, node: Node | None, use: Use) -> None:
        if node is not None and node.expand is not None and use not in node.uses:
            node.uses.add(use)
            self._pending.append((node, use))

    def _access(self, holder: Holder, key: Any, use: Use | None) -> None:
        if use is None:
            holder.stored.setdefault(key, self._turn)
            # A store of the very number that is there would go unseen, unless an input has taken its place.
            is_number = type(holder.before.get(key)) in _NUMBERS
            if (
                is_number
                and key not in holder.reached
                and self.history.keeps_changing(holder.route_to(key), 1)
            ):
                holder.reached[key] = self._first_read(holder, key)
        elif key not in holder.before:
            holder.absent.add(key)
        else:
            if key not in holder.reached:
                holder.reached[key] = self._first_read(holder, key)
            self._use(holder.reached[key], use)

    def _first_read(self, holder: Holder, key: Any) -> Node | None:
        """The node of what a holder began with, or None if the function has overwritten that unread."""
        found, way = holder.before[key], self._ways[holder]
        is_in_place = self.is_same(holder.get(key), found)
        if not is_in_place and key in holder.stored:
            return None
        if type(self.original(found)) is not np.ndarray:
            is_in_place &= holder.stored.get(key, self._turn) == self._turn
        route = holder.route_to(key)
        varies = way.varies or route in self.history.written
        node = self.reach(
            found,
            Way(holder.load_source(key), route, way.is_replaceable and is_in_place, varies, way.is_sealed),
        )
        if node.replacement is not None and way.is_replaceable and is_in_place:
            holder.replace(key, node.replacement)
            self.has_replaced_cell |= type(holder) is Cell
        return node

    def is_same(self, a: Any, b: Any) -> bool:
        """Whether they are one object, but for the proxies that adoption has put in."""
        a, b = self.original(a), self.original(b)
        if a is b or type(a) is not type(b):
            return a is b
        if type(a) is staticmethod:
            return self.is_same(a.__func__, b.__func__)
        if type(a) is functools.partial:
            a, b = ((each.func, *each.args, *each.keywords.values()) for each in (a, b))
        return issubclass(type(a), tuple) and len(a) == len(b) and all(map(self.is_same, a, b))

    def _access_attribute(self, holder: Holder, name: str, use: Use | None) -> None:
        # A store may run a property's setter.
        is_descriptor = type(holder) is ClassNamespace and hasattr(type(holder.before.get(name)), "__set__")
        self._access(holder, name, () if is_descriptor else use)

    def _access_closure(self, function: Node, position: int, name: str, use: Use | None) -> None:
        cell = function.obj.__closure__[position]
        if (function, position) not in self.definitions:
            self.definitions.add((function, position))
            expression = (
                None if function.way.expression is None else f"{function.name}.__closure__[{position}]"
            )
            self.reach(cell, Way(expression, name, True))
        if id(cell) in self.holders:
            self._access(self.holders[id(cell)], Cell.KEY, use)

    def _read_whole(self, holder: Holder) -> None:
        if holder.is_whole:
            return
        source, before = self.source, holder.before
        if isinstance(holder, Items):
            self._observe(f"the length of {holder.route}", len(before))
            if self._guard_as_one(holder.items_source(), list(before.values()), holder.route):
                holder.is_whole = True
                return
            source.require(f"len({holder.items_source()}) == {len(before)}")
        elif isinstance(holder, Mapping):
            self._observe(f"the keys of {holder.route}", tuple(before))
            if {str}.issuperset(map(type, before)):
                source.require(f"[*{holder.keys_source()}] == {source.constant(list(before))}")
            else:
                self._guard_members(holder.keys_source(), list(before), holder.route)
        holder.is_whole = True
        is_class = type(holder) is ClassNamespace
        for key in before:
            if not (is_class and key.startswith("_") and key.endswith(("_", "_abc_impl"))):
                self._access(holder, key, ())
        if isinstance(holder, Slots):
            holder.absent.update(set(holder.names()) - before.keys())

    def _guard_as_one(self, expression: str, items: Any, route: str) -> bool:
        """Guard a long sequence of plain values. False if it is not one."""
        if len(items) <= _MAX_SEPARATE_ITEMS or not kinds.VALUES.issuperset(map(type, items)):
            return False
        self._observe(route, tuple(items))
        self._guard_members(expression, items, route)
        return True

    def _guard_members(self, expression: str, members: Any, route: str) -> None:
        """Guard objects that cannot be fetched one by one, such as the keys of a dict."""
        expected = self.source.constant(members)
        self.source.require(
            f"{expression} is {expected} or {self.source.call(kinds.have_items, expression, expected)}"
        )
        for member in members if not kinds.VALUES.issuperset(map(type, members)) else ():
            self._use(self.reach(member, Way(None, f"a member of {route}")), ())

    def _reflect(self) -> None:
        if not self._reflects:
            self._reflects = True
            for holder in (*self.namespaces, *self.holders.values()):
                if holder in self.namespaces or isinstance(holder, Items) or _is_plain_dict(holder):
                    self._read_whole(holder)

    def _add_holder(self, kind: Callable[..., Holder], target: Any, name: str, way: Way) -> Any:
        if id(target) not in self.holders or kind is Slots:
            holder = kind(self.source, target, name, way.route)
            self.holders[id(holder) if kind is Slots else id(target)] = holder
            self._ways[holder] = way
            return holder
        return self.holders[id(target)]

    def _add_namespace(self, holder: Holder, is_whole: bool = False) -> None:
        """Have every attribute that the code names looked up in this holder."""
        if holder not in self.namespaces:
            self.namespaces.append(holder)
            for name, uses in tuple(self.attribute_uses.items()):
                for use in tuple(uses):
                    self._access_attribute(holder, name, use)
        if is_whole or self._reflects:
            self._read_whole(holder)

    def _module_namespace(self, names: dict[str, Any]) -> Mapping:
        if id(names) not in self.holders:
            is_trusted = kinds.is_trusted(names)
            self.reach(
                names, Way(None, str(names.get("__name__")) if is_trusted else "", is_sealed=is_trusted)
            )
        holder: Any = self.holders.get(id(names)) or self._add_holder(Mapping, names, "None", Way(None, ""))
        holder.has_names = holder.is_module = True
        return holder

    # Reaching objects.

    def _observe(self, route: str, summary: Any) -> None:
        self._observed[route] += 1
        if self.history.observe(route, self._observed[route], summary):
            self.difference = self.difference or f"{route} keeps changing, which it reads at {self.line}"

    def _node(self, obj: Any, way: Way, condition: str | None = None) -> Node:
        """The node of an object, guarded by its class or by a condition on ``{0}``."""
        if way.expression is None:
            return Node(obj, self.source.constant(obj), way)
        condition = condition or f"type({{0}}) is {self.source.constant(type(obj))}"
        return Node(obj, self.source.load(way.expression, condition), way)

    def _shared_node(self, obj: Any, way: Way) -> Node:
        """The node of an object whose identity matters, so that two ways to it must go on meeting."""
        node = self.nodes[id(obj)] = self._node(obj, way)
        return node

    def _constant_node(self, obj: Any, way: Way) -> Node:
        if way.expression is not None:
            self._observe(way.route, id(obj))
            self.source.load(way.expression, f"{{0}} is {self.source.constant(obj)}")
        return self._shared_node(obj, way._replace(expression=None))

    def reach(self, found: Any, way: Way) -> Node:
        """Guard an object. What it leads to is guarded when it is used."""
        obj = self.original(found)
        kind = type(obj)
        self._count += 1
        if self._count > MAX_OBJECTS:
            self.refuse(f"it can reach more than {MAX_OBJECTS} objects")
            return Node(obj, "None", way)
        if kinds.is_value(obj):
            return self._value(obj, way)
        if (known := self.nodes.get(id(obj))) is not None:
            if (expression := way.expression or self.source.constant(obj)) != known.name:
                self.source.load(expression, f"{{0}} is {known.name}")
            if known.replacement is not None and not way.is_replaceable:
                self.exposed.append(known)
            return known
        if kinds.is_output(obj):
            self.has_printed = True
            is_stream = obj is sys.stdout or obj is sys.stderr
            return Node(obj, self.source.constant(obj), way) if is_stream else self._constant_node(obj, way)
        if self._inputs.is_tracked(obj):
            node = self._shared_node(obj, way)
            self._inputs.track(node)
            return node
        if issubclass(kind, np.ndarray):
            return self._array(obj, way)
        if issubclass(kind, (type, ModuleType)):
            return self._class(obj, way) if issubclass(kind, type) else self._module(obj, way)
        if kind is FunctionType and not kinds.is_trusted(obj.__globals__):
            return self._function(obj, way)
        if kind in _PARTS and (kind is not BuiltinFunctionType or _is_bound(obj)):
            return self._composite(obj, way)
        if kind is CellType:
            node = self._shared_node(obj, way)
            self._add_holder(Cell, obj, node.name, way)
            return node
        if kind is set or kind is frozenset:
            node = self._shared_node(obj, way)
            self._guard_members(node.name, list(obj), way.route)
            self.summaries.append((node, tuple, tuple(obj)))
            return node
        if _is_fixed(obj):
            return self._fixed(obj, way)
        if kinds.has_compiled_state(kind) or kinds.package_of(kind.__module__) == "pandas":
            return self._summarised(obj, way)
        return self._instance(obj, found, way)

    def _value(self, obj: Any, way: Way) -> Node:
        if way.expression is None:
            return self._node(obj, way)
        kind, history, source = type(obj), self.history, self.source
        difference = self.difference
        self._observe(way.route, obj)
        if kind in _FLOATS:
            varies = way.varies or history.keeps_changing(way.route, 1)
        else:  # an integer is more often a size or a choice
            varies = kind in INTEGERS and history.keeps_changing(way.route, 1 if way.varies else 2)
        node = self._node(obj, way) if varies else None
        if node and self._make_input(node):
            self.difference = difference
            return node
        expected = source.constant(obj)
        return self._node(obj, way, f"{{0}} is {expected} or {source.call(kinds.are_alike, '{0}', expected)}")

    def _make_input(self, node: Node) -> bool:
        if node.way.is_replaceable and self.history.may_be_input(node.way.route) and not self.unguardable:
            node.replacement = self._inputs.replacement_for(node)
        return node.replacement is not None

    def make_array_input(self, node: Node) -> bool:
        """Make an input of an array whose contents cannot be compared. False if it cannot be one."""
        self._guard_shape(node)
        return self._make_input(node)

    def _guard_shape(self, node: Node) -> None:
        shape, dtype = map(self.source.constant, (node.obj.shape, node.obj.dtype))
        self.source.require(f"{node.name}.shape == {shape} and {node.name}.dtype == {dtype}")

    def _array(self, array: Any, way: Way) -> Node:
        if array.dtype.hasobject or array.dtype.kind == "T":
            return self._summarised(array, way)
        node, source = self._shared_node(array, way), self.source
        self._guard_shape(node)
        is_plain = type(array) is np.ndarray
        varies = way.varies or array.nbytes >= _INPUT_FROM_BYTES or self.history.keeps_changing(way.route, 1)
        if is_plain and varies and self._make_input(node):
            return node
        saved = contents.bytes_of(array)
        self._observe(way.route, saved)
        if is_plain and self.history.keeps_changing(way.route, 1) and not varies and self._make_input(node):
            return node
        source.require(
            source.call(contents.has_bytes, node.name, *map(source.constant, (saved, array.strides)))
        )
        self.arrays.append((node, saved))
        if not is_plain:
            self._open_attributes(node, is_whole=True)
        return node

    def _summarised(self, obj: Any, way: Way) -> Node:
        node, summarise = self._shared_node(obj, way), contents.summariser_for(obj)
        try:
            summary = summarise(obj) if summarise else MISSING
        except Exception:
            summary = MISSING
        if summarise is None or summary is MISSING:
            self.refuse(f"it uses {describe(obj)} ({way.route}), whose state cannot be checked")
        else:
            self._observe(way.route, summary)
            arguments = map(self.source.constant, (summarise, summary))
            self.source.require(self.source.call(contents.is_unchanged, node.name, *arguments))
            self.summaries.append((node, summarise, summary))
        return node

    def _module(self, module: Any, way: Way) -> Node:
        node, names = self._constant_node(module, way), vars(module)

        def expand(use: Use) -> None:
            holder = self._module_namespace(names)
            if use and type(use[0]) is str and not use[0].startswith("__"):
                # What a trusted package loads on first use is trusted too.
                if use[0] in names or not kinds.is_trusted(names) or _is_standard(module):
                    self._access(holder, use[0], use[1:])
            elif not kinds.is_trusted(names) or _is_standard(module):
                self._add_namespace(holder)
            else:  # even by reflection, nothing else of NumPy's and its like could matter
                for name in kinds.impure_names(module.__name__):
                    if name in self.attribute_uses:
                        self._access(holder, name, ())

        node.expand = expand
        return node

    def _class(self, kind: type, way: Way) -> Node:
        node = self._constant_node(kind, way)
        if kinds.is_trusted_definition(kind):
            node.expand = functools.partial(self._use_trusted, kind)
            return node
        if kinds.is_compiled(kind):
            node.expand = lambda use: self.refuse(f"it uses {describe(kind)}, which is compiled code")
            return node
        holder = self._add_holder(ClassNamespace, kind, node.name, Way(None, kind.__name__, True))
        self._add_namespace(holder, is_whole=_has_trusted_methods(kind))
        for name, member in holder.before.items():  # Python calls these, though no code names them
            if name.startswith("__") and type(self.original(member)) in (
                FunctionType,
                classmethod,
                staticmethod,
            ):
                self._access(holder, name, ())
        for other in (*kind.__bases__, type(kind)):
            self.reach(other, Way(None, other.__name__))
        return node

    def _use_trusted(self, definition: Any, use: Use) -> None:
        reads_clock = use and use[0] in kinds.CLOCK_WORDS
        if reads_clock or not kinds.is_pure(definition):
            self.refuse(f"it uses {describe(definition)}{f'.{use[0]}' if reads_clock else ''}")
        if kinds.is_reflective(definition) and use != WITH_CONSTANT_NAME:
            self.copies |= kinds.is_copying(definition)
            self._reflect()

    def _function(self, function: FunctionType, way: Way) -> Node:
        """A function that may be made anew for each call is known by its code, which `functions` is for."""
        node = (self._shared_node if "<" in function.__qualname__ else self._constant_node)(function, way)
        code, name = function.__code__, node.name
        self.functions.append(node)
        self.definitions.add(definition_of(code))
        if node.way.expression is not None:
            self._observe(way.route, definition_of(code))
            self.source.require(f"{name}.__globals__ is {self.source.constant(function.__globals__)}")
        for attribute in ("__defaults__", "__kwdefaults__"):
            if (defaults := getattr(function, attribute)) is not None:
                self._use(
                    self.reach(defaults, Way(f"{name}.{attribute}", f"a default of {code.co_name}")), ()
                )
        self._open_attributes(node, route=code.co_name)
        for position, variable in enumerate(code.co_freevars):
            self._closures[variable].append((node, position))
            for use in tuple(self._cell_uses[variable]):
                self._access_closure(node, position, variable, use)
        return node

    def _composite(self, obj: Any, way: Way) -> Node:
        """An object that is no more than its immutable parts, such as a bound method."""
        node = self._shared_node(obj, way) if type(obj) is functools.partial else self._node(obj, way)
        for attribute in _PARTS[type(obj)]:
            part = getattr(obj, attribute)
            is_fixed = way.expression is None and attribute != "keywords"
            route = f"{way.route}.{attribute}".replace(".__self__", "")
            found = self.reach(part, Way(None if is_fixed else f"{node.name}.{attribute}", route))
            if attribute == "__self__" and type(obj) is BuiltinFunctionType:
                self.access_attribute(obj.__name__, ())
                self._use(found, (obj.__name__,))
            else:
                self._use(found, ())
        return node

    def _fixed(self, obj: Any, way: Way) -> Node:
        """An object that is known by its identity, and leads at most to other functions."""
        node, kind = self._constant_node(obj, way), type(obj)
        if isinstance(obj, Enum):
            self.reach(kind, Way(None, kind.__name__))
        elif kind is CACHED_FUNCTION:
            self._guard_cache(node)
        elif callable(obj) and kinds.package_of(kind.__module__) != "numba":
            if not kinds.is_trusted_definition(obj):
                node.expand = lambda use: self.refuse(f"it uses {describe(obj)}, which is compiled code")
                return node
            node.expand = functools.partial(self._use_trusted, obj)
        for expression, callee in self._callees(node):
            self._use(self.reach(callee, Way(expression, way.route)), ())
        return node

    def _callees(self, node: Node) -> Iterable[tuple[str | None, Any]]:
        """What a trusted wrapper may call or draw from, with the source of those that can be replaced."""
        obj, source = node.obj, self.source
        attributes = object.__getattribute__(obj, "__dict__") if type(obj).__dictoffset__ else {}
        if type(obj) is FunctionType:
            held = [Cell(source, cell, "", "").get(Cell.KEY) for cell in obj.__closure__ or ()]
            held += attributes.get("registry", {}).values()  # of singledispatch
            yield from ((None, each) for each in held if callable(each) or isinstance(each, np.ndarray))
        elif type(obj) is property:
            yield from ((None, each) for each in (obj.fget, obj.fset, obj.fdel))
        is_ours = kinds.package_of(type(obj).__module__) == "dualarray"
        for name, member in tuple(attributes.items()):
            if name in _CALLEES or name in ("_original", "_random_state") or (is_ours and callable(member)):
                may_be_replaced = is_ours or name == "_random_state"
                yield (
                    f"{source.constant(attributes)}[{source.constant(name)}]" if may_be_replaced else None,
                    member,
                )

    def _guard_cache(self, node: Node) -> None:
        """A cached function may not run at all. It gives the same for as long as its cache keeps the results."""
        if not caches_are_visible():
            self.refuse(f"it uses the cached function {node.way.route}")
            return
        cached = cached_objects(node.obj)
        self.source.require(self.source.call(_still_caches, node.name, self.source.constant(cached)))
        self.summaries.append(
            (node, lambda function: function.cache_info().misses, node.obj.cache_info().misses)
        )
        for each in cached if not kinds.VALUES.issuperset(map(type, cached)) else ():
            self._use(self.reach(each, Way(None, f"a result of {node.way.route}")), ())

    def _instance(self, obj: Any, found: Any, way: Way) -> Node:
        kind = type(obj)
        is_trusted = kinds.is_trusted_definition(kind)
        if is_trusted and not kinds.is_pure(kind):
            self.refuse(f"it uses {describe(obj)} ({way.route}), whose state cannot be checked")
            return self._shared_node(obj, way)
        if issubclass(kind, tuple):
            node = self._tuple(obj, found, way)
        else:
            node = self._shared_node(obj, way)
            if issubclass(kind, (dict, list, deque)):
                self._container(node)
        if kind not in kinds.TRANSPARENT_BASES or kind is SimpleNamespace:
            self._open_attributes(node, is_whole=_has_trusted_methods(kind))
        return node

    def _open_attributes(self, node: Node, is_whole: bool = False, route: str | None = None) -> None:
        obj, kind = node.obj, type(node.obj)
        varies = node.way.varies and hasattr(kind, "__dataclass_fields__")
        way = Way(None, route or node.way.route, not is_whole, varies, is_whole)
        if kind is not FunctionType:
            self.reach(kind, Way(None, kind.__name__))
        if kind.__dictoffset__:
            names = object.__getattribute__(obj, "__dict__")
            expression = f"{node.name}.__dict__"
            if type(kind.__getattribute__) is FunctionType:
                expression = self.source.call(object.__getattribute__, node.name, "'__dict__'")
            self.reach(names, way._replace(expression=expression))
            if isinstance(holder := self.holders.get(id(names)), Mapping):
                holder.has_names, self._ways[holder] = True, way
                self._add_namespace(holder, is_whole)
        if slot_names(kind):
            self._add_namespace(self._add_holder(Slots, obj, node.name, way), is_whole)

    def _tuple(self, items: Any, found: Any, way: Way) -> Node:
        """Its items are all guarded at once. `found` has the proxies that adoption has put among them."""
        node = self._node(items, way)
        plain = tuple(tuple.__iter__(found))
        if way.expression is None and kinds.VALUES.issuperset(map(type, plain)):
            return node
        if self._guard_as_one(node.name, items, way.route):
            return node
        self.source.require(f"len({node.name}) == {len(plain)}")
        is_replaceable = way.is_replaceable and not type(items).__dictoffset__
        parts = []
        for position, item in enumerate(plain):
            expression = f"{node.name}[{position}]" if way.expression is not None else None
            parts.append(
                self.reach(
                    item,
                    Way(expression, f"{way.route}[{position}]", is_replaceable, way.varies, way.is_sealed),
                )
            )
            self._use(parts[-1], ())
        if is_replaceable and any(part.replacement is not None for part in parts):
            replaced = (
                item if part.replacement is None else part.replacement for item, part in zip(plain, parts)
            )
            node.replacement = tuple.__new__(type(items), replaced)
        return node

    def _container(self, node: Node) -> None:
        obj, kind = node.obj, type(node.obj)
        # A tuple or a default argument cannot take a replacement, but a list that it holds can.
        way = node.way._replace(is_replaceable=not node.way.is_sealed)
        holder = self._add_holder(Mapping if issubclass(kind, dict) else Items, obj, node.name, way)
        if issubclass(kind, deque):
            self.source.require(f"{node.name}.maxlen == {self.source.constant(obj.maxlen)}")
        if issubclass(kind, defaultdict):
            self._use(self.reach(obj.default_factory, Way(f"{node.name}.default_factory", way.route)), ())

        def expand(use: Use) -> None:
            first = use[0] if use and kind in kinds.TRANSPARENT_BASES and not self._reflects else None
            if isinstance(holder, Mapping) and isinstance(first, Item):
                self._access(holder, first.key, None if first.is_store else use[1:])
            elif not (isinstance(holder, Items) and first in ("append", "extend")):
                self._read_whole(holder)
            if isinstance(holder, Mapping):
                holder.is_used = True

        node.expand = expand


_PARTS: dict[type, tuple[str, ...]] = {
    BuiltinFunctionType: ("__name__", "__self__"),
    MethodType: ("__func__", "__self__"),
    classmethod: ("__func__",),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
}


def _is_standard(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in sys.stdlib_module_names


def _is_bound(function: BuiltinFunctionType) -> bool:
    return (
        type(function.__self__) not in (type(None), ModuleType)
        and type(function.__self__).__name__ != "PyCapsule"
    )


def _is_plain_dict(holder: Holder) -> bool:
    return isinstance(holder, Mapping) and holder.is_used


def _is_fixed(obj: Any) -> bool:
    kind = type(obj)
    package = kinds.package_of(kind.__module__)
    if kind in (FunctionType, BuiltinFunctionType, property, functools.cached_property, *_ONLY_AN_IDENTITY):
        return True
    if issubclass(kind, Enum) or package in ("dualarray", "typing") or kind.__name__ == "_tuplegetter":
        return True
    if package == "numba":
        return hasattr(obj, "py_func")  # which adoption runs in its place
    if package == "scipy" and "_random_state" in getattr(obj, "__dict__", ()):  # a family of distributions
        return True
    return callable(obj) and kinds.is_compiled(kind) and kind not in kinds.STATEFUL_CALLABLES


def _has_trusted_methods(kind: type) -> bool:
    """Whether code that is not watched may read any attribute of an instance."""
    return any(
        base not in kinds.TRANSPARENT_BASES
        and kinds.is_trusted_definition(base)
        and base.__module__
        not in ("abc", "builtins", "collections.abc", "contextlib", "enum", "numbers", "typing")
        for base in kind.__mro__
    )


def _still_caches(function: Any, results: list[Any]) -> bool:
    return set(map(id, cached_objects(function))).issuperset(map(id, results))
