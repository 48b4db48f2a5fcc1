"""The methods of a distribution of one variable, from the formulas of its standard form."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from dualarray.api.arguments import as_array
from dualarray.array.dualarray import wrap
from dualarray.array.operands import device_among, to_value
from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.scipy import special_partials as partials
from dualarray.interop.scipy.stats.distributions import Family, by_name
from dualarray.ir.dtypes import FLOAT64
from dualarray.transforms.draws import intercepting

Formula = Callable[..., Any]


def _all_positive(*shapes: Any) -> Any:
    return functools.reduce(np.logical_and, [shape > 0 for shape in shapes], np.True_)


def _is_endless(end: Any) -> bool:
    return type(end) is float and math.isinf(end)


def unless(condition: Any, fill: Any, value: Any) -> Any:
    """A `where` that costs nothing if the condition is plainly false."""
    return value if condition is np.False_ or condition is False else np.where(condition, fill, value)


def as_floats(name: str, operands: Any) -> list[Any]:
    """In double precision, as SciPy computes. Plain numbers stay plain, so that tests of them are free."""
    device = device_among(operands)
    plain = (int, float, np.number)
    return [
        np.float64(x) if isinstance(x, plain) else wrap(to_value(name, x, device, FLOAT64)) for x in operands
    ]


def incomplete(arguments: Formula, mirrored: bool = False) -> dict[str, Any]:
    """The tails of a distribution whose ``cdf``, or if `mirrored` whose ``sf``, is an incomplete function.

    `arguments` gives those of ``gammainc`` or of ``betainc``, from the point and the shapes.
    """

    def tail(gamma: Formula, beta: Formula) -> Formula:
        return lambda *args: (gamma if len(operands := arguments(*args)) == 2 else beta)(*operands)

    lower, upper = ("sf", "cdf") if mirrored else ("cdf", "sf")
    return {
        lower: tail(special.gammainc, special.betainc),
        upper: tail(special.gammaincc, special.betaincc),
        f"log{lower}": tail(partials.log_gammainc, partials.log_betainc),
        f"log{upper}": tail(partials.log_gammaincc, partials.log_betaincc),
    }


@dataclass
class Standard:
    """A distribution at ``loc=0`` and ``scale=1``.

    Each formula takes the point, if any, and then the shape parameters, whose names `log_density` gives. It need
    only hold inside the `support`, whose ends count as inside unless it is `open`.
    """

    name: str
    log_density: Formula
    density: Formula | None = None
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    ppf: Formula | None = None
    isf: Formula | None = None
    mean: Formula | None = None
    var: Formula | None = None
    entropy: Formula | None = None
    support: tuple[float, float] | Formula = (-math.inf, math.inf)
    open: bool = False
    valid: Formula = _all_positive
    #: Whether the standard form is its own mirror image, so that the upper tail follows from the lower.
    symmetric: bool = False
    discrete: bool = False

    def __post_init__(self) -> None:
        self.shapes = tuple(inspect.signature(self.log_density).parameters)[1:]
        self.parameters = (*self.shapes, "loc") if self.discrete else (*self.shapes, "loc", "scale")
        if self.symmetric:
            cdf, logcdf, ppf = self.cdf, self.logcdf, self.ppf
            self.sf = cdf and (lambda z, *shapes: cdf(-z, *shapes))
            self.logsf = logcdf and (lambda z, *shapes: logcdf(-z, *shapes))
            self.isf = ppf and (lambda q, *shapes: -ppf(q, *shapes))

    def family(self) -> Family:
        kind = "pmf" if self.discrete else "pdf"
        points = {f"log{kind}": self._log_density, kind: self._density}
        if self.cdf and self.sf:
            for upper, tail in enumerate(("cdf", "sf")):
                points[tail] = functools.partial(self._tail, upper)
                points[f"log{tail}"] = functools.partial(self._log_tail, upper)
        methods = {name: self._at_point(name, "k" if self.discrete else "x", f) for name, f in points.items()}
        for name in ("ppf", "isf"):
            if self.discrete:
                methods[name] = functools.partial(self._stepwise, name)
            elif formula := getattr(self, name):
                methods[name] = self._at_point(name, "q", functools.partial(self._quantile, formula))
        if ppf := methods.get("ppf"):
            methods["median"] = functools.partial(ppf, 0.5)
            methods["interval"] = lambda confidence, *args, **kwargs: tuple(
                ppf((1 + side * as_floats("interval", [confidence])[0]) / 2, *args, **kwargs)
                for side in (-1, 1)
            )
        for name in ("mean", "var", "std", "entropy"):
            if getattr(self, name.replace("std", "var")):
                methods[name] = functools.partial(
                    self._at_point(name, "", functools.partial(self._summary, name)), 0
                )
        return Family(methods | {"rvs": self._rvs}, self.parameters)

    def _bound(self, method: str, args: Any, kwargs: Any) -> list[Any]:
        """The shapes, the location and the scale."""
        given = by_name(f"{self.name}.{method}", self.parameters, args, kwargs)
        if missing := [shape for shape in self.shapes if shape not in given]:
            raise TypeError(f"{self.name}.{method}: needs the shape parameter {' and '.join(missing)}")
        return [*[given[shape] for shape in self.shapes], given.get("loc", 0), given.get("scale", 1)]

    def _at_point(self, method: str, keyword: str, function: Formula) -> Formula:
        def call(*args: Any, **kwargs: Any) -> Any:
            if not args and keyword not in kwargs:
                raise TypeError(f"{self.name}.{method}: needs the argument {keyword}")
            first = args[0] if args else kwargs.pop(keyword)
            operands = as_floats(f"{self.name}.{method}", [first, *self._bound(method, args[1:], kwargs)])
            point, *shapes, loc, scale = operands
            out = function(point, loc, scale, *shapes)
            out = as_array(method, unless(~(self.valid(*shapes) & (scale > 0)), np.nan, out))
            shape = np.broadcast_shapes(*[x.shape for x in operands])
            return out if out.shape == shape else np.broadcast_to(out, shape).copy()

        return call

    def _standardised(self, x: Any, loc: Any, scale: Any) -> Any:
        x = x if type(loc) is np.float64 and loc == 0 else x - loc
        return x if type(scale) is np.float64 and scale == 1 else x / scale

    def _beyond(self, z: Any, shapes: Any, with_low: bool, with_high: bool) -> tuple[Any, Any]:
        """Where `z` is below the support and where above it, with or without that end itself."""
        low, high = self.support(*shapes) if callable(self.support) else self.support
        below = not _is_endless(low) and (z <= low if with_low else z < low)
        return below, not _is_endless(high) and (z >= high if with_high else z > high)

    def _on_support(self, formula: Formula, fill: float, z: Any, shapes: Any) -> Any:
        below, above = self._beyond(z, shapes, self.open, self.open)
        outside = above if below is False else below if above is False else below | above
        if self.discrete:
            whole = np.floor(z)
            z, outside = whole, outside | (whole < z)
        return unless(outside, fill, formula(z, *shapes))

    def _log_density(self, x: Any, loc: Any, scale: Any, *shapes: Any) -> Any:
        z = self._standardised(x, loc, scale)
        return self._on_support(self.log_density, -np.inf, z, shapes) - np.log(scale)

    def _density(self, x: Any, loc: Any, scale: Any, *shapes: Any) -> Any:
        formula = self.density or (lambda *args: np.exp(self.log_density(*args)))
        return self._on_support(formula, 0.0, self._standardised(x, loc, scale), shapes) / scale

    def _tail(self, upper: int, x: Any, loc: Any, scale: Any, *shapes: Any, log: bool = False) -> Any:
        formula: Any = ((self.logcdf, self.logsf) if log else (self.cdf, self.sf))[upper]
        z, ends = self._standardised(x, loc, scale), (-np.inf, 0.0) if log else (0.0, 1.0)
        z = np.floor(z) if self.discrete else z
        below, above = self._beyond(z, shapes, not self.discrete, True)
        return unless(below, ends[upper], unless(above, ends[1 - upper], formula(z, *shapes)))

    def _log_tail(self, upper: int, *operands: Any) -> Any:
        if (self.logcdf, self.logsf)[upper]:
            return self._tail(upper, *operands, log=True)
        tail = self._tail(upper, *operands)
        return np.where(tail > 0.5, np.log1p(-self._tail(1 - upper, *operands)), np.log(tail))

    def _quantile(self, formula: Formula, q: Any, loc: Any, scale: Any, *shapes: Any) -> Any:
        return unless((q < 0) | (q > 1), np.nan, formula(q, *shapes) * scale + loc)

    def _stepwise(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """A quantile of a discrete distribution is constant between jumps, apart from its location."""
        if not args:
            return NotImplemented
        *shapes, loc, _ = self._bound(method, args[1:], kwargs)
        original = getattr(getattr(stats, self.name), method)
        return through_numpy(f"{self.name}.{method}", original, (args[0], *shapes), {}, constant=True) + loc

    def _summary(self, method: str, unused: Any, loc: Any, scale: Any, *shapes: Any) -> Any:
        value = getattr(self, method.replace("std", "var"))(*shapes)
        if method == "mean":
            return value * scale + loc
        if method == "entropy":
            return value + np.log(scale)
        return value * scale * scale if method == "var" else np.sqrt(value) * scale

    def _rvs(self, *args: Any, size: Any = None, random_state: Any = None, **kwargs: Any) -> Any:
        """SciPy's own draws of the standard form. Moving and stretching them keeps the derivative."""
        if len(args) == len(self.parameters) + 1:
            args, size = args[:-1], args[-1]
        *shapes, loc, scale = as_floats("rvs", self._bound("rvs", args, kwargs))
        if self.discrete or not (scale > 0).all():
            return NotImplemented
        size = np.broadcast_shapes(*[x.shape for x in (*shapes, loc, scale)]) if size is None else size
        options = {"size": size, "random_state": random_state}
        name = f"scipy.stats.{self.name}.rvs"
        return through_numpy(name, intercepting(getattr(stats, self.name).rvs), shapes, options) * scale + loc
