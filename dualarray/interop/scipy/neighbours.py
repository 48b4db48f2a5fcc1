"""k-d trees and triangulations. SciPy finds the indices, which have no derivative, and distances follow from them."""

from typing import Any

import numpy as np
import scipy.spatial

from dualarray.api.arguments import as_array
from dualarray.core.errors import DerivativeError, user_line
from dualarray.interop.marshalling import any_active, has_arrays, holds_active
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.proxy import Replacement
from dualarray.interop.registry import entry_of, register
from dualarray.transforms.adoption import unadopted

#: The attributes and methods that give only indices and counts.
_DISCRETE = frozenset(
    {
        "count_neighbors",
        "query_ball_point",
        "query_ball_tree",
        "query_pairs",
        "indices",
        "leafsize",
        "m",
        "n",
        "size",
    }
    | {
        "convex_hull",
        "coplanar",
        "find_simplex",
        "ndim",
        "neighbors",
        "npoints",
        "nsimplex",
        "simplices",
        "vertices",
    }
    | {"vertex_neighbor_vertices", "vertex_to_simplex", "boxsize"}
)


class Geometry(Replacement):
    """One of SciPy's structures, which was built on the values of `points`."""

    def __init__(self, original: Any, points: Any = None) -> None:
        super().__init__(original)
        self._points = points

    def __getattr__(self, name: str) -> Any:
        found, label = super().__getattr__(name), f"scipy.spatial.{type(self.__wrapped__).__name__}.{name}"
        if name in ("data", "points") and self._points is not None:
            return self._points
        if name not in _DISCRETE and not name.startswith("_") and holds_active(self._points):
            raise DerivativeError(
                f"{label} has no derivative in dualarray, and the points carry one, at {user_line()}. Compute it from "
                "the points and the indices, or wrap the function in xp.numerical."
            )
        if not callable(found):
            return found
        is_discrete = name in _DISCRETE and name != "count_neighbors"  # whose weights may carry a derivative
        return lambda *args, **kwargs: through_numpy(
            label, found, tuple(map(_own, args)), kwargs, is_discrete
        )

    def query(self, x: Any, k: Any = 1, eps: float = 0.0, p: float = 2.0, *args: Any, **kwargs: Any) -> Any:
        tree = self.__wrapped__
        found = through_numpy("query", tree.query, (x, k, eps, p, *args), kwargs, constant=True)
        if not any_active([x, self._points]):
            return found
        indices, x = np.asarray(found[1]), as_array("query", x)
        points = as_array("query", tree.data if self._points is None else self._points)
        offsets = (x[..., None, :] if indices.ndim == x.ndim else x) - points[np.minimum(indices, tree.n - 1)]
        if tree.boxsize is not None:
            offsets = offsets - tree.boxsize * np.round(
                offsets / np.where(tree.boxsize > 0, tree.boxsize, np.inf)
            )
        return np.where(indices < tree.n, np.linalg.norm(offsets, p, axis=-1), np.inf)[()], found[1]


def _own(x: Any) -> Any:
    x = unadopted(x)
    return x.__wrapped__ if isinstance(x, Geometry) else x


class _Builder(Replacement):
    def __init__(self, name: str, original: Any, keyword: str) -> None:
        super().__init__(original)
        self._name, self._keyword = name, keyword

    def __call__(self, /, *args: Any, **kwargs: Any) -> Geometry:
        points = args[0] if args else kwargs.get(self._keyword)
        built = through_numpy(self._name, self.__wrapped__, args, kwargs, constant=True)
        return Geometry(built, as_array(self._name, points).astype(float) if has_arrays([points]) else None)


register(
    scipy.spatial,
    {"KDTree": "data", "cKDTree": "data", "ConvexHull": "points", "Delaunay": "points"},
    _Builder,
)
entry_of(scipy.spatial.cKDTree).replace_instance = entry_of(scipy.spatial.Delaunay).replace_instance = (
    Geometry
)
