"""Indexing an array with symbols: views that move from one iteration to the next, and slices that change length."""

from collections.abc import Sequence
from typing import Any

from dualarray.array.base import ARRAY, SCALAR
from dualarray.array.dualarray import DualArray
from dualarray.array.storage import Storage
from dualarray.array.view_chain import ViewChain
from dualarray.core import views
from dualarray.core.ownership import Cell
from dualarray.core.values import Value
from dualarray.core.views import FIXED, View
from dualarray.ir.dtypes import INT64
from dualarray.loops.symbols import NotRollable
from dualarray.loops.tracing.flow import Flow
from dualarray.loops.tracing.scalars import Numbers, is_integer
from dualarray.ops import ufuncs as ew
from dualarray.ops.dynamic import CHECK_INDEX, Window, dynamic_update, dynamic_view


class MovedStorage(Storage):
    """The elements of `base`, some `offsets` further along its `axes`. Only views of it are ever read or written.

    `owner` is the storage that holds the elements.
    """

    __slots__ = ("axes", "base", "offsets", "owner")

    def __init__(self, base: DualArray, moves: dict[int, Value]) -> None:
        self.base, self.axes, self.offsets = base, tuple(moves), list(moves.values())
        self.owner: Storage = getattr(base._storage, "owner", base._storage)
        self.sharer, self.written = lambda: None, False  # so that no short cut passes by `read`

    @property
    def value(self) -> Value:  # type: ignore[override]
        """What shows its shape, its dtype and what it carries."""
        return self.base._read()

    def in_use(self) -> Storage:
        return self

    def share(self, reason: str) -> Any:
        raise NotRollable("it passes an array to code that needs a NumPy array")

    def _split(self, chain: Any) -> tuple[Window, ViewChain]:
        first, *rest = chain.steps
        return Window(first, self.axes), chain._replace(source=first.shape, steps=tuple(rest))

    def read(self, chain: ViewChain | None, indices: Sequence[Value] = ()) -> Value:
        window, rest = self._split(chain)
        return rest.read(dynamic_view(self.base._read(), window, self.offsets), indices)

    def write(self, chain: ViewChain, part: Value, indices: Sequence[Value] = (), add: bool = False) -> None:
        (window, rest), whole = self._split(chain), self.base._read()
        if rest.steps or rest.part or indices:
            rest.write(cell := Cell(dynamic_view(whole, window, self.offsets)), part, indices, add)
            part = cell.value
        self.base._storage.write(self.base._whole(), dynamic_update(whole, part, window, self.offsets))


def key_items(array: Any, key: Any) -> list[Any] | None:
    """The key with an item for each axis and each new axis, or None if it is not of integers and slices alone."""
    items = list(key) if type(key) is tuple else [key]
    if not all(item is None or item is ... or type(item) is slice or is_integer(item) for item in items):
        return None
    spare = len(array.shape) - sum(item is not None and item is not ... for item in items)
    ellipses = [number for number, item in enumerate(items) if item is ...]
    if spare < 0 or len(ellipses) > 1:
        raise IndexError("too many indices for array")
    at = ellipses[0] if ellipses else len(items)
    return items[:at] + [slice(None)] * spare + items[at + 1 :]


class Subscripts:
    def __init__(self, flow: Flow, numbers: Numbers) -> None:
        self._flow, self._numbers = flow, numbers

    def known_key(self, key: Any) -> Any:
        """The key with Python's integers in place of the scalar arrays that are known."""
        if type(key) is slice:
            return slice(*map(self.known_key, (key.start, key.stop, key.step)))
        if type(key) is tuple:
            return tuple(map(self.known_key, key))
        return self._numbers.known(key) if is_integer(key) else key

    def fixed_length(self, item: slice) -> int | None:
        """The length of a slice with symbolic bounds, if that is the same in every iteration."""
        if item.start is None or item.stop is None or type(item.step) is DualArray:
            return None
        span = self._numbers.constant_difference(item.stop, item.start)
        return None if span is None else len(range(0, span, item.step or 1))

    def moved_view(self, array: DualArray, items: Sequence[Any]) -> DualArray:
        """The view at these `key_items`, whose slices are known or have a `fixed_length`."""
        flow, static, moves = self._flow, [], {}
        extents = iter(enumerate(array.shape))
        for item in items:
            axis, extent = next(extents) if item is not None else (0, 0)
            if type(item) is DualArray:
                moves[axis], item = (
                    CHECK_INDEX.bind((flow.lifted(self._numbers.value(item, INT64)),), extent),
                    0,
                )
            elif is_symbolic(item):
                length, step = self.fixed_length(item) or 0, item.step or 1
                reach = abs(step) * max(length - 1, 0)
                lowest = flow.lifted(
                    self._numbers.value(item.start + min(0, step) * max(length - 1, 0), INT64)
                )
                # Python would count a negative bound from the end, and cut one that is too large.
                flow.require(ew.greater_equal(lowest, 0) if step > 0 else self._numbers.truth(item.stop >= 0))
                moves[axis] = CHECK_INDEX.bind((lowest,), max(extent - reach, 0))
                item = (
                    slice(0, reach + 1 if length else 0, step)
                    if step > 0
                    else slice(reach, None if length else reach, step)
                )
            static.append(item)
        chain, storage = array._whole(), array._storage
        if not chain.is_simple() or chain.part or (chain.steps[:1] and chain.steps[0].repeats()):  # type: ignore[union-attr]
            base, offsets, chain = array, {}, ViewChain(array.shape, (), array.shape, chain.writable)
        elif type(storage) is MovedStorage:
            base, offsets = storage.base, dict(zip(storage.axes, storage.offsets))
        else:
            base, offsets = DualArray._on(storage, None), {}
        own: View = chain.steps[0] if chain.steps else views.whole(chain.source)  # type: ignore[assignment]
        for source_axis, (_, step, axis) in enumerate(own.axes):
            if axis != FIXED and axis in moves:
                shift = moves[axis] if step == 1 else ew.multiply(moves[axis], step)
                offsets[source_axis] = (
                    ew.add(offsets[source_axis], shift) if source_axis in offsets else shift
                )
        return DualArray._on(MovedStorage(base, offsets), chain.then(views.whole(chain.shape)))[
            (*static, ...)
        ]

    def element_or_view(self, array: DualArray, key: Any, items: Sequence[Any]) -> DualArray:
        view = self.moved_view(array, items)
        is_element = not view.shape and not any(
            item is ... for item in (key if type(key) is tuple else (key,))
        )
        return DualArray._of(view._read(), SCALAR) if is_element or array._kind != ARRAY else view


def is_symbolic(item: Any) -> bool:
    """Whether an item of a key, with its known parts replaced, changes from one iteration to the next."""
    parts = (item.start, item.stop, item.step) if type(item) is slice else (item,)
    return any(type(part) is DualArray for part in parts)
