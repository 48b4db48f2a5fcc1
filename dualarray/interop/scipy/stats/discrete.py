"""The discrete distributions. `univariate.Standard` explains the entries.

A mass is written as a density in its probability or rate, which keeps its slope where that is zero or one.
"""

import functools
import math
from typing import Any

import numpy as np
from scipy import special as sc
from scipy import stats

from dualarray.interop.registry import register
from dualarray.interop.scipy.special_partials import (
    beta_density,
    gamma_density,
    gamma_log_density,
)
from dualarray.interop.scipy.stats.distributions import Distribution
from dualarray.interop.scipy.stats.univariate import Standard, incomplete

_Discrete = functools.partial(Standard, discrete=True, support=(0.0, math.inf))


def _is_probability(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


def _is_count(n: Any) -> Any:
    return (n >= 0) & (n == np.floor(n))


def _log_choices(n: Any, k: Any) -> Any:
    return np.where((k == 0) | (k == n), 0.0, -sc.betaln(k + 1, n - k + 1) - np.log1p(n))


_STANDARDS = (
    _Discrete(
        "poisson",
        lambda k, mu: gamma_log_density(k + 1, mu),
        lambda k, mu: gamma_density(k + 1, mu),
        **incomplete(lambda k, mu: (k + 1, mu), mirrored=True),
        mean=lambda mu: mu,
        var=lambda mu: mu,
        valid=lambda mu: mu >= 0,
    ),
    _Discrete(
        "bernoulli",
        lambda k, p: np.where(k == 1, np.log(p), np.log1p(-p)) + 0 * k,
        lambda k, p: k * p + (1 - k) * (1 - p),
        cdf=lambda k, p: 1 - p + k,
        sf=lambda k, p: p + k,
        mean=lambda p: p,
        var=lambda p: p * (1 - p),
        entropy=lambda p: sc.entr(p) + sc.entr(1 - p),
        support=(0.0, 1.0),
        valid=_is_probability,
    ),
    _Discrete(
        "binom",
        lambda k, n, p: _log_choices(n, k) + sc.xlogy(k, p) + sc.xlog1py(n - k, -p),
        lambda k, n, p: beta_density(k + 1, n - k + 1, p) / (n + 1),
        **incomplete(lambda k, n, p: (k + 1, n - k, p), mirrored=True),
        mean=lambda n, p: n * p,
        var=lambda n, p: n * p * (1 - p),
        support=lambda n, p: (0.0, n),
        valid=lambda n, p: _is_count(n) & _is_probability(p),
    ),
    _Discrete(
        "nbinom",
        lambda k, n, p: n * np.log(p) + sc.xlog1py(k, -p) - sc.betaln(n, k + 1) - np.log(n + k),
        lambda k, n, p: beta_density(n, k + 1, p) * p / (n + k),
        **incomplete(lambda k, n, p: (n, k + 1, p)),
        mean=lambda n, p: n * (1 - p) / p,
        var=lambda n, p: n * (1 - p) / (p * p),
        valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    ),
    _Discrete(
        "geom",
        lambda k, p: sc.xlog1py(k - 1, -p) + np.log(p),
        lambda k, p: (1 - p) ** (k - 1) * p,
        cdf=lambda k, p: -np.expm1(k * np.log1p(-p)),
        sf=lambda k, p: (1 - p) ** k,
        logsf=lambda k, p: k * np.log1p(-p),
        mean=lambda p: 1 / p,
        var=lambda p: (1 - p) / (p * p),
        support=(1.0, math.inf),
        valid=lambda p: (p > 0) & (p <= 1),
    ),
    _Discrete(
        "betabinom",
        lambda k, n, a, b: _log_choices(n, k) + sc.betaln(k + a, n - k + b) - sc.betaln(a, b),
        mean=lambda n, a, b: n * a / (a + b),
        support=lambda n, a, b: (0.0, n),
        valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    ),
)

register(stats, {standard.name: standard.family() for standard in _STANDARDS}, Distribution)
