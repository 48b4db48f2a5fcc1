"""Checks and normal forms for the arguments that many functions share."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.exceptions import AxisError

from dualarray.array.dualarray import DualArray, wrap_array
from dualarray.array.foreign import supported_dtype
from dualarray.array.operands import to_value
from dualarray.ir.dtypes import DType, Shape

#: A DualArray, or anything that `asarray` takes.
ArrayLike: TypeAlias = Any
#: A dtype, or anything that ``numpy.dtype`` takes.
DTypeLike: TypeAlias = Any
Axes: TypeAlias = int | Sequence[int] | None


def as_array(name: str, x: ArrayLike) -> DualArray:
    """`x` itself if it is a DualArray, so that views of it share its storage."""
    return x if isinstance(x, DualArray) else wrap_array(to_value(name, x))


def as_dtype(name: str, dtype: DTypeLike) -> DType | None:
    return None if dtype is None else supported_dtype(name, dtype)


def as_integers(name: str, what: str, numbers: Any) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    try:
        if isinstance(numbers, (tuple, list, range)) or getattr(numbers, "ndim", 0) > 0:
            return tuple(map(operator.index, numbers))
        return (operator.index(numbers),)
    except TypeError:
        raise TypeError(
            f"{name}: {what} must be an integer or a tuple of integers, received {numbers!r}"
        ) from None


def as_shape(name: str, shape: Any) -> Shape:
    extents = as_integers(name, "shape", shape)
    if min(extents, default=0) < 0:
        raise ValueError(f"{name}: lengths cannot be negative, received shape {extents}")
    return extents


def as_count(name: str, what: str, number: Any) -> int:
    if operator.index(number) < 0:
        raise ValueError(f"{name}: {what} cannot be negative, received {number}")
    return operator.index(number)


def as_axis(name: str, axis: Any, rank: int) -> int:
    try:
        axis = operator.index(axis)
    except TypeError:
        raise TypeError(f"{name}: axis must be an integer, received {axis!r}") from None
    if not -rank <= axis < rank:
        raise AxisError(axis, rank, name)
    return axis % rank


def as_axes(name: str, axes: Axes, rank: int) -> tuple[int, ...]:
    """Distinct axes in the order given. None stands for all."""
    if axes is None:
        return tuple(range(rank))
    found = tuple([as_axis(name, axis, rank) for axis in as_integers(name, "axis", axes)])
    if len(set(found)) < len(found):
        raise ValueError(f"{name}: an axis is repeated in {axes}")
    return found
