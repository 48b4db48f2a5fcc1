"""The standard basis of several arrays taken together, and its images under a linear map."""

import math
from collections.abc import Sequence

from dualarray.core.values import Value
from dualarray.ir.dtypes import Shape
from dualarray.ops.broadcast import astype
from dualarray.ops.indexed import iota
from dualarray.ops.joining import concatenate
from dualarray.ops.linear import aligned, full
from dualarray.ops.shaping import move_axis, narrow, reshape
from dualarray.ops.ufuncs import equal, subtract


def unit_vectors(leaves: Sequence[Value], chunk: range) -> list[Value | None]:
    """Unit vectors of all the leaves laid end to end, as a stack for each leaf. None is zero."""
    stacks: list[Value | None] = []
    start = 0
    for leaf in leaves:
        stack = None
        if leaf.size == len(chunk) == 1 and start == chunk.start:
            stack = full(1, (1, *leaf.shape), leaf.dtype, leaf.device)
        elif max(start, chunk.start) < min(start + leaf.size, chunk.stop):
            places = subtract(iota(len(chunk), leaf.device), start - chunk.start)
            numbers = reshape(iota(leaf.size, leaf.device), leaf.shape)
            stack = astype(equal(aligned(places, len(leaf.shape)), numbers), leaf.dtype)
        stacks.append(stack)
        start += leaf.size
    return stacks


def split_images(chunks: Sequence[Value], shapes: Sequence[Shape], axis: int) -> list[Value]:
    """Join the images of a basis, and give each of its leaves its block, with its axes first or last."""
    whole = move_axis(concatenate(chunks, 0), 0, axis)
    blocks, start = [], 0
    for shape in shapes:
        block = narrow(whole, axis, range(start, start + math.prod(shape)))
        blocks.append(reshape(block, whole.shape[:axis] + shape + whole.shape[axis + 1 :]))
        start += math.prod(shape)
    return blocks
