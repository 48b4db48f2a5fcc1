import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dualarray as xp
from dualarray.backends.cpu import blas, thin_products
from dualarray.backends.cpu.backend import CpuBackend

RNG = np.random.default_rng(0)


@pytest.fixture
def kernels(monkeypatch):
    """The kernels that products have asked for. Smaller results than usual go past the caches."""
    asked, kernel = [], thin_products._kernel
    monkeypatch.setattr(thin_products, "_kernel", lambda *key: asked.append(key[0].__name__) or kernel(*key))
    monkeypatch.setattr(thin_products, "_UNCACHED_BYTES", 1 << 20)
    blas.code_of.cache_clear()
    return asked


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("extents", "orders", "kernel"),
    [
        ((8, 301, 1103), "CC", "_print_rows"),
        ((15, 1103, 301), "FC", "_print_rows"),
        ((1101, 5, 301), "FC", "_print_rows"),
        ((1101, 16, 304), "CC", "_print_rows"),
        ((15, 301, 1103), "CF", "_print_dots"),
        ((1103, 301, 8), "CF", "_print_dots"),
        ((1103, 301, 8), "CC", None),
        ((17, 301, 1103), "CC", None),
    ],
)
def test_a_product_with_one_short_axis(kernels, extents, orders, kernel, dtype):
    a, b = (RNG.normal(size=extents[n : n + 2]).astype(dtype, order=orders[n]) for n in range(2))
    results = [CpuBackend().empty(extents[::2], a.dtype) for _ in range(2)]
    for threads, out in enumerate(results, 1):
        out[...] = np.nan
        assert CpuBackend.multiply(out, a, b, True, threads)
    assert np.all(abs(results[0] - a.astype(float) @ b) <= 8 * np.finfo(dtype).eps * (abs(a) @ abs(b)))
    assert set(kernels) == ({kernel} if kernel else set())
    if kernel:
        assert_array_equal(*results)


def test_zero_wins_in_a_thin_product(kernels):
    x, w = RNG.normal(size=(4, 600)), RNG.normal(size=(600, 500))
    x[2, 77], w[5, 9] = np.inf, np.nan
    weights = np.zeros((4, 500))
    weights[0, 0] = 1
    step = xp.jit(xp.grad(lambda x, w: np.sum((x @ w) * weights), (0, 1)))
    for _ in range(2):
        with np.errstate(invalid="ignore"):
            by_x, by_w = step(x, w)
        assert_array_equal(by_x, weights[:, :1] * w[:, 0])
        assert_array_equal(by_w, x[:1].T * weights[:1])
    assert kernels
