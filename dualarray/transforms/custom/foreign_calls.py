"""Calls of a user's function or rule, which may be foreign code that takes nothing but ndarrays.

It is given DualArrays first, so that it fuses and batches if it can. If that raises, it is called for each
slice of a batch, and if that raises too, with ndarrays in place of the arrays that have no derivative.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.base import ARRAY, WEAK
from dualarray.array.conversions import peek
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import to_value
from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.core.values import Tracer, Value, is_active, live_value
from dualarray.ops.indexed import gather, iota
from dualarray.ops.shaping import narrow, reshape
from dualarray.transforms import trees
from dualarray.transforms.adoption import adopted, call_adopted
from dualarray.transforms.conversion import Style, form_of
from dualarray.transforms.trees import Structure, Tree


class Layout(NamedTuple):
    """A tree without its arrays. Each leaf has an array's kind, or None and the object itself."""

    structure: Structure
    leaves: Sequence[tuple[int | None, Any]]

    def filled(self, values: Sequence[Value]) -> Tree:
        remaining = iter(values)
        return trees.unflatten(
            self.structure,
            [other if kind is None else DualArray._of(next(remaining), kind) for kind, other in self.leaves],
        )

    def of_tangents(self) -> "Layout":
        """Python's numbers have the tangent zero, and other objects None."""
        return self._replace(leaves=[(kind, 0.0 if form_of(other) else None) for kind, other in self.leaves])


def separated(name: str, tree: Tree) -> tuple[Layout, list[Value]]:
    """The layout, and the arrays as values, which later writes to them cannot change."""
    leaves, structure = trees.flatten(tree)
    entries: list[tuple[int | None, Any]] = []
    values = []
    for leaf in leaves:
        form = form_of(leaf)
        if form is None or form.style is Style.NUMBER:
            entries.append((None, leaf))
        else:
            entries.append((form.kind, None))
            values.append(live_value(to_value(name, leaf)))
    return Layout(structure, entries), values


def call_leniently(name: str, function: Callable[..., Tree], args: tuple[Tree, ...]) -> Tree:
    """``function(*args)``. What it writes into the arrays among `args` stays with it."""
    layout, values = separated(name, args)
    try:
        return call_adopted(function, layout.filled(values))
    except Exception:
        exposed = [_exposed(value) for value in values]
        batches = [value.level for value in exposed if isinstance(value, Batched)]
        batch = max(batches, key=lambda level: level.height, default=None)
        if isinstance(batch, BatchLevel) and batch.count:
            slices = (
                layout.filled([slice_of(batch, value, index) for value in exposed])
                for index in range(batch.count)
            )
            return _restacked(name, batch, [call_leniently(name, function, each) for each in slices])
        if all(map(is_active, values)):
            raise
        plain = trees.unflatten(layout.structure, list(map(_plain, trees.flatten(args)[0])))
        with adopted(function if any(map(is_active, values)) else None):
            return function(*plain)


def _exposed(value: Value) -> Value:
    while isinstance(value, Tracer) and (value.passive or not value.level.open):
        value = value.primal
    return value


def _plain(leaf: Any) -> Any:
    if not isinstance(leaf, DualArray):
        return leaf
    if is_active(leaf._read()):
        return leaf.copy()
    array = np.array(peek(leaf._read(), "a call of foreign code"))
    return array if leaf._kind == ARRAY else array.item() if leaf._kind == WEAK else array[()]


def slice_of(batch: BatchLevel, value: Value, index: int) -> Value:
    if isinstance(value, Batched) and value.level is batch:
        return reshape(narrow(value.primal, 0, range(index, index + 1)), value.shape)
    return value


def _restacked(name: str, batch: BatchLevel, results: Sequence[Tree]) -> Tree:
    structure = trees.flatten(results[0])[1]
    rows = [trees.flatten_like(name, "result for each slice", each, "first", structure) for each in results]
    return trees.unflatten(structure, [_batched(name, batch, column) for column in zip(*rows)])


def _batched(name: str, batch: BatchLevel, column: Sequence[Any]) -> Any:
    form = form_of(column[0])
    if form is None or form.style is Style.NUMBER:
        if all(each is column[0] or each == column[0] for each in column):
            return column[0]
        if form is None:
            raise TypeError(
                f"{name}: under vmap, a {type(column[0]).__name__} that differs between slices cannot be "
                "stacked; keep only arrays and numbers as results and residuals"
            )
    stack = live_value(to_value(name, [DualArray._of(to_value(name, each)) for each in column]))
    if stack.height < batch.height:
        return DualArray._of(Batched(batch, stack), form.kind)
    # An operand that a higher level differentiates could not be sliced. Each slice picks the result meant for it.
    return DualArray._of(gather(stack, [Batched(batch, iota(batch.count, stack.device))]), form.kind)
