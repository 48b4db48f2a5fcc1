"""``scipy.ndimage``: the linear filters, and sampling by linear interpolation. Integer images go to SciPy."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.ndimage

from dualarray.api.arguments import as_array, as_axes, as_axis
from dualarray.api.manipulation import moveaxis
from dualarray.array.dualarray import wrap
from dualarray.array.operands import to_value
from dualarray.interop import sliding
from dualarray.interop.marshalling import inexact
from dualarray.interop.registry import implements
from dualarray.interop.scipy import systems
from dualarray.interop.scipy.extension import MODES, extended
from dualarray.interop.scipy.replacements import by_name


def _floating_image(name: str, function: Any, given: dict[str, Any]) -> bool:
    given["x"] = as_array(name, given.pop("input"))
    return bool(given["x"].dtype.kind == "f")


_filter = by_name(scipy.ndimage, _floating_image)


def _each(value: Any, count: int) -> list[Any]:
    """One setting for each axis."""
    values = (
        [value] * count if isinstance(value, str) or value is None or not _is_sequence(value) else list(value)
    )
    if len(values) != count:
        raise ValueError(f"a filter of {count} axes needs one setting or {count}, received {len(values)}")
    return values


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or np.ndim(value) > 0


def _weights(x: Any, weights: Any) -> Any:
    return wrap(to_value("ndimage", weights, x.device, x.dtype))


@_filter
def _correlate(x: Any, weights: Any, mode: str = "reflect", cval: Any = 0.0, origin: Any = 0) -> Any:
    weights = _weights(x, weights)
    if weights.ndim != x.ndim or not weights.size:
        raise ValueError(
            f"correlate: an image of shape {x.shape} needs weights of its rank, received {weights.shape}"
        )
    for axis, (n, shift) in enumerate(zip(weights.shape, _each(origin, x.ndim))):
        if not 0 <= n // 2 + shift < n:
            raise ValueError(f"correlate: the origin must lie within the {n} weights, received {shift}")
        x = extended(x, axis, n // 2 + shift, n - 1 - n // 2 - shift, mode, cval)
    return wrap(sliding.slide(x._read(), _weights(x, weights)._read(), x.ndim))


@_filter
def _convolve(x: Any, weights: Any, mode: str = "reflect", cval: Any = 0.0, origin: Any = 0) -> Any:
    weights = _weights(x, weights)
    shifts = [-shift - (n + 1) % 2 for n, shift in zip(weights.shape, _each(origin, x.ndim))]
    return _correlate(x, np.flip(weights), mode, cval, shifts)


def _along(nd: Callable[..., Any], x: Any, weights: Any, axis: int, mode: str, cval: Any, origin: int) -> Any:
    places = np.arange(x.ndim) == as_axis("ndimage", axis, x.ndim)
    weights = _weights(x, weights).reshape([-1 if here else 1 for here in places])
    return nd(x, weights, mode, cval, (places * origin).tolist())


@_filter
def _correlate1d(
    x: Any, weights: Any, axis: int = -1, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> Any:
    return _along(_correlate, x, weights, axis, mode, cval, origin)


@_filter
def _convolve1d(
    x: Any, weights: Any, axis: int = -1, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> Any:
    return _along(_convolve, x, weights, axis, mode, cval, origin)


@_filter
def _gaussian_filter1d(
    x: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    radius: Any = None,
) -> Any:
    """The derivative in `sigma` is that at a fixed radius."""
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    z = np.arange(-radius, radius + 1) / sigma
    bell = np.exp(z * z / -2)
    before, hermite = 0.0, 1.0
    for n in range(order):
        before, hermite = hermite, z * hermite - n * before
    return _correlate1d(x, bell * hermite / (bell.sum() * sigma**order), axis, mode, cval)


@_filter
def _gaussian_filter(
    x: Any,
    sigma: Any,
    order: Any = 0,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    axes, x = as_axes("gaussian_filter", axes, x.ndim), x.copy()
    for axis, width, n, edge, reach in zip(
        axes, *[_each(each, len(axes)) for each in (sigma, order, mode, radius)]
    ):
        if width > 1e-15:
            x = _gaussian_filter1d(x, width, axis, n, edge, cval, truncate, radius=reach)
    return x


@_filter
def _uniform_filter1d(
    x: Any, size: int, axis: int = -1, mode: str = "reflect", cval: Any = 0.0, origin: int = 0
) -> Any:
    return _correlate1d(x, np.full(size, 1 / size), axis, mode, cval, origin)


@_filter
def _uniform_filter(
    x: Any, size: Any = 3, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0, axes: Any = None
) -> Any:
    axes = as_axes("uniform_filter", axes, x.ndim)
    for axis, n, edge, shift in zip(axes, *[_each(each, len(axes)) for each in (size, mode, origin)]):
        x = _uniform_filter1d(x, max(int(n), 1), axis, edge, cval, shift)
    return x


@_filter
def _laplace(x: Any, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return sum(_correlate1d(x, [1, -2, 1], axis, edge, cval) for axis, edge in enumerate(_each(mode, x.ndim)))


def _edges(x: Any, smoothing: list[int], axis: int, mode: Any, cval: Any) -> Any:
    axis, modes = as_axis("ndimage", axis, x.ndim), _each(mode, x.ndim)
    for each in sorted(range(x.ndim), key=lambda each: each != axis):
        x = _correlate1d(x, [-1, 0, 1] if each == axis else smoothing, each, modes[each], cval)
    return x


@_filter
def _sobel(x: Any, axis: int = -1, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _edges(x, [1, 2, 1], axis, mode, cval)


@_filter
def _prewitt(x: Any, axis: int = -1, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _edges(x, [1, 1, 1], axis, mode, cval)


def _folded(places: Any, n: int, mode: str) -> Any:
    """The sample that stands at each whole place."""
    if mode == "grid-wrap":
        return places % n
    if MODES[mode] in ("symmetric", "reflect") and n > 1:
        period = 2 * n - 2 * (mode == "mirror")
        return np.minimum(places % period, period - (mode != "mirror") - places % period)
    return np.clip(places, 0, n - 1)


@_filter
def _map_coordinates(
    x: Any, coordinates: Any, order: int = 3, mode: str = "constant", cval: Any = 0.0, prefilter: bool = True
) -> Any:
    (points,) = inexact("map_coordinates", coordinates)
    if order not in (1, 3) or mode not in MODES or mode == "wrap" or points.ndim < 2 or len(points) != x.ndim:
        return NotImplemented
    if order == 3 and (mode not in ("constant", "mirror") or min(x.shape) < 2):
        return NotImplemented
    source = _spline_coefficients(x) if order == 3 and prefilter else x
    taps = []
    for place, n in zip(points, x.shape):
        base = np.floor(place)
        if mode == "constant":  # the last sample has a slope only towards the inside
            base = np.minimum(base, n - 2)
        t, whole = place - base, np.where(np.isfinite(base), base, 0).astype(np.int64)
        weights = [1 - t, t] if order == 1 else [_outer(1 - t), _inner(t), _inner(1 - t), _outer(t)]
        taps.append([(whole + k - order // 2, weight) for k, weight in enumerate(weights)])
    out: Any = 0
    for corner in itertools.product(*taps):
        places = [(place, n) for (place, _), n in zip(corner, x.shape)]
        samples = source[
            tuple(_folded(place, n, "mirror" if mode == "constant" else mode) for place, n in places)
        ]
        if mode == "grid-constant":
            samples = np.where(sum((place < 0) | (place >= n) for place, n in places), cval, samples)
        out = out + math.prod(weight for _, weight in corner) * samples
    if mode == "constant":
        out = np.where(sum((place < 0) | (place > n - 1) for place, n in zip(points, x.shape)), cval, out)
    return as_array("map_coordinates", out).astype(x.dtype)


@_filter
def _shift(x: Any, shift: Any, order: int = 3, mode: str = "constant", cval: Any = 0.0) -> Any:
    places = [each - offset for each, offset in zip(np.indices(x.shape), _each(shift, x.ndim))]
    return _map_coordinates(x, places, order, mode, cval)


@implements(scipy.ndimage, "center_of_mass")
def _center_of_mass(input: Any) -> Any:
    (x,) = inexact("center_of_mass", input)
    return tuple((x * places).sum() / x.sum() for places in np.indices(x.shape, sparse=True))


def _outer(t: Any) -> Any:
    return t * t * t / 6


def _inner(t: Any) -> Any:
    return (t * t * (3 * t - 6) + 4) / 6


def _spline_coefficients(x: Any) -> Any:
    """Those of the cubic B-splines that pass through the mirrored samples."""
    for axis, n in enumerate(x.shape):
        bands = np.repeat([[1 / 6], [4 / 6], [1 / 6]], n, axis=1)
        bands[0, 1] = bands[2, -2] = 2 / 6
        lines = np.moveaxis(x, axis, 0)
        solved = systems.solve(systems.Banded(1, 1), _weights(x, bands)._read(), lines.reshape(n, -1)._read())
        x = moveaxis(wrap(solved).reshape(lines.shape), 0, axis)
    return x
