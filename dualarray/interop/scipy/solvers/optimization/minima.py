"""``minimize`` and ``minimize_scalar``."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from dualarray.interop.scipy.solvers.arrays import as_tuple, real
from dualarray.interop.scipy.solvers.optimization.calls import finished, order_for, plain_options
from dualarray.interop.scipy.solvers.optimization.derivatives import gradient, hessian, jacobian
from dualarray.interop.scipy.solvers.optimization.optimality import Limits, differentiable_minimum
from dualarray.interop.scipy.solvers.optimization.roots import of_number
from dualarray.interop.scipy.solvers.search import Function, search
from dualarray.transforms.solver_support import constant

_WITHOUT_GRADIENT = ("nelder-mead", "powell", "cobyla", "cobyqa")


def _bounds(bounds: Any, size: int) -> tuple[Any, Any]:
    if isinstance(bounds, optimize.Bounds):
        return np.broadcast_to(real(bounds.lb), size), np.broadcast_to(real(bounds.ub), size)
    pairs = real(
        [[-np.inf if low is None else low, np.inf if high is None else high] for low, high in bounds]
    )
    return np.broadcast_to(pairs[:, 0], size), np.broadcast_to(pairs[:, 1], size)


def _limits(constraint: Any, x0: Any) -> Limits:
    function: Callable[[Any], Any]
    if isinstance(constraint, optimize.LinearConstraint):
        function, ends = lambda x: real(constraint.A @ x).ravel(), (constraint.lb, constraint.ub)
    elif isinstance(constraint, optimize.NonlinearConstraint):
        function, ends = lambda x: real(constraint.fun(x)).ravel(), (constraint.lb, constraint.ub)
    elif (kind := str(constraint.get("type")).lower()) in ("eq", "ineq"):
        function = lambda x: real(constraint["fun"](x, *constraint.get("args", ()))).ravel()
        ends = (0.0, 0.0 if kind == "eq" else np.inf)
    else:
        raise ValueError(
            f"minimize: a constraint's type must be 'eq' or 'ineq', received {constraint.get('type')!r}"
        )
    size = function(x0.copy()).size
    return Limits(Function(function), *(np.broadcast_to(real(end), size) for end in ends))


def _for_search(constraint: Any, function: Any, x0: Any, lower: Any, upper: Any) -> Any:
    """A constraint of the same kind, on plain values."""
    if isinstance(constraint, optimize.LinearConstraint):
        return optimize.LinearConstraint(
            function.derived(jacobian)(x0), lower, upper, constraint.keep_feasible
        )
    if isinstance(constraint, optimize.NonlinearConstraint):
        derivative, keep = function.derived(jacobian), constraint.keep_feasible
        return optimize.NonlinearConstraint(function.value, lower, upper, derivative, keep_feasible=keep)
    return {"type": constraint["type"], "fun": function.value, "jac": function.derived(jacobian)}


def _joined(limits: Sequence[Limits]) -> Limits:
    functions, lowers, uppers = zip(*limits)
    return Limits(
        lambda x: np.concatenate([f(x.copy()) for f in functions]),
        np.concatenate(lowers),
        np.concatenate(uppers),
    )


def minimize(
    original: Any,
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    **options: Any,
) -> Any:
    x0, options = np.atleast_1d(constant(real(x0))), plain_options(options)
    if x0.ndim != 1:
        raise ValueError(f"minimize: x0 must have one axis, received shape {x0.shape}")
    objective = of_number((lambda *xs: fun(*xs)[0]) if jac is True else fun, as_tuple(args))
    box = None if bounds is None else _bounds(bounds, x0.size)
    constraints = list(constraints or ()) if isinstance(constraints or (), (list, tuple)) else [constraints]
    inside = np.clip(x0, *map(constant, box)) if box else x0
    limits = [_limits(each, inside) for each in constraints]
    has_gradient = str(options.get("method")).lower() not in _WITHOUT_GRADIENT

    def run(fs: Any, x0: Any, *ends: Any) -> dict[str, Any]:
        given: dict[str, Any] = {"jac": fs[0].derived(gradient) if has_gradient else None, "hess": hess}
        if callable(hess) or callable(hessp):
            given["hess"] = fs[0].derived(hessian)
        if box:
            given["bounds"] = optimize.Bounds(*ends[-2:], getattr(bounds, "keep_feasible", False))
        plain = [
            _for_search(each, f, x0, *ends[2 * k : 2 * k + 2])
            for k, (each, f) in enumerate(zip(constraints, fs[1:]))
        ]
        return dict(original(fs[0].value, x0, constraints=plain, **given, **options))

    inputs = [x0, *[end for each in limits for end in each[1:]], *(box or ())]
    report = search(
        run, [objective, *[each.function for each in limits]], inside, inputs, order_for(options, 2)
    )
    found = differentiable_minimum(
        "minimize", objective, report["x"], report["success"], box, _joined(limits) if limits else None
    )
    return finished("minimize", report, [found.x], x=found.x, fun=report["fun"] + found.change)


def minimize_scalar(original: Any, fun: Callable[..., Any], args: Any = (), **options: Any) -> Any:
    objective = of_number(fun, args)
    ranges = {
        key: real(each) for key in ("bounds", "bracket") if (each := options.pop(key, None)) is not None
    }
    options = plain_options(options)
    run = lambda fs, *values: dict(original(fs[0].value, **dict(zip(ranges, map(tuple, values))), **options))
    start = np.mean(next(iter(ranges.values()), real([0.0, 1.0])))
    report = search(run, [objective], start, list(ranges.values()), order_for(options, 0))
    bounds = (ranges["bounds"][0], ranges["bounds"][1]) if "bounds" in ranges else None
    found = differentiable_minimum(
        "minimize_scalar", lambda x: objective(x[0]), report["x"].reshape(1), report["success"], bounds
    )
    return finished("minimize_scalar", report, [found.x], x=found.x[0], fun=report["fun"] + found.change)


def _holding(kind: type, **attributes: Any) -> Any:
    """An object of SciPy's that holds DualArrays. It is checked when a search makes one of plain values."""
    holder: Any = object.__new__(kind)
    vars(holder).update(attributes)
    return holder


def bounds_of_arrays(lb: Any = -np.inf, ub: Any = np.inf, keep_feasible: Any = False) -> Any:
    lower, upper = np.broadcast_arrays(np.atleast_1d(real(lb)), real(ub))
    return _holding(
        optimize.Bounds, lb=lower, ub=upper, keep_feasible=np.broadcast_to(keep_feasible, lower.shape)
    )


def linear_constraint_of_arrays(
    A: Any, lb: Any = -np.inf, ub: Any = np.inf, keep_feasible: Any = False
) -> Any:
    matrix = A if hasattr(A, "tocsr") else np.atleast_2d(real(A))
    lower, upper = (np.broadcast_to(real(end), matrix.shape[0]) for end in (lb, ub))
    keep = np.broadcast_to(keep_feasible, lower.shape)
    return _holding(optimize.LinearConstraint, A=matrix, lb=lower, ub=upper, keep_feasible=keep)
