"""The integral of a recorded integrand over the unit cube, with its Taylor coefficients in the parameters.

The coefficients are integrals too, and their errors are controlled with the value's. In one dimension the interval is
first cut wherever a switch changes sides. The cuts move with the parameters, so each piece has a smooth integrand.
"""

import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.integrate

from dualarray.array.dualarray import wrap
from dualarray.autodiff.batching import Batched, BatchLevel
from dualarray.interop.scipy.solvers.arrays import real
from dualarray.interop.scipy.solvers.callbacks import (
    Path,
    UnknownPath,
    Unrecordable,
    contiguous,
    evaluate,
    kernel,
    run_equation,
)
from dualarray.interop.scipy.solvers.quadrature.adaptive import Goal, batch_size, excess, nodes_in, subdivide
from dualarray.interop.scipy.solvers.switches import Switch, hides_switch, refuse_unlocated, switch_of
from dualarray.ops.dynamic import DETACH
from dualarray.program.equations import Equation
from dualarray.transforms.jacobians import jacfwd, jacrev
from dualarray.transforms.solver_support import linearized, variation

#: The first element of a result. The estimate of the error and the number of evaluations follow, and then the
#: coefficients, by order.
CONVERGED, UNCONVERGED, MOVING_JUMP = range(3)
HEADER = 3

#: Switches are looked for at this many points at a time, and given up on beyond that many changes.
_SCAN, _MAX_CUTS = 256, 4096
#: On boxes no smaller than this, divergent parts cancel with digits to spare.
_COARSE = 1 / 64


class Integrand(NamedTuple):
    """Programs from a point of the unit cube to a vector of `size` floats, and the order of the expansion."""

    paths: tuple[Path, ...]
    dimension: int
    size: int
    parameters: int
    order: int

    def blocks(self) -> list[slice]:
        """Where the coefficients of each order are."""
        ends = itertools.accumulate(
            [self.size * self.parameters**k for k in range(self.order + 1)], initial=0
        )
        return list(itertools.starmap(slice, itertools.pairwise(ends)))


def _mapped(function: Callable[[Any], Sequence[Any]], stack: Any) -> list[Any]:
    with BatchLevel(len(stack)) as level:
        return [wrap(level.stack(x._read())) for x in function(wrap(Batched(level, stack._read())))]


@functools.lru_cache(maxsize=256)
def _switch_equations(paths: tuple[Path, ...], order: int, taken: int) -> dict[tuple[int, Equation], Switch]:
    """The switches that test a function of the point. Those of a nested solver's checks test only constants.

    They are those that matter to derivatives of this `order`. Only the order that is `taken` can be refused.
    """
    found = {}
    for program, _, _ in paths:
        moving, given = {program.inputs[0]}, set(program.inputs[1:])
        for position in program.schedule:
            equation = program.equations[position]
            if equation.op is not DETACH and not given.isdisjoint(equation.args):
                given.add(position)
            if equation.op is not DETACH and not moving.isdisjoint(equation.args):
                moving.add(position)
                if position in given:
                    refuse_unlocated(equation.op, program.equations[equation.args[0]], equation.params, taken)
                if hides_switch(equation.params, order):
                    raise Unrecordable
                if switch := switch_of(equation.op, program.equations[equation.args[0]], equation, order):
                    found[position, equation] = switch
    return found


def _switches(integrand: Integrand, order: int, point: Any, arrays: Sequence[Any]) -> tuple[Any, Any, Any]:
    """The side of each element of each switch, the quantity that it tests, and whether the point has a path."""
    sides, quantities = [real(np.zeros(1))], [real(np.zeros(1))]
    switches = _switch_equations(integrand.paths, order, integrand.order)

    def apply(position: int, equation: Equation, operands: Sequence[Any]) -> Any:
        out = run_equation(position, equation, operands)
        if switch := switches.get((position, equation)):
            sides.append(real(switch.side_of(out, operands)).ravel())
            quantities.append(real(wrap(switch.crossing(*operands))).ravel())
        return out

    known = evaluate(integrand.paths, point, arrays, apply)[1]
    return np.concatenate(sides), np.concatenate(quantities), known


def _sides(integrand: Integrand, points: Any, *arrays: Any) -> tuple[Any, ...]:
    return tuple(_mapped(lambda point: _switches(integrand, 2, point, arrays)[::2], points))


def _moving_sides(integrand: Integrand, points: Any, parameters: Any, *arrays: Any) -> tuple[Any, ...]:
    """The sides of the switches that matter to the derivatives, and whether the parameters move each."""

    def at(point: Any) -> Sequence[Any]:
        switches: Callable[..., Any] = lambda parameters: _switches(
            integrand, integrand.order, point, (parameters, *arrays)
        )
        way = real(np.random.default_rng(0).uniform(1, 2, (1, parameters.size)))
        return switches(parameters)[0], linearized(lambda each: switches(each)[1], parameters, way)[1][0] != 0

    return tuple(_mapped(at, points))


def _cut(integrand: Integrand, place: Any, element: Any, arrays: Sequence[Any]) -> Any:
    """The place of a cut, which follows the threshold of one element of the switches. The first never moves."""

    def quantity(u: Any) -> Any:
        quantities = _switches(integrand, 2, u, arrays)[1]
        return np.sum(np.where(np.arange(quantities.size) == element, quantities, 0.0))

    # An end of the interval may be outside the integrand's domain.
    start = np.where(element > 0, place, 0.5)[None]
    moved, rate = start, linearized(quantity, start, real([[1.0]]))[1][0]
    for _ in range(integrand.order):
        moved = moved - np.where(rate != 0, variation(quantity(moved)) / rate, 0.0)
    return place + (moved - start)[0]


def _expansion(function: Callable[[Any], tuple[Any, Any]], parameters: Any, order: int) -> tuple[Any, Any]:
    """The derivatives up to `order` of a function's matrix, side by side in its rows; and its other result."""

    def derivatives(parameters: Any, order: int) -> tuple[list[Any], Any]:
        if not order:
            value, other = function(parameters)
            return [value], other

        def last(parameters: Any) -> Any:
            lower, other = derivatives(parameters, order - 1)
            return lower[-1], (lower, other)

        mode = jacrev if order == 1 and parameters.size > 8 else jacfwd
        highest, (lower, other) = mode(last, has_aux=True)(parameters)
        return [*lower, highest], other

    terms, other = derivatives(parameters, order)
    return np.concatenate([term.reshape(len(term), -1) for term in terms], axis=1), other


def _weighted(
    integrand: Integrand, nodes: Any, weights: Any, cuts: Any, arrays: Sequence[Any]
) -> tuple[Any, Any]:
    """The weighted sums of the expansion between two cuts, and a node that has no path, or else -1."""

    def sums(parameters: Any) -> tuple[Any, Any]:
        given, points, length = (parameters, *arrays[1:]), nodes, 1.0
        if cuts is not None:
            low, high = (_cut(integrand, place, element, given) for place, element in cuts)
            points, length = low + (high - low) * nodes, high - low
        values, known = _mapped(lambda point: evaluate(integrand.paths, point, given), points)
        if not any(path.expected for path in integrand.paths):
            return weights @ values * length, real(np.full(integrand.dimension, -1.0))
        return weights @ values * length, np.where(np.all(known), -1.0, points[np.argmin(known)])

    return _expansion(sums, arrays[0], integrand.order)


def _whole(integrand: Integrand, goal: Goal, *arrays: Any) -> Any:
    """The result by one rule over the whole cube."""
    nodes, weights = nodes_in(np.array([[0.0], [1.0]]).repeat(integrand.dimension, axis=1), False)
    sums = _weighted(integrand, real(nodes), real(weights), None, arrays)[0]
    error = np.sum(np.abs(sums[1:]), axis=0)
    status = np.where(excess(goal, integrand.blocks(), sums[0], error) <= 1, CONVERGED, UNCONVERGED)
    return [np.concatenate([real([status, np.max(error[: integrand.size]), len(nodes)]), sums[0]])]


def _on_boxes(integrand: Integrand, is_cut: bool, boxes: Any, cuts: Any, *arrays: Any) -> tuple[Any, ...]:
    on_box = lambda box: _weighted(integrand, *nodes_in(box, True), cuts if is_cut else None, arrays)
    return tuple(_mapped(on_box, boxes))


def _at_point(integrand: Integrand, is_cut: bool, point: Any, cuts: Any, *arrays: Any) -> tuple[Any, ...]:
    return _weighted(integrand, point, real([[1.0]]), cuts if is_cut else None, arrays)


def _in_batches(function: Callable[[Any], Sequence[Any]], stack: Any, size: int) -> list[Any]:
    """A function of stacks of one length, of a stack of any length."""
    padded = np.concatenate([stack, np.repeat(stack[:1], -len(stack) % size, axis=0)])
    batches = [function(padded[start : start + size]) for start in range(0, len(padded), size)]
    return [np.concatenate(parts)[: len(stack)] for parts in zip(*batches)]


class Quadrature:
    """The function on the host, from the integrand's arrays to a result.

    Args:
        weight: the options of ``scipy.integrate.quad`` for a weight function, whose ``wvar`` is then the first array,
            and its upper limit ``b``.
    """

    def __init__(self, integrand: Integrand, goal: Goal, is_hot: bool, weight: dict[str, Any] | None) -> None:
        self._integrand, self._goal, self._is_hot, self._weight = integrand, goal, is_hot, weight
        self._is_smooth = not _switch_equations(integrand.paths, 2, integrand.order) and not any(
            path.expected for path in integrand.paths
        )
        self._whole = kernel(_whole, integrand, goal) if self._is_smooth and not weight else None
        self.length = HEADER + integrand.blocks()[-1].stop

    def __call__(self, *given: Any) -> Any:
        arrays = contiguous(given)
        if self._whole and (result := self._whole(self._is_hot, *arrays)[0])[0] == CONVERGED:
            return result
        integrand, ends = self._integrand, np.array([[0.0, 0], [1, 0]])
        with np.errstate(all="ignore"):
            if self._weight:
                result = self._by_quadpack(ends, arrays[1:], self._weight | {"wvar": arrays[0].tolist()})
            elif self._is_smooth or integrand.dimension > 1 or (cuts := self._cuts(arrays)) is None:
                result = self._piece(ends, arrays, self._goal)
            else:
                goal = self._goal._replace(absolute=self._goal.absolute / (len(cuts) - 1))
                pieces = np.array([self._piece(cuts[k : k + 2], arrays, goal) for k in range(len(cuts) - 1)])
                return np.append(pieces[:, 0].max(), pieces[:, 1:].sum(axis=0))
            if not self._is_smooth and self._has_moving_jump(arrays[bool(self._weight) :]):
                result[0] = MOVING_JUMP
        return result

    def _scan(self, points: Any, arrays: Sequence[Any]) -> Any:
        scan = kernel(_sides, self._integrand)
        sides, known = _in_batches(
            lambda batch: scan(self._is_hot, batch, *arrays), points.reshape(-1, 1), _SCAN
        )
        if not known.all():
            raise UnknownPath(0, points.ravel()[known.argmin()][None])
        return np.nan_to_num(sides).reshape(*points.shape, -1)

    def _cuts(self, arrays: Sequence[Any]) -> Any:
        """Rows of a place and the element that changes sides there, with the ends; or None if there are too many."""
        points = np.clip(np.linspace(0, 1, _SCAN), 1e-9, 1 - 1e-9)[None]
        while True:
            sides = self._scan(points, arrays)
            changes = sides[:, 1:] != sides[:, :-1]
            rows, columns = np.nonzero(changes.any(axis=-1))
            low, high = points[rows, columns], points[rows, columns + 1]
            if len(low) > _MAX_CUTS:
                return None
            if np.all(high - low <= 1e-15 * high):
                break
            points = np.linspace(low, high, max(4, _SCAN // len(low)), axis=1)
        cuts = np.stack([high, changes[rows, columns].argmax(axis=-1)], axis=1)
        # A sign that is zero at one point changes twice, and leaves no room for nodes in between.
        return np.concatenate([[[0.0, 0]], cuts[np.diff(high, prepend=0) > 1e-14 * high], [[1.0, 0]]])

    def _has_moving_jump(self, arrays: Sequence[Any]) -> bool:
        if not self._integrand.order:
            return False
        points = np.random.default_rng(0).uniform(size=(16 * _SCAN, self._integrand.dimension))
        if self._weight and self._weight["b"] > 1:
            points = points / (1 - points)
        sides, moves = kernel(_moving_sides, self._integrand)(self._is_hot, points, *arrays)
        return bool(np.any((np.nan_to_num(sides) != np.nan_to_num(sides[0])).any(axis=0) & moves.any(axis=0)))

    def _applied(self, rule: Any, where: Any, cuts: Any, arrays: Sequence[Any]) -> Any:
        sums, unknown = kernel(rule, self._integrand, bool(cuts[:, 1].any()))(
            self._is_hot, where, cuts, *arrays
        )
        for point in unknown.reshape(-1, self._integrand.dimension):
            if point[0] != -1:
                raise UnknownPath(0, point)
        return sums

    def _piece(self, cuts: Any, arrays: Sequence[Any], goal: Goal) -> Any:
        integrand, applied = self._integrand, []

        def rule(boxes: Any) -> Any:
            applied.append(len(boxes))
            on_batch = lambda batch: [self._applied(_on_boxes, batch, cuts, arrays)]
            return _in_batches(on_batch, boxes, batch_size(integrand.dimension))[0]

        first = round(batch_size(integrand.dimension) ** (1 / integrand.dimension))
        estimate = subdivide(rule, integrand.dimension, goal, integrand.blocks(), first)
        if estimate.diverges_at_end:
            # Where a singularity moves with a limit, the partial derivatives diverge and only their sum is finite.
            # On nodes that they all share, and that suit the value, the divergent parts cancel.
            estimate = subdivide(rule, integrand.dimension, goal, integrand.blocks()[:1], 1)
            is_coarse = np.min(estimate.boxes[:, 1] - estimate.boxes[:, 0]) >= _COARSE
            estimate = estimate._replace(converged=estimate.converged and is_coarse)
        if not estimate.converged and integrand.dimension == 1:
            return self._by_quadpack(cuts, arrays, {"b": 1.0})
        error, count = estimate.error[: integrand.size].max(), sum(applied) * 21**integrand.dimension
        return np.r_[CONVERGED if estimate.converged else UNCONVERGED, error, count, estimate.total]

    def _by_quadpack(self, cuts: Any, arrays: Sequence[Any], options: dict[str, Any]) -> Any:
        """Each coefficient by itself. QUADPACK extrapolates at singularities, and has the weight functions."""
        at = functools.cache(lambda u: self._applied(_at_point, np.array([[u]]), cuts, arrays)[0])
        goal, blocks = self._goal, self._integrand.blocks()
        options = {"a": 0.0, "epsabs": goal.absolute, "epsrel": goal.relative, "limit": goal.limit} | options
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", scipy.integrate.IntegrationWarning)
            found = [
                scipy.integrate.quad(lambda u, k=k: at(u)[k], full_output=1, **options)
                for k in range(blocks[-1].stop)
            ]
        total, error = np.array([each[:2] for each in found]).T
        # Rounding often keeps it from a tight tolerance, with a result that is good all the same.
        lenient = Goal(10 * goal.absolute, max(10 * goal.relative, 1e-7), goal.limit)
        is_good = excess(lenient, blocks, total, error) <= 1 and not any(
            "diverg" in "".join(x[3:4]) for x in found
        )
        return np.r_[
            CONVERGED if is_good else UNCONVERGED, error[blocks[0]].max(), at.cache_info().misses, total
        ]
