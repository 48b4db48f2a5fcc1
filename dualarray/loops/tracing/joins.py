"""Where paths of control meet: the form that a variable has on all of them, and the values that fill that form.

A form is a tree. What is the same on every path stays a Python object, and each number or array that differs is a
`Leaf`, which becomes a result of the branch or a carry of the loop.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, TypeAlias, cast

import numpy as np

from dualarray.array.base import ARRAY, SCALAR, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.core.values import Value, constant
from dualarray.ir.dtypes import BOOL, CANONICAL, INT64, DType, Shape
from dualarray.loops.symbols import NotRollable
from dualarray.loops.tracing.objects import NUMBERS, Objects, Ragged, Unread
from dualarray.loops.tracing.places import (
    CONTENTS,
    UNBOUND,
    ArrayPlace,
    DictPlace,
    Instance,
    ListPlace,
    Place,
)
from dualarray.ops.broadcast import astype
from dualarray.ops.joining import padded
from dualarray.ops.linear import full


class Mismatch(NotRollable):
    """A variable holds different kinds of thing on two paths."""


@dataclass(frozen=True)
class Conflict:
    """What a variable holds after a `Mismatch`. Only reading it is an error."""

    reason: str


@dataclass(frozen=True, eq=False)
class Maybe:
    """A variable that is assigned only where `is_bound`."""

    is_bound: Any
    value: Any


@dataclass(frozen=True, eq=False)
class Rows:
    """A list as arrays, one for each leaf of an `item`, with a row for each item but the first `skipped`."""

    item: Any
    skipped: int
    length: Any
    columns: tuple[Value, ...]


@dataclass(frozen=True)
class Leaf:
    """With `kind` None, a bare value. If it `is_tagged`, the array's tag goes with it."""

    shape: Shape
    dtype: DType
    kind: int | None
    is_tagged: bool = False


@dataclass(frozen=True, eq=False)
class Same:
    obj: Any

    def __eq__(self, other: object) -> bool:
        if type(other) is not Same:
            return False
        a, b = self.obj, other.obj
        return a is b or (type(a) is type(b) and isinstance(a, (*NUMBERS, str)) and repr(a) == repr(b))


@dataclass(frozen=True)
class Node:
    """A container of class `kind`. `label` is what else it takes to build one."""

    kind: type
    label: Any
    children: tuple[Any, ...]


Form: TypeAlias = Leaf | Same | Node | None
#: The value of a variable on a path on which it is never read. Its form is None.
IGNORED: Final = object()
#: In an `alias_relation`, any place that `is_copy`.
COPY: Final = "copy"
#: Among the aliases at the end of an iteration, an array that was there at its start.
CARRIED: Final = "carried"


def _number_leaf(number: Any) -> Leaf:
    if type(number) is int and not -(1 << 62) < number < 1 << 62:
        raise NotRollable("an integer does not fit in 64 bits")
    dtype = getattr(number, "dtype", None)
    return Leaf(
        (), CANONICAL[np.dtype(type(number)) if dtype is None else dtype], WEAK if dtype is None else SCALAR
    )


def describe(form: Form) -> str:
    if type(form) is Leaf:
        return f"a {form.dtype} array of shape {form.shape}" if form.shape else "a number"
    if type(form) is Node:
        return f"a {form.kind.__name__.removesuffix('Place').lower()} of {len(form.children)}"
    obj = getattr(form, "obj", None)
    return repr(obj) if obj is None or isinstance(obj, str) else f"a {type(obj).__name__}"


_HAVE_PLACES: tuple[Any, ...] = (ARRAY, ListPlace, DictPlace, Instance)


class Joins:
    """`tracks_tags` says whether arrays must be told from one another after the loop. See `ArrayPlace`."""

    def __init__(self, objects: Objects, tracks_tags: bool, lists: Any) -> None:
        self._objects, self.tracks_tags, self._lists = objects, tracks_tags, lists

    def _parts(self, obj: Any) -> tuple[type, Any, Sequence[Any]] | None:
        """The kind, the label and the children of a container."""
        kind = type(obj)
        if isinstance(obj, tuple):
            return kind, None, obj
        if kind is Unread:
            return tuple, None, list(map(self._objects.load, obj.items))
        if kind is dict:
            return dict, tuple(obj), list(obj.values())
        if kind is Maybe:
            return Maybe, None, (obj.is_bound, obj.value)
        if kind is Ragged and obj.selection is None:
            return Ragged, None, (obj.array, *obj.lengths)
        if kind is Rows:
            return Rows, (obj.item, obj.skipped), (obj.length, *obj.columns)
        if kind is ListPlace or kind is DictPlace:
            obj.require_fresh()
            return kind, None, (obj.get(),)
        if kind is Instance and obj.original is None:
            obj.require_fresh()
            names = tuple(sorted(obj.keys()))
            return Instance, (obj.kind, names), list(map(obj.get, names))
        return None

    def form(self, obj: Any, height: float, depth: int) -> Form:
        """The form of what a body leaves, whose level has this height and whose places are deeper than `depth`."""
        if obj is IGNORED:
            return None
        if isinstance(obj, Value):
            return Same(obj) if obj.height < height else Leaf(obj.shape, obj.dtype, None)
        place = self._objects.place_of(obj)
        if type(obj) is DualArray:
            values = getattr(obj._storage, "offsets", ()) if place else [obj._read()]
            is_older = (not place or place.depth <= depth) and all(value.height < height for value in values)
            return Same(obj) if is_older else self._array_leaf(obj)
        if (place and place.depth <= depth) or (parts := self._parts(obj)) is None:
            return Same(obj)
        kind, label, items = parts
        return Node(kind, label, tuple(self.form(item, height, depth) for item in items))

    def _array_leaf(self, array: DualArray) -> Leaf:
        return Leaf(array.shape, array.dtype, array._kind, self.tracks_tags and array._kind == ARRAY)

    def opened(self, form: Form) -> Form:
        """The form with a leaf for a number or an array, or a node for a container, in place of that very one."""
        if type(form) is not Same:
            return form
        obj = form.obj
        if isinstance(obj, NUMBERS):
            return _number_leaf(obj)
        if isinstance(obj, Value):
            return Leaf(obj.shape, obj.dtype, None)
        if type(obj) is DualArray:
            return self._array_leaf(obj)
        parts = self._parts(obj)
        return form if parts is None else Node(parts[0], parts[1], tuple(map(Same, parts[2])))

    def all_leaves(self, form: Form) -> Form:
        """The form with all its numbers and arrays opened."""
        form = self.opened(form)
        return (
            replace(form, children=tuple(map(self.all_leaves, form.children))) if type(form) is Node else form
        )

    def carried(self, before: Form, after: Form) -> Form:
        """The form of a loop's variable. An array that an iteration shortens becomes ragged."""
        a, b = self.opened(before), self.opened(after)
        if type(a) is Leaf and type(b) is Leaf and a.kind == b.kind == ARRAY and len(a.shape) == len(b.shape):
            is_shorter = a.shape != b.shape and all(1 < n <= m or n == m for m, n in zip(a.shape, b.shape))
            before = self._as_ragged(a) if is_shorter else before
        return self.join(before, after)

    def _as_ragged(self, form: Form) -> Node | None:
        if type(form) is Leaf and form.kind == ARRAY:
            return Node(Ragged, None, (form, *[Same(None)] * len(form.shape)))
        return form if type(form) is Node and form.kind is Ragged else None

    def _joined_ragged(self, a: Node | None, b: Node | None) -> Node | None:
        if a is None or b is None or len(a.children) != len(b.children):
            return None
        one, other = (cast(Leaf, self.opened(form.children[0])) for form in (a, b))
        shape = tuple(map(max, one.shape, other.shape))
        lengths = (
            Same(None) if m == n and x == y == Same(None) else Leaf((), INT64, WEAK)
            for m, n, x, y in zip(one.shape, other.shape, a.children[1:], b.children[1:])
        )
        array = _joined_leaves(*(replace(leaf, shape=shape, is_tagged=False) for leaf in (one, other)))
        return Node(Ragged, None, (array, *lengths))

    def join(self, a: Form, b: Form) -> Form:
        if a is None or b is None or a == b:
            return a or b
        for one, other in ((a, b), (b, a)):
            if one == Same(UNBOUND):
                is_maybe = type(other) is Node and other.kind is Maybe
                return Node(Maybe, None, (Leaf((), BOOL, WEAK), other.children[1] if is_maybe else other))  # type: ignore[union-attr]
        a, b = self.opened(a), self.opened(b)
        if type(a) is Leaf and type(b) is Leaf and a.shape == b.shape:
            return _joined_leaves(a, b)
        if Rows in (getattr(a, "kind", None), getattr(b, "kind", None)) and (rows := self._joined_rows(a, b)):
            return rows
        kinds = getattr(a, "kind", None), getattr(b, "kind", None)
        if Ragged in kinds and (ragged := self._joined_ragged(self._as_ragged(a), self._as_ragged(b))):
            return ragged
        maybes = [type(each) is Node and each.kind is Maybe for each in (a, b)]
        if any(maybes):
            inner = [each.children[1] if is_maybe else each for each, is_maybe in zip((a, b), maybes)]  # type: ignore[union-attr]
            return Node(Maybe, None, (Leaf((), BOOL, WEAK), self.join(*inner)))
        if (
            type(a) is Node
            and type(b) is Node
            and (a.kind, a.label, len(a.children)) == (b.kind, b.label, len(b.children))
        ):
            return replace(a, children=tuple(map(self.join, a.children, b.children)))
        raise Mismatch(f"a variable holds now {describe(a)} and now {describe(b)}")

    def _joined_rows(self, a: Form, b: Form) -> Node | None:
        """The form of the contents of a list that is rows on some path, or None if there is none."""
        if type(a) is not Node or type(b) is not Node or not {a.kind, b.kind} <= {Rows, tuple}:
            return None
        item, skipped, room, lengths = None, set(), 0, []
        for form in (a, b):
            if form.kind is Rows:
                item, room = self.join(item, form.label[0]), max(room, self.opened(form.children[1]).shape[0])  # type: ignore[union-attr]
            for child in (
                () if form.kind is Rows else {id(getattr(x, "obj", x)): x for x in form.children}.values()
            ):
                item = self.join(item, _untagged(self.all_leaves(child)))
            skipped.add(form.label[1] if form.kind is Rows else 0)
            lengths.append(form.children[0] if form.kind is Rows else Same(len(form.children)))
            room = room if form.kind is Rows else max(room, len(form.children))
        columns = (Leaf((room, *leaf.shape), leaf.dtype, None) for leaf in self.leaves(item))
        return Node(Rows, (item, *skipped), (self.join(*lengths), *columns)) if len(skipped) == 1 else None

    def leaves(self, form: Form) -> Iterator[Leaf]:
        """The types of the values that fill a form."""
        if type(form) is Leaf:
            yield from (form, Leaf((), INT64, None))[: 1 + form.is_tagged]
        for child in getattr(form, "children", ()):
            yield from self.leaves(child)

    def flatten(self, obj: Any, form: Form, sources: list[Place | None]) -> list[Value]:
        """The values of an object that has this form. `sources` gets the place of each array or container."""
        device = self._objects.device
        if isinstance(form, Same) or form is None:
            return []
        if obj is UNBOUND and type(form) is Node and form.kind is Maybe:
            obj = Maybe(False, IGNORED)
        elif obj is not IGNORED and type(form) is Node and form.kind is Maybe and type(obj) is not Maybe:
            obj = Maybe(True, obj)
        if form.kind is Rows and obj is not IGNORED:
            own = obj.columns[0].shape[0] if type(obj) is Rows else len(getattr(obj, "items", obj))
            room = self.opened(form.children[1]).shape[0] - own  # type: ignore[union-attr]
            obj = self._lists.as_rows(obj, room, form.label[0])
        if form.kind is Ragged and obj is not IGNORED:
            sizes = zip(obj.shape, form.children[1:])
            lengths = tuple(None if own == Same(None) else size for size, own in sizes)
            obj = Ragged(obj.array if type(obj) is Ragged else obj, lengths)
        place = self._objects.place_of(obj)
        if form.kind in _HAVE_PLACES:
            sources.append(place)
        if type(form) is Node:
            items = [IGNORED] * len(form.children) if obj is IGNORED else self._parts(obj)[2]  # type: ignore[index]
            return [value for pair in zip(items, form.children) for value in self.flatten(*pair, sources)]
        assert type(form) is Leaf
        if obj is IGNORED:
            value = full(0, form.shape, form.dtype, device)
        elif type(obj) is DualArray or isinstance(obj, Value):
            value = astype(obj if isinstance(obj, Value) else self._objects.read(obj), form.dtype)
            for axis, (extent, room) in enumerate(zip(value.shape, form.shape)):
                value = padded(value, axis, 0, room - extent) if extent < room else value
        else:
            value = to_value("a loop", obj, device, form.dtype)
        if not form.is_tagged:
            return [value]
        tag = (
            place.tag
            if type(place) is ArrayPlace and obj._chain is None and obj._storage is place.storage
            else -1
        )
        return [value, tag if isinstance(tag, Value) else constant(tag, INT64, device)]

    def build(self, form: Form, values: Iterator[Value], made: list[Place]) -> Any:
        """An object of this form. `made` gets its new places, in the order of the `sources` of `flatten`."""
        objects = self._objects
        if type(form) is Same or form is None:
            return IGNORED if form is None else form.obj
        if type(form) is Leaf:
            if form.kind is None:
                return next(values)
            array = objects.new_array(next(values), form.kind)
            if place := objects.place_of(array):
                made.append(place)
                place.tag = next(values) if form.is_tagged else -1  # type: ignore[attr-defined]
            return array
        assert type(form) is Node
        kind, label = form.kind, form.label
        if issubclass(kind, Place):
            made.append(container := kind(objects.journal.depth))
        items = [self.build(child, values, made) for child in form.children]
        if issubclass(kind, Place):
            container.kind, keys = label or (None, [CONTENTS])  # type: ignore[attr-defined]
            for key, item in zip(keys, items):
                container.set(key, item)
            return container
        if kind is Ragged:
            return Ragged(items[0], tuple(items[1:]))
        if kind is Rows:
            return Rows(*label, items[0], tuple(items[1:]))  # type: ignore[call-arg]
        return (
            dict(zip(label, items))
            if kind is dict
            else Maybe(*items)
            if kind is Maybe
            else tuple.__new__(kind, items)  # type: ignore[type-var]
        )


def _untagged(form: Form) -> Form:
    if type(form) is Node:
        return replace(form, children=tuple(map(_untagged, form.children)))
    return replace(form, is_tagged=False) if type(form) is Leaf else form


def _joined_leaves(a: Leaf, b: Leaf) -> Leaf:
    if a.kind == b.kind and a.dtype == b.dtype:
        return a
    if a.shape and "f" in (a.dtype.kind, b.dtype.kind) and {a.dtype.kind, b.dtype.kind} & set("biu"):
        raise Mismatch(
            f"a variable holds now {describe(a)} and now {describe(b)}"
        )  # a write would round differently
    dtype = CANONICAL[
        np.result_type(*(x.dtype.type(0).item() if x.kind == WEAK else x.dtype for x in (a, b)))
    ]
    return replace(a, dtype=dtype) if a.kind == b.kind else Leaf((), dtype, SCALAR)


def alias_relation(edges: Sequence[Sequence[Place | None]], depth: int) -> list[set[Any]]:
    """For each new place, the places of at most this depth and the numbers of the new ones that it may be.

    `edges` has, for each path that leads here, the source of each new place.
    """
    relation: list[set[Any]] = [set() for _ in edges[0]]
    for sources in edges:
        for number, source in enumerate(sources):
            if source is not None:
                same = {source, *source.aliases}
                relation[number].update([COPY] if source.is_copy else ())
                relation[number].update(place for place in same if place.depth <= depth)
                relation[number].update(n for n, other in enumerate(sources) if n != number and other in same)
    return relation


def link(made: Sequence[Place], relation: Sequence[set[Any]]) -> None:
    for place, others in zip(made, relation):
        place.link(made[other] if type(other) is int else other for other in others - {COPY})
        place.is_copy = COPY in others
