"""Lists that a loop indexes with symbols or appends to, which are kept as arrays with a row for each item."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.array.base import ARRAY, SCALAR, WEAK
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.array.rows import ends_in_rows
from dualarray.core.values import Value
from dualarray.ir.dtypes import CANONICAL, INT64
from dualarray.loops.symbols import NotRollable
from dualarray.loops.tracing.joins import Form, Joins, Leaf, Mismatch, Node, Rows, Same
from dualarray.loops.tracing.objects import Objects, Unread
from dualarray.loops.tracing.places import CONTENTS, ListPlace, Place
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.dynamic import CHECK_INDEX, dynamic_update, dynamic_view, require, row_window
from dualarray.ops.joining import padded, stack
from dualarray.ops.linear import full


class NeedsRows(BaseException):
    """A body needs an older list as rows. The outermost body that the list is older than starts again."""

    def __init__(self, place: ListPlace) -> None:
        self.place = place


class Lists:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._joins = objects, Joins(objects, False, self)
        self._stacked: dict[int, tuple[Any, Rows]] = {}

    def contents(self, place: ListPlace) -> Any:
        """The contents of a list whose items are about to be read."""
        place.require_fresh()
        place.is_read, contents = True, place.get()
        if type(contents) is Rows and contents.skipped:
            raise NeedsRows(place)
        return contents

    def length(self, place: ListPlace) -> Any:
        contents = place.get()
        if type(contents) is Rows:
            return contents.length + contents.skipped if contents.skipped else contents.length
        return len(contents.items if type(contents) is Unread else contents)

    def item_form(self, items: Sequence[Any], form: Form = None) -> Form:
        for item in items:
            form = self._joins.join(form, self._joins.all_leaves(Same(item)))
        return form

    def as_rows(self, contents: Any, room: int = 0, form: Form = None, keeps_items: bool = True) -> Rows:
        """The contents of a list as rows, with `room` for more, in a form that also holds items of `form`."""
        if type(contents) is Rows:
            item = self._joins.join(contents.item, form)
            leaves = list(self._joins.leaves(item))
            columns = (
                padded(astype(x, leaf.dtype), 0, 0, room)
                for x, leaf in zip(contents.columns, leaves, strict=True)
            )
            return Rows(item, contents.skipped, contents.length, tuple(columns))
        items = contents.items if type(contents) is Unread else contents
        skipped, items = (0, items) if keeps_items else (len(items), ())
        item, stacks = self._stack(items, type(contents) is Unread, form)
        device, leaves = self._objects.device, list(self._joins.leaves(item))
        if not items:
            return Rows(
                item, skipped, 0, tuple(full(0, (room, *leaf.shape), leaf.dtype, device) for leaf in leaves)
            )
        return Rows(
            item,
            0,
            len(items),
            tuple(padded(astype(x, leaf.dtype), 0, 0, room) for x, leaf in zip(stacks, leaves)),
        )

    def _stack(self, items: Sequence[Any], are_outside: bool, form: Form) -> tuple[Form, list[Value]]:
        """The form of the items, and a stack for each of its leaves. Long lists of one kind are not taken apart."""
        kinds, device = set(map(type, items)), self._objects.device
        if (
            len(kinds) == 1
            and issubclass(kind := next(iter(kinds)), tuple)
            and len(set(map(len, items))) == 1
        ):
            forms = form.children if type(form) is Node else [None] * len(items[0])
            parts = [self._stack(column, are_outside, own) for column, own in zip(zip(*items), forms)]
            item = Node(kind, None, tuple(part[0] for part in parts))
            return self._joins.join(form, item), [value for part in parts for value in part[1]]
        if (
            items
            and (kinds <= {float, int, np.float64} or (are_outside and kinds <= {DualArray, float, int}))
            and (
                DualArray not in kinds
                or ends_in_rows(items)
                or len({getattr(each, "shape", ()) for each in items}) == 1
            )
        ):
            value = to_value("a list", list(items), device)
            weak = kinds <= {float, int} or (
                all(getattr(each, "_kind", WEAK) == WEAK for each in items) and np.float64 not in kinds
            )
            self._objects.meets_arrays |= DualArray in kinds
            leaf = Leaf(
                value.shape[1:],
                CANONICAL[value.dtype],
                ARRAY if value.shape[1:] else WEAK if weak else SCALAR,
            )
            return self._joins.join(form, leaf), [value]
        items = list(map(self._objects.load, items)) if are_outside else items
        common = self.item_form(items, form)
        return common, list(map(stack, zip(*(self._joins.flatten(each, common, []) for each in items))))

    def _rows_for_reading(self, contents: Any) -> Rows:
        if type(contents) is Rows:
            return contents
        if type(contents) is not Unread:
            return self.as_rows(contents)
        if id(contents) not in self._stacked:
            self._stacked[id(contents)] = contents, self.as_rows(contents)
        return self._stacked[id(contents)][1]

    def _position(self, rows: Rows, index: Any) -> Value:
        device = self._objects.device
        index, length = (to_value("an index", x, device, INT64) for x in (index, rows.length))
        if not rows.columns:
            raise NotRollable("it indexes a list that holds no numbers")
        if type(rows.length) is int and rows.length == rows.columns[0].shape[0]:
            return CHECK_INDEX.bind((index,), rows.length)
        index = ew.where(ew.less(index, 0), ew.add(index, length), index)
        require(ew.logical_and(ew.greater_equal(index, 0), ew.less(index, length)))
        return CHECK_INDEX.bind((index,), rows.columns[0].shape[0])

    def get(self, contents: Any, index: Any) -> Any:
        """The item at a symbolic index of a list or a tuple, or at any index of rows."""
        rows = self._rows_for_reading(contents)
        position, made = self._position(rows, index), list[Place]()
        values = (dynamic_view(column, row_window(column.shape), [position]) for column in rows.columns)
        item = self._joins.build(rows.item, values, made)
        for place in made:
            place.is_copy = True
        return item

    def _written(self, rows: Rows, position: Value, item: Any) -> tuple[Value, ...]:
        sources: list[Place | None] = []
        values = self._joins.flatten(item, rows.item, sources)
        for place in filter(None, sources):
            place.is_copy = True
            self._objects.listed.append(place)
        return tuple(
            dynamic_update(x, value, row_window(x.shape), [position])
            for x, value in zip(rows.columns, values)
        )

    def _writable_rows(self, place: ListPlace, item: Any, room: int) -> Rows:
        """The list as rows that can take this item."""
        rows = place.get()
        try:
            form = self.item_form([item], rows.item if type(rows) is Rows else place.wanted)
        except Mismatch:
            raise NotRollable("the items of a list are not all alike") from None
        if not any(self._joins.leaves(form)):
            raise NotRollable("it puts something other than numbers into a list")
        if place.depth == self._objects.journal.depth:
            return self.as_rows(rows, room, form)
        if type(rows) is not Rows or form != rows.item or (room and not place.has_room):
            place.wanted = form
            raise NeedsRows(place)
        return rows

    def set(self, place: ListPlace, index: Any, item: Any) -> None:
        """Write at a symbolic index, or at any index of rows."""
        self.contents(place)
        place.is_assigned = True
        rows = self._writable_rows(place, item, 0)
        columns = self._written(rows, self._position(rows, index), item)
        self._objects.journal.mutate(place, CONTENTS, Rows(rows.item, 0, rows.length, columns))

    def append(self, place: ListPlace, item: Any) -> Any:
        """Append an item. Gives whether the list has run out of room."""
        journal = self._objects.journal
        if type(place.get()) is not Rows and place.depth == journal.depth:
            journal.mutate(place, CONTENTS, (*place.get(), item))
            return False
        rows = self._writable_rows(place, item, 1)
        length, room = (
            to_value("a length", rows.length, self._objects.device, INT64),
            rows.columns[0].shape[0],
        )
        columns = self._written(rows, ew.minimum(length, room - 1), item)
        journal.mutate(place, CONTENTS, Rows(rows.item, rows.skipped, rows.length + 1, columns))
        return rows.length >= room
