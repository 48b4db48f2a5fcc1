"""Masked arrays, and other subclasses of ndarray that are written in Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.numpy.adoption.checks import POINT, assert_right

X = np.array(POINT)
OBS = np.ma.array([1.0, np.nan, 4.0], mask=[0, 1, 0])
T = np.ma.masked_less(np.arange(6.0).reshape(2, 3), 1.5)


class Tag(np.ndarray):
    def __new__(cls, array, tag):
        tagged = np.asarray(array).view(cls)
        tagged.tag = tag
        return tagged

    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", 1.0)


class Scaled(Tag):
    """Its elements are in units of its tag, which ufuncs convert."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        plain = [x.view(np.ndarray) * x.tag if isinstance(x, Scaled) else x for x in inputs]
        result = super().__array_ufunc__(ufunc, method, *plain, **options)
        return result if result is NotImplemented else Scaled(result, 1.0)


TG, KILO = Tag([1.0, 2, 3], 5.0), Scaled([1.0, 2, 3], 1000.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum((OBS - x) ** 2),
        lambda x: ((x - OBS) ** 2).mean(),
        lambda x: np.mean(np.exp(x * OBS)),
        lambda x: (T * x).std(axis=1).sum(),
        lambda x: np.ma.array(x, mask=[0, 1, 0]).prod(),
        lambda x: np.ma.masked_where(x > 1, x**2).sum(),
        lambda x: np.ma.log(x - 0.5).filled(3.0).sum(),
        lambda x: (x / OBS).compressed() @ x[:2],
        lambda x: np.ma.average(T * x, weights=T + x),
        lambda x: np.ma.dot(T * x, x).max(),
        lambda x: np.ma.median(T * x),
        lambda x: np.ma.concatenate([OBS * x, x]).var(),
        lambda x: (OBS * x)[2] + (OBS * x).cumsum()[2],
        lambda x: np.ma.where(x > 1, OBS, x).sum(),
        lambda x: np.ma.masked_invalid(np.sqrt(x) * OBS.data).min(),
        lambda x: np.max(abs(-OBS * x)),
        lambda x: np.diff(T * x * x).sum(),
        lambda x: np.sqrt(OBS * x).sum(),
        lambda x: np.ma.MaskedArray(x, x < 0.5).anom().std(),
        lambda x: np.ma.sort(OBS * x)[0],
        lambda x: np.clip(T * x, 1, 3).T.reshape(-1).sum(),
        lambda x: np.ma.cov(T * x).sum(),
        lambda x: (TG * x).tag * np.sum(TG * x),
        lambda x: Tag(x, 3.0)[1:].tag * np.sin(Tag(x, 2.0)).mean(),
        lambda x: np.linalg.norm(Tag(x, 1)),
        lambda x: (
            np.sort(Tag(x, 4.0))[:2].tag * np.roll(Tag(x, 1), 1)[0] + np.concatenate([TG, Tag(x, 1)]).std()
        ),
        lambda x: np.median(Tag(x, 1)) + np.tile(Tag(x, 2), 2) @ np.arange(6),
        lambda x: (
            np.dot(Tag(x, 1), TG)
            + np.where(x > 1, TG * x, x).sum()
            + np.stack([TG * x, x]).sum()
            + np.trapezoid(TG * x)
        ),
        lambda x: float(np.sum(np.sqrt(x + KILO) * Scaled(x, 0.01))),
        lambda x: np.asarray(KILO * x - Scaled(x, 7.0)[::-1]).sum(),
    ],
)
def test_a_derivative_passes(f):
    assert_right(f)


def test_under_jit():
    f = lambda x: ((OBS - x) ** 2).mean() + float(np.sum(x * KILO))
    compiled = xp.jit(xp.grad(f))
    for x in (X, X + 1):
        assert_allclose(compiled(x), xp.grad(f)(x))


def test_an_argument_keeps_its_class():
    assert_allclose(xp.grad(lambda x, data: (x * data).sum())(X, OBS), [1, 0, 4])
    assert_allclose(xp.grad(lambda m: (m * m).sum())(OBS), [2, 0, 8])
    assert_allclose(xp.grad(lambda k: float(np.sum(k)))(KILO), [1000] * 3)


def test_compiled_code_cannot_read_one():
    with pytest.raises(xp.DerivativeError):
        xp.grad(lambda x: OBS.data.astype(float, subok=False).dot(Tag(x, 1.0)))(X)
