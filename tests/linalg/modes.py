"""Every way to take a first or second derivative of a real function of one matrix, along given directions."""

import numpy as np

import dualarray as xp


def _pair(gradient, direction):
    return xp.sum(xp.real(xp.conj(gradient) * xp.asarray(direction)))


def reverse(f, direction):
    return lambda a: _pair(xp.grad(f)(a), direction)


def one_direction(f, direction):
    return lambda a: xp.jvp(f, (a,), (xp.asarray(direction),))[1]


def many_directions(f, direction):
    return lambda a: f(xp.dual(a, np.stack([direction, direction[::-1]]))).partials[0]


FIRST = {"reverse": reverse, "jvp": one_direction, "dual": many_directions}

#: The outer mode, and the inner.
SECOND = {
    "hvp": (one_direction, reverse),
    "dual of reverse": (many_directions, reverse),
    "reverse of reverse": (reverse, reverse),
    "jvp of jvp": (one_direction, one_direction),
    "reverse of jvp": (reverse, one_direction),
}


def derivatives(f, a, first, second):
    """By name of the mode: the derivative along `first`, or along both directions."""
    found = {name: mode(f, first) for name, mode in FIRST.items()}
    found |= {name: outer(inner(f, first), second) for name, (outer, inner) in SECOND.items()}
    return {name: float(derivative(xp.asarray(a))) for name, derivative in found.items()}


def differences(f, a, first, second, step=2e-3):
    """The same two derivatives, to fourth order in the step."""

    def along(g, direction):
        def at(x, t):
            return g(x + t * step * direction)

        return lambda x: (8 * (at(x, 1) - at(x, -1)) - (at(x, 2) - at(x, -2))) / (12 * step)

    slope = along(lambda x: float(f(xp.asarray(x))), first)
    return slope(a), along(slope, second)(a)
