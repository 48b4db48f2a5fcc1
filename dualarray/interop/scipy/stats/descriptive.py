"""Statistics of samples."""

from typing import Any, NamedTuple

import numpy as np
import scipy.stats
from scipy import special as sc

from dualarray.interop.marshalling import inexact
from dualarray.interop.registry import implements, register
from dualarray.interop.scipy.replacements import without_derivative

register(scipy.stats, {"rankdata": without_derivative(scipy.stats, "rankdata")})


def _centred(name: str, a: Any, axis: Any) -> Any:
    (a,) = inexact(name, a)
    return a - a.mean(axis=axis, keepdims=True)


def _count(a: Any, axis: Any) -> int:
    return a.size if axis is None else int(np.prod(np.take(a.shape, axis)))


@implements(scipy.stats, "entropy")
def _entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Any:
    arrays = inexact("entropy", pk) if qk is None else np.broadcast_arrays(*inexact("entropy", pk, qk))
    shares = [x / x.sum(axis=axis, keepdims=True) for x in arrays]
    nats = (sc.entr if qk is None else sc.rel_entr)(*shares).sum(axis=axis)
    return nats if base is None else nats / np.log(base)


@implements(scipy.stats, "zscore")
def _zscore(a: Any, axis: Any = 0, ddof: int = 0) -> Any:
    a = _centred("zscore", a, axis)
    return a / a.std(axis=axis, ddof=ddof, keepdims=True)


@implements(scipy.stats, "sem")
def _sem(a: Any, axis: Any = 0, ddof: int = 1) -> Any:
    (a,) = inexact("sem", a)
    return a.std(axis=axis, ddof=ddof) / _count(a, axis) ** 0.5


implements(scipy.stats, "gmean")(lambda a, axis=0: np.exp(np.log(*inexact("gmean", a)).mean(axis=axis)))
implements(scipy.stats, "hmean")(lambda a, axis=0: 1 / np.reciprocal(*inexact("hmean", a)).mean(axis=axis))


@implements(scipy.stats, "skew")
def _skew(a: Any, axis: Any = 0, bias: bool = True) -> Any:
    a = _centred("skew", a, axis)
    n, ratio = _count(a, axis), (a**3).mean(axis=axis) / (a * a).mean(axis=axis) ** 1.5
    return ratio if bias or n < 3 else ratio * ((n * (n - 1)) ** 0.5 / (n - 2))


@implements(scipy.stats, "kurtosis")
def _kurtosis(a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Any:
    a = _centred("kurtosis", a, axis)
    n, excess = _count(a, axis), (a**4).mean(axis=axis) / (a * a).mean(axis=axis) ** 2 - 3
    if not bias and n > 3:
        excess = ((n + 1) * excess + 6) * ((n - 1) / ((n - 2) * (n - 3)))
    return excess if fisher else excess + 3


class Correlation(NamedTuple):
    statistic: Any
    pvalue: Any

    @property
    def correlation(self) -> Any:
        return self.statistic


class _Line(NamedTuple):
    slope: Any
    intercept: Any
    rvalue: Any
    pvalue: Any
    stderr: Any


class Regression(_Line):
    intercept_stderr: Any


@implements(scipy.stats, "pearsonr")
def _pearsonr(x: Any, y: Any) -> Any:
    x, y = inexact("pearsonr", x, y)
    if x.ndim != 1 or x.shape != y.shape or len(x) < 3:
        return NotImplemented
    x, y = x - x.mean(), y - y.mean()
    r = np.clip((x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum()), -1, 1)
    shape = len(x) / 2 - 1
    return Correlation(r, 2 * sc.betainc(shape, shape, (1 - abs(r)) / 2))


@implements(scipy.stats, "linregress")
def _linregress(x: Any, y: Any) -> Any:
    x, y = inexact("linregress", x, y)
    if (correlation := _pearsonr(x, y)) is NotImplemented:
        return NotImplemented
    dx, dy = x - x.mean(), y - y.mean()
    spread = (dx * dx).sum()
    slope = (dx * dy).sum() / spread
    stderr = np.sqrt(((dy - slope * dx) ** 2).sum() / (spread * (len(x) - 2)))
    result = Regression(slope, y.mean() - slope * x.mean(), correlation[0], correlation[1], stderr)
    result.intercept_stderr = stderr * np.sqrt((x * x).mean())
    return result
