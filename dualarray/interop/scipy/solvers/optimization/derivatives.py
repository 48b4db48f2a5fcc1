"""Exact derivatives of callbacks, which take the place of the user's own and of finite differences in a search."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.transforms.forward import jvp
from dualarray.transforms.jacobians import jacfwd
from dualarray.transforms.reverse import grad

Function = Callable[[Any], Any]


def slope(function: Function) -> Function:
    """The derivative of each element of the result in the same element of the argument."""
    return lambda x: jvp(function, (x,), (np.ones_like(x),))[1]


def curvature(function: Function) -> Function:
    return slope(slope(function))


def gradient(function: Function) -> Function:
    return grad(function)


def hessian(function: Function) -> Function:
    return jacfwd(grad(function))


def jacobian(function: Function) -> Function:
    """The matrix of derivatives, with the argument and the result taken as vectors."""
    return lambda x: jacfwd(function)(x).reshape(-1, x.size)
