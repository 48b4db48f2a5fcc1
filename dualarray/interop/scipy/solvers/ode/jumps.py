"""Derivatives across a jump of the right-hand side.

A change of the parameters moves the time of a jump by some ``delta``. So the solution follows the old right-hand side
for that much longer, and then the new one back for as long. Both are steps of length zero, which change only the
derivatives. Switches that change together are taken one element at a time, in the order of the program.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dualarray.interop.scipy.solvers.arrays import array, real
from dualarray.interop.scipy.solvers.ode.runge_kutta import advanced
from dualarray.interop.scipy.solvers.ode.segments import rate_of
from dualarray.interop.scipy.solvers.ode.system import System
from dualarray.transforms.solver_support import any_slice, constant, variation


class _Side:
    """The right-hand side with all its switches held: the first on `sides`, and the rest as they are at a point."""

    def __init__(self, system: System, t: Any, y: Any, sides: Sequence[Any]) -> None:
        self._system = system
        self.sides = [crossing.taken for crossing in system.held(t, constant(y), sides)[1]]

    def slope(self, t: Any, y: Any) -> Any:
        return self._system.held(t, y, self.sides)[0]

    def quantity(self, t: Any, y: Any, number: int, element: Any) -> Any:
        """What one element of one switch tests."""
        return np.sum(np.where(element, self._system.held(t, y, self.sides)[1][number].quantity, 0.0))

    def rate(self, t: Any, y: Any, number: int, element: Any) -> Any:
        """How fast that quantity changes along the solution."""
        y, slope = constant(y), constant(self.slope(t, y))
        return rate_of(lambda moved: self.quantity(moved, y + (moved - t) * slope, number, element), t)

    def first_change(self, t: Any, y: Any) -> tuple[int, Any, Any] | None:
        """The first switch that is held on the wrong side, its first such element, and its sides with that freed."""
        for number, crossing in enumerate(self._system.held(t, constant(y), self.sides)[1]):
            wrong = (crossing.natural != crossing.taken) & ~np.isnan(constant(crossing.quantity))
            if any_slice(wrong):
                element = wrong & (np.cumsum(wrong.ravel()).reshape(wrong.shape) == 1)
                return number, element, np.where(element, crossing.natural, crossing.taken)
        return None


def across_jump(system: System, t_before: Any, y_before: Any, t: Any, y: Any) -> tuple[Any, Any]:
    """`y`, which is just past a jump, with its derivatives; and whether the solution turns back into the jump."""
    side, changes = _Side(system, t_before, y_before, []), []
    while change := side.first_change(t, y):
        number, element, freed = change
        rate = side.rate(t, y, number, element)
        changes.append((number, element, rate))
        delta, moved = real(0.0), y
        for _ in range(system.order):
            error = variation(side.quantity(t + delta, moved, number, element))
            delta = delta - np.where(rate == 0, 0.0, error / rate)
            moved = advanced(side.slope, t, y, delta, system.order)
        side = _Side(system, t_before, y_before, [*side.sides[:number], freed])
        y = advanced(side.slope, t + delta, moved, -delta, system.order)
    slides = array(False)
    for number, element, rate in changes:
        slides = slides | (side.rate(t, y, number, element) * rate < -1e-6 * rate * rate)
    return y, slides
