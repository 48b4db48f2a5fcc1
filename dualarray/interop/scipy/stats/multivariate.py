"""Distributions of vectors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special as sc
from scipy import stats

from dualarray import linalg
from dualarray.array.dualarray import wrap
from dualarray.array.operands import device_among, to_value
from dualarray.interop.marshalling import constant_of, is_unbatched
from dualarray.interop.scipy import systems
from dualarray.interop.scipy.stats.distributions import Family
from dualarray.ir.dtypes import FLOAT64

#: SciPy counts a covariance as singular if an eigenvalue is below this fraction of the largest.
_SINGULAR = 1e6 * np.finfo(np.float64).eps


def _arrays(name: str, *operands: Any) -> list[Any]:
    device = device_among(operands)
    return [None if x is None else wrap(to_value(name, x, device, FLOAT64)) for x in operands]


def _with_density(logarithm: Callable[..., Any], kind: str = "pdf") -> dict[str, Callable[..., Any]]:
    def density(*args: Any, **kwargs: Any) -> Any:
        value = logarithm(*args, **kwargs)
        return value if value is NotImplemented else np.exp(value)

    return {f"log{kind}": logarithm, kind: density}


def _ellipsoid(name: str, x: Any, center: Any, shape: Any, allow_singular: bool) -> Any:
    """The dimension, half of the log determinant and the squared distances, or None if `shape` is singular."""
    shape = shape.covariance if isinstance(shape, stats.Covariance) else 1.0 if shape is None else shape
    x, center, shape = _arrays(name, x, center, shape)
    count = center.size if center is not None else len(shape) if shape.ndim == 2 else 1
    if count > 1 and (
        (center is not None and center.ndim != 1) or shape.shape not in ((), (count,), (count,) * 2)
    ):
        raise ValueError(
            f"{name}: needs a vector of {count} and a matrix to match, received {shape.shape} for that"
        )
    matrix = shape if shape.ndim == 2 else np.eye(count) * shape
    if allow_singular and is_unbatched(matrix):
        values = linalg.eigvalsh(constant_of(matrix))
        if values[0] <= _SINGULAR * values[-1]:
            return None
    factor = linalg.cholesky(matrix)
    points = x.reshape(-1, 1) if count == 1 and x.ndim < 2 else x
    offsets = points if center is None else points - center.reshape(count)
    if offsets.shape[-1:] != (count,):
        raise ValueError(f"{name}: the last axis of x must have length {count}, received shape {x.shape}")
    sides = offsets.reshape(-1, count).T._read()
    whitened = wrap(systems.solve(systems.Triangular(True), factor._read(), sides))
    distances = (whitened * whitened).sum(axis=0).reshape([n for n in offsets.shape[:-1] if n != 1])
    return count, np.log(linalg.diagonal(factor)).sum(), distances


def _normal(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    if (found := _ellipsoid("multivariate_normal", x, mean, cov, allow_singular)) is None:
        return NotImplemented
    count, log_volume, distances = found
    return distances * -0.5 - (log_volume + count / 2 * math.log(2 * math.pi))


def _normal_entropy(mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    count = np.size(mean) if mean is not None else len(cov) if np.ndim(cov) == 2 else 1
    peak = _normal(np.zeros(count), np.zeros(count), cov, allow_singular)
    return peak if peak is NotImplemented else count / 2 - peak


def _student(x: Any, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False) -> Any:
    if type(df) is float and df == math.inf:
        return _normal(x, loc, shape, allow_singular)
    if (found := _ellipsoid("multivariate_t", x, loc, shape, allow_singular)) is None:
        return NotImplemented
    count, log_volume, distances = found
    constant = (
        sc.gammaln((df + count) / 2) - sc.gammaln(df / 2) - count / 2 * np.log(df * math.pi) - log_volume
    )
    return constant - (df + count) / 2 * np.log1p(distances / df)


def _dirichlet(x: Any, alpha: Any) -> Any:
    x, alpha = _arrays("dirichlet", x, alpha)
    if alpha.ndim != 1 or not x.ndim or len(x) not in (len(alpha), len(alpha) - 1):
        raise ValueError(
            f"dirichlet: the first axis of x must be as long as the vector alpha or one shorter, received shapes "
            f"{x.shape} and {alpha.shape}"
        )
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - x.sum(axis=0, keepdims=True)])
    invalid = (alpha <= 0).any() | (x < 0).any() | (abs(x.sum(axis=0) - 1) > 1e-9).any()
    if is_unbatched(invalid) and invalid:
        raise ValueError("dirichlet: alpha must be positive, and x must not be negative and must sum to one")
    terms = sc.xlogy(alpha - 1, np.moveaxis(x, 0, -1)).sum(axis=-1)
    out = terms + (sc.gammaln(alpha.sum()) - sc.gammaln(alpha).sum())
    return out.reshape([n for n in out.shape if n != 1]) + 0


def _dirichlet_mean(alpha: Any) -> Any:
    (alpha,) = _arrays("dirichlet.mean", alpha)
    return alpha / alpha.sum()


def _multinomial(x: Any, n: Any, p: Any) -> Any:
    """As in SciPy, the last probability is what the others leave."""
    x, n, p = _arrays("multinomial", x, n, p)
    rest = 1 - p[..., :-1].sum(axis=-1, keepdims=True)
    rounding = constant_of(rest - p[..., -1:])  # which must not make a small last probability negative
    p = np.concatenate([p[..., :-1], rest - np.where(abs(rounding) < 1e-15, rounding, 0)], -1)
    out = sc.gammaln(n + 1) + (sc.xlogy(x, p) - sc.gammaln(x + 1)).sum(axis=-1)
    impossible = ((x < 0) | (x != np.floor(x))).any(axis=-1) | (x.sum(axis=-1) != n)
    return np.where((p < 0).any(axis=-1) | (n < 0), np.nan, np.where(impossible, -np.inf, out))


FAMILIES = {
    "multivariate_normal": Family(
        {**_with_density(_normal), "entropy": _normal_entropy}, ("mean", "cov", "allow_singular")
    ),
    "multivariate_t": Family(_with_density(_student), ("loc", "shape", "df", "allow_singular")),
    "dirichlet": Family({**_with_density(_dirichlet), "mean": _dirichlet_mean}, ("alpha",)),
    "multinomial": Family(_with_density(_multinomial, "pmf"), ("n", "p")),
}
