import math

import numpy as np
import pytest
from scipy import integrate, interpolate, optimize
from scipy.integrate import odeint, solve_ivp

import dualarray as xp
from tests.checks import peak_bytes
from tests.solvers.modes import first_order, mapped, replayed, second_order

METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]
TIGHT = {"method": "DOP853", "rtol": 1e-9, "atol": 1e-11}


def logistic(p, t):
    return p[1] / (1 + (p[1] / p[2] - 1) * np.exp(-p[0] * t))


@pytest.mark.parametrize("method", METHODS)
def test_each_method_to_second_order_in_parameters_state_and_end(method):
    def final(p):
        rate = lambda t, y: [p[0] * y[0] * (1 - y[0] / p[1])]
        return solve_ivp(rate, (0, p[3]), p[2:3], method=method, rtol=1e-5, atol=1e-8).y[0, -1]

    second_order(final, lambda p: logistic(p, p[3]), np.array([1.2, 2.0, 0.5, 0.7]), 2e-4)


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853"])
def test_explicit_methods_take_the_steps_that_scipy_takes(method):
    solved = lambda k: solve_ivp(lambda t, y: np.sin(t) * y, (0, 6), [k], method=method)
    (t, y), _ = xp.vjp(lambda k: (lambda result: (result.t, result.y))(solved(k)), 2.0)
    np.testing.assert_allclose(t, solved(2.0).t, rtol=1e-9)
    np.testing.assert_allclose(y, solved(2.0).y, rtol=1e-9, atol=1e-12)


def test_derivatives_in_the_start_and_the_sample_times():
    def sampled(p):
        result = solve_ivp(lambda t, y: -t * y, (p[0], 2), [1.0], t_eval=p[1:], **TIGHT)
        return np.sum(result.y**2 * result.t)

    exact = lambda p: np.sum(np.exp(p[0] ** 2 - p[1:] ** 2) * p[1:])
    second_order(sampled, exact, np.array([0.2, 0.5, 1.1, 2.0]))


def test_odeint_with_args_repeated_times_and_backwards():
    def loss(p):
        times = p[1] * np.array([1.0, 0.5, 0.5, 0.0])
        return np.sum(odeint(lambda y, t, k: -k * y, p[2], times, args=(p[0],)) ** 2)

    exact = lambda p: np.sum((p[2] * np.exp(p[0] * p[1] * np.array([0, 0.5, 0.5, 1]))) ** 2)
    second_order(loss, exact, np.array([0.4, 1.5, 2.0]))


@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau"])
@pytest.mark.parametrize("forcing", [0.0, 1e-12])
def test_a_state_at_rest_whose_sensitivity_moves(method, forcing):
    def final(a):
        rate = lambda t, y: 1 - y + a * np.cos(5 * t)
        return solve_ivp(rate, (0, 2), [1.0], method=method, rtol=1e-5, atol=1e-7).y[0, -1]

    assert xp.grad(final)(forcing) == pytest.approx(
        (math.cos(10) + 5 * math.sin(10) - math.exp(-2)) / 26, 3e-4
    )


def test_equal_parameters_at_an_equilibrium():
    def final(k):
        flow = lambda y: k[0] * y[0] - k[1] * y[1]
        return solve_ivp(lambda t, y: [-flow(y), flow(y)], (0, 3), [1.0, 1.0], **TIGHT).y[0, -1]

    exact = lambda k: (2 * k[1] + (k[0] - k[1]) * np.exp(-3 * k.sum())) / k.sum()
    first_order(final, exact, np.ones(2))


@pytest.mark.parametrize("method", ["BDF", "LSODA"])
def test_a_stiff_problem_takes_few_steps(method):
    def final(p):
        rate = lambda t, y: -1e6 * (y - np.sin(p[0] * t)) + p[0] * np.cos(p[0] * t)
        result = solve_ivp(rate, (0, p[1]), [0.0], method=method, rtol=1e-6, jac=lambda t, y: [[-1e6]])
        assert result.nfev < 2000
        return result.y[0, -1]

    first_order(final, lambda p: np.sin(p[0] * p[1]), np.array([0.5, 1.0]), 1e-2)


def throw(p, **options):
    def ground(t, s):
        return s[0]

    ground.terminal, ground.direction = True, -1
    return solve_ivp(lambda t, s: [s[1], -p[0]], (0, 9), p[1:], events=[lambda t, s: s[1], ground], **options)


def landing(p):
    result = throw(p)
    assert result.status == 1
    return result.t_events[1][0] * result.y_events[0][0, 0] + result.y[1, -1] + result.t[-1]


def exact_landing(p):
    speed = np.sqrt(p[2] ** 2 + 2 * p[0] * p[1])
    return (p[2] + speed) / p[0] * (1 + speed**2 / (2 * p[0])) - speed


def test_events():
    second_order(landing, exact_landing, np.array([9.8, 1.5, 4.0]))
    mapped(landing, exact_landing, np.array([[9.8, 1.5, 4.0], [1.6, 1.0, 2.0]]))


def test_a_terminal_event_ends_the_samples():
    point, times = np.array([9.8, 1.5, 4.0]), np.linspace(0, 9, 40)
    heights, _ = xp.vjp(lambda p: throw(p, t_eval=times).y, point)
    np.testing.assert_allclose(heights, throw(point, t_eval=times).y, atol=1e-12)


def test_more_events_than_the_first_log_holds():
    def total(w):
        clock = solve_ivp(
            lambda t, y: w, (0, 40), [0.1], events=lambda t, y: np.sin(np.pi * y[0]), max_step=0.9
        )
        return np.sum(clock.t_events[0])

    first_order(total, lambda w: np.sum(np.arange(1, 41) - 0.1) / w, 1.0)


@pytest.mark.parametrize("method", ["DOP853", "Radau"])
def test_dense_output(method):
    def loss(p):
        result = solve_ivp(lambda t, y: -p[0] * y, (0, 1), [1.0, 2.0], method, dense_output=True, rtol=1e-6)
        assert result.sol(0.3).shape == (2,)
        return np.sum(result.sol(p[1:]) ** 2)

    first_order(loss, lambda p: 5 * np.sum(np.exp(-2 * p[0] * p[1:])), np.array([0.8, 0.0, 0.4, 1.0]), 1e-4)


def test_an_infusion_that_stops_at_a_time_that_is_differentiated():
    def final(p):
        rate = lambda t, y: (2.0 if t < p[1] else 0.0) - p[0] * y
        return solve_ivp(rate, (0, 2), [0.0], rtol=1e-7, atol=1e-9).y[0, -1]

    exact = lambda p: 2 / p[0] * (1 - np.exp(-p[0] * p[1])) * np.exp(-p[0] * (2 - p[1]))
    second_order(final, exact, np.array([0.7, 1.1]), 1e-4)
    replayed(final, exact, np.array([[0.7, 1.1], [0.5, 0.6]]), 1e-4)


def test_a_parameter_that_is_only_compared():
    final = lambda stop: solve_ivp(lambda t, y: 3.0 if t < stop else 0.0, (0, 2), [0.0]).y[0, -1]
    assert xp.grad(final)(0.7) == pytest.approx(3)


def test_jumps_at_a_level_of_the_state_and_at_one_time():
    def final(p):
        rate = lambda t, y: np.where(y > p[1:], 3.0, p[0])
        return solve_ivp(rate, (0, 2), [0.0, 0.0], rtol=1e-7).y[:, -1] @ [1.0, 2.0]

    exact = lambda p: (p[1:] + 3 * (2 - p[1:] / p[0])) @ np.array([1.0, 2.0])
    mapped(final, exact, np.array([[1.0, 0.5, 0.5], [2.0, 0.7, 9 / 7]]), 1e-4)


def test_a_kink_has_curvature():
    final = lambda c: solve_ivp(lambda t, y: np.maximum(t - c, 0), (0, 2), [0.0], rtol=1e-7).y[0, -1]
    second_order(final, lambda c: (2 - c) ** 2 / 2, 0.7, 1e-4)


def test_sliding_along_a_jump_is_refused():
    final = lambda a: solve_ivp(lambda t, y: -a * np.sign(y), (0, 1.01), [1.0], atol=1e-3).y[0, -1]
    with pytest.raises(xp.DerivativeError, match="slides along a jump"):
        xp.grad(final)(1.0)


def test_a_right_hand_side_that_interpolates_data():
    knots = np.array([0.0, 1.0, 2.0])
    table = interpolate.interp1d(knots, [1.0, 3.0, 2.0], fill_value="extrapolate")

    def final(u):
        return (
            solve_ivp(lambda t, y: [np.interp(t, knots, u), u[0] * table(t)], (0, 2), [0, 0], rtol=1e-6)
            .y[:, -1]
            .sum()
        )

    first_order(final, lambda u: u @ np.array([5.0, 1.0, 0.5]), np.zeros(3), 1e-3)


def test_a_right_hand_side_that_finds_a_root():
    def final(a):
        rate = lambda t, y: -optimize.brentq(lambda z: z**3 - a * y[0] ** 3, 0, 5, xtol=1e-14)
        return solve_ivp(rate, (0, 0.3), [1.0], rtol=1e-6).y[0, -1]

    first_order(final, lambda a: np.exp(-0.3 * np.cbrt(a)), 0.8, 1e-5)


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_a_complex_state(method):
    final = lambda w: solve_ivp(lambda t, y: 1j * w * y, (0, 1), [1 + 0j], method, rtol=1e-6).y[0, -1].imag
    first_order(final, np.sin, 0.8, 1e-5)


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_each_slice_takes_its_own_steps(method):
    def sampled(p):
        return solve_ivp(
            lambda t, y: -p[0] * y**2, (0, p[1]), [1.0], method, p[1] * np.array([0.5, 1])
        ).y.sum()

    points = np.array([[0.3, 1.0], [2.0, 3.0]])
    for got, want in zip(xp.vmap(xp.grad(sampled))(points), map(xp.grad(sampled), points)):
        np.testing.assert_allclose(got, want, rtol=1e-9)


def test_slices_take_their_own_branches():
    def final(p):
        rate = lambda t, y: -p[0] * y if y[0] > 0 and t < 1 else 0 * y
        return solve_ivp(rate, (0, 1), p[1:], rtol=1e-7).y[0, -1]

    exact = lambda p: np.where(p[1] > 0, p[1] * np.exp(-p[0]), p[1])
    mapped(final, exact, np.array([[0.5, 2.0], [1.5, -1.0], [1.5, 1.0]]), 1e-4)


def test_vmap_alone_needs_no_derivative_at_a_jump():
    final = lambda a: solve_ivp(lambda t, y: a if t < a else 0 * a, (0, 2), [0.0], rtol=1e-8).y[0, -1]
    np.testing.assert_allclose(xp.vmap(final)(np.array([0.5, 1.5])), [0.25, 2.25], rtol=1e-3)


def test_jit_replays_with_other_numbers_of_steps():
    def final(p):
        _, second = solve_ivp(lambda t, y: -p * y**2, (0, 1), [1.0, 1.0], rtol=1e-8).y
        return second[-1]

    replayed(final, lambda p: 1 / (1 + p[1]), np.array([[0.1, 0.2], [0.3, 0.1], [9.0, 30.0]]), 1e-4)


def test_jit_replays_samples_and_events():
    replayed(landing, exact_landing, np.array([[9.8, 1.5, 4.0], [9.0, 1.0, 3.0], [1.6, 1.0, 2.0]]))


def test_a_long_integration_keeps_to_tape_bytes(native):
    def final(k):
        return solve_ivp(
            lambda t, y: k * np.cos(t) * y, (0, 400), np.ones(40), t_eval=[400], max_step=0.1
        ).y.sum()

    with xp.config(tape_bytes=1 << 19):
        assert xp.grad(final)(0.5) == pytest.approx(40 * np.sin(400) * np.exp(0.5 * np.sin(400)), 1e-5)
        assert peak_bytes(lambda: xp.grad(final)(0.5)) < 4000 * 40 * 8


def test_a_failure_is_reported_and_has_no_derivative():
    blow_up = lambda a: solve_ivp(lambda t, y: np.sqrt(a - t), (0, 2), [1.0], "RK23")

    def careful(a):
        result = blow_up(a)
        assert (result.status, result.success) == (-1, False)
        assert "step size is less" in result.message
        return result.y[0, -1] if result.success else 5 * a

    assert xp.grad(careful)(1.0) == 5
    with pytest.raises(xp.DerivativeError, match=r"solve_ivp.*the integration failed"):
        xp.grad(lambda a: blow_up(a).y[0, -1])(1.0)


def test_odeint_warns_when_it_runs_out_of_steps():
    final = lambda w: odeint(lambda y, t: np.cos(w * t), 0.0, [0, 100], mxstep=2)[-1, 0]
    with pytest.warns(integrate.ODEintWarning), pytest.raises(xp.DerivativeError, match="Excess work"):
        xp.grad(final)(3.0)


def test_scipy_solves_what_has_no_derivative():
    constant = lambda: solve_ivp(lambda t, y: -y if t < 1 else y, (0, 2), [1.0], "BDF").y[0, -1]
    assert xp.grad(lambda a: a * constant())(2.0) == constant()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"t_eval": [0, 3]}, "not within"),
        ({"t_eval": [1, 0.5]}, "not properly sorted"),
        ({"method": "Euler"}, "method must be one of"),
        ({"atol": [1, 2, 3]}, "atol must be a number"),
        ({"first_step": 5}, "first_step"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        xp.grad(lambda y0: solve_ivp(lambda t, y: -y, (0, 1), [y0], **options).y[0, -1])(1.0)
