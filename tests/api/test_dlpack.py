"""DLPack in both directions: memory is shared, laziness stays unseen, and no derivative is lost."""

import gc

import numpy as np
import pytest

import dualarray as xp
from tests.checks import LARGE, assert_same

needs_versioned_capsules = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.2.5", reason="earlier NumPy imports every capsule as read-only"
)


def test_imported_memory_is_shared_but_never_read_late():
    source = np.arange(LARGE, dtype=float)
    shared, private = xp.from_dlpack(source), xp.from_dlpack(source, copy=True)
    early = shared * 2 + 1
    source[:] = -1
    assert_same(early, np.arange(LARGE) * 2.0 + 1)
    assert_same(shared, source)
    assert_same(private, np.arange(LARGE, dtype=float))


@needs_versioned_capsules
def test_writes_to_an_import_reach_its_source():
    source = np.zeros((2, 4))
    xp.from_dlpack(source[:, ::2])[1] = 7
    assert_same(source, [[0.0, 0, 0, 0], [7, 0, 7, 0]])


@needs_versioned_capsules
def test_exported_memory_is_shared_but_never_read_late():
    x = xp.zeros(LARGE) + 1
    before = x * 2
    exported = np.from_dlpack(x[1:])
    between = x * 3
    exported[0] = 5
    x[2] = 6
    assert_same(x[:3], [1.0, 5, 6])
    assert_same(exported[:3], [5.0, 6, 1])
    assert_same(before + between, np.full(LARGE, 5.0))


def test_sharing_ends_with_the_last_consumer():
    x = xp.zeros(3)
    exported = np.from_dlpack(x)
    with pytest.raises(xp.DerivativeError, match="shares its memory"):
        x[0] = xp.dual(1.0, [1.0])
    del exported
    gc.collect()
    x[0] = xp.dual(1.0, [1.0])
    assert_same(x.partials, [[1.0, 0, 0]])


@pytest.mark.parametrize("options", [{}, {"copy": True}, {"dl_device": (1, 0)}])
def test_export_refuses_derivatives(options, path):
    with pytest.raises(xp.DerivativeError, match=r"DLPack.*test_dlpack\.py"):
        xp.dual(xp.ones(2), xp.ones((1, 2)))[1:].__dlpack__(**options)
    with pytest.raises(xp.DerivativeError, match="DLPack"):
        xp.grad(lambda x: x.__dlpack__(**options))(xp.ones(2))


def test_import_of_our_own_array_is_a_view_with_its_derivatives(path):
    x = xp.dual(xp.ones(2), xp.eye(2))
    view = xp.from_dlpack(x)
    view *= 3
    assert view is not x
    assert_same(x.partials, 3 * np.eye(2))


@needs_versioned_capsules
def test_scalars_and_read_only_views():
    total, stretched = xp.sum(xp.ones(3)), xp.broadcast_to(xp.arange(2), (3, 2))
    assert_same(np.from_dlpack(total), 3.0)
    assert not np.from_dlpack(stretched, copy=False).flags.writeable
    with pytest.raises(BufferError, match="scalar"):
        np.from_dlpack(total, copy=False)
    with pytest.raises(BufferError, match="read-only"):
        stretched.__dlpack__(copy=False)
    with pytest.raises(ValueError, match="read-only"):
        xp.from_dlpack(np.broadcast_to(1.0, (2,)))[0] = 2


class _Elsewhere:
    """An array on a kind of device that only its own library can read."""

    def __dlpack_device__(self):
        return 8, 0

    def __dlpack__(self, *, dl_device=None, **options):
        assert dl_device == (1, 0)
        return np.arange(3).__dlpack__(**options)


@needs_versioned_capsules
def test_other_kinds_of_device():
    assert_same(xp.from_dlpack(_Elsewhere(), device="cpu"), np.arange(3))
    with pytest.raises(BufferError, match="device='cpu'"):
        xp.from_dlpack(_Elsewhere())
    with pytest.raises(BufferError, match="to_device"):
        xp.ones(2).__dlpack__(dl_device=(8, 0))


def test_gpu_memory_is_shared_both_ways(cupy):
    x = xp.zeros(4, device="cuda") + 1
    assert x.__dlpack_device__() == (2, 0)
    early, exported, private = x * 2, cupy.from_dlpack(x[1:]), cupy.from_dlpack(x, copy=True)
    exported[0] = 5
    imported = xp.from_dlpack(exported)
    imported[1] = 6
    assert imported.device == "cuda"
    assert_same(x, [1.0, 5, 6, 1])
    assert_same(early, [2.0] * 4)
    assert_same(private.get(), [1.0] * 4)


@needs_versioned_capsules
def test_crossing_devices_copies(cupy):
    x = xp.arange(3, device="cuda")
    assert_same(np.from_dlpack(x, device="cpu"), np.arange(3))
    for source, device in ((x, "cpu"), (cupy.arange(3), "cpu"), (np.arange(3), "cuda")):
        moved = xp.from_dlpack(source, device=device)
        assert moved.device == device
        assert_same(moved, np.arange(3))
        with pytest.raises(BufferError, match="copy=False"):
            xp.from_dlpack(source, device=device, copy=False)


def test_an_import_stays_on_its_device(gpu):
    assert xp.from_dlpack(np.ones(2)).device == "cpu"
