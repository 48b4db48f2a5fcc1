"""Counts and sums by bin. Derivatives come from the weights, and from edges that follow the data."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.api import creation, data_types, elementwise, manipulation, searching, utility
from dualarray.api.searching import where
from dualarray.array.dualarray import DualArray, wrap
from dualarray.core.settings import MIN_FUSED_ELEMENTS
from dualarray.interop.marshalling import constant_of
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import (
    cast,
    flat,
    on_axis,
    on_host,
    pick,
    require_cast,
    somewhere,
    with_rank,
)
from dualarray.ops.indexed import scatter_add


def _totals(bins: DualArray, weights: DualArray | None, count: int) -> DualArray:
    terms = creation.ones(bins.shape, dtype=np.int64) if weights is None else weights
    return wrap(scatter_add(creation.zeros(count, dtype=terms.dtype)._read(), terms._read(), (bins._read(),)))


@implements("bincount")
def _bincount(x: DualArray, /, weights: DualArray | None = None, minlength: int = 0) -> DualArray:
    if x.ndim != 1 or (weights is not None and weights.shape != x.shape):
        raise ValueError(f"bincount: needs a vector, and any weights of its length, received shape {x.shape}")
    if x.size and x.dtype.kind not in "biu":
        raise TypeError(
            f"bincount: needs integers, received {x.dtype}; convert with astype, or use histogram"
        )
    bins, count = cast(x, np.int64), operator.index(minlength)
    if count < 0 or somewhere("bincount", bins < 0):
        raise ValueError("bincount: neither the elements nor minlength may be negative")
    if somewhere("bincount", bins >= count):
        count = int(bins.max()) + 1
    if weights is not None:
        require_cast("bincount", weights.dtype, np.float64, "safe")
    return _totals(bins, None if weights is None else cast(weights, np.float64), count)


def _edges(name: str, a: DualArray, bins: Any, limits: Any, least: Any) -> DualArray:
    """Unless they are given, their dtype is that of the limits, promoted with `least`."""
    if isinstance(bins, str):
        bins = len(np.histogram_bin_edges(on_host(name, a), bins, on_host(name, limits))) - 1
    if not _is_count(bins):
        edges = operand(name, bins)
        if edges.ndim != 1 or somewhere(name, edges[1:] < edges[:-1]):
            raise ValueError(f"{name}: edges must be a vector that increases monotonically, received {edges}")
        return edges
    if operator.index(bins) < 1:
        raise ValueError(f"{name}: the number of bins must be positive, received {bins}")
    low, high = limits if limits is not None else (a.min(), a.max()) if a.size else (0, 1)
    dtype = data_types.result_type(least, low, high, 1.0)
    low, high = operand(name, low), operand(name, high)
    if somewhere(name, ~(elementwise.isfinite(low) & elementwise.isfinite(high)) | (low > high)):
        raise ValueError(f"{name}: the range must be finite and increase, received [{low}, {high}]")
    margin = cast(low == high, dtype) / 2
    return creation.linspace(low - margin, high + margin, bins + 1, dtype=dtype)


def _is_count(bins: Any) -> bool:
    """Whether the bins are given by their number, or by a rule for it, and so are of one width."""
    return not isinstance(bins, (list, tuple)) and not np.ndim(bins)


def _search_evenly_spaced(edges: DualArray, x: DualArray) -> DualArray:
    """``searchsorted(edges, x, "right")`` by arithmetic, which fuses. Rounding can be off by one, which it mends."""
    edges, x, count = constant_of(edges), constant_of(x), len(edges) - 1
    low, high = cast(edges[0], np.float64), cast(edges[-1], np.float64)
    inside = where(x < low, low, where(x <= high, x, high))  # NaN is beyond all
    guess = cast(elementwise.clip((inside - low) * (count / (high - low)), 0, count - 1), np.int64)
    return guess + 2 - (x < pick(edges, guess)) - (x < pick(edges, guess + 1))


def _are_distinct(edges: DualArray) -> bool:
    """Whether evenly spaced edges are so far apart that rounding moves none by half a bin."""
    low, high = cast(edges[0], np.float64), cast(edges[-1], np.float64)
    blur = 4 * (abs(low) + abs(high)) * np.finfo(edges.dtype).eps + np.finfo(edges.dtype).tiny
    return not somewhere(
        "histogram", ~((high - low) / (len(edges) - 1) > blur) | ~elementwise.isfinite(high - low)
    )


def _counts(
    samples: Sequence[DualArray], edges: Sequence[DualArray], even: Sequence[bool], weights: DualArray | None
) -> DualArray:
    """The totals of the bins. Each axis has a spare one at either end, for the samples that are outside."""
    shape, bins = tuple(len(each) + 1 for each in edges), creation.asarray(0)
    for x, own, is_even in zip(samples, edges, even):
        if (
            is_even
            and x.size >= MIN_FUSED_ELEMENTS
            and x.dtype.kind == own.dtype.kind == "f"
            and _are_distinct(own)
        ):
            found = _search_evenly_spaced(own, x)
        else:
            found = searching.searchsorted(own, x, side="right")
        place = where(x == own[-1], len(own) - 1, found)
        bins = bins * (len(own) + 1) + place
    return manipulation.reshape(_totals(bins, weights, math.prod(shape)), shape)[
        (slice(1, -1),) * len(shape)
    ].copy()


def _density(counts: DualArray, edges: Sequence[DualArray]) -> DualArray:
    density = counts
    for axis, own in enumerate(edges):
        density = density / on_axis(cast(utility.diff(own), np.float64), axis, len(edges))
    return density / counts.sum()


@implements("histogram_bin_edges")
def _histogram_bin_edges(
    a: DualArray, bins: Any = 10, range: Any = None, weights: DualArray | None = None
) -> DualArray:
    if weights is not None and weights.shape != a.shape:
        raise ValueError(
            f"histogram: weights of shape {weights.shape} do not match samples of shape {a.shape}"
        )
    if weights is not None and isinstance(bins, str):
        raise TypeError(f"histogram: bins={bins!r} cannot take weights into account; give a number of bins")
    a = cast(a, np.uint8) if a.dtype.kind == "b" else a
    edges = _edges("histogram", a, bins, range, a.dtype)
    if not np.ndim(bins) and somewhere("histogram", edges[1:] <= edges[:-1]):
        raise ValueError(
            f"histogram: the range is too narrow for {len(edges) - 1} bins of some width; ask for fewer"
        )
    return edges


@implements("histogram")
def _histogram(
    a: DualArray,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: DualArray | None = None,
) -> tuple[DualArray, DualArray]:
    edges = _histogram_bin_edges(a, bins, range, weights)
    counts = _counts([flat(a)], [edges], [_is_count(bins)], None if weights is None else flat(weights))
    return _density(counts, [edges]) if density else counts, edges


@implements("histogramdd")
def _histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: DualArray | None = None,
) -> tuple[DualArray, list[DualArray]]:
    table = operand("histogramdd", sample)
    samples = list(table.T if table.ndim == 2 and hasattr(sample, "shape") else with_rank(table, 2))
    bins = [bins] * len(samples) if _is_count(bins) else list(bins)
    ranges = [None] * len(samples) if range is None else list(range)
    if not len(samples) == len(bins) == len(ranges) or (
        weights is not None and weights.shape != samples[0].shape
    ):
        raise ValueError(
            f"histogramdd: samples of shape {table.shape} need bins and a range for each of {len(samples)} "
            f"coordinates, and a weight for each point; received {len(bins)} and {len(ranges)}"
        )
    edges = [_edges("histogramdd", *arguments, 1.0) for arguments in zip(samples, bins, ranges)]
    weights = None if weights is None else cast(weights, np.float64)
    counts = cast(_counts(samples, edges, list(map(_is_count, bins)), weights), np.float64)
    return _density(counts, edges) if density else counts, edges


@implements("histogram2d")
def _histogram2d(
    x: DualArray,
    y: DualArray,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: DualArray | None = None,
) -> tuple[DualArray, ...]:
    if not _is_count(bins) and len(bins) != 2:
        bins = [bins, bins]
    counts, edges = _histogramdd([x, y], bins, range, density, weights)
    return counts, *edges
