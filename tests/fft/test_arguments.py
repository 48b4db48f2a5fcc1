"""NumPy's signatures, dtypes, empty shapes and errors."""

import numpy as np
import pytest

import dualarray as xp
from tests.extensions import assert_close, check_numpy_call
from tests.ops.cases import real

TRANSFORMS = [name for name in np.fft.__all__ if not name.endswith("freq")]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_numpys_names(name):
    check_numpy_call(getattr(np.fft, name), real(2, 3, 4))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.fft.fft(x, 5, 0, "ortho"),
        lambda x: np.fft.irfft(a=x, n=3, norm=None),
        lambda x: np.fft.rfft2(x, (2, 5), (2, 0), "forward"),
        lambda x: np.fft.fftn(x, axes=(1, 1)),
        lambda x: np.fft.fftshift(x, (0, 2)),
    ],
)
def test_numpys_arguments(call):
    check_numpy_call(call, real(2, 3, 4))


def test_out():
    out = xp.zeros(4, dtype=xp.complex128)
    assert np.fft.fft(xp.asarray(real(4)), out=out) is out
    assert_close(out, np.fft.fft(real(4)))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_dtypes(dtype, path):
    x = np.arange(4).astype(dtype)
    for name in ("fft", "rfft", "ihfft"):
        expected = getattr(np.fft, name)(x.astype(np.float32 if dtype is np.float32 else float))
        assert_close(getattr(xp.fft, name)(xp.asarray(x)), expected)


def test_empty(path):
    assert_close(xp.fft.rfft(xp.zeros((0, 4))), np.zeros((0, 3), complex))
    assert_close(xp.fft.fft(xp.zeros((2, 0)), n=3), np.zeros((2, 3), complex))
    assert xp.grad(lambda x: xp.sum(xp.fft.irfft(xp.fft.rfft(x))))(xp.zeros((0, 4))).shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.fft.fft(x, n=0), ValueError, "fft: Invalid number"),
        (lambda x: xp.fft.fft(x, n=-1), ValueError, "fft: Invalid number"),
        (lambda x: xp.fft.irfft(x[:, :1]), ValueError, "irfft: Invalid number"),
        (lambda x: xp.fft.fft(x, axis=2), np.exceptions.AxisError, "fft"),
        (lambda x: xp.fft.ifft(x, norm="unit"), ValueError, "ifft: norm"),
        (lambda x: xp.fft.fftn(x, s=(2,), axes=(0, 1)), ValueError, "fftn: s and axes"),
        (lambda x: xp.fft.rfftn(x, axes=()), ValueError, "rfftn: needs an axis"),
        (lambda x: xp.fft.rfft(x * 1j), TypeError, "rfft: needs real"),
        (lambda x: xp.fft.fftfreq(2.5), ValueError, "fftfreq: n must"),
        (lambda x: xp.fft.rfftfreq(2, dtype=xp.int64), TypeError, "rfftfreq: dtype"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones((2, 4)))
