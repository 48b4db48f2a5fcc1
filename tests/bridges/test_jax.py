import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import dualarray as xp
from tests.bridges.functions import nested, noisy, simulate, spectrum
from tests.processes import python

jax.config.update("jax_enable_x64", True)

WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, xp.jit], ids=["plain", "jit"])
X = jnp.linspace(0.3, 1.4, 12).reshape(4, 3)


def total(f):
    return lambda x: jnp.sum(f(x) ** 2)


TRANSFORMS = {
    "call": lambda f: f,
    "grad": lambda f: jax.grad(total(f)),
    "vmap": lambda f: jax.vmap(f, in_axes=1),
    "vmap of vmap": lambda f: jax.vmap(jax.vmap(f)),
    "vmap of grad": lambda f: jax.vmap(jax.grad(total(f))),
    "grad of vmap": lambda f: jax.grad(total(jax.vmap(f))),
    "jacfwd": jax.jacfwd,
    "jacrev": jax.jacrev,
    "hessian": lambda f: lambda x: jax.hessian(total(f))(x[0]),
    "grad of jacfwd": lambda f: lambda x: jax.grad(total(jax.jacfwd(f)))(x[0]),
    "grad of scan": lambda f: jax.grad(lambda x: jax.lax.scan(lambda c, row: (f(c * row), 0), x[0], x)[0][0]),
    "grad of remat": lambda f: jax.grad(total(jax.checkpoint(f))),
    "transpose of a batch": lambda f: (
        lambda x: jax.linear_transpose(jax.vmap(jax.linearize(f, x[0])[1]), x)(x)
    ),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_jax(name, compiled):
    ours, theirs = xp.to_jax(lambda x: np.sin(x) * np.mean(x**2)), lambda x: jnp.sin(x) * jnp.mean(x**2)
    transformed = TRANSFORMS[name](ours)
    assert_allclose(
        (jax.jit(transformed) if compiled else transformed)(X), TRANSFORMS[name](theirs)(X), rtol=1e-10
    )


@WRAPS
@pytest.mark.parametrize(("f", "args"), [(simulate, (X[0], X[1])), (spectrum, (X[0] + 1j * X[1],))])
def test_derivatives_pass_jaxs_checks(f, args, wrap):
    check_grads(jax.jit(xp.to_jax(wrap(f))), args, order=2, eps=1e-6)


def test_each_slice_takes_its_own_branch():
    states = X * jnp.array([[1], [-1], [1], [-1]])
    found = jax.jit(jax.vmap(xp.to_jax(simulate), in_axes=(None, 0)))(X[0], states)
    assert_allclose(found, [simulate(np.array(X[0]), np.array(state)) for state in states])


@WRAPS
def test_containers_keywords_and_integer_results(wrap):
    f, x = xp.to_jax(wrap(nested)), np.arange(3.0) / 9
    params = {"w": X, "b": [jnp.ones(1)]}
    (_, place), found = jax.jit(jax.value_and_grad(lambda p: f(p, x, power=3)["pair"], has_aux=True))(params)
    expected = jax.grad(lambda p: jnp.sum(jnp.tanh(p["w"] @ x + p["b"][0]) ** 6))(params)
    assert place == 3
    jax.tree.map(assert_allclose, found, expected)


def test_shapes_can_be_given_where_samples_fail():
    def f(x):
        if x[0] < 10:
            raise ValueError("too small")
        return {"root": np.sqrt(x)}

    with pytest.raises(ValueError, match="result_shape"):
        jax.jit(xp.to_jax(f))(100 * X[0])
    shaped = xp.to_jax(f, result_shape={"root": jax.ShapeDtypeStruct((3,), float)})
    found = jax.jit(jax.grad(lambda x: shaped(x)["root"].sum()))(100 * X[0])
    assert_allclose(found, 0.5 / np.sqrt(100 * X[0]))


def test_other_draws_in_the_reverse_pass_are_refused():
    with pytest.raises(xp.DerivativeError, match="Seed its random numbers"):
        jax.grad(total(xp.to_jax(noisy())))(X[0])


def test_single_precision_and_no_other_library():
    program = """
import sys, numpy as np, dualarray as xp
xp.to_jax, xp.to_torch
assert not {"jax", "torch"} & set(sys.modules)
import jax
f = xp.to_jax(lambda x, n: np.sum(x * np.arange(2.0)) ** n)
value, slope = jax.jit(jax.value_and_grad(f))(jax.numpy.ones(2), 3)
print(value.dtype, slope, "torch" in sys.modules)
"""
    assert python(program) == "float32 [0. 3.] False"
