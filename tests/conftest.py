import os
import tempfile

import numpy as np
import pytest

# Set before dualarray is imported, and inherited by subprocesses: no test depends on the user's cache.
if "DUALARRAY_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["DUALARRAY_CACHE_DIR"] = _cache.name
os.environ["DUALARRAY_DEVICE"] = "cpu"

import dualarray as xp

PATHS = {
    "eager": {"device": "cpu", "fusion": "off"},
    "fused": {"device": "cpu", "fusion": "always"},
}


@pytest.fixture(params=PATHS)
def path(request):
    """Runs a test on each path that an operation can take. `xp.asarray` puts arrays on the path's device."""
    with xp.config(**PATHS[request.param]):
        yield request.param


@pytest.fixture
def fused():
    with xp.config(fusion="always"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)
