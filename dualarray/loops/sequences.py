"""What a ``for`` loop runs over, as something that can be indexed, so that it can go on from any iteration."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray

#: The functions that give tuples of the items of one sequence.
SELECTIONS = (itertools.combinations, itertools.combinations_with_replacement, itertools.permutations)
_MAX_SELECTED = 1 << 24


@dataclass(frozen=True, eq=False)
class Composite:
    """A call of `zip`, `enumerate`, `reversed` or a function of `itertools`, whose `parts` can all be indexed.

    For one of the `SELECTIONS` they are its pool, and an array of the positions in the pool for each item.
    """

    function: Any
    parts: tuple[Any, ...]
    start: Any = 0

    def __iter__(self) -> Iterator[Any]:
        if self.function in SELECTIONS:
            return (tuple(map(self.parts[0].__getitem__, row)) for row in self.parts[1].tolist())
        extra = (self.start,) if self.function is enumerate else ()
        return self.function(*self.parts, *extra)


def is_indexable(obj: Any) -> bool:
    kind = type(obj)
    if kind in (range, list, tuple, Composite):
        return True
    is_array = kind is DualArray or (
        isinstance(obj, np.ndarray) and not isinstance(obj, (np.matrix, np.ma.MaskedArray))
    )
    return is_array and bool(obj.shape)


@functools.lru_cache(maxsize=4)
def _positions(function: Any, count: int, size: int) -> np.ndarray:
    return np.fromiter(itertools.chain.from_iterable(function(range(count), size)), np.int64).reshape(
        -1, size
    )


def composite(
    function: Any, args: Sequence[Any], options: dict[str, Any], length: Callable[[Any], Any] = len
) -> Any:
    """The call as a `Composite`, or None if it is of another function or has other arguments."""
    if function is enumerate and (len(args), list(options)) in ((1, []), (2, []), (1, ["start"])):
        return Composite(enumerate, (args[0],), (*args[1:], *options.values(), 0)[0])
    if function is reversed and len(args) == 1 and not options and type(args[0]) is not Composite:
        return Composite(reversed, (args[0],), length(args[0]))
    if function is zip and args and set(options) <= {"strict"}:
        lengths = [length_of(arg, length) for arg in args]
        if not options.get("strict") or (all(type(n) is int for n in lengths) and len(set(lengths)) == 1):
            return Composite(zip, tuple(args))
    if any(function is each for each in SELECTIONS) and len(args) == 2 and not options:
        (pool, size), count = args, length_of(args[0], length)
        if type(count) is int and type(size) is int and 0 < size <= count and count**size <= _MAX_SELECTED:
            pool = tuple(pool) if type(pool) in (list, Composite) else pool
            return Composite(function, (pool, _positions(function, count, size)))
    if (
        function is itertools.product
        and args
        and set(options) <= {"repeat"}
        and all(type(x) is range for x in args)
    ):
        return Composite(itertools.product, tuple(args) * options.get("repeat", 1))
    return None


def length_of(source: Any, length: Callable[[Any], Any] = len, least: Callable[..., Any] = min) -> Any:
    """The number of items. `length` gives that of a plain sequence, and `least` the least of a list of such."""
    if type(source) is not Composite:
        return length(source)
    if source.function is reversed:
        return source.start
    if source.function in SELECTIONS:
        return len(source.parts[1])
    lengths = [length_of(part, length, least) for part in source.parts]
    return math.prod(lengths) if source.function is itertools.product else least(lengths)


def item_of(source: Any, index: Any, item: Callable[[Any, Any], Any]) -> Any:
    """The item at an index, which may be a symbol. `item` gives that of a plain sequence."""
    if type(source) is not Composite:
        return item(source, index)
    function, parts, start = source.function, source.parts, source.start
    if function is reversed:
        return item(parts[0], start - 1 - index)
    if function in SELECTIONS:
        return tuple(item(parts[0], item(parts[1], (index, n))) for n in range(parts[1].shape[1]))
    if function is itertools.product:
        strides = [math.prod(map(len, parts[axis + 1 :])) for axis in range(len(parts))]
        return tuple(item(part, index // stride % len(part)) for part, stride in zip(parts, strides))
    items = tuple(item_of(part, index, item) for part in parts)
    return items if function is zip else (start + index, *items)
