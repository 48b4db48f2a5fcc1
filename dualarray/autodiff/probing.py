"""The sparse Jacobian of one operation, found by pushing tangents through it.

Most such operations treat some axes as a batch: the lines of a transform, or a stack of systems to solve.
All the places along those axes can share a tangent, so the cost follows the size of one block.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from dualarray.autodiff.terms import Array
from dualarray.ir.dtypes import Shape

#: The most elements in a stack of tangents, unless one alone has more.
_BUDGET = 1 << 21


def _is_independent(jvp: Callable[[Array], Array], source: Shape, axis: int) -> bool:
    """Whether no place along the axis affects another. Two places differ in some bit of their index."""
    extent, generic = source[axis], np.random.default_rng(0).uniform(1, 2, source)
    for bit in range((extent - 1).bit_length()):
        chosen = (np.arange(extent) >> bit & 1).astype(bool)
        masks = np.stack([chosen, ~chosen]).reshape(2, *(1,) * axis, extent, *(1,) * (len(source) - axis - 1))
        if np.where(masks, 0, jvp(masks * generic)).any():
            return False
    return True


def entries(
    jvp: Callable[[Array], Array], source: Shape, result: Shape
) -> Iterator[tuple[Array, Array, Array]]:
    """Flat rows, flat columns and values of the nonzero entries of a linear map that takes stacks."""
    shared = [
        axis
        for axis in range(len(source) if len(source) == len(result) else 0)
        if source[axis] == result[axis] and _is_independent(jvp, source, axis)
    ]
    block = tuple(1 if axis in shared else extent for axis, extent in enumerate(source))
    numbers = np.arange(math.prod(block)).reshape(block)
    width = max(1, _BUDGET // max(math.prod(source), math.prod(result)))
    for start in range(0, numbers.size, width):
        chunk = np.arange(start, min(start + width, numbers.size))
        units = np.broadcast_to(chunk.reshape(-1, *(1,) * len(source)) == numbers, (len(chunk), *source))
        images = jvp(units).reshape(len(chunk), -1)
        direction, rows = np.nonzero(images)
        inside, outside = np.unravel_index(chunk[direction], block or 1), np.unravel_index(rows, result or 1)
        places = [outside[axis] if axis in shared else index for axis, index in enumerate(inside)]
        yield rows, np.ravel_multi_index(places, source or 1), images[direction, rows]
