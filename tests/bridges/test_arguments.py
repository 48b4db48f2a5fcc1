"""Tensors and JAX's arrays as arguments of dualarray's own transforms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import dualarray as xp

X = np.array([0.5, 2.0], np.float32)


@pytest.mark.parametrize("convert", [torch.tensor, jnp.asarray])
def test_they_count_as_ndarrays(convert):
    x, f = convert(X), lambda x, w: np.sum(np.sin(x) * w + w * x)
    expected = (np.cos(X) + 1) * X
    for found in (
        xp.grad(f)(x, x),
        xp.jit(xp.grad(f))(x, x),
        xp.jacfwd(f)(x, x),
        xp.grad(lambda p: f(p["x"], x))({"x": x, "count": 2})["x"],
        xp.vmap(xp.grad(f))(x, x),
        xp.jvp(lambda x: np.sin(x) + x, (x,), (x,))[1],
        xp.vjp(lambda x: np.sin(x) + x, x)[1](x)[0],
    ):
        assert type(found) is np.ndarray and found.dtype == np.float32
        assert_allclose(found, expected, rtol=1e-6)


def test_jit_sees_a_tensor_change():
    x, f = torch.tensor(X), xp.jit(xp.grad(lambda x: np.sum(x * x)))
    f(x), f(x), x.mul_(2)
    assert_allclose(f(x), 4 * X)


def test_what_their_libraries_trace_is_refused():
    traced = torch.tensor(X, requires_grad=True)
    for call in (lambda: xp.grad(np.sum)(traced), lambda: xp.grad(lambda x: np.sum(x * traced))(X)):
        with pytest.raises(xp.DerivativeError, match="to_torch"):
            call()
    with pytest.raises(xp.DerivativeError, match="to_jax"):
        jax.jit(xp.grad(np.sum))(X)
