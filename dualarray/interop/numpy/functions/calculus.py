"""Differences, integrals and interpolation of samples."""

import math
from typing import Any

import numpy as np

from dualarray.api import manipulation, sorting, statistical, utility
from dualarray.api.arguments import as_axes, as_axis
from dualarray.api.searching import where
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import to_value
from dualarray.core import nans
from dualarray.core.devices import CPU
from dualarray.core.values import Value
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import (
    along,
    cast,
    double,
    flat,
    inexact,
    on_axis,
    pick,
    require_cast,
    somewhere,
)
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, strong_multiply
from dualarray.ops.indexed import gather
from dualarray.ops.lines import without_first
from dualarray.ops.ordering import searchsorted

_PARTS: tuple[Any, ...] = (np.real, np.imag)


@implements("diff")
def _diff(a: DualArray, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> DualArray:
    return utility.diff(a, n=n, axis=axis, prepend=prepend, append=append) if n else a


@implements("ediff1d")
def _ediff1d(ary: DualArray, to_end: DualArray | None = None, to_begin: DualArray | None = None) -> DualArray:
    parts = [flat(x) for x in (to_begin, flat(ary)[1:] - flat(ary)[:-1], to_end) if x is not None]
    for part in parts:
        require_cast("ediff1d", part.dtype, ary.dtype, "same_kind")
    return manipulation.concat([cast(part, ary.dtype) for part in parts])


def _slopes(f: DualArray, spacing: Any, axis: int, edge_order: int) -> DualArray:
    """At each sample, the slope of the parabola through it and its neighbours; at an end, perhaps of a line."""
    length = f.shape[axis]
    if length <= edge_order:
        raise ValueError(f"gradient: axis {axis} of shape {f.shape} is too short for edge_order={edge_order}")

    def part(x: Any, start: int | None, stop: int | None) -> Any:
        return along(x, axis, start, stop) if np.ndim(x) else x

    if np.ndim(spacing):
        if spacing.shape != (length,):
            raise ValueError(
                f"gradient: axis {axis} of shape {f.shape} needs one spacing or {length} coordinates, "
                f"received shape {spacing.shape}"
            )
        spacing = on_axis(utility.diff(inexact(spacing)), axis, f.ndim)[(None,) * axis]
        chords = utility.diff(f, axis=axis) / spacing
        before, after = part(spacing, None, -1), part(spacing, 1, None)
        inner = (part(chords, None, -1) * after + part(chords, 1, None) * before) / (before + after)
    else:
        inner = (part(f, 2, None) - part(f, None, -2)) / (2.0 * spacing)
    first = (part(f, 1, 2) - part(f, 0, 1)) / part(spacing, 0, 1)
    last = (part(f, -1, None) - part(f, -2, -1)) / part(spacing, -1, None)
    if edge_order == 2:  # a chord's slope is the mean of the parabola's at its two ends
        first, last = 2 * first - part(inner, 0, 1), 2 * last - part(inner, -1, None)
    return cast(manipulation.concat([first, inner, last], axis=axis), f.dtype)


@implements("gradient")
def _gradient(f: DualArray, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes = as_axes("gradient", axis, f.ndim)
    spacings = [x if isinstance(x, (int, float)) else operand("gradient", x) for x in varargs] or [1.0]
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(
            f"gradient: needs one spacing, or one for each of {len(axes)} axes, received {len(varargs)}"
        )
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, received {edge_order}")
    slopes = tuple(_slopes(inexact(f), spacing, each, edge_order) for spacing, each in zip(spacings, axes))
    return slopes[0] if len(slopes) == 1 else slopes


@implements("trapezoid", "trapz")
def _trapezoid(y: DualArray, x: DualArray | None = None, dx: Any = 1.0, axis: int = -1) -> DualArray:
    own = as_axis("trapezoid", axis, y.ndim)
    if x is not None:
        dx = on_axis(utility.diff(x), own, y.ndim) if x.ndim == 1 else utility.diff(x, axis=axis)
    return statistical.sum((along(y, own, 1, None) + along(y, own, None, -1)) * dx / 2.0, axis=axis)


@implements("unwrap")
def _unwrap(p: DualArray, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> DualArray:
    axis = as_axis("unwrap", axis, p.ndim)
    steps = utility.diff(p, axis=axis)
    whole = np.result_type(steps, period).kind in "iu"
    half = period // 2 if whole else period / 2
    wrapped = (steps + half) % period - half
    # A step of half a period could go either way, and keeps its direction.
    wrapped = where((wrapped == -half) & (steps > 0) & (2 * half == period), wrapped + period, wrapped)
    jumps = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    return p + statistical.cumulative_sum(jumps, axis=axis, dtype=jumps.dtype, include_initial=True)


@implements("interp")
def _interp(
    x: DualArray, xp: DualArray, fp: DualArray, left: Any = None, right: Any = None, period: Any = None
) -> DualArray:
    """At a knot the slope is that of the segment which starts there, or at the last knot, which ends there."""
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, not empty, received shapes {xp.shape} and {fp.shape}"
        )
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise TypeError(
            f"interp: x and xp must be real, received {x.dtype} and {xp.dtype}; only fp may be complex"
        )
    x, xp, fp = double(x), double(xp), double(fp)
    if period is not None:
        if somewhere("interp", operand("interp", period) == 0):
            raise ValueError("interp: the period cannot be zero; leave it out if there is none")
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = sorting.argsort(xp)
        xp, fp = pick(xp, order), pick(fp, order)
        xp = manipulation.concat([xp[-1:] - period, xp, xp[:1] + period])
        fp = manipulation.concat([fp[-1:], fp, fp[:1]])
    if fp.dtype.kind == "c":  # an infinity in one part must leave the other alone
        parts = [
            _interp(x, xp, part(fp), *[None if end is None else part(end) for end in (left, right)])
            for part in _PARTS
        ]
        return wrap(ew.from_parts(parts[0]._read(), parts[1]._read()))
    ends = [None if end is None else to_value("interp", end, None, fp.dtype) for end in (left, right)]
    with nans.discarded():
        return wrap(_polyline(x._read(), xp._read(), fp._read(), *ends))


def _is_known_finite(knots: Value) -> bool:
    """Whether the first knot is finite, as far as can be seen without an evaluation or a guard."""
    data: Any = knots
    is_at_hand = not knots.height and data.expression is None and knots.device is CPU
    return bool(is_at_hand and math.isfinite(data.buffer[0]))


def _polyline(x: Value, knots: Value, heights: Value, left: Value | None, right: Value | None) -> Value:
    """On values, since scripts call it for one number at a time in their inner loops."""
    last = knots.size - 1
    near = searchsorted(without_first(knots, 0), x, True)
    far = ew.where(ew.less(near, last), ew.add(near, 1), max(last - 1, 0))
    start, height = gather(knots, (near,)), gather(heights, (near,))
    run, rise = ew.subtract(gather(knots, (far,)), start), ew.subtract(gather(heights, (far,)), height)
    beyond = ew.logical_or(ew.less(x, start), ew.logical_and(ew.equal(near, last), ew.greater(x, start)))
    level = ew.logical_or(ew.logical_or(beyond, ew.equal(run, 0)), ew.isinf(height))
    slope = ew.where(level, 0, ew.divide(rise, astype(run, rise.dtype)))
    result = ew.add(strong_multiply(slope, astype(ew.subtract(x, start), rise.dtype)), height)
    if not _is_known_finite(
        knots
    ):  # a segment from minus infinity is level with its other end, if that is finite
        endless = ew.logical_and(ew.isinf(start), ew.greater(x, start))
        undefined = ew.logical_and(ew.isinf(gather(knots, (far,))), ew.not_equal(rise, 0))
        result = ew.where(
            ew.logical_and(endless, ew.logical_not(beyond)),
            ew.where(undefined, math.nan, gather(heights, (far,))),
            result,
        )
    for side, end in ((ew.less, left), (ew.greater, right)):
        if end is not None:
            result = ew.where(ew.logical_and(beyond, side(x, start)), end, result)
    return ew.where(ew.isnan(x), math.nan, result) if last else result
