"""Every transform around every other.

Each is written as an operator on functions from two numbers to two numbers, so that any two compose. Each
also has a twin that acts on the coefficients of polynomials, which gives the exact answer.
"""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import convolve2d

import dualarray as xp

X, V, W = np.array([0.3, -0.4]), np.array([0.7, 0.2]), np.array([-0.5, 0.9])


def model(x):
    y = x * x[::-1] + x
    y[0] = y[0] * y[1]
    return y


def dot(a, b):
    return a[0] * b[0] + a[1] * b[1]


def loss(f):
    return lambda x: xp.sum(f(x) * W)


def as_custom_jvp(f):
    g = xp.custom_jvp(lambda x: f(xp.stop_gradient(x)))
    g.defjvp(lambda x, t: (g(*x), xp.jvp(f, x, t)[1]))
    return g


def as_custom_vjp(f):
    g = xp.custom_vjp(lambda x: f(xp.stop_gradient(x)))
    g.defvjp(lambda x: (g(x), x), lambda x, c: xp.vjp(f, x)[1](c))
    return g


def looped(f):
    def run(x):
        step = lambda total, scale: (total + f(x * scale + total * 0), total)
        total, before = xp.scan(step, x, np.array([1.0, 0.5, 0.25]), levels=2)
        return total + before[1]

    return run


TRANSFORMS = {
    "grad": lambda f: xp.grad(loss(f)),
    "stored": lambda f: lambda x: xp.value_and_grad(loss(f), partials="store")(x)[1],
    "vjp": lambda f: lambda x: xp.vjp(f, x)[1](W)[0],
    "jvp": lambda f: lambda x: xp.jvp(f, (x,), (V,))[1],
    "dual": lambda f: lambda x: f(xp.dual(x, np.stack([W, V]))).partials[1],
    "jacfwd": lambda f: lambda x: xp.sum(xp.jacfwd(f)(x) * V, axis=1),
    "jacrev": lambda f: lambda x: xp.sum(xp.jacrev(f)(x) * V, axis=1),
    "jacobian": lambda f: lambda x: xp.sum(xp.jacobian(f)(x) * V, axis=1),
    "sparse_jacobian": lambda f: lambda x: xp.asarray(xp.sparse_jacobian(f)(x) @ V),
    "hessian": lambda f: lambda x: xp.sum(xp.hessian(loss(f))(x) * V, axis=1),
    "hvp": lambda f: lambda x: xp.hvp(loss(f), (x,), (V,)),
    "vmap": lambda f: lambda x: xp.sum(xp.vmap(f)(x * np.array([[1.0], [0.5]])), axis=0),
    "checkpoint": xp.checkpoint,
    "scan": looped,
    "custom_jvp": as_custom_jvp,
    "custom_vjp": as_custom_vjp,
}


class Polynomial:
    """In two variables: ``c[i, j]`` multiplies ``a**i * b**j``."""

    def __init__(self, c):
        self.c = c

    def __add__(self, other):
        return Polynomial(self.c + other.c)

    def __mul__(self, other):
        if not isinstance(other, Polynomial):
            return Polynomial(self.c * other)
        return Polynomial(convolve2d(self.c, other.c)[:5, :5])

    def slopes(self):
        return [Polynomial(np.roll(self.c * POWERS[axis], -1, axis)) for axis in (0, 1)]

    def at_scaled(self, scale):
        return Polynomial(self.c * scale ** POWERS.sum(0))


POWERS = np.indices((5, 5))


def exact(name, p):
    """What a transform makes of the pair of polynomials `p`."""
    scaled = lambda scale: [each.at_scaled(scale) for each in p]
    plus = lambda *pairs: [sum(column[1:], column[0]) for column in zip(*pairs)]
    if name in ("grad", "stored", "vjp"):
        return dot(p, W).slopes()
    if name in ("jvp", "dual", "jacfwd", "jacrev", "jacobian", "sparse_jacobian"):
        return [dot(each.slopes(), V) for each in p]
    if name in ("hessian", "hvp"):
        return exact("jvp", exact("grad", p))
    if name == "vmap":
        return plus(p, scaled(0.5))
    if name == "scan":
        return plus(VARIABLES, VARIABLES, p, p, scaled(0.5), scaled(0.25))
    return p


VARIABLES = [Polynomial((POWERS[axis] == 1) * (POWERS[1 - axis] == 0) * 1.0) for axis in (0, 1)]


def expected(*names):
    """The value at X of the transforms, outermost first, of the model."""
    p = model(np.array(VARIABLES))
    for name in reversed(names):
        p = exact(name, p)
    return [np.polynomial.polynomial.polyval2d(*X, each.c) for each in p]


def composed(*names):
    f = model
    for name in reversed(names):
        f = TRANSFORMS[name](f)
    return f(xp.asarray(X))


TRANSPARENT = ("checkpoint", "scan", "custom_jvp", "custom_vjp")


@pytest.mark.parametrize("outer", TRANSFORMS)
def test_every_pair(outer, path):
    for inner in TRANSFORMS:
        if (inner == "sparse_jacobian" and outer not in TRANSPARENT) or inner == outer == "dual":
            with pytest.raises(xp.DerivativeError, match=r"SciPy array cannot carry|partials already"):
                composed(outer, inner)
        else:
            assert_allclose(composed(outer, inner), expected(outer, inner), 1e-12, 1e-13, err_msg=inner)


@pytest.mark.parametrize("outer", ["grad", "jacfwd", "jacrev", "hvp", "sparse_jacobian"])
def test_a_derivative_of_every_pair(outer):
    """Without a derivative outside them, the rules and recordings of the outer one would never be used."""
    names = [name for name in TRANSFORMS if name not in ("sparse_jacobian", "jacobian", "hessian", "dual")]
    for pair in itertools.product(names, repeat=2):
        assert_allclose(composed(outer, *pair), expected(outer, *pair), 1e-12, 1e-13, err_msg=str(pair))
