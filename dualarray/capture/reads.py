"""Follows the names that running code loads and stores to the objects that they hold.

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
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from dualarray.capture import kinds
from dualarray.capture.history import History
from dualarray.capture.holders import MISSING, Cell, ClassNamespace, Holder, Items, Mapping, Slots
from dualarray.capture.source import Source
from dualarray.pyinternals.accesses import WITH_CONSTANT_NAME, Use

#: Beyond so many objects, the guards would take longer than most functions.
MAX_OBJECTS = 20_000


#: A longer sequence of plain values is guarded as one, and none of its items becomes an input.
_MAX_SEPARATE_ITEMS = 64


FLOATS = frozenset({float, complex, np.float32, np.float64, np.complex64, np.complex128})


INTEGERS = frozenset({int, np.int32, np.int64})


_NUMBERS = FLOATS | INTEGERS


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


class Reads:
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
        self.inputs = inputs
        self.line = "its start"
        self.unguardable: str | None = None
        self.unsettled: str | None = None
        self.lasting_reason: str | None = None
        self.difference: str | None = None
        self.has_printed = self.copies = self.has_replaced_cell = False
        self.nodes: dict[int, Node] = {}
        self.holders: dict[int, Holder] = {}
        #: By the id of each `Log`, the list that it stands for.
        self.logs: dict[int, Node] = {}
        self.functions: list[Node] = []
        self.definitions: set[Hashable] = set()
        #: The arrays that are constants, with their bytes; and other objects with the means to compare them.
        self.arrays: list[tuple[Node, bytearray]] = []
        self.summaries: list[tuple[Node, Callable[[Any], Any], Any]] = []
        #: The inputs that the function can also reach where they could not be replaced.
        self.exposed: list[Node] = []
        self.attribute_uses: dict[str, set[Use | None]] = defaultdict(set)
        self.namespaces: list[Holder] = []
        self.cell_uses: dict[str, set[Use | None]] = defaultdict(set)
        self.closures: dict[str, list[tuple[Node, int]]] = defaultdict(list)
        self.ways: dict[Holder, Way] = {}
        self._pending: deque[tuple[Node, Use]] = deque()
        self._observed: Counter[str] = Counter()
        #: Counts the times that the function has gone on running, after `expand_pending`.
        self._turn = self.count = 0
        self.reflects = False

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
                self.use(node, use)
            self.expand_pending()
        return node and node.replacement

    def access_global(
        self, names: dict[str, Any], builtins: dict[str, Any], name: str, use: Use | None
    ) -> None:
        holder = self.module_namespace(names)
        # Adoption gives a module proxies for some of the built-in names.
        is_builtin = self.original(holder.before.get(name, builtins.get(name))) is builtins.get(name)
        if use is None or (name in holder.before and not (is_builtin and name in builtins)):
            self.access(holder, name, use)
        elif name not in names or is_builtin:
            if name not in holder.reached:
                found = builtins.get(name, MISSING)
                lookup = f"{holder.name}.get({self.source.constant(name)}, {self.source.constant(found)})"
                holder.reached[name] = self.reach(found, Way(lookup, name))
            self.use(holder.reached[name], use)

    def access_attribute(self, name: str, use: Use | None) -> None:
        if use not in self.attribute_uses[name]:
            self.attribute_uses[name].add(use)
            if name in kinds.IMPURE_ATTRIBUTES:
                self.refuse(f"it uses .{name}")
            if name in kinds.REFLECTIVE_ATTRIBUTES and use != WITH_CONSTANT_NAME:
                self.reflect()
            for holder in tuple(self.namespaces):
                self._access_attribute(holder, name, use)

    def access_cell(self, name: str, use: Use | None) -> None:
        if use not in self.cell_uses[name]:
            self.cell_uses[name].add(use)
            for function, position in tuple(self.closures[name]):
                self.access_closure(function, position, name, use)

    def read_all_of(self, obj: Any) -> None:
        """Note that trusted code reads every attribute of an instance."""
        for holder in tuple(self.namespaces):
            if holder.target is obj or holder.target is getattr(obj, "__dict__", None):
                self.read_whole(holder)
        self.expand_pending()

    def expand_pending(self) -> None:
        while self._pending and self.count <= MAX_OBJECTS:
            node, use = self._pending.popleft()
            assert node.expand
            node.expand(use)
        self._turn += 1

    # Reading from holders.

    def use(self, node: Node | None, use: Use) -> None:
        if node is not None and node.expand is not None and use not in node.uses:
            node.uses.add(use)
            self._pending.append((node, use))

    def access(self, holder: Holder, key: Any, use: Use | None) -> None:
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
            self.use(holder.reached[key], use)

    def _first_read(self, holder: Holder, key: Any) -> Node | None:
        """The node of what a holder began with, or None if the function has overwritten that unread."""
        found, way = holder.before[key], self.ways[holder]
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
        self.access(holder, name, () if is_descriptor else use)

    def access_closure(self, function: Node, position: int, name: str, use: Use | None) -> None:
        cell = function.obj.__closure__[position]
        if (function, position) not in self.definitions:
            self.definitions.add((function, position))
            expression = (
                None if function.way.expression is None else f"{function.name}.__closure__[{position}]"
            )
            self.reach(cell, Way(expression, name, True))
        if id(cell) in self.holders:
            self.access(self.holders[id(cell)], Cell.KEY, use)

    def read_whole(self, holder: Holder) -> None:
        if holder.is_whole:
            return
        source, before = self.source, holder.before
        if isinstance(holder, Items):
            self.observe(f"the length of {holder.route}", len(before))
            if self.guard_as_one(holder.items_source(), list(before.values()), holder.route):
                holder.is_whole = True
                return
            source.require(f"len({holder.items_source()}) == {len(before)}")
        elif isinstance(holder, Mapping):
            self.observe(f"the keys of {holder.route}", tuple(before))
            if {str}.issuperset(map(type, before)):
                source.require(f"[*{holder.keys_source()}] == {source.constant(list(before))}")
            else:
                self.guard_members(holder.keys_source(), list(before), holder.route)
        holder.is_whole = True
        # Python's own entries lead to loaders and registries.
        is_class = type(holder) is ClassNamespace or (isinstance(holder, Mapping) and holder.is_module)
        for key in before:
            if not (is_class and key.startswith("_") and key.endswith(("_", "_abc_impl"))):
                self.access(holder, key, ())
        if isinstance(holder, Slots):
            holder.absent.update(set(holder.names()) - before.keys())

    def guard_as_one(self, expression: str, items: Any, route: str) -> bool:
        """Guard a long sequence of plain values. False if it is not one."""
        if len(items) <= _MAX_SEPARATE_ITEMS or not kinds.VALUES.issuperset(map(type, items)):
            return False
        self.observe(route, tuple(items))
        self.guard_members(expression, items, route)
        return True

    def guard_members(self, expression: str, members: Any, route: str) -> None:
        """Guard objects that cannot be fetched one by one, such as the keys of a dict."""
        expected = self.source.constant(members)
        self.source.require(
            f"{expression} is {expected} or {self.source.call(kinds.have_items, expression, expected)}"
        )
        for member in members if not kinds.VALUES.issuperset(map(type, members)) else ():
            self.use(self.reach(member, Way(None, f"a member of {route}")), ())

    def reflect(self) -> None:
        if not self.reflects:
            self.reflects = True
            for holder in (*self.namespaces, *self.holders.values()):
                if holder in self.namespaces or holder.is_used:
                    self.read_whole(holder)

    def add_holder(self, kind: Callable[..., Holder], target: Any, name: str, way: Way) -> Any:
        if id(target) not in self.holders or kind is Slots:
            holder = kind(self.source, target, name, way.route)
            self.holders[id(holder) if kind is Slots else id(target)] = holder
            self.ways[holder] = way
            return holder
        return self.holders[id(target)]

    def add_namespace(self, holder: Holder, is_whole: bool = False) -> None:
        """Have every attribute that the code names looked up in this holder."""
        if holder not in self.namespaces:
            self.namespaces.append(holder)
            for name, uses in tuple(self.attribute_uses.items()):
                for use in tuple(uses):
                    self._access_attribute(holder, name, use)
        if is_whole or self.reflects:
            self.read_whole(holder)

    def module_namespace(self, names: dict[str, Any]) -> Mapping:
        if id(names) not in self.holders:
            is_trusted = kinds.is_trusted(names)
            self.reach(
                names, Way(None, str(names.get("__name__")) if is_trusted else "", is_sealed=is_trusted)
            )
        holder: Any = self.holders.get(id(names)) or self.add_holder(Mapping, names, "None", Way(None, ""))
        holder.has_names = holder.is_module = True
        return holder

    # Making nodes.

    def observe(self, route: str, summary: Any) -> None:
        self._observed[route] += 1
        if self.history.observe(route, self._observed[route], summary):
            self.difference = self.difference or f"{route} keeps changing, which it reads at {self.line}"

    def node(self, obj: Any, way: Way, condition: str | None = None) -> Node:
        """The node of an object, guarded by its class or by a condition on ``{0}``."""
        if way.expression is None:
            return Node(obj, self.source.constant(obj), way)
        condition = condition or f"type({{0}}) is {self.source.constant(type(obj))}"
        return Node(obj, self.source.load(way.expression, condition), way)

    def shared_node(self, obj: Any, way: Way) -> Node:
        """The node of an object whose identity matters, so that two ways to it must go on meeting."""
        node = self.nodes[id(obj)] = self.node(obj, way)
        return node

    def constant_node(self, obj: Any, way: Way) -> Node:
        if way.expression is not None:
            self.observe(way.route, id(obj))
            self.source.load(way.expression, f"{{0}} is {self.source.constant(obj)}")
        return self.shared_node(obj, way._replace(expression=None))

    def reach(self, found: Any, way: Way) -> Node:
        """Guard an object. What it leads to is guarded when it is used."""
        raise NotImplementedError
