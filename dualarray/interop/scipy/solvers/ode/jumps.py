"""Derivatives across a jump of the right-hand side.

A change of the parameters moves the time of a jump by some ``delta``. So the solution follows the old right-hand side
for that much longer, and then the new one back for as long. Both are steps of length zero, which change only the
derivatives. Switches that change together are taken one element at a time, in the order of the program.

Note [Rest]. A state may rest on a threshold, as an empty tank does, until a jump sets it going. The polynomial of
that step stirs from its start, so the threshold seems to be crossed before the cause, and does so again at each try.
So the state is put back, and the step is finished without looking for jumps. If the cause moves with the parameters,
the derivative is refused.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.interop.scipy.solvers.arrays import array, real
from dualarray.interop.scipy.solvers.ode.runge_kutta import advanced
from dualarray.interop.scipy.solvers.ode.segments import rate_of
from dualarray.interop.scipy.solvers.ode.system import System
from dualarray.transforms.solver_support import Fault, any_slice, constant, linearized, variation

_SLIDES = Fault(
    "the solution slides along a jump of the right-hand side", "Smooth the jump, as tanh does sign."
)
_LEAVES_REST = Fault(
    "the right-hand side jumps as a quantity leaves the threshold on which it rested, at a time that moves",
    "Start a second integration at that time, or move the threshold well beyond atol from the resting value.",
)
#: The right-hand side has caused a crossing if one step at its rate goes at least this much of the way.
_LEAST_TRAVEL = 0.1


class Point(NamedTuple):
    t: Any
    y: Any


class Surroundings(NamedTuple):
    """The point just before a jump, and the two ends of the step in which it was found. All are constants."""

    before: Point
    start: Point
    end: Point


class _Readings(NamedTuple):
    """For all elements of all switches in a row: the quantity, its rate, and whether it is held on the wrong side."""

    quantities: Any
    rates: Any
    wrong: Any

    def crossed(self, start: "_Readings", travel: Any) -> Any:
        """Whether any has changed sides since `start`, over a distance that `travel` accounts for."""
        distance = self.quantities - start.quantities
        return np.any(self.wrong & ~(travel * np.sign(distance) < _LEAST_TRAVEL * np.abs(distance)))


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

    def readings(self, t: Any, y: Any) -> _Readings:
        """Those at a point, as constants."""
        y = constant(y)
        slope, crossings = self._system.held(t, y, self.sides)
        slope = constant(slope)

        def quantities(moved: Any) -> Any:
            found = self._system.held(moved, y + (moved - t) * slope, self.sides)[1]
            return np.concatenate([real([0.0]), *[np.ravel(each.quantity) for each in found]])

        values, rates = linearized(quantities, constant(t), real([1.0]))
        wrong = [np.ravel(each.natural != each.taken) for each in crossings]
        return _Readings(constant(values), rates[0], np.concatenate([array([False]), *wrong]))

    def first_change(self, t: Any, y: Any) -> tuple[int, Any, Any] | None:
        """The first switch that is held on the wrong side, its first such element, and its sides with that freed."""
        for number, crossing in enumerate(self._system.held(t, constant(y), self.sides)[1]):
            wrong = (crossing.natural != crossing.taken) & ~np.isnan(constant(crossing.quantity))
            if any_slice(wrong):
                element = wrong & (np.cumsum(wrong.ravel()).reshape(wrong.shape) == 1)
                return number, element, np.where(element, crossing.natural, crossing.taken)
        return None


class Passage(NamedTuple):
    """`y` with the derivatives that a jump adds, whether only quantities at rest crossed, and why it has none."""

    y: Any
    from_rest: Any
    fault: Fault | None


def across_jump(system: System, around: Surroundings, t: Any, y: Any) -> Passage:
    """The passage to `y`, which is just past a jump. See Note [Rest]."""
    side, changes = _Side(system, *around.before, []), []
    start, here, h = side.readings(*around.start), side.readings(t, y), around.end.t - around.start.t
    from_rest = ~(here.crossed(start, h * start.rates) | here.crossed(start, h * here.rates))
    if any_slice(from_rest):
        rests = from_rest & (side.slope(*around.start) == 0)
        y = y + np.where(rests, around.start.y - constant(y), 0)
        if any_slice(from_rest & side.readings(*around.end).crossed(start, h * start.rates)):
            # The parameters may reach the state in no other way, and it must depend on them to be refused.
            tested = sum(np.sum(crossing.quantity) for crossing in system.held(t, y, side.sides)[1])
            return Passage(y + np.where(array(False), tested, 0.0), from_rest, _LEAVES_REST)
    while change := side.first_change(t, y):
        number, element, freed = change
        rate = np.where(from_rest, 0.0, side.rate(t, y, number, element))
        changes.append((number, element, rate))
        delta, moved = real(0.0), y
        for _ in range(system.order):
            error = variation(side.quantity(t + delta, moved, number, element))
            delta = delta - np.where(rate == 0, 0.0, error / rate)
            moved = advanced(side.slope, t, y, delta, system.order)
        side = _Side(system, *around.before, [*side.sides[:number], freed])
        y = advanced(side.slope, t + delta, moved, -delta, system.order)
    slides = array(False)
    for number, element, rate in changes:
        slides = slides | (side.rate(t, y, number, element) * rate < -1e-6 * rate * rate)
    return Passage(y, from_rest, _SLIDES if any_slice(slides) else None)
