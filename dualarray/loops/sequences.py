"""What a ``for`` loop runs over, as something that can be indexed, so that it can go on from any iteration."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray


@dataclass(frozen=True, eq=False)
class Composite:
    """A call of `zip`, `enumerate`, `reversed` or `itertools.product`, whose `parts` can all be indexed."""

    function: Any
    parts: tuple[Any, ...]
    start: Any = 0

    def __iter__(self) -> Iterator[Any]:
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
    lengths = [length_of(part, length, least) for part in source.parts]
    return math.prod(lengths) if source.function is itertools.product else least(lengths)


def item_of(source: Any, index: Any, item: Callable[[Any, Any], Any]) -> Any:
    """The item at an index, which may be a symbol. `item` gives that of a plain sequence."""
    if type(source) is not Composite:
        return item(source, index)
    function, parts, start = source.function, source.parts, source.start
    if function is reversed:
        return item(parts[0], start - 1 - index)
    if function is itertools.product:
        strides = [math.prod(map(len, parts[axis + 1 :])) for axis in range(len(parts))]
        return tuple(item(part, index // stride % len(part)) for part, stride in zip(parts, strides))
    items = tuple(item_of(part, index, item) for part in parts)
    return items if function is zip else (start + index, *items)
