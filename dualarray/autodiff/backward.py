"""The reverse pass along a tape.

It is written in primitives like any other code, so it is deferred and fuses with the forward pass, and an
outer level can differentiate it. Only where neither applies does it work on buffers. See Note [Shortcuts].
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.shortcuts import SHORTCUTS
from dualarray.autodiff.tape import BARE, BareNode, Cotangents, MultiOutputNode, Node, Tape
from dualarray.backends.protocol import Buffer
from dualarray.core import nans, views
from dualarray.core.devices import CPU
from dualarray.core.ownership import Cell, is_sole_owner
from dualarray.core.settings import settings
from dualarray.core.source_lines import attribute_to_each, tracking
from dualarray.core.values import Data, Value
from dualarray.ops.broadcast import astype
from dualarray.ops.linear import zero_total, zeros_like
from dualarray.ops.primitive import Addend
from dualarray.ops.reductions import sum_to
from dualarray.ops.ufuncs import add


def sweep(
    nodes: Sequence[Node], seeds: Iterable[tuple[Node, Value]], sources: Sequence[Node], consume: bool
) -> list[Value | None]:
    """The cotangents of `sources`; None is zero. With `consume`, nodes let go of what they saved."""
    cotangents: Cotangents = {}
    with np.errstate(all="ignore"):
        for node, seed in seeds:
            accumulate(cotangents, node, seed)
        propagate(nodes, cotangents, consume)
    return [cotangents[source].value if source in cotangents else None for source in sources]


def pull_back(
    function: Callable[..., Sequence[Value | None]],
    inputs: Sequence[Value],
    seeds: Sequence[Value],
    tape: Tape,
) -> list[Value]:
    """The cotangents of a function's inputs from those of its results, by recording it on a new tape."""
    with tape:
        watched = [tape.watch(x) for x in inputs]
        ends, nodes = [tape.split(y)[1] if y else None for y in function(*watched)], tape.nodes
    started = [(end, seed) for end, seed in zip(ends, seeds) if end]
    found = sweep(nodes, started, [x.node for x in watched], consume=True)
    return [cotangent or zeros_like(x) for cotangent, x in zip(found, inputs)]


def propagate(nodes: Sequence[Node], cotangents: Cotangents, consume: bool) -> None:
    """Move the cotangents of `nodes` to what they were computed from."""
    watching = settings().debug_nans
    pass_on, pass_multiple = (_watched, _watched) if watching else (_pass_on, _pass_multiple)
    buffers: dict[Node, Buffer] = {}  # contributions that are still to be added to the cotangents
    for node in attribute_to_each(reversed(nodes)) if tracking.get() else reversed(nodes):
        if type(node) is MultiOutputNode:
            _flush(cotangents, buffers)
            if any(end in cotangents for end in node.ends):
                pass_multiple(cotangents, node)
            if consume:
                node.reverse = None
        elif type(node) is not BareNode or watching or not _pass_bare(cotangents, buffers, node):
            if node in buffers and not (node.primitive.is_view and _put_back(cotangents, buffers, node)):
                accumulate(cotangents, node, Data(buffers.pop(node), CPU))
            if node in cotangents:
                pass_on(cotangents, node)
        if consume:
            node.edges = ()
    if buffers:
        _flush(cotangents, buffers)


def _flush(cotangents: Cotangents, buffers: dict[Node, Buffer]) -> None:
    for node in list(buffers):
        accumulate(cotangents, node, Data(buffers.pop(node), CPU))


def _pass_bare(cotangents: Cotangents, buffers: dict[Node, Buffer], node: Node) -> bool:
    """Pass a cotangent on through the shortcuts. False if it is more than a buffer, and so cannot be."""
    if node in cotangents:
        value: Any = cotangents[node].value
        if type(value) not in BARE:
            return False
        del cotangents[node]
        cotangent = value.buffer + buffers.pop(node) if node in buffers else value.buffer
    elif (cotangent := buffers.pop(node, None)) is None:
        return True
    rules, shape = SHORTCUTS[node.dtype].rules, node.shape
    for parent, function, saved in node.edges:
        rule = rules.get(function)
        contribution = rule and rule(cotangent, *saved)
        if contribution is None:
            accumulate(cotangents, parent, function(Data(cotangent, CPU), *saved))
        elif parent.shape != shape:
            accumulate(cotangents, parent, Data(contribution, CPU))
        else:
            buffers[parent] = buffers[parent] + contribution if parent in buffers else contribution
    return True


def _put_back(cotangents: Cotangents, buffers: dict[Node, Buffer], node: Node) -> bool:
    """Add the cotangent of a slice or an element into that of its array, if that can be done in place."""
    ((parent, _, saved),) = node.edges
    key = views.plain_index(saved[0])
    if key is None or not parent.shape:
        return False
    total: Any = cotangents.get(parent) or zero_total(parent)
    if not is_sole_owner(total):
        return False
    total.value.buffer[key] += buffers.pop(node)
    cotangents[parent] = total
    return True


def _pass_on(cotangents: Cotangents, node: Node) -> None:
    total, edges = cotangents.pop(node), node.edges
    for parent, function, saved in edges[:-1] if node.overwrites else edges:
        contribution = function(total.value, *saved)
        if type(contribution) is Addend:
            cotangents[parent] = contribution.add(cotangents.get(parent), parent, *contribution.args)
        elif contribution.shape != parent.shape or contribution.dtype is not parent.dtype:
            accumulate(cotangents, parent, contribution)
        elif (known := cotangents.get(parent)) is None:
            cotangents[parent] = Cell(contribution)
        else:
            known.value = add.bind((known.value, contribution))
    if node.overwrites:
        contribution = None  # it may be a view of the cotangent, which could then not be changed in place
        parent, function, saved = edges[-1]
        node.primitive.vjp_in_place(total, function, saved)
        accumulate(cotangents, parent, total.value)


def _pass_multiple(cotangents: Cotangents, node: Any) -> None:
    if node.reverse:
        node.reverse(cotangents)


def _watched(cotangents: Cotangents, node: Any) -> None:
    """Pass a cotangent on, and raise if that makes the first NaN in it."""

    def has_nan(nodes: Iterable[Node]) -> bool:
        return nans.in_any(cotangents[each].value for each in nodes if each in cotangents)

    multiple, parents = type(node) is MultiOutputNode, [parent for parent, _, _ in node.edges]
    inherited = not nans.is_watching() or has_nan([*(node.ends if multiple else [node]), *parents])
    origin = getattr(node, "rule_line", None) or nans.line()
    with nans.unwatched(origin):
        (_pass_multiple if multiple else _pass_on)(cotangents, node)
    if not inherited and has_nan(parents):
        raise nans.refuse(
            f"the derivative of {node.primitive} made a NaN in the reverse pass", origin, nans.SINGULAR
        )


def accumulate(cotangents: Cotangents, node: Node, contribution: Any) -> None:
    """Add a value or an `Addend` to the cotangent of a node."""
    total = cotangents.get(node)
    if type(contribution) is Addend:
        cotangents[node] = contribution.add(total, node, *contribution.args)
        return
    if contribution.shape != node.shape:
        contribution = sum_to(contribution, node.shape)
    if contribution.dtype is not node.dtype:
        contribution = astype(contribution, node.dtype)
    if total is None:
        cotangents[node] = Cell(contribution)
    else:
        total.value = add.bind((total.value, contribution))
