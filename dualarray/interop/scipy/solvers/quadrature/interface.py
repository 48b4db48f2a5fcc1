"""``quad``, ``quad_vec``, ``dblquad``, ``tplquad`` and ``nquad``, as integrals over unit cubes.

The substitution carries the limits, so their derivatives need no terms of their own. That stays right where the
integrand is singular at a limit that moves, as it is between the turning points of an orbit.
"""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.integrate
from scipy.optimize import OptimizeResult

from dualarray.array.dualarray import DualArray
from dualarray.core.errors import DerivativeError, UnsupportedError, user_line
from dualarray.interop.scipy.solvers.arrays import (
    Variable,
    as_tuple,
    carries_derivative,
    double,
    is_variable,
    plain,
    real,
)
from dualarray.interop.scipy.solvers.probe import watched_for_scipy
from dualarray.interop.scipy.solvers.quadrature.adaptive import Goal
from dualarray.interop.scipy.solvers.quadrature.integral import Integral, over_unit_cube
from dualarray.transforms.solver_support import any_slice, constant, variation

_FAILURE = (
    "The requested tolerance was not reached: the integral may be divergent, or may need a higher limit."
)


def _infinity(name: str, limit: Any) -> float:
    """The limit if it is infinite, and otherwise 0."""
    if not isinstance(limit, DualArray):
        return float(limit) if np.isinf(limit) else 0.0
    if not any_slice(np.isinf(limit)):
        return 0.0
    for infinity in (np.inf, -np.inf):
        if not any_slice(limit != infinity):
            return infinity
    raise ValueError(f"{name}: under vmap a limit must be infinite in every slice or in none")


def _substituted(name: str, a: Any, b: Any, u: Any) -> tuple[Any, Any]:
    """The point between the limits, of which at most one is infinite, for `u` in (0, 1); and its rate of change."""
    below, above = _infinity(name, a), _infinity(name, b)
    if not below and not above:
        return a + (b - a) * u, b - a
    if below == above:
        return u, 0.0
    end, sign = (a, np.sign(above)) if above else (b, np.sign(below))
    return end + sign * (1 - u) / u, (sign if above else -sign) / (u * u)


def _pieces(name: str, a: Any, b: Any, points: Any) -> list[tuple[Any, Any]]:
    """The intervals between the limits and the points, of which those outside the limits have no length."""
    a, b = (real(x).reshape(()) if np.ndim(x) else x for x in (a, b))
    if points is None or not len(points):
        return [(a, 0.0), (0.0, b)] if _infinity(name, a) and _infinity(name, b) else [(a, b)]
    sign, inner = np.where(b < a, -1.0, 1.0), real(points).ravel()
    inner = sign * inner[np.argsort(sign * inner)]
    inner = sign * np.where(inner <= sign * a, sign * a, np.where(inner >= sign * b, sign * b, inner))
    return list(itertools.pairwise([a, *inner, b]))


def _total(parts: Sequence[Integral]) -> Integral:
    if len(parts) == 1:
        return parts[0]
    values, errors, evaluations, converged = zip(*parts)
    return Integral(sum(values), sum(errors), sum(evaluations), all(converged))


def _goal(name: str, epsabs: Any, epsrel: Any, limit: Any) -> Goal:
    goal = Goal(float(epsabs), float(epsrel), int(limit))
    if (goal.absolute <= 0 and goal.relative < 50 * np.finfo(float).eps) or goal.limit < 1:
        raise ValueError(
            f"{name}: needs a limit of at least 1, and a positive epsabs or an epsrel above 1e-14"
        )
    return goal


def _over_interval(name: str, f: Callable[[Any], Any], a: Any, b: Any, points: Any, goal: Goal) -> Integral:
    def piece(a: Any, b: Any) -> Integral:
        def integrand(u: Any) -> Any:
            x, rate = _substituted(name, a, b, u[0])
            return np.where(rate == 0, 0.0, f(x) * rate) if points is not None else f(x) * rate

        return over_unit_cube(
            name, integrand, 1, goal._replace(ends_move=carries_derivative(a) or carries_derivative(b))
        )

    return _total(list(itertools.starmap(piece, _pieces(name, a, b, points))))


def _oscillatory(
    f: Callable[[Any], Any], a: Any, b: Any, weight: str, frequency: Any, goal: Goal, rest: Any
) -> Integral:
    """QUADPACK's weight has the value of the frequency, and the integrand its derivatives and the phase."""
    if _infinity("quad", a):
        if _infinity("quad", b):
            raise ValueError("quad: cannot integrate with this weight from -inf to +inf")
        return _oscillatory(lambda x: -f(x), b, a, weight, frequency, goal, rest)
    infinity = _infinity("quad", b)
    length = float(np.sign(infinity)) if infinity else b - a
    rate, start = real(frequency * length), frequency * a - (np.pi / 2 if weight == "sin" else 0)

    def part(kind: str, factor: Callable[[Any], Any]) -> Integral:
        integrand = lambda u: length * f(a + length * u[0]) * factor(start + variation(rate) * u[0])
        options = rest | {"weight": kind, "wvar": constant(rate), "b": np.inf if infinity else 1.0}
        return over_unit_cube("quad", integrand, 1, goal, options)

    return _total([part("cos", np.cos), part("sin", lambda phase: -np.sin(phase))])


def _principal_value(f: Callable[[Any], Any], a: Any, b: Any, pole: Any, goal: Goal) -> Integral:
    at_pole = f(real(pole))
    regular = _over_interval("quad", lambda x: (f(x) - at_pole) / (x - pole), a, b, [pole], goal)
    return regular._replace(value=regular.value + at_pole * np.log(np.abs((b - pole) / (a - pole))))


def _algebraic(f: Callable[[Any], Any], a: Any, b: Any, weight: str, exponents: Any, goal: Goal) -> Integral:
    """The weight ``(x - a)**alpha * (b - x)**beta``, times ``log(x - a)`` or ``log(b - x)`` as its name says."""
    exponents, length = real(exponents), b - a
    if carries_derivative(exponents):
        raise DerivativeError(
            f"quad: the exponents of weight={weight!r} have no derivative, at {user_line()}. Write the weight into the "
            "integrand."
        )
    integrand = lambda u: f(a + length * u[0]) * length ** (exponents.sum() + 1)
    # Each logarithm is that of the length plus that of the distance in `u`.
    kinds = {"alg": [], "alg-loga": ["alg"], "alg-logb": ["alg"], "alg-log": ["alg-loga", "alg-logb"]}[weight]
    terms = [(weight, 0), *[(kind, 1) for kind in kinds], *([("alg", 2)] if weight == "alg-log" else [])]
    parts = []
    for kind, count in terms:
        part = over_unit_cube("quad", integrand, 1, goal, {"weight": kind, "wvar": exponents, "b": 1.0})
        parts.append(part._replace(value=part.value * np.log(length) ** count) if count else part)
    return _total(parts)


def _warn(name: str, integral: Integral) -> None:
    if not integral.converged:
        warnings.warn(f"{name}: {_FAILURE}", scipy.integrate.IntegrationWarning, stacklevel=3)


def _number(name: str, value: Any) -> Any:
    value = double(value)
    if value.size != 1:
        raise TypeError(
            f"{name}: the integrand must return one number, received shape {value.shape}; use quad_vec"
        )
    return value.reshape(1)


def _real_number(name: str, value: Any) -> Any:
    if (value := _number(name, value)).dtype.kind == "c":
        raise TypeError(
            f"{name}: the integrand is complex; integrate its parts, or pass complex_func=True to quad"
        )
    return value


def _parts(value: Any) -> Any:
    return np.concatenate([value.real, value.imag])


def quad(
    func: Callable[..., Any],
    a: Any,
    b: Any,
    args: Any = (),
    full_output: int = 0,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: Any = None,
    weight: str | None = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: int = 50,
    limlst: int = 50,
    complex_func: bool = False,
) -> Any:
    args = as_tuple(args)
    if not callable(func) or not is_variable([a, b, points, wvar]):
        with contextlib.suppress(Variable):
            function, extra = (
                (watched_for_scipy(lambda x: func(x, *args)), ()) if callable(func) else (func, args)
            )
            rest = plain(
                (full_output, epsabs, epsrel, limit, points, weight, wvar, wopts, maxp1, limlst, complex_func)
            )
            return scipy.integrate.quad(function, plain(a), plain(b), extra, *rest)

    goal = _goal("quad", epsabs, epsrel, limit)
    f = lambda x: (
        _parts(_number("quad", func(x, *args))) if complex_func else _real_number("quad", func(x, *args))
    )
    if weight is None:
        if points is not None and (_infinity("quad", a) or _infinity("quad", b)):
            raise ValueError("quad: infinite limits cannot be used with break points")
        integral = _over_interval("quad", f, a, b, points, goal)
    elif weight in ("sin", "cos"):
        integral = _oscillatory(f, a, b, weight, wvar, goal, {"maxp1": maxp1, "limlst": limlst})
    elif _infinity("quad", a) or _infinity("quad", b):
        raise ValueError(f"quad: cannot integrate with weight={weight!r} over an infinite interval")
    elif weight == "cauchy":
        integral = _principal_value(f, a, b, wvar, goal)
    elif weight in ("alg", "alg-loga", "alg-logb", "alg-log"):
        integral = _algebraic(f, a, b, weight, wvar, goal)
    else:
        raise ValueError(f"quad: {weight!r} is not a weight function that SciPy has")
    value = integral.value[0] + 1j * integral.value[1] if complex_func else integral.value[0]
    if full_output:
        return (
            value,
            integral.error,
            {"neval": integral.evaluations.astype(int)},
            *[_FAILURE][integral.converged :],
        )
    _warn("quad", integral)
    return value, integral.error


def quad_vec(f: Callable[..., Any], a: Any, b: Any, *positional: Any, args: Any = (), **options: Any) -> Any:
    names = (
        "epsabs",
        "epsrel",
        "norm",
        "cache_size",
        "limit",
        "workers",
        "points",
        "quadrature",
        "full_output",
    )
    options, args = dict(zip(names, positional)) | options, as_tuple(args)
    if not is_variable([a, b, options]):
        with contextlib.suppress(Variable):
            given = {key: plain(each) for key, each in options.items()} | {"workers": 1}
            return scipy.integrate.quad_vec(
                watched_for_scipy(lambda x: f(x, *args)), plain(a), plain(b), **given
            )

    models = []

    def flat(x: Any) -> Any:
        models.append(value := double(f(x, *args)))
        return _parts(value.ravel()) if value.dtype.kind == "c" else value.ravel()

    goal = _goal(
        "quad_vec", options.get("epsabs", 1e-200), options.get("epsrel", 1e-8), options.get("limit", 10000)
    )
    integral = _over_interval("quad_vec", flat, a, b, options.get("points"), goal)
    value, model = integral.value, models[0]
    value = (value[: model.size] + 1j * value[model.size :] if model.dtype.kind == "c" else value).reshape(
        model.shape
    )
    if not options.get("full_output"):
        return value, integral.error
    message = "Target precision reached." if integral.converged else "Target precision not reached."
    status = int(not integral.converged)
    return (
        value,
        integral.error,
        OptimizeResult(
            neval=integral.evaluations.astype(int), success=not status, status=status, message=message
        ),
    )


def _nested(
    name: str, func: Callable[..., Any], ranges: Sequence[Any], args: Any, opts: Sequence[Any]
) -> Integral:
    """The first range and the first argument are those of the innermost integral, as for ``nquad``."""
    given: Callable[..., Any] = lambda each, outer: each(*outer, *args) if callable(each) else each
    settings: list[dict[str, Any]] = []

    def pieces(axis: int, outer: Sequence[Any]) -> list[tuple[Any, Any]]:
        settings.append(options := given(opts[axis], outer))
        if options.get("weight"):
            raise UnsupportedError(
                f"{name}: a weight function needs a call of quad of its own, at {user_line()}"
            )
        a, b = given(ranges[axis], outer)
        return _pieces(name, a, b, options.get("points"))

    def integrand(choices: Sequence[int], u: Any) -> Any:
        point: list[Any] = []
        volume = 1.0
        for axis in reversed(range(len(ranges))):
            x, rate = _substituted(name, *pieces(axis, point)[choices[axis]], u[axis])
            point, volume = [x, *point], volume * rate
        return _real_number(name, func(*point, *args)) * volume

    middle: list[Any] = []
    counts: list[int] = []
    for axis in reversed(range(len(ranges))):
        found = pieces(axis, middle)
        middle, counts = [_substituted(name, *found[0], real(0.5))[0], *middle], [len(found), *counts]
    strictest: Callable[..., Any] = lambda key, default, pick: pick(
        each.get(key, default) for each in settings
    )
    goal = _goal(
        name,
        strictest("epsabs", 1.49e-8, min),
        strictest("epsrel", 1.49e-8, min),
        strictest("limit", 50, max),
    )
    return _total(
        [
            over_unit_cube(name, lambda u, choices=choices: integrand(choices, u), len(ranges), goal)  # type: ignore[misc]
            for choices in itertools.product(*map(range, counts))
        ]
    )


def nquad(
    func: Callable[..., Any],
    ranges: Any,
    args: Any = None,
    opts: Any = None,
    full_output: bool = False,
    name: str = "nquad",
) -> Any:
    args = tuple(args or ())
    opts = [opts or {}] * len(ranges) if opts is None or isinstance(opts, dict) else opts
    if not callable(func) or not is_variable([list(ranges), list(opts)]):
        with contextlib.suppress(Variable):
            bound: Callable[..., Any] = lambda each: (
                watched_for_scipy(lambda *x: each(*x, *args)) if callable(each) else plain(each)
            )
            extra = None if callable(func) else args
            return scipy.integrate.nquad(
                bound(func), [*map(bound, ranges)], extra, [*map(bound, opts)], full_output
            )
    integral = _nested(name, func, ranges, args, opts)
    _warn(name, integral)
    return (
        integral.value[0],
        integral.error,
        *([{"neval": integral.evaluations.astype(int)}] if full_output else []),
    )


def _between(low: Any, high: Any, count: int) -> Callable[..., Any]:
    """A range of ``nquad`` from limits that may be functions of `count` outer variables, outermost first."""
    return lambda *outer: [each(*outer[:count][::-1]) if callable(each) else each for each in (low, high)]


def dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
) -> Any:
    return nquad(
        func, [_between(gfun, hfun, 1), [a, b]], args, {"epsabs": epsabs, "epsrel": epsrel}, name="dblquad"
    )


def tplquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    qfun: Any,
    rfun: Any,
    args: Any = (),
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
) -> Any:
    ranges = [_between(qfun, rfun, 2), _between(gfun, hfun, 1), [a, b]]
    return nquad(func, ranges, args, {"epsabs": epsabs, "epsrel": epsrel}, name="tplquad")
