"""The rows of one array as many arrays, and the way back, as for a list that a rolled loop has filled."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from dualarray.array.storage import Storage
from dualarray.array.view_chain import ViewChain
from dualarray.core.values import Value
from dualarray.core.views import FIXED, View, along
from dualarray.ir.dtypes import Shape
from dualarray.ops.shaping import narrow

_new: Any = tuple.__new__
_storage_of, _chain_of = operator.attrgetter("_storage"), operator.attrgetter("_chain")
_MAX_CACHED_ROWS, _MAX_SHORT = 1 << 17, 8


class _Row(ViewChain):
    """The view of one row of the storage."""

    __slots__ = ()


@functools.lru_cache(maxsize=2)
def _chains(source: Shape) -> list[_Row]:
    """The view of each row. A loop that is differentiated again leaves a list of the same length again."""
    shape = source[1:]
    rest = tuple(along(axis, extent) for axis, extent in enumerate(shape))
    views = (_new(View, (shape, ((index, 0, FIXED), *rest))) for index in range(source[0]))
    return [_new(_Row, (source, (view,), shape, True, "")) for view in views]


def row_arrays(value: Value, kind: int, array_class: Any) -> list[Any]:
    """An array of this kind for each row. None of them is read until it is used."""
    chains = (_chains if value.shape[0] <= _MAX_CACHED_ROWS else _chains.__wrapped__)(value.shape)
    storage, rows = Storage(value), list(map(object.__new__, itertools.repeat(array_class, len(chains))))
    for row, chain in zip(rows, chains):
        row._storage, row._chain, row._kind = storage, chain, kind
    return rows


def _row_of(item: Any) -> int | None:
    chain = getattr(item, "_chain", None)
    return chain.steps[0].axes[0][0] if type(chain) is _Row and not chain.part else None  # type: ignore[union-attr]


def _is_run(items: Sequence[Any], first: int) -> bool:
    """Whether the items, of which the first is this row, are all the neighbouring rows of one array."""
    storage, source = items[0]._storage, items[0]._chain.source
    if source[0] > _MAX_CACHED_ROWS or _row_of(items[-1]) != first + len(items) - 1:
        return all(_row_of(x) == index and x._storage is storage for index, x in enumerate(items, first))
    try:
        return (
            set(map(_storage_of, items)) == {storage}
            and list(map(_chain_of, items)) == _chains(source)[first : first + len(items)]
        )
    except AttributeError:
        return False


def runs_of_rows(items: Sequence[Any]) -> list[Value | Sequence[Any]]:
    """The items in runs: neighbouring rows of one array as one value, and the others as they are."""
    runs: list[Any] = []
    start = 0
    while start < len(items):
        if (first := _row_of(items[start])) is None:
            stop = next((n for n in range(start, len(items)) if _row_of(items[n]) is not None), len(items))
            runs.append(items[start:stop])
        else:
            stop = min(len(items), start + items[start]._chain.source[0] - first)
            if not _is_run(items[start:stop], first):
                stop = next(
                    n
                    for n in range(start, stop)
                    if _row_of(items[n]) != first + n - start
                    or items[n]._storage is not items[start]._storage
                )
            runs.append(narrow(items[start]._storage.read(None), 0, range(first, first + stop - start)))
        start = stop
    return runs


def ends_in_rows(items: Sequence[Any]) -> bool:
    """Whether a sequence is long, and has neighbouring rows of one array near its end."""
    if len(items) <= _MAX_SHORT or not isinstance(items, (list, tuple)):
        return False
    rows = list(map(_row_of, items[-4:]))
    return any(a is not None and b == a + 1 for a, b in itertools.pairwise(rows))
