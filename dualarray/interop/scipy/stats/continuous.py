"""The continuous distributions, in their standard forms. `univariate.Standard` explains the entries."""

import math
from typing import Any

import numpy as np
from scipy import special as sc
from scipy import stats

from dualarray.interop.registry import register
from dualarray.interop.scipy.special_partials import (
    beta_log_density,
    gamma_log_density,
    log_stdtr,
    student_log_density,
)
from dualarray.interop.scipy.stats.distributions import Distribution
from dualarray.interop.scipy.stats.univariate import Standard, incomplete

_LOG_ROOT_TAU, _LOG_TWO, _ROOT_TWO = math.log(2 * math.pi) / 2, math.log(2), math.sqrt(2)
_POSITIVE, _UNIT = (0.0, math.inf), (0.0, 1.0)


def _normal(z: Any) -> Any:
    return z * z * -0.5 - _LOG_ROOT_TAU


def _log_normal_mass(a: Any, b: Any) -> Any:
    """Between `a` and `b`. Mirrored into the lower tail, the two probabilities do not cancel."""
    low, high = sc.log_ndtr(np.where(a > 0, -b, a)), sc.log_ndtr(np.where(a > 0, -a, b))
    return high + _log_complement(low - high)


def _log_complement(logarithm: Any) -> Any:
    """``log(1 - p)`` from ``log(p)``."""
    return np.where(logarithm > -_LOG_TWO, np.log(-np.expm1(logarithm)), np.log1p(-np.exp(logarithm)))


def _truncated_log_cdf(z: Any, a: Any, b: Any) -> Any:
    """From the smaller of the two tails, as the derivatives of the larger cancel."""
    lower, upper = (_log_normal_mass(*ends) - _log_normal_mass(a, b) for ends in ((a, z), (z, b)))
    return np.where(lower < upper, lower, _log_complement(upper))


def _log_unless_tiny(hazard: Any, log_hazard: Any) -> Any:
    """``log(1 - exp(-hazard))``. The reciprocal of a tiny hazard would overflow."""
    return np.where(hazard < 1e-20, log_hazard, _log_complement(-hazard))


def _truncated_quantile(q: Any, a: Any, b: Any) -> Any:
    side = np.where(a > 0, -1.0, 1.0)
    return side * sc.ndtri((1 - q) * sc.ndtr(side * a) + q * sc.ndtr(side * b))


def _beta_of_odds(a: Any, b: Any, odds: Any) -> Any:
    """``betainc`` at ``odds / (1 + odds)``, from whichever end of the interval is nearer."""
    return np.where(odds < 1, sc.betainc(a, b, odds / (1 + odds)), sc.betaincc(b, a, 1 / (1 + odds)))


def _laplace_cdf(z: Any) -> Any:
    return np.where(z > 0, 1 - np.exp(-z) / 2, np.exp(z) / 2)


def _cauchy_quantile(q: Any) -> Any:
    tails = np.where(q < 0.5, -1 / np.tan(np.pi * q), 1 / np.tan(np.pi * (1 - q)))
    return np.where(abs(q - 0.5) < 0.25, np.tan(np.pi * (q - 0.5)), tails)


def _log_power(z: Any, c: Any) -> Any:
    """``log(1 + c z) / c``, which is smooth where `c` passes through zero."""
    u = c * z
    series = sum((-u) ** n / (n + 1) for n in range(9))
    return np.where(abs(u) < 0.01, z * series, np.log1p(u) / c)


def _power_quantile(y: Any, c: Any) -> Any:
    """The inverse of `_log_power`."""
    return np.where(np.isinf(y), np.where(c == 0, y, np.expm1(c * y) / c), y * sc.exprel(c * y))


def _by_hazard(name: str, log_density: Any, hazard: Any, inverse: Any, **others: Any) -> Standard:
    """The distribution whose survival function is ``exp(-hazard)``."""
    return Standard(
        name,
        log_density,
        cdf=lambda *args: -np.expm1(-hazard(*args)),
        sf=lambda *args: np.exp(-hazard(*args)),
        logsf=lambda *args: -hazard(*args),
        ppf=lambda q, *shapes: inverse(-np.log1p(-q), *shapes),
        isf=lambda q, *shapes: inverse(-np.log(q), *shapes),
        **{"support": _POSITIVE, **others},
    )


def _of_maxima(name: str, log_density: Any, rate: Any, inverse: Any, **others: Any) -> Standard:
    """The distribution whose distribution function is ``exp(-rate)``."""
    return Standard(
        name,
        log_density,
        cdf=lambda *args: np.exp(-rate(*args)),
        logcdf=lambda *args: -rate(*args),
        sf=lambda *args: -np.expm1(-rate(*args)),
        ppf=lambda q, *shapes: inverse(-np.log(q), *shapes),
        isf=lambda q, *shapes: inverse(-np.log1p(-q), *shapes),
        **others,
    )


_STANDARDS = (
    Standard(
        "norm",
        _normal,
        cdf=sc.ndtr,
        logcdf=sc.log_ndtr,
        ppf=sc.ndtri,
        mean=lambda: 0.0,
        var=lambda: 1.0,
        entropy=lambda: _LOG_ROOT_TAU + 0.5,
        symmetric=True,
    ),
    Standard(
        "lognorm",
        lambda z, s: _normal(np.log(z) / s) - np.log(z * s),
        cdf=lambda z, s: sc.ndtr(np.log(z) / s),
        sf=lambda z, s: sc.ndtr(-np.log(z) / s),
        logcdf=lambda z, s: sc.log_ndtr(np.log(z) / s),
        logsf=lambda z, s: sc.log_ndtr(-np.log(z) / s),
        ppf=lambda q, s: np.exp(s * sc.ndtri(q)),
        isf=lambda q, s: np.exp(-s * sc.ndtri(q)),
        mean=lambda s: np.exp(s * s / 2),
        var=lambda s: np.exp(s * s) * np.expm1(s * s),
        support=_POSITIVE,
        open=True,
    ),
    Standard(
        "halfnorm",
        lambda z: _normal(z) + _LOG_TWO,
        cdf=lambda z: sc.erf(z / _ROOT_TWO),
        sf=lambda z: sc.erfc(z / _ROOT_TWO),
        logsf=lambda z: np.where(z < 1, np.log1p(-sc.erf(z / _ROOT_TWO)), sc.log_ndtr(-z) + _LOG_TWO),
        ppf=lambda q: sc.erfinv(q) * _ROOT_TWO,
        isf=lambda q: -sc.ndtri(q / 2),
        support=_POSITIVE,
    ),
    Standard(
        "truncnorm",
        lambda z, a, b: _normal(z) - _log_normal_mass(a, b),
        cdf=lambda z, a, b: np.exp(_truncated_log_cdf(z, a, b)),
        sf=lambda z, a, b: np.exp(_truncated_log_cdf(-z, -b, -a)),
        logcdf=_truncated_log_cdf,
        logsf=lambda z, a, b: _truncated_log_cdf(-z, -b, -a),
        ppf=_truncated_quantile,
        isf=lambda q, a, b: -_truncated_quantile(q, -b, -a),
        support=lambda a, b: (a, b),
        valid=lambda a, b: a < b,
    ),
    Standard("skewnorm", lambda z, a: _normal(z) + _LOG_TWO + sc.log_ndtr(a * z), valid=np.isfinite),
    Standard(
        "t",
        lambda z, df: np.where(df == np.inf, _normal(z), student_log_density(df, z)),
        cdf=lambda z, df: sc.stdtr(df, z),
        logcdf=lambda z, df: log_stdtr(df, z),
        ppf=lambda q, df: np.where(q % 1 == 0, (q - 0.5) * np.inf, sc.stdtrit(df, q)),
        var=lambda df: np.where(df > 2, 1 + 2 / (df - 2), np.where(df > 1, np.inf, np.nan)),
        symmetric=True,
    ),
    Standard(
        "gamma",
        lambda z, a: gamma_log_density(a, z),
        **incomplete(lambda z, a: (a, z)),
        ppf=lambda q, a: sc.gammaincinv(a, q),
        isf=lambda q, a: sc.gammainccinv(a, q),
        mean=lambda a: a,
        var=lambda a: a,
        entropy=lambda a: a + sc.gammaln(a) + (1 - a) * sc.psi(a),
        support=_POSITIVE,
    ),
    Standard(
        "chi2",
        lambda z, df: gamma_log_density(df / 2, z / 2) - _LOG_TWO,
        **incomplete(lambda z, df: (df / 2, z / 2)),
        ppf=lambda q, df: 2 * sc.gammaincinv(df / 2, q),
        isf=lambda q, df: 2 * sc.gammainccinv(df / 2, q),
        mean=lambda df: df,
        var=lambda df: 2 * df,
        support=_POSITIVE,
    ),
    Standard(
        "invgamma",
        lambda z, a: -(a + 1) * np.log(z) - 1 / z - sc.gammaln(a),
        **incomplete(lambda z, a: (a, 1 / z), mirrored=True),
        ppf=lambda q, a: 1 / sc.gammainccinv(a, q),
        isf=lambda q, a: 1 / sc.gammaincinv(a, q),
        support=_POSITIVE,
        open=True,
    ),
    Standard(
        "beta",
        lambda z, a, b: beta_log_density(a, b, z),
        **incomplete(lambda z, a, b: (a, b, z)),
        ppf=lambda q, a, b: sc.betaincinv(a, b, q),
        isf=lambda q, a, b: sc.betainccinv(a, b, q),
        mean=lambda a, b: a / (a + b),
        var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
        support=_UNIT,
    ),
    Standard(
        "f",
        lambda z, dfn, dfd: (
            sc.xlogy(dfn / 2 - 1, z)
            + dfn / 2 * np.log(dfn / dfd)
            - (dfn + dfd) / 2 * np.log1p(dfn * z / dfd)
            - sc.betaln(dfn / 2, dfd / 2)
        ),
        cdf=lambda z, dfn, dfd: _beta_of_odds(dfn / 2, dfd / 2, dfn * z / dfd),
        sf=lambda z, dfn, dfd: _beta_of_odds(dfd / 2, dfn / 2, dfd / (dfn * z)),
        support=_POSITIVE,
    ),
    Standard(
        "uniform",
        lambda z: np.where(np.isnan(z), np.nan, 0.0),
        cdf=lambda z: z,
        sf=lambda z: 1 - z,
        ppf=lambda q: q,
        isf=lambda q: 1 - q,
        mean=lambda: 0.5,
        var=lambda: 1 / 12,
        entropy=lambda: 0.0,
        support=_UNIT,
    ),
    Standard(
        "laplace",
        lambda z: -abs(z) - _LOG_TWO,
        cdf=_laplace_cdf,
        logcdf=lambda z: np.where(z > 0, np.log1p(np.exp(-z) / -2), z - _LOG_TWO),
        ppf=lambda q: np.where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q)),
        mean=lambda: 0.0,
        var=lambda: 2.0,
        entropy=lambda: 1 + _LOG_TWO,
        symmetric=True,
    ),
    Standard(
        "logistic",
        lambda z: sc.log_expit(z) + sc.log_expit(-z),
        cdf=sc.expit,
        logcdf=sc.log_expit,
        ppf=sc.logit,
        mean=lambda: 0.0,
        var=lambda: math.pi**2 / 3,
        entropy=lambda: 2.0,
        symmetric=True,
    ),
    Standard(
        "cauchy",
        lambda z: -2 * np.log(np.hypot(z, 1)) - math.log(math.pi),
        cdf=lambda z: np.arctan2(1, -z) / np.pi,
        ppf=_cauchy_quantile,
        symmetric=True,
    ),
    Standard(
        "halfcauchy",
        lambda z: math.log(2 / math.pi) - np.log1p(z * z),
        cdf=lambda z: np.arctan(z) * (2 / np.pi),
        sf=lambda z: np.arctan2(1, z) * (2 / np.pi),
        support=_POSITIVE,
    ),
    Standard(
        "vonmises",
        lambda z, kappa: (
            kappa * sc.cosm1(z)
            - np.log(2 * np.pi * np.where(kappa < 1, sc.i0(kappa) * np.exp(-kappa), sc.i0e(kappa)))
        ),
        valid=lambda k: k >= 0,
    ),
    Standard(
        "invgauss",
        lambda z, mu: _normal((z / mu - 1) / np.sqrt(z)) - 1.5 * np.log(z),
        support=_POSITIVE,
        open=True,
    ),
    _by_hazard(
        "expon",
        lambda z: -z,
        lambda z: z,
        lambda h: h,
        mean=lambda: 1.0,
        var=lambda: 1.0,
        entropy=lambda: 1.0,
    ),
    _by_hazard(
        "weibull_min",
        lambda z, c: np.log(c) + sc.xlogy(c - 1, z) - z**c,
        lambda z, c: z**c,
        lambda h, c: h ** (1 / c),
        mean=lambda c: sc.gamma(1 + 1 / c),
        var=lambda c: sc.gamma(1 + 2 / c) - sc.gamma(1 + 1 / c) ** 2,
    ),
    _by_hazard("rayleigh", lambda z: np.log(z) - z * z / 2, lambda z: z * z / 2, lambda h: np.sqrt(2 * h)),
    _by_hazard(
        "pareto",
        lambda z, b: np.log(b) - (b + 1) * np.log(z),
        lambda z, b: b * np.log(z),
        lambda h, b: np.exp(h / b),
        support=(1.0, math.inf),
    ),
    _by_hazard(
        "lomax",
        lambda z, c: np.log(c) - (c + 1) * np.log1p(z),
        lambda z, c: c * np.log1p(z),
        lambda h, c: np.expm1(h / c),
    ),
    _by_hazard(
        "gompertz",
        lambda z, c: np.log(c) + z - c * np.expm1(z),
        lambda z, c: c * np.expm1(z),
        lambda h, c: np.log1p(h / c),
    ),
    _by_hazard(
        "fisk",
        lambda z, c: np.log(c) + sc.xlogy(c - 1, z) - 2 * np.log1p(z**c),
        lambda z, c: np.log1p(z**c),
        lambda h, c: np.expm1(h) ** (1 / c),
    ),
    _by_hazard(
        "genpareto",
        lambda z, c: -(1 + c) * _log_power(z, c),
        _log_power,
        _power_quantile,
        support=lambda c: (0.0, np.where(c < 0, -1 / c, np.inf)),
        valid=np.isfinite,
    ),
    _by_hazard(
        "gumbel_l",
        lambda z: z - np.exp(z),
        np.exp,
        np.log,
        support=(-math.inf, math.inf),
        logcdf=lambda z: _log_unless_tiny(np.exp(z), z),
    ),
    _of_maxima(
        "gumbel_r",
        lambda z: -z - np.exp(-z),
        lambda z: np.exp(-z),
        lambda r: -np.log(r),
        logsf=lambda z: _log_unless_tiny(np.exp(-z), -z),
    ),
    _of_maxima(
        "genextreme",
        lambda z, c: (c - 1) * _log_power(z, -c) - np.exp(-_log_power(z, -c)),
        lambda z, c: np.exp(-_log_power(z, -c)),
        lambda r, c: _power_quantile(-np.log(r), -c),
        support=lambda c: (np.where(c < 0, 1 / c, -np.inf), np.where(c > 0, 1 / c, np.inf)),
        logsf=lambda z, c: _log_unless_tiny(np.exp(-_log_power(z, -c)), -_log_power(z, -c)),
        valid=np.isfinite,
        open=True,
    ),
)

register(stats, {standard.name: standard.family() for standard in _STANDARDS}, Distribution)
