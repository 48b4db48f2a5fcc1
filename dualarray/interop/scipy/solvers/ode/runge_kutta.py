"""Explicit Runge-Kutta pairs, with the coefficients and the step-size control that SciPy documents."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualarray.interop.scipy.solvers.arrays import array, real
from dualarray.interop.scipy.solvers.ode.system import System
from dualarray.loops.sites import rolled
from dualarray.transforms.solver_support import constant


class Tableau(NamedTuple):
    """Stage `stages` is the slope at the end of the step. Any after it serve only the interpolant.

    Attributes:
        a: row ``s`` has the weights of the earlier stages in the state of stage ``s``.
        errors: the weights in one estimate of the error, or in two of different orders.
        dense: row ``k`` has the weights in the interpolant's coefficient of ``theta ** (k + 1)``.
        error_order: the power of the step size to which the error is proportional.
    """

    a: Any
    c: Any
    errors: Any
    dense: Any
    stages: int
    error_order: int


def _interpolant_of_order_7(b: Any, higher: Any) -> Any:
    """DOP853's is a cubic Hermite interpolant plus multiples of ``theta ** i * (1 - theta) ** j``."""
    first, last = np.eye(len(b))[[0, 12]]
    weights = np.array([b, first - b, 2 * b - first - last, *higher])
    theta = np.polynomial.Polynomial([0, 1])
    basis = [(theta ** (k // 2 + 1) * (1 - theta) ** ((k + 1) // 2)).coef for k in range(7)]
    return np.array([np.pad(each, (0, 8 - len(each)))[1:] for each in basis]).T @ weights


@functools.cache
def tableau(method: str) -> Tableau:
    import scipy.integrate

    table = getattr(scipy.integrate, method)
    stages, is_high = len(table.B), method == "DOP853"
    c = np.r_[table.C, 1, table.C_EXTRA if is_high else []]
    a = np.zeros((len(c), len(c)))
    a[:stages, : table.A.shape[1]], a[stages, :stages] = table.A, table.B
    errors = np.zeros((1 + is_high, len(c)))
    errors[:, : stages + 1] = [table.E5, table.E3] if is_high else table.E
    if is_high:
        a[stages + 1 :] = table.A_EXTRA
    dense = _interpolant_of_order_7(a[stages], table.D) if is_high else table.P.T
    return Tableau(a, c, errors, dense, stages, table.error_estimator_order + 1)


def advanced(slope: Callable[[Any, Any], Any], t: Any, y: Any, delta: Any, order: int) -> Any:
    """The solution at ``t + delta``, where `delta` is zero and has derivatives. Those up to `order` are exact."""
    if order <= 1:
        return y + delta * slope(t, y)
    if order == 2:
        return y + delta * slope(t + delta / 2, y + delta / 2 * slope(t, y))
    table = tableau("RK45" if order <= 5 else "DOP853")
    slopes = [slope(t, y)]
    for stage in range(1, table.stages):
        slopes.append(
            slope(t + table.c[stage] * delta, y + delta * (table.a[stage, :stage] @ np.stack(slopes)))
        )
    return y + delta * (table.a[table.stages, : table.stages] @ np.stack(slopes))


class Attempt(NamedTuple):
    """One try at a step.

    Attributes:
        factor: the size of the next try, relative to this one's.
        stages: what the stepper needs to make the interpolant.
        stiffness: an estimate of the step size times the fastest rate of the system.
        memory: what the stepper keeps for the next try.
        slopes: how many it took.
    """

    accepted: Any
    state: Any
    factor: Any
    stages: Any
    stiffness: Any
    memory: tuple[Any, ...]
    slopes: Any


def step_factor(error: Any, order: int, safety: float = 0.9) -> Any:
    """By how much to change the step size after this error, of which 1 is the tolerance. NaN shrinks it."""
    return np.minimum(np.fmax(safety * error ** (-1 / order), 0.2), 10.0)


class RungeKutta:
    """Its memory is the slope at the current point, and whether the last try was rejected."""

    is_implicit = False

    def __init__(self, system: System, method: str) -> None:
        table = tableau(method)
        self._system, self._stages, self._count = system, table.stages, len(table.c)
        self._a, self._errors, self._dense = (
            array(x, system.dtype) for x in (table.a, table.errors, table.dense)
        )
        self._c = real(table.c)
        self.degree, self.error_order = len(table.dense), table.error_order

    def start(self, t: Any, state: Any) -> tuple[None, tuple[Any, ...]]:
        return None, (self._system.rate(t, state), array(False))

    @rolled
    def _fill(self, slopes: Any, t: Any, state: Any, h: Any, first: int, stop: int) -> None:
        for stage in range(first, stop):
            slopes[stage] = self._system.rate(t + self._c[stage] * h, state + h * (self._a[stage] @ slopes))

    def attempt(self, t: Any, state: Any, h: Any, matrices: None, memory: tuple[Any, ...]) -> Attempt:
        system, last = self._system, self._stages
        slope, was_rejected = memory
        slopes = array(np.zeros((self._count, state.size)), system.dtype)
        slopes[0] = slope
        self._fill(slopes, t, state, h, 1, last + 1)
        new = state + h * (self._a[last] @ slopes)

        known = constant(slopes)
        weights = system.weights(t, h, np.maximum(np.abs(constant(state)), np.abs(constant(new))))
        squares = system.squares(self._errors[0] @ known, weights)
        if len(self._errors) > 1:  # the estimate of lower order turns the other into one of order 8
            total = squares + system.squares(self._errors[1] @ known, weights) / 100
            squares = np.where(total == 0, 0, squares * squares / total)
        error = np.abs(h) * np.sqrt(np.max(squares))
        accepted, factor = error < 1, step_factor(error, self.error_order)

        # The last two stages are at one time, so their difference shows how the slope changes with the state.
        apart = ((self._a[last] - self._a[last - 1]) @ known)[: system.size]
        change = (known[last] - known[last - 1])[: system.size]
        stiffness = np.sqrt(np.sum(np.abs(change) ** 2) / np.sum(np.abs(apart) ** 2))
        memory = np.where(accepted, slopes[last], slope), ~accepted
        factor = np.where(was_rejected, np.minimum(factor, 1.0), factor)
        return Attempt(accepted, new, factor, slopes, stiffness, memory, last)

    def interpolant(self, t: Any, state: Any, h: Any, stages: Any) -> Any:
        """The coefficients of the state as a polynomial in the fraction of the step, from the constant up."""
        slopes = stages.copy()
        self._fill(slopes, t, state, h, self._stages + 1, self._count)
        return np.concatenate([state[None], h * (self._dense @ slopes)])
