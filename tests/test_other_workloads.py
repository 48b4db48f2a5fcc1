"""The further benchmark problems, at sizes that fuse, against the eager path."""

import numpy as np
import pytest

import dualarray as xp
from benchmarks.other_workloads import WORKLOADS

SIZES = {
    "layer_norm": {"rows": 499, "width": 301},
    "batch_norm": {"rows": 999},
    "group_norm": {"batch": 9, "side": 24},
    "max_pool": {"batch": 9, "side": 130},
    "haversine": {"n": 101},
    "fourier_fit": {"n": 11_003},
    "total_variation": {"height": 101, "width": 203},
    "springs": {"points": 100, "edges": 40_001},
    "classifier": {"rows": 20_003},
    "pendulums": {"steps": 3},
    "rigid_bodies": {"n": 15_001},
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_fused_and_eager_agree(name):
    loss, params, data = WORKLOADS[name](xp, **SIZES[name])
    with xp.config(fusion="off"):
        value, gradients = xp.value_and_grad(loss)(params, *data)
    got = xp.value_and_grad(loss)(params, *data)
    rtol = 1e-4 if params[0].dtype == np.float32 else 1e-10
    for each, reference in zip((got[0], *got[1]), (value, *gradients), strict=True):
        assert np.abs(each - reference).max() <= rtol * np.abs(reference).max()
