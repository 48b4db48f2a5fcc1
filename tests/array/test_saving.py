"""Copies, pickles, files and reprs."""

import copy
import pickle

import numpy as np
import pytest

import dualarray as xp
from tests.checks import LARGE, assert_same

ARRAYS = {
    "pending": lambda np: np.arange(LARGE) * 0.5 + 1,
    "view": lambda np: np.reshape(np.arange(12), (3, 4)).T[::-1, 1:],
    "view of pending": lambda np: (np.arange(LARGE) * 0.5 + 1)[5:8],
    "broadcast": lambda np: np.broadcast_to(np.asarray([1j, 2]), (3, 2)),
    "empty": lambda np: np.zeros((0, 3), dtype=np.float32),
    "without axes": lambda np: np.asarray(True),
}
CLONES = [copy.copy, copy.deepcopy, *(lambda x, p=p: pickle.loads(pickle.dumps(x, p)) for p in (2, 5))]


@pytest.mark.parametrize("name", ARRAYS)
def test_a_clone_is_equal_writable_and_independent(name):
    expected = ARRAYS[name](np)
    for clone in CLONES:
        original = ARRAYS[name](xp)
        other = clone(original)
        assert isinstance(other, xp.DualArray)
        assert_same(other.copy(), expected)
        other[...] = 0
        assert_same(original, expected)


@pytest.mark.parametrize("clone", CLONES)
def test_a_view_of_pending_partials_keeps_them(clone):
    x = np.arange(LARGE, dtype=float)
    other = clone((xp.dual(x, [x, -x]) * 3)[4:1:-2])
    assert (other.primal.tolist(), other.partials.tolist()) == ([12, 6], [[12, 6], [-12, -6]])


def test_a_pickle_holds_a_view_and_not_its_base():
    assert len(pickle.dumps(xp.arange(LARGE)[:3])) < 500


def test_a_copy_keeps_the_derivative_of_a_transform():
    assert xp.grad(lambda x: copy.deepcopy({"x": x})["x"] * copy.copy(x))(3.0) == 6


def test_a_later_format_is_refused():
    make, arguments, state = xp.ones(2).__reduce__()
    with pytest.raises(ValueError, match="later dualarray"):
        make(*arguments).__setstate__(state | {"format": 2})


@pytest.mark.parametrize("name", ARRAYS)
def test_numpy_saves_it(name, tmp_path):
    np.save(tmp_path / "x.npy", ARRAYS[name](xp))
    np.savez(tmp_path / "x.npz", x=ARRAYS[name](xp))
    with np.load(tmp_path / "x.npz") as archive:
        assert_same(archive["x"], ARRAYS[name](np))
    assert_same(np.load(tmp_path / "x.npy"), ARRAYS[name](np))


def test_a_file_cannot_hold_partials(tmp_path):
    with pytest.raises(xp.DerivativeError):
        np.save(tmp_path / "x.npy", xp.dual([1.0], [[1.0]]))


def test_repr_is_numpys_with_what_else_the_array_carries(cupy):
    assert repr(xp.eye(2)) == "DualArray([[1., 0.],\n           [0., 1.]], dtype=float64)"
    assert repr(xp.zeros((0, 3))) == "DualArray([], shape=(0, 3), dtype=float64)"
    assert repr(xp.arange(2000)).endswith("..., 1997, 1998, 1999], shape=(2000,), dtype=int64)")
    x = xp.dual(xp.asarray([1.5], device="cuda"), [[1.0], [2.0]])
    assert repr(x) == "DualArray([1.5], dtype=float64, device='cuda:0', partials=2)"
    seen = []
    xp.vmap(lambda x: seen.append(repr(x)) or x)(np.array([1, 2]))
    assert seen == ["DualArray([1, 2], shape=(), dtype=int64, batched)"]
