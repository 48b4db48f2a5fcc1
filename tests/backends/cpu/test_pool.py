import numpy as np

from dualarray.backends.cpu import pool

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
