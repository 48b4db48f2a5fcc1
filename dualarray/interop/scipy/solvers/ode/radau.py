"""The implicit Radau IIA method of order 5 (Hairer and Wanner, Solving Ordinary Differential Equations II, IV.8).

The increments ``Z`` of the three stages solve ``inv(A) Z = h f(t + c h, y + Z)``, by Newton's method with a constant
Jacobian ``J``. In a basis in which ``inv(A)`` is one real number and one rotation ``[[a, b], [-b, a]]``, that takes the
inverse of ``real - h J``, and with ``M = a - h J`` the matrices ``P = inv(M + b**2 inv(M))`` and ``Q = b inv(M) P``.
The iterations are differentiated as they are, and the probe shows when their derivatives have converged too.
"""

from typing import Any, NamedTuple

import numpy as np

from dualarray.array.dualarray import wrap
from dualarray.interop.scipy.solvers.arrays import array, real
from dualarray.interop.scipy.solvers.ode.runge_kutta import Attempt, step_factor
from dualarray.interop.scipy.solvers.ode.system import EPS, System
from dualarray.linalg.primitives.inverses import inverse
from dualarray.loops.sites import rolled
from dualarray.transforms.solver_support import any_slice, constant

_NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
_POWERS = np.arange(1, 4)
#: From the increments to the coefficients of the collocation polynomial, and to its slopes at the nodes.
_COEFFICIENTS = np.linalg.inv(_NODES[:, None] ** _POWERS)
_SLOPES = (_POWERS * _NODES[:, None] ** (_POWERS - 1)) @ _COEFFICIENTS


def _real_basis() -> Any:
    values, vectors = np.linalg.eig(_SLOPES)
    single, pair = vectors[:, np.argmin(np.abs(values.imag))], vectors[:, np.argmax(values.imag)]
    return np.stack([single.real, pair.real, pair.imag], axis=1)


_BASIS = _real_basis()
_REAL, _A, _B = map(float, np.linalg.solve(_BASIS, _SLOPES @ _BASIS)[[0, 1, 1], [0, 1, 2]])

_MAX_ITERATIONS = 8
#: Beyond this many unknowns the inverses cost more than the slopes, and are kept for longer.
_LARGE = 16


def _inverse(matrix: Any) -> Any:
    return wrap(inverse(matrix._read()))


class Matrices(NamedTuple):
    """The transposed inverses for steps of size `h`, from the Jacobian at `t`, whose norm is `fastest`."""

    t: Any
    h: Any
    fastest: Any
    single: Any
    p: Any
    q: Any


class Radau:
    """Its memory is whether Newton's method was slow, the last step's polynomial and size, and the slope."""

    is_implicit = True
    degree = 3
    error_order = 4

    def __init__(self, system: System, interpolates: bool) -> None:
        self._system = system
        self._nodes, self._identity = real(_NODES), array(np.eye(system.size), system.dtype)
        self._coefficients, self._slopes, self._basis, self._to_basis = (
            array(x, system.dtype) for x in (_COEFFICIENTS, _SLOPES, _BASIS, np.linalg.inv(_BASIS))
        )
        rtol = np.min(system.rtol)
        # The estimate is of order 3, as the polynomial is. The ends of the steps are of order 5, and far better.
        self._allowance = 1.0 if interpolates else np.maximum(0.1 * rtol ** (-1 / 3), 1.0)
        self._tolerance = np.maximum(10 * EPS / rtol, np.minimum(0.03, np.sqrt(rtol)))
        self._hold, self._safety, self._slow = (2.0, 0.8, 0.1) if system.size > _LARGE else (1.2, 0.9, 0.003)

    def start(self, t: Any, state: Any) -> tuple[Matrices, tuple[Any, ...]]:
        size, dtype = self._system.size, self._system.dtype
        matrices = Matrices(
            t, real(0.0), real(0.0), *[array(np.zeros((size, size)), dtype) for _ in range(3)]
        )
        polynomial, slope = array(np.zeros((3, state.size)), dtype), self._system.rate(t, constant(state))
        return matrices, (array(True), polynomial, real(1.0), constant(slope))

    def _correction(self, matrices: Matrices, residual: Any) -> Any:
        rows, size = self._system.rows, self._system.size
        parts = (self._to_basis @ residual).reshape(3 * rows, size)
        single, p, q = parts[:rows] @ matrices.single, parts[rows:] @ matrices.p, parts[rows:] @ matrices.q
        return self._basis @ np.concatenate([single, p[:rows] - q[rows:], q[:rows] + p[rows:]]).reshape(3, -1)

    @rolled
    def _increments(
        self, t: Any, state: Any, h: Any, guess: Any, matrices: Matrices
    ) -> tuple[Any, Any, Any, Any]:
        """The increments, whether they converged, the last rate of convergence and the number of iterations."""
        system, increments = self._system, guess
        weights = system.weights(
            t, h, np.maximum(np.abs(constant(state)), np.abs(constant(state + guess[2])))
        )
        converged, going, rate, last, count = array(False), array(True), real(0.0), real(np.inf), array(0)
        while any_slice(going):
            slopes = np.zeros_like(increments)
            for stage in range(3):
                slopes[stage] = system.rate(t + self._nodes[stage] * h, state + increments[stage])
            correction = self._correction(matrices, h * slopes - self._slopes @ increments)
            increments = np.where(going, increments + correction, increments)
            size = np.sqrt(np.max(system.squares(correction, weights)))
            rate, last, count = np.where(going & (size > 0), size / last, rate), size, count + going
            # Each iteration settles one more order of the derivatives, even where the state needs none.
            remaining = np.where(rate < 0.5, rate / (1 - rate), 1.0) * size
            converged = converged | (going & (remaining < self._tolerance) & (count >= max(2, system.order)))
            diverged = ~np.isfinite(size) | ((rate >= 1) & (count > max(2, system.order)))
            going = going & ~converged & ~diverged & (count < _MAX_ITERATIONS + system.order)
        return increments, converged, rate, count

    def is_stale(self, h: Any, matrices: Matrices, memory: tuple[Any, ...]) -> Any:
        """Whether a step of this size needs other matrices."""
        return memory[0] | (np.abs(h - matrices.h) > 1e-4 * np.abs(h))

    def renewed(self, t: Any, state: Any, h: Any) -> Matrices:
        jacobian = self._system.jacobian(t, state[: self._system.size])
        shifted = _A * self._identity - h * jacobian
        partial = _inverse(shifted)
        p, single = _inverse(shifted + _B**2 * partial), _inverse(_REAL * self._identity - h * jacobian)
        return Matrices(t, h, np.max(np.sum(np.abs(jacobian), axis=0)), single, p, _B * (partial @ p))

    @rolled
    def attempt(self, t: Any, state: Any, h: Any, matrices: Matrices, memory: tuple[Any, ...]) -> Attempt:
        system, (_, polynomial, last_h, slope) = self._system, memory
        theta = 1 + self._nodes * (h / last_h)
        guess = (np.stack([theta, theta * theta, theta * theta * theta], axis=1) - 1) @ polynomial
        increments, converged, rate, count = self._increments(t, state, h, guess, matrices)
        new, coefficients = state + increments[2], self._coefficients @ increments

        # The polynomial's slope at the start of the step is off by the error, which the inverse damps where it decays.
        defect = h * slope - constant(coefficients[0])
        weights = system.weights(t, h, np.maximum(np.abs(constant(state)), np.abs(constant(new))))
        error = np.sqrt(np.max(system.squares(defect.reshape(system.rows, -1) @ matrices.single, weights)))
        error = error / self._allowance
        accepted, factor = converged & (error < 1), step_factor(error, self.error_order, self._safety)
        factor = np.where(accepted & (factor > self._safety + 0.05) & (factor < self._hold), 1.0, factor)
        factor = np.where(converged, factor, np.where(matrices.t == t, 0.5, 1.0))
        is_slow = ~(converged & (rate < self._slow))
        slope = np.where(
            accepted, self._slopes[2] @ constant(increments) / h, slope
        )  # the last node is the end
        memory = is_slow, np.where(accepted, coefficients, polynomial), np.where(accepted, h, last_h), slope
        return Attempt(accepted, new, factor, coefficients, np.abs(h) * matrices.fastest, memory, 3 * count)

    def interpolant(self, t: Any, state: Any, h: Any, stages: Any) -> Any:
        """The coefficients of the state as a polynomial in the fraction of the step, from the constant up."""
        return np.concatenate([state[None], stages])
