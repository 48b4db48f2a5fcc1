"""``scipy.interpolate``: differentiable in the samples and in the points at which an interpolant is called."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import interpolate

from dualarray.interop.marshalling import any_active
from dualarray.interop.proxy import Replacement
from dualarray.interop.registry import entry_of, register
from dualarray.interop.scipy.interpolate import splines, tables
from dualarray.interop.scipy.interpolate.pieces import Pieces, from_bspline, from_spline
from dualarray.interop.scipy.replacements import Constructor, Function, accepts
from dualarray.pyinternals.library_names import spline_kind


def _translated(original: Any) -> Any:
    """Our form of an interpolant of SciPy's, or NotImplemented."""
    if isinstance(original, interpolate.PPoly):
        is_ascending = original.x[0] < original.x[-1]
        return (
            Pieces(original.c, original.x, original.axis, original.extrapolate)
            if is_ascending
            else NotImplemented
        )
    if isinstance(original, interpolate.BSpline):
        return from_bspline(original)
    if isinstance(original, interpolate.UnivariateSpline):
        knots = original.get_knots()
        degree = len(original.get_coeffs()) - len(knots) + 1
        return NotImplemented if original.ext else from_spline(original, knots, degree)
    if isinstance(original, interpolate.RegularGridInterpolator):
        return tables.regular_grid(
            original.grid, original.values, original.method, original.bounds_error, original.fill_value
        )
    kind = spline_kind(original)
    options = original.bounds_error, original.fill_value
    fill = options[1].item() if isinstance(options[1], np.ndarray) and not options[1].ndim else options[1]
    return tables.interp1d(original.x, original.y, kind, original.axis, True, options[0], fill)


class Interpolant(Replacement):
    """One of SciPy's, which can be called at DualArrays too."""

    def _method(self, name: str) -> Function:
        def ours(*args: Any, **kwargs: Any) -> Any:
            method = getattr(_translated(self.__wrapped__), name, None)  # each time, for it can be changed
            return method(*args, **kwargs) if method and accepts(method, args, kwargs) else NotImplemented

        return Function(
            f"scipy.interpolate.{type(self.__wrapped__).__name__}", getattr(self.__wrapped__, name), ours
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._method("__call__")(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        if name in ("derivative", "antiderivative"):
            return lambda *args, **kwargs: _interpolant(found(*args, **kwargs))
        return self._method(name) if name == "integrate" else found


_KINDS = (
    interpolate.PPoly,
    interpolate.BSpline,
    interpolate.UnivariateSpline,
    interpolate.RegularGridInterpolator,
    interpolate.interp1d,
)


def _interpolant(original: Any, *args: Any, **kwargs: Any) -> Any:
    return Interpolant(original) if isinstance(original, _KINDS) else original


def _if_active(build: Callable[..., Any] | None, *args: Any, **kwargs: Any) -> Any:
    """Samples without derivatives give SciPy's own object, with all of its methods."""
    wanted = any_active((*args, *kwargs.values()))
    return build(*args, **kwargs) if build and wanted and accepts(build, args, kwargs) else NotImplemented


def _splrep(x: Any, y: Any, *, k: int = 3, s: Any = None) -> Any:
    """The spline through the samples, in a form for `splev` alone."""
    return splines.make_interp_spline(x, y, k) if any_active([x, y]) and not s else NotImplemented


def _splev(x: Any, tck: Any, der: int = 0) -> Any:
    if isinstance(tck, Pieces):
        return tck(x, der)
    spline = tck.__wrapped__ if isinstance(tck, Interpolant) else tck
    if not isinstance(spline, interpolate.BSpline):
        if any_active([tck]) or np.ndim(tck[1][0]):
            return NotImplemented
        spline = interpolate.BSpline(np.asarray(tck[0]), np.asarray(tck[1]), int(tck[2]))
    return from_bspline(spline)(x, der)


_BUILDERS: dict[str, Any] = {
    "CubicSpline": splines.cubic_spline,
    "CubicHermiteSpline": splines.cubic_hermite_spline,
    "PchipInterpolator": splines.pchip,
    "make_interp_spline": splines.make_interp_spline,
    "InterpolatedUnivariateSpline": splines.interpolated_univariate_spline,
    "interp1d": tables.interp1d,
    "RegularGridInterpolator": tables.regular_grid,
    "BSpline": splines.b_spline,
    "Akima1DInterpolator": None,
    "UnivariateSpline": None,
}
register(
    interpolate,
    {name: partial(_if_active, x) for name, x in _BUILDERS.items()},
    partial(Constructor, _interpolant),
)
register(interpolate, {"interpn": tables.interpn, "splev": _splev, "splrep": _splrep})
for _kind in _KINDS:
    entry_of(_kind).replace_instance = Interpolant
