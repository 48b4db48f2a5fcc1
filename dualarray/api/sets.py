"""Set functions. Unique values come sorted, and each has the derivative of its first occurrence."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dualarray.api.arguments import ArrayLike
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.indexing import nonzero
from dualarray.array.operands import call, device_among, to_value
from dualarray.autodiff.batching import detached
from dualarray.core.values import Value
from dualarray.ir.dtypes import BOOL, INT64
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.indexed import gather
from dualarray.ops.joining import concatenate, padded
from dualarray.ops.linear import full
from dualarray.ops.lines import flattened, placed, without_first, without_last
from dualarray.ops.ordering import argsort, searchsorted, sort
from dualarray.ops.scans import cumulative_sum
from dualarray.ops.shaping import reshape


class UniqueAll(NamedTuple):
    values: DualArray
    indices: DualArray
    inverse_indices: DualArray
    counts: DualArray


class UniqueCounts(NamedTuple):
    values: DualArray
    counts: DualArray


class UniqueInverse(NamedTuple):
    values: DualArray
    inverse_indices: DualArray


class Runs:
    """The runs of equal elements in an array once it is flattened and sorted."""

    def __init__(self, name: str, x: ArrayLike, equal_nan: bool = False) -> None:
        self._value = to_value(name, x)
        self._sorted = sort(flattened(self._value), 0)
        later, earlier = without_first(self._sorted, 0), without_last(self._sorted, 0)
        changes = ew.not_equal(later, earlier)
        if equal_nan:  # they come last, so only more of them follow the first
            changes = ew.logical_and(changes, ew.logical_not(ew.isnan(earlier)))
        self._is_start = padded(changes, 0, 1, 0, number=True) if self._value.size else changes
        (self._starts,) = nonzero(name, self._is_start)

    @cached_property
    def _order(self) -> Value:
        return argsort(flattened(self._value), 0)

    def values(self) -> DualArray:
        return wrap(gather(self._sorted, (self._starts,)))

    def indices(self) -> DualArray:
        return wrap(gather(self._order, (self._starts,)))

    def inverse_indices(self) -> DualArray:
        numbers = ew.subtract(cumulative_sum(astype(self._is_start, INT64), 0), 1)
        return wrap(reshape(placed(numbers, self._order, 0), self._value.shape))

    def counts(self) -> DualArray:
        edges = concatenate([self._starts, full(self._value.size, (1,), INT64, self._value.device)], 0)
        return wrap(ew.subtract(without_first(edges, 0), self._starts))


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct elements, where each first occurs, the indices that rebuild `x`, and the counts."""
    runs = Runs("unique_all", x)
    return UniqueAll(runs.values(), runs.indices(), runs.inverse_indices(), runs.counts())


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    runs = Runs("unique_counts", x)
    return UniqueCounts(runs.values(), runs.counts())


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct elements, and the indices into them that rebuild `x`."""
    runs = Runs("unique_inverse", x)
    return UniqueInverse(runs.values(), runs.inverse_indices())


def unique_values(x: ArrayLike, /) -> DualArray:
    """The distinct elements. Every NaN is distinct, and the two zeros are not."""
    return Runs("unique_values", x).values()


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> DualArray:
    """Whether each element of `x1` equals some element of `x2`; with `invert`, whether it equals none."""
    device = device_among((x1, x2))
    elements, members = (detached(to_value("isin", x, device)) for x in (x1, x2))
    if not members.size:
        return wrap(full(bool(invert), elements.shape, BOOL, elements.device))
    # An element that is a member survives a cast to the members' dtype, so the search can use that one.
    # The comparison then sees the originals, which keeps int64 and uint64 exact.
    table = sort(flattened(members), 0, stable=False)
    exact = {elements.dtype.kind, table.dtype.kind} <= set("biu")
    dtype = table.dtype if exact else np.promote_types(elements.dtype, table.dtype)
    places = searchsorted(without_last(astype(table, dtype), 0), astype(elements, dtype), False)
    return wrap(call(ew.not_equal if invert else ew.equal, wrap(elements), wrap(gather(table, (places,)))))
