"""Functions that apply the user's functions to parts of an array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import creation, manipulation
from dualarray.api.arguments import as_axis, as_integers
from dualarray.api.searching import where
from dualarray.array.dualarray import DualArray
from dualarray.core.values import is_active
from dualarray.interop.numpy.functions.signatures import implements, operand
from dualarray.interop.numpy.functions.support import as_mask, filled, flat


@implements("apply_along_axis", calls_back=True)
def _apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: DualArray, *args: Any, **kwargs: Any
) -> DualArray:
    axis = as_axis("apply_along_axis", axis, arr.ndim)
    lines = manipulation.moveaxis(arr, axis, -1)
    outer = lines.shape[:-1]
    if 0 in outer:
        raise ValueError(f"apply_along_axis: an array of shape {arr.shape} has no lines along axis {axis}")
    results = [
        creation.asarray(func1d(lines[place], *args, **kwargs), copy=True) for place in np.ndindex(outer)
    ]
    first = results[0]
    stacked = manipulation.stack([manipulation.broadcast_to(x, first.shape) for x in results])
    table = filled(outer + first.shape, manipulation.reshape(stacked, outer + first.shape), first.dtype)
    return manipulation.moveaxis(table, tuple(range(-first.ndim, 0)), tuple(range(axis, axis + first.ndim)))


@implements("apply_over_axes", calls_back=True)
def _apply_over_axes(func: Callable[..., Any], a: DualArray, axes: Any) -> DualArray:
    rank = a.ndim
    for given in as_integers("apply_over_axes", "axes", axes):
        axis = as_axis("apply_over_axes", given, rank)
        a = operand("apply_over_axes", func(a, axis))
        if a.ndim not in (rank, rank - 1):
            raise ValueError(
                f"apply_over_axes: the function must keep {rank} axes or drop one, but gave {a.shape}"
            )
        a = a if a.ndim == rank else manipulation.expand_dims(a, axis)
    return a


@implements("piecewise", calls_back=True)
def _piecewise(x: DualArray, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> DualArray:
    """As in NumPy, a function is given just the elements of its piece, unless these differ within a batch."""
    single = not isinstance(condlist, (list, tuple)) and not np.ndim(condlist)
    if single or (x.ndim and not isinstance(condlist[0], (list, tuple)) and not np.ndim(condlist[0])):
        condlist = [condlist]
    masks = [as_mask("piecewise", condition) for condition in condlist]
    if len(funclist) == len(masks) + 1:
        masks.append(~manipulation.stack(masks).any(axis=0))
    elif len(funclist) != len(masks):
        raise ValueError(
            f"piecewise: {len(masks)} conditions need as many functions or one more, received {len(funclist)}"
        )
    result = creation.zeros_like(x)
    for mask, piece in zip(masks, funclist):
        if is_active(mask._read()):
            with np.errstate(all="ignore"):
                values = operand("piecewise", piece(flat(x), *args, **kw) if callable(piece) else piece)
            result[...] = where(mask, values.reshape(x.shape) if values.ndim else values, result)
        elif not callable(piece):
            result[mask] = piece
        elif (part := x[mask]).size:
            result[mask] = piece(part, *args, **kw)
    return result
