"""Moves a transposition from a matrix product to its factors, where it costs nothing: ``(a b)^T = b^T a^T``.

The gradient of ``x @ w.T`` in ``w`` is such a transposed product, and would otherwise be copied into C order.
"""

from collections import Counter
from collections.abc import Sequence

from dualarray.compiler.graph import Graph, Rewriter
from dualarray.core import views
from dualarray.ops.matmul import Matmul
from dualarray.ops.shaping import VIEW
from dualarray.program.equations import Equation


def with_transposed_factors(graph: Graph) -> tuple[Graph, Sequence[int]]:
    """The graph in which each product that is only wanted transposed is computed so, and each node's new number."""
    nodes = graph.nodes
    transposed = {
        node.args[0]
        for node in nodes
        if node.op is VIEW
        and type(nodes[node.args[0]].op) is Matmul
        and _is_transposition(node, nodes[node.args[0]])
    }
    uses = Counter(
        [*(arg for node in nodes for arg in node.args), *graph.targets, *graph.kept] if transposed else []
    )
    products = {number for number in transposed if uses[number] == 1}
    if not products:
        return graph, range(len(nodes))
    rewriter = Rewriter(graph)
    for number, node in enumerate(nodes):
        if number in products:
            factors = tuple(_transposed(rewriter, rewriter.renamed[arg]) for arg in reversed(node.args))
            rewriter.replace(
                _transposed(rewriter, rewriter.add(node._replace(args=factors, shape=node.shape[::-1])))
            )
        elif node.op is VIEW and node.args[0] in products:
            rewriter.replace(_transposed(rewriter, rewriter.renamed[node.args[0]]))
        else:
            rewriter.keep(node)
    return rewriter.finished()


def _is_transposition(view: Equation, source: Equation) -> bool:
    return (
        len(source.shape) == 2
        and min(source.shape) > 1
        and view.params == views.permuting(source.shape, (1, 0))
    )


def _transposed(rewriter: Rewriter, number: int) -> int:
    node = rewriter.nodes[number]
    index_map = views.permuting(node.shape, (1, 0))
    if node.op is VIEW:
        (number,), index_map = node.args, node.params.then(index_map)
    if index_map == views.whole(rewriter.nodes[number].shape):
        return number
    return rewriter.add(Equation(VIEW, index_map, (number,), index_map.shape, node.dtype))
