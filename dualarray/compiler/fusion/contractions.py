"""Rewrites the matrix products that the BLAS is bad at as sums of elementwise products, which fuse.

Those are stacks of small matrices, a tall matrix with a small one, and products with a vector. They do little
arithmetic for each element that they move, so what counts is that their operands need not go through memory.
"""

import math
from collections.abc import Sequence

from dualarray.compiler.graph import Graph, Rewriter
from dualarray.core.settings import MIN_FUSED_ELEMENTS
from dualarray.core.views import View, along
from dualarray.ops.broadcast import strong_multiply
from dualarray.ops.matmul import Matmul
from dualarray.ops.reductions import sum_over
from dualarray.ops.shaping import VIEW
from dualarray.ops.ufuncs import multiply, positive
from dualarray.program.equations import Equation

#: The most elements of the smallest matrix of a product.
_MAX_SMALL_MATRIX = 512
#: As the `params` of `positive`: the result gets a buffer of its own, in C order.
PACKED = "packed"
#: As those of a product: any axis may become the lanes, so nothing costly can be hoisted out of a broadcast.
TERMS = "terms"


def _fuses(node: Equation, a: Equation, b: Equation) -> bool:
    if node.dtype.kind != "f" or node.dtype.itemsize < 4:
        return False
    rows = math.prod(a.shape[:-1]) if len(b.shape) == 2 else a.shape[-2]  # a stack may be one tall matrix
    least, middle, _ = sorted((rows, *b.shape[-2:]))
    largest = max(math.prod(each.shape) for each in (node, a, b))
    thin = least == 1 or 0 < least * middle <= _MAX_SMALL_MATRIX
    return thin and largest >= 2 * MIN_FUSED_ELEMENTS


def with_fused_products(graph: Graph) -> tuple[Graph, Sequence[int]]:
    products = {
        number
        for number, node in enumerate(graph.nodes)
        if type(node.op) is Matmul and _fuses(node, *(graph.nodes[arg] for arg in node.args))
    }
    if not products:
        return graph, range(len(graph.nodes))
    rewriter = Rewriter(graph)
    for number, node in enumerate(graph.nodes):
        if number in products:
            rewriter.replace(_contraction(rewriter, node))
        else:
            rewriter.keep(node)
    return rewriter.finished()


def _contraction(rewriter: Rewriter, node: Equation) -> int:
    a, b = (rewriter.renamed[arg] for arg in node.args)
    *stack, rows, columns = node.shape
    # The box follows a matrix in the order of its memory, so that its products with vectors share one pass.
    if columns == 1 and _is_transposed(rewriter.nodes[a]):
        order = (1, 0, 2)
    else:
        order = (0, 2, 1) if rows == 1 and _is_transposed(rewriter.nodes[b]) else (0, 1, 2)
    extents, first = (rows, rewriter.nodes[a].shape[-1], columns), len(stack)
    box = (*stack, *(extents[axis] for axis in order))
    row_axis, inner_axis, column_axis = (first + order.index(axis) for axis in range(3))
    # The lanes run along the rows of the right factor, so one that is read many times is worth a copy.
    shape = rewriter.nodes[b].shape
    if math.prod(shape) * 64 <= math.prod(box) and shape[-2] * shape[-1] <= _MAX_SMALL_MATRIX:
        b = rewriter.add(Equation(positive, PACKED, (b,), shape, node.dtype))

    factors = []
    for number, matrix_axes in ((a, (row_axis, inner_axis)), (b, (inner_axis, column_axis))):
        shape = rewriter.nodes[number].shape
        axes = (*range(first + 2 - len(shape), first), *matrix_axes)
        spread = View(box, tuple(map(along, axes, shape)))
        factors.append(rewriter.add(Equation(VIEW, spread, (number,), box, node.dtype)))
    times = strong_multiply if node.params else multiply
    terms = rewriter.add(Equation(times, TERMS, tuple(factors), box, node.dtype))
    return rewriter.add(Equation(sum_over, (inner_axis,), (terms,), node.shape, node.dtype))


def _is_transposed(matrix: Equation) -> bool:
    """Whether it is a view that swaps the axes of a matrix which is not small."""
    if matrix.op is not VIEW or math.prod(matrix.shape[-2:]) <= _MAX_SMALL_MATRIX:
        return False
    rank = len(matrix.shape)
    return [axis for _, _, axis in matrix.params.axes if axis >= rank - 2] == [rank - 1, rank - 2]
