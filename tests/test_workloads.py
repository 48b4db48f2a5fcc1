"""The benchmark problems, against NumPy's values and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from benchmarks.workloads import WORKLOADS
from tests.checks import check_first_derivatives

SMALL_SIZES = {
    "hmlstm": {"n": 9},
    "hmlstm_rows": {"n": 9},
    "arity10": {"n": 5},
    "black_scholes": {"n": 37},
    "peak_fit": {"n": 37, "peaks": 5},
    "nbody": {"n": 11},
    "cross_entropy": {"rows": 6, "classes": 19},
    "kmeans": {"n": 21, "k": 5, "d": 6},
    "gmm": {"n": 13, "k": 5, "d": 6},
    "mlp": {"batch": 5, "width": 7},
    "reaction_diffusion": {"n": 9, "steps": 3},
    "lstm": {"steps": 2, "batch": 3, "width": 5},
    "rosenbrock": {"n": 11},
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_small_sizes_against_finite_differences(name, path):
    plain, params, data = WORKLOADS[name](np, **SMALL_SIZES[name])
    loss = WORKLOADS[name](xp, **SMALL_SIZES[name])[0]
    params, data = ([x.astype(float) for x in arrays] for arrays in (params, data))
    check_first_derivatives(lambda *p: loss(p, *map(xp.asarray, data)), params, lambda *p: plain(p, *data))


@pytest.mark.parametrize("name", WORKLOADS)
def test_full_sizes_agree_on_every_path(name):
    loss, params, data = WORKLOADS[name](xp)
    with xp.config(fusion="off"):
        expected = xp.grad(loss)(params, *data)
    rtol = 1e-4 if params[0].dtype == np.float32 else 1e-10
    for partials in ("auto", "store", "recompute"):
        value, gradients = xp.value_and_grad(loss, partials=partials)(params, *data)
        assert_allclose(value, WORKLOADS[name](np)[0](params, *data), rtol=rtol)
        for got, reference in zip(gradients, expected, strict=True):
            assert got.dtype == reference.dtype
            assert np.abs(got - reference).max() <= rtol * np.abs(reference).max()
