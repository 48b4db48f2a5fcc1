import gc
import importlib.util
import os
import shutil
import sys
import tempfile

# The tests run side by side on all cores, where the BLAS's own threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest

# Set before dualarray is imported, and inherited by subprocesses: no test depends on the user's cache.
if "DUALARRAY_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["DUALARRAY_CACHE_DIR"] = _cache.name
os.environ["DUALARRAY_DEVICE"] = "cpu"

import dualarray as xp
from dualarray.core.devices import CPU, best_device
from tests.emulated_cuda import emulation

HAS_CUPY = importlib.util.find_spec("cupy") is not None
PATHS = {
    "eager": {"device": "cpu", "fusion": "off"},
    "fused": {"device": "cpu", "fusion": "always"},
    "cuda": {"device": "cuda"},
}


@pytest.fixture(params=PATHS)
def path(request):
    """Runs a test on each path that an operation can take. `xp.asarray` puts arrays on the path's device."""
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    with xp.config(**PATHS[request.param]):
        yield request.param


@pytest.fixture
def emulator():
    """Makes ``cuda:0`` and ``cuda:1`` emulated devices, and gives their `State`."""
    if sys.platform != "linux" or shutil.which("g++") is None or not HAS_CUPY:
        pytest.skip("the emulated GPU needs Linux, with g++ and CuPy")
    with emulation() as state:
        yield state


@pytest.fixture
def cupy(request):
    """CuPy, and with it ``cuda:0``: the real ones if this machine has a GPU, or else the emulated ones."""
    if best_device() is CPU:
        request.getfixturevalue("emulator")
    return sys.modules["cupy"]


@pytest.fixture
def gpu(cupy):
    """Makes that GPU the default device."""
    with xp.config(device="cuda"):
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """``-m gpu`` selects the tests that use a real GPU where there is one."""
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if "cupy" in item.fixturenames or params.get("path") == "cuda":
            item.add_marker("gpu")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all the test cases and all the libraries


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a real GPU if there is one, or else on an emulated one")


@pytest.fixture
def only_thread(monkeypatch):
    """Hides from jit the idle threads that earlier tests have left."""
    monkeypatch.setattr("dualarray.capture.data._is_only_thread", lambda: True)


@pytest.fixture
def fused():
    with xp.config(fusion="always"):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)
