"""`profile`. The clock is replaced where a test needs exact times."""

import sys
import time
import tracemalloc
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

import dualarray as xp
from dualarray.transforms.profiling import measuring

WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, xp.jit], ids=["plain", "jit"])


@pytest.fixture(autouse=True)
def cpu_time(monkeypatch):
    """The time of this thread alone, which other processes do not add to."""
    monkeypatch.setattr(time, "perf_counter", time.thread_time)
    monkeypatch.setattr(measuring, "_ENOUGH_CALLS", 3)
    with xp.config(threads=1):
        yield


def fused(x):
    y = x * 2 + 1
    z = np.sin(np.exp(np.tanh(y))) ** 1.3  # costly
    return np.sum(z * x)


def library_call(x):
    for _ in range(5):
        x = x * 0.5 + 0.1
    values = np.linalg.eigvalsh(np.outer(x, x) + np.diag(x))  # costly
    return np.sum(values**2)


def scalars(x):
    s, total = x[0], 0.0
    for _ in range(6):
        s = s + 1
        total = total + np.sin(s) * np.cos(x[1] * s) / (1 + s * s) + np.exp(-s * x[1]) * np.tanh(s)  # costly
    return total


def long_loop(x):
    s, total = x[0], 0.0
    for _ in range(30_000):
        s = halved(s) + 1
        total = total + np.sin(s) * np.cos(x[1] * s) + np.exp(-s * x[1]) * np.tanh(s)  # costly
    return total


def halved(s):
    return s / 2


@WRAPS
@pytest.mark.parametrize(("f", "size"), [(fused, 200_000), (library_call, 170), (scalars, 2), (long_loop, 2)])
def test_the_costly_line_comes_first(f, size, wrap):
    report = xp.profile(wrap(xp.value_and_grad(f)), np.linspace(-0.9, -0.1, size))
    first = report.lines[0]
    assert first.text.endswith("# costly") and first.forward > 0 and first.reverse > 0
    assert {line.filename for line in report.lines} == {__file__}
    assert sum(line.seconds for line in report.lines) == pytest.approx(report.seconds)
    assert str(report).splitlines()[2].endswith(f"test_profile.py:{first.lineno}  {first.text}")


def test_times_are_those_of_a_later_call_and_of_each_line_alone(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def helper():
        clock[0] += 3

    def f():
        clock[0] += 1 if clock[0] else 11
        helper()

    report = xp.profile(f)
    assert (report.seconds, report.compile_seconds, report.overhead_seconds) == (4, 10, 0)
    assert [(line.text[:13], line.seconds) for line in report.lines[:2]] == [
        ("clock[0] += 3", 3),
        ("clock[0] += 1", 1),
    ]


def test_a_line_that_a_replay_does_not_run_costs_nothing():
    def f(x):
        scale = float(np.linalg.eigvalsh(np.eye(170))[0])
        return np.sum(np.sin(x) * scale)

    lines = xp.profile(xp.jit(xp.grad(f)), np.ones(100)).lines
    assert lines[0].text.startswith("return") and not any("eigvalsh" in line.text for line in lines)


@pytest.mark.parametrize("rows", [100, 400])
def test_memory(rows):
    def f(x):
        square = x @ x
        return np.sum(np.sin(square[:1]))

    x = np.ones((rows, rows))
    (line,) = [line for line in xp.profile(xp.grad(f), x).lines if "@" in line.text]
    assert line.bytes_held == x.nbytes and x.nbytes <= line.bytes < 8 * x.nbytes


def test_the_picture_holds_the_source_as_text():
    def f(x):
        return np.sum(x * (x < 2) * len("<b>&"))

    report = xp.profile(xp.grad(f), np.ones(3))
    texts = [each.text for each in ElementTree.fromstring(report._repr_svg_()).iter() if each.text]
    assert any("(x < 2)" in text for text in texts) and "reverse" in texts


def test_nothing_is_left_running_after_an_error():
    calls, before = [], sys.gettrace()

    def f():
        calls.append(0)
        return 1 / (not tracemalloc.is_tracing())

    with pytest.raises(ZeroDivisionError):
        xp.profile(f)
    assert len(calls) > 2 and sys.gettrace() is before and not tracemalloc.is_tracing()
    with pytest.raises(TypeError, match=r"write profile\(f, x\)"):
        xp.profile(1.0)
