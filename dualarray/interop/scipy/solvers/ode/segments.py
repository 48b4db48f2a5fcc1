"""The solution within one step, and the times in it at which something happens."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualarray.interop.scipy.solvers.arrays import array, real
from dualarray.interop.scipy.solvers.ode.runge_kutta import advanced
from dualarray.interop.scipy.solvers.ode.system import EPS, System
from dualarray.loops.sites import rolled
from dualarray.transforms.solver_support import any_slice, constant, linearized, variation

#: Beyond this stiffness the right-hand side magnifies the state's error, and the interpolant's slope is the better.
_STIFF = 30.0
#: A jump is bracketed within this fraction of a step, and must be this large relative to the slopes around it.
_BRACKET, _SMALLEST_JUMP = 2.0**-40, 1e-7


def polynomial_at(coefficients: Any, theta: Any) -> Any:
    """The polynomial with these rows of coefficients, from the constant up."""
    total = coefficients[-1]
    for power in reversed(range(len(coefficients) - 1)):
        total = total * theta + coefficients[power]
    return total


class Segment(NamedTuple):
    """A step from `t` to ``t + h``, with the coefficients of `y` as a polynomial in the fraction of the step."""

    t: Any
    h: Any
    coefficients: Any
    stiffness: Any

    def at(self, t: Any) -> Any:
        return polynomial_at(self.coefficients, (t - self.t) / self.h)

    def moving_with(self, system: System, t: Any) -> Any:
        """`y` at a time that has derivatives."""
        fixed = constant(t)
        exact = advanced(system.slope, fixed, self.at(fixed), variation(t), system.order)
        return np.where(self.stiffness > _STIFF, self.at(t), exact)

    def frozen(self) -> "Segment":
        return Segment(self.t, self.h, constant(self.coefficients), self.stiffness)


def rate_of(function: Callable[[Any], Any], t: Any) -> Any:
    """The derivative of a function of one number, as a constant."""
    return linearized(function, constant(t), real([1.0]))[1][0]


@rolled
def event_time(
    function: Callable[[Any, Any], Any], segment: Segment, stop: Any, first: Any, last: Any
) -> Any:
    """The time before `stop` by which `function` has just changed sign. `first` and `last` are its end values.

    The Illinois rule keeps a bracket and converges faster than linearly; every third point is the midpoint.
    """
    segment, count = segment.frozen(), array(0)
    low, high, at_low, at_high = segment.t, np.where(first == 0, segment.t, stop), first, last
    going, moved_high = (first * np.sign(last) < 0), array(False)
    while any_slice(going):
        secant = low + (high - low) * (at_low / (at_low - at_high))
        is_inside = ((secant - low) * (high - secant) > 0) & (count % 3 < 2)
        t = np.where(is_inside, secant, (low + high) / 2)
        value = constant(function(t, segment.at(t)))
        crossed = value * np.sign(first) <= 0
        damping = np.where(crossed == moved_high, 0.5, 1.0)
        low, high = np.where(going & ~crossed, t, low), np.where(going & crossed, t, high)
        at_low, at_high = (
            np.where(crossed, at_low * damping, value),
            np.where(crossed, value, at_high * damping),
        )
        moved_high, count = crossed, count + 1
        going = going & (value != 0) & (np.abs(high - low) > 2 * EPS * (np.abs(high) + np.abs(segment.h)))
    return high


def event_point(
    system: System, function: Callable[[Any, Any], Any], segment: Segment, t: Any
) -> tuple[Any, Any, Any]:
    """The time and state of an event with their derivatives, and whether it has none as it only touches zero."""
    if not system.order:
        return t, segment.at(t), array(False)
    known = segment.frozen()
    slope = np.where(segment.stiffness > _STIFF, rate_of(known.at, t), constant(system.slope(t, known.at(t))))
    rate = rate_of(lambda moved: function(moved, known.at(t) + (moved - t) * slope), t)
    touches = ~(np.abs(rate) > 0)
    rate, moved, y = np.where(touches, 1.0, rate), t, segment.at(t)
    for _ in range(system.order):
        moved = moved - variation(function(moved, y)) / rate
        y = segment.moving_with(system, moved)
    return moved, y, touches


@rolled
def first_jump(system: System, segment: Segment, stop: Any, first: Any, last: Any) -> tuple[Any, Any, Any]:
    """Whether the right-hand side jumps before `stop`, and the times just before and after the first jump.

    `first` and `last` are its signature and value at the two ends. For second derivatives a kink is a jump.
    """
    segment, scale = segment.frozen(), np.abs(first[1]) + np.abs(last[1])
    (side, before), (other_side, after) = first, last
    low, high, going, found = segment.t, stop, first[0] != last[0], array(False)
    while any_slice(going):
        t = (low + high) / 2
        signature, slope = system.signature(t, segment.at(t))
        raises, lowers = going & (signature == side), going & (signature != side)
        low, before = np.where(raises, t, low), np.where(raises, slope, before)
        high, after = np.where(lowers, t, high), np.where(lowers, slope, after)
        other_side = np.where(lowers, signature, other_side)
        narrow = going & (np.abs(high - low) <= _BRACKET * np.abs(segment.h) + 2 * EPS * np.abs(high))
        is_level = np.abs(after - before) <= _SMALLEST_JUMP * (scale + np.abs(before))
        jumps = ~np.all(is_level) | (system.order > 1)
        found, passed = found | (narrow & jumps), narrow & ~jumps
        low, before, side = (
            np.where(passed, high, low),
            np.where(passed, after, before),
            np.where(passed, other_side, side),
        )
        high, after = np.where(passed, stop, high), np.where(passed, last[1], after)
        other_side = np.where(passed, last[0], other_side)
        going = going & ~found & (side != last[0])
    # At the threshold itself both sides of a kink are equal, and a quotient may be 0 / 0.
    margin = _BRACKET * (segment.h + np.sign(segment.h) * np.abs(high))
    low = np.where(np.abs(low - segment.t) > np.abs(margin), low - margin, segment.t)
    return found, low, np.where(np.abs(stop - high) > np.abs(margin), high + margin, stop)
