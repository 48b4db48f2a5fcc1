"""Long loops with the default settings: what rolls, what they store, and how they fail."""

import math
import traceback
import warnings

import numpy as np
import pytest

import dualarray as xp
from tests.checks import peak_bytes
from tests.loops import programs
from tests.loops.rolling import check
from tests.processes import python


def recursion(a, count):
    x = 0.3
    for _ in range(count):
        x = a * math.sin(x) + 0.1
    return x


def fixed_point_slope(a):
    x = recursion(a, 200)
    return math.sin(x) / (1 - a * math.cos(x))


def test_a_long_loop_is_a_few_nodes_of_the_tape():
    report = xp.explain(xp.grad(recursion), 0.5, 100_000)
    assert [(loop.lineno, loop.rolled) for loop in report.loops] == [
        (recursion.__code__.co_firstlineno + 2, True)
    ]
    assert len(report.tape) < 20
    assert xp.grad(recursion)(0.5, 100_000) == pytest.approx(fixed_point_slope(0.5))


def test_another_length_compiles_nothing():
    from dualarray.loops.native.runner import compiled

    xp.grad(recursion)(0.5, 50_000)
    before = compiled.cache_info().misses
    xp.grad(recursion)(0.4, 77_777)
    assert compiled.cache_info().misses == before


def test_a_short_loop_does_not_load_the_compiler(tmp_path):
    script = tmp_path / "short.py"
    script.write_text(
        "import sys, dualarray as xp\n"
        "def f(x):\n"
        "    for _ in range(20):\n"
        "        x = x * 2\n"
        "    return x\n"
        "assert xp.grad(f)(1.0) == 2**20 and 'llvmlite' not in sys.modules\n"
    )
    python(f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')")


def test_a_loop_that_ends_long_before_its_bound_is_short():
    def root(a):
        x = 1.0
        for _ in range(100_000):
            x = (x + a / x) / 2
            if abs(x * x - a) < 1e-14:
                break
        return x

    assert [loop.reason for loop in xp.explain(xp.grad(root), 2.0).loops] == ["it is short"]


def test_a_loop_that_cannot_roll_runs_in_python_and_says_why():
    def f(a):
        total = 0.0
        for x in (1 / k for k in range(1, 5000)):
            total += a * x
        return total

    loop = next(x for x in xp.explain(xp.grad(f), 1.0).loops if "generator" in (x.reason or ""))
    assert (loop.rolled, loop.lineno) == (False, f.__code__.co_firstlineno + 2)
    assert xp.grad(f)(1.0) == pytest.approx(f(1.0))


def test_progress_messages_are_printed(capsys):
    def f(a):
        x = 0.3
        for i in range(30_000):
            x = a * math.sin(x) + 0.1
            if i % 10_000 == 0:
                print(f"step {i}: {x:.4f}")
        return x

    f(0.5)
    expected = capsys.readouterr().out
    report = xp.explain(xp.grad(f), 0.5)
    assert capsys.readouterr().out == expected
    assert len(report.tape) < 100


def overrun(p):
    table, total = np.ones(9000), 0.0
    for i in range(9001):
        total += p * table[i]
    return total


def negative_logarithm(p):
    total = 0.0
    for i in range(9000):
        total += math.log(p * (8000.5 - i))
    return total


def zero_division(p):
    total = 0.0
    for i in range(9000):
        total += p + 1 / (8000 - i)
    return total


@pytest.mark.parametrize("f", [overrun, negative_logarithm, zero_division])
@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit], ids=["eager", "jit"])
def test_a_late_error_is_pythons_at_the_users_line(f, wrap):
    def raised(call):
        with pytest.raises((IndexError, ValueError, ZeroDivisionError)) as caught:
            call(1.0)
        frames = traceback.extract_tb(caught.value.__traceback__)
        return caught.type, [frame.lineno for frame in frames if frame.name == f.__name__]

    assert raised(wrap(xp.grad(f))) == raised(f)


def test_an_error_that_only_a_replay_meets_is_raised():
    def f(p):
        total = 0.0
        for i in range(9000):
            total += math.log(p - i)
        return total

    step = xp.jit(xp.grad(f))
    assert step(1e4) == pytest.approx(np.sum(1 / (1e4 - np.arange(9000))))
    with pytest.raises(ValueError, match=r"math domain error|expected a positive input"):
        step(8000.5)


def test_a_side_that_is_not_taken_raises_nothing_and_spoils_no_derivative():
    def f(p):
        total = 0.0
        for i in range(-5000, 5000):
            total += math.sqrt(p * i) if i > 0 else 0.0
        return total

    assert xp.grad(f)(1.0) == pytest.approx(np.sum(np.sqrt(np.arange(5000))) / 2)


def test_ctrl_c_stops_a_native_loop():
    program = (
        "import signal, threading, dualarray as xp\n"
        "from tests.loops.test_running import recursion\n"
        "xp.grad(recursion)(0.5, 50_000)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job inherits it ignored
        "threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()\n"
        "try:\n"
        "    xp.grad(recursion)(0.5, 10**10)\n"
        "except KeyboardInterrupt:\n"
        "    assert xp.grad(recursion)(0.5, 50_000) > 0\n"
        "else:\n"
        "    raise AssertionError\n"
    )
    python(program)


@pytest.mark.parametrize("wrap", [lambda f: f, xp.jit], ids=["eager", "jit"])
def test_storing_a_row_in_each_step_costs_one_row(wrap):
    def f(start):
        h = np.zeros((2000, 200))
        h[0] = start
        for t in range(1, len(h)):
            h[t] = np.tanh(h[t - 1])
        return h.sum()

    step, start = wrap(xp.grad(f)), np.linspace(0.1, 1, 200)
    step(start)
    assert peak_bytes(lambda: step(start)) < 12 * 2000 * 200 * 8


def test_large_carries_may_trade_their_memory():
    def f(x):
        old, now, grid, count = x * 1.0, np.sin(x), np.cos(x).reshape(100, -1), np.arange(len(x))
        for _ in range(5):
            old, now, grid, count = now, 0.5 * old + np.sin(now), grid * 0.9 + now[:100], count + 1
        return old @ now + (grid * grid).sum() + count @ now

    check(f, np.linspace(0, 1, 10_000))


def test_a_long_reverse_pass_keeps_to_tape_bytes():
    def f(rate):
        u = np.linspace(0, 1, 500)
        for _ in range(20_000):
            u = u + 1e-4 * np.sin(rate * u)
        return u.sum()

    expected = xp.grad(f)(1.0)
    with xp.config(tape_bytes=1 << 20):
        assert xp.grad(f)(1.0) == pytest.approx(expected, rel=1e-12)
        assert peak_bytes(lambda: xp.grad(f)(1.0)) < 4 << 20  # all the states are 80 MB


@pytest.mark.parametrize("builtin", [min, max])
@pytest.mark.parametrize("nan_at", [0, 7])
def test_extremes_of_an_array_are_pythons(builtin, nan_at):
    x = np.tile([1.0, 3.0, -2.0], 40)
    x[nan_at] = np.nan
    is_max = builtin is max
    value, gradient = xp.value_and_grad(lambda x: max(x) if is_max else min(x))(x)
    index = builtin(range(len(x)), key=x.__getitem__)
    np.testing.assert_equal([value, *gradient], [x[index], *np.eye(len(x))[index]])


def noisy(a, rng, limit):
    x = 0.0
    for _ in range(5000):
        x = a * x + rng.normal()
        if x > limit:
            continue
        x += 0.1
    return x


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_loop_that_draws_replays_with_fresh_numbers(make):
    step, ours, plain = xp.jit(xp.value_and_grad(noisy)), make(0), make(0)
    with warnings.catch_warnings(action="error"):
        values = [step(0.5, ours, 1.0)[0] for _ in range(3)]
    assert values == pytest.approx([noisy(0.5, plain, 1.0) for _ in range(3)])


def test_jit_leaves_a_loop_that_draws_until_it_is_done_to_roll_without_it():
    def f(a):
        rng, x = np.random.default_rng(0), 0.0
        while x < 5000:
            x += a * rng.random()
        return x

    with pytest.warns(xp.ReplayWarning, match="how often a loop draws"):
        assert xp.jit(xp.value_and_grad(f))(0.5)[0] == pytest.approx(f(0.5))


def test_scan_rolls():
    def f(a):
        return xp.scan(lambda x, _: (a * xp.sin(x) + 0.1, None), 0.3, length=20_000)[0]

    assert [loop.rolled for loop in xp.explain(xp.grad(f), 0.5).loops] == [True]
    assert xp.grad(f)(0.5) == pytest.approx(fixed_point_slope(0.5))


def test_the_function_has_its_own_code_again_afterwards():
    code = recursion.__code__
    xp.grad(recursion)(0.5, 50_000)
    assert recursion.__code__ is code


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_random_programs(first):
    assert sum(map(programs.check, range(first, first + 10))) >= 5
