"""``scipy.optimize.elementwise``: many problems of one unknown at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.optimize.elementwise

from dualarray.interop.registry import register
from dualarray.interop.scipy.solvers.arrays import array, real
from dualarray.interop.scipy.solvers.optimization.calls import finished, optimizer, order_for, plain_options
from dualarray.interop.scipy.solvers.optimization.derivatives import slope
from dualarray.interop.scipy.solvers.optimization.roots import root_like
from dualarray.interop.scipy.solvers.search import Function, Report, search
from dualarray.transforms.solver_support import constant, variation


def _on_subsets(function: Callable[[Any], Any], start: Any) -> Callable[[Any, Any], Any]:
    """A function of whole arrays as one of some elements, given by their places, which may repeat."""

    def call(x: Any, places: Any) -> Any:
        points, places = np.ravel(x), np.broadcast_to(places, np.shape(x)).ravel().astype(int)
        values, waiting = np.empty(len(points)), np.arange(len(points))
        while len(waiting):
            served = waiting[np.unique(places[waiting], return_index=True)[1]]
            whole = start.flatten()
            whole[places[served]] = points[served]
            values[served] = np.ravel(function(whole))[places[served]]
            waiting = np.setdiff1d(waiting, served, assume_unique=True)
        return values.reshape(np.shape(x))

    return call


def _searched(
    call: Callable[..., Any], f: Callable[..., Any], points: Sequence[Any], args: Any, options: dict[str, Any]
) -> tuple[Report, Callable[[Any], Any]]:
    """The report of ``call(function, points, **options)``, and the function of whole arrays."""
    args = args if isinstance(args, (tuple, list)) else (args,)
    shape = np.broadcast_shapes(*map(np.shape, (*points, *args)))
    points, args = (
        [np.broadcast_to(real(x), shape) for x in points],
        [np.broadcast_to(array(x), shape) for x in args],
    )
    function, options = Function(lambda x: real(f(x, *args))), plain_options(options)
    places = np.arange(points[0].size).reshape(shape)

    def run(fs: Any, *points: Any) -> dict[str, Any]:
        results = call(_on_subsets(fs[0].value, points[0]), points, args=(places,), **options)
        return {
            key: np.stack(each) if type(each) is tuple else each
            for key, each in results.items()
            if key[0] != "_"
        }

    return search(run, [function], constant(points[0]), points, order_for(options, 0)), function


def _finished(name: str, report: Report, source: Any, **entries: Any) -> Report:
    report = finished(name, report, [source], **entries)
    report.update({key: tuple(report[key]) for key in ("bracket", "f_bracket")})
    return report


def find(original: Any, f: Callable[..., Any], init: Any, args: Any = (), **options: Any) -> Report:
    """``find_root`` or ``find_minimum``."""
    name = original.__name__
    report, function = _searched(original, f, init, args, options)
    x = root_like(
        name, function if name == "find_root" else slope(function), report["x"], report["success"], True
    )
    return _finished(name, report, x, x=x, f_x=report["f_x"] + variation(function(x.copy())))


def bracket(original: Any, f: Callable[..., Any], args: Any = (), **options: Any) -> Report:
    """``bracket_root`` or ``bracket_minimum``, whose results serve only to start a search."""
    names = [key for key in ("xm0", "xl0", "xr0", "xmin", "xmax", "factor") if options.get(key) is not None]
    call = lambda function, points, **rest: original(function, **dict(zip(names, points)), **rest)
    points = [options.pop(key) for key in names]
    report, function = _searched(call, f, points, args, options)
    return _finished(original.__name__, report, function(report["bracket"][0]))


register(
    scipy.optimize.elementwise,
    {"find_root": find, "find_minimum": find, "bracket_root": bracket, "bracket_minimum": bracket},
    optimizer,
)
