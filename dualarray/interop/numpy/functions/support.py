"""Small steps that many of the functions share."""

from typing import Any

import numpy as np

from dualarray.api import manipulation, utility
from dualarray.api.arguments import as_axis
from dualarray.array.conversions import peek, require_unbatched
from dualarray.array.dualarray import DualArray, wrap, wrap_array
from dualarray.array.operands import holds_arrays, promoted, to_value
from dualarray.core.settings import default_device
from dualarray.core.values import host_array, open_levels, primal_data
from dualarray.ir.dtypes import BOOL, INT64, DType, Shape
from dualarray.ops import lines, shaping
from dualarray.ops.broadcast import astype, strong_multiply
from dualarray.ops.indexed import gather, iota
from dualarray.ops.linear import full


def along(a: DualArray, axis: int, start: int | None, stop: int | None, step: int | None = None) -> DualArray:
    """The view ``start:stop:step`` along an axis, which is not negative."""
    return a[(slice(None),) * axis + (slice(start, stop, step),)]


def flat(a: DualArray) -> DualArray:
    return a if a.ndim == 1 else manipulation.reshape(a, (a.size,))


def flat_unless(name: str, a: DualArray, axis: int | None) -> tuple[DualArray, int]:
    """NumPy flattens an array where no axis is given, and treats a scalar as a vector."""
    a = flat(a) if axis is None or not a.ndim else a
    return a, as_axis(name, axis or 0, a.ndim)


def moved(a: DualArray, source: int, destination: int) -> DualArray:
    """`moveaxis` of one axis, which costs nothing if that stays where it is."""
    return a if a.ndim and source == destination == -1 else manipulation.moveaxis(a, source, destination)


def filled(shape: Shape, fill: Any, dtype: DType) -> DualArray:
    """An array of `fill`, cast as in an assignment, which refuses to round a derivative away."""
    if type(fill) in (bool, int, float):
        return wrap_array(full(fill, shape, dtype, default_device()))
    result = wrap_array(full(0, shape, dtype, default_device()))
    result[...] = fill
    return result


def with_rank(a: DualArray, rank: int) -> DualArray:
    return a if a.ndim >= rank else manipulation.reshape(a, (1,) * (rank - a.ndim) + a.shape)


def on_axis(vector: DualArray, axis: int, rank: int) -> DualArray:
    """The vector, shaped to broadcast along one axis of an array of `rank`."""
    return manipulation.reshape(vector, (vector.size,) + (1,) * (rank - 1 - axis))


def cast(a: DualArray, dtype: Any) -> DualArray:
    """`a` in `dtype`, if one is given."""
    return a if dtype is None or a.dtype == dtype else a.astype(dtype)


def inexact(a: DualArray) -> DualArray:
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def double(a: DualArray) -> DualArray:
    return cast(a, np.promote_types(a.dtype, np.float64))


def fresh(a: DualArray) -> DualArray:
    """`a` as a result that is no view, and a scalar if it has no axes."""
    return wrap(a._read())


def as_mask(name: str, x: Any) -> DualArray:
    return wrap(to_value(name, x, None, BOOL))


def pick(a: DualArray, indices: Any, axis: int = 0) -> DualArray:
    """`take` for indices that are known to be in range and not negative, so that nothing looks at them."""
    index = astype(to_value("indexing", indices, a.device), INT64)
    if not axis:
        return wrap(gather(a._read(), (index,)))
    taken, count = gather(shaping.move_axis(a._read(), axis, 0), (index,)), len(index.shape)
    order = [*range(count, count + axis), *range(count), *range(count + axis, len(taken.shape))]
    return wrap(shaping.permute(taken, order))


def pick_along(a: DualArray, indices: DualArray) -> DualArray:
    """Like `pick`, from each line along the last axis."""
    spread = manipulation.broadcast_to(indices, a.shape[:-1] + indices.shape[-1:])
    return wrap(lines.picked(a._read(), spread._read(), -1))


def positions(count: int) -> DualArray:
    return wrap(iota(count, default_device()))


def strong_product(a: Any, b: Any) -> DualArray:
    """``a * b``, and zero where either is, even if the other is infinite or NaN.

    Unlike a `where`, it has the derivative in a factor that is zero.
    """
    return wrap(strong_multiply(*promoted("multiply", a, b)))


def somewhere(name: str, condition: DualArray) -> bool:
    """Whether the condition holds for some element; under vmap, in some slice. This evaluates it."""
    value = (utility.any(condition) if condition.ndim else condition)._read()
    if any(level.symbolic for level in open_levels(value)):
        require_unbatched(name, value)
    return bool(host_array(primal_data(value), name).any())


def on_host(name: str, x: Any) -> Any:
    """An argument that decides the result's shape, such as a count, as NumPy can take it."""
    if isinstance(x, DualArray):
        return np.array(peek(x._read(), name))[()]
    return [on_host(name, item) for item in x] if holds_arrays(x) else x


def require_cast(name: str, source: Any, target: Any, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(
            f"{name}: casting={casting!r} forbids {source} to {np.dtype(target)}; convert with astype first"
        )
