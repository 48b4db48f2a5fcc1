"""Roots and fixed points."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.interop.scipy.solvers.arrays import array, as_tuple, double, real
from dualarray.interop.scipy.solvers.optimization.calls import finished, order_for, plain_options
from dualarray.interop.scipy.solvers.optimization.derivatives import curvature, gradient, jacobian, slope
from dualarray.interop.scipy.solvers.search import Function, Report, search
from dualarray.transforms.implicit import differentiable_root
from dualarray.transforms.solver_support import any_slice, variation


def root_like(name: str, f: Callable[[Any], Any], x: Any, succeeded: Any, elementwise: bool = False) -> Any:
    """`x`, of any shape, with the derivatives that ``f(x) = 0`` implies."""
    residual = lambda vector: array(f(array(vector.reshape(x.shape)))).ravel()
    succeeded = array(succeeded).ravel()
    return array(differentiable_root(name, residual, x.ravel(), succeeded, elementwise).x.reshape(x.shape))


def of_number(f: Callable[..., Any], args: Any) -> Function:
    """A callback from a number to a number."""
    return Function(lambda x: double(f(x, *as_tuple(args))).reshape(()))


def _scalar_report(name: str, f: Callable[[Any], Any], report: Report) -> Report:
    report["root"] = root_like(name, f, report["root"], report["converged"])
    return report


def bracketed(
    original: Any, f: Any, a: Any, b: Any, args: Any = (), full_output: bool = False, **options: Any
) -> Any:
    function, options = of_number(f, args), plain_options(options)
    run = lambda fs, a, b: dict(original(fs[0].value, a, b, full_output=True, **options)[1])
    report = _scalar_report(
        original.__name__, function, search(run, [function], real(a), [real(a), real(b)], 0)
    )
    return (report["root"], report) if full_output else report["root"]


def _derivatives(function: Any, fprime: Any, fprime2: Any) -> dict[str, Any]:
    """Exact derivatives, where the user has given some."""
    return {
        "fprime": function.derived(slope) if fprime else None,
        "fprime2": function.derived(curvature) if fprime2 else None,
    }


def newton(
    original: Any,
    f: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    fprime2: Any = None,
    x1: Any = None,
    full_output: bool = False,
    **options: Any,
) -> Any:
    x0, options = double(x0), plain_options(options)
    function = Function(lambda x: double(f(x, *as_tuple(args))).reshape(x0.shape))

    def run(fs: Any, x0: Any, *x1: Any) -> dict[str, Any]:
        given = _derivatives(fs[0], fprime, fprime2) | {"x1": x1[0] if x1 else None}
        found = original(fs[0].value, x0, full_output=True, **given, **options)
        return found._asdict() if x0.size > 1 else dict(found[1])

    report = search(run, [function], x0, [x0, *([] if x1 is None else [double(x1)])])
    report["root"] = root = root_like(
        "newton", function, report["root"].reshape(x0.shape), report["converged"], True
    )
    if not full_output:
        return root
    return (root, report["converged"], report["zero_der"]) if x0.size > 1 else (root, report)


def root_scalar(
    original: Any, f: Any, args: Any = (), fprime: Any = None, fprime2: Any = None, **options: Any
) -> Any:
    with_derivatives = any(each and not callable(each) for each in (fprime, fprime2))
    function = of_number((lambda *xs: f(*xs)[0]) if with_derivatives else f, args)
    starts = {
        key: double(each) for key in ("bracket", "x0", "x1") if (each := options.pop(key, None)) is not None
    }
    if not starts:
        raise ValueError("root_scalar: needs a bracket or a starting point x0")
    options = plain_options(options)

    def run(fs: Any, *values: Any) -> dict[str, Any]:
        given = {key: tuple(each) if key == "bracket" else each for key, each in zip(starts, values)}
        derivatives = _derivatives(fs[0], fprime or (with_derivatives and fprime2), fprime2)
        return dict(original(fs[0].value, **given, **derivatives, **options))

    start = array(next(iter(starts.values())).ravel()[0])
    return _scalar_report("root_scalar", function, search(run, [function], start, list(starts.values())))


def fixed_point(original: Any, f: Any, x0: Any, args: Any = (), **options: Any) -> Any:
    function, options = Function(lambda x: double(f(x, *args))), plain_options(options)
    x0 = double(x0)
    x0 = np.broadcast_to(x0, np.broadcast_shapes(x0.shape, function(x0.copy()).shape))
    report = search(lambda fs, x0: {"x": original(fs[0].value, x0, **options)}, [function], x0, [x0], 0)
    return root_like("fixed_point", lambda x: function(x.copy()) - x, report["x"], True)


def root(original: Any, f: Any, x0: Any, args: Any = (), jac: Any = None, **options: Any) -> Any:
    is_minpack, options = options.get("method", "hybr") in ("hybr", "lm"), plain_options(options)
    x0, with_jacobian = double(x0).ravel() if is_minpack else double(x0), jac and not callable(jac)
    values = (lambda *xs: f(*xs)[0]) if with_jacobian else f
    function = Function(lambda x: np.atleast_1d(double(values(x, *as_tuple(args)))))
    if jac and is_minpack:
        options["options"] = (options.get("options") or {}) | {"col_deriv": False}

    def run(fs: Any, x0: Any) -> dict[str, Any]:
        return dict(original(fs[0].value, x0, jac=fs[0].derived(jacobian) if jac else None, **options))

    report = search(run, [function], x0, [x0], order_for(options, 1))
    is_square = report["fun"].size == x0.size
    equations = function if is_square else gradient(lambda x: np.sum(function(x) ** 2))
    x = root_like("root", equations, report["x"], report["success"])
    fun = report["fun"] + variation(function(x.copy())).reshape(report["fun"].shape)
    return finished("root", report, [x], x=x, fun=fun)


def fsolve(
    original: Any,
    f: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: bool = False,
    **options: Any,
) -> Any:
    x0, options = real(x0).ravel(), plain_options(options) | {"col_deriv": False}
    function = Function(lambda x: real(f(x, *as_tuple(args))).ravel())

    def run(fs: Any, x0: Any) -> dict[str, Any]:
        derivative = fs[0].derived(jacobian) if fprime else None
        x, info, status, message = original(fs[0].value, x0, fprime=derivative, full_output=True, **options)
        return {"x": x, "status": status, "message": message} | info

    report = search(run, [function], x0, [x0], 1)
    x = root_like("fsolve", function, report.pop("x"), report["status"] == 1)
    status = report.pop("status")
    if full_output:
        info = finished("fsolve", Report({key: report[key] for key in report if key != "message"}), [x])
        return x, dict(info), status, report["message"]
    if any_slice(array(status) != 1):
        warnings.warn(
            "fsolve: the iteration is not making good progress",
            RuntimeWarning,
            2,
        )
    return x
