"""``at``: a ufunc applied in place, once for each time that an element is named."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.array.assignment import assign, fitted, writable_chain
from dualarray.array.conversions import peek
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.foreign import copy_in
from dualarray.array.indexing import select
from dualarray.array.operands import holds_arrays, to_value
from dualarray.core.values import Value
from dualarray.interop.numpy.ufuncs import folds
from dualarray.interop.numpy.ufuncs.folds import ASSOCIATIVE, Operation
from dualarray.interop.numpy.ufuncs.outputs import require_plain_target
from dualarray.ir.dtypes import DType, Shape, contiguous_strides
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype, broadcast_shapes
from dualarray.ops.indexed import gather
from dualarray.ops.linear import broadcast_to
from dualarray.ops.lines import flattened
from dualarray.ops.ordering import argsort
from dualarray.ops.shaping import reshape


def at(op: Operation, target: Any, key: Any, *operands: Any) -> Any:
    name, ufunc = op.name, op.ufunc
    if not isinstance(target, DualArray):
        for operand in operands:
            if isinstance(operand, DualArray) or holds_arrays(operand):
                require_plain_target(name, to_value(name, operand))
        return NotImplemented
    if ufunc.signature or ufunc.nout > 1 or len(operands) != ufunc.nin - 1:
        ufunc.at(np.ones(1), 0, *[1.0] * len(operands))  # raises
    chain = writable_chain(name, target)
    terms = [to_value(name, operand, target.device) for operand in operands]
    regroups = bool(terms) and _can_regroup(ufunc, terms[0].dtype, target.dtype)
    if regroups and ufunc in (np.add, np.subtract):
        term = terms[0] if ufunc is np.add else ew.negative(astype(terms[0], target.dtype))
        return assign(target, key, wrap(term), add=True)

    selection = select(target.shape, key, target.device)
    for term in terms:
        if broadcast_shapes(name, term.shape, selection.shape) != selection.shape:
            raise ValueError(
                f"{name}: values of shape {term.shape} do not fit the indexed shape {selection.shape}"
            )
    terms = [selection.unarranged(broadcast_to(term, selection.shape)) for term in terms]
    view = target._through(chain.then(selection.view))
    if not selection.indices:
        assign(view, ..., wrap(op(view._read(), *terms)))
    elif 0 not in selection.shape:
        indices = [flattened(index) for index in selection.indices]
        terms = [reshape(term, indices[0].shape + view.shape[len(indices) :]) for term in terms]
        labels = _flat_positions(indices, view.shape[: len(indices)])
        (_in_groups if regroups else _in_rounds)(op, view, indices, labels, terms)
    return None


def _can_regroup(ufunc: np.ufunc, terms: DType, target: DType) -> bool:
    """Whether the terms can take the target's dtype first, and be combined with each other before it.

    Into integers, NumPy rounds each result of floats, which no rounding of the terms could match.
    """
    if ufunc not in ASSOCIATIVE and ufunc is not np.subtract:
        return False
    if target.kind in "iu" and terms.kind in "biu":
        if ufunc in (np.add, np.subtract, np.multiply):  # which wrap around alike in any width
            return True
        if not np.can_cast(terms, target):
            return False
    return (
        np.can_cast(terms, target, "same_kind") and ufunc.resolve_dtypes((target, target, None))[2] == target
    )


def _flat_positions(indices: Sequence[Value], shape: Shape) -> Value:
    scaled = [ew.multiply(index, stride) for index, stride in zip(indices, contiguous_strides(shape, 1))]
    return functools.reduce(ew.add, scaled)


def _write(op: Operation, view: DualArray, indices: Sequence[Value], new: Value) -> None:
    view._storage.write(view._whole(), fitted(op.name, view, new, new.shape), indices)


def _in_groups(
    op: Operation, view: DualArray, indices: list[Value], labels: Value, terms: list[Value]
) -> None:
    """Sort the terms by their places and fold those of each place. The last write to it, which wins, has them all."""
    order = [argsort(labels, 0)]
    indices = [gather(index, order) for index in indices]
    old = view._storage.read(view._whole(), indices)
    combine, (start, state) = folds.folding(op, old, astype(gather(terms[0], order), old.dtype))
    _write(op, view, indices, combine(start, folds.running_within(combine, state, gather(labels, order)))[0])


def _in_rounds(
    op: Operation, view: DualArray, indices: list[Value], labels: Value, terms: list[Value]
) -> None:
    """Round k applies each place's k-th term."""
    places = np.array(peek(labels, op.name))
    order = np.argsort(places, kind="stable")
    turns = np.arange(places.size) - np.searchsorted(places[order], places[order])
    for members in np.split(order[np.argsort(turns, kind="stable")], np.cumsum(np.bincount(turns))[:-1]):
        chosen = [copy_in(members, view.device)]
        own = [gather(index, chosen) for index in indices]
        _write(op, view, own, op(view._storage.read(view._whole(), own), *[gather(x, chosen) for x in terms]))
