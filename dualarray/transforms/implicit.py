"""`implicit`: the derivative of a solution, by the implicit function theorem.

Let ``r(x) = 0`` at the constant `x`, where `r` has the Jacobian ``J``. The step ``x - solve(J, r(x) - r0)``, in which
``J`` and ``r0 = r(x)`` are constants, leaves the value alone and makes one more order of its derivatives right. So
there is one step for each transform that is differentiating, and the search for `x` is never differentiated.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray, wrap
from dualarray.array.operands import to_value
from dualarray.core.values import has_derivative
from dualarray.linalg.primitives.inverses import inverse as inverse_matrix
from dualarray.transforms import trees
from dualarray.transforms.argnums import require_function
from dualarray.transforms.conversion import form_of
from dualarray.transforms.solver_support import (
    Fault,
    any_slice,
    constant,
    derivative_order,
    linearized,
    refusing_derivative,
    running_order,
    variation,
)
from dualarray.transforms.trees import Tree

#: The largest Newton step, relative to the solution, at which it counts as converged. A solver that reports a
#: failure is held to the square: many do when rounding keeps them from a tolerance that they nearly met.
_CLOSE = 1e-3
#: How much the Jacobian may change over that step. At a multiple root it changes by half or more.
_STEADY = 0.2
#: With fewer unknowns, finding out whether the Jacobian is diagonal costs as much as the whole of it.
_FEW = 8

UNCONVERGED = Fault(
    "it has not converged",
    "Allow more iterations, start nearer or tighten the tolerance, or use stop_gradient on the result.",
)
SINGULAR = Fault(
    "the Jacobian of its equations is singular there",
    "Remove redundant unknowns or constraints, or use stop_gradient on the result.",
)


class Root(NamedTuple):
    """A solution with its derivatives, or with the `fault` for which it refuses them."""

    x: Any
    fault: Fault | None = None


class _Dense:
    """The inverse of a Jacobian."""

    def __init__(self, residual: Callable[[Any], Any], x: Any) -> None:
        self.residual, transposed = linearized(residual, x, _like(x, np.eye(x.size)))
        self._inverse = wrap(inverse_matrix(transposed.T._read()))
        # Unlike a condition number, this sum does not depend on the units of the equations or of the unknowns.
        self.is_regular = np.sum(np.abs(self._inverse * transposed)) * np.finfo(x.dtype).eps < 1e-3

    def solve(self, vector: Any) -> Any:
        return self._inverse @ vector

    def size(self, vector: Any) -> Any:
        return np.max(np.abs(vector))


class _Diagonal:
    """The inverse of the Jacobian of equations that each have one unknown."""

    def __init__(self, residual: Any, diagonal: Any) -> None:
        self.residual, self._diagonal = residual, diagonal
        self.is_regular = np.isfinite(diagonal) & (diagonal != 0)

    def solve(self, vector: Any) -> Any:
        return vector / self._diagonal

    def size(self, vector: Any) -> Any:
        return np.abs(vector)


def _like(x: Any, array: Any) -> Any:
    return wrap(to_value("implicit", array, x.device, x.dtype))


def _inverse_jacobian(residual: Callable[[Any], Any], x: Any, elementwise: bool) -> _Dense | _Diagonal:
    if elementwise or x.size == 1:
        value, slopes = linearized(residual, x, _like(x, np.ones((1, x.size))))
        return _Diagonal(value, slopes[0])
    if x.size > _FEW:  # only a diagonal matrix commutes with a scaling by unrelated numbers
        weights = _like(x, np.random.default_rng(0).uniform(1, 2, x.size))
        value, (plain, scaled) = linearized(residual, x, np.stack([np.ones_like(weights), weights]))
        if not any_slice(~(np.abs(scaled - weights * plain) <= 64 * np.finfo(x.dtype).eps * np.abs(scaled))):
            return _Diagonal(value, plain)
    return _Dense(residual, x)


def _fault(
    residual: Callable[[Any], Any], x: Any, inverse: _Dense | _Diagonal, succeeded: Any
) -> Fault | None:
    """Why `x` has no derivative, as a trial step of Newton's method shows."""
    step = inverse.solve(constant(inverse.residual))
    step = np.where(inverse.is_regular, step, 0)
    after, change = linearized(residual, x - step, step[None])
    length, scale = inverse.size(step), np.max(np.abs(x))
    close = length <= _CLOSE * scale + _CLOSE**2
    if succeeded is not None:
        contracts = inverse.size(inverse.solve(constant(after))) <= _STEADY / 2 * length
        close = np.where(succeeded, close | contracts, length <= _CLOSE**2 * scale + _CLOSE**3)
    steady = inverse.size(inverse.solve(change[0]) - step) <= _STEADY * length
    if not any_slice(~(inverse.is_regular & close & steady)):
        return None
    failed = succeeded is not None and any_slice(~(succeeded | (close & inverse.is_regular)))
    return UNCONVERGED if failed or any_slice(~close) else SINGULAR


def differentiable_root(
    name: str, residual: Callable[[Any], Any], x: Any, succeeded: Any = None, elementwise: bool = False
) -> Root:
    """The vector `x` with the derivatives that ``residual(x) = 0`` implies.

    Args:
        residual: from a vector to a vector of the same length.
        succeeded: what the solver reported, as a boolean array, if it reports anything.
        elementwise: whether each equation is known to have only the unknown in its own place.
    """
    x = constant(x)
    if x.dtype.kind == "c":  # the equations need not be holomorphic
        joined: Callable[..., Any] = lambda parts: parts[: x.size] + 1j * parts[x.size :]
        split: Callable[..., Any] = lambda z: np.concatenate([z.real, z.imag])
        succeeded = succeeded if succeeded is None else np.all(succeeded)
        root = differentiable_root(name, lambda parts: split(residual(joined(parts))), split(x), succeeded)
        return Root(joined(root.x), root.fault)
    with np.errstate(all="ignore"):
        inverse = _inverse_jacobian(residual, x, elementwise)
        error = inverse.residual
        order = derivative_order(error)
        if not order:
            return Root(x)
        if fault := _fault(residual, x, inverse, succeeded):
            return Root(refusing_derivative(x, [error], name, fault), fault)
    for step in range(order):
        x = x - inverse.solve(variation(residual(x.copy()) if step else error)).astype(x.dtype)
    return Root(x)


def _packed(arrays: Sequence[Any]) -> Any:
    """The elements of these arrays as one real vector."""
    parts = [part for x in arrays for part in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]
    return np.concatenate([part.ravel() for part in parts])


def _unpacked(vector: Any, models: Sequence[Any]) -> list[Any]:
    """New arrays with the shapes, dtypes and kinds of `models`, from what `_packed` gives."""
    arrays, start = [], 0
    for model in models:
        part, start = vector[start : start + model.size], start + model.size
        if model.dtype.kind == "c":
            part, start = part + 1j * vector[start : start + model.size], start + model.size
        arrays.append(DualArray._of(part.reshape(model.shape).astype(model.dtype)._read(), model._kind))
    return arrays


def implicit(residual: Callable[[Any], Any], solution: Tree) -> Tree:
    """`solution`, with the derivative that ``residual(solution) = 0`` implies.

    Use it on the result of an iteration of your own. The iteration's derivative is dropped, so it may bisect, start
    from an earlier answer or run on plain values. The result is differentiable, to any order, in whatever
    `residual` closes over.

    Args:
        residual: takes something like `solution`, and returns as many numbers as that has, in any containers.
        solution: floats or complex numbers, in any containers.

    Raises:
        DerivativeError: when the derivative is taken, if one step of Newton's method would move `solution` by more
            than a thousandth, or if the Jacobian of `residual` is singular.
    """
    require_function("implicit", residual)
    leaves, structure = trees.flatten(solution)
    models = []
    for index, leaf in enumerate(leaves):
        form = form_of(leaf)
        if form is None or (value := to_value("implicit", leaf)).dtype.kind not in "fc":
            raise TypeError(
                f"implicit: {trees.path('solution', structure, index)} must be a float or an array of floats, "
                f"received {getattr(leaf, 'dtype', type(leaf).__name__)}; convert it, or close over it"
            )
        models.append(DualArray._of(value, form.kind))

    def equations(vector: Any) -> Any:
        returned = residual(trees.unflatten(structure, _unpacked(vector, models)))
        errors = _packed([as_array("implicit", leaf) for leaf in trees.flatten(returned)[0]])
        if errors.size != vector.size:
            raise ValueError(
                f"implicit: the residual must have as many real numbers as the solution, {vector.size}, received "
                f"{errors.size}; for a minimum or a fit, pass the gradient of the objective"
            )
        return errors

    if not any(model.size for model in models):
        return solution
    if not running_order():  # only an array from dual() can bring a derivative
        errors = trees.flatten(residual(solution))[0]
        if not any(isinstance(x, DualArray) and has_derivative(x._read()) for x in (*errors, *leaves)):
            return solution
    root = differentiable_root("implicit", equations, _packed(models))
    return trees.unflatten(structure, _unpacked(root.x, models))
