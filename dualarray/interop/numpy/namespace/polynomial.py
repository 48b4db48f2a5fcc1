"""The functions and classes of ``numpy.polynomial``. Without a derivative to keep, NumPy does the algebra."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import polynomial as originals
from numpy.polynomial import polyutils

from dualarray.api.arguments import as_array
from dualarray.array.operands import holds_arrays
from dualarray.interop.marshalling import holds_active, stack_nested
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.numpy.namespace.series import Family
from dualarray.interop.registry import entry_of, named_after, replace

FAMILIES = {
    originals.Polynomial: Family(originals.polynomial, "poly", lambda k: (1, 0, 0)),
    originals.Chebyshev: Family(originals.chebyshev, "cheb", lambda k: (2, 0, 1) if k else (1, 0, 0)),
    originals.Legendre: Family(originals.legendre, "leg", lambda k: ((2 * k + 1) / (k + 1), 0, k / (k + 1))),
    originals.Hermite: Family(originals.hermite, "herm", lambda k: (2, 0, 2 * k)),
    originals.HermiteE: Family(originals.hermite_e, "herme", lambda k: (1, 0, k)),
    originals.Laguerre: Family(
        originals.laguerre, "lag", lambda k: (-1 / (k + 1), (2 * k + 1) / (k + 1), k / (k + 1))
    ),
}
#: These are ours for every DualArray, so that they fuse and stay on its device.
_EVALUATING = ("val", "val2d", "val3d", "valnd", "grid2d", "grid3d", "vander", "vander2d", "vander3d")
#: These are also what NumPy's classes call, by the same names after an underscore.
_ALGEBRA = ("add", "sub", "mul", "div", "pow", "der", "int", "fit", "line", "roots", "fromroots")


def _is_active(obj: Any) -> bool:
    """Also of a polynomial that stands where points could."""
    return holds_active(getattr(obj, "coef", obj))


def _function(original: Any, ours: Callable[..., Any] | None, evaluates: bool = False) -> Callable[..., Any]:
    name = f"{original.__module__}.{original.__name__}"

    def call(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        if ours and (any(map(_is_active, given)) or (evaluates and holds_arrays(given))):
            return ours(*args, **kwargs)
        return through_numpy(name, original, args, kwargs)

    replace(original, named_after(original, call))
    return call


def _from_roots(x: Any, r: Any, tensor: bool = True) -> Any:
    x, r = as_array("polyvalfromroots", x), np.atleast_1d(as_array("polyvalfromroots", r))
    return np.prod(x - (r.reshape(r.shape + (1,) * x.ndim) if tensor else r), axis=0)


def _mapped(x: Any, old: Any, new: Any) -> Any:
    offset, scale = polyutils.mapparms(old, new)
    x = stack_nested("a polynomial", x)
    return offset + scale * (np.asarray(x) if isinstance(x, (list, tuple)) else x)


class _Series:
    """What NumPy's base class does through ndarrays. Its other methods work as they are."""

    _original: Any
    coef: Any
    domain: Any
    window: Any

    def __init__(self, coef: Any, domain: Any = None, window: Any = None, symbol: str = "x") -> None:
        given = {"coef": coef, "domain": domain, "window": window}
        active = {
            key: np.atleast_1d(stack_nested(key, x)).copy() for key, x in given.items() if holds_active(x)
        }
        self._original.__init__(
            self, **(given | {key: np.ones(x.shape) for key, x in active.items()}), symbol=symbol
        )
        vars(self).update(active)

    def _get_coefficients(self, other: Any) -> Any:
        plain = other.__class__ is self._original
        return self._original._get_coefficients(self, _converted(type(self), other) if plain else other)

    def __call__(self: Any, arg: Any) -> Any:
        return self._val(_mapped(arg, self.domain, self.window), self.coef)

    def __truediv__(self: Any, other: Any) -> Any:
        if not holds_arrays([other]) or np.ndim(other):
            return self._original.__truediv__(self, other)
        return type(self)(self.coef / other, self.domain, self.window, self.symbol)

    def roots(self: Any) -> Any:
        return _mapped(self._roots(self.coef), self.window, self.domain)

    @classmethod
    def fromroots(cls: Any, roots: Any, domain: Any = (), window: Any = None, symbol: str = "x") -> Any:
        roots = stack_nested("fromroots", roots)
        domain, window = cls._spans(roots, domain, window)
        scale = polyutils.mapparms(domain, window)[1]
        return cls(
            cls._fromroots(_mapped(roots, domain, window)) / scale ** len(roots), domain, window, symbol
        )

    @classmethod
    def fit(
        cls: Any,
        x: Any,
        y: Any,
        deg: Any,
        domain: Any = None,
        rcond: Any = None,
        full: bool = False,
        w: Any = None,
        window: Any = None,
        symbol: str = "x",
    ) -> Any:
        x = stack_nested("fit", x)
        spans = cls._spans(x, domain, window)
        if domain is None and spans[0][0] == spans[0][1]:
            spans = [spans[0][0] - 1, spans[0][1] + 1], spans[1]
        found = cls._fit(_mapped(x, *spans), y, deg, rcond=rcond, full=full, w=w)
        return (cls(found[0], *spans, symbol), found[1]) if full else cls(found, *spans, symbol)

    @classmethod
    def _spans(cls, points: Any, domain: Any, window: Any) -> tuple[Any, Any]:
        """The domain and the window. No domain means that of the points, and an empty one the class's."""
        if domain is None:
            domain = [points.min(), points.max()] if holds_active(points) else polyutils.getdomain(points)
        return domain if len(domain) else cls.domain, cls.window if window is None else window


def _converted(kind: Any, series: Any) -> Any:
    return kind(series.coef, series.domain, series.window, series.symbol)


def _serve(original: Any, family: Family) -> None:
    suffixes = (*_EVALUATING, *_ALGEBRA, "companion", "mulx", "trim")
    ours = {family.original(suffix): getattr(family, suffix) for suffix in suffixes}
    ours[family.original("weight")] = family.original("weight")  # which only calls ufuncs
    if family.prefix == "poly":
        ours[family.module.polyvalfromroots] = _from_roots
    else:
        for change in (family.original("2poly"), getattr(family.module, f"poly2{family.prefix}")):
            ours[change] = functools.partial(_changed, family, change)
    served = {}
    for name in family.module.__all__:
        function, suffix = getattr(family.module, name), name.removeprefix(family.prefix)
        if callable(function) and not isinstance(function, type):
            served[suffix] = _function(function, ours.get(function), suffix in _EVALUATING)
    members: dict[str, Any] = {f"_{suffix}": staticmethod(served[suffix]) for suffix in (*_ALGEBRA, "val")}
    members |= {
        "_original": original,
        "__doc__": original.__doc__,
        "__module__": f"dualarray.{original.__module__}",
    }
    kind = type(original)(original.__name__, (_Series, original), members)
    replace(original, kind)
    entry_of(original).replace_instance = functools.partial(_converted, kind)


def _changed(family: Family, change: Any, c: Any = None, pol: Any = None) -> Any:
    return family.converted(change, pol if c is None else c)


_function(polyutils.mapdomain, _mapped, True)
for _original, _family in FAMILIES.items():
    _serve(_original, _family)
