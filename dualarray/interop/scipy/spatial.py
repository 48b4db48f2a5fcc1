"""``scipy.spatial.distance``. Each metric works along the last axis of two arrays that broadcast.

At zero distance the gradient is zero, as that of a norm is.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.spatial
from scipy import special as sc

from dualarray import linalg
from dualarray.api.arguments import as_array
from dualarray.interop.marshalling import constant_of, inexact, is_unbatched
from dualarray.interop.registry import implements, register


def _sum(terms: Any, w: Any) -> Any:
    return (terms if w is None else terms * w).sum(axis=-1)


def _sqeuclidean(u: Any, v: Any, w: Any = None) -> Any:
    return _sum(np.square(u - v), w)


def _chebyshev(u: Any, v: Any, w: Any = None) -> Any:
    return (abs(u - v) if w is None else np.where(w > 0, abs(u - v), 0)).max(axis=-1)


def _minkowski(u: Any, v: Any, p: Any = 2, w: Any = None) -> Any:
    if p <= 0:
        raise ValueError(f"minkowski: p must be greater than 0, received {p}")
    if p == math.inf:
        return _chebyshev(u, v, w)
    if type(p) in (int, float) and p == 2:
        return np.sqrt(_sqeuclidean(u, v, w))
    return _sum(abs(u - v) ** p, w) ** (1 / p)


def _correlation(u: Any, v: Any, w: Any = None, centered: bool = True) -> Any:
    if centered:
        u, v = (x - (_sum(x, w) / (x.shape[-1] if w is None else w.sum()))[..., None] for x in (u, v))
    distance = 1 - _sum(u * v, w) / np.sqrt(_sum(u * u, w) * _sum(v * v, w))
    # Only rounding can take it out of range, and a clip would halve the second derivative at zero.
    return distance + constant_of(np.clip(distance, 0, 2) - distance)


def _canberra(u: Any, v: Any, w: Any = None) -> Any:
    sizes = abs(u) + abs(v)
    return _sum(np.where(sizes == 0, 0, abs(u - v) / sizes), w)


def _mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    return np.sqrt((((u - v) @ VI) * (u - v)).sum(axis=-1))


def _jensenshannon(u: Any, v: Any) -> Any:
    p, q = (x / x.sum(axis=-1, keepdims=True) for x in (u, v))
    return np.sqrt((sc.rel_entr(p, (p + q) / 2) + sc.rel_entr(q, (p + q) / 2)).sum(axis=-1) / 2)


_METRICS: dict[str, Callable[..., Any]] = {
    "euclidean": lambda u, v, w=None: np.sqrt(_sqeuclidean(u, v, w)),
    "sqeuclidean": _sqeuclidean,
    "seuclidean": lambda u, v, V: np.sqrt(_sqeuclidean(u, v, 1 / V)),
    "cityblock": lambda u, v, w=None: _sum(abs(u - v), w),
    "chebyshev": _chebyshev,
    "minkowski": _minkowski,
    "cosine": lambda u, v, w=None: _correlation(u, v, w, centered=False),
    "correlation": _correlation,
    "canberra": _canberra,
    "braycurtis": lambda u, v, w=None: _sum(abs(u - v), w) / _sum(abs(u + v), w),
    "mahalanobis": _mahalanobis,
    "jensenshannon": _jensenshannon,
}


def _as_option(name: str, x: Any) -> Any:
    return inexact(name, x)[0] if isinstance(x, (list, tuple)) else x


def _between_vectors(name: str) -> Callable[..., Any]:
    def distance(u: Any, v: Any, *args: Any, **options: Any) -> Any:
        u, v = inexact(name, u, v)
        if (
            u.ndim != 1
            or v.ndim != 1
            or u.dtype.kind == "c"
            or (name == "jensenshannon" and (args or options))
        ):
            return NotImplemented
        options = {key: _as_option(name, x) for key, x in options.items()}
        return _METRICS[name](u, v, *[_as_option(name, x) for x in args], **options)

    return distance


register(scipy.spatial, {f"distance.{name}": _between_vectors(name) for name in _METRICS})


def _points(name: str, *sets: Any) -> list[Any]:
    found = [x.astype(np.float64, copy=False) for x in inexact(name, *sets)]
    if any(x.ndim != 2 or x.shape[1] != found[0].shape[-1] for x in found):
        raise ValueError(
            f"{name}: needs matrices with a row per point, of one width; received {[x.shape for x in found]}"
        )
    return found


def _measured(name: str, metric: Any, u: Any, v: Any, sets: list[Any], options: dict[str, Any]) -> Any:
    """The distances of `u` and `v`, which are taken from these sets of points."""
    if not isinstance(metric, str):
        u, v = np.broadcast_arrays(u, v)
        pairs = zip(u.reshape(-1, u.shape[-1]), v.reshape(-1, u.shape[-1]))
        return inexact(name, [metric(*pair, **options) for pair in pairs])[0].reshape(u.shape[:-1])
    metric = metric.lower()
    if metric not in _METRICS or options.pop("out", None) is not None:
        return NotImplemented
    if metric == "seuclidean" and options.get("V") is None:
        options["V"] = np.concatenate(sets).var(axis=0, ddof=1)
    if metric == "mahalanobis" and options.get("VI") is None:
        centred = np.concatenate(sets) - np.concatenate(sets).mean(axis=0)
        options["VI"] = linalg.inv(centred.T @ centred / (len(centred) - 1))
    return _METRICS[metric](u, v, **{key: _as_option(name, x) for key, x in options.items()})


@implements(scipy.spatial, "distance.cdist")
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Any:
    a, b = _points("cdist", XA, XB)
    return _measured("cdist", metric, a[:, None], b[None], [a, b], options)


@implements(scipy.spatial, "distance.pdist")
def _pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Any:
    (x,) = _points("pdist", X)
    if not isinstance(metric, str):
        rows, columns = np.triu_indices(len(x), 1)
        return _measured("pdist", metric, x[rows], x[columns], [x], options)
    # Both triangles cost less than a gather of the points and the scatter that is its reverse.
    distances = _measured("pdist", metric, x[:, None], x[None], [x], options)
    return distances if distances is NotImplemented else _condensed(distances)


def _condensed(matrix: Any) -> Any:
    return matrix[np.triu_indices(len(matrix), 1)]


@implements(scipy.spatial, "distance.squareform")
def _squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    x = as_array("squareform", X)
    count = (1 + math.isqrt(1 + 8 * x.size)) // 2
    if x.ndim == 1 and force.lower() != "tovector" and count * (count - 1) == 2 * x.size:
        places = np.zeros((count, count), np.int64)
        places[np.triu_indices(count, 1)] = np.arange(1, x.size + 1)
        return np.concatenate([np.zeros(1, x.dtype), x])[places + places.T]
    if x.ndim != 2 or force.lower() == "tomatrix" or x.shape[0] != x.shape[1]:
        raise ValueError(
            f"squareform: needs a square matrix or a vector of n (n - 1) / 2 distances, as force={force!r} "
            f"allows; received shape {x.shape}"
        )
    if checks and is_unbatched(x) and not ((x == x.T).all() & (linalg.diagonal(x) == 0).all()):
        raise ValueError(
            "squareform: the matrix must be symmetric, with a zero diagonal; or pass checks=False"
        )
    return _condensed(x)


@implements(scipy.spatial, "distance_matrix")
def _distance_matrix(x: Any, y: Any, p: Any = 2, threshold: int = 0) -> Any:
    return _cdist(x, y, "minkowski", p=p)
