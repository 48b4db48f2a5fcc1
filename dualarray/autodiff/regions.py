"""Sparse-Jacobian nodes.

The Jacobian of a broadcast is one diagonal per input, and diagonals compose into diagonals. So a *region*
of elementwise operations with one result is one node of the tape: its cotangent is multiplied by a diagonal
per input of the region, and summed over the axes that the input was stretched along. Left as they were
recorded, the region's operations make those products in the registers of the reverse kernel; `store`
instead makes the diagonals beside the value.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from dualarray.autodiff.tape import MultiOutputNode, Node
from dualarray.core.source_lines import attribute_to_each
from dualarray.core.values import Value, constant
from dualarray.ops.broadcast import Elementwise, astype, times_partial
from dualarray.ops.ufuncs import add


class Region(NamedTuple):
    """`members` run from the result backwards. Any other operation is a region of its own."""

    members: list[Node]
    diagonal: bool

    def inputs(self) -> list[Node]:
        inside = set(self.members)
        return list(
            {parent: None for node in self.members for parent, _, _ in node.edges if parent not in inside}
        )


def _is_diagonal(node: Node) -> bool:
    # Conjugation is not a multiplication, so complex operations stay apart.
    real = node.dtype.kind == "f" and all(parent.dtype.kind == "f" for parent, _, _ in node.edges)
    return real and isinstance(node.primitive, Elementwise)


def regions_of(nodes: Sequence[Node], outputs: Collection[Node]) -> list[Region]:
    """The regions that `outputs` depend on, in the tape's order."""
    regions: list[Region] = []
    users: dict[Node, set[int | None]] = {output: {None} for output in outputs}
    for node in reversed(nodes):
        if type(node) is MultiOutputNode and any(end in users for end in node.ends):
            users[node] = {None}
        if node not in users:
            continue
        diagonal, (home, *others) = _is_diagonal(node), users.pop(node)
        if others or home is None or not diagonal or not regions[home].diagonal:
            home = len(regions)
            regions.append(Region([], diagonal))
        regions[home].members.append(node)
        for parent, _, _ in node.edges:
            users.setdefault(parent, set()).add(home)
    return regions[::-1]


def store(region: Region) -> list[Value]:
    """Replace the region's edges by its diagonals, which are returned for the caller to evaluate."""
    head = region.members[0]
    diagonals: dict[Node, Value] = {head: constant(1, head.dtype, head.device)}
    with np.errstate(all="ignore"):
        for node in attribute_to_each(region.members):
            diagonal = diagonals.pop(node)
            for parent, function, saved in node.edges:
                term = astype(function(diagonal, *saved), parent.dtype)
                diagonals[parent] = add(diagonals[parent], term) if parent in diagonals else term
            node.edges = ()
    head.edges = [(parent, times_partial, (diagonal,)) for parent, diagonal in diagonals.items()]
    return list(diagonals.values())
