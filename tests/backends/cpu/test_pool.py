import gc
import sys

import numpy as np
import pytest

import dualarray as xp
from dualarray.backends.cpu import pool
from tests.processes import python

FLOAT = np.dtype(float)


def test_a_block_is_reused_only_after_its_last_view_dies():
    first = pool.empty((100_000,), FLOAT)
    address, view = first.ctypes.data, first[::2]
    del first
    second = pool.empty((100_000,), FLOAT)
    assert second.ctypes.data != address
    del view
    assert pool.empty((99_999,), FLOAT).ctypes.data == address
    assert address % 64 == 0


def test_idle_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(pool, "_MAX_IDLE_BYTES", 5_000_000)
    for length in range(100_000, 400_000, 10_000):
        pool.empty((length,), FLOAT)
    assert 0 < pool._pool.idle_bytes() <= 5_000_000


def test_a_pooled_array_can_be_made_writable_again():
    array = pool.empty((100_000,), FLOAT)
    array.flags.writeable = False
    array.flags.writeable = True
    assert pool.is_lease(array.base)


def test_the_pool_keeps_nothing_of_a_transform_that_ran_out_of_memory():
    def f(x):
        for _ in range(3):
            x = np.cumsum(np.tanh(x))
            float(x[0] > 0)
        raise MemoryError

    with pytest.raises(MemoryError):
        xp.grad(f)(np.ones(100_000))
    gc.collect()
    assert pool._pool.idle_bytes() == 0
    pool.empty((100_000,), FLOAT)
    assert pool._pool.idle_bytes() > 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the size of the process from /proc")
def test_compiling_under_a_memory_cap_raises_memory_error():
    cap = "from resource import *; setrlimit(RLIMIT_AS, (1 << 33, 1 << 33)); print(getrlimit(RLIMIT_AS)[0])"
    if int(python(cap)) != 1 << 33:
        pytest.skip("an emulator, such as qemu, has ignored the cap")
    program = """
import resource, numpy.fft, numpy as np, dualarray as xp
x = np.linspace(0.1, 1, 50_000)
float(np.sum(xp.asarray(x) * 2))
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
f = lambda x: np.sum(np.tan(x) ** x / np.sum(np.cosh(x)))
for spare in (3, 20, 2000):
    resource.setrlimit(resource.RLIMIT_AS, (size + (spare << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))
    try:
        print(xp.jit(xp.grad(f))(x).size)
    except MemoryError:
        print("refused")
"""
    assert python(program, DUALARRAY_CACHE_DIR="").split() == ["refused", "refused", "50000"]
