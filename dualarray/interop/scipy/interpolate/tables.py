"""``interp1d`` and linear interpolation on a grid."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from dualarray.interop.marshalling import is_unbatched
from dualarray.interop.scipy.interpolate import splines
from dualarray.interop.scipy.interpolate.pieces import on_one_device, piece_of, placed, trailing

_KINDS = {"slinear": "linear", "zero": "previous", 0: "previous", 1: "linear", 3: "cubic"}


def _require_inside(name: str, outside: Any) -> None:
    if is_unbatched(outside) and outside.any():
        raise ValueError(
            f"{name}: a point is outside the range of the samples; pass bounds_error=False to allow it"
        )


def _stepped(kind: str, breaks: Any, y: Any, x: Any) -> Any:
    breaks, y, x = on_one_device("interp1d", breaks, y, x)
    if kind.startswith("nearest"):
        return y[np.searchsorted((breaks[1:] + breaks[:-1]) / 2, x, "left" if kind == "nearest" else "right")]
    return y[
        np.searchsorted(breaks[1:], x, "right") if kind == "previous" else np.searchsorted(breaks[:-1], x)
    ]


def interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Any:
    extrapolates, named = type(fill_value) is str, _KINDS.get(kind, kind)
    if named not in ("linear", "cubic", "nearest", "nearest-up", "previous", "next"):
        return NotImplemented
    if extrapolates and (fill_value != "extrapolate" or bounds_error or named in ("previous", "next")):
        return NotImplemented
    breaks, y, axis = splines.samples("interp1d", x, y, axis, increasing=False)
    order = slice(None) if assume_sorted else np.argsort(breaks, kind="stable")
    breaks, y = breaks[order].copy(), y[order].copy()
    inside: Any = functools.partial(_stepped, named, breaks, y)
    if named == "linear":
        inside = functools.partial(_linear, breaks, y)
    elif named == "cubic":
        inside = splines.make_interp_spline(breaks, y)
        if inside is NotImplemented:
            return NotImplemented

    def interpolated(x: Any) -> Any:
        x, low, high = on_one_device("interp1d", x, breaks[0], breaks[-1])
        values = inside(x)
        if not extrapolates:
            if bounds_error is None or bounds_error:
                _require_inside("interp1d", (x < low) | (x > high))
            fills = fill_value if type(fill_value) is tuple else (fill_value,) * 2
            for outside, fill in zip((x < low, x > high), fills, strict=True):
                values = np.where(trailing(outside, y.ndim - 1), fill, values)
        return placed(values, x.ndim, axis)

    return interpolated


def _linear(breaks: Any, y: Any, x: Any) -> Any:
    breaks, y, x = on_one_device("interp1d", breaks, y, x)
    left = piece_of(breaks, x, "left")
    share = trailing((x - breaks[left]) / (breaks[left + 1] - breaks[left]), y.ndim - 1)
    return y[left] + share * (y[left + 1] - y[left])


def regular_grid(
    points: Any, values: Any, method: str = "linear", bounds_error: bool = True, fill_value: Any = np.nan
) -> Any:
    if method != "linear":
        return NotImplemented
    values, *grid = (x.copy() for x in on_one_device("RegularGridInterpolator", values, *points))
    if [axis.shape for axis in grid] != [(n,) for n in values.shape[: len(grid)]] or min(map(len, grid)) < 2:
        return NotImplemented
    for place, axis in enumerate(grid):
        if is_unbatched(axis) and not (axis[1:] > axis[:-1]).all():
            if not (axis[1:] < axis[:-1]).all():
                return NotImplemented
            grid[place], values = axis[::-1], np.flip(values, place)

    def interpolated(xi: Any) -> Any:
        name, rank = "RegularGridInterpolator", len(grid)
        if type(xi) is tuple and len(xi) > 1:
            coordinates = list(np.broadcast_arrays(*on_one_device(name, *xi)))
        else:
            (xi,) = on_one_device(name, xi[0] if type(xi) is tuple else xi)
            coordinates = list(np.moveaxis(xi.reshape(-1, rank) if xi.ndim < 2 else xi, -1, 0))
        if len(coordinates) != rank:
            raise ValueError(
                f"{name}: the grid has {rank} axes, but the points have {len(coordinates)} coordinates"
            )
        table, *arrays = on_one_device(name, values, *grid, *coordinates)
        pairs = list(zip(arrays[:rank], arrays[rank:]))
        outside = functools.reduce(np.logical_or, [(x < axis[0]) | (x > axis[-1]) for axis, x in pairs])
        if bounds_error:
            _require_inside(name, outside)
        out = _multilinear(table, pairs)
        return out if fill_value is None else np.where(trailing(outside, table.ndim - rank), fill_value, out)

    return interpolated


def _multilinear(table: Any, pairs: list[tuple[Any, Any]]) -> Any:
    """`pairs` are the axes of the grid, each with the points' coordinates along it."""
    neighbours = []
    for axis, x in pairs:
        left = piece_of(axis, x)
        share = trailing((x - axis[left]) / (axis[left + 1] - axis[left]), table.ndim - len(pairs))
        neighbours.append(((left, 1 - share), (left + 1, share)))
    corners = [tuple(zip(*corner)) for corner in itertools.product(*neighbours)]
    return sum(table[places] * math.prod(weights) for places, weights in corners)


def interpn(points: Any, values: Any, xi: Any, *args: Any, **options: Any) -> Any:
    interpolated = regular_grid(points, values, *args, **options)
    return interpolated if interpolated is NotImplemented else interpolated(xi)
