"""The derivative of a minimum, from the Karush-Kuhn-Tucker conditions.

The bounds and constraints that are active at the minimum hold as equations, and the others are dropped. Which are
active is data, so every constraint keeps a multiplier, whose equation says that it is zero if it is inactive.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from dualarray.interop.scipy.host import host_call
from dualarray.interop.scipy.solvers.arrays import array, real
from dualarray.interop.scipy.solvers.optimization.derivatives import gradient
from dualarray.transforms.implicit import SINGULAR, differentiable_root
from dualarray.transforms.solver_support import any_slice, constant, derivative_order, linearized, variation

#: A limit can be active within this distance, relative to the solution; an interior method stops short of it.
_NEAR = 1e-3


class Limits(NamedTuple):
    """``lower <= function(x) <= upper``, for vectors."""

    function: Any
    lower: Any
    upper: Any


class Minimum(NamedTuple):
    """The point, and zeros that have the derivatives of the objective there."""

    x: Any
    change: Any


def _candidates(x: Any, rows: Any, below: Any, above: Any) -> tuple[Any, Any, Any]:
    """Each limit that is near: its row, 1 if it is the lower and -1 if the upper, and how far inside the point is."""
    reach = np.linalg.norm(rows, axis=1) * _NEAR * (np.abs(x).max() + 0.1)
    low, high = np.flatnonzero(below <= reach), np.flatnonzero(above <= reach)
    return np.r_[low, high], np.r_[np.ones(len(low)), -np.ones(len(high))], np.r_[below[low], above[high]]


def _estimated_multipliers(x: Any, slope: Any, rows: Any, below: Any, above: Any) -> Any:
    """Those of the limits that are near which best explain the gradient, with the signs that a minimum needs."""
    rows, multipliers = np.concatenate([np.eye(len(x)), rows]), np.zeros(len(below))
    places, signs, _ = _candidates(x, rows, below, above)
    if len(places) and np.isfinite(slope).all() and np.isfinite(rows).all():
        np.add.at(
            multipliers,
            places,
            signs * optimize.nnls(rows[places].T * signs, slope, maxiter=30 * len(places))[0],
        )
    return multipliers


def _active_sides(
    x: Any, slope: Any, rows: Any, below: Any, above: Any, multipliers: Any, hessian: Any
) -> Any:
    """For each row, 1 if its lower limit is active, -1 if its upper is, and otherwise 0.

    A gradient that is only the solver's error can point at a limit that is merely near. The quadratic model tells: its
    minimum on an active set must have multipliers of the right sign, and keep within the other limits.
    """
    rows, sides = np.concatenate([np.eye(len(x)), rows]), np.sign(multipliers)
    is_equation = below + above == 0
    places, signs, gaps = _candidates(x, rows, below, above)
    sides[is_equation] = 1
    for _ in range(2 * len(places) if np.isfinite(hessian).all() else 0):
        active = sides[places] == signs
        normals = rows[places[active]] * signs[active, None]
        system = np.block([[hessian, -normals.T], [normals, np.zeros((len(normals),) * 2)]])
        try:
            step, pushes = np.split(np.linalg.solve(system, -np.r_[slope, gaps[active]]), [len(x)])
        except np.linalg.LinAlgError:
            break
        pushes[is_equation[places[active]]] = 0
        margins = np.where(sides[places] == 0, gaps + signs * (rows[places] @ step), 0)
        if pushes.min(initial=0) < 0:
            sides[places[active][pushes.argmin()]] = 0
        elif margins.min() < -1e-12 * (np.abs(x).max() + np.abs(gaps).max()):
            sides[places[margins.argmin()]] = signs[margins.argmin()]
        else:
            break
    return sides


class _Conditions:
    """The equations for the point and the constraints' multipliers, with the active set that `x` has."""

    def __init__(
        self, objective: Callable[[Any], Any], x: Any, bounds: Limits, constraints: Limits | None
    ) -> None:
        self._objective, self._constraints, self._size = objective, constraints, x.size
        lower, upper, values, rows = bounds.lower, bounds.upper, x, real(np.zeros((0, x.size)))
        identity = real(np.eye(x.size))
        if constraints:
            value, columns = linearized(constraints.function, x, identity)
            values, rows = np.concatenate([x, value]), columns.T
            lower, upper = (
                np.concatenate([lower, constraints.lower]),
                np.concatenate([upper, constraints.upper]),
            )
        known = [x, gradient(objective)(x), rows, values - lower, upper - values]
        estimate = host_call(_estimated_multipliers, known, (), values.shape, float)
        hessian = linearized(gradient(lambda x: self._lagrangian(x, estimate[x.size :])), x, identity)[1]
        self._sides = host_call(_active_sides, [*known, estimate, hessian], (), values.shape, float)
        self._targets = np.where(self._sides > 0, lower, np.where(self._sides < 0, upper, 0.0))
        self._multipliers = np.where(self._sides == 0, 0.0, estimate)
        self.start = np.concatenate([x, self._multipliers[x.size :]])

    def _lagrangian(self, x: Any, multipliers: Any) -> Any:
        if not self._constraints:
            return self._objective(x)
        return self._objective(x.copy()) - multipliers @ self._constraints.function(x)

    def _values(self, x: Any) -> Any:
        return np.concatenate([x, self._constraints.function(x.copy())]) if self._constraints else x

    def __call__(self, unknowns: Any) -> Any:
        x, multipliers = unknowns[: self._size].copy(), unknowns[self._size :]
        free = np.concatenate([gradient(lambda x: self._lagrangian(x, multipliers))(x), multipliers])
        return np.where(self._sides == 0, free, self._values(x) - self._targets)

    def envelope(self, x: Any) -> Any:
        """What has the first derivatives of the minimum, although `x` is a constant."""
        return self._objective(x.copy()) - self._multipliers @ (self._values(x) - self._targets)


def differentiable_minimum(
    name: str,
    objective: Callable[[Any], Any],
    x: Any,
    succeeded: Any,
    bounds: tuple[Any, Any] | None = None,
    constraints: Limits | None = None,
) -> Minimum:
    """The vector `x`, at which `objective` is least, with its derivatives."""
    x, succeeded = constant(x), array(succeeded)
    equations, start, envelope = gradient(objective), x, objective
    if bounds or constraints:
        lower, upper = (np.broadcast_to(real(each), x.shape) for each in bounds or (-np.inf, np.inf))
        with np.errstate(all="ignore"):
            equations = conditions = _Conditions(objective, x, Limits(np.copy, lower, upper), constraints)
        start, envelope = conditions.start, conditions.envelope
    root = differentiable_root(name, equations, start, succeeded)
    # Where many points are as low, none has a derivative, but how low they are has a first one.
    if root.fault is SINGULAR and derivative_order(root.x) == 1 and not any_slice(~succeeded):
        return Minimum(root.x[: x.size], variation(envelope(x.copy())))
    return Minimum(root.x[: x.size], variation(objective(root.x[: x.size].copy())))
