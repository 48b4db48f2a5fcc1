"""A right-hand side with its tolerances, as the steppers see it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.conversions import BatchedValueError
from dualarray.core.values import has_derivative
from dualarray.interop.scipy.solvers.arrays import array, real
from dualarray.interop.scipy.solvers.probe import Crossing, ProbeLevel, direction_for
from dualarray.loops.sites import rolled
from dualarray.loops.symbols import NotRollable
from dualarray.transforms.solver_support import constant, linearized

EPS = float(np.finfo(float).eps)
#: The probe's error may be this many times the tolerance. In most problems the state then sets the steps, as in SciPy.
_SLACK = 5.0
#: A step this short, relative to the time, is judged by the state alone: the probe must not make a solver fail.
_SHORTEST_PROBED = 1e5 * EPS


@rolled(required=True)
def _in_native_loop(function: Callable[[Any, Any], Any], t: Any, y: Any) -> Any:
    slope, is_due = np.zeros_like(y), array(True)
    while is_due:
        slope, is_due = function(t, y), array(False)
    return slope


class System:
    """``y' = function(t, y)``. A *state* is a vector of `y` and then, if `order` is not 0, its probe.

    See Note [Probe].

    Args:
        order: that of the derivatives being taken.
    """

    def __init__(
        self, name: str, function: Callable[[Any, Any], Any], y0: Any, rtol: Any, atol: Any, order: int
    ) -> None:
        self.name, self._function, self.order = name, function, order
        self.size, self.dtype = y0.size, y0.dtype
        self.rows = 2 if order else 1
        self.rtol, self.atol = rtol, atol

    def initial_state(self, y0: Any) -> Any:
        if not self.order:
            return y0
        moves = has_derivative(y0._read())
        return np.concatenate([y0, direction_for(y0._read(), 0) if moves else np.zeros_like(y0)])

    def slope(self, t: Any, y: Any) -> Any:
        """The right-hand side as a vector."""
        slope = array(self._function(t, y.copy()), self.dtype)
        if slope.size not in (1, self.size):
            raise ValueError(
                f"{self.name}: the right-hand side must return {self.size} numbers, as y0 has, "
                f"received shape {slope.shape}"
            )
        return np.broadcast_to(slope.ravel(), self.size)

    def first_slope(self, t: Any, y: Any) -> Any:
        """`slope` outside the loop over the steps. Under `vmap`, only a native loop can take each slice's branches."""
        try:
            return self.slope(t, y)
        except BatchedValueError as error:
            try:
                return _in_native_loop(self.slope, t, y)
            except NotRollable:
                raise error from None

    def rate(self, t: Any, state: Any) -> Any:
        """The derivative of a state in time."""
        if not self.order:
            return self.slope(t, state)
        slope, change = ProbeLevel(1).observe(
            self.slope, (t, state[: self.size]), constant(state[self.size :])
        )
        return np.concatenate([slope, np.where(np.isfinite(change), change, 0)])

    def signature(self, t: Any, y: Any) -> tuple[Any, Any]:
        """A number that changes when a switch that has a derivative changes sides, and the right-hand side."""
        signature = real(np.zeros(1))
        slope, _ = ProbeLevel(self.order, signature).observe(self.slope, (t, constant(y)), np.zeros_like(y))
        return signature[0], constant(slope)

    def held(self, t: Any, y: Any, sides: Sequence[Any]) -> tuple[Any, list[Crossing]]:
        """The right-hand side with its first switches held on these sides, and all its switches."""
        level = ProbeLevel(self.order, sides=sides)
        return level.observe(self.slope, (t, y), np.zeros_like(y))[0], level.crossings

    def jacobian(self, t: Any, y: Any) -> Any:
        """The transposed Jacobian of the right-hand side, as a constant that is finite."""
        identity = array(np.eye(self.size), self.dtype)
        jacobian = linearized(lambda y: self.slope(t, y), constant(y), identity)[1]
        return np.where(np.isfinite(jacobian), jacobian, 0)

    def weights(self, t: Any, h: Any, magnitude: Any) -> Any:
        """The reciprocal of the error that each element of a state of this magnitude may have, in rows."""
        magnitude = magnitude.reshape(self.rows, self.size)
        allowed = self.atol + self.rtol * magnitude[0]
        if not self.order:
            return (1 / allowed)[None]
        # The probe's scale is arbitrary, so near its zeros it is held to the state's tolerance, scaled to its size.
        probe, largest = magnitude[1], np.max(magnitude[1])
        floor = np.fmin(allowed * largest / np.max(magnitude[0]), self.rtol * largest / 10)
        trust = np.where(np.abs(h) > _SHORTEST_PROBED * np.abs(t), 1 / _SLACK, 0.0)
        return np.stack([1 / allowed, trust / (self.atol + self.rtol * probe + floor + np.finfo(float).tiny)])

    def squares(self, error: Any, weights: Any) -> Any:
        """The mean square of the weighted errors of one or more states, for `y` and for the probe."""
        scaled = np.abs(constant(error)).reshape(-1, self.rows, self.size) * weights
        return np.mean(scaled * scaled, axis=(0, 2))
