"""Folds of a binary ufunc along axis 0, composed from its calls.

An associative ufunc takes linear work in logarithmically many calls; the others take a call for each step.
What is folded is a `State`: the values, and whatever else the combination of two runs needs to know.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.core import views
from dualarray.core.values import Value, has_derivative
from dualarray.ir.dtypes import FLOAT64
from dualarray.ops import ufuncs as ew
from dualarray.ops.broadcast import astype
from dualarray.ops.joining import concatenate
from dualarray.ops.linear import full
from dualarray.ops.lines import sliced
from dualarray.ops.shaping import reshape, update
from dualarray.transforms.solver_support import locating_order

State: TypeAlias = tuple[Value, ...]
Combine: TypeAlias = Callable[[State, State], State]

EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)
ASSOCIATIVE = frozenset(
    (
        *EXTREMES,
        *(np.add, np.multiply, np.logaddexp, np.logaddexp2, np.hypot, np.gcd),
        *(np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    )
)


class Operation(NamedTuple):
    """A ufunc, what computes it, and the name of the user's call."""

    name: str
    ufunc: np.ufunc
    function: Callable[..., Any]

    def __call__(self, *values: Value) -> Value:
        return self.function(*map(wrap, values))._read()

    def step(self, total: Value, x: Value) -> Value:
        return astype(self(total, x), total.dtype)


def folding(op: Operation, *values: Value) -> tuple[Combine, list[State]]:
    """How to combine states, and the state that each of `values` starts as."""
    has_ties = op.ufunc in EXTREMES and values[0].dtype.kind == "f" and locating_order() < 2
    if has_ties and any(map(has_derivative, values)):
        return functools.partial(_sharing, op), [(x, full(1, x.shape, FLOAT64, x.device)) for x in values]
    return lambda left, right: (op.step(left[0], right[0]),), [(x,) for x in values]


def _sharing(op: Operation, left: State, right: State) -> State:
    """Each state counts the elements that attain its extreme, so that all ties share the derivative equally."""
    (x, of_x), (y, of_y) = left, right
    extreme = op(x, y)
    tied = ew.logical_and(ew.equal(x, y), ew.isfinite(x))
    count = ew.add(ew.where(ew.equal(extreme, x), of_x, 0), ew.where(ew.equal(extreme, y), of_y, 0))
    gap = ew.subtract(ew.where(tied, x, 0), ew.where(tied, y, 0))  # zero, but not its derivative
    share = astype(ew.divide(of_y, ew.maximum(count, 1)), x.dtype)
    return ew.where(tied, ew.subtract(x, ew.multiply(share, gap)), extreme), count


def _rows(state: State, *bounds: int | None) -> State:
    return tuple([sliced(x, 0, slice(*bounds)) for x in state])


def row(x: Value, index: int) -> Value:
    return reshape(sliced(x, 0, slice(index, index + 1)), x.shape[1:])


def total(combine: Combine, state: State) -> Value:
    """The fold of all rows, of which there is at least one. The combination must commute."""
    while (count := state[0].shape[0]) > 1:
        half = count // 2
        pairs = combine(_rows(state, half), _rows(state, half, 2 * half))
        state = tuple([concatenate(pieces, 0) for pieces in zip(pairs, _rows(state, 2 * half, None))])
    return row(state[0], 0)


def running(combine: Combine, state: State) -> State:
    """The fold of each prefix. Those that end at odd rows are prefixes of pairs; the rest are one step on."""
    count = state[0].shape[0]
    if count < 2:
        return state
    odd = running(combine, combine(_rows(state, 0, count - 1, 2), _rows(state, 1, None, 2)))
    even = combine(_rows(odd, (count - 1) // 2), _rows(state, 2, None, 2))
    for start, folded in ((1, odd), (2, even)):
        rows = range(start, count, 2)
        state = tuple([update(x, part, views.slicing(x.shape, 0, rows)) for x, part in zip(state, folded)])
    return state


def running_within(combine: Combine, state: State, labels: Value) -> State:
    """`running`, afresh in each run of rows that have equal labels. No label comes back after its run."""

    def within(left: State, right: State) -> State:
        same = ew.equal(left[-1], right[-1])
        with np.errstate(all="ignore"):  # rows of different runs are combined too, and the result dropped
            joined = combine(left[:-1], right[:-1])
        return (*[ew.where(same, both, own) for both, own in zip(joined, right)], right[-1])

    return running(within, (*state, per_row(labels, state[0])))[:-1]


def per_row(vector: Value, rows: Value) -> Value:
    """`vector`, shaped to broadcast along the rows."""
    return reshape(vector, vector.shape + (1,) * (len(rows.shape) - 1))
