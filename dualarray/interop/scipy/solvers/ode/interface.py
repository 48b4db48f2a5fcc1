"""``solve_ivp`` and ``odeint``: their arguments and results, and the choice between SciPy and our own steps."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.integrate
from scipy.optimize import OptimizeResult

from dualarray.core.errors import UnsupportedError
from dualarray.interop.scipy.solvers.arrays import (
    Variable,
    array,
    double,
    for_scipy,
    is_variable,
    plain,
    real,
)
from dualarray.interop.scipy.solvers.ode import stepping
from dualarray.interop.scipy.solvers.ode.results import DenseOutput, at_steps, common_length
from dualarray.interop.scipy.solvers.ode.runge_kutta import tableau
from dualarray.interop.scipy.solvers.ode.stepping import Event, Log, Problem, Progress
from dualarray.interop.scipy.solvers.ode.system import EPS, System
from dualarray.interop.scipy.solvers.probe import ProbeLevel, watched_for_scipy
from dualarray.loops.marks import call_user
from dualarray.transforms.solver_support import (
    Fault,
    any_slice,
    constant,
    derivative_order,
    over_slices,
    refusing_derivative,
    running_order,
)

#: For each of SciPy's methods, ours. LSODA begins with this one, and changes to Radau if the problem is stiff.
_METHODS = {
    "RK23": "RK23",
    "RK45": "RK45",
    "DOP853": "DOP853",
    "Radau": "Radau",
    "BDF": "Radau",
    "LSODA": "DOP853",
}
#: Options that only speed up SciPy's implicit methods. Ours differentiates the right-hand side.
_HINTS = frozenset({"jac", "jac_sparsity", "lband", "uband", "min_step"})

_MESSAGES = {
    stepping.FINISHED: "The solver successfully reached the end of the integration interval.",
    stepping.TERMINATED: "A termination event occurred.",
    stepping.STEP_TOO_SMALL: "Required step size is less than spacing between numbers.",
    stepping.TOO_MANY_STEPS: "Excess work done on this call.",
}


def _tolerances(name: str, rtol: Any, atol: Any, size: int) -> tuple[Any, Any]:
    rtol, atol = constant(real(rtol)), constant(real(atol))
    if any_slice(rtol < 100 * EPS):
        warnings.warn(f"{name}: rtol is too small, and is raised to {100 * EPS}", stacklevel=2)
    for what, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance.ndim and tolerance.shape != (size,):
            raise ValueError(
                f"{name}: {what} must be a number or have shape ({size},), received {tolerance.shape}"
            )
    if any_slice(atol < 0):
        raise ValueError(f"{name}: atol must not be negative")
    return np.maximum(rtol, 100 * EPS), atol


def _direction(name: str, t0: Any, end: Any) -> float:
    backwards = bool(any_slice(end < t0))
    if backwards and any_slice(end > t0):
        raise ValueError(f"{name}: under vmap every slice must be integrated in the same direction of time")
    return -1.0 if backwards else 1.0


def _event(function: Any, args: Sequence[Any]) -> Event:
    limit = getattr(function, "terminal", None) or 0
    if int(limit) != limit or limit < 0:
        raise ValueError(
            f"solve_ivp: an event's terminal must be a bool or a positive integer, received {limit!r}"
        )
    value = lambda t, y: real(call_user(function, t, y.copy(), *args)).reshape(())
    return Event(value, float(getattr(function, "direction", 0)), int(limit))


def _solved(
    name: str,
    function: Callable[[Any, Any], Any],
    span: tuple[Any, Any],
    y0: Any,
    method: str,
    *,
    times: Any = None,
    events: tuple[Event, ...] = (),
    is_dense: bool = False,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    first_step: Any = None,
    max_step: Any = np.inf,
    max_attempts: int = 0,
) -> tuple[Progress, Problem, int]:
    """The end of an integration, what it was asked, and its worst status. Results that have no derivative say so."""
    t0, end = span
    rtol, atol = _tolerances(name, rtol, atol, y0.size)
    direction, max_step = _direction(name, t0, end), constant(real(max_step))
    if any_slice(max_step <= 0):
        raise ValueError(f"{name}: max_step must be positive")
    if first_step is not None:
        first_step = constant(real(first_step))
        if any_slice((first_step <= 0) | (first_step > np.abs(end - t0))):
            raise ValueError(f"{name}: first_step must be positive, and no longer than the interval")

    level = ProbeLevel(max(running_order(), 1))
    slope = level.observe(System(name, function, y0, rtol, atol, 0).first_slope, (constant(t0), y0))[0]
    given = [
        t0,
        end,
        y0,
        slope,
        *([] if times is None else [times]),
        *[each.function(t0, y0) for each in events],
    ]
    order = max(running_order(), derivative_order(*given), bool(level.parameters))
    degree = 3 if _METHODS[method] == "Radau" else len(tableau(_METHODS[method]).dense)
    problem = Problem(
        System(name, function, y0, rtol, atol, order),
        end,
        direction,
        max_step,
        None if times is None else np.concatenate([times, [direction * np.inf]]),
        events,
        log_degree=degree if is_dense else 0 if times is None else None,
        max_attempts=max_attempts,
        may_jump=bool(order) and level.branches,
        may_switch=method == "LSODA",
    )
    final, at_jump = stepping.integrate(problem, _METHODS[method], t0, y0, first_step)
    if not order and (order := derivative_order(final.state)):  # a later branch has met an array from dual()
        problem = problem._replace(system=System(name, function, y0, rtol, atol, order), may_jump=True)
        final, at_jump = stepping.integrate(problem, _METHODS[method], t0, y0, first_step)
    status = int(over_slices(np.max, final.status))
    if status > stepping.TERMINATED:
        fault = Fault(
            f"the integration failed ({_MESSAGES[status]})",
            "Check the result's status, or use stop_gradient on it.",
        )
    elif at_jump:
        fault = at_jump
    elif any_slice(final.touched):
        fault = Fault(
            "an event function is zero without crossing zero", "Give the event a function that changes sign."
        )
    else:
        return final, problem, status
    refused: Callable[..., Any] = lambda x: refusing_derivative(x, [final.state], name, fault)
    samples, steps, *occurrences = (
        Log(refused(log.rows), log.filled) for log in (final.samples, final.steps, *final.occurrences)
    )
    last = refused(final.last[0]), refused(final.last[1])
    return (
        final._replace(last=last, samples=samples, steps=steps, occurrences=tuple(occurrences)),
        problem,
        status,
    )


def _sample_times(t_eval: Any, t0: Any, end: Any) -> Any:
    times = real(t_eval)
    if times.ndim != 1:
        raise ValueError(f"solve_ivp: t_eval must have one axis, received shape {times.shape}")
    if any_slice((times < np.minimum(t0, end)) | (times > np.maximum(t0, end))):
        raise ValueError("solve_ivp: values in t_eval are not within t_span")
    if any_slice(((times[1:] - times[:-1]) * np.sign(end - t0) <= 0) & (end != t0)):
        raise ValueError("solve_ivp: values in t_eval are not properly sorted, in the direction of t_span")
    return times


def _plain_event(event: Any, args: Sequence[Any]) -> Callable[..., Any]:
    call: Any = for_scipy(lambda t, y: event(t, y, *args))
    call.terminal, call.direction = getattr(event, "terminal", None), getattr(event, "direction", 0)
    return call


def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    try:
        args = () if args is None else (*args,)
    except TypeError:
        raise TypeError(f"solve_ivp: args must be a tuple, received {args!r}; write args=(x,)") from None
    function = lambda t, y: call_user(fun, t, y, *args)
    if vectorized:
        function = lambda t, y: array(call_user(fun, t, y[:, None], *args)).ravel()
    listed = [] if events is None else [events] if callable(events) else list(events)
    (t0, end), y0 = map(real, t_span), double(y0)
    if y0.ndim != 1:
        raise ValueError(f"solve_ivp: y0 must have one axis, received shape {y0.shape}")

    if not y0.size or not is_variable([t0, end, y0, t_eval, options]):
        with contextlib.suppress(Variable):
            given = {key: plain(each) for key, each in options.items()}
            if callable(jac := options.get("jac")):
                given["jac"] = for_scipy(lambda t, y: jac(t, y, *args))
            watched = None if events is None else [_plain_event(event, args) for event in listed]
            slope, span = watched_for_scipy(function), plain((t0, end))
            return scipy.integrate.solve_ivp(
                slope, span, plain(y0), method, plain(t_eval), dense_output, watched, **given
            )

    name = next((key for key in _METHODS if method in (key, getattr(scipy.integrate, key))), None)
    if name is None:
        kind = UnsupportedError if isinstance(method, type) else ValueError
        raise kind(f"solve_ivp: method must be one of {', '.join(_METHODS)}, received {method!r}")
    used = {key: options.pop(key) for key in ("rtol", "atol", "first_step", "max_step") if key in options}
    if unused := sorted(set(options) - (_HINTS if name in ("Radau", "BDF", "LSODA") else set())):
        warnings.warn(
            f"solve_ivp: these arguments have no effect for the chosen solver: {unused}", stacklevel=2
        )
    if any_slice(~np.isfinite(y0)):
        raise ValueError("solve_ivp: all components of the initial state y0 must be finite")
    with np.errstate(all="ignore"):
        times = None if t_eval is None else _sample_times(t_eval, t0, end)
        watched_for = tuple(_event(event, args) for event in listed)
        final, problem, status = _solved(
            "solve_ivp",
            function,
            (t0, end),
            y0,
            name,
            times=times,
            events=watched_for,
            is_dense=dense_output,
            **used,
        )
    sol = None
    if times is None or dense_output:
        t, y = at_steps(final.steps, t0, y0, final.last)
        sol = DenseOutput(final.steps, problem.direction, t, t0, y0, final.last) if dense_output else None
    if times is not None:
        count = common_length("solve_ivp", "times in t_eval that it reaches", final.samples.filled)
        t, y = times[:count], final.samples.rows[:count].T
    found = [log.rows[: common_length("solve_ivp", "events", log.filled)] for log in final.occurrences]
    return OptimizeResult(
        t=t,
        y=y,
        sol=sol,
        t_events=None if events is None else [rows[:, 0].real for rows in found],
        y_events=None if events is None else [rows[:, 1:] if len(rows) else rows.ravel() for rows in found],
        nfev=final.slopes,
        njev=final.jacobians,
        nlu=3 * final.jacobians,
        status=status if status <= stepping.TERMINATED else -1,
        message=_MESSAGES[status],
        success=status <= stepping.TERMINATED,
    )


def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    args: tuple[Any, ...] = (),
    Dfun: Callable[..., Any] | None = None,
    col_deriv: int = 0,
    full_output: int = 0,
    ml: int | None = None,
    mu: int | None = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: float = 0.0,
    ixpr: int = 0,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: int = 0,
    tfirst: bool = False,
) -> Any:
    if not isinstance(args, tuple):
        raise TypeError(f"odeint: args must be a tuple, received {type(args).__name__}; write args=(x,)")
    time_first: Callable[..., Any] = lambda f: (
        (lambda t, y: call_user(f, t, y, *args)) if tfirst else (lambda t, y: call_user(f, y, t, *args))
    )
    function, y0, times = time_first(func), np.atleast_1d(real(y0)), np.atleast_1d(real(t))
    if y0.ndim != 1 or times.ndim != 1:
        raise ValueError(f"odeint: y0 and t must have one axis, received shapes {y0.shape} and {times.shape}")

    if not (y0.size and times.size and is_variable([y0, times, rtol, atol, h0, hmax])):
        with contextlib.suppress(Variable):
            slope = watched_for_scipy(function)
            rest = plain(
                (col_deriv, full_output, ml, mu, rtol, atol, tcrit, h0, hmax, hmin, ixpr, mxstep, mxhnil)
            )
            jacobian = Dfun and for_scipy(time_first(Dfun))
            return scipy.integrate.odeint(
                slope, plain(y0), plain(times), (), jacobian, *rest, mxordn, mxords, printmessg, True
            )

    gaps = constant(times[1:] - times[:-1])
    if any_slice(np.any(gaps < 0) & np.any(gaps > 0)):
        raise ValueError(
            "odeint: the values in t must be monotonically increasing or monotonically decreasing"
        )
    default: Callable[..., Any] = lambda tolerance: 1.49012e-8 if tolerance is None else tolerance
    with np.errstate(all="ignore"):
        final, _, status = _solved(
            "odeint",
            function,
            (times[0], constant(times[-1])),
            y0,
            "LSODA",
            times=times,
            rtol=default(rtol),
            atol=default(atol),
            first_step=np.minimum(abs(h0), np.abs(times[-1] - times[0])) if h0 else None,
            max_step=hmax or np.inf,
            max_attempts=mxstep * len(gaps),
        )
    if status != stepping.FINISHED:
        warnings.warn(f"odeint: {_MESSAGES[status]}", scipy.integrate.ODEintWarning, stacklevel=2)
    y = np.concatenate([y0[None], final.samples.rows[1:-1]])
    if not full_output:
        return y
    # SciPy gives running totals at each time. The steps here do not stop at those, so only the last is known.
    nfe, nje, nst = (
        np.broadcast_to(total, len(gaps)) for total in (final.slopes, final.jacobians, final.attempts)
    )
    message = "Integration successful." if status == stepping.FINISHED else _MESSAGES[status]
    return y, {"message": message, "nfe": nfe, "nje": nje, "nst": nst}
