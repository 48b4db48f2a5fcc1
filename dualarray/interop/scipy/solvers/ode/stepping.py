"""The loop over the steps of an initial value problem.

Note [Slices]. Under `vmap` each slice takes its own steps. So every decision is a ``where``, and Python branches only
on whether any slice needs a piece of work. A slice that has nothing to store writes into its next free row all the
same, and does not count it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.conversions import BatchedValueError
from dualarray.interop.scipy.solvers.arrays import array, carries_derivative, real
from dualarray.interop.scipy.solvers.ode.jumps import Point, Surroundings, across_jump
from dualarray.interop.scipy.solvers.ode.radau import Matrices, Radau
from dualarray.interop.scipy.solvers.ode.runge_kutta import RungeKutta, advanced
from dualarray.interop.scipy.solvers.ode.segments import Segment, event_point, event_time, first_jump
from dualarray.interop.scipy.solvers.ode.system import EPS, System
from dualarray.loops.sites import rolled
from dualarray.loops.symbols import NotRollable
from dualarray.transforms.solver_support import Fault, any_slice, constant, variation

#: Why the loop has stopped. The first four are final; after the others it is started again.
FINISHED, TERMINATED, STEP_TOO_SMALL, TOO_MANY_STEPS, FULL, JUMPED, STIFF, RUNNING = range(8)

#: An explicit method gives way after this many more steps above that stiffness than below it.
_STIFF_STEPS, _STIFFNESS = 10, 2.0
#: A jump counts as early within this fraction of a step. A step towards a later one goes that fraction of the way.
_EARLY, _APPROACH = 0.02, 0.95
#: The reverse pass can compute a run of implicit steps again only as a whole, so runs are no longer than this.
_LONGEST_RUN = 64
#: The first capacity of the log of steps, in elements and at most in rows, and that of the logs of events.
_LOG_ELEMENTS, _LOG_ROWS, _EVENT_ROWS = 1 << 17, 1024, 32


class Event(NamedTuple):
    """`limit` is the number of occurrences that end the integration, or 0."""

    function: Callable[[Any, Any], Any]
    direction: float
    limit: int


class Problem(NamedTuple):
    """What stays the same during an integration.

    Attributes:
        end: the last time, with its derivatives.
        times: those at which to sample the solution, and then one that is never reached; or None.
        log_degree: that of the polynomials in the log of steps, where 0 keeps only the states; or None for no log.
        max_attempts: the most steps that may be tried.
        may_jump: whether to look for jumps of the right-hand side.
        may_switch: whether to change to the implicit method if the problem turns out to be stiff.
    """

    system: System
    end: Any
    direction: float
    max_step: Any
    times: Any
    events: tuple[Event, ...]
    log_degree: int | None
    max_attempts: int
    may_jump: bool
    may_switch: bool

    def interpolates(self) -> bool:
        """Whether anything is needed of the solution between the ends of the steps."""
        within = self.times is not None or self.events or self.log_degree or self.may_jump
        return bool(within) or carries_derivative(self.end)


class Log(NamedTuple):
    """A table of which `count` rows are filled. It has at least one more."""

    rows: Any
    filled: Any

    @rolled
    def appended(self, row: Any, condition: Any) -> "Log":
        self.rows[self.filled] = row
        return Log(self.rows, self.filled + condition)

    def is_full(self) -> Any:
        return self.filled >= len(self.rows) - 1

    def with_room(self) -> "Log":
        if not any_slice(self.is_full()):
            return self
        return Log(np.concatenate([self.rows, *[np.zeros_like(self.rows)] * 7]), self.filled)


class Progress(NamedTuple):
    """Where an integration stands.

    Attributes:
        t, state: the current point. The time is a constant.
        size: that of the next step, without its sign.
        last: the last time and `y` of the result, which follow the derivatives of the end or of a terminal event.
        samples, steps, occurrences: the rows are ``y``, ``(t, h, *coefficients)`` and, for each event, ``(t, *y)``.
        signs: the values of the event functions.
        around_jump: the times and `y` of its `Surroundings` in turn, if the loop stopped for a jump.
        searched: the time up to which no jumps are looked for. See Note [Rest].
        touched: whether an event only touched zero.
        stiff_steps: how many more of the latest steps were stiff than were not.
    """

    status: Any
    t: Any
    state: Any
    size: Any
    last: tuple[Any, Any]
    samples: Log
    steps: Log
    occurrences: tuple[Log, ...]
    signs: tuple[Any, ...]
    around_jump: tuple[Any, ...]
    searched: Any
    touched: Any
    stiff_steps: Any
    slopes: Any
    jacobians: Any
    attempts: Any

    def updated(self, **changes: Any) -> "Progress":
        """`_replace`, as a function of ours, which a rolled loop may call."""
        return self._replace(**changes)


def _chosen(condition: Any, new: tuple[Any, ...], old: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([np.where(condition, a, b) for a, b in zip(new, old)])


def _row(*parts: Any) -> Any:
    return np.concatenate([part.ravel() for part in parts])


@rolled
def _sampled(problem: Problem, samples: Log, segment: Segment, stop: Any, accepted: Any) -> Log:
    """The log with the samples up to `stop`."""
    times, moves = constant(problem.times), carries_derivative(problem.times)
    rows, filled = samples
    due = accepted & (problem.direction * (stop - times[filled]) >= 0)
    while any_slice(due):
        t = np.where(due, problem.times[filled], stop)
        rows[filled] = segment.moving_with(problem.system, t) if moves else segment.at(t)
        filled = filled + due
        due = due & (problem.direction * (stop - times[filled]) >= 0)
    return Log(rows, filled)


@rolled
def _after_events(problem: Problem, now: Progress, segment: Segment, accepted: Any) -> Progress:
    """`now` with the events of its last step, which a terminal one ends early."""
    system, stop, found = problem.system, now.t, []
    y = constant(now.state[: system.size])
    signs = tuple([constant(event.function(now.t, y)) for event in problem.events])
    for event, log, old, new in zip(problem.events, now.occurrences, now.signs, signs):
        rises, falls = (old <= 0) & (new >= 0), (old >= 0) & (new <= 0)
        fired = accepted & ((rises & (event.direction >= 0)) | (falls & (event.direction <= 0)))
        t = now.t
        if any_slice(fired):
            t = event_time(event.function, segment, now.t, np.where(fired, old, 0.0), new)
        ends = fired & (log.filled + 1 == event.limit)
        stop = np.where(ends & (problem.direction * (stop - t) > 0), t, stop)
        found.append((fired, ends, t))

    status, last, touched, occurrences = now.status, now.last, now.touched, []
    for event, log, (fired, ends, t) in zip(problem.events, now.occurrences, found):
        counts = fired & (problem.direction * (stop - t) >= 0)
        if any_slice(counts):
            moved, y, touches = event_point(system, event.function, segment, t)
            log, touched = log.appended(_row(moved, y), counts), touched | (counts & touches)
            status, last = (
                np.where(counts & ends, TERMINATED, status),
                _chosen(counts & ends, (moved, y), last),
            )
        occurrences.append(log)
    return now.updated(
        status=status,
        t=stop,
        last=last,
        occurrences=tuple(occurrences),
        signs=_chosen(accepted, signs, now.signs),
        touched=touched,
    )


@rolled
def _until_jump(
    problem: Problem, old: Progress, now: Progress, whole: Segment, accepted: Any, is_implicit: bool
) -> tuple[Progress, Any]:
    """`now`, cut short just after the first jump in its last step; and whether that step stands.

    A polynomial across a jump is good only near its start, so a step that meets one later is taken again, shorter.
    """
    system, h = problem.system, whole.h
    segment = Segment(old.t, h, whole.coefficients[:, : system.size], whole.stiffness)
    first = system.signature(old.t, old.state[: system.size])
    is_new = accepted & (problem.direction * (now.t - now.searched) > 4 * EPS * np.abs(now.t))
    last = _chosen(is_new, system.signature(now.t, now.state[: system.size]), first)
    status, t, state, around, size = now.status, now.t, now.state, now.around_jump, now.size
    again = array(False)
    if not is_implicit:  # stages that go back and forth over a jump can end on the side on which they began
        signature, slope = system.signature(t, old.state[: system.size] + h * first[1])
        turns = np.any((slope * np.conj(first[1])).real < 0)
        again = is_new & turns & (signature != first[0]) & (last[0] == first[0])
        size = np.where(again, np.abs(h) / 2, size)
    if any_slice(last[0] != first[0]):
        found, low, high = first_jump(system, segment, t, first, last)
        is_late = found & (np.abs(low - old.t) > np.maximum(_EARLY * np.abs(h), 1e4 * EPS * np.abs(t)))
        again, size = again | is_late, np.where(is_late, _APPROACH * np.abs(low - old.t), size)
        status, t = np.where(found, JUMPED, status), np.where(found, high, t)
        state = np.where(found, whole.at(high), state)
        ends = old.t, constant(old.state[: system.size]), now.t, constant(now.state[: system.size])
        around = _chosen(found, (low, constant(segment.at(low)), *ends), around)
    status, t, state = _chosen(again, (old.status, old.t, old.state), (status, t, state))
    now = now.updated(status=status, t=t, state=state, size=size, around_jump=around)
    return now, accepted & ~again


@rolled
def _after_step(
    problem: Problem, stepper: RungeKutta | Radau, old: Progress, t: Any, attempt: Any, accepted: Any
) -> tuple[Progress, Any]:
    """The progress after a step to `t` in the slices that accept it, and which of them do in the end."""
    system, h, end = problem.system, t - old.t, constant(problem.end)
    now = old.updated(
        status=np.where(accepted & (t == end), FINISHED, old.status),
        t=np.where(accepted, t, old.t),
        state=np.where(accepted, attempt.state, old.state),
    )
    end_moves = carries_derivative(problem.end)
    whole = (
        stepper.interpolant(old.t, old.state, h, attempt.stages)
        if problem.interpolates()
        else old.state[None]
    )
    segment = Segment(
        old.t, h, whole[:, : system.size], attempt.stiffness if stepper.is_implicit else real(0.0)
    )
    if problem.may_jump:
        of_state = Segment(old.t, h, whole, segment.stiffness)
        now, accepted = _until_jump(problem, old, now, of_state, accepted, stepper.is_implicit)
    last = _chosen(accepted, (now.t, now.state[: system.size]), old.last)
    if end_moves:
        finishes = accepted & (now.status == FINISHED)
        if any_slice(finishes):
            last = _chosen(finishes, (problem.end, segment.moving_with(system, problem.end)), last)
    now = now.updated(last=last)
    if problem.events:
        now = _after_events(problem, now, segment, accepted)
    if problem.times is not None:
        now = now.updated(samples=_sampled(problem, now.samples, segment, now.t, accepted))
    if problem.log_degree is not None:
        kept = segment.coefficients[: problem.log_degree + 1]
        padding = array(np.zeros((problem.log_degree + 1 - len(kept)) * system.size), system.dtype)
        now = now.updated(steps=now.steps.appended(_row(old.t, h, kept, padding), accepted))
    return now, accepted


def _next_time(problem: Problem, now: Progress) -> Any:
    end, size = (
        constant(problem.end),
        np.minimum(np.maximum(now.size, _smallest_step(now.t)), problem.max_step),
    )
    return np.where(
        (now.status == RUNNING) & (size >= np.abs(end - now.t)), end, now.t + problem.direction * size
    )


def _smallest_step(t: Any) -> Any:
    return 10 * EPS * np.abs(t) + 1e-300


def _status(problem: Problem, now: Progress, accepted: Any) -> Any:
    """Why the loop must stop after a try, or else `RUNNING`."""
    reason = np.where(~accepted & ~(now.size >= _smallest_step(now.t)), STEP_TOO_SMALL, RUNNING)
    if problem.may_switch:
        # A change of method pays if the explicit steps that are left would cost more than some tens of inverses.
        is_far = np.abs(constant(problem.end) - now.t) > (200 + problem.system.size**2 / 10) * now.size
        reason = np.where((now.stiff_steps >= _STIFF_STEPS) & is_far, STIFF, reason)
    for log in (now.steps, *now.occurrences):
        reason = np.where(log.is_full(), FULL, reason)
    if problem.max_attempts:
        reason = np.where(now.attempts >= problem.max_attempts, TOO_MANY_STEPS, reason)
    return np.where(now.status == RUNNING, reason, now.status)


@rolled
def _try_step(
    problem: Problem, stepper: Any, now: Progress, matrices: Any, memory: tuple[Any, ...], going: Any
) -> tuple[Progress, tuple[Any, ...]]:
    """The progress and the stepper's memory after one try in the slices that are `going`."""
    t = _next_time(problem, now)
    attempt = stepper.attempt(now.t, now.state, t - now.t, matrices, memory)
    accepted = going & attempt.accepted
    now = now.updated(
        size=np.where(going, np.abs(t - now.t) * attempt.factor, now.size),
        slopes=now.slopes + going * attempt.slopes,
        attempts=now.attempts + going,
    )
    if any_slice(accepted):
        now, accepted = _after_step(problem, stepper, now, t, attempt, accepted)
    if problem.may_switch:
        vote = accepted * np.where(attempt.stiffness > _STIFFNESS, 1, -1)
        now = now.updated(stiff_steps=np.maximum(now.stiff_steps + vote, 0))
    counts = going & (accepted | ~attempt.accepted)  # one that is taken again leaves no trace
    return now.updated(status=_status(problem, now, accepted | ~going)), _chosen(
        counts, attempt.memory, memory
    )


@rolled
def _take_explicit_steps(problem: Problem, stepper: RungeKutta, now: Progress) -> Progress:
    """Step until every slice has a reason to stop."""
    _, memory = stepper.start(now.t, now.state)
    while any_slice(now.status == RUNNING):
        now, memory = _try_step(problem, stepper, now, None, memory, now.status == RUNNING)
    return now


@rolled
def _take_implicit_steps(problem: Problem, stepper: Radau, now: Progress) -> Progress:
    """The same in runs of steps that share their matrices, so that the reverse pass stores those once for a run."""
    matrices, memory = stepper.start(now.t, now.state)
    while any_slice(now.status == RUNNING):
        going, h, count = now.status == RUNNING, _next_time(problem, now) - now.t, array(0)
        renew = going & stepper.is_stale(h, matrices, memory)
        if any_slice(renew):
            matrices = Matrices(*_chosen(renew, stepper.renewed(now.t, now.state, h), matrices))
        now = now.updated(jacobians=now.jacobians + renew)
        while any_slice(going):
            now, memory = _try_step(problem, stepper, now, matrices, memory, going)
            is_stale, count = stepper.is_stale(_next_time(problem, now) - now.t, matrices, memory), count + 1
            going = going & (now.status == RUNNING) & ~is_stale & (count < _LONGEST_RUN)
    return now


def _take_any_steps(problem: Problem, stepper: RungeKutta | Radau, now: Progress) -> Progress:
    if isinstance(stepper, Radau):
        return _take_implicit_steps(problem._replace(may_switch=False), stepper, now)
    return _take_explicit_steps(problem, stepper, now)


def _with_own_logs(now: Progress) -> Progress:
    samples, steps, *occurrences = (
        Log(rows.copy(), filled) for rows, filled in (now.samples, now.steps, *now.occurrences)
    )
    return now.updated(samples=samples, steps=steps, occurrences=tuple(occurrences))


@rolled(required=True)
def _take_steps_natively(problem: Problem, stepper: RungeKutta | Radau, now: Progress) -> Progress:
    while any_slice(now.status == RUNNING):
        now = _take_any_steps(problem, stepper, _with_own_logs(now))
    return now


def _take_steps(problem: Problem, stepper: RungeKutta | Radau, now: Progress) -> Progress:
    try:
        return _take_any_steps(problem, stepper, now)
    except BatchedValueError as error:  # the right-hand side branches, and Python can take only one way
        try:
            return _take_steps_natively(problem, stepper, now)
        except NotRollable:
            raise error from None


def _first_size(problem: Problem, t: Any, y: Any, error_order: int) -> Any:
    """A step size from the first two derivatives of the solution (Hairer, Nørsett and Wanner, II.4)."""
    system, y, span = problem.system, constant(y), np.abs(constant(problem.end) - t)
    allowed = system.atol + system.rtol * np.abs(y)
    norm: Callable[..., Any] = lambda x: np.sqrt(np.mean(np.abs(x / allowed) ** 2))
    slope = constant(system.first_slope(t, y))
    height, speed = norm(y), norm(slope)
    trial = np.minimum(np.where((height < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * height / speed), span)
    h = problem.direction * trial
    change = np.maximum(speed, norm(constant(system.first_slope(t + h, y + h * slope)) - slope) / trial)
    size = np.where(change <= 1e-15, np.maximum(1e-6, trial / 1000), (0.01 / change) ** (1 / error_order))
    return np.fmin(np.fmin(100 * trial, size), span)


def _log(rows: int, width: int, dtype: Any) -> Log:
    return Log(array(np.zeros((1, 1)), dtype) * np.zeros((rows + 1, width)), array(0))


def _started(problem: Problem, t0: Any, y0: Any, size: Any) -> Progress:
    system, t, count = problem.system, constant(t0), 0 if problem.times is None else len(problem.times) - 1
    y = advanced(system.first_slope, t0, y0, -variation(t0), system.order) if carries_derivative(t0) else y0
    is_empty, last = t == constant(problem.end), (t0, y0)
    samples = _log(count, system.size, system.dtype)
    if any_slice(is_empty):
        last = problem.end, advanced(system.first_slope, t, y, variation(problem.end), system.order)
        samples = Log(samples.rows + last[1], is_empty * count)
    width = 2 + system.size * ((problem.log_degree or 0) + 1)
    steps = 1 if problem.log_degree is None else max(16, min(_LOG_ROWS, _LOG_ELEMENTS // width))
    return Progress(
        status=np.where(is_empty, FINISHED, RUNNING),
        t=t,
        state=system.initial_state(y),
        size=size,
        last=last,
        samples=samples,
        steps=_log(steps, width, system.dtype),
        occurrences=tuple(_log(_EVENT_ROWS, 1 + system.size, system.dtype) for _ in problem.events),
        signs=tuple(constant(event.function(t, constant(y))) for event in problem.events),
        around_jump=(t, constant(y)) * 3 if problem.may_jump else (),
        searched=t,
        touched=array(False),
        stiff_steps=array(0),
        slopes=array(2),
        jacobians=array(0),
        attempts=array(0),
    )


def _past_jump(problem: Problem, now: Progress) -> tuple[Progress, Fault | None]:
    """The progress with the derivatives that its jump adds, and why it has none, if so."""
    system, jumped = problem.system, now.status == JUMPED
    y, probe = now.state[: system.size], now.state[system.size :]
    parts = _chosen(jumped, now.around_jump, (now.t, constant(y)) * 3)
    around = Surroundings(*map(Point, parts[::2], parts[1::2]))
    y, from_rest, fault = across_jump(system, around, now.t, y)
    # The probe moves the jump as it does any parameter: by its own size, and by at least 1.
    probe = probe + np.maximum(np.abs(now.t), 1) * (
        system.signature(*around.before)[1] - system.signature(now.t, y)[1]
    )
    searched, size = _chosen(
        jumped & from_rest, (around.end.t, np.abs(around.end.t - now.t)), (now.searched, now.size)
    )
    return now.updated(state=np.concatenate([y, probe]), searched=searched, size=size), fault


def integrate(
    problem: Problem, method: str, t0: Any, y0: Any, first_step: Any
) -> tuple[Progress, Fault | None]:
    """The progress at the end, and the fault of a jump that leaves it no derivative."""
    system, fault = problem.system, None
    stepper: RungeKutta | Radau = (
        Radau(system, problem.interpolates()) if method == "Radau" else RungeKutta(system, method)
    )
    size = _first_size(problem, constant(t0), y0, stepper.error_order) if first_step is None else first_step
    now = _take_steps(problem, stepper, _started(problem, t0, y0, size))
    while any_slice(now.status >= FULL):
        if any_slice(now.status == STIFF):
            stepper = Radau(system, problem.interpolates())
        if any_slice(now.status == JUMPED):
            now, fault = _past_jump(problem, now)
            problem = problem._replace(may_jump=fault is None)
        status = np.where(now.t == constant(problem.end), FINISHED, RUNNING)
        now = now.updated(
            status=np.where(now.status >= FULL, status, now.status),
            steps=now.steps.with_room(),
            occurrences=tuple(log.with_room() for log in now.occurrences),
        )
        now = _take_steps(problem, stepper, now)
    return now, fault
