"""``numpy.pad``. The axes are padded in turn, so a corner comes from the padding of the earlier ones."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import elementwise, manipulation
from dualarray.api.arguments import as_axis
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import holds_arrays
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import along, cast, filled, on_host
from dualarray.ops.joining import concatenate
from dualarray.ops.linear import broadcast_to
from dualarray.ops.lines import flipped
from dualarray.ops.shaping import narrow

#: ``(array, axis, width, option) -> the margin that follows the array``. The one before is that of its mirror image.
Margin = Callable[[DualArray, int, int, Any], DualArray]


def _filled(a: DualArray, axis: int, width: int, value: Any) -> DualArray:
    return filled((*a.shape[:axis], width, *a.shape[axis + 1 :]), value, a.dtype)


def _edge(a: DualArray, axis: int, width: int, unused: Any) -> DualArray:
    edge = narrow(a._read(), axis, range(a.shape[axis])[-1:])
    return wrap(broadcast_to(edge, (*a.shape[:axis], width, *a.shape[axis + 1 :])))


def _ramp(a: DualArray, axis: int, width: int, end: Any) -> DualArray:
    edge = manipulation.squeeze(along(a, axis, -1, None), axis)
    ramp = np.linspace(end, edge, width, False, dtype=a.dtype, axis=axis)
    return manipulation.flip(ramp, axis=axis)


def _statistic(function: Any, a: DualArray, axis: int, width: int, length: Any) -> DualArray:
    if length is not None and length < 0:
        raise ValueError(f"pad: stat_length cannot be negative, received {length}")
    start = 0 if length is None else max(a.shape[axis] - round(length), 0)
    value = function(along(a, axis, start, None), axis, keepdims=True)
    return _filled(a, axis, width, cast(elementwise.round(value) if a.dtype.kind in "iu" else value, a.dtype))


def _wrapped(a: DualArray, axis: int, width: int, unused: Any) -> DualArray:
    turns = [-(-width // a.shape[axis]) if each == axis else 1 for each in range(a.ndim)]
    return along(manipulation.tile(a, tuple(turns)), axis, None, width)


def _mirrored(skipped: int, a: DualArray, axis: int, width: int, kind: Any) -> DualArray:
    """Mirror the array in its end, and then the result in its own, until that is long enough."""
    length = a.shape[axis]
    if length == 1:
        return _edge(a, axis, width, None)
    pieces = []
    while width:
        piece = along(along(a, axis, -1 - skipped, None, -1), axis, None, width)
        pieces.append(cast(2 * along(a, axis, -1, None) - piece, a.dtype) if kind == "odd" else piece)
        if width := width - piece.shape[axis]:
            a = manipulation.concat([a, pieces[-1]], axis=axis)
    return manipulation.concat(pieces, axis=axis)


#: For each mode: its margin, the keyword of its option, and that option's default.
_MODES: dict[str, tuple[Margin, str | None, Any]] = {
    "constant": (_filled, "constant_values", 0),
    "empty": (_filled, None, 0),
    "edge": (_edge, None, None),
    "linear_ramp": (_ramp, "end_values", 0),
    "maximum": (functools.partial(_statistic, np.max), "stat_length", None),
    "minimum": (functools.partial(_statistic, np.min), "stat_length", None),
    "mean": (functools.partial(_statistic, np.mean), "stat_length", None),
    "median": (functools.partial(_statistic, np.median), "stat_length", None),
    "wrap": (_wrapped, None, None),
    "reflect": (functools.partial(_mirrored, 1), "reflect_type", "even"),
    "symmetric": (functools.partial(_mirrored, 0), "reflect_type", "even"),
}


def _pairs(option: Any, rank: int) -> Any:
    """A value for each end of each axis."""
    if option is None or isinstance(option, (str, int, float)):
        return [(option, option)] * rank
    if isinstance(option, DualArray) or holds_arrays(option):
        return manipulation.broadcast_to(operand("pad", option), (rank, 2))
    return np.broadcast_to(option, (rank, 2)).tolist()


def _widths(pad_width: Any, rank: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        given = {as_axis("pad", axis, rank): _pairs(width, 1)[0] for axis, width in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(rank)]
    widths = _pairs(on_host("pad", pad_width), rank)
    if any(type(width) is not int for pair in widths for width in pair):
        raise TypeError(f"pad: pad_width must be integers, received {pad_width!r}")
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(
            f"pad: pad_width cannot be negative, received {pad_width!r}; slice to shorten an array"
        )
    return widths


@implements("pad")
def _pad(array: DualArray, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> DualArray:
    widths = _widths(pad_width, array.ndim)
    if callable(mode):
        padded = _pad(array, widths)
        for axis, pair in enumerate(widths):
            lines = manipulation.moveaxis(padded, axis, -1)
            for place in np.ndindex(lines.shape[:-1]):
                mode(lines[place], tuple(pair), axis, kwargs)
        return padded
    if mode not in _MODES:
        raise ValueError(f"pad: mode must be a function or one of {list(_MODES)}, received {mode!r}")
    margin, keyword, default = _MODES[mode]
    if unknown := kwargs.keys() - {keyword}:
        raise ValueError(f"pad: mode {mode!r} does not take {sorted(unknown)}")
    options = _pairs(kwargs.get(keyword or "", default), array.ndim)
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, options)):
        if (before or after) and not array.shape[axis] and margin is not _filled:
            raise ValueError(
                f"pad: axis {axis} of shape {array.shape} is empty, so only mode 'constant' extends it"
            )
        pieces = [array._read()]
        if before:
            mirror = margin(wrap(flipped(pieces[0], axis)), axis, before, first)
            pieces.insert(0, flipped(mirror._read(), axis))
        if after:
            pieces.append(margin(array, axis, after, last)._read())
        array = wrap(concatenate(pieces, axis))
    return array.copy()
