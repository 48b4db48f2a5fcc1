"""Distinct elements, and arrays as sets. A value has the derivative of its first occurrence."""

import math
from typing import Any

from dualarray.api import creation, manipulation, searching, sets, sorting, statistical
from dualarray.api.arguments import as_axis
from dualarray.array.dualarray import DualArray
from dualarray.interop.numpy.functions.ordering import lexsort
from dualarray.interop.numpy.functions.signatures import implements
from dualarray.interop.numpy.functions.support import flat, pick

implements("unique_all")(lambda x: sets.unique_all(x))
implements("unique_counts")(lambda x: sets.unique_counts(x))
implements("unique_inverse")(lambda x: sets.unique_inverse(x))
implements("unique_values")(lambda x: sets.unique_values(x))


def _ranks(rows: DualArray) -> DualArray:
    """For each row, how many distinct rows sort before it."""
    ranks = creation.zeros(len(rows), dtype=int)
    if rows.size:
        order = lexsort(rows.T[::-1])
        ordered = pick(rows, order)
        ranks[order] = statistical.cumulative_sum(
            (ordered[1:] != ordered[:-1]).any(axis=1), include_initial=True
        )
    return ranks


@implements("unique")
def _unique(
    ar: DualArray,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    axis = None if axis is None else as_axis("unique", axis, ar.ndim)
    if axis is None or ar.ndim == 1:
        runs = sets.Runs("unique", ar, equal_nan)
        values = runs.values()
    else:
        slices = manipulation.moveaxis(ar, axis, 0)
        runs = sets.Runs(
            "unique", _ranks(manipulation.reshape(slices, (len(slices), math.prod(slices.shape[1:]))))
        )
        values = pick(ar, runs.indices(), axis)
    wanted = zip(
        (return_index, return_inverse, return_counts), (runs.indices, runs.inverse_indices, runs.counts)
    )
    extras = [extra() for flag, extra in wanted if flag]
    return (values, *extras) if extras else values


@implements("isin")
def _isin(
    element: DualArray,
    test_elements: DualArray,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> DualArray:
    return sets.isin(element, test_elements, invert=invert)


@implements("in1d")
def _in1d(
    ar1: DualArray, ar2: DualArray, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> DualArray:
    return sets.isin(flat(ar1), ar2, invert=invert)


def _members(ar: DualArray, assume_unique: bool) -> DualArray:
    return flat(ar) if assume_unique else _unique(ar)


@implements("union1d")
def _union1d(ar1: DualArray, ar2: DualArray) -> DualArray:
    return _unique(manipulation.concat([ar1, ar2], axis=None))


@implements("setdiff1d")
def _setdiff1d(ar1: DualArray, ar2: DualArray, assume_unique: bool = False) -> DualArray:
    members = _members(ar1, assume_unique)
    return members[sets.isin(members, ar2, invert=True)]


@implements("setxor1d")
def _setxor1d(ar1: DualArray, ar2: DualArray, assume_unique: bool = False) -> DualArray:
    values, counts = sets.unique_counts(manipulation.concat([_members(x, assume_unique) for x in (ar1, ar2)]))
    return values[counts == 1]


@implements("intersect1d")
def _intersect1d(
    ar1: DualArray, ar2: DualArray, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    (first, places1), (second, places2) = (_unique(x, return_index=True) for x in (ar1, ar2))
    both = manipulation.concat([first, second])
    order = sorting.argsort(both)
    ordered = pick(both, order)
    (pairs,) = searching.nonzero(ordered[1:] == ordered[:-1])
    if not return_indices:
        return pick(ordered, pairs)
    sources = pick(manipulation.concat([places1, places2]), order)
    return pick(ordered, pairs), pick(sources, pairs), pick(sources, pairs + 1)
