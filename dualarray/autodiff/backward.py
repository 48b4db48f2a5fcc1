"""The reverse pass along a tape.

It is written in primitives like any other code, so it is deferred and fuses with the forward pass, and an
outer level can differentiate it. Only where neither applies does it work on buffers. See Note [Shortcuts].
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dualarray.autodiff.outer_products import ProductSum
from dualarray.autodiff.shortcuts import SHORTCUTS
from dualarray.autodiff.tape import BARE, BareNode, Joint, Node, Totals
from dualarray.backends.protocol import Buffer
from dualarray.core import nans, views
from dualarray.core.devices import CPU
from dualarray.core.ownership import Cell, is_sole_owner, rewrite
from dualarray.core.settings import MIN_FUSED_ELEMENTS, settings
from dualarray.core.values import Data, Value, constant
from dualarray.ops.broadcast import astype
from dualarray.ops.linear import full
from dualarray.ops.matmul import add_product
from dualarray.ops.primitive import Addend
from dualarray.ops.reductions import sum_to
from dualarray.ops.shaping import VIEW, add_into, cleared, write_at_once
from dualarray.ops.ufuncs import add, conjugate


def conjugated(value: Value) -> Value:
    """Between a user's cotangent and the sweep's. See Note [Cotangents]."""
    return conjugate(value) if value.dtype.kind == "c" else value


def sweep(
    nodes: Sequence[Node], seeds: Iterable[tuple[Node, Value]], sources: Sequence[Node], consume: bool
) -> list[Value | None]:
    """The cotangents of `sources`; None is zero. With `consume`, nodes let go of what they saved."""
    totals: Totals = {}
    with np.errstate(all="ignore"):
        for node, seed in seeds:
            accumulate(totals, node, seed)
        propagate(nodes, totals, consume)
    return [totals[source].value if source in totals else None for source in sources]


def propagate(nodes: Sequence[Node], totals: Totals, consume: bool) -> None:
    """Move the cotangents of `nodes` to what they were computed from."""
    watching = settings().debug_nans
    pass_on, pass_joint = (_watched, _watched) if watching else (_pass_on, _pass_joint)
    buffers: dict[Node, Buffer] = {}  # shares that are still to be added to the totals
    for node in reversed(nodes):
        if type(node) is Joint:
            _flush(totals, buffers)
            if any(end in totals for end in node.ends):
                pass_joint(totals, node)
            if consume:
                node.reverse = None
        elif type(node) is not BareNode or watching or not _pass_bare(totals, buffers, node):
            if node in buffers and not (node.primitive is VIEW and _put_back(totals, buffers, node)):
                accumulate(totals, node, Data(buffers.pop(node), CPU))
            if node in totals:
                pass_on(totals, node)
        if consume:
            node.edges = ()
    _flush(totals, buffers)


def _flush(totals: Totals, buffers: dict[Node, Buffer]) -> None:
    for node in list(buffers):
        accumulate(totals, node, Data(buffers.pop(node), CPU))


def _pass_bare(totals: Totals, buffers: dict[Node, Buffer], node: Node) -> bool:
    """`_pass_on` through the shortcuts, unless the cotangent is more than a buffer."""
    if node in totals:
        value: Any = totals[node].value
        if type(value) not in BARE:
            return False
        del totals[node]
        cotangent = value.buffer + buffers.pop(node) if node in buffers else value.buffer
    elif (cotangent := buffers.pop(node, None)) is None:
        return True
    rules, shape = SHORTCUTS[node.dtype].rules, node.shape
    for parent, function, saved in node.edges:
        rule = rules.get(function)
        share = rule and rule(cotangent, *saved)
        if share is None:
            accumulate(totals, parent, function(Data(cotangent, CPU), *saved))
        elif parent.shape != shape:
            accumulate(totals, parent, Data(share, CPU))
        else:
            buffers[parent] = buffers[parent] + share if parent in buffers else share
    return True


def _put_back(totals: Totals, buffers: dict[Node, Buffer], node: Node) -> bool:
    """Add the cotangent of a slice or an element into that of its array, if that can be done in place."""
    ((parent, _, saved),) = node.edges
    key = views.plain_index(saved[0])
    if key is None or not parent.shape:
        return False
    total: Any = totals.get(parent) or Cell(_zeros(parent))
    if not is_sole_owner(total):
        return False
    total.value.buffer[key] += buffers.pop(node)
    totals[parent] = total
    return True


def _pass_on(totals: Totals, node: Node) -> None:
    total, edges = totals.pop(node), node.edges
    for parent, function, saved in edges[:-1] if node.overwrites else edges:
        share = function(total.value, *saved)
        if type(share) is Addend or share.shape != parent.shape or share.dtype is not parent.dtype:
            accumulate(totals, parent, share)
        elif (known := totals.get(parent)) is None:
            totals[parent] = Cell(share)
        else:
            known.value = add.bind((known.value, share))
    if node.overwrites:
        share = None  # it may be a view of the cotangent, which could then not be changed in place
        parent, function, saved = edges[-1]
        if function is not cleared or not write_at_once(
            total, constant(0, node.dtype, node.device), saved[0], False
        ):
            rewrite(total, function, *saved)
        accumulate(totals, parent, total.value)


def _pass_joint(totals: Totals, node: Any) -> None:
    if node.reverse:
        node.reverse(totals)


def _watched(totals: Totals, node: Any) -> None:
    """Pass a cotangent on, and raise if that makes the first NaN in it."""

    def has_nan(nodes: Iterable[Node]) -> bool:
        return nans.in_any(totals[each].value for each in nodes if each in totals)

    joint, parents = type(node) is Joint, [parent for parent, _, _ in node.edges]
    inherited = not nans.is_watching() or has_nan([*(node.ends if joint else [node]), *parents])
    origin = getattr(node, "line", None) or nans.line()
    with nans.unwatched(origin):
        (_pass_joint if joint else _pass_on)(totals, node)
    if not inherited and has_nan(parents):
        raise nans.refuse(
            f"the derivative of {node.primitive} made a NaN in the reverse pass", origin, nans.SINGULAR
        )


def _zeros(node: Node) -> Value:
    if node.device is CPU and math.prod(node.shape) < min(MIN_FUSED_ELEMENTS, settings().eager_below):
        return Data(np.zeros(node.shape, node.dtype), CPU)
    return full(0, node.shape, node.dtype, node.device)


def accumulate(totals: Totals, node: Node, share: Any) -> None:
    """`share` is a value or an `Addend`."""
    total = totals.get(node)
    if type(share) is Addend:
        if share.add is add_product:
            if type(total) is not ProductSum:
                total = totals[node] = ProductSum(None if total is None else total.value)
            total.include(*share.args)
            return
        if total is None:
            total = totals[node] = Cell(_zeros(node))
        if share.add is not add_into or not write_at_once(total, share.args[0], share.args[1], True):
            rewrite(total, share.add, *share.args)
        return
    if share.shape != node.shape:
        share = sum_to(share, node.shape)
    if share.dtype is not node.dtype:
        share = astype(share, node.dtype)
    if total is None:
        totals[node] = Cell(share)
    else:
        total.value = add.bind((total.value, share))
