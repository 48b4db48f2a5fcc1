"""Large samples find their evenly spaced bins by arithmetic, and must land where NumPy puts them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.core.settings import MIN_FUSED_ELEMENTS

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("limits", "bins"), [((0.1, 0.7), 97), ((-3e4, 1e-3), 1000), ((1, 1 + 1e-5), 40)])
def test_samples_on_and_beside_the_edges(dtype, limits, bins):
    edges = np.histogram_bin_edges(np.zeros(1, dtype), bins, limits)
    awkward = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), [np.nan, np.inf, -np.inf]]
    x = np.concatenate([*awkward, RNG.uniform(*limits, MIN_FUSED_ELEMENTS)]).astype(dtype)
    counts, found = np.histogram(xp.asarray(x), bins, limits)
    assert_array_equal(counts, np.histogram(x, np.asarray(found))[0])


def test_a_weighted_histogram_needs_no_search():
    x, weights = RNG.random((2, MIN_FUSED_ELEMENTS))
    f = lambda weights, x: np.histogram(x, 10, weights=weights)[0] @ np.arange(10.0)
    report = xp.explain(xp.grad(f), weights, x)
    assert not any("searchsorted" in evaluation.calls for evaluation in report.evaluations)
    assert_allclose(xp.grad(f)(weights, x), np.digitize(x, np.histogram_bin_edges(x, 10)[1:-1]))
