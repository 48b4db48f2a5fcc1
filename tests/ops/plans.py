"""What the compiler makes of a function, found without compiling it."""

import dualarray as xp
from dualarray.compiler.fusion.materialization import Kind, Materialization
from dualarray.compiler.graph import capture, simplified


def library_calls(function, *args):
    """The operations of `function` that no kernel would compute."""
    with xp.config(fusion="always"):
        result = function(*map(xp.asarray, args))._read()
    assert result.expression is not None, "it was evaluated at once"
    graph, _ = simplified(capture([result])[0])
    return [
        node.op.name for node, kind in zip(graph.nodes, Materialization(graph, 0).kinds) if kind is Kind.CALL
    ]
