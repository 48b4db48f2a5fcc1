"""The integral of a function over the unit cube, with derivatives in all that the function closes over."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.storage import is_recording
from dualarray.core.errors import UnsupportedError, user_line
from dualarray.interop.scipy.host import host_call
from dualarray.interop.scipy.solvers.arrays import plain, real
from dualarray.interop.scipy.solvers.callbacks import (
    Callback,
    Slice,
    Unrecordable,
    example_of,
    slices,
    with_all_paths,
)
from dualarray.interop.scipy.solvers.probe import ProbeLevel
from dualarray.interop.scipy.solvers.quadrature.adaptive import Goal, nodes_in, subdivide
from dualarray.interop.scipy.solvers.quadrature.expansion import HEADER, MOVING_JUMP, Integrand, Quadrature
from dualarray.transforms.solver_support import (
    Fault,
    any_slice,
    refusing_derivative,
    running_order,
    variation,
)

_UNCONVERGED = Fault(
    "the integral or its derivative has not converged",
    "Raise limit, name the difficult points, or use stop_gradient on the result.",
)
_MOVING_JUMP = Fault(
    "the integrand has a jump or a kink that the parameters move",
    "Make that place a limit of integration, or one of the points.",
)


class Integral(NamedTuple):
    """A vector, the estimate of its largest error, the number of evaluations, and whether it converged."""

    value: Any
    error: Any
    evaluations: Any
    converged: bool


def _expanded(
    name: str, function: Callable[[Any], Any], dimension: int, goal: Goal, weight: Any, order: int
) -> Integral:
    """By one operation that gives the Taylor coefficients, which a polynomial in the variation then has."""
    callback = Callback(function, order, shows_switches=True)
    callback.record(np.full(dimension, 0.5), {})
    if callback.derivative_order() > order:
        return _expanded(name, function, dimension, goal, weight, callback.derivative_order())
    size = math.prod(callback.paths[0].program.types(callback.paths[0].program.outputs)[0].shape)
    options = weight and {key: each for key, each in weight.items() if key != "wvar"}

    def prepared() -> tuple[Quadrature, list[Any], Integrand]:
        arrays = callback.arrays()
        integrand = Integrand(callback.paths, dimension, size, arrays[0].size, callback.derivative_order())
        return (
            Quadrature(integrand, goal, is_recording(), options),
            [weight["wvar"], *arrays] if weight else arrays,
            integrand,
        )

    def attempt(where: Slice) -> None:
        quadrature, arrays, _ = prepared()
        quadrature(*[example_of(x, where) for x in arrays])

    for where in slices() if callback.has_branches() else ():
        with_all_paths([callback], attempt, where)
    quadrature, arrays, integrand = prepared()
    result, parameters = host_call(quadrature, arrays, (), (quadrature.length,), float), arrays[bool(weight)]
    status, *coefficients = (
        result[0],
        *[result[HEADER + each.start : HEADER + each.stop] for each in integrand.blocks()],
    )
    if any_slice(status):
        fault = _MOVING_JUMP if any_slice(status == MOVING_JUMP) else _UNCONVERGED
        value = refusing_derivative(coefficients[0], [parameters], name, fault)
        return Integral(value, result[1], result[2], fault is _MOVING_JUMP)
    value, change = coefficients.pop(), variation(parameters) if integrand.order else None
    while coefficients:
        step = value.reshape(-1, integrand.parameters) @ change
        value = coefficients[-1] + (step / len(coefficients) if len(coefficients) > 1 else step)
        coefficients.pop()
    return Integral(value, result[1], result[2], True)


def _summed(name: str, function: Callable[[Any], Any], dimension: int, goal: Goal) -> Integral:
    """By calls from Python, at nodes that suit the value and a probe of its derivative. See Note [Probe]."""
    order, signatures = max(running_order(), 1), set()

    def observed(point: Any) -> Any:
        signature = real(np.zeros(1))
        value, change = ProbeLevel(order, signature).observe(function, (real(point),))
        signatures.add(float(signature[0]))
        return np.append(plain(value), plain(change))

    def rule(boxes: Any) -> Any:
        rules = [nodes_in(box, True) for box in boxes]
        return np.array(
            [weights @ np.array([observed(point) for point in nodes]) for nodes, weights in rules]
        )

    size = len(observed(np.full(dimension, 0.5))) // 2
    estimate = subdivide(rule, dimension, goal, [slice(size), slice(size, None)], first=2)
    rules = [nodes_in(box, True) for box in estimate.boxes]
    value = sum(weights[0] @ np.stack([function(real(point)) for point in nodes]) for nodes, weights in rules)
    if not estimate.converged or len(signatures) > 1:
        value = refusing_derivative(value, [], name, _MOVING_JUMP if estimate.converged else _UNCONVERGED)
    return Integral(value, estimate.error[:size].max(), real(len(rules) * 21**dimension), estimate.converged)


def over_unit_cube(
    name: str,
    function: Callable[[Any], Any],
    dimension: int,
    goal: Goal,
    weight: dict[str, Any] | None = None,
) -> Integral:
    """The integral of a function from a point to a vector of floats.

    `weight` has options of ``scipy.integrate.quad``: ``weight``, ``wvar`` as a constant array, and the limit ``b``.
    """
    try:
        return _expanded(name, function, dimension, goal, weight, running_order())
    except Unrecordable as error:
        if weight:
            raise error.__cause__ or UnsupportedError(
                f"{name}: with a weight function, the integrand may branch only a few ways, at {user_line()}; use where"
            ) from None
    return _summed(name, function, dimension, goal)
