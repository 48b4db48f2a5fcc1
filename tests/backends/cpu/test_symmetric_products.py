"""``x.T @ x`` computes half of its blocks, and its gradient takes one product."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit], ids=["eager", "jit"])
def test_the_product_is_whole_and_symmetric(wrap, dtype, threads):
    x = np.exp(1j * np.arange(150 * 333.0)).reshape(150, 333)
    x = (x if dtype is np.complex128 else x.real).astype(dtype)
    with xp.config(threads=threads):
        found = wrap(lambda x: (x.T @ x, x @ x.T))(xp.asarray(x, device="cpu"))
    for got, expected in zip(map(np.asarray, found), (x.T @ x, x @ x.T)):
        assert_allclose(got, expected, atol=1e4 * np.finfo(dtype).eps)
        assert_array_equal(got, got.T)


def test_the_gradient_takes_one_product():
    x, weights = (np.sin(np.arange(n * 200.0)).reshape(n, 200) for n in (300, 200))
    step = xp.value_and_grad(lambda x: np.sum(weights * (x.T @ x)))
    assert_allclose(step(x)[1], x @ (weights + weights.T), atol=1e-10)
    assert "2 matmul" in str(xp.explain(step, x))
