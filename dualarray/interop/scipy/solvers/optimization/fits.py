"""Least squares: ``least_squares``, ``leastsq`` and ``curve_fit``."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from dualarray.array.dualarray import wrap
from dualarray.core.errors import UnsupportedError, user_line
from dualarray.interop.scipy.solvers.arrays import array, as_tuple, is_variable, real
from dualarray.interop.scipy.solvers.optimization.calls import finished, order_for, plain_options
from dualarray.interop.scipy.solvers.optimization.derivatives import jacobian
from dualarray.interop.scipy.solvers.optimization.optimality import differentiable_minimum
from dualarray.interop.scipy.solvers.search import Function, Report, search
from dualarray.linalg.primitives.inverses import inverse
from dualarray.transforms.solver_support import any_slice, constant, variation

#: Each of SciPy's losses, as a function of the square of a scaled residual.
_LOSSES: dict[str, Callable[[Any], Any]] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def _cost(residuals: Callable[[Any], Any], loss: Any, scale: Any) -> Callable[[Any], Any]:
    rho: Any = (lambda z: loss(z)[0]) if callable(loss) else _LOSSES[loss]
    return lambda x: np.sum(rho((residuals(x) / scale) ** 2)) * scale**2 / 2


def _box(bounds: Any, size: int) -> tuple[Any, Any] | None:
    """The lower and the upper bounds, or None if there are none."""
    ends = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    if ends is None or (not is_variable(ends) and all(np.all(np.isinf(end)) for end in ends)):
        return None
    return np.broadcast_to(real(ends[0]), size), np.broadcast_to(real(ends[1]), size)


def _covariance_change(residuals: Callable[[Any], Any], x: Any, is_scaled: bool) -> Any:
    """Zeros with the derivatives of the inverse of ``J.T @ J``, times the residuals' variance if it `is_scaled`."""
    matrix = jacobian(residuals)(x.copy())
    covariance = wrap(inverse((matrix.T @ matrix)._read()))
    if is_scaled:
        covariance = covariance * np.sum(residuals(x.copy()) ** 2) / (len(matrix) - x.size)
    return np.where(np.isfinite(covariance), variation(covariance), 0.0)


def least_squares(
    original: Any,
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = None,
    bounds: Any = None,
    loss: Any = "linear",
    f_scale: Any = 1.0,
    args: Any = (),
    kwargs: Any = None,
    **options: Any,
) -> Any:
    x0, options = np.atleast_1d(real(x0)), plain_options(options)
    residuals, box = (
        Function(lambda x: np.atleast_1d(real(fun(x, *args, **(kwargs or {}))))),
        _box(bounds, x0.size),
    )

    def run(fs: Any, x0: Any, scale: Any, *ends: Any) -> dict[str, Any]:
        return dict(
            original(
                fs[0].value,
                x0,
                fs[0].derived(jacobian),
                ends or (-np.inf, np.inf),
                loss=loss,
                f_scale=scale,
                **options,
            )
        )

    report = search(run, [residuals], x0, [x0, real(f_scale), *(box or ())], order_for(options, 1))
    found = differentiable_minimum(
        "least_squares", _cost(residuals, loss, f_scale), report["x"], report["success"], box
    )
    changes = {"cost": found.change, "fun": variation(residuals(found.x.copy()))}
    if loss == "linear":  # with another, SciPy's matrix is not the Jacobian
        changes["jac"] = variation(jacobian(residuals)(found.x.copy()))
    return finished(
        "least_squares",
        report,
        [found.x],
        x=found.x,
        **{key: report[key] + each for key, each in changes.items()},
    )


def leastsq(
    original: Any,
    func: Any,
    x0: Any,
    args: Any = (),
    Dfun: Any = None,
    full_output: bool = False,
    **options: Any,
) -> Any:
    x0, options = real(x0).ravel(), plain_options(options) | {"col_deriv": False}
    residuals = Function(lambda x: real(func(x, *as_tuple(args))).ravel())

    def run(fs: Any, x0: Any) -> dict[str, Any]:
        x, covariance, info, message, status = original(
            fs[0].value, x0, (), fs[0].derived(jacobian), True, **options
        )
        covariance = np.full((len(x), len(x)), np.nan) if covariance is None else covariance
        return {"x": x, "covariance": covariance, "status": status, "message": message} | info

    report = search(run, [residuals], x0, [x0], 1)
    status, covariance = report.pop("status"), report.pop("covariance")
    succeeded = array((status >= 1) & (status <= 4))
    x = differentiable_minimum("leastsq", _cost(residuals, "linear", 1.0), report.pop("x"), succeeded).x
    if not full_output:
        if any_slice(~succeeded):
            warnings.warn("leastsq: no solution was found", RuntimeWarning, 2)
        return x, status
    info = Report({key: report[key] for key in report if key != "message"})
    info = finished("leastsq", info, [x], fvec=info["fvec"] + variation(residuals(x.copy())))
    covariance = (
        None if any_slice(np.isnan(covariance)) else covariance + _covariance_change(residuals, x, False)
    )
    return x, covariance, dict(info), report["message"], status


def _start(f: Callable[..., Any], p0: Any, bounds: Any) -> Any:
    """Ones, unless the bounds call for something else."""
    if p0 is not None:
        return np.atleast_1d(real(p0))
    parameters = inspect.signature(f).parameters.values()
    count = sum(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in parameters) - 1
    if count < 1:
        raise ValueError("curve_fit: cannot tell the number of parameters from the function; give p0")
    if not (box := _box(bounds, count)):
        return real(np.ones(count))
    low, high = map(constant, box)
    with np.errstate(invalid="ignore"):
        below = np.where(np.isfinite(high), high - 1, 1.0)
        return np.where(np.isfinite(low), np.where(np.isfinite(high), (low + high) / 2, low + 1), below)


def _whitening(sigma: Any, size: int) -> Callable[[Any], Any]:
    if sigma is None:
        return lambda errors: errors
    sigma = real(sigma)
    if sigma.size == 1 or sigma.shape == (size,):
        return lambda errors: errors / sigma.ravel()
    if sigma.shape != (size, size):
        raise ValueError(
            f"curve_fit: sigma must have shape ({size},) or ({size}, {size}), received {sigma.shape}"
        )
    matrix = np.linalg.inv(np.linalg.cholesky(sigma))
    return lambda errors: matrix @ errors


def curve_fit(
    original: Any,
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = None,
    jac: Any = None,
    full_output: bool = False,
    nan_policy: str | None = None,
    **options: Any,
) -> Any:
    if nan_policy == "omit":
        raise UnsupportedError(
            f"curve_fit: nan_policy='omit' has no derivative, at {user_line()}; drop the NaNs first"
        )
    xdata, ydata = real(xdata) if isinstance(xdata, (list, tuple)) else xdata, real(ydata)
    if check_finite is not False and any_slice(~np.isfinite(ydata)):
        raise ValueError("curve_fit: ydata must not contain infs or NaNs")
    start, whitened = _start(f, p0, bounds), _whitening(sigma, ydata.size)
    residuals, box = (
        Function(lambda p: whitened((real(f(xdata, *p)) - ydata).ravel())),
        _box(bounds, start.size),
    )
    cost = _cost(residuals, options.get("loss", "linear"), scale := real(options.pop("f_scale", 1.0)))
    options, zeros = plain_options(options), np.zeros(ydata.size)
    options.pop("col_deriv", None)

    def run(fs: Any, start: Any, scale: Any, *ends: Any) -> dict[str, Any]:
        model, derivative = fs[0].value, fs[0].derived(jacobian)
        given = (
            options | {"jac": lambda _, *p: derivative(p)} | ({"f_scale": scale} if "loss" in options else {})
        )
        x, covariance, info, message, status = original(
            lambda _, *p: model(p),
            zeros,
            zeros,
            start,
            None,
            absolute_sigma,
            False,
            ends or (-np.inf, np.inf),
            full_output=True,
            **given,
        )
        return {"x": x, "covariance": covariance, "status": status, "message": message} | info

    report = search(run, [residuals], start, [start, scale, *(box or ())], 1)
    x = differentiable_minimum("curve_fit", cost, report.pop("x"), True, box).x
    entries = {"fvec": report["fvec"] + variation(residuals(x.copy()))} if full_output else {}
    if options.get("loss", "linear") == "linear":
        with np.errstate(all="ignore"):
            entries["covariance"] = report["covariance"] + _covariance_change(
                residuals, x, not absolute_sigma
            )
    report = finished("curve_fit", report, [x], **entries)
    covariance, status = report.pop("covariance"), report.pop("status")
    if not full_output:
        return x, covariance
    return x, covariance, {key: report[key] for key in report if key != "message"}, report["message"], status
