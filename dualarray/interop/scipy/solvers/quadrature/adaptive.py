"""The 21-point Gauss-Kronrod rule on boxes in the unit cube, and their adaptive subdivision."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre


@functools.cache
def _kronrod(n: int = 10) -> tuple[Any, Any, Any]:
    """The nodes on (0, 1), and their weights in Kronrod's rule and in the Gauss rule that it extends.

    The new nodes are the roots of the polynomial of degree n + 1 whose product with Legendre's of degree n is
    orthogonal to all of degree up to n.
    """
    x, w = legendre.leggauss(2 * n)
    values = legendre.legvander(x, n + 1)
    products = (values[:, : n + 1].T * (w * values[:, n])) @ values
    added = legendre.legroots(np.append(np.linalg.solve(products[:, :-1], -products[:, -1]), 1)).real
    nodes, gauss = np.zeros((2, 2 * n + 1))
    nodes[::2], (nodes[1::2], gauss[1::2]) = added, legendre.leggauss(n)
    nodes = (nodes - nodes[::-1]) / 2
    return (
        (nodes + 1) / 2,
        np.linalg.solve(legendre.legvander(nodes, 2 * n).T, np.eye(2 * n + 1)[0]),
        gauss / 2,
    )


@functools.cache
def product_rule(dimension: int) -> tuple[Any, Any]:
    """The nodes as rows, and rows of weights: the rule's, and then its difference from Gauss's along each axis."""
    nodes, kronrod, gauss = _kronrod()
    grid = np.stack(np.meshgrid(*[nodes] * dimension, indexing="ij"), axis=-1).reshape(-1, dimension)
    factors = [
        [kronrod - gauss if axis == low else kronrod for axis in range(dimension)]
        for low in range(-1, dimension)
    ]
    return grid, np.stack([functools.reduce(np.kron, each) for each in factors])


def nodes_in(box: Any, is_graded: bool) -> tuple[Any, Any]:
    """`product_rule` in a box, given as its lower and upper corners.

    A graded rule substitutes ``3 s**2 - 2 s**3``, which removes square roots at the ends and
    weakens other singularities.
    """
    grid, weights = product_rule(box.shape[-1])
    nodes, volume = box[0] + (box[1] - box[0]) * grid, np.prod(box[1] - box[0])
    if not is_graded:
        return nodes, weights * volume
    return nodes * nodes * (3 - 2 * nodes), weights * (volume * np.prod(6 * nodes * (1 - nodes), axis=-1))


class Goal(NamedTuple):
    """`limit` is SciPy's on the subintervals along one axis. `ends_move` says whether the limits have derivatives."""

    absolute: float
    relative: float
    limit: int
    ends_move: bool = False


def excess(goal: Goal, blocks: Sequence[slice], total: Any, errors: Any) -> Any:
    """The largest ratio of error to tolerance along the last axis. Each block of components has one tolerance."""
    ratios = []
    for block in blocks:
        allowed = np.maximum(np.maximum(goal.relative * np.max(np.abs(total[block])), goal.absolute), 1e-300)
        ratios.append(np.max(np.abs(errors[..., block]), axis=-1) / allowed)
    return functools.reduce(np.maximum, ratios)


def batch_size(dimension: int) -> int:
    """How many boxes a rule is applied to at once."""
    return {1: 16, 2: 4}.get(dimension, 1)


def _split(boxes: Any, axes: Any, parts: int) -> Any:
    """Each box cut into equal parts along its own axis."""
    pieces, rows = np.repeat(boxes[:, None], parts, axis=1), np.arange(len(boxes))
    edges = np.linspace(boxes[rows, 0, axes], boxes[rows, 1, axes], parts + 1, axis=1)
    pieces[rows, :, 0, axes], pieces[rows, :, 1, axes] = edges[:, :-1], edges[:, 1:]
    return pieces.reshape(-1, *boxes.shape[1:])


class Estimate(NamedTuple):
    total: Any
    error: Any
    boxes: Any
    converged: bool
    #: Whether the error kept growing as the boxes at a face of the cube were cut.
    diverges_at_end: bool = False


def subdivide(
    rule: Callable[[Any], Any], dimension: int, goal: Goal, blocks: Sequence[slice], first: int
) -> Estimate:
    """The integral over the unit cube. ``rule(boxes)`` has, for each box and row of weights, the sums of components.

    The cube is cut into `first` parts along each axis to begin with.
    """
    most, parts = 2 * goal.limit**dimension, 4 if dimension == 1 else 2
    boxes = np.array([[np.zeros(dimension), np.ones(dimension)]])
    for axis in range(dimension):
        boxes = _split(boxes, np.full(len(boxes), axis), min(first, goal.limit))
    sums, last_error, rises = rule(boxes), np.inf, 0
    while True:
        total, error = sums[:, 0].sum(axis=0), np.abs(sums[:, 1:]).sum(axis=(0, 1))
        worst = excess(goal, blocks, total, error)
        if worst <= 1 or not np.isfinite(worst) or len(boxes) + parts - 1 > most:
            return Estimate(total, error, boxes, bool(worst <= 1))
        shares = excess(goal, blocks, total, sums[:, 1:])
        ranked = np.argsort(-shares.sum(axis=1))
        needed = np.count_nonzero(shares.sum(axis=1) > max(shares.max() / 16, 0.5 / len(boxes)))
        count = max(1, min(needed, (most - len(boxes)) // (parts - 1)))
        chosen, kept = ranked[:count], ranked[count:]
        is_at_end = np.any(boxes[ranked[0]] == [[0], [1]])
        last_error, rises = error.max(), rises + 1 if is_at_end and error.max() > 2 * last_error else 0
        if rises == 2 and goal.ends_move:
            return Estimate(total, error, boxes, False, True)
        pieces = _split(boxes[chosen], shares[chosen].argmax(axis=1), parts)
        if np.min(pieces[:, 1] - pieces[:, 0]) < 1e-15 * np.max(pieces):
            return Estimate(total, error, boxes, False)
        boxes, sums = np.concatenate([boxes[kept], pieces]), np.concatenate([sums[kept], rule(pieces)])
