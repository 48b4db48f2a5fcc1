import pytest

from dualarray.loops import sites


@pytest.fixture(autouse=True)
def loops_in_python(request, monkeypatch):
    """Compiling a loop costs more than these problems do. Those under `jit`, or that ask for `native`, compile."""
    if "native" not in request.fixturenames:
        monkeypatch.setattr(sites, "_MIN_WORK", 10**12)


@pytest.fixture
def native():
    pass
