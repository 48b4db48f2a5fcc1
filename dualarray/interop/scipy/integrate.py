"""``scipy.integrate``: quadratures of samples, Gauss's rule of a fixed order, and the entries of the solvers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.integrate

from dualarray.api.arguments import as_axis
from dualarray.interop.marshalling import inexact
from dualarray.interop.registry import implements, register
from dualarray.interop.scipy.solvers.ode.interface import odeint, solve_ivp
from dualarray.interop.scipy.solvers.quadrature.interface import dblquad, nquad, quad, quad_vec, tplquad
from dualarray.interop.scipy.solvers.replacement import Solver

register(
    scipy.integrate,
    {f.__name__: f for f in (odeint, solve_ivp, dblquad, nquad, quad, quad_vec, tplquad)},
    Solver,
)


def _samples(name: str, y: Any, x: Any, dx: Any, axis: int) -> tuple[Any, Any]:
    """The samples and the steps between them, along the last axis. The steps broadcast, but for that axis."""
    y, spacing = inexact(name, y, dx if x is None else x)
    axis = as_axis(name, axis, y.ndim) - y.ndim
    y = np.moveaxis(y, axis, -1)
    if spacing.ndim == y.ndim and (spacing.ndim > 1 or x is None):
        spacing = np.moveaxis(spacing, axis, -1)
    if x is None:
        return y, np.broadcast_to(spacing, (*spacing.shape[:-1], max(y.shape[-1] - 1, 0)))
    if spacing.shape[-1:] != y.shape[-1:]:
        raise ValueError(
            f"{name}: x must have y's length along the axis, {y.shape[-1]}, received shape {spacing.shape}"
        )
    return y, spacing[..., 1:] - spacing[..., :-1]


def _trapezoids(y: Any, h: Any) -> Any:
    return h * (y[..., 1:] + y[..., :-1]) / 2


def _running(areas: Any, axis: int, initial: Any) -> Any:
    totals = np.cumsum(areas, axis=-1)
    if initial is not None:
        totals = np.concatenate([np.zeros((*totals.shape[:-1], 1), totals.dtype), totals], axis=-1)
    return np.moveaxis(totals, -1, axis)


@implements(scipy.integrate, "trapezoid", "trapz")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return _trapezoids(*_samples("trapezoid", y, x, dx, axis)).sum(axis=-1)


@implements(scipy.integrate, "cumulative_trapezoid", "cumtrapz")
def _cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Any:
    if initial is not None and initial != 0:
        raise ValueError(
            f"cumulative_trapezoid: initial must be None or 0, received {initial}; add it afterwards"
        )
    return _running(_trapezoids(*_samples("cumulative_trapezoid", y, x, dx, axis)), axis, initial)


def _under_parabola(near: Any, middle: Any, far: Any, h: Any, other: Any) -> Any:
    """The area over the step `h`, from `near` to `middle`, of the parabola through three samples."""
    curvature = ((far - middle) / other - (middle - near) / h) / (h + other)
    degenerate = (h == 0) | (other == 0) | (h + other == 0)
    return h * (near + middle) / 2 - np.where(degenerate, 0, curvature * h**3 / 6)


def _simpson_areas(y: Any, h: Any) -> list[Any]:
    """Of the first steps of the pairs, of their second steps, and of a last step that is left over."""
    left, middle, right, first, second = (
        y[..., :-2:2],
        y[..., 1:-1:2],
        y[..., 2::2],
        h[..., :-1:2],
        h[..., 1::2],
    )
    areas = [
        _under_parabola(left, middle, right, first, second),
        _under_parabola(right, middle, left, second, first),
    ]
    if h.shape[-1] % 2:
        areas.append(_under_parabola(y[..., -1:], y[..., -2:-1], y[..., -3:-2], h[..., -1:], h[..., -2:-1]))
    return areas


@implements(scipy.integrate, "simpson", "simps")
def _simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    y, h = _samples("simpson", y, x, dx, axis)
    return sum(
        each.sum(axis=-1) for each in (_simpson_areas(y, h) if y.shape[-1] > 2 else [_trapezoids(y, h)])
    )


@implements(scipy.integrate, "cumulative_simpson")
def _cumulative_simpson(y: Any, *, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Any:
    y, h = _samples("cumulative_simpson", y, x, dx, axis)
    if y.shape[-1] > 2:
        first, second, *last = _simpson_areas(y, h)
        areas = np.concatenate(
            [np.stack([first, second], axis=-1).reshape(*first.shape[:-1], -1), *last], axis=-1
        )
    else:
        areas = _trapezoids(y, h)
    totals = _running(areas, axis, initial)
    return totals if initial is None else totals + initial


@implements(scipy.integrate, "romb")
def _romb(y: Any, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(inexact("romb", y)[0], axis, -1)
    steps = y.shape[-1] - 1
    if steps < 1 or steps & (steps - 1):
        raise ValueError(
            f"romb: the number of samples must be one more than a power of 2, received {steps + 1}"
        )
    # The extrapolation is linear, so it is done on the weights of the trapezoid rules.
    rules = np.zeros((steps.bit_length(), steps + 1))
    for level, rule in enumerate(rules):
        rule[:: steps >> level] = steps >> level
        rule[[0, -1]] /= 2
    for order in range(1, len(rules)):
        rules = rules[1:] + (rules[1:] - rules[:-1]) / (4**order - 1)
    return (y * rules[0].astype(y.dtype)).sum(axis=-1) * dx


@implements(scipy.integrate, "fixed_quad")
def _fixed_quad(func: Callable[..., Any], a: Any, b: Any, args: Any = (), n: int = 5) -> Any:
    from scipy.special import roots_legendre

    if any(type(end) is float and np.isinf(end) for end in (a, b)):
        raise ValueError(f"fixed_quad: needs finite limits, received {a} and {b}")
    nodes, weights = roots_legendre(n)
    return (b - a) / 2 * np.sum(weights * func((b - a) * (nodes + 1) / 2 + a, *args), axis=-1), None
